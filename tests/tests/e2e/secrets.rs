//! No guard writes a secret anywhere, in any form that a page or a parser would decode.

use std::path::Path;

use ci_guards_tests::cluster::with_cluster;
use ci_guards_tests::http::{Reply, Server};
use ci_guards_tests::{
    Run, Sandbox, Start, azure, buildkite, command, github, gitlab, guard, guards,
};
use serde_json::json;

/// Markdown, XML, JSON and URLs each escape some of it.
const SECRET: &str = "hf_made#Up@47*11&<x>";
const FAILING_TEST: &str = "import os, pytest
@pytest.mark.parametrize('token', [os.environ['HF_TOKEN']])
def test_hub(token):
    raise RuntimeError('401 for ' + token)
";

/// For each guard, a command line whose result quotes the secret. `written/` takes its files.
const QUOTING: [(&str, &str); 12] = [
    ("approve-gate", r#"list --org "$SERVER/org" --project p --timeout 2s"#),
    (
        "check-metrics",
        "$(cp speed.json fresh.json; echo fresh.json) --baseline written/main.json --update --accept --plot written/a.svg",
    ),
    ("dispatch-slurm", r#"run --name t --time 5m --interval 0.2s -- python3 -c "$RAISE""#),
    ("gate-tier", "require --import leaky"),
    ("inspect-jobs", "jobs --save written/saved"),
    ("pin-check", "--format sarif --output written/pins.sarif"),
    (
        "reclaim-gpu-quota",
        r#"list --endpoint "$SERVER" --subscription 11111111-2222-3333-4444-555555555555 --location eastus --size Standard_NC6 --timeout 2s"#,
    ),
    ("reclaim-runner", "check --gpus 0 --timeout 2s"),
    ("reclaim-slurm-jobs", "--this-job --login host --timeout 2s"),
    ("run-phase", "--junit report.xml -- pytest -q --junitxml report.xml test_hub.py"),
    (
        "run-phase",
        "--each-test test_hub.py --shard 1/1 --record written/shard.json --timings written/times.json -- pytest -q {}",
    ),
    ("wait-ssh", "host --timeout 2s"),
];

fn scene() -> Sandbox {
    let sandbox = Sandbox::default();
    sandbox.write("test_hub.py", FAILING_TEST);
    sandbox.write("leaky.py", format!("raise RuntimeError('401 for {SECRET}')"));
    sandbox.write("speed.json", json!({ SECRET: 1 }).to_string());
    let traceback = "Traceback (most recent call last):\n  File \"a.py\", line 1, in <module>\n";
    sandbox.write("jobs/1/run.err", format!("{traceback}ValueError: 401 for {SECRET}\n"));
    let workflow = format!("on: push\njobs: {{a: {{steps: [{{uses: 'org/{SECRET}@v1'}}]}}}}");
    sandbox.write(".github/workflows/ci.yml", workflow);
    for program in ["ssh", "docker"] {
        sandbox.script(&format!("bin/{program}"), r#"echo "refused $HF_TOKEN" >&2; exit 1"#);
    }
    sandbox
}

/// `text` after each way of decoding it, and after all of them.
fn decoded(text: &str) -> String {
    let script = r#"
import html, re, sys, urllib.parse
steps = [html.unescape, urllib.parse.unquote, lambda t: t.replace("%AZP25", "%"),
         lambda t: re.sub(r"\\u([0-9a-f]{4})", lambda m: chr(int(m[1], 16)), t), lambda t: re.sub(r"\\(\W|_)", r"\1", t)]
text = whole = sys.argv[1]
for step in steps * 2:
    whole = step(whole)
    print(step(text), whole)
"#;
    command("python3").args(["-c", script, text]).run().expect_exit(0).stdout.clone()
}

/// The result, the workflow commands, and the files below `folders`. The command's own output is not the guard's.
fn all_written(run: &Run, folders: &[&Path]) -> String {
    let files = command("find").args(folders).args(["-type", "f", "-exec", "cat", "{}", "+"]).run();
    let commands =
        run.stderr.lines().filter(|line| line.starts_with("::") || line.starts_with("##"));
    [&*run.stdout, &files.expect_exit(0).stdout]
        .into_iter()
        .chain(commands)
        .collect::<Vec<_>>()
        .join("\n")
}

#[test]
fn a_secret_in_a_failure_reaches_nothing_that_a_guard_writes() {
    with_cluster("", |cluster| {
        // Azure DevOps puts its message at the top, and Resource Manager below `error`.
        let refusal = json!({ "message": SECRET, "error": { "message": SECRET } });
        let server = Server::start(move |_| Reply::json(400, &refusal));
        let run = |(name, words): (&str, &str), system: &str| {
            let (sandbox, step) = (scene(), github::Step::default());
            let mut bash = cluster.command("bash");
            bash.args(["-c", &format!(r#"exec "$0" --json --verbose {words}"#)]);
            step.apply(bash.arg(guard(name).get_program())).current_dir(sandbox.root());
            bash.envs([
                ("HF_TOKEN", SECRET),
                ("SERVER", &server.url),
                ("RAISE", "import os; raise OSError('[Errno 28] No space left on device: ' + os.environ['HF_TOKEN'])"),
                ("AZURE_ACCESS_TOKEN", "made-up"),
                ("AZURE_DEVOPS_EXT_PAT", "made-up"),
                ("GITHUB_REPOSITORY", "lab/solver"),
                ("GITHUB_RUN_ID", "7"),
            ]);
            let is_azure = system == "azure";
            match system {
                "azure" => {
                    bash.env("TF_BUILD", "True").env("AGENT_TEMPDIRECTORY", step.0.folder("temp"))
                }
                "gitlab" => gitlab::job(&mut bash, step.0.root()),
                "buildkite" => buildkite::job(&mut bash, &sandbox),
                _ => &mut bash,
            };
            bash.env("GITHUB_ACTIONS", (system == "github").to_string());
            let written = sandbox.folder("written");
            let run = bash.env("PATH", sandbox.path_variable()).run();
            assert!(!is_azure || !azure::Log::of(&run).outputs.is_empty(), "{run}");
            let written = all_written(&run, &[&written, step.0.root(), &sandbox.folder("agent")]);
            assert!(written.contains(&format!("### {name}: ")), "no summary of {name} on {system}");
            assert!(run.json().to_string().contains("***"), "nothing was quoted by {run}");
            assert!(!decoded(&written).contains(&SECRET[..10]), "{name} wrote:\n{written}");
        };
        std::thread::scope(|scope| {
            for system in ["github", "azure", "gitlab", "buildkite"] {
                scope.spawn(move || QUOTING.into_iter().for_each(|line| run(line, system)));
            }
        });
        assert!(guards().iter().all(|name| QUOTING.iter().any(|(quoting, _)| quoting == name)));
    });
}

#[test]
fn a_secret_that_only_the_runner_knows_stays_literal_so_that_it_is_masked() {
    let (sandbox, step) = (scene(), github::Step::default());
    step.apply(guard("inspect-jobs").arg("jobs")).current_dir(sandbox.root()).run().expect_exit(1);
    assert!(step.summary().contains(SECRET));
    assert!(!decoded(&step.summary().replace(SECRET, "***")).contains(&SECRET[..10]));
}

#[test]
fn the_password_of_an_address_is_never_printed() {
    let address = "https://ci:swordfish@127.0.0.1:9/lab";
    let run = guard("reclaim-slurm-jobs").args(["--this-job", "--timeout", address]).run();
    run.expect_exit(2).expect_text("https://ci:***@127.0.0.1").expect_no_text("swordfish");
}

#[test]
fn records_merge_although_the_names_of_their_items_are_masked() {
    let sandbox = Sandbox::default();
    let run_phase = |words: &[&str]| {
        guard("run-phase")
            .args(words)
            .env("HF_TOKEN", "hf_madeUp")
            .current_dir(sandbox.root())
            .run()
    };
    let list = "printf '%s\\n' t-hf_madeUp db://ci:swordfish@a db://ci:marlin@a plain";
    for (shard, record) in [("1/2", "1.json"), ("2/2", "2.json")] {
        let flags = ["--each-from", list, "--no-tests", "--shard", shard, "--record", record];
        run_phase(&[&flags[..], &["--", "true", "{}"]].concat()).expect_exit(0);
        let written = std::fs::read_to_string(sandbox.root().join(record)).unwrap();
        assert!(!written.contains("madeUp") && !written.contains("swordfish"), "{written}");
    }
    run_phase(&["--merge", "1.json", "--merge", "2.json"]).expect_exit(0);
}
