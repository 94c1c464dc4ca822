//! Tests and items that need different numbers of GPUs.

use ci_guards_tests::gpu_host::{GpuHost, Interface};
use ci_guards_tests::{Run, Sandbox, Start, bin_dir, command, isolated, read};
use serde_json::{Value, json};

use super::{column, expect, failed, passed, phase};

/// `use(N)` fails unless the process sees N GPUs that no other test is using, and notes them.
const USE: &str = r#"
import os, pytest, time
def use(count):
    cards = list(filter(None, os.environ["CUDA_VISIBLE_DEVICES"].split(",")))
    assert len(set(cards)) == count == int(os.environ["CI_GUARDS_GPUS"])
    for card in cards: os.mkdir(f"held-{card}")
    open("seen", "a", buffering=1).write(f"{count} {','.join(sorted(cards))}\n")
    time.sleep(0.05)
    for card in cards: os.rmdir(f"held-{card}")
"#;

/// The same for an item whose name starts with its size.
const ITEM: &str = r#"set -e; item=$1; cards=(${CUDA_VISIBLE_DEVICES//,/ })
    [[ ${#cards[@]} == ${item%-*} && $2 == ${item%-*} ]]
    for card in "${cards[@]}"; do mkdir held-$card; done
    echo "${#cards[@]} $CUDA_VISIBLE_DEVICES" >>seen; sleep 0.1
    for card in "${cards[@]}"; do rmdir held-$card; done; echo '== 1 passed in 0.1s =='"#;
const SIZES: &str =
    "--gpus-for '*=8' --gpus-for '0-*=0' --gpus-for '1-*=1' --gpus-for '2-*=2' --gpus-for '4-*=4'";

fn with_gpus(count: usize, files: &[(&str, &str)]) -> GpuHost {
    let host = GpuHost::new(Interface::NvidiaSmi);
    host.describe(&format!("works{}", "\n0 -1".repeat(count)));
    host.0.write("item", ITEM);
    files.iter().for_each(|(name, source)| drop(host.0.write(name, format!("{USE}\n{source}\n"))));
    host
}

/// Runs a script in which `guard` is run-phase with `--json`.
fn script(host: &GpuHost, script: &str) -> Run {
    let mut bash = command("bash");
    bash.current_dir(host.0.root())
        .envs(host.variables())
        .env("GUARD", bin_dir().join("run-phase"));
    let script = format!(r#"guard() {{ "$GUARD" --json "$@"; }}; {script}"#);
    bash.env("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1").args(["-c", &script]).run()
}

fn items(list: &str, flags: &str) -> String {
    format!(
        "guard --each-from 'printf \"%s\\n\" {list}' {SIZES} {flags} -- bash item {{}} {{each.gpus}}"
    )
}

/// The sizes, in the order of the starts.
fn sizes(host: &GpuHost) -> String {
    read(host.0.path("seen")).lines().map(|line| &line[..1]).collect()
}

fn gpu_seconds(result: &Value) -> &Value {
    &result["phases"][0]["gpu_seconds"]
}

#[test]
fn each_item_has_its_own_of_the_inherited_gpus_and_large_ones_go_first() {
    isolated(|| {
        let host = with_gpus(6, &[]);
        let run = items("1-{a..e} 2-{a,b} 0-a 4-a", "--jobs auto");
        let github = "GITHUB_ACTIONS=true GITHUB_STEP_SUMMARY=summary GITHUB_OUTPUT=outputs";
        let run = script(
            &host,
            &format!("touch summary outputs; CUDA_VISIBLE_DEVICES=5,1,2,3 {github} {run}"),
        );
        let result = expect(&run, passed(9, 0));
        assert_eq!(sizes(&host).replace('0', ""), "42211111");
        assert!(read(host.0.path("seen")).contains("4 5,1,2,3\n"));

        let took = column(&result, "seconds");
        let cost = |(at, gpus): (usize, f64)| took[at].as_f64().unwrap() * gpus;
        let used: f64 =
            [1., 1., 1., 1., 1., 2., 2., 0., 4.].into_iter().enumerate().map(cost).sum();
        let (time, phase) =
            (gpu_seconds(&result), result["phases"][0]["seconds"].as_f64().unwrap());
        let idle = time["idle"].as_f64().unwrap();
        assert!((time["used"].as_f64().unwrap() - used).abs() < 1e-6, "{time}");
        assert!(idle > 0.2 && used + idle <= 4.0 * phase, "{time}");
        assert!(
            time["costliest"]
                .as_array()
                .unwrap()
                .iter()
                .any(|it| it["name"] == "4-a" && it["gpus"] == 4)
        );
        let summary = read(host.0.path("summary")).to_uppercase();
        assert!(
            summary.contains("COSTLIEST") && summary.contains(&format!("{idle:.1}")),
            "{summary}"
        );
    });
}

#[test]
fn an_item_that_is_too_large_is_red_unless_it_may_skip() {
    isolated(|| {
        let host = with_gpus(2, &[]);
        let run = script(&host, &items("1-a 8-a 2-a", ""));
        run.expect_result(1, "infrastructure")
            .expect_text("8-a: it needs 8 GPUs, and can get only 2");
        assert_eq!(sizes(&host), "21");
        expect(&script(&host, &items("1-a 8-a", "--jobs 2 --may-skip '8-*'")), passed(1, 1));
        script(&host, &items("8-a", "--may-skip '8-*'")).expect_exit(3);
        let listed = script(&host, &items("1-a 8-a", "--list"));
        listed.expect_text("1 item would run").expect_text("1 item would not start");
    });
}

#[test]
fn an_item_that_a_failed_gpu_leaves_no_room_for_is_never_skipped() {
    isolated(|| {
        let host = with_gpus(2, &[]);
        host.0.write(
            "item",
            r#"sed -i '3s/$/ reset/' "$GPU_HOST"; [[ $1 == 1-a ]] && echo '== 1 passed in 0.01s =='"#,
        );
        let run = script(&host, &items("2-a 2-b 1-a", "--jobs auto --may-skip '*'"));
        let result = run.expect_exit(1).expect_text("no machine has 2 working GPUs left").json();
        assert_eq!(
            (&result["phases"][0]["not_run"], &result["passed"]),
            (&json!(["2-b"]), &json!(1))
        );
    });
}

#[test]
fn shared_gpus_are_emptied_for_an_item_that_declares_its_own() {
    isolated(|| {
        let host = with_gpus(2, &[]);
        let item = r#"set -e; card=$CUDA_VISIBLE_DEVICES; mkdir "user-$card-$1"; sleep 0.2
            if [[ $1 == own* ]]; then users=(user-$card-*); ((${#users[@]} == 1)); fi
            rmdir "user-$card-$1"; echo '== 1 passed in 0.01s =='"#;
        host.0.write("item", item);
        let run = "guard --each-from 'seq 8; echo own1; echo own2; echo own3' --gpus-for 'own*=1' --jobs auto --jobs-per-gpu 3 -- bash item {}";
        expect(&script(&host, run), passed(11, 0));
    });
}

#[test]
fn a_phase_of_the_settings_file_shares_out_what_its_service_leaves() {
    isolated(|| {
        let host = with_gpus(3, &[]);
        let settings = "version: 1\nphases:\n  gpu:\n    each-from: echo 2-a; echo 1-a; echo 3-a\n    jobs: auto
    gpus-for: ['2-*=2', '3-*=3']\n    may-skip: 3-*\n    solo: 2-*\n    run: bash item {} {each.gpus}
    services: {model: {run: 'echo up; sleep 600', ready: 'log:up', gpus: 1}}";
        host.0.write(".ci-guards.yml", settings);
        let run = script(&host, "guard --phase gpu");
        expect(&run, passed(2, 1));
        assert_eq!(read(host.0.path("seen")).lines().last(), Some("2 1,2"));
    });
}

#[test]
fn each_item_must_show_a_result_for_each_of_its_gpus() {
    isolated(|| {
        let host = with_gpus(2, &[]);
        host.0.write("item", "for n in $(seq $2); do RANK=$n pytest -p no:cacheprovider; [[ $1 == *-whole ]] || break; done");
        host.0.write("test_a.py", "def test_it(): pass");
        let run =
            script(&host, &items("0-whole 1-whole 2-whole 2-half", "--jobs auto --ranks gpus"));
        assert_eq!(
            column(&run.expect_exit(4).json(), "state"),
            json!(["ok", "ok", "ok", "query-failed"])
        );
    });
}

#[test]
fn slots_that_wait_for_gpus_stop_at_the_deadline() {
    isolated(|| {
        let host = with_gpus(2, &[]);
        host.0.write("item", "sleep 600");
        let run = script(&host, &items("1-a 2-a", "--jobs auto --deadline 3s"));
        let result = run.expect_result(1, "timeout").json();
        assert!(result["phases"][0]["not_run"][0] == "1-a", "{run}");
    });
}

#[test]
fn amd_gpus_are_given_in_their_own_variables() {
    isolated(|| {
        let host = GpuHost::new(Interface::Neither);
        host.plug_in_amd(4, 0);
        let item = r#"[[ {}:$HIP_VISIBLE_DEVICES:$CUDA_VISIBLE_DEVICES =~ ^(one:0:0|none:-1:)$ ]]"#;
        let mut guard = host.guard("run-phase");
        guard.args(["--each-from=echo one; echo none", "--gpus-for=one=1", "--gpus-for=none=0"]);
        guard.args(["--no-tests", "--", "bash", "-c", item]).run().expect_exit(0);
    });
}

const MIXED: &str = r#"
@pytest.mark.parametrize("n", range(3))
def test_usual(n): use(1)
@pytest.mark.parametrize("n", [pytest.param(n, marks=pytest.mark.gpus(n)) for n in (0, 2, 3)])
def test_marked(n): use(n)
def test_by_glob(): use(2)
@pytest.mark.gpus(3)
def test_by_glob_and_mark(): use(3)
"#;

#[test]
fn each_test_runs_in_a_process_of_its_size() {
    isolated(|| {
        let host = with_gpus(3, &[("test_a.py", MIXED)]);
        let flags = "--jobs auto --gpus-for '*by_glob*=2' --gpus-for 'gone/*=2'";
        let run = script(&host, &format!("guard {flags} -- pytest --strict-markers"));
        let result = expect(run.expect_text("--gpus-for gone/* matches nothing"), passed(8, 0));
        assert!(sizes(&host).replace('0', "").starts_with("33"), "{}", sizes(&host));
        assert!(gpu_seconds(&result)["used"].as_f64().unwrap() >= 13.0 * 0.05);
        assert_eq!(gpu_seconds(&result)["costliest"].as_array().unwrap().len(), 7);

        let listed = script(&host, &format!("guard {flags} --list -- pytest"));
        listed.expect_result(0, "listed").expect_text("8 tests would run");
    });
}

#[test]
fn each_test_takes_the_marks_from_its_listing_and_preload_follows_the_gpus() {
    isolated(|| {
        let host = with_gpus(3, &[("test_a.py", &format!("import early\n{MIXED}"))]);
        host.0.write("early.py", "import os\nSEEN = os.environ['CUDA_VISIBLE_DEVICES'] if 'CI_GUARDS_SLOT' in os.environ else ''");
        let each =
            "--each-test '--strict-markers -k marked' --jobs 2 --gpus-each 1 --preload early";
        let run = script(&host, &format!("guard {each} -- python -m pytest --strict-markers {{}}"));
        expect(run.expect_no_text("has no effect"), passed(3, 0));
    });
}

#[test]
fn a_test_that_cannot_have_its_gpus_is_red_unless_it_may_skip() {
    isolated(|| {
        let source = "def test_small(): use(1)\n@pytest.mark.gpus(8)\ndef test_large(): pass\n\
            @pytest.mark.gpus('two')\ndef test_unclear(): pass";
        let hiding = "pytest.skip('two cards', allow_module_level=True)";
        let host = with_gpus(2, &[("test_a.py", source), ("test_b.py", hiding)]);
        let run = script(&host, "guard --gpus-for test_b.py=2 -- pytest");
        expect(&run, failed(1, 3));
        run.expect_text("it needs 8 GPUs, and can get only 2")
            .expect_text("its mark is gpus('two')");
        run.expect_text("it skipped itself when it was collected with 1 GPU");
        let run = script(&host, "guard --gpus-for test_b.py=2 --may-skip '*' -- pytest");
        expect(&run, (1, "tests-failed", Some([1, 1, 2, 0])));
        script(&host, "guard --gpus-each 1 --list -- pytest")
            .expect_text("2 tests would not start");
    });
}

#[test]
fn a_retry_keeps_its_size_and_the_ranks_follow_it() {
    isolated(|| {
        let source = r#"
@pytest.mark.parametrize("n", [pytest.param(n, marks=pytest.mark.gpus(n)) for n in (1, 2)])
def test_ranks(n):
    assert len(os.environ["CUDA_VISIBLE_DEVICES"].split(",")) == n
    tried = f"tried-{n}-{os.environ['RANK']}"
    if n == 2 and not os.path.exists(tried): os.mkdir(tried); assert 0
"#;
        let host = with_gpus(2, &[("test_a.py", source)]);
        host.0.write(
            "launch",
            "for n in $(seq $1); do RANK=$n pytest -p no:cacheprovider & done; wait",
        );
        let flags = "--jobs auto --gpus-each 1 --ranks gpus --retries 1 --retry-on tests-failed";
        let run = script(&host, &format!("guard {flags} -- sh launch {{each.gpus}}"));
        expect(&run, (0, "tests-passed", Some([2, 0, 0, 1])));
    });
}

#[test]
fn a_mark_that_the_guard_cannot_follow_is_never_silent() {
    isolated(|| {
        let host = with_gpus(
            2,
            &[("test_a.py", "def test_any(): pass\n@pytest.mark.gpus(2)\ndef test_two(): pass")],
        );
        for flags in ["", "--jobs 1"] {
            let run = script(&host, &format!("guard {flags} -- pytest --strict-markers"));
            let result = expect(run.expect_text("has no effect without --gpus-each"), passed(2, 0));
            assert_eq!(gpu_seconds(&result), &Value::Null);
        }
        let run = script(&host, "guard -- pytest -p xdist -n 1");
        expect(run.expect_text("in a worker of xdist"), passed(2, 0));
        let file = |flags: &str| {
            script(&host, &format!("guard --each 'test_*.py' {flags} -- pytest {{}}"))
        };
        expect(
            file("--gpus-each 1").expect_text("its mark is gpus(2), and its process has 1"),
            failed(1, 1),
        );
        expect(&file("--gpus-each 1 --may-skip '*'"), passed(1, 1));
        expect(file("--gpus-for '*=2'").expect_no_text("no effect"), passed(2, 0));
        host.0.write(
            "inherits.py",
            "import pytest\npytestmark = pytest.mark.gpus(2)\nclass TestA:\n def test_it(_): pass",
        );
        expect(
            script(&host, "guard -- pytest inherits.py").expect_text("has no effect"),
            passed(1, 0),
        );
    });
}

#[test]
fn shards_are_dealt_by_gpu_seconds_and_the_merge_gives_their_shares() {
    isolated(|| {
        let host = with_gpus(4, &[]);
        let shard = |flags: &str| items("1-{a..d} 4-a", &format!("--jobs auto {flags}"));
        let both =
            format!("for n in 1 2; do {} >$n; done", shard("--shard $n/2 --record r$n.json"));
        let result =
            expect(&script(&host, &format!("{both}; guard --merge 'r?.json'")), passed(5, 0));
        let own =
            ["1", "2"].map(|name| serde_json::from_str::<Value>(&read(host.0.path(name))).unwrap());
        assert_eq!(column(&own[0], "item"), json!(["4-a"]));
        let number = |time: &Value, name: &str| time[name].as_f64().unwrap();
        let held = |time: &Value| number(time, "used") + number(time, "idle");
        let (all, own) = (gpu_seconds(&result), own.each_ref().map(gpu_seconds));
        assert!((held(all) - held(own[0]) - held(own[1])).abs() < 1e-6, "{all}");
        assert!(
            (number(&all["shards"][1], "share") - held(own[1]) / held(all)).abs() < 1e-6,
            "{all}"
        );
        assert_eq!(all["costliest"].as_array().unwrap().len(), 5);

        // An earlier release wrote no GPU time.
        let merge = r#"sed -i 's/,"gpu_time".*/}}/' r1.json; guard --merge 'r?.json'"#;
        assert_eq!(gpu_seconds(&expect(&script(&host, merge), passed(5, 0))), &Value::Null);
        let resumed = script(&host, &shard("--shard 2/2 --record r2.json --resume --gpus-for x=1"));
        resumed.expect_text("starting afresh");
    });
}

#[test]
fn bad_sizes_are_refused() {
    let table: [(&[&str], _, _); 5] = [
        (&["--gpus-for=a"], "true", "GLOB=N"),
        (&["--gpus-for=a=-1"], "true", "GLOB=N"),
        (&["--gpus-for=a=1", "--gpus=none"], "true", "leaves no GPU"),
        (&["--jobs=2"], "echo {each.gpus}", "need --gpus-each"),
        (&["--ranks=gpus"], "true", "need --gpus-each"),
    ];
    for (flags, script, words) in table {
        phase(&Sandbox::default(), flags, script).run().expect_exit(2).expect_text(words);
    }
}

#[test]
fn a_marked_file_may_skip_on_import_only_for_a_missing_module() {
    isolated(|| {
        let marked = |skip: &str| format!("{skip}\n@pytest.mark.gpus(2)\ndef test_it(): use(2)");
        let files = [
            ("test_few.py", &*marked("pytest.skip('too few', allow_module_level=True)")),
            ("test_module.py", &*marked("pytest.importorskip('no_such_module')")),
            ("large/test_folder.py", "def test_it(): use(2)"),
        ];
        let run = script(&with_gpus(2, &files), "guard --jobs auto --gpus-for large=2 -- pytest");
        let result =
            run.expect_exit(1).expect_text("collected with 1 GPU, fewer than it needs").json();
        assert_eq!(
            json!([result["passed"], result["skipped"], result["failures"][0]["name"]]),
            json!([1, 1, "test_few.py"])
        );
    });
}
