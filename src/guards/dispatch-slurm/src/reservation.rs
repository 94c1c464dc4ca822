//! `reservation`: the strict query.

use std::time::Duration;

use ci_guards_core::{Answer, Halt, State, text};
use ci_guards_slurm::{Reservation, Slurm};
use ci_guards_step::{Call, Report, Step, Wait};

use crate::args::ReservationArgs;

/// The reservation, and its free nodes.
pub(crate) fn ask(
    slurm: &Slurm,
    name: &str,
    call: Call,
) -> Result<Answer<(Reservation, Vec<String>)>, Halt> {
    let Answer::Found(reservation) = slurm.reservation(name, call)? else {
        return Ok(Answer::Empty);
    };
    let nodes = slurm.nodes(&reservation.nodes, call)?.into_iter();
    let free = nodes.filter(|node| {
        reservation.is_active && node.is_free && reservation.nodes.contains(&node.name)
    });
    let free = free.map(|node| node.name).collect();
    Ok(Answer::Found((reservation, free)))
}

pub(crate) fn run(args: &ReservationArgs, timeout: Duration, step: &Step) -> Result<Report, Halt> {
    let name = args
        .reservation
        .as_ref()
        .or(args.word.as_ref())
        .ok_or(Halt::Usage("name the reservation".to_owned()))?;
    let mut wait = Wait::new(step, timeout, Duration::from_secs(5));
    let slurm = args.access.connect(&mut wait)?;
    step.waiting_for("scontrol to answer");
    Ok(match wait.retry(|call| ask(&slurm, name, call)) {
        Err(halt) => {
            Report::halted(&halt, &format!("could not tell whether the reservation {name} exists"))
                .advise(
                    "this does not mean that it is gone. Check the controller with `scontrol ping`",
                )
        }
        Ok(Answer::Empty) => Report::new(
            State::ConfirmedEmpty,
            "no-reservation",
            format!("the scheduler answered, and has no reservation {name}"),
        ),
        Ok(Answer::Found((Reservation { nodes, is_active, .. }, free))) => {
            let state =
                if is_active { format!("{} free", free.len()) } else { "is not active".to_owned() };
            Report::new(
                State::Ok,
                "found",
                format!(
                    "the reservation {name} has {}, and {state}",
                    text::count(nodes.len(), "node")
                ),
            )
            .quote("nodes", &text::excerpt(&nodes.join(","), 2000))
            .quote("free", &text::excerpt(&free.join(","), 2000))
            .output("nodes", nodes.join(","))
            .output("free-nodes", free.join(","))
            .field("nodes", nodes)
            .field("free_nodes", free)
            .field("active", is_active)
        }
    })
}
