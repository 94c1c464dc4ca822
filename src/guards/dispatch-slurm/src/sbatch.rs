//! The `sbatch` command line, and what the job may inherit.

use std::ffi::OsString;

use ci_guards_slurm::Tag;
use ci_guards_step::Program;

use crate::args::JobArgs;
use crate::dispatch::Kind;
use crate::folder::Attempt;
use crate::placement::Mode;

/// These would hide the job, multiply it, or undo what the guard sets.
const OURS: [&str; 19] = [
    "job-name",
    "comment",
    "array",
    "clusters",
    "uid",
    "gid",
    "wait",
    "wrap",
    "requeue",
    "output",
    "error",
    "open-mode",
    "test-only",
    "hold",
    "quiet",
    "parsable",
    "time",
    "reservation",
    "nodes",
];
const OUR_LETTERS: &str = "JaMWoeHQtN";
/// Short flags without a value, which another may follow in the same word.
const SWITCH_LETTERS: &str = "vOs";

const TOKENS: [&str; 8] = [
    "GITHUB_TOKEN",
    "GH_TOKEN",
    "GH_ENTERPRISE_TOKEN",
    "GITHUB_ENTERPRISE_TOKEN",
    "SYSTEM_ACCESSTOKEN",
    "AZURE_DEVOPS_EXT_PAT",
    "VSS_NUGET_ACCESSTOKEN",
    "AGENT_PROXYPASSWORD",
];
const TOKEN_PREFIXES: [&str; 5] =
    ["ACTIONS_", "INPUT_", "SECRET_", "ENDPOINT_AUTH_", "SECUREFILE_TICKET_"];
/// A runner kills the processes on its host that carry these.
const TRACKERS: [&str; 2] = ["RUNNER_TRACKING_ID", "VSTS_PROCESS_LOOKUP_ID"];

/// Checks a value of `--sbatch-arg`.
pub(crate) fn own_flag(word: &str) -> Result<String, String> {
    let is_ours = match (word.strip_prefix("--"), word.strip_prefix('-')) {
        // sbatch takes any start of a flag's name.
        (Some(long), _) => {
            OURS.iter().any(|ours| ours.starts_with(long.split('=').next().unwrap_or(long)))
        }
        (_, Some(short)) => {
            short
                .trim_start_matches(|c| SWITCH_LETTERS.contains(c))
                .starts_with(|c| OUR_LETTERS.contains(c))
                || short.is_empty()
        }
        _ => return Err("give a flag with its value in one word, as in --mem=64G".to_owned()),
    };
    if is_ours {
        Err("dispatch-slurm sets this itself, or could not follow such a job".to_owned())
    } else {
        Ok(word.to_owned())
    }
}

pub(crate) struct Submission<'a> {
    pub(crate) args: &'a JobArgs,
    pub(crate) kind: Kind,
    pub(crate) mode: Mode,
    pub(crate) tag: &'a Tag,
    pub(crate) attempt: &'a Attempt,
    pub(crate) excluded: &'a [String],
}

impl Submission<'_> {
    pub(crate) fn program(&self) -> Program {
        let (args, seconds) = (self.args, self.args.time.as_secs());
        // The last `--exclude` would win, so the user's are joined with ours.
        let users_exclusion = |word: &'_ String| {
            word.strip_prefix("--exclude=").or(word.strip_prefix("-x")).map(str::to_owned)
        };
        let excluded: Vec<_> = args
            .sbatch_arg
            .iter()
            .filter_map(users_exclusion)
            .chain(self.excluded.iter().cloned())
            .collect();
        let is_borrowed = self.mode == Mode::Borrowed;
        let partition =
            args.spill_partition.as_ref().filter(|_| is_borrowed).or(args.partition.as_ref());
        let reservation = args.reservation.as_ref().filter(|_| self.mode.uses_reservation());

        let mut words: Vec<_> = args
            .sbatch_arg
            .iter()
            .filter(|word| users_exclusion(word).is_none())
            .cloned()
            .collect();
        // First, so that a user's flag that lacks its value swallows nothing that matters.
        words.push("--open-mode=append".to_owned());
        words.extend([
            "--parsable".to_owned(),
            format!("--job-name={}", self.tag.job_name(&args.name)),
            format!("--comment={}", self.tag.comment()),
            format!("--time={}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60),
            format!("--nodes={}", args.nodes),
            format!("--output={}", self.attempt.log().to_string_lossy().replace('%', "%%")),
        ]);
        words.extend(partition.map(|name| format!("--partition={name}")));
        words.extend(reservation.map(|name| format!("--reservation={name}")));
        words.extend(args.gpus.filter(|count| *count > 0).map(|count| format!("--gpus={count}")));
        words.extend((!excluded.is_empty()).then(|| format!("--exclude={}", excluded.join(","))));
        words.extend((self.kind == Kind::Hold).then(|| "--exclusive".to_owned()));
        // It is released once it is known to be within the cap.
        words.extend(is_borrowed.then(|| "--hold".to_owned()));

        let words = words.into_iter().map(OsString::from).chain([self.attempt.script().into()]);
        Program::new("sbatch").args(words).without_env(|name| self.withholds(name))
    }

    fn withholds(&self, name: &str) -> bool {
        let flags = self.args.sbatch_arg.iter().filter_map(|word| word.strip_prefix("--export="));
        let is_exported = flags
            .flat_map(|list| list.split(','))
            .chain(self.args.export.iter().map(String::as_str))
            .any(|given| given == name);
        let is_token =
            TOKENS.contains(&name) || TOKEN_PREFIXES.iter().any(|prefix| name.starts_with(prefix));
        let is_default_reservation = self.args.reservation.is_some()
            && ["SBATCH_RESERVATION", "SPUR_RESERVATION"].contains(&name);
        is_token && !is_exported || TRACKERS.contains(&name) || is_default_reservation
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_spelling_of_our_flags_gets_through() {
        for word in [
            "--job-name=x",
            "--job=x",
            "--comm",
            "-Jx",
            "-vJx",
            "-a1-5",
            "--array=1",
            "-Mother",
            "--",
            "-",
            ":",
            "script.sh",
        ] {
            assert!(own_flag(word).is_err(), "{word}");
        }
        for word in [
            "--mem=4G",
            "--time-min=5",
            "--wait-all-nodes=1",
            "--nodelist=n1",
            "-Aaccount",
            "-v",
            "--exclusive",
        ] {
            assert!(own_flag(word).is_ok(), "{word}");
        }
    }
}
