//! Seeded suites for real pytest, whose tests write down what they did.

use std::collections::BTreeMap;

use ci_guards_tests::Sandbox;
use serde_json::{Value, json};

const CONFTEST: &str = r#"
import os, subprocess, sys, threading, pytest

def note(did):
    name = os.environ["PYTEST_CURRENT_TEST"].rsplit(" ", 1)[0]
    with open("did", "a") as side: side.write(f"{name}\t{os.environ.get('RANK', 0)}\t{did}\n")

def is_first():
    mark = f"tried-{hash_of(os.environ['PYTEST_CURRENT_TEST'])}-{os.environ.get('RANK')}"
    return not os.path.exists(mark) and not open(mark, "w").close()

def hash_of(text): return text.encode().hex()

is_poisoned = False

def act(kind):
    global is_poisoned
    if kind in ("flaky", "flaky_crash"): kind = (kind[6:] or "fail") if is_first() else "pass"
    if kind == "kill_guard":
        if is_first():
            note("lost")
            os.kill(int(open(".own/guard").read()), 9)
            threading.Event().wait()
        kind = "pass"
    if kind == "child":
        child = subprocess.run([sys.executable, "-m", "pytest", "sample/broken.py"], env=dict(os.environ))
        kind = "pass" if child.returncode == 1 else "fail"
    assert not is_poisoned
    note("fail" if kind == "poison" else kind)
    is_poisoned = kind == "poison"
    if kind == "poison": raise RuntimeError("CUDA error: an illegal memory access was encountered")
    if kind == "fail": raise ValueError("wrong")
    if kind == "skip": pytest.skip("not today")
    if kind == "xfail": pytest.xfail("known")
    if kind == "crash": os.kill(os.getpid(), 9)
    if kind == "exit": os._exit(0)
    if kind == "hang": threading.Event().wait()

@pytest.fixture
def bad_setup(): act("fail")

@pytest.fixture
def bad_teardown():
    yield
    act("fail")
"#;

pub(super) const MILD: [&str; 8] =
    ["pass", "pass", "pass", "pass", "skip", "xfail", "child", "flaky"];
pub(super) const FAILING: [&str; 3] = ["fail", "bad_setup", "bad_teardown"];
const FOLDERS: [&str; 6] = ["kernels", "jax", "gpu", "a b", "é$1", "tests.py"];

pub(super) struct Suite {
    pub(super) sandbox: Sandbox,
    pub(super) folder: &'static str,
    pub(super) kinds: Vec<&'static str>,
}

impl Suite {
    /// A few mild tests, with one of each of `special` among them.
    pub(super) fn new(random: &mut fastrand::Rng, special: &[&'static str]) -> Self {
        let (sandbox, folder) = (Sandbox::default(), FOLDERS[random.usize(..FOLDERS.len())]);
        let mut kinds: Vec<_> = (0..random.usize(1..7)).map(|_| MILD[random.usize(..8)]).collect();
        kinds.extend(special);
        random.shuffle(&mut kinds);
        let mut files = [(); 3].map(|()| "import pytest\nfrom conftest import act\n".to_owned());
        for (number, kind) in kinds.iter().enumerate() {
            let (fixture, kind) =
                if kind.starts_with("bad") { (*kind, "pass") } else { ("", *kind) };
            files[random.usize(..3)] += &match random.usize(..3) {
                0 => format!("def test_{number}({fixture}): act('{kind}')\n"),
                1 => format!("class Test{number}:\n def test(self, {fixture}): act('{kind}')\n"),
                _ => format!(
                    "@pytest.mark.parametrize('x', ['1 passed <a::b>'])\ndef test_{number}(x, {fixture}): act('{kind}')\n"
                ),
            };
        }
        let write = |name: &str, text: &str| drop(sandbox.write(&format!("{folder}/{name}"), text));
        files.iter().enumerate().for_each(|(at, text)| write(&format!("test_{at}.py"), text));
        write("conftest.py", CONFTEST);
        write("pytest.ini", "[pytest]\n");
        write("sample/broken.py", "def test_sample(): assert 0");
        Self { sandbox, folder, kinds }
    }

    /// All that each test did on rank 0, in order.
    pub(super) fn history(&self) -> BTreeMap<String, Vec<String>> {
        let mut history = BTreeMap::<_, Vec<_>>::new();
        for line in ci_guards_tests::read(self.sandbox.path(self.folder).join("did")).lines() {
            if let [name, "0", did] = line.split('\t').collect::<Vec<_>>()[..] {
                history.entry(name.to_owned()).or_default().push(did.to_owned());
            }
        }
        history
    }

    /// The tests whose last deed was one of these.
    pub(super) fn ended_in(&self, deeds: &[&str]) -> Vec<String> {
        let has_it = |did: &[String]| deeds.contains(&did.last().unwrap().as_str());
        self.history().into_iter().filter(|(_, did)| has_it(did)).map(|(name, _)| name).collect()
    }

    /// What a result must say, in the form of [`claims`]. `failing` are the deeds that fail a test.
    pub(super) fn truth(&self, failing: &[&str]) -> Value {
        let count = |deeds: &[&str]| self.ended_in(deeds).len();
        let failed = self.ended_in(failing);
        json!([
            count(&["pass"]),
            failed.len(),
            count(&["skip", "xfail"]),
            count(&["xfail"]),
            failed
        ])
    }
}

pub(super) fn claims(result: &Value) -> Value {
    let failures = result["failures"].as_array().unwrap().iter();
    let mut names: Vec<_> = failures.map(|failure| failure["name"].as_str().unwrap()).collect();
    names.sort_unstable();
    let count = |name: &str| result[name].as_u64().unwrap_or(0);
    json!([count("passed"), count("failed"), count("skipped"), count("xfailed"), names])
}

/// Checks the first `sample` seeds, or 500 under `scripts/sweep`.
pub(super) fn for_seeds(sample: u64, check: impl Fn(u64, &mut fastrand::Rng) + Sync) {
    let count = if std::env::var_os("CI_GUARDS_FULL_SWEEP").is_some() { 500 } else { sample };
    std::thread::scope(|scope| {
        for first in 0..2 {
            let seeds = (first..count).step_by(2);
            scope.spawn(|| seeds.for_each(|seed| check(seed, &mut fastrand::Rng::with_seed(seed))));
        }
    });
}
