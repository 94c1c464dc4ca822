//! The fault sweep: run a guard's happy path, count its calls to the outside, then repeat it with
//! the n-th call, and with every call from the n-th on, failing in each way.

use std::fs::File;
use std::io::Write;
use std::path::PathBuf;
use std::process::Command;
use std::sync::Mutex;
use std::thread;

use crate::{Sandbox, read};

const PARALLEL_CASES: usize = 6;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fault {
    Error,
    /// The first line of the reply, an error on stderr, and exit 0.
    ErrorWithExit0,
    /// The call has its effect, and then fails.
    LostReply,
    /// No effect, no output, and exit 0.
    Silence,
    Hang,
    CutOff,
    Garbage,
    Endless,
    Killed,
}

impl Fault {
    pub const ALL: [Self; 9] = [
        Self::Error,
        Self::ErrorWithExit0,
        Self::LostReply,
        Self::Silence,
        Self::Hang,
        Self::CutOff,
        Self::Garbage,
        Self::Endless,
        Self::Killed,
    ];
}

/// Calls `first` to `last` fail, counted from 1.
#[derive(Debug, Clone, Copy)]
pub struct Plan {
    pub fault: Fault,
    pub first: u32,
    pub last: u32,
}

/// For a stand-in that is no program, and plays the faults itself.
pub(crate) struct Injector {
    calls: PathBuf,
    plan: Option<Plan>,
}

impl Injector {
    pub(crate) fn next_call(&self) -> Option<Fault> {
        // A request may arrive after its case has ended.
        writeln!(File::options().append(true).open(&self.calls).ok()?, "request").unwrap();
        let call = std::fs::read_to_string(&self.calls).ok()?.lines().count().try_into().unwrap();
        self.plan.filter(|plan| (plan.first..=plan.last).contains(&call)).map(|plan| plan.fault)
    }
}

/// One run of the scenario.
pub struct Case {
    /// Differs between cases, which run side by side.
    pub number: usize,
    /// `None` on the happy path.
    pub plan: Option<Plan>,
    pub sandbox: Sandbox,
}

impl Case {
    /// Sends the command's calls to the swept programs through the fault injector.
    pub fn inject<'a>(&self, command: &'a mut Command) -> &'a mut Command {
        let mut path = self.sandbox.path("bin").into_os_string();
        let own = command.get_envs().find(|(name, _)| *name == "PATH").and_then(|(_, value)| value);
        path.extend([":".as_ref(), own.unwrap()]);
        command.env("PATH", path)
    }

    /// Whether the outside works again after one failed call.
    pub fn can_recover(&self) -> bool {
        self.plan.is_none_or(|plan| plan.first == plan.last)
    }

    pub(crate) fn injector(&self) -> Injector {
        Injector { calls: self.sandbox.path("calls"), plan: self.plan }
    }

    fn new(number: usize, plan: Option<Plan>, programs: &[&str]) -> Self {
        let sandbox = Sandbox::default();
        let line =
            plan.map_or("None 0 0".to_owned(), |p| format!("{:?} {} {}", p.fault, p.first, p.last));
        sandbox.write("plan", line + "\n");
        sandbox.write("calls", "");
        for program in programs {
            sandbox.script(&format!("bin/{program}"), include_str!("fault.sh"));
        }
        Self { number, plan, sandbox }
    }

    fn calls(&self) -> u32 {
        read(self.sandbox.path("calls")).lines().count().try_into().unwrap()
    }
}

/// Runs `scenario` for every plan, and returns the violations that it reports. The scenario sets
/// up its world, runs the guard, and compares what the guard claims with what is true.
pub fn violations(
    programs: &[&str],
    scenario: impl Fn(&Case) -> Result<(), String> + Sync,
) -> Vec<String> {
    violations_among(u32::MAX, programs, scenario)
}

fn violations_among(
    most_calls: u32,
    programs: &[&str],
    scenario: impl Fn(&Case) -> Result<(), String> + Sync,
) -> Vec<String> {
    let happy = Case::new(0, None, programs);
    scenario(&happy).unwrap_or_else(|violation| panic!("on the happy path: {violation}"));
    assert!(happy.calls() > 0, "the scenario called none of {programs:?}");

    let plans = (1..=happy.calls().min(most_calls)).flat_map(|first| {
        Fault::ALL
            .into_iter()
            .flat_map(move |fault| [first, u32::MAX].map(|last| Plan { fault, first, last }))
    });
    let (plans, found) = (Mutex::new((1..).zip(plans)), Mutex::new(Vec::new()));
    let next = || plans.lock().unwrap().next();
    thread::scope(|scope| {
        for _ in 0..PARALLEL_CASES {
            scope.spawn(|| {
                while let Some((number, plan)) = next() {
                    let case = Case::new(number, Some(plan), programs);
                    let mut result = scenario(&case);
                    if case.calls() < plan.first {
                        result = Err("the fault was never reached".to_owned());
                    }
                    found
                        .lock()
                        .unwrap()
                        .extend(result.err().map(|text| format!("{plan:?}: {text}")));
                }
            });
        }
    });
    found.into_inner().unwrap()
}

#[track_caller]
pub fn sweep(programs: &[&str], scenario: impl Fn(&Case) -> Result<(), String> + Sync) {
    sweep_first(u32::MAX, programs, scenario);
}

/// For a guard that polls: only its first calls are sure to be made.
#[track_caller]
pub fn sweep_first(
    calls: u32,
    programs: &[&str],
    scenario: impl Fn(&Case) -> Result<(), String> + Sync,
) {
    let found = violations_among(calls, programs, scenario);
    assert!(found.is_empty(), "{} violations:\n{}", found.len(), found.join("\n\n"));
}

/// A violation unless `holds`.
pub fn require(holds: bool, rule: &str, run: &crate::Run) -> Result<(), String> {
    if holds { Ok(()) } else { Err(format!("broke the rule that {rule}: {run}")) }
}
