//! Bad arguments cancel nothing.

use ci_guards_tests::Start;
use ci_guards_tests::cluster::with_cluster;

use super::{GUARD, reclaim};

#[test]
fn an_unset_or_unexpanded_variable_is_a_usage_error() {
    with_cluster("", |cluster| {
        let id = cluster.submit("ci-a-1", &["--hold"]);
        let table: [(&[&str], &str); 16] = [
            (&[], "no prefix"),
            (&["ci-"], "no suffix"),
            (&["--prefix", "ci-"], "--any-suffix"),
            (&["ci-", ""], "SUFFIX is empty"),
            (&["", "-1"], "PREFIX is empty"),
            (&["--prefix=", "--suffix=-1"], "--prefix is empty"),
            (&["--prefix=ci-", "--suffix", " "], "--suffix is empty"),
            (&["--prefix=ci-", "--suffix", "--dry-run"], "--suffix has no value"),
            (&["--prefix=ci-", "--suffix=-$(Build.BuildId)"], "unexpanded $(Build.BuildId)"),
            (&["ci-", "-${RUN}"], "unexpanded ${RUN}"),
            (&["ci-", "--dryrun"], "--dryrun is not a flag"),
            (&["ci-", "-1", "--user="], "--user is empty"),
            (&["ci-", "-1", "--user=a,b"], "give one user"),
            (&["ci-", "-1", "--timeout=soon"], "not a duration"),
            (&["--any-prefix", "--any-suffix"], "cannot be used with"),
            (&["--prefix=ci-", "--suffix=-1", "--dryrun"], "--dryrun is not a flag"),
        ];
        for (arguments, message) in table {
            let run = cluster.guard(GUARD).args(["--json", "--empty-ok"]).args(arguments).run();
            run.expect_result(2, "usage").expect_text(message);
        }
        reclaim(cluster)
            .env("SLURM_CLUSTERS", "a,b")
            .run()
            .expect_exit(2)
            .expect_text("several clusters");
        assert_eq!(cluster.queue(), [id]);
    });
}
