//! Jobs by id and by exact name.

use ci_guards_tests::Start;
use ci_guards_tests::cluster::with_cluster;
use serde_json::json;

use super::GUARD;

#[test]
fn ids_and_exact_names_take_only_the_users_own_jobs() {
    with_cluster("", |cluster| {
        let reclaim = |words: &[&str]| cluster.guard(GUARD).arg("--json").args(words).run();
        let [a, b, c, longer] =
            ["a", "b", "gpu_1", "gpu_10"].map(|name| cluster.submit(name, &["--hold"]));
        let array = cluster.submit("array", &["--hold", "--array=1-9"]);
        let strangers = cluster.submit_as_nobody("gpu_1", &["--hold"]);

        let run = reclaim(&[
            "--job-id",
            &format!("{a}, {b}\n{strangers}"),
            "--job-id",
            &array.to_string(),
        ]);
        assert_eq!(run.expect_result(0, "reclaimed").json()["cancelled"], json!([a, b, array]));
        assert_eq!(reclaim(&["--name=gpu_1"]).expect_exit(0).json()["cancelled"], json!([c]));
        for words in [&["--name=gpu_1"][..], &["--name=gpu.*"], &["--job-id=999"]] {
            reclaim(words).expect_result(3, "no-match");
        }
        let refused: [&[&str]; 7] = [
            &["--job-id="],
            &["--job-id=4_1"],
            &["--job-id=4;east,5;west"],
            &["--name="],
            &["--name=gpu_10", "--job-id=4"],
            &["--name=gpu_10", "--any-prefix", "--suffix=0"],
            &["--name=gpu_10", "--earlier-attempts"],
        ];
        for words in refused {
            reclaim(words).expect_result(2, "usage");
        }
        assert_eq!(cluster.queue(), [longer, strangers]);
    });
}

#[test]
fn an_array_that_has_a_row_only_when_asked_for_is_not_gone() {
    with_cluster("", |cluster| {
        let id = cluster.submit("array", &["--hold"]);
        // As on Spur, the plain listing lacks the array's number.
        cluster.wrap(
            "squeue",
            r#"if [[ " $* " == *" -j "* ]]; then real "$@"; else real "$@" -n other; fi"#,
        );
        let run = cluster.guard(GUARD).args(["--json", &format!("--job-id={id}")]).run();
        assert_eq!(run.expect_result(1, "jobs-left").json()["left"], json!([id]));
        let run = cluster.guard("dispatch-slurm").args(["--json", "follow", &id.to_string()]).run();
        assert_eq!(run.expect_result(4, "partial-reply").json()["released"], false);
    });
}
