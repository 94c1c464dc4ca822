//! Which containers `clean` removes from a real engine.

use ci_guards_tests::gpu_host::Interface;
use ci_guards_tests::{Start, bin_dir, isolated, read, with_docker};

use super::{GUARD, Host, SECRET, System, names};

/// `make NAME FLAG…` creates a container. Starting one costs ten times as much.
const MAKE: &str =
    r#"make() { docker create --network none --name "$@" bb sleep 600 >/dev/null; }"#;

fn two_runners(system: System) {
    let host = Host::new(Interface::Neither);
    let (ours, theirs) = (host.runner(system, "gpu-1"), host.runner(system, "gpu-10"));
    let (label, mount) = (ours.label(), format!("-v '{}:/w'", ours.work("repo")));
    host.sh(&format!(
        "{MAKE}; ln -s '{theirs_work}' '{link}'
         make old-job --label {label}; make old-step {mount} -e TOKEN={SECRET}; make kept {mount}
         make their-job --label {theirs}; make their-step -v '{theirs_work}:/w'; make their-link -v '{link}:/w'
         make atom; make atom_test; docker start old-step",
        theirs = theirs.label(),
        theirs_work = theirs.work("repo"),
        link = ours.work("link"),
    ));
    let script = format!(
        r#"{MAKE}; make service --label {label} {mount}; make step {mount}
           clean() {{ "$GUARD" clean --json --verbose --grace=0 --keep=kept "${{@:2}}" >"$1" || true; }}
           clean dry --dry-run
           clean plain --container=atom --container=$(docker ps -qf name=step | grep . -m1)
           clean this --this-job
           clean whole --whole-host"#
    );
    host.job(&ours, &script).expect_exit(0).expect_no_text(SECRET);
    let seen = |file, field: &str| {
        let result: serde_json::Value = serde_json::from_str(&read(host.path(file))).unwrap();
        assert_eq!(result["state"], "ok", "{result}");
        let mut names: Vec<_> = result[field]
            .as_array()
            .unwrap()
            .iter()
            .map(|item| item["name"].as_str().unwrap())
            .collect();
        names.sort_unstable();
        names.join(" ")
    };
    assert_eq!(seen("dry", "would_remove"), "old-job old-step");
    assert_eq!(seen("plain", "removed"), "atom old-job old-step");
    assert_eq!(seen("this", "removed"), "step");
    assert_eq!(seen("whole", "removed"), "atom_test their-job their-link their-step");
    assert_eq!(host.containers(), "kept service");
}

#[test]
fn of_two_github_runners_each_loses_only_its_own() {
    with_docker(|| two_runners(System::GitHub));
}

#[test]
fn on_gitlab_a_container_of_no_known_owner_is_neither_removed_nor_passed_over() {
    with_docker(|| {
        let host = Host::new(Interface::Neither);
        host.sh("docker run --detach --network none --name server bb sleep 600");
        let run = |start: &str, flag: &str| {
            let mut clean = host.gpus.guard(GUARD);
            clean.args(["clean", "--this-job", "--grace=0", flag]);
            clean
                .env("PATH", &host.path)
                .envs(super::docker_host())
                .env("CI_JOB_STARTED_AT", start);
            ci_guards_tests::gitlab::job(&mut clean, host.gpus.0.root()).run()
        };
        let (before, after) = ("2020-01-01T00:00:00Z", "2120-01-01T00:00:00Z");
        run(before, "--gpus=0").expect_exit(4).expect_text("server was started during this job");
        run(before, "--keep=server").expect_exit(3);
        run(after, "--gpus=0").expect_exit(3);
        assert_eq!(host.containers(), "server");
    });
}

#[test]
fn of_two_azure_agents_each_loses_only_its_own() {
    with_docker(|| two_runners(System::Azure));
}

#[test]
fn a_mount_is_no_proof_against_a_sign_of_another_owner() {
    with_docker(|| {
        let host = Host::new(Interface::Neither);
        let runner = host.runner(System::GitHub, "a");
        host.sh(&format!(
            r#"{MAKE}; step() {{ make "$@" -v "$PWD/a/_work/repo:/w"; }}
             compose=com.docker.compose.project.working_dir
             mkdir -p a/_work/{{_tool,sdk}} b/_work/repo agent/w/{{SourceRootMapping,1}}
             ln -sr a/_work/repo/repo b/_work/repo; ln -sr a/_work/_tool b/_work
             ln -s agent/w/1 to-agent; ln -s a to-a
             step left -v "$PWD/b/_work/_tool:/t" -v /var/run:/r
             step left-composed -l "$compose=$PWD/to-a/_work/repo"
             step restarts --restart on-failure; step composed -l $compose=/srv/site; step rerun
             step both -v "$PWD/b/_work/repo:/b"; step agents -v "$PWD/to-agent:/b"
             make tools -v "$PWD/b/_work/_tool:/t"; make sdk -v "$PWD/a/_work/sdk/go:/t"
             make linked -v "$PWD/b/_work/repo/repo:/w""#
        ));
        runner.begin_job();
        host.sh("docker start rerun");
        let mut guard = host.guard(&runner, "clean --grace=0");
        let run = guard.env("AGENT_TOOLSDIRECTORY", runner.work("sdk")).run();
        run.expect_exit(0).expect_text("it has a restart policy");
        assert_eq!(host.containers(), "agents both composed linked rerun restarts sdk tools");
    });
}

#[test]
fn a_late_engine_gives_up_a_former_labels_containers_and_a_leftover_clients() {
    with_docker(|| {
        let host = Host::new(Interface::Neither);
        let (ours, theirs) = (host.runner(System::GitHub, "a"), host.runner(System::GitHub, "b"));
        host.sh(&format!(
            "{MAKE}; make job -l aaa111 -v '{}:/t' -v /anonymous -v named:/n; make service -l aaa111
             make their-service -l bbb222",
            ours.work("_temp")
        ));
        let address = std::env::var("DOCKER_HOST").unwrap();
        for (runner, name) in [(&ours, "run"), (&theirs, "their-run")] {
            let client = format!(
                "docker run --network none --cidfile '{}' bb sleep 600",
                host.path(name).display()
            );
            runner.leave("old", &format!("DOCKER_HOST={address} {client} & wait"));
        }
        host.sh("until [ $(docker ps -q | wc -l) = 2 ]; do sleep 0.1; done; docker rename $(cat their-run) their-run");
        ours.begin_job();
        let late = r#"for n in 1 2 3 4 5; do mkdir try-$n 2>&- && export DOCKER_HOST=unix://$PWD/none && break; done
            PATH=${PATH#*:} exec docker "$@""#;
        host.gpus.0.script("bin/docker", late);
        host.run(&ours, "clean --grace=0").expect_exit(0).expect_text("a leftover client runs it");
        assert_eq!(host.containers(), "their-run their-service");
        assert_eq!(host.sh("docker volume ls -q"), "named");
    });
}

#[test]
fn a_runner_in_a_container_compares_host_paths_and_spares_itself() {
    with_docker(|| {
        let host = Host::new(Interface::Neither);
        let (ours, theirs) = (host.runner(System::GitHub, "a"), host.runner(System::GitHub, "b"));
        // Inside, every runner has the path that `b` has on the host.
        let variables: String = theirs
            .variables("now")
            .iter()
            .map(|(name, value)| format!(" -e '{name}={value}'"))
            .collect();
        host.sh(&format!(
            "{MAKE}; make old -v '{}:/w'; make theirs -v '{}:/w'; cp \"$(type -P docker)\" '{guard}' .
             docker run -d --name runner --network none {variables} -e DOCKER_HOST=unix:///socket -e PATH=/x:/bin \
               -v \"${{DOCKER_HOST#unix://}}:/socket\" -v /lib:/lib:ro -v /lib64:/lib64:ro -v /usr/lib:/usr/lib:ro \
               -v \"$PWD/docker:/x/docker\" -v \"$PWD/{GUARD}:/x/{GUARD}\" -v '{}:{}' -v '{}:/cache' bb sleep 600",
            ours.work("repo"),
            theirs.work("repo"),
            ours.home.display(),
            theirs.home.display(),
            ours.work("_tool"),
            guard = bin_dir().join(GUARD).display(),
        ));
        ours.begin_job();
        let clean = |flags| {
            host.sh(&format!("docker exec runner {GUARD} clean --grace=0 --gpus=0 {flags} 2>&1"))
        };
        assert!(clean("").contains("only this container's processes"));
        assert_eq!(host.containers(), "runner theirs");
        clean("--whole-host --container=runner");
        assert_eq!(host.containers(), "runner");
    });
}

#[test]
fn a_holder_is_named_with_its_container_and_one_that_stays_fails_the_runner() {
    with_docker(|| {
        let host = Host::new(Interface::NvidiaSmi);
        let runner = host.runner(System::GitHub, "a");
        let hold = format!(
            "-e TOKEN={SECRET} --device /dev/null:/dev/kfd bb sh -c 'exec sleep 600 3</dev/kfd'"
        );
        host.sh(&format!("docker run -d --network none --restart always --name train {hold}"));
        runner.begin_job();
        host.gpus.describe("works\n4000 -1");
        host.run(&runner, "clean --wait=0 --verbose")
            .expect_result(1, "busy")
            .expect_text("container train");

        host.gpus.describe("works\n0 -1");
        let refuses = r#"[[ $1 != rm ]] || { echo "device or resource busy" >&2; exit 1; }; PATH=${PATH#*:} exec docker "$@""#;
        host.gpus.0.script("bin/docker", refuses);
        let run = host.run(&runner, "clean --container=train --grace=0 --timeout=4");
        assert_eq!(
            names(run.expect_result(1, "survived").expect_text("resource busy"), "survivors"),
            "train"
        );
    });
}

#[test]
fn no_engine_is_fine_unless_a_flag_or_a_client_says_that_there_is_one() {
    isolated(|| {
        let host = Host::new(Interface::Neither);
        let runner = host.runner(System::GitHub, "a");
        runner.begin_job();
        host.run(&runner, "clean").expect_exit(3);
        host.run(&runner, "clean --container=a").expect_result(1, "no-engine");
        host.sh("ln -s gone bin/podman");
        host.guard(&runner, "check").run().expect_exit(4).expect_text("podman");
    });
}
