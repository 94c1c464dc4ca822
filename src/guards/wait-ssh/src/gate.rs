//! Keeps the logins through each sshd below its limits.

use std::collections::HashMap;
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use ci_guards_ssh::Route;

/// From 10 on, sshd drops connections at random.
const AT_ONCE: usize = 9;
/// sshd charges 5 s for a refused login, and locks a client out at 15 s of debt.
const AFTER_REFUSAL: Duration = Duration::from_millis(5500);

#[derive(Debug, Default)]
struct Gate {
    inside: usize,
    /// Until a login has worked, they go one by one: nine refusals at once would be a lock-out.
    is_proven: bool,
    closed_until: Option<Instant>,
}

#[derive(Default)]
pub(crate) struct Gates {
    gates: Mutex<HashMap<String, Gate>>,
    changed: Condvar,
}

pub(crate) enum Login {
    Worked,
    Refused,
    NotReached,
}

impl Gates {
    fn lock(&self) -> MutexGuard<'_, HashMap<String, Gate>> {
        self.gates.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Waits briefly for a turn. `false` if there was none.
    pub(crate) fn enter(&self, route: &Route) -> bool {
        let is_shut = |gates: &mut HashMap<String, Gate>| {
            let jump = route.jump.as_ref().and_then(|jump| gates.get(jump));
            gates.get(&route.server).is_some_and(|own| {
                own.inside >= if own.is_proven { AT_ONCE } else { 1 }
                    || own.closed_until.is_some_and(|until| Instant::now() < until)
            }) || jump.is_some_and(|jump| jump.inside >= AT_ONCE)
        };
        let waited =
            self.changed.wait_timeout_while(self.lock(), Duration::from_millis(100), is_shut);
        let (mut gates, waited) = waited.unwrap_or_else(PoisonError::into_inner);
        for server in route.jump.iter().chain([&route.server]).filter(|_| !waited.timed_out()) {
            gates.entry(server.clone()).or_default().inside += 1;
        }
        !waited.timed_out()
    }

    pub(crate) fn leave(&self, route: &Route, login: &Login) {
        let mut gates = self.lock();
        for server in route.jump.iter().chain([&route.server]) {
            gates.entry(server.clone()).or_default().inside -= 1;
        }
        let own = gates.entry(route.server.clone()).or_default();
        match login {
            Login::Worked => own.is_proven = true,
            Login::Refused => {
                (own.is_proven, own.closed_until) = (false, Some(Instant::now() + AFTER_REFUSAL))
            }
            Login::NotReached => {}
        }
        self.changed.notify_all();
    }
}
