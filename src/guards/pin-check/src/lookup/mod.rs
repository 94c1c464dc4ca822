//! Resolves names through git hosts and registries, in parallel and once for each name.

mod refs;
mod registry;

use std::collections::BTreeMap;
use std::time::Duration;

use ci_guards_core::{Fault, Halt, QueryError, parallel, text};
use ci_guards_http::{Client, Url};
use ci_guards_step::{Step, Wait};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
pub(crate) use refs::{Refs, is_in_family};

use crate::args::Args;
use crate::finding::{Failure, Spot};
use crate::pins::{Image, Reference, Repository, Target};

const AT_ONCE: usize = 16;
const TRIES: u32 = 3;
const SEGMENT: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Question {
    Refs(Repository),
    Digest(Image),
}

impl Question {
    /// What must be asked about a reference, and where it stands.
    pub(crate) fn about(reference: &Reference) -> Option<(Self, Spot)> {
        let question = match &reference.target {
            Target::Git { repository, .. } => Self::Refs(repository.clone()),
            Target::Image(image) => Self::Digest(image.clone()),
            Target::Manual(_) => return None,
        };
        Some((question, reference.spot.clone()))
    }
}

enum Reply {
    Refs(Repository, Refs),
    Digest(Image, String),
}

#[derive(Debug, Default)]
pub(crate) struct Answers {
    pub(crate) refs: BTreeMap<Repository, Refs>,
    pub(crate) digests: BTreeMap<Image, String>,
    errors: Vec<(Spot, QueryError)>,
}

impl Answers {
    /// One for each question that failed, at its first reference.
    pub(crate) fn failures(&self) -> impl Iterator<Item = Failure> {
        self.errors.iter().map(|(spot, error)| Failure::at(Failure::LOOKUP, spot, error.in_full()))
    }
}

#[derive(Debug)]
pub(crate) struct Hosts {
    github: String,
    azure: Option<String>,
    gitlab: Option<String>,
    docker_hub: Option<Url>,
    client: Client,
    timeout: Duration,
}

impl Hosts {
    pub(crate) fn new(args: &Args) -> Result<Self, String> {
        Ok(Self {
            github: args.github_url.clone(),
            azure: args.azure_url.clone(),
            gitlab: args.gitlab_url.clone(),
            docker_hub: args.docker_hub_url.clone(),
            client: Client::new(args.ca_file.as_deref())?,
            timeout: args.timeout,
        })
    }

    pub(crate) fn ask(&self, wanted: Vec<(Question, Spot)>, step: &Step) -> Result<Answers, Halt> {
        let questions: BTreeMap<_, _> = wanted.into_iter().rev().collect();
        let questions = Vec::from_iter(questions);
        step.waiting_for(&text::count(questions.len(), "lookup"));
        let wait = Wait::new(step, self.timeout, Duration::from_secs(2)).tries(TRIES);
        let replies = parallel::map(&questions, AT_ONCE, |(question, _)| {
            self.reply(question, &mut wait.clone())
        });
        step.done_waiting();
        step.checkpoint()?;
        let mut answers = Answers::default();
        for ((_, spot), reply) in questions.into_iter().zip(replies) {
            match reply {
                Ok(Reply::Refs(repository, refs)) => drop(answers.refs.insert(repository, refs)),
                Ok(Reply::Digest(image, digest)) => drop(answers.digests.insert(image, digest)),
                Err(Halt::Query(error)) => answers.errors.push((spot, error)),
                Err(signal) => return Err(signal),
            }
        }
        Ok(answers)
    }

    fn reply(&self, question: &Question, wait: &mut Wait) -> Result<Reply, Halt> {
        Ok(match question {
            Question::Refs(repository) => {
                Reply::Refs(repository.clone(), refs::list(&self.url_of(repository)?, wait)?)
            }
            Question::Digest(image) => {
                let hub = self.docker_hub.as_ref();
                Reply::Digest(image.clone(), registry::digest(&self.client, hub, image, wait)?)
            }
        })
    }

    fn url_of(&self, repository: &Repository) -> Result<String, Halt> {
        let below = |base: &str, path: &str| {
            let separator = if base.ends_with(['/', ':']) { "" } else { "/" };
            format!("{base}{separator}{path}")
        };
        let unknown = |name: &str, advice: &str| {
            let fault = Fault::Unavailable(advice.to_owned());
            Err(QueryError::new(format!("the address of {name}"), fault, "").into())
        };
        match (repository, &self.azure) {
            (Repository::GitLab(name), _) => match &self.gitlab {
                Some(base) => Ok(below(base, &format!("{name}.git"))),
                None => unknown(name, "give the server as --gitlab-url"),
            },
            (Repository::GitHub(name), _) => Ok(below(&self.github, name)),
            (Repository::Azure(name), None) => {
                unknown(name, "give the organisation as --azure-url")
            }
            (Repository::Azure(name), Some(base)) => {
                let own_project = ci_guards_ci::azure::project();
                let (project, name) = match name.split_once('/') {
                    Some((project, name)) => (Some(project), name),
                    None => (own_project.as_deref(), name.as_str()),
                };
                let parts = project.into_iter().chain(["_git", name]).map(|part| {
                    match base.contains("://") {
                        true => utf8_percent_encode(part, SEGMENT).to_string(),
                        false => part.to_owned(),
                    }
                });
                Ok(below(base, &parts.collect::<Vec<_>>().join("/")))
            }
        }
    }
}
