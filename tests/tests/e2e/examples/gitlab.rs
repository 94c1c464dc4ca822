//! The GitLab examples, under gitlab-ci-local.

use ci_guards_tests::cluster::with_cluster;
use ci_guards_tests::gitlab::run_pipeline;
use ci_guards_tests::gpu_host::{GpuHost, Interface};
use ci_guards_tests::{Start, command, guard, isolated, repo};

use super::project;

#[test]
fn the_generated_shards_and_their_merge_decide_the_pipeline() {
    isolated(|| {
        let (project, host) = (project("shards-gitlab"), GpuHost::new(Interface::NvidiaSmi));
        host.describe("works\n0 -1");
        // reclaim-runner asks any engine on PATH, which must not be the machine's own.
        let tools = host.0.folder("tools");
        let link = "ln -s /usr/bin/* . && rm -f docker podman nvidia-smi";
        command("bash").args(["-c", link]).current_dir(&tools).run().expect_exit(0);
        let path = [host.0.folder("bin"), repo().join(".tools/python/bin"), tools];
        let path = std::env::join_paths(path).unwrap();
        let run = |file| {
            let mut bash = command("bash");
            run_pipeline(bash.envs(host.variables()).env("PATH", &path), &project.folder(), file)
        };
        let green = run(".gitlab-ci.yml");
        green.expect_exit(0).expect_no_text(" FAIL ").expect_text("2 items in 2 shards");
        green.expect_text("reclaim-runner: confirmed-empty");

        // gitlab-ci-local ignores `strategy: depend`, so the child runs on its own for its exit code.
        let mut plan = guard("gate-tier");
        plan.args(["--ci=gitlab", "--event=manual", "--jobs-file=.gitlab/jobs.yml"]);
        plan.arg("--pipeline-file=planned.yml").current_dir(project.folder()).run().expect_exit(0);
        // A job's own `allow_failure` and `rules` do not count.
        project.run(
            r"echo '    assert False' >>tests/test_gemm.py
              sed -i 's/^\.gpu.*:$/&\n  allow_failure: true\n  rules: [when: never]/' .gitlab/jobs.yml
              change src/a.py",
        );
        run("planned.yml")
            .expect_exit(1)
            .expect_text("run-phase: failed")
            .expect_text("tests: shard 2/2");
    });
}

#[test]
fn a_slurm_job_is_green_only_if_its_clean_up_is() {
    with_cluster("", |cluster| {
        let project = project("slurm-gitlab");
        let run = |timeout| {
            let mut bash = cluster.command("bash");
            run_pipeline(bash.env("RECLAIM_TIMEOUT", timeout), &project.folder(), ".gitlab-ci.yml")
        };
        run("60")
            .expect_exit(0)
            .expect_text("dispatch-slurm: ok")
            .expect_text("reclaim-slurm-jobs: confirmed-empty");

        cluster.wrap("squeue", r#"grep -q reclaim /proc/$PPID/comm && exit 1; real "$@""#);
        run("1")
            .expect_exit(1)
            .expect_text("dispatch-slurm: ok")
            .expect_text("reclaim-slurm-jobs: query-failed");
    });
}
