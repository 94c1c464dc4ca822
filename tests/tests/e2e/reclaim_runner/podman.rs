//! Podman, whose replies differ from Docker's.

use ci_guards_tests::gpu_host::Interface;
use ci_guards_tests::with_docker;

use super::{Host, Runner, SECRET, System, names};

/// Puts Podman on the guard's PATH, behind `script`.
fn before_each_call(host: &Host, script: &str) {
    // Podman needs the real /sys, which process 1 of the test still has.
    let (nsenter, podman) = (host.sh("type -P nsenter"), std::env::var("PODMAN").unwrap());
    let real = format!("'{nsenter}' --target=1 --mount '{podman}'");
    host.gpus.0.script("bin/podman", &format!("{script}\nexec {real} \"$@\""));
}

/// A host with two of Podman's images, and a container of the runner's last job and of a neighbour's.
fn used_host() -> (Host, Runner) {
    let host = Host::new(Interface::Neither);
    let (ours, theirs) = (host.runner(System::GitHub, "a"), host.runner(System::GitHub, "b"));
    before_each_call(&host, "");
    host.sh(&format!(
        "for name in used unused; do echo $name >file; tar -c file | bin/podman import - $name; done
         make() {{ bin/podman create --network none -e TOKEN={SECRET} --name \"$@\" used x; }}
         make old -v '{}:/w'; make theirs -v '{}:/w'",
        ours.work("repo"),
        theirs.work("repo"),
    ));
    ours.begin_job();
    (host, ours)
}

#[test]
fn its_leftovers_go_once_even_if_docker_is_a_script_that_starts_it() {
    with_docker(|| {
        let (host, runner) = used_host();
        host.sh("cp bin/podman bin/docker");
        let run = host.run(&runner, "clean --verbose --grace=0 --prune-images --prune-below=999T");
        assert_eq!(names(run.expect_exit(0), "removed"), "localhost/unused:latest old");
        assert_eq!(host.sh("bin/podman ps -a --format {{.Names}}"), "theirs");
        assert_eq!(host.sh("bin/podman images --format {{.Repository}}"), "localhost/used");
        host.run(&runner, "clean").expect_exit(3);
    });
}

#[test]
fn a_path_on_the_host_of_a_remote_connection_is_not_this_runners() {
    with_docker(|| {
        let (host, runner) = used_host();
        host.sh("cp bin/podman local-podman");
        for (name, exit) in [("elsewhere", 3), ("$(hostname)", 0)] {
            let socket = format!("/run/podman/{exit}.sock");
            host.sh(&format!(
                "unshare --uts sh -c \"hostname {name}; exec ./local-podman system service -t 60 unix://{socket}\" &>service.log &
                 for try in {{1..300}}; do ./local-podman --url unix://{socket} info && exit; sleep 0.1; done; cat service.log; false"
            ));
            before_each_call(&host, &format!(r#"set -- --url unix://{socket} "$@""#));
            host.run(&runner, "clean --dry-run").expect_exit(exit);
        }
    });
}

#[test]
fn a_silent_listing_hides_nothing_that_it_counts() {
    with_docker(|| {
        let (host, runner) = used_host();
        for (listing, counted) in [("ps --all", "containers"), ("image ls", "images")] {
            before_each_call(&host, &format!(r#"[ "$1 $2" != "{listing}" ] || exit 0"#));
            host.run(&runner, "clean --dry-run --prune-images --prune-below=999T")
                .expect_exit(4)
                .expect_text(&format!("it counts {counted}, but lists none"));
        }
    });
}
