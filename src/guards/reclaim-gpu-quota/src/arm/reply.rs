//! Parses Azure's replies, and turns its refusals into errors.

use ci_guards_core::{Fault, QueryError};
use ci_guards_http::Response;
use serde::de::DeserializeOwned;
use serde_json::Value;

/// For a caller that looks for a field, and fails without it.
pub(super) fn fields(bytes: &[u8]) -> Value {
    #[expect(clippy::disallowed_methods, reason = "what is not JSON lacks every field")]
    serde_json::from_slice(bytes).unwrap_or(Value::Null)
}

/// `error.code` and `error.message` of a reply. Both are empty if it has none, as a proxy's page.
pub(crate) fn error_in(response: &Response) -> [String; 2] {
    let body = fields(response.body());
    ["code", "message"].map(|name| body["error"][name].as_str().unwrap_or("").to_owned())
}

pub(crate) fn refusal(response: &Response) -> QueryError {
    let cause = match response.status() {
        401 => "the token is wrong, expired or for another tenant",
        403 => "the caller lacks a role for it",
        _ => "the HTTP status is unexpected",
    };
    response.error_saying(
        Fault::Refused(cause.to_owned()),
        &format!("HTTP {} {}", response.status(), error_in(response).join(" ")),
    )
}

pub(crate) fn parsed<T: DeserializeOwned>(response: &Response) -> Result<T, QueryError> {
    if response.status() != 200 {
        return Err(refusal(response));
    }
    serde_json::from_slice(response.body())
        .map_err(|error| response.error(Fault::Unreadable(error.to_string())))
}
