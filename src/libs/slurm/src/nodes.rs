//! Reservations and nodes, from `scontrol show`.

use ci_guards_core::{Answer, Fault, Halt, QueryError, text};
use ci_guards_step::Call;

use crate::{Slurm, User, client, hostlist};

const NONE_AT_ALL: &str = "No reservations in the system";

/// A reservation, as `scontrol show reservation` describes it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Reservation {
    /// Its name.
    pub name: String,
    /// The names of its nodes.
    pub nodes: Vec<String>,
    /// False if Slurm lists it as `INACTIVE`.
    pub is_active: bool,
}

/// A node, as `scontrol show node` describes it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Node {
    /// Its name.
    pub name: String,
    /// The partitions that it belongs to.
    pub partitions: Vec<String>,
    /// It is up and runs nothing. It may still be reserved.
    pub is_free: bool,
    /// It is down, or does not respond.
    pub is_down: bool,
    /// It was drained because its Prolog failed.
    pub has_failed_prolog: bool,
}

/// The `Key=value` words of each record, which starts at `first`.
pub(crate) fn records<'r>(
    reply: &'r str,
    first: &str,
) -> Result<Vec<Vec<(&'r str, &'r str)>>, &'static str> {
    if !reply.ends_with('\n') {
        return Err("it is empty or cut off");
    }
    let mut records: Vec<Vec<_>> = Vec::new();
    for line in reply.lines().filter(|line| !line.trim().is_empty()) {
        if line.starts_with(first) {
            records.push(Vec::new());
        }
        let record = records.last_mut().ok_or("it does not start with a record")?;
        record.extend(line.split_whitespace().filter_map(|word| word.split_once('=')));
    }
    Ok(records)
}

fn optional<'r>(record: &[(&str, &'r str)], key: &str) -> Option<&'r str> {
    record.iter().find(|(name, _)| *name == key).map(|(_, value)| *value)
}

pub(crate) fn value<'r>(record: &[(&str, &'r str)], key: &str) -> Result<&'r str, &'static str> {
    optional(record, key).ok_or("a record lacks a field")
}

pub(crate) fn unreadable(problem: &str, reply: &str) -> Halt {
    QueryError::new("scontrol", Fault::Unreadable(problem.to_owned()), reply).into()
}

pub(crate) fn parse_reservations(reply: &str) -> Result<Vec<Reservation>, &'static str> {
    if reply.trim() == NONE_AT_ALL {
        return Ok(Vec::new());
    }
    let reservation = |record: &Vec<(&str, &str)>| {
        Ok(Reservation {
            name: value(record, "ReservationName")?.to_owned(),
            nodes: hostlist::expand(value(record, "Nodes")?)
                .ok_or("a list of nodes is malformed")?,
            is_active: !optional(record, "State")
                .is_some_and(|state| state.eq_ignore_ascii_case("INACTIVE")),
        })
    };
    records(reply, "ReservationName=")?.iter().map(reservation).collect()
}

impl Slurm {
    /// All reservations. Asked for by name, a missing one and a dead controller both exit 1.
    pub fn reservations(&self, call: Call) -> Result<Vec<Reservation>, Halt> {
        let reply = self.ask("scontrol", ["show", "reservation"], call)?;
        // With none, Spur prints nothing, and so does a wrapper that hides an error.
        if reply.is_empty() && self.config(call)?.starts_with("ClusterName=spur\n") {
            return Ok(Vec::new());
        }
        parse_reservations(&reply).map_err(|problem| unreadable(problem, &reply))
    }

    /// The reservation of this name.
    pub fn reservation(&self, name: &str, call: Call) -> Result<Answer<Reservation>, Halt> {
        // A listing has no end mark, so a missing name is looked for twice.
        for _ in 0..2 {
            if let Some(found) = self.reservations(call)?.into_iter().find(|r| r.name == name) {
                return Ok(Answer::Found(found));
            }
        }
        if User::find(self, None, call)?.name() != "root"
            && client::setting(&self.config(call)?, "PrivateData")
                .is_some_and(|private| private.contains("reservations"))
        {
            let why = "PrivateData hides the reservations that this user may not use";
            return Err(QueryError::new("scontrol", Fault::Withheld(why.to_owned()), "").into());
        }
        Ok(Answer::Empty)
    }

    /// All nodes. The reply counts only if it has each of `expected`.
    pub fn nodes(&self, expected: &[String], call: Call) -> Result<Vec<Node>, Halt> {
        let reply = match self.ask("scontrol", ["show", "node"], call) {
            Err(Halt::Query(error)) if error.said.contains("Access/permission denied") => {
                let fault = Fault::Withheld("PrivateData hides the nodes".to_owned());
                return Err(QueryError::new("scontrol", fault, error.said).into());
            }
            reply => reply?,
        };
        let nodes = parse_nodes(&reply).map_err(|problem| unreadable(problem, &reply))?;
        match expected.iter().find(|name| !nodes.iter().any(|node| node.name == **name)) {
            Some(name) => Err(unreadable(&format!("it lacks the node {name}"), "")),
            None => Ok(nodes),
        }
    }
}

pub(crate) fn parse_nodes(reply: &str) -> Result<Vec<Node>, &'static str> {
    let node = |record: &Vec<(&str, &str)>| {
        // An idle node in a reservation shows as PLANNED or RESERVED, so its CPUs tell.
        let in_use =
            text::number::<u64>(value(record, "CPUAlloc")?).ok_or("CPUAlloc is not a number")?;
        let state = value(record, "State")?.to_uppercase().replace("POWERED_DOWN", "");
        let is_out =
            ["DOWN", "DRAIN", "FAIL", "NOT_RESPONDING", "*", "COMPLETING", "FUTURE", "INVAL"];
        Ok(Node {
            name: value(record, "NodeName")?.to_owned(),
            partitions: optional(record, "Partitions")
                .iter()
                .flat_map(|all| all.split(','))
                .map(str::to_owned)
                .collect(),
            is_free: in_use == 0 && !is_out.iter().any(|sign| state.contains(sign)),
            is_down: state.contains('*')
                || state.split('+').any(|word| ["DOWN", "FAIL", "NOT_RESPONDING"].contains(&word)),
            has_failed_prolog: optional(record, "Reason")
                .is_some_and(|why| why.starts_with("Prolog")),
        })
    };
    records(reply, "NodeName=")?.iter().map(node).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_both_schedulers_reservations() {
        let slurm = "ReservationName=ci StartTime=x\n   Nodes=n[1-2] NodeCnt=2\n   Users=a State=INACTIVE\n\n";
        let spur = "ReservationName=ci\n   StartTime=x\n   Nodes=n1,n2\n\n";
        for (reply, is_active) in [(slurm, false), (spur, true)] {
            let expected =
                Reservation { name: "ci".into(), nodes: vec!["n1".into(), "n2".into()], is_active };
            assert_eq!(parse_reservations(reply), Ok(vec![expected]));
        }
        for reply in ["", "error\n", "ReservationName=ci\n", "ReservationName=ci Nodes=n1"] {
            assert!(parse_reservations(reply).is_err(), "{reply}");
        }
    }

    #[test]
    fn a_node_is_free_if_it_is_up_and_runs_nothing() {
        let table = [
            ("IDLE+PLANNED", 0, true),
            ("IDLE+CLOUD+POWERED_DOWN", 0, true),
            ("MIXED", 1, false),
            ("IDLE+DRAIN", 0, false),
            ("down", 0, false),
        ];
        for (state, cpus, is_free) in table {
            let reply = format!(
                "NodeName=n1\n   CPUAlloc={cpus}\n   State={state}\n   Reason=State=IDLE\n"
            );
            assert_eq!(parse_nodes(&reply).unwrap()[0].is_free, is_free, "{state}");
        }
    }
}
