//! Tells a real response from the failures that this service sends with an HTTP success status.

use ci_guards_core::{Fault, QueryError};
use ci_guards_http::Response;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

/// What a call needs of a token, as the token form names it.
#[derive(Debug, Clone, Copy)]
pub(super) struct Scope(&'static str);

impl Scope {
    pub(super) const BUILD: Self = Self("Build: Read (vso.build)");
    pub(super) const CODE: Self = Self("Code: Read (vso.code)");
    pub(super) const POOLS: Self = Self("Agent Pools: Read (vso.agentpools)");
    const DECIDE: Self = Self(
        "Build: Read & execute (vso.build_execute) and Pipeline Resources: Use (vso.pipelineresources_use)",
    );
}

/// A field of an error's body.
fn field(response: &Response, name: &str) -> Option<String> {
    #[expect(
        clippy::disallowed_methods,
        reason = "the status decides; an error page has no fields"
    )]
    let body = json::<Value>(response).ok()?;
    body[name].as_str().map(str::to_owned)
}

pub(super) fn type_key(response: &Response) -> Option<String> {
    (response.status() == 400).then(|| field(response, "typeKey"))?
}

fn is_page(response: &Response) -> bool {
    match response.header("Content-Type") {
        Some(kind) if kind.starts_with("text/plain") => false,
        kind => {
            kind.is_some_and(|kind| kind.contains("html"))
                || response.body().trim_ascii_start().starts_with(b"<")
        }
    }
}

pub(super) fn accepted(
    response: Response,
    Scope(scope): Scope,
    token: &str,
) -> Result<Response, QueryError> {
    let bad_token = format!("{token} is wrong, expired or for another organisation, or it lacks");
    let cause = match response.status() {
        200 | 204 if !is_page(&response) => return Ok(response),
        200..=299 => {
            format!("the service returned a sign-in page. {bad_token} the scope {scope}")
        }
        300..=399 => {
            format!(
                "the service redirected, probably to the sign-in page. {bad_token} the scope {scope}"
            )
        }
        401 => format!("{bad_token} the scope {scope}"),
        403 => {
            format!("the owner of {token} lacks a permission, or the token lacks the scope {scope}")
        }
        404 => format!(
            "the organisation, project or id is wrong, or {token} may not see it. It needs the scope {scope}"
        ),
        _ => "the service rejected this request".to_owned(),
    };
    let words = format!(
        "HTTP {} {}",
        response.status(),
        field(&response, "message").as_deref().unwrap_or("")
    );
    Err(response.error_saying(Fault::Refused(cause), &words))
}

pub(super) fn json<T: DeserializeOwned>(response: &Response) -> Result<T, QueryError> {
    let body = response.body().strip_prefix(b"\xef\xbb\xbf").unwrap_or(response.body());
    let parsed = serde_json::from_slice(body).and_then(|mut value| {
        drop_nulls(&mut value);
        serde_json::from_value(value)
    });
    // The body is not quoted: an agent's capabilities hold its environment.
    parsed.map_err(|error| {
        let problem = ci_guards_core::text::excerpt(&error.to_string(), 120);
        let words = format!(
            "HTTP {} with {} bytes. Check --org, and that the response is not from a proxy",
            response.status(),
            body.len()
        );
        response.error_saying(Fault::Unreadable(problem), &words)
    })
}

/// A field without a value may be `null` or absent.
fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|_, field| !field.is_null());
            fields.values_mut().for_each(drop_nulls);
        }
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        _ => {}
    }
}

/// The service wraps a list, though its description says that it does not.
#[derive(Deserialize)]
#[serde(untagged, expecting = "it is not a list of the requested objects")]
pub(super) enum Listing<T> {
    Bare(Vec<T>),
    Wrapped { count: Option<usize>, value: Vec<T> },
}

impl<T> Listing<T> {
    pub(super) fn whole(self, response: &Response) -> Result<Vec<T>, QueryError> {
        match self {
            Self::Wrapped { count: Some(count), value } if count != value.len() => Err(response
                .error_saying(
                    Fault::Withheld(format!("its count is {count}, but it lists {}", value.len())),
                    "",
                )),
            Self::Wrapped { value, .. } | Self::Bare(value) => Ok(value),
        }
    }
}

/// What the reply to a change suggests. It proves nothing.
#[derive(Debug)]
pub(crate) enum Sent {
    Accepted,
    /// The service authenticated the caller, and denied the change.
    Refused(QueryError),
    /// The request did not reach the approval.
    Blocked(QueryError),
    /// The change may or may not have been made.
    Lost(QueryError),
}

pub(super) fn sent(response: Response, token: &str) -> Sent {
    let is_refusal =
        matches!(response.status(), 400 | 403 | 409) && field(&response, "message").is_some();
    match accepted(response, Scope::DECIDE, token) {
        Ok(response) => {
            json::<Listing<Value>>(&response).map_or_else(Sent::Lost, |_| Sent::Accepted)
        }
        Err(error) if is_refusal => Sent::Refused(error),
        Err(error) => Sent::Blocked(error),
    }
}
