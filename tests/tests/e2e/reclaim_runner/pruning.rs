//! What pruning keeps: whatever is in use by then, and whatever frees nothing.

use ci_guards_tests::gpu_host::Interface;
use ci_guards_tests::sweep::bound_by_modes;
use ci_guards_tests::{Start, isolated, with_docker};

use super::{Host, System, names};

#[test]
fn only_entries_that_give_space_back_go() {
    isolated(|| {
        let host = Host::new(Interface::Neither);
        let runner = host.runner(System::GitHub, "a");
        host.sh("mkdir disk alias; mount -t tmpfs -o size=20m x disk; cd disk
            mkdir -p venv cache/{installed,twin-1,twin-2,bound,runner} snapshotted
            fill() { for file; do head -c 2M /dev/zero >$file; done; }
            fill venv/so cache/{twin-1,bound,runner}/f snapshotted/{1,2,3}; touch cache/runner/.runner
            ln venv/so cache/installed; echo 1 >cache/installed/version; ln cache/twin-1/f cache/twin-2
            ln -s ../venv cache/link; mount --bind cache/bound ../alias; touch -d 2001-01-01 snapshotted/1");
        runner.begin_job();
        for (flag, field) in [("--dry-run", "would_remove"), ("", "removed")] {
            let run =
                host.run(&runner, &format!("clean --cache=disk/cache --prune-below=1G {flag}"));
            assert_eq!(names(run.expect_exit(0), field), "twin-1 twin-2");
        }

        // Like a snapshot, a descriptor in flight holds a file's blocks without being open anywhere.
        host.gpus.0.write(
            "hold.py",
            "import glob, os, socket, time\nends = socket.socketpair()\n\
             files = [os.open(name, os.O_RDONLY) for name in glob.glob('disk/snapshotted/*')]\n\
             socket.send_fds(ends[0], [b'x'], files)\nfor file in files: os.close(file)\n\
             open('held', 'w').close()\ntime.sleep(600)\n",
        );
        host.sh("python3 hold.py &>/dev/null & until [ -e held ]; do kill -0 $!; sleep 0.01; done");
        let run = host.run(&runner, "clean --cache=disk/snapshotted --prune-below=1G --timeout=3");
        assert_eq!(names(run.expect_exit(0).expect_text("freed nothing"), "removed"), "1");
        host.sh("umount -l alias disk");
    });
}

#[test]
fn a_cache_is_held_to_its_age_number_and_size_whatever_the_disk_has_free() {
    isolated(|| {
        let host = Host::new(Interface::Neither);
        let runner = host.runner(System::GitHub, "a");
        host.sh("mkdir hub; for name in old new .locks; do touch -d $((2001 + n++))-01-01 hub/$name; done");
        host.sh(r#"mkdir cache; cd cache; days=60; ln -s linked current
            for name in open linked a b c d; do
                mkdir $name; head -c 1M /dev/zero >$name/f; [ $name != d ] || ln -f c/f d/f
                touch -d "$days days ago" $name/f $name; days=$((days - 10))
            done"#);
        runner.leave("now", &format!("exec sleep 600 <'{}'", host.path("cache/open/f").display()));
        runner.begin_job();
        let prune = |flags: &str| host.run(&runner, &format!("clean --cache=cache {flags}"));
        for (flags, expected) in [
            ("--prune-older-than=35d", "a"),
            ("--prune-older-than=90d", ""),
            ("--cache-keep=3", "a"),
            ("--cache-keep=2 --keep=d", "a"),
            ("--cache-max-size=5M", ""),
            ("--cache-max-size=3M", "a b"),
            ("--cache-keep=5 --prune-older-than=25d", "a b"),
            ("--cache-keep=3 --prune-below=999T", "a b c d"),
        ] {
            let run = prune(&format!("--dry-run --empty-ok {flags}"));
            assert_eq!(names(run.expect_exit(0), "would_remove"), expected, "{flags}");
        }
        host.run(&runner, "clean --cache=hub --cache-keep=1").expect_exit(0);
        assert_eq!(host.sh("LC_ALL=C ls -A hub | xargs"), ".locks new");
        host.guard(&runner, "clean --cache=cache --prune-older-than=7").run().expect_exit(2);
        host.guard(&runner, "clean --cache-keep=1").run().expect_exit(2);

        let bound =
            || bound_by_modes(&host.guard(&runner, "clean --cache=cache --cache-keep=3")).run();
        host.sh("chmod a-w cache");
        bound().expect_result(1, "survived");
        host.sh("chmod u+w cache; mkdir -m 0 cache/closed");
        bound().expect_exit(4).expect_text("cache/closed");
        host.sh("rmdir cache/closed");
        prune("--cache-max-size=1M").expect_exit(0).expect_text("stays above");
        assert_eq!(host.sh("ls -A cache | xargs"), "current linked open");
    });
}

#[test]
fn use_is_checked_again_before_each_deletion() {
    with_docker(|| {
        let host = Host::new(Interface::Neither);
        let runner = host.runner(System::GitHub, "a");
        host.sh(r#"year=2001; for name in cache/{first,opened,mounted,last} shared/models/old; do
                mkdir -p $name; echo 1 >$name/f; touch -d $((year++))-01-01 $name/f $name
            done
            for name in taken kept base spent; do echo $name >f; tar -c f | docker import - $name; done
            docker tag taken taken:2; tar -c cache | docker import - kept
            build() { docker commit "$(docker create --name step $1 x)" $2; docker rm step; }
            build base kept:on-base; build spent on-spent
            docker create -v "$PWD/shared:/m" bb true; docker create -v /:/host bb true"#);
        runner.begin_job();
        let docker = host.sh("type -P docker");
        host.gpus.0.script(
            "bin/docker",
            &format!(
                r#"if [ ! -e cache/first ] && mkdir begun 2>/dev/null; then
                    sleep 600 <cache/opened/f >/dev/null 2>&1 &
                    '{docker}' create -v "$PWD/cache/mounted/f:/f" taken x >/dev/null
                fi
                exec '{docker}' "$@""#
            ),
        );
        let flags = "--cache=cache --cache=shared/models --prune-images --keep=kept";
        let run = host.run(&runner, &format!("clean --prune-below=999T {flags}"));
        run.expect_exit(0).expect_text("uses all of it").expect_no_text("could not delete");
        assert_eq!(
            host.sh("echo cache/* shared/*/*"),
            "cache/mounted cache/opened shared/models/old"
        );
        assert_eq!(
            host.sh("docker images -a --format {{.Repository}}:{{.Tag}} | sort | xargs"),
            "base:latest bb:latest kept:latest kept:on-base taken:2 taken:latest"
        );
    });
}
