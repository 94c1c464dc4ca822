//! Disks, the repair of a workspace, and pruning.

use ci_guards_tests::gpu_host::Interface;
use ci_guards_tests::sweep::bound_by_modes;
use ci_guards_tests::{Start, bin_dir, isolated, with_docker};

use super::{GUARD, Host, Runner, System, names};

/// Other users' files in nobody's workspace, and four ways out of it.
const DAMAGE: &str = "mkdir -p ws/closed/deep 'ws/m[1]' outside; touch outside/{file,linked} ws/closed/deep/f ws/daemons
    ln -s ../outside ws/link; ln outside/linked ws/hard; mount --bind outside 'ws/m[1]'
    chmod 700 ws/closed; chown daemon ws/daemons; chown nobody ws";

const HALF_BLIND: &str = "only this user's processes count";

#[track_caller]
fn expect_repaired(host: &Host) {
    let owners = "stat -c %U ws/closed/deep/f ws/link ws/daemons outside outside/* | xargs";
    assert_eq!(host.sh(owners), "nobody nobody nobody root root root");
}

/// A copy of the guard runs as nobody, with root's group so that it reaches the engine.
fn as_nobody(host: &Host, runner: &Runner, flags: &str) -> ci_guards_tests::Run {
    host.sh(&format!("install '{}' .", bin_dir().join(GUARD).display()));
    let mut step = host.step(runner, host.sh("type -P setpriv"));
    step.args([
        "--reuid=nobody",
        "--clear-groups",
        "./reclaim-runner",
        "clean",
        "--json",
        "--workspace=ws",
    ]);
    step.args(flags.split_whitespace()).env("HOME", "/nonexistent").run()
}

#[test]
fn the_repair_stays_in_the_workspace_as_root_and_through_sudo() {
    isolated(|| {
        for is_root in [true, false] {
            let host = Host::new(Interface::Neither);
            let runner = host.runner(System::GitHub, "a");
            runner.begin_job();
            host.sh(DAMAGE);
            host.run(&runner, "clean --workspace=ws --dry-run").expect_exit(0);
            assert_eq!(host.sh("stat -c %U ws/closed"), "root");
            if is_root {
                host.run(&runner, "clean --workspace=ws --workspace=not-yet").expect_exit(0);
            } else {
                as_nobody(&host, &runner, "")
                    .expect_result(1, "root-owned")
                    .expect_text("sudo is not on PATH");
                // A stand-in for sudo, on a file system that honours setuid.
                host.gpus.0.write("sudo.c", "#include <unistd.h>\nint main(int n, char **w) { return setuid(0) || execv(w[3], w + 3); }");
                host.sh(
                    "mount -t tmpfs -o mode=750 x bin; cc sudo.c -o bin/sudo; chmod u+s bin/sudo",
                );
                as_nobody(&host, &runner, "").expect_exit(0);
                host.sh("umount bin");
            }
            expect_repaired(&host);
            host.run(&runner, "clean --workspace=ws").expect_exit(3);
            host.sh("umount ws/m*");
        }
    });
}

#[test]
fn a_workspace_that_cannot_be_searched_whole_is_not_clean() {
    isolated(|| {
        let host = Host::new(Interface::Neither);
        let runner = host.runner(System::GitHub, "a");
        runner.begin_job();
        host.sh("mkdir ws");
        as_nobody(&host, &runner, "").expect_text("its files stay owned by root");
        host.sh("chown nobody ws; install -d -m 700 -o daemon ws/closed");
        as_nobody(&host, &runner, "").expect_result(1, "root-owned");
        host.sh("chown nobody ws/closed; chmod 0 ws/closed");
        as_nobody(&host, &runner, "--dry-run").expect_exit(4).expect_text("ws/closed");
        as_nobody(&host, &runner, "").expect_exit(3);
    });
}

#[test]
fn a_deep_folder_is_repaired_and_pruned_with_few_descriptors() {
    isolated(|| {
        let host = Host::new(Interface::Neither);
        let runner = host.runner(System::GitHub, "a");
        let chain = "/long-name".repeat(600);
        host.sh(&format!("mkdir -p ws/{{a,b}}{chain} cache/entry{chain}; chown nobody ws"));
        runner.begin_job();
        let clean = r#"ulimit -n 128; "$GUARD" clean --workspace=ws --cache=cache --cache-keep=0"#;
        host.step(&runner, "/bin/bash").args(["-c", clean]).run().expect_exit(0);
        assert_eq!(host.sh("find ws ! -user nobody; ls -A cache; rm -r ws"), "");
    });
}

#[test]
fn a_helper_container_repairs_and_unused_images_are_pruned() {
    with_docker(|| {
        let host = Host::new(Interface::Neither);
        let runner = host.runner(System::GitHub, "a");
        let import = |name| {
            format!("mkdir {name}; echo {name} >{name}/f; tar -c {name} | docker import - {name};")
        };
        host.sh(&[import("old"), import("used"), import("kept"), import("loaded")].concat());
        host.sh(r#"docker create used x; docker tag old old:2; docker save loaded >tar; docker rmi loaded; socket=${DOCKER_HOST#unix://}; chmod g+x "${socket%/*}"; chgrp 0 "$socket""#);
        runner.begin_job();
        host.sh(&(import("new") + "docker load <tar;" + DAMAGE));
        as_nobody(&host, &runner, "--helper-image=absent").expect_result(1, "root-owned");
        as_nobody(&host, &runner, "--helper-image=bb").expect_exit(0);
        expect_repaired(&host);
        host.sh("umount ws/m*");

        host.run(&runner, "clean --prune-images --prune-below=1k").expect_exit(3);
        // Only the guard sees this disk, which is 1 KiB short.
        let one_short = format!(
            "{} -t tmpfs -o size=1m x '{}'
            $GUARD clean --json --dry-run --prune-images --prune-below=1025KiB",
            host.sh("type -P mount"),
            host.sh("docker info --format {{.DockerRootDir}}")
        );
        let run = host.step(&runner, "/bin/bash").args(["-ec", &one_short]).run();
        assert_eq!(names(run.expect_exit(0), "would_remove"), "bb:latest");
        let run = host
            .run(&runner, "clean --prune-images --prune-below=999T --keep=kept --helper-image=bb");
        assert_eq!(names(run.expect_exit(0), "removed"), "old:2, old:latest");
        assert_eq!(
            host.sh("docker images --format {{.Repository}} | sort | xargs"),
            "bb kept loaded new used"
        );
        host.run(&runner, "--free-disk=999T")
            .expect_result(1, "disk-full")
            .expect_text("the disk of docker");
    });
}

#[test]
fn pruning_takes_the_oldest_until_there_is_enough() {
    isolated(|| {
        let host = Host::new(Interface::Neither);
        let runner = host.runner(System::GitHub, "a");
        host.sh(r#"mkdir cache outside; touch outside/file; mount -t tmpfs -o size=9m x cache; cd cache; year=2001; touch -d 1990-01-01 shared
            for name in open mounted kept unpacked a b c; do
                mkdir $name; head -c 1M /dev/zero >$name/f; ln -s ../../outside $name/link; mkdir $name/m; ln shared $name/m
                touch -hd $((year++))-01-01 $name/* $name
            done; rm shared; chmod a-w c c/f; mount --bind ../outside mounted/m"#);
        runner.leave("now", &format!("exec sleep 600 <'{}'", host.path("cache/open/f").display()));
        runner.begin_job();
        host.sh("mkdir cache/arrived; touch -d 2000-01-01 cache/arrived cache/unpacked/f");
        let prune = |flags| host.run(&runner, &format!("clean --cache=cache --keep=kept {flags}"));

        // Exactly this much is free.
        prune("--prune-below=2M").expect_exit(3);
        assert_eq!(
            names(prune("--prune-below=3.5M --dry-run").expect_exit(0), "would_remove"),
            "a b"
        );
        let run = prune("--prune-below=3.5M");
        assert_eq!(names(run.expect_exit(0).expect_no_text(HALF_BLIND), "removed"), "a b");
        as_nobody(&host, &runner, "--cache=cache --prune-below=9M --dry-run")
            .expect_text(HALF_BLIND);
        let guard = host.guard(&runner, "clean --cache=cache --keep=kept --prune-below=9M");
        assert_eq!(names(bound_by_modes(&guard).run().expect_exit(0), "removed"), "c");
        assert_eq!(
            host.sh("ls -A cache outside | xargs"),
            "cache: arrived kept mounted open unpacked outside: file"
        );
        host.sh("umount -l cache");
    });
}

#[test]
fn the_workspaces_own_disk_needs_bytes_and_inodes() {
    isolated(|| {
        let host = Host::new(Interface::Neither);
        let runner = host.runner(System::GitHub, "a");
        host.sh("mount -t tmpfs -o size=2m,nr_inodes=9 x a/_work");
        host.run(&runner, "--free-disk=2M").expect_exit(0);
        host.run(&runner, "--free-disk=3M")
            .expect_result(1, "disk-full")
            .expect_text("has 2 MiB free");
        host.sh("touch a/_work/{1..8}");
        host.run(&runner, "").expect_result(1, "disk-full").expect_text("0 inodes");
        host.sh("umount a/_work");
    });
}

#[test]
fn a_folder_that_is_too_wide_is_refused() {
    isolated(|| {
        let host = Host::new(Interface::Neither);
        let runner = host.runner(System::GitHub, "a");
        host.sh("mkdir home other; ln -s home to-home; ln -s other link; ln -s /etc/apt to-etc; mkdir -p b/w/_PipelineMapping");
        let refuse = |flags: &str| {
            host.guard(&runner, &format!("clean --dry-run {flags}"))
                .env("HOME", host.path("home"))
                .run()
                .expect_exit(2)
                .code
        };
        for folder in ["/", "''", "home", "to-home/", "home/..", "host", "'$(Cache)'", "to-etc/"] {
            refuse(&format!("--workspace={folder}"));
            refuse(&format!("--prune-below=1k --cache={folder}"));
        }
        for flags in [
            "--workspace=link/",
            "--cache=a --prune-below=1k",
            "--cache=b/w --prune-below=1k",
            "--cache=other",
            "--prune-below=1k",
            "--container=",
            "--keep='['",
        ] {
            refuse(flags);
        }
    });
}
