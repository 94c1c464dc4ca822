//! Lists a user's jobs. No job name can forge a row, and empty output is not an empty queue.

use ci_guards_core::{Answer, Fault, Halt, QueryError, text};
use ci_guards_step::Call;

use crate::{Job, JobId, JobState, Jobs, Slurm, User, Waiting};

/// `%i` only tells what a job is part of: `scancel` rejects its text for a pending array.
const FIELDS: [&str; 7] = ["%A", "%i", "%u", "%T", "%N", "%r", "%j"];

/// These go before the name, whose header ends the header line.
const DETAILS: [&str; 3] = ["%k", "%S", "%P"];

/// Linux allows one argument 128 KiB.
const MOST_IDS_A_WORD: usize = 5000;

/// Which jobs a listing includes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Show {
    /// Those that are waiting or still hold a node.
    Live,
    /// Also those that ended in the last few minutes.
    Recent,
}

impl Slurm {
    /// All of the user's jobs that are waiting or still hold a node.
    pub fn jobs(&self, user: &User, call: Call) -> Result<Answer<Jobs>, Halt> {
        self.list(user, &[], &[], call)
    }

    /// The user's jobs, with their comments, start times and partitions.
    pub fn jobs_in_detail(
        &self,
        user: &User,
        show: Show,
        call: Call,
    ) -> Result<Answer<Jobs>, Halt> {
        self.list(user, &DETAILS, if show == Show::Recent { &["-t", "all"] } else { &[] }, call)
    }

    /// Those of these ids, none of which a listing had, that are live all the same. Spur has a row
    /// for an array only if it is asked for by number, and no row of a task names its array.
    pub fn unlisted_arrays(
        &self,
        user: &User,
        ids: &[JobId],
        call: Call,
    ) -> Result<Vec<Job>, Halt> {
        let mut arrays = Vec::new();
        for ids in ids.chunks(MOST_IDS_A_WORD) {
            let list = ids.iter().map(ToString::to_string).collect::<Vec<_>>().join(",");
            let rows = match self.list(user, &[], &["-j", &list], call) {
                Err(Halt::Query(error)) if error.said.contains("Invalid job id") => continue,
                rows => rows?,
            };
            let is_live = |row: &&Job| ids.contains(&row.id) && !row.has_ended();
            arrays.extend(rows.items().iter().filter(is_live).cloned());
        }
        Ok(arrays)
    }

    fn list(
        &self,
        user: &User,
        details: &[&str],
        flags: &[&str],
        call: Call,
    ) -> Result<Answer<Jobs>, Halt> {
        // Names are printed raw. None can hold a mark that did not exist before this call.
        let mark = format!("<{:016x}>", fastrand::u64(..));
        let format =
            format!("{mark}{}{mark}", [&FIELDS[..6], details, &FIELDS[6..]].concat().join(&mark));
        // The header stays on. It is the proof that squeue answered, which no output at all is not.
        let reply =
            self.ask("squeue", [&["-u", user.name(), "-o", &format], flags].concat(), call)?;
        // A row is never a notice, whatever its name is.
        let table = without_outer(&reply, |line| !line.contains(&mark) && self.is_notice(line));
        let jobs = parse(table, &mark, details.len()).map_err(|problem| {
            QueryError::new(
                "squeue",
                Fault::Unreadable(problem.to_owned()),
                reply.replace(&mark, "|"),
            )
        })?;
        user.check_listing(&jobs, self, call)?;
        Ok(Answer::from_complete(jobs))
    }
}

/// Leaves out the unwanted lines at the start and at the end.
fn without_outer(text: &str, unwanted: impl Fn(&&str) -> bool) -> &str {
    let start: usize = text.split_inclusive('\n').take_while(&unwanted).map(str::len).sum();
    let end: usize =
        text[start..].split_inclusive('\n').rev().take_while(&unwanted).map(str::len).sum();
    &text[start..text.len() - end]
}

pub(crate) fn parse(reply: &str, mark: &str, details: usize) -> Result<Vec<Job>, &'static str> {
    let (before, table) = reply.split_once(mark).ok_or("it has no header line")?;
    // With SLURM_CLUSTERS, squeue names the cluster first.
    if !before.lines().all(|line| line.trim().is_empty() || line.starts_with("CLUSTER: ")) {
        return Err("it has other text before the header line");
    }
    let cells: Vec<&str> = table.split(mark).collect();
    let mut rows = cells.chunks_exact(FIELDS.len() + details + 1);
    if !rows.remainder().is_empty() || !rows.clone().all(|row| matches!(row, [.., "\n" | "\r\n"])) {
        return Err("a row is cut off or has other text after it");
    }
    match rows.next() {
        Some([.., "NAME", _]) => rows.map(job).collect(),
        _ => Err("it has no header line"),
    }
}

fn job(row: &[&str]) -> Result<Job, &'static str> {
    let [id, label, user, state, nodes, reason, details @ .., name, _] = row else {
        return Err("a row is too short");
    };
    let [comment, start, partitions] =
        [0, 1, 2].map(|index| details.get(index).map_or_else(String::new, ToString::to_string));
    let [user, nodes, reason] = [user, nodes, reason].map(ToString::to_string);
    const NO_NUMBER: &str = "a job id is not a number";
    let job = Job::new(text::number(id).ok_or(NO_NUMBER)?, name, JobState::read(state));
    Ok(Job {
        user,
        nodes,
        waiting: Waiting::read(&reason),
        reason,
        comment,
        start,
        partitions,
        ..job.labelled(label).ok_or(NO_NUMBER)?
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;
    use crate::PartOf;

    const MARK: &str = "<7f3a>";
    const HEADER: &str = "~JOBID~JOBID~USER~STATE~NODELIST~REASON~NAME~\n";

    fn read(reply: &str) -> Result<Vec<Job>, &'static str> {
        parse(&reply.replace('~', MARK), MARK, 0)
    }

    #[test]
    fn a_header_alone_is_an_empty_queue() {
        assert_eq!(read(HEADER), Ok(vec![]));
        assert_eq!(read(&format!("CLUSTER: west\n{HEADER}")), Ok(vec![]));
    }

    #[test]
    fn reads_what_a_job_is_part_of() {
        let rows = "~4~4_[5-199:2%2]~u~PENDING~~Limit~a~\n~9~8+1~u~RUNNING~n[1-2]~None~b~\r\n";
        let jobs = read(&format!("{HEADER}{rows}")).unwrap();
        let ids: Vec<_> = jobs.iter().map(|j| (j.id, j.cancel_id(), j.part_of)).collect();
        assert_eq!(ids, [(4, 4, Some(PartOf::Array(4))), (9, 8, Some(PartOf::Heterogeneous(8)))]);
        assert_eq!((jobs[0].reason.as_str(), jobs[1].nodes.as_str()), ("Limit", "n[1-2]"));
    }

    #[test]
    fn details_come_before_the_name() {
        let reply =
            "~A~A~USER~STATE~NODES~REASON~COMMENT~START~NAME~\n~1~1~u~RUNNING~n1~None~ci~now~a~\n";
        let job = parse(&reply.replace('~', MARK), MARK, 2).unwrap().remove(0);
        assert_eq!([job.user, job.comment, job.start, job.name], ["u", "ci", "now", "a"]);
    }

    #[test]
    fn anything_else_is_unreadable() {
        let row = "~1~1~u~RUNNING~n1~None~a~\n";
        let replies = [
            String::new(),
            "\n".to_owned(),
            "1 ci-a\n".to_owned(),
            row.to_owned(),
            format!("error: no controller\n{HEADER}"),
            format!("{HEADER}error: no controller\n"),
            format!("{HEADER}{HEADER}"),
            format!("{HEADER}~?~1~u~RUNNING~n1~None~a~\n"),
            format!("{HEADER}{row}{}", row.trim_end()),
        ];
        for reply in replies {
            assert!(read(&reply).is_err(), "{reply:?}");
        }
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn names_come_back_whole_and_a_cut_inside_a_row_is_noticed(
            names in prop::collection::vec("(\n|\r| |\\||7|<|>|NAME|é|<0000>){0,8}", 1..4),
        ) {
            let mut reply = HEADER.replace('~', MARK);
            let mut row_ends = vec![reply.len()];
            for name in &names {
                reply.push_str(&format!("~1~1~u~PENDING~~None~{name}~\n").replace('~', MARK));
                row_ends.push(reply.len());
            }
            let jobs = parse(&reply, MARK, 0).unwrap();
            prop_assert_eq!(jobs.into_iter().map(|job| job.name).collect::<Vec<_>>(), names);
            for (cut, _) in reply.char_indices().filter(|(at, _)| !row_ends.contains(at)) {
                prop_assert!(parse(&reply[..cut], MARK, 0).is_err(), "cut at {}", cut);
            }
        }
    }
}
