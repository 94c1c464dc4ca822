//! The log's last line, for `require` and `verdict`.

pub(crate) const FAIL: &str = "RESULT: FAIL";

/// A pass names whatever did not run.
pub(crate) fn pass(skipped: &[String]) -> String {
    if skipped.is_empty() {
        "RESULT: PASS".to_owned()
    } else {
        format!("RESULT: PASS (SKIPPED: {})", skipped.join(", "))
    }
}
