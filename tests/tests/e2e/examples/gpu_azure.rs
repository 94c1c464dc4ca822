//! `examples/gpu-azure`: its pipelines, and the commands that release and triage a build.

use ci_guards_tests::devops::{DevOps, HEAD, PROJECT, TOKEN};
use ci_guards_tests::git::Remote;
use ci_guards_tests::gpu_host::{GpuHost, Interface};
use ci_guards_tests::pipeline::Pipeline;
use ci_guards_tests::server::FileServer;
use ci_guards_tests::{Sandbox, Start, bin_dir, command, isolated, read, repo};

const PLANNED: [(&str, i32); 2] = [("PinCheck@1", 0), ("plan", 0)];

fn on_agent(test: impl FnOnce(&Remote, &GpuHost)) {
    isolated(|| {
        // The lease's file stays inside this test.
        command("mount").args(["-t", "tmpfs", "none", "/var/lock"]).run().expect_exit(0);
        let host = GpuHost::new(Interface::NvidiaSmi);
        host.describe("works\n0 -1");
        test(&super::project("gpu-azure"), &host);
    });
}

fn pull_request(project: &Remote, host: &GpuHost, file: &str, change: &str) -> Pipeline {
    project.open_pull_request(change);
    let mut pipeline = Pipeline::new(&project.shallow_checkout("refs/pull/1/merge"), file);
    pipeline.environment.extend(host.variables());
    pipeline.variables.extend([
        ("Build.Reason", "PullRequest".to_owned()),
        ("Build.SourceBranch", "refs/pull/1/merge".to_owned()),
        ("System.PullRequest.TargetBranch", "refs/heads/main".to_owned()),
        ("System.PullRequest.SourceCommitId", project.id("topic")),
        ("System.PullRequest.IsFork", "False".to_owned()),
    ]);
    pipeline
}

#[test]
fn the_four_phases_run_under_one_lease() {
    on_agent(|project, host| {
        let build = pull_request(project, host, "azure-pipelines.yml", "change src/a.py").run();
        let phases = ["CPU tests", "CUDA tests", "Standalone tests", "Profiling"];
        let gate = [("GateTier@1", 0)];
        build.expect_steps(&[&PLANNED[..], &gate, &phases.map(|phase| (phase, 0)), &gate].concat());
        assert_eq!(phases.map(|phase| &*build.log(phase).outputs["passed"]), ["1", "1", "2", "1"]);
        assert_eq!(build.log("Profiling").test_runs.len(), 1);
        assert_eq!(build.log("GateTier@1").outputs["reason"], "as-planned");
    });
}

#[test]
fn only_a_planned_skip_is_green() {
    on_agent(|project, host| {
        let pipeline = |change| pull_request(project, host, "azure-pipelines.yml", change);
        let then = |steps: &[(&'static str, i32)]| [&PLANNED[..], steps].concat();
        pipeline("change README.md").run().expect_steps(&then(&[("GateTier@1", 0)]));

        let mut unapproved = pipeline("change src/a.py");
        unapproved.unapproved = Some("gpu");
        let build = unapproved.run();
        build.expect_steps(&then(&[("GateTier@1", 1)]));
        assert!(build.log("GateTier@1").errors[0].contains("gpu (skipped)"));

        host.describe("mismatch");
        pipeline("change src/a.py")
            .run()
            .expect_steps(&then(&[("GateTier@1", 4), ("GateTier@1", 1)]));
    });
}

#[test]
fn plain_script_steps_need_no_extension() {
    on_agent(|project, host| {
        // The layout of the release's archive, which `release` checks.
        let mirror = Sandbox::default();
        let pack = r#"mkdir ci-guards; ln -s "$0" ci-guards/bin; tar czf a.tar.gz ci-guards; sha256sum a.tar.gz"#;
        let sum =
            command("bash").args(["-ec", pack]).arg(bin_dir()).current_dir(mirror.root()).run();
        let server = FileServer::start(mirror.root().to_owned());
        let mut pipeline = pull_request(project, host, "without-extension.yml", "change src/a.py");
        pipeline.variables.insert("archive", format!("{}/a.tar.gz", server.url));

        pipeline.variables.insert("archiveSum", "0".repeat(64));
        pipeline.run().expect_steps(&[("Install ci-guards", 1)]);

        pipeline.variables.insert("archiveSum", sum.expect_exit(0).stdout.trim().to_owned());
        let build = pipeline.run();
        build.expect_steps(&[
            ("Install ci-guards", 0),
            ("exec gate-tier require gpu", 0),
            ("tests", 0),
        ]);
        let log = build.log("tests");
        assert_eq!(
            (&*log.outputs["passed"], log.test_runs.len(), log.summaries.len()),
            ("5", 2, 1)
        );
    });
}

#[test]
fn the_guides_commands_release_a_gated_build() {
    let devops = DevOps::start();
    devops.gated(7).intercept(|_, world| {
        if world.statuses() == ["approved"] {
            world.finish(7, "succeeded", "succeeded");
        }
        None
    });
    let guide = read(repo().join("examples/README.md"));
    let blocks = guide.split("```sh\n").filter_map(|rest| rest.split("```").next());
    let script = blocks.into_iter().find(|block| block.starts_with("approve-gate")).unwrap();
    let mut bash = command("bash");
    bash.args(["-euc", script]).env("PATH", format!("{}:/usr/bin:/bin", bin_dir().display()));
    bash.env("BUILD_URL", format!("{}{PROJECT}/_build/results?buildId=7", devops.org()));
    let run = bash.envs([("AZURE_DEVOPS_EXT_PAT", TOKEN), ("REVIEWED_COMMIT", HEAD)]).run();
    run.expect_exit(0).expect_text("approval").expect_text("succeeded");
    assert_eq!(devops.world().statuses(), ["approved"]);
}
