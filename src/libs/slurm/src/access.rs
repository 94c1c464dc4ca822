//! The flags that say how to reach the scheduler.

use ci_guards_core::Halt;
use ci_guards_host::{Here, Host, Login};
use ci_guards_ssh::Client;
use ci_guards_step::Wait;
use regex::Regex;

use crate::Slurm;

/// How to reach the scheduler.
#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Cluster", mut_args(needs_login))]
pub struct Access {
    /// Reach the cluster over ssh, through this host
    #[arg(long, value_name = "[USER@]HOST", value_parser = host)]
    login: Option<String>,

    #[command(flatten)]
    ssh: ci_guards_ssh::Flags,

    /// A regular expression for a harmless notice that your site's squeue prints, which is then ignored
    #[arg(long, value_name = "REGEX", value_parser = Regex::new)]
    squeue_notice: Vec<Regex>,
}

fn needs_login(flag: clap::Arg) -> clap::Arg {
    if flag.get_id().as_str().starts_with("ssh_") { flag.requires("login") } else { flag }
}

fn host(name: &str) -> Result<String, String> {
    ci_guards_ssh::check_host(name).map(|()| name.to_owned())
}

impl Access {
    /// The arguments that must never be empty, for `Spec::narrowing`.
    pub const NARROWING: [&str; 2] = ["login", "squeue_notice"];

    /// The login host, if there is one.
    pub fn login(&self) -> Option<&str> {
        self.login.as_deref()
    }

    /// Logs in if need be, and reads the environment that the scheduler's commands will get.
    pub fn connect(&self, wait: &mut Wait) -> Result<Slurm, Halt> {
        let host: Box<dyn Host> = match &self.login {
            None => Box::new(Here),
            Some(name) => {
                wait.step().waiting_for(&format!("the login to {name}"));
                let client = wait.act(|call| Client::within(&self.ssh, call))?;
                Box::new(Login::new(client, name, "squeue", wait)?)
            }
        };
        let variables = wait.retry(|call| host.variables(call))?;
        let slurm = Slurm::new(host, variables, self.squeue_notice.clone());
        slurm.check_one_cluster("SLURM_CLUSTERS")?;
        Ok(slurm)
    }
}
