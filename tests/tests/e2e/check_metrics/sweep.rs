//! The fault sweep, over each file and stdout.

use ci_guards_tests::sweep::{Sweep, require};
use ci_guards_tests::{isolated, read};

use super::check_metrics;

#[test]
fn no_fault_hides_a_regression() {
    isolated(|| {
        Sweep::expecting(1).reads(&["out/new", "ci/old"]).stdout().run(|case| {
            case.sandbox.write("out/new", "20");
            let old = case.sandbox.write("ci/old", "10");
            let words = "out/new --baseline ci/old --lower * --update --empty-ok";
            let run = case.run(&mut check_metrics(&case.sandbox, words));
            require(
                [1, 4].contains(&run.code) && read(old) == "10",
                "red, and nothing written",
                &run,
            )
        });
    });
}

#[test]
fn a_pass_means_that_the_files_are_written() {
    const OLD: &str = r#"{"format": "check-metrics-history", "version": 1, "data": {}}"#;
    isolated(|| {
        Sweep::expecting(0).writes(&["ci/history", "plots"]).run(|case| {
            case.sandbox.write("new", "20");
            let (history, plots) =
                (case.sandbox.write("ci/history", OLD), case.sandbox.folder("plots"));
            let words = "new --history ci/history --update --accept --plot plots/a.svg";
            let run = case.run(&mut check_metrics(&case.sandbox, words));
            let is_sound = match run.code {
                0 => {
                    read(history).contains("20.0")
                        && read(plots.join("a.svg")).ends_with("</svg>\n")
                }
                code => code == 4 && read(history) == OLD,
            };
            require(is_sound, "both are written, or the history is as it was", &run)
        });
    });
}
