//! Whose jobs to list, and whether an empty listing of them can be believed.

use std::sync::atomic::{AtomicBool, Ordering};

use ci_guards_core::{Answer, Fault, Halt, QueryError, files};
use ci_guards_process::Program;
use ci_guards_step::Call;

use crate::{Job, Slurm, client};

/// The user whose jobs are listed.
#[derive(Debug)]
pub struct User {
    name: String,
    caller: String,
    /// Set once this user's jobs are known to be visible to the caller.
    visible: AtomicBool,
}

impl User {
    /// The user with this name or uid, or else the one who runs the scheduler's commands.
    pub fn find(slurm: &Slurm, wanted: Option<&str>, call: Call) -> Result<Self, Halt> {
        let local = slurm.host().login().is_none().then(local_caller).flatten();
        let caller = local.map_or_else(|| login_name(slurm, None, call), Ok)?;
        let name = match wanted {
            // Spur takes a uid for a name, and finds no jobs.
            Some(uid) if uid.bytes().all(|byte| byte.is_ascii_digit()) => {
                login_name(slurm, Some(uid), call)?
            }
            Some(name) => name.to_owned(),
            None => caller.clone(),
        };
        Ok(Self { visible: AtomicBool::new(name == caller), name, caller })
    }

    /// The user's login name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Both schedulers withhold other users' jobs without a word: Slurm under `PrivateData=jobs`,
    /// and Spur by listing a signed-in caller's own jobs in their place.
    pub(crate) fn check_listing(
        &self,
        jobs: &[Job],
        slurm: &Slurm,
        call: Call,
    ) -> Result<(), Halt> {
        if self.visible.load(Ordering::Relaxed) {
            return Ok(());
        }
        let withheld = if jobs.is_empty() {
            why_hidden(&slurm.config(call)?, &self.caller)
        } else {
            jobs.iter()
                .any(|job| job.user == self.caller)
                .then_some("it listed the caller's own jobs")
        };
        if let Some(why) = withheld {
            let said =
                format!("{} cannot be sure of seeing the jobs of {}", self.caller, self.name);
            return Err(QueryError::new("squeue", Fault::Withheld(why.to_owned()), said).into());
        }
        self.visible.store(true, Ordering::Relaxed);
        Ok(())
    }
}

fn why_hidden(config: &str, caller: &str) -> Option<&'static str> {
    let setting = |key| client::setting(config, key);
    let Some(private) = setting("PrivateData") else {
        return Some("the scheduler does not say who may see other users' jobs");
    };
    let slurm_user = setting("SlurmUser").and_then(|value| value.split('(').next());
    let privileged = caller == "root" || slurm_user == Some(caller);
    (private.split(',').any(|item| item == "jobs") && !privileged)
        .then_some("the cluster has PrivateData=jobs")
}

/// The caller's name if the account is a local one, which saves starting `id`.
fn local_caller() -> Option<String> {
    // Whatever is wrong with the file, `id` then answers.
    let accounts = match files::read_text("/etc/passwd".as_ref(), 16) {
        Ok(Answer::Found(accounts)) => accounts,
        Ok(Answer::Empty) | Err(_) => return None,
    };
    let uid = rustix::process::geteuid().as_raw().to_string();
    let is_own =
        |line: &&str| !line.starts_with(['#', '+', '-']) && line.split(':').nth(2) == Some(&uid);
    accounts.lines().find(is_own)?.split(':').next().map(str::to_owned)
}

/// A static binary cannot load the site's LDAP module, so `id` looks names up.
fn login_name(slurm: &Slurm, uid: Option<&str>, call: Call) -> Result<String, Halt> {
    let reply = slurm.host().run(&Program::new("id").args(["-un"].into_iter().chain(uid)), call)?;
    let text = String::from_utf8_lossy(&reply.stdout);
    let plausible =
        |name: &&str| !name.is_empty() && !name.contains(|c: char| c.is_control() || c == ',');
    match text.strip_suffix('\n').filter(plausible) {
        Some(name) => Ok(name.to_owned()),
        None => {
            let fault = Fault::Unreadable("it is not one user name".to_owned());
            Err(QueryError::new("id", fault, text).into())
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_empty_listing_of_another_user_needs_the_schedulers_word() {
        let config =
            |private: &str| format!("PrivateData   = {private}\nSlurmUser = slurm(64030)\n");
        let table = [
            (config("none"), "ci", false),
            (config("usage,users"), "ci", false),
            (config("jobs,usage"), "ci", true),
            (config("jobs"), "root", false),
            (config("jobs"), "slurm", false),
            ("ClusterName=spur\n".to_owned(), "root", true),
            ("PrivateData = events,jo".to_owned(), "ci", true),
        ];
        for (config, caller, hidden) in table {
            assert_eq!(why_hidden(&config, caller).is_some(), hidden, "{caller}: {config}");
        }
    }
}
