//! A command's containers end with it, in a real engine.

use std::process::Command;

use ci_guards_tests::{Sandbox, Start, bin_dir, command, with_docker};

/// `run` leaves out the network, and `names` lists containers. A neighbour's runs all along.
const PRELUDE: &str = r#"run() { docker run --network none "$@"; }
    names() { docker ps "$@" --format '{{.Names}}' | sort | xargs; }
    await() { until [ "$(docker ps -q | wc -l)" = "$1" ]; do sleep 0.1; done; }
    export -f run names await
    run --name neighbour bb sleep 600 &>/dev/null & await 1
    "#;

fn script(sandbox: &Sandbox, script: &str) -> Command {
    let mut bash = command("bash");
    bash.args(["-c", &format!("{PRELUDE}{script}")]).current_dir(sandbox.root());
    bash.env("DOCKER_HOST", std::env::var_os("DOCKER_HOST").unwrap());
    bash.env("GUARD", bin_dir().join(super::GUARD));
    bash
}

#[test]
fn a_cancel_stops_the_commands_containers_and_a_retry_finds_their_names_free() {
    with_docker(|| {
        let steps = r#""$GUARD" -- bash -c 'run -d --name server bb sleep 600; run -t --name kept bb sleep 600 &
                run --rm bb sleep 600 & await 4; touch up; wait' >&2 &
            until [ -e up ]; do sleep 0.1; done; kill $!; wait $!
            echo "$? $(names) of $(names -a)"
            "$GUARD" --no-tests --retries=1 --retry-if=again --retry-delay=0 -- bash -c '
                run -d --name db bb sleep 600 && ! mkdir tried || { echo again; exit 1; }' >&2
            echo "$? $(names)""#;
        let run = script(&Sandbox::default(), steps).run();
        assert_eq!(run.stdout, "143 neighbour of kept neighbour server\n0 db neighbour\n", "{run}");
    });
}

#[test]
fn a_time_out_in_one_slot_leaves_the_same_image_in_the_other() {
    with_docker(|| {
        let steps = r#"item='run --rm --cidfile "$1" bb sleep 600 &
                until [ -s hangs ] && [ -s talks ]; do echo .; sleep 0.1; done
                [ "$1" = talks ] || wait
                while docker inspect "$(cat hangs)" &>/dev/null; do echo .; sleep 0.1; done
                docker inspect -f {{.State.Running}} "$(cat talks)" >other'
            echo "$item" >item.sh
            "$GUARD" --no-tests --each-from 'echo hangs; echo talks' --jobs=2 --idle-timeout=4 --kill-after=1 --timeout=60 -- bash item.sh {} >&2
            echo "$? $(cat other) $(docker ps -q | wc -l)""#;
        let run = script(&Sandbox::default(), steps).run();
        // What a successful `--no-tests` item leaves running stays.
        assert_eq!(run.stdout, "1 true 2\n", "{run}");
    });
}

#[test]
fn a_client_that_cannot_be_read_is_known_by_its_command_line() {
    with_docker(|| {
        let steps = r#"socket=${DOCKER_HOST#unix://}; chmod g+x "${socket%/*}"; chgrp 0 "$socket"
            setpriv --bounding-set=-sys_ptrace "$GUARD" --kill-after=1 -- \
                setpriv --reuid=nobody --clear-groups docker run --network none bb sleep 600 >&2 &
            await 2; kill $!; wait $!; names"#;
        let run = script(&Sandbox::default(), steps).run();
        assert_eq!(run.stdout, "neighbour\n", "{run}");
    });
}
