//! The CI job that a Slurm job belongs to, as its name and comment record it. Jobs outlive an
//! upgrade, so both forms must stay readable.

use std::collections::BTreeMap;

use ci_guards_ci::{Platform, Repository};
use ci_guards_core::text;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

use crate::Job;

const PREFIX: &str = "ci-guards:1;";
const VALUE: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'/').remove(b':');
/// Slurm's limit is 1,024, and a script may add a comment of its own.
const MOST_COMMENT_BYTES: usize = 900;
const KEYS: [&str; 6] = ["server", "repository", "run", "attempt", "job", "runner"];

/// The CI job that submitted a Slurm job.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Owner {
    /// Its CI system.
    pub system: Platform,
    /// The URL of the server, or of the Azure organization.
    pub server: String,
    /// On Azure, `PROJECT/REPOSITORY`, and on Buildkite, `ORGANIZATION/PIPELINE`.
    pub repository: String,
    /// The run's id.
    pub run: String,
    /// The attempt's number.
    pub attempt: String,
    /// The job's key on GitHub, or its id elsewhere.
    pub job: String,
    /// GitHub's matrix legs share a job's name, but no runner serves two at once.
    pub runner: String,
}

impl Owner {
    /// The `server` and `repository` of a job of this repository.
    pub fn place(here: &Repository) -> (String, String) {
        let project = here.project.iter().map(|project| format!("{project}/"));
        let repository: String = project.chain(here.name.clone()).collect();
        (here.server.to_lowercase(), repository.to_lowercase())
    }

    /// The CI job that this process runs in. The error is a message for the user.
    pub fn of_this_job() -> Result<Self, String> {
        // A mirror's job may also name the repository that it mirrors.
        let with_run =
            Platform::any(|known| known.job().run.and(Some(known).zip(known.repository())));
        let (system, here) = with_run
            .map_or_else(Platform::of_repository, Ok)
            .map_err(|how| format!("this is not a job of a known CI system, which would {how}"))?;
        let ((server, repository), own) = (Self::place(&here), system.job());
        // A comment holds 1,024 bytes.
        let [run, attempt, job, runner] =
            [Some(system.run_id()?), own.attempt, own.job, own.runner]
                .map(|value| text::excerpt(&value.unwrap_or_default(), 64));
        Ok(Self { system, server, repository, run, attempt, job, runner })
    }

    /// As [`Self::of_this_job`], and `None` outside CI.
    pub fn if_in_ci() -> Option<Self> {
        #[expect(clippy::disallowed_methods, reason = "outside CI, a job has no owner")]
        Self::of_this_job().ok()
    }

    fn fields(&self) -> String {
        let values =
            [&self.server, &self.repository, &self.run, &self.attempt, &self.job, &self.runner];
        let pairs = KEYS
            .iter()
            .zip(values)
            .map(|(key, value)| format!(";{key}={}", utf8_percent_encode(value, VALUE)));
        format!("system={}{}", self.system.name(), pairs.collect::<String>())
    }

    /// The run, and an FNV-1a hash of all fields.
    fn mark(&self) -> String {
        let hash = self.fields().bytes().fold(0xcbf2_9ce4_8422_2325_u64, |hash, byte| {
            (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3)
        });
        format!(".{}.{:012x}.", utf8_percent_encode(&self.run, VALUE), hash >> 16)
    }

    /// Either is enough: a job can be renamed, and a site's plugin can rewrite comments.
    pub fn owns(&self, job: &Job) -> bool {
        job.name.contains(&self.mark())
            || Tag::of(job).is_some_and(|tag| tag.owner.as_ref() == Some(self))
    }

    /// Whether an earlier attempt of this CI job submitted `job`, on any runner.
    pub fn succeeds(&self, job: &Job) -> bool {
        Tag::of(job).is_some_and(|tag| self.is_later_attempt(&tag, job_path().as_deref()))
    }

    fn is_later_attempt(&self, tag: &Tag, own_path: Option<&str>) -> bool {
        let Some(other) = &tag.owner else { return false };
        let attempts = text::number::<u64>(&other.attempt).zip(text::number(&self.attempt));
        (self.system, &self.server, &self.repository, &self.run)
            == (other.system, &other.server, &other.repository, &other.run)
            && attempts.is_some_and(|(theirs, ours)| theirs < ours)
            && (self.job == other.job || own_path.is_some() && own_path == tag.job_path.as_deref())
    }
}

fn job_path() -> Option<String> {
    Platform::any(|known| known.job_path())
}

/// What dispatch-slurm writes on a job.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Tag {
    /// Unique to one submit.
    pub token: String,
    /// `None` outside CI.
    pub owner: Option<Owner>,
    /// The reservation in whose place the job uses the open partition.
    pub borrowed_for: Option<String>,
    /// The dispatcher's folder, unless it does not fit into the comment.
    pub folder: Option<String>,
    job_path: Option<String>,
}

impl Tag {
    /// A tag without a folder.
    pub fn new(token: String, owner: Option<Owner>, borrowed_for: Option<String>) -> Self {
        Self { token, owner, borrowed_for, folder: None, job_path: job_path() }
    }

    /// `name`, followed by the owner's mark and the token.
    pub fn job_name(&self, name: &str) -> String {
        format!(
            "{name}{}{}",
            self.owner.as_ref().map_or_else(|| ".".to_owned(), Owner::mark),
            self.token
        )
    }

    /// The tag as a value for sbatch's `--comment`.
    pub fn comment(&self) -> String {
        let field = |key: &str, value: &Option<String>| {
            value.as_ref().map(|value| format!(";{key}={}", utf8_percent_encode(value, VALUE)))
        };
        let mut comment = format!("{PREFIX}token={}", self.token);
        comment.extend(field("borrowed", &self.borrowed_for));
        comment.extend(self.owner.iter().map(|owner| format!(";{}", owner.fields())));
        for extra in [field("path", &self.job_path), field("folder", &self.folder)] {
            let room = MOST_COMMENT_BYTES.saturating_sub(comment.len());
            comment.extend(extra.filter(|extra| extra.len() <= room));
        }
        comment
    }

    /// The tag in a job's comment, if it has one.
    pub fn of(job: &Job) -> Option<Self> {
        Self::in_comment(&job.comment)
    }

    /// The inverse of [`Self::comment`]. Other words may surround it.
    pub fn in_comment(comment: &str) -> Option<Self> {
        let pairs = comment
            .split_once(PREFIX)?
            .1
            .split_whitespace()
            .next()?
            .split(';')
            .filter_map(|pair| pair.split_once('='));
        let mut fields: BTreeMap<_, _> = pairs
            .map(|(key, value)| (key, percent_decode_str(value).decode_utf8_lossy().into_owned()))
            .collect();
        let system = fields.remove("system").and_then(|name| Platform::named(&name));
        let owner = match (system, KEYS.map(|key| fields.remove(key))) {
            (
                Some(system),
                [Some(server), Some(repository), Some(run), Some(attempt), Some(job), Some(runner)],
            ) => Some(Owner { system, server, repository, run, attempt, job, runner }),
            _ => None,
        };
        Some(Self {
            token: fields.remove("token")?,
            owner,
            borrowed_for: fields.remove("borrowed"),
            folder: fields.remove("folder"),
            job_path: fields.remove("path"),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_released_forms_stay_as_they_are() {
        let comment = "ci-guards:1;token=ab-1;borrowed=ci;system=github;server=https://github.com;repository=o/r;run=7;attempt=2;job=gpu;runner=box%3B%20%C3%A9";
        let job =
            Job { comment: comment.to_owned(), ..Job::new(1, "renamed", crate::JobState::Running) };
        let tag = Tag::of(&job).unwrap();
        let owner = tag.owner.clone().unwrap();
        assert_eq!((tag.comment().as_str(), owner.runner.as_str()), (comment, "box; é"));
        assert_eq!(tag.job_name("e2e"), "e2e.7.12e3829985bb.ab-1");
        assert!(
            owner.owns(&job)
                && owner.owns(&Job::new(1, &tag.job_name("e2e"), crate::JobState::Running))
        );
        assert!(
            !Owner { runner: "box".to_owned(), ..owner }
                .owns(&Job { name: tag.job_name("e2e"), ..job })
        );
    }

    #[test]
    fn an_earlier_attempt_is_of_the_same_run_and_job() {
        let tag = |fields: &str| {
            let start = "ci-guards:1;token=a;system=azure;server=s;repository=r;run=7;runner=x";
            Tag::in_comment(&format!("{start};{fields}")).unwrap()
        };
        let owner = tag("attempt=10;job=new").owner.unwrap();
        let table = [
            ("attempt=9;job=new;runner=y", true),
            ("attempt=1;job=old;path=s.gpu", true),
            ("attempt=1;job=old;path=s.cpu", false),
            ("attempt=1;job=old", false),
            ("attempt=10;job=new;runner=y", false),
            ("attempt=11;job=new", false),
            ("attempt=;job=new", false),
            ("attempt=1;job=new;run=8", false),
        ];
        for (fields, expected) in table {
            assert_eq!(owner.is_later_attempt(&tag(fields), Some("s.gpu")), expected, "{fields}");
        }
        assert!(!owner.is_later_attempt(&tag("attempt=1;job=old"), None));
    }
}
