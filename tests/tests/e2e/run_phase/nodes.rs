//! `--all-nodes`, on the four-node cluster.

use std::collections::{BTreeMap, BTreeSet};
use std::process::Command;

use ci_guards_tests::cluster::{Cluster, with_cluster};
use ci_guards_tests::gpu_host::{GpuHost, Interface};
use ci_guards_tests::{Run, Sandbox, Start, bin_dir, eventually, is_alive, read, repo};
use rustix::process::Signal;

use super::{expect, passed, phase};

/// `meet` holds each test until so many nodes have started one.
const HEAD: &str = r#"
import os, pytest, subprocess, time
NODE = os.environ["SLURMD_NODENAME"]
def note(name):
    with open("notes", "a") as notes: notes.write(f"{name} {NODE} {os.environ.get('CUDA_VISIBLE_DEVICES')} {os.getpid()}\n")
def meet(nodes):
    while len({line.split()[1] for line in open("notes")}) < nodes: time.sleep(0.05)
def down():
    subprocess.run(["scontrol", "update", f"nodename={NODE}", "state=down", "reason=test"], check=True)
    time.sleep(60)
"#;

fn write_tests(cluster: &Cluster, files: usize, body: &str) {
    for file in 0..files {
        let source = format!("{HEAD}\nFILE = {file}\n{body}\n");
        cluster.sandbox.write(&format!("test_{file}.py"), source);
    }
}

fn dispatch(cluster: &Cluster, flags: &str, script: &str) -> Command {
    let mut guard = cluster.guard("dispatch-slurm");
    let flags = format!("run --name=all --time=5m --interval=0.5 --retries=0 {flags}");
    let guards = format!("PATH={}:$PATH; {script}", bin_dir().display());
    guard.args(flags.split_whitespace()).args(["--", "bash", "-c", &guards]);
    guard.env("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1");
    guard
}

/// The job's run, with what run-phase has written to `result.json` as its stdout.
fn inner(cluster: &Cluster, mut job: Run) -> Run {
    (job.stderr, job.stdout) = (job.log(), read(cluster.sandbox.path("result.json")));
    job
}

/// For each test, the words after its name in each of its notes.
fn notes(cluster: &Cluster) -> BTreeMap<String, Vec<Vec<String>>> {
    let mut all: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for line in read(cluster.sandbox.path("notes")).lines() {
        let mut words = line.split(' ').map(str::to_owned);
        all.entry(words.next().unwrap()).or_default().push(words.collect());
    }
    all
}

#[test]
fn each_test_runs_once_with_the_gpus_of_its_node() {
    // slurm.conf takes no path with a space.
    let folder = tempfile::tempdir_in("/tmp").unwrap();
    let prolog = folder.path().join("prolog");
    let own_gpus =
        r#"echo "print a site's banner"; echo "export GPU_HOST=${GPU_HOST%.n?}.$SLURMD_NODENAME""#;
    std::fs::copy(Sandbox::default().script("prolog", own_gpus), &prolog).unwrap();
    with_cluster(&format!("TaskProlog={}", prolog.display()), |cluster| {
        let gpus = GpuHost::new(Interface::NvidiaSmi);
        for (node, cards) in [("n1", 2), ("n2", 1), ("n3", 1), ("n4", 0)] {
            gpus.0.write(&format!("host.{node}"), format!("works\n{}", "0 -1\n".repeat(cards)));
        }
        let body = r#"
import kernels
def test_it():
    note(f"it{FILE}")
    while len({tuple(line.split()[1:3]) for line in open("notes")}) < 4: time.sleep(0.05)
    kernels.run(FILE)
def test_crash():
    if FILE == 2: print("last words"); os.abort()"#;
        write_tests(cluster, 6, body);
        let branches = String::from_iter((0..6).map(|it| format!(" if n == {it}:\n  return\n")));
        cluster.sandbox.write("kernels.py", format!("def run(n):\n{branches}"));
        let script = format!(
            "PATH={}:$PATH; run-phase --json --all-nodes --jobs auto --gpus-each 1 --junit r.xml -- \
             pytest -p pytest_cov --cov kernels --junitxml r.xml >result.json; \
             code=$?; coverage report --fail-under 100 >covered && exit $code",
            repo().join(".tools/coverage/bin").display()
        );
        // Slurm splits these unevenly, and then refuses a step that names no GPUs.
        let mut job =
            dispatch(cluster, "--nodes=4 --gpus=11 --export=GPU_HOST,LD_LIBRARY_PATH", &script);
        let run = inner(cluster, job.envs(gpus.variables()).run());
        expect(&run, (1, "signal", Some([11, 1, 0, 0])));
        run.expect_text("using 3 of 4 nodes")
            .expect_text("on node n4, the phase needs 1 GPU")
            .expect_text("last words")
            .expect_text(" on n2 ran ");
        let notes = notes(cluster);
        assert!(notes.len() == 6 && notes.values().all(|runs| runs.len() == 1), "{notes:?}");
        let places = BTreeSet::from_iter(notes.values().map(|runs| runs[0][..2].join(":")));
        assert_eq!(Vec::from_iter(places), ["n1:0", "n1:1", "n2:0", "n3:0"]);
        assert!(read(cluster.sandbox.path("covered")).contains("100%"));
        assert_eq!(cluster.command("bash").args(["-c", "ls -d .ci-guards*"]).run().stdout, "");
    });
}

#[test]
fn a_node_that_goes_down_loses_no_test_and_no_item() {
    with_cluster("", |cluster| {
        let body = r#"
@pytest.mark.parametrize("n", range(2))
def test_it(n):
    note(f"it{FILE}-{n}")
    meet(int(os.environ["NODES"]))
    if NODE == os.environ["DOOMED"]: down()"#;
        write_tests(cluster, 4, body);
        for (nodes, doomed, flags) in
            [(4, "n4", "-- pytest"), (3, "n3", "--each 'test_*.py' -- pytest {}")]
        {
            cluster.sandbox.write("notes", "");
            let script = format!(
                "NODES={nodes} DOOMED={doomed} run-phase --json --all-nodes {flags} >result.json"
            );
            let run = inner(cluster, dispatch(cluster, &format!("--nodes={nodes}"), &script).run());
            expect(&run, passed(8, 0));
            run.expect_text(&format!("node {doomed} is unavailable"));
            let notes = notes(cluster);
            let ended = |runs: &Vec<Vec<String>>| runs.iter().filter(|it| it[0] != doomed).count();
            assert!(notes.len() == 8 && notes.values().all(|runs| ended(runs) == 1), "{notes:?}");
            assert_eq!(notes.values().flatten().count(), 9, "{notes:?}");
        }
    });
}

#[test]
fn a_lost_item_gets_a_spare_node_unless_a_test_of_it_had_failed() {
    with_cluster("", |cluster| {
        let body = r#"
def test_first(): assert FILE == 0 or os.path.exists("down1")
def test_second():
    if not os.path.exists(f"down{FILE}"): open(f"down{FILE}", "w"); time.sleep(1); down()"#;
        write_tests(cluster, 2, body);
        let run = |words: &str| {
            let words = format!("--json --all-nodes {words} -- pytest -q {{}}");
            let run = in_salloc(cluster, &words).run();
            // Slurm refuses this if the node has come back by itself.
            cluster.command("scontrol").args(["update", "nodename=n1", "state=resume"]).run();
            run
        };
        expect(run("--each test_0.py").expect_text("test_0.py was lost on n1"), passed(2, 0));
        let failed = run("--each test_1.py");
        failed.expect_result(1, "tests-failed").expect_text("test_1.py::test_first");
    });
}

#[test]
fn an_item_that_cannot_start_on_a_node_goes_to_another() {
    with_cluster("", |cluster| {
        write_tests(
            cluster,
            8,
            "def test_it(): note(f'it{FILE}'); assert NODE != os.environ['BAD']",
        );
        cluster.sandbox.script(
            "start",
            r#"echo "$1" >>starts; [[ ! "$SLURMD_NODENAME $1" =~ $BROKEN ]] || exit 127; exec pytest "$1""#,
        );
        let run = |flags: &str, broken: &str, bad: &str| {
            ["notes", "starts"].into_iter().for_each(|name| drop(cluster.sandbox.write(name, "")));
            let words = format!("--json --all-nodes {flags} -- ./start {{}}");
            let run = in_salloc(cluster, &words).env("BROKEN", broken).env("BAD", bad).run();
            (run, read(cluster.sandbox.path("starts")).lines().count())
        };
        let (all, _) = run("--each 'test_*.py' --solo test_7.py", "n[12]", "");
        expect(all.expect_text("did not start on n2"), passed(8, 0));
        let notes = notes(cluster);
        assert!(notes.len() == 8 && notes.values().all(|runs| runs.len() == 1), "{notes:?}");
        run("--each test_0.py --no-tests", "n1", "").0.expect_exit(0);

        // What is wrong with the item or the command is still its failure, after one more try.
        for (broken, counts, starts) in [("test_0", Some([1, 0, 0, 0]), 3), (".", None, 4)] {
            let (red, seen) = run("--each 'test_[01].py'", broken, "");
            expect(&red, (1, "command-failed", counts));
            assert_eq!(seen, starts, "{red}");
        }
        for flags in ["--each test_0.py", "--each test_0.py --no-tests"] {
            let (red, starts) = run(flags, "none", "n1");
            assert_eq!((red.code, starts), (1, 1), "{red}");
        }
        cluster.sandbox.script("start", "echo >>starts; kill -9 $PPID");
        let (unknown, starts) = run("--each test_0.py", "", "");
        assert_eq!((unknown.code, starts), (4, 1), "{unknown}");
    });
}

#[test]
fn ranks_stay_on_their_slots_node_and_one_guard_has_the_job() {
    let srun = phase(&Sandbox::default(), &["--all-nodes"], "cd tests;srun pytest").run();
    srun.expect_result(2, "usage").expect_text("srun would leave");
    with_cluster("", |cluster| {
        write_tests(cluster, 2, "def test_it(): note(f'it{FILE}')");
        let words =
            "--json --all-nodes --ranks 2 --each 'test_*.py' -- mpiexec.mpich -n 2 pytest {}";
        expect(&in_salloc(cluster, words).run(), passed(2, 0));
        let notes = notes(cluster);
        assert!(notes.values().all(|ranks| ranks[0][0] == ranks[1][0]), "{notes:?}");

        let mut twice = cluster.command("srun");
        twice.arg("--nodes=2").arg(bin_dir().join("run-phase")).args([
            "--all-nodes",
            "--",
            "pytest",
        ]);
        twice.run().expect_exit(2).expect_text("start run-phase once");
    });
}

#[test]
fn a_test_that_takes_two_nodes_down_gets_no_third() {
    with_cluster("", |cluster| {
        let body = "def test_fatal():\n    note('fatal'); down()\ndef test_other(): pass";
        write_tests(cluster, 1, body);
        // The guard runs outside the nodes, so that any of them can go.
        let run = in_salloc(cluster, "--json --all-nodes -- pytest").run();
        expect(&run, (1, "infrastructure", Some([1, 1, 0, 0])));
        run.expect_text("two nodes were lost while they ran it");
        assert_eq!(notes(cluster)["fatal"].len(), 2);
    });
}

fn in_salloc(cluster: &Cluster, words: &str) -> Command {
    let mut salloc = cluster.command("salloc");
    let script = format!("exec {} {words}", bin_dir().join("run-phase").display());
    salloc.args(["--quiet", "--nodes=4", "--no-kill", "bash", "-c", &script]);
    salloc.env("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1");
    salloc
}

#[test]
fn no_process_outlives_a_time_out_a_cancel_or_a_killed_guard() {
    with_cluster("", |cluster| {
        write_tests(cluster, 4, "def test_it():\n    note(f'it{FILE}'); time.sleep(600)");
        let pids =
            || Vec::from_iter(notes(cluster).into_values().flatten().map(|it| it[2].clone()));
        for signal in [Signal::TERM, Signal::KILL] {
            cluster.sandbox.write("notes", "");
            let mut salloc = cluster.command("salloc");
            // The allocation outlasts the guard, so Slurm is not what ends the tests.
            let script = format!(
                "{} --all-nodes -- pytest & echo $! >guard; wait $!; echo \"exit $?\"; until [ -e over ]; do sleep 0.1; done; rm over",
                bin_dir().join("run-phase").display()
            );
            let running = salloc.args(["--quiet", "--nodes=4", "bash", "-c", &script]).start();
            eventually("each node runs a test", || pids().len() == 4);
            let guard = read(cluster.sandbox.path("guard")).trim().parse().unwrap();
            rustix::process::kill_process(rustix::process::Pid::from_raw(guard).unwrap(), signal)
                .unwrap();
            running.await_text(&format!("exit {}", 128 + signal.as_raw()));
            eventually("the tests have ended", || !pids().iter().any(|pid| is_alive(pid)));
            cluster.sandbox.write("over", "");
            running.finish().expect_no_text("is unavailable");
        }
        let run =
            in_salloc(cluster, "--json --all-nodes --test-timeout 1s -- pytest test_0.py").run();
        expect(&run, (1, "timeout", Some([0, 1, 0, 0])));
        run.expect_text("in test_it");
    });
}

#[test]
fn items_get_ports_retries_and_their_own_evidence_on_their_nodes() {
    with_cluster("", |cluster| {
        let body = r#"
def test_it():
    assert 12000 <= int(os.environ["PORT"]) == int(os.environ["CI_GUARDS_PORT"])
    note(f"it{FILE}")
    assert FILE != 1 or open("notes").read().count("it1") == 2
    assert FILE != 2"#;
        write_tests(cluster, 3, body);
        let words = "--json --all-nodes --each 'test_*.py' --retries 1 --retry-on tests-failed \
                     -- bash -c 'PORT={each.port} pytest {} >/dev/null'";
        let result = expect(&in_salloc(cluster, words).run(), (1, "tests-failed", None));
        assert_eq!([&result["failed"], &result["flaky"]], [1, 1], "{result}");
    });
}

#[test]
fn nodes_that_cannot_be_reached_are_no_empty_suite() {
    let alone = phase(&Sandbox::default(), &["--all-nodes"], "pytest").run();
    alone.expect_result(2, "usage").expect_text("SLURM_JOB_ID is not set");
    with_cluster("", |cluster| {
        write_tests(cluster, 1, "def test_it(): pass");
        let one = in_salloc(cluster, "--json --jobs 1 -- env SLURMD_NODENAME=none pytest").run();
        expect(one.expect_text("using 1 of the allocation's 4 nodes"), passed(1, 0));

        cluster.wrap("srun", "echo 'srun: error: Invalid credential' >&2; exit 1");
        let run = in_salloc(cluster, "--json --empty-ok --all-nodes -- pytest").run();
        run.expect_result(4, "infrastructure").expect_text("Invalid credential");

        cluster.wrap("scontrol", "real \"$@\" | grep -v CPU_IDs");
        let run = in_salloc(cluster, "--json --all-nodes --deadline 1s -- pytest").run();
        run.expect_result(4, "infrastructure").expect_text("could not list the job's nodes");
    });
}

#[test]
fn a_large_test_gets_all_its_gpus_from_one_node() {
    with_cluster("", |cluster| {
        let gpus = GpuHost::new(Interface::NvidiaSmi);
        gpus.describe("works\n0 -1\n0 -1");
        let body = r#"
@pytest.mark.gpus(FILE + 1)
def test_it(): note(f"it{FILE}")"#;
        write_tests(cluster, 3, body);
        let words = "--json --all-nodes --jobs auto --gpus-each 1 -- pytest";
        let run = in_salloc(cluster, words).envs(gpus.variables()).run();
        assert_eq!(run.expect_exit(1).json()["failures"][0]["name"], "test_2.py::test_it", "{run}");
        let seen = Vec::from_iter(notes(cluster).into_values().map(|runs| runs[0][1].len()));
        assert_eq!(seen, ["0".len(), "0,1".len()]);
    });
}
