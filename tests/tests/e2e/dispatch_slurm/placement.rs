//! Reservations, and borrowing.

use ci_guards_tests::{Run, Start, eventually};
use serde_json::json;

use super::{UNTIL_GO, dispatch, guard, occupy, on_cluster, reserve, shell};

const WHERE: &str = "echo in=${SLURM_JOB_RESERVATION:-open}";

#[track_caller]
fn expect_mode(run: &Run, mode: &str, place: &str) {
    assert_eq!(
        run.expect_exit(0)
            .expect_text(&format!("mode {mode}: "))
            .expect_text(&format!("in={place}"))
            .json()["mode"],
        mode
    );
}

#[test]
fn the_strict_query_tells_missing_from_unknown() {
    on_cluster("", |cluster| {
        guard(cluster, "reservation ci").run().expect_result(3, "no-reservation");
        reserve(cluster, "n[1-3]");
        occupy(cluster);
        shell(cluster, "scontrol update NodeName=n2 State=DRAIN Reason=test");
        let result = guard(cluster, "reservation ci").run().expect_exit(0).json();
        assert_eq!(
            (&result["nodes"], &result["free_nodes"]),
            (&json!(["n1", "n2", "n3"]), &json!(["n3"]))
        );
        guard(cluster, "reservation c").run().expect_result(3, "no-reservation");
        shell(cluster, "scancel --me");
        cluster.controller("stop");
        guard(cluster, "reservation ci --timeout=5 --empty-ok")
            .run()
            .expect_exit(4)
            .expect_text("Unable to contact");
        cluster.controller("start");
    });
}

#[test]
fn only_a_reservation_that_is_confirmed_gone_is_dropped() {
    on_cluster("", |cluster| {
        let run = || dispatch(cluster, "run --reservation=ci --spill-cap=1", WHERE).run();
        expect_mode(&run(), "reservation-gone", "open");
        reserve(cluster, "n2");
        expect_mode(&run(), "reserved", "ci");
        for fault in ["exit 1", "exit 0"] {
            cluster.wrap("scontrol", fault);
            expect_mode(&run(), "reservation-unknown", "ci");
        }
    });
}

#[test]
fn a_full_reservation_borrows_only_what_it_could_count() {
    on_cluster("", |cluster| {
        reserve(cluster, "n1");
        occupy(cluster);
        let run =
            dispatch(cluster, "run --reservation=ci --spill-cap=1 --spill-partition=spill", WHERE)
                .run();
        expect_mode(&run, "borrowed", "open");
        assert_eq!(run.json()["nodes"][0], "n3");

        cluster.wrap("squeue", r#"[[ $* == *"-t all"* ]] && real "$@""#);
        let uncounted = dispatch(cluster, "run --reservation=ci --spill-cap=1", WHERE).start();
        let patient = dispatch(cluster, "run --reservation=ci", WHERE).start();
        uncounted.await_text("is queued");
        patient.await_text("is queued");
        shell(cluster, "scancel -n other");
        expect_mode(&uncounted.finish(), "count-unknown", "ci");
        expect_mode(&patient.finish(), "queued", "ci");
    });
}

#[test]
fn the_cap_holds_under_simultaneous_submits_and_the_others_ask_again() {
    on_cluster("", |cluster| {
        reserve(cluster, "n1");
        occupy(cluster);
        // All five have counted none before the first one submits.
        cluster.wrap(
            "sbatch",
            r#"echo >>arrived; until (($(wc -l <arrived) >= 5)); do sleep 0.02; done; real "$@""#,
        );
        let script = format!(
            "{WHERE}; touch on.$SLURM_JOB_ID; ls on.* | wc -l >>counts; {UNTIL_GO}; rm on.$SLURM_JOB_ID"
        );
        let all: Vec<_> = (0..5)
            .map(|_| dispatch(cluster, "run --reservation=ci --spill-cap=2", &script).start())
            .collect();
        eventually("two borrow and three queue", || {
            shell(cluster, "squeue -ho '%T %v' | sort | xargs")
                == "PENDING ci PENDING ci PENDING ci RUNNING (null) RUNNING (null) RUNNING ci"
        });
        cluster.sandbox.write("go", "");
        all.into_iter().for_each(|running| expect_mode(&running.finish(), "borrowed", "open"));
        assert_eq!(
            shell(cluster, "wc -l <counts; grep -cv '[12]' counts || true; scancel --me"),
            "5\n0"
        );
    });
}

#[test]
fn a_waiting_job_leaves_a_reservation_that_ends() {
    on_cluster("", |cluster| {
        shell(
            cluster,
            "scontrol create reservation Reservation=ci StartTime=now+3600 Duration=60 Users=root Nodes=n1",
        );
        let running = dispatch(cluster, "run --reservation=ci", WHERE).start();
        running.await_text("is queued");
        // Slurm does not delete a reservation that a job waits for, so its answer is played.
        cluster.wrap(
            "scontrol",
            r#"[[ $2 == reservation ]] && echo 'No reservations in the system' || real "$@""#,
        );
        expect_mode(&running.finish(), "reservation-gone", "open");
    });
}
