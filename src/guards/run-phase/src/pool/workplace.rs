//! Where a slot's commands run: on a bench of this machine, or at a seat on a node.

use std::sync::Arc;

use ci_guards_core::{QueryError, State, Verdict};
use ci_guards_diagnose::Reason;
use ci_guards_process::Program;
use ci_guards_process::pool::{Bench, Spool};
use ci_guards_step::Step;

use super::output;
use crate::nodes::node::Node;
use crate::nodes::seat::Seat;
use crate::verdict::red;

pub(crate) enum Workplace {
    Here(Bench),
    There(Arc<Seat>),
}

impl Workplace {
    pub(crate) fn start(node: Option<&Arc<Node>>, step: &Step) -> Result<Self, Verdict> {
        let folder = output::spool_folder();
        let started = match node {
            None => Bench::start(&folder, step).map(Self::Here),
            Some(node) => {
                Spool::new(&folder).map(|spool| Self::There(Arc::new(Seat::new(node, spool))))
            }
        };
        started.map_err(|error| {
            let message = format!("could not start a worker: {}", error.in_full());
            red(State::QueryFailed, Reason::Infrastructure, message)
        })
    }

    /// For the station. A seat gets its commands through that.
    pub(crate) fn seat(&self) -> Option<Arc<Seat>> {
        match self {
            Self::Here(_) => None,
            Self::There(seat) => Some(seat.clone()),
        }
    }

    pub(crate) fn bench(&self) -> Option<&Bench> {
        match self {
            Self::Here(bench) => Some(bench),
            Self::There(_) => None,
        }
    }

    pub(crate) fn assign(&self, program: Program) -> Program {
        self.bench().into_iter().fold(program, |program, bench| bench.assign(program))
    }

    pub(crate) fn spool(&self) -> &Spool {
        match self {
            Self::Here(bench) => bench.spool(),
            Self::There(seat) => &seat.spool,
        }
    }

    /// Why the end of the last command is not known, if it is not.
    pub(crate) fn loss(&self) -> Option<QueryError> {
        match self {
            Self::Here(bench) => bench.worker().loss(),
            Self::There(seat) => seat.remains().lost_worker.clone(),
        }
    }
}
