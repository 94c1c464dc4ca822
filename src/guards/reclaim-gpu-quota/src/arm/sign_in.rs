//! A token for Resource Manager: given, from a service connection, or from the user's `az`.

use std::time::{Duration, SystemTime};

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use ci_guards_core::{Fault, Halt, QueryError, text};
use ci_guards_http::{Client, Request, Token, Url};
use ci_guards_process::Program;
use ci_guards_step::Wait;
use serde::Deserialize;

use super::reply::fields;
use crate::args::Scope;

const GIVEN: &str = "AZURE_ACCESS_TOKEN";
/// The task's handler puts the service connection here, as JSON. No child inherits it.
pub(crate) const CONNECTION: &str = "CI_GUARDS_CONNECTION";

pub(super) enum SignIn {
    Given(String),
    Connection(Box<Connection>),
    Cli,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Connection {
    id: String,
    scheme: String,
    endpoint: Option<String>,
    authority: Option<String>,
    tenant: String,
    client: String,
    key: Option<String>,
    oidc_url: String,
    job_token: String,
}

#[derive(Clone)]
pub(crate) struct Session {
    pub(super) token: Token,
    /// `None` if it is not known.
    pub(super) expires: Option<SystemTime>,
}

fn unusable(problem: String) -> QueryError {
    QueryError::new("the token", Fault::Unavailable(problem), "")
}

impl SignIn {
    pub(super) fn choose(scope: &Scope) -> Result<Self, String> {
        if scope.service_connection.is_none() {
            return match text::variable(GIVEN) {
                Some(secret) if ci_guards_ci::unexpanded(&secret).is_some() => Err(format!(
                    "{GIVEN} holds an unexpanded `$(…)`: no pipeline variable has that name"
                )),
                given => Ok(given.map_or(Self::Cli, Self::Given)),
            };
        }
        let given = text::variable(CONNECTION).ok_or(format!(
            "--service-connection works only in the Azure task. Elsewhere, use `az login` or {GIVEN}"
        ))?;
        // The parser's own error could quote the secret.
        let connection: Connection =
            serde_json::from_str(&given).map_err(|_| format!("{CONNECTION} is not valid JSON"))?;
        if connection.secret().is_none() && !connection.has_scheme("WorkloadIdentityFederation") {
            return Err("the service connection has neither workload identity nor a secret. Leave it out, and run `az login` in an earlier step".to_owned());
        }
        Ok(Self::Connection(Box::new(connection)))
    }

    pub(super) fn endpoint(&self) -> Option<&str> {
        if let Self::Connection(connection) = self { connection.endpoint.as_deref() } else { None }
    }

    pub(super) fn session(
        &self,
        client: &Client,
        endpoint: &Url,
        scope: &Scope,
        wait: &mut Wait,
    ) -> Result<Session, Halt> {
        let (secret, expires) = match self {
            Self::Given(secret) => (secret.clone(), None),
            Self::Connection(connection) => connection.sign_in(client, endpoint, wait)?,
            Self::Cli => wait.retry(|call| {
                let words = [
                    "account",
                    "get-access-token",
                    "--output=json",
                    &format!("--subscription={}", scope.subscription),
                ];
                let reply =
                    Program::new("az").called("az account get-access-token").args(words).ask(call);
                let reply = reply.map_err(|halt| match halt {
                    // Its output may hold the token.
                    Halt::Query(error) if error.said.contains("accessToken") => {
                        QueryError::new(error.asked, error.fault, "").into()
                    }
                    halt => halt,
                })?;
                let reply = fields(&reply.stdout);
                let secret = reply["accessToken"].as_str().ok_or_else(|| {
                    QueryError::new("az", Fault::Unreadable("it has no token".to_owned()), "")
                })?;
                Ok((secret.to_owned(), reply["expires_on"].as_u64().and_then(at_second)))
            })?,
        };
        Ok(Session {
            token: Token::bearer(endpoint, &secret).map_err(unusable)?,
            expires: expiry_of(&secret).or(expires),
        })
    }
}

fn at_second(second: u64) -> Option<SystemTime> {
    SystemTime::UNIX_EPOCH.checked_add(Duration::from_secs(second))
}

/// The `exp` of a JWT.
#[expect(clippy::disallowed_methods, reason = "a token need not be a JWT")]
fn expiry_of(secret: &str) -> Option<SystemTime> {
    let claims = secret.split('.').nth(1)?.trim_end_matches('=');
    at_second(fields(&BASE64_URL_SAFE_NO_PAD.decode(claims).ok()?)["exp"].as_u64()?)
}

impl Connection {
    fn has_scheme(&self, scheme: &str) -> bool {
        self.scheme.eq_ignore_ascii_case(scheme)
    }

    /// As for Microsoft's own tasks, a connection without a scheme is a service principal's.
    fn secret(&self) -> Option<&str> {
        self.key
            .as_deref()
            .filter(|_| self.scheme.is_empty() || self.has_scheme("ServicePrincipal"))
    }

    fn sign_in(
        &self,
        client: &Client,
        endpoint: &Url,
        wait: &mut Wait,
    ) -> Result<(String, Option<SystemTime>), Halt> {
        let authority: Url = self
            .authority
            .as_deref()
            .unwrap_or("https://login.microsoftonline.com")
            .parse()
            .map_err(unusable)?;
        let audience = format!("{}/.default", endpoint.root());
        let mut form = vec![
            ("grant_type", "client_credentials"),
            ("client_id", &self.client),
            ("scope", &audience),
        ];
        let proof = match self.secret() {
            Some(key) => ("client_secret", key.to_owned()),
            None => {
                let url = self
                    .oidc_url
                    .parse::<Url>()
                    .map_err(|problem| unusable(format!("System.OidcRequestUri: {problem}")))?
                    .query("api-version", "7.1")
                    .query("serviceConnectionId", &self.id);
                let token = Token::bearer(&url, &self.job_token).map_err(unusable)?;
                form.push((
                    "client_assertion_type",
                    "urn:ietf:params:oauth:client-assertion-type:jwt-bearer",
                ));
                (
                    "client_assertion",
                    secret_from(
                        client,
                        &Request::post_json(url, String::new()).token(Some(&token)),
                        "oidcToken",
                        wait,
                    )?
                    .0,
                )
            }
        };
        form.push((proof.0, &proof.1));
        let request =
            Request::post_form(authority.segment(&self.tenant).join("oauth2/v2.0/token"), &form)
                .map_err(unusable)?;
        secret_from(client, &request, "access_token", wait)
    }
}

/// A reply is never quoted whole, because it may hold a secret.
fn secret_from(
    client: &Client,
    request: &Request,
    field: &str,
    wait: &mut Wait,
) -> Result<(String, Option<SystemTime>), Halt> {
    client.ask(request, wait, |response| {
        let body = fields(response.body());
        let expires = body["expires_in"]
            .as_u64()
            .and_then(|seconds| SystemTime::now().checked_add(Duration::from_secs(seconds)));
        match body[field].as_str() {
            Some(secret) if response.status() == 200 => Ok((secret.to_owned(), expires)),
            _ => {
                let words = format!(
                    "HTTP {} {}",
                    response.status(),
                    body["error_description"].as_str().or(body["message"].as_str()).unwrap_or("")
                );
                Err(response.error_saying(
                    Fault::Refused("the service connection gave no token".to_owned()),
                    &words,
                ))
            }
        }
    })
}
