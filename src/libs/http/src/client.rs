//! Sends requests: one pool of connections for each host, and the pauses that a host asks for.

use std::collections::HashMap;
use std::io::Read;
use std::path::Path;
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::{Duration, Instant, SystemTime};

use ci_guards_ci::azure;
use ci_guards_core::{Fault, Halt, QueryError, duration, text};
use ci_guards_step::{Call, Step, Wait};
use ureq::tls::TlsConfig;
use ureq::{Agent, http};

use crate::message::{Request, Response};
use crate::proxy::{self, AgentProxy};
use crate::url::{Origin, Url};
use crate::{throttle, trust};

/// Sends requests. Threads that share one also share its connections and its pauses.
#[derive(Debug)]
pub struct Client {
    private_ca: trust::Certificates,
    /// Reading the system's certificates takes longer than a request on loopback.
    tls: OnceLock<TlsConfig>,
    hosts: Mutex<HashMap<Origin, Host>>,
}

#[derive(Debug, Clone)]
struct Host {
    agent: Agent,
    proxy_variable: Option<&'static str>,
    not_before: Instant,
}

impl Host {
    fn route(&self) -> String {
        self.proxy_variable
            .map(|name| format!(" (through the proxy in {name})"))
            .unwrap_or_default()
    }
}

impl Client {
    /// `ca_file` adds to the system's certificates.
    pub fn new(ca_file: Option<&Path>) -> Result<Self, String> {
        let private_ca = ca_file.map_or(Ok(Vec::new()), trust::read);
        let private_ca = private_ca.map_err(|error| format!("the CA file {}", error.in_full()))?;
        Ok(Self { private_ca, tls: OnceLock::new(), hosts: Mutex::default() })
    }

    /// Sends a read-only request, and retries until `read` accepts a response or finds a permanent
    /// error. `read` never sees a transient status: 408, 425, 429, 5xx, or a 403 that is a rate
    /// limit.
    pub fn ask<T>(
        &self,
        request: &Request,
        wait: &mut Wait,
        read: impl Fn(Response) -> Result<T, QueryError>,
    ) -> Result<T, Halt> {
        let deadline = Instant::now() + wait.left();
        wait.retry(|call| Ok(read(self.send(request, call, deadline)?)?))
    }

    /// Sends a request that changes state, without retries. After a permanent error it was not
    /// sent. After any other error, the change may or may not have been made.
    pub fn change(&self, request: &Request, wait: &mut Wait) -> Result<Response, Halt> {
        let deadline = Instant::now() + wait.left();
        wait.act(|call| self.send(request, call, deadline))
    }

    fn send(&self, request: &Request, call: Call, deadline: Instant) -> Result<Response, Halt> {
        let (asked, origin) = (request.name(), &request.url.origin);
        let host = self
            .host(&request.url, call.step)
            .map_err(|problem| QueryError::new(&asked, Fault::Unavailable(problem), ""))?;
        let call = hold(&host, &asked, call, deadline)?;
        let response = traced(host, request, call)?;
        let now = SystemTime::now();
        if let Some(pause) = throttle::pause(&response, now)
            && let Some(host) = self.hosts().get_mut(origin)
        {
            host.not_before = host.not_before.max(Instant::now() + pause);
        }
        if throttle::is_transient(&response, now) {
            return Err(response.error(Fault::Status(response.status)).into());
        }
        Ok(response)
    }

    fn host(&self, url: &Url, step: &Step) -> Result<Host, String> {
        let mut hosts = self.hosts();
        if let Some(known) = hosts.get(&url.origin) {
            return Ok(known.clone());
        }
        let route = proxy::choose(url, text::variable, AgentProxy::here().as_ref(), step)?;
        let mut config = Agent::config_builder()
            .proxy(route.as_ref().map(|route| route.proxy.clone()))
            .http_status_as_error(false)
            .max_redirects(0)
            .max_idle_connections_per_host(8)
            .user_agent(concat!("ci-guards/", env!("CARGO_PKG_VERSION")));
        if url.is_secure() || route.is_some() {
            let tls = self.tls.get_or_init(|| trust::config(&self.private_ca, step));
            config = config.tls_config(tls.clone());
        }
        let host = Host {
            agent: config.build().new_agent(),
            proxy_variable: route.map(|route| route.variable),
            not_before: Instant::now(),
        };
        hosts.insert(url.origin.clone(), host.clone());
        Ok(host)
    }

    fn hosts(&self) -> MutexGuard<'_, HashMap<Origin, Host>> {
        self.hosts.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Waits out the pause that the host asked for, and returns the call with what time is left for it.
fn hold<'a>(host: &Host, asked: &str, call: Call<'a>, deadline: Instant) -> Result<Call<'a>, Halt> {
    let pause = host.not_before.saturating_duration_since(Instant::now());
    if pause.is_zero() {
        return Ok(call);
    }
    let request = format!("the server asks for a pause of {}", duration::display(pause));
    if host.not_before > deadline {
        let fault = Fault::Unavailable(format!("{request}, which ends after the deadline"));
        return Err(QueryError::new(asked, fault, "").into());
    }
    call.step.say(&request);
    call.step.sleep(pause)?;
    let left = deadline.saturating_duration_since(Instant::now()) + Duration::from_secs(1);
    Ok(Call::within(call.step, call.limit().min(left)))
}

/// The log leaves out the query, because that of a link or a redirect may hold a signature.
fn traced(host: Host, request: &Request, call: Call) -> Result<Response, Halt> {
    let (name, started) = (request.name_without_query(), Instant::now());
    call.step.trace(|| format!("{name}{}", host.route()));
    let (owned, limit) = (request.clone(), call.limit());
    let result = call.in_thread(&request.name(), move || exchange(&host, &owned, limit));
    let result = result.and_then(|reply| Ok(reply?));
    call.step.trace(|| {
        let outcome = match &result {
            Ok(reply) => format!("HTTP {}, {} bytes", reply.status, reply.body.len()),
            Err(Halt::Query(error)) => error.fault.to_string(),
            Err(signal) => signal.to_string(),
        };
        format!("{name}: {outcome}, after {} ms", started.elapsed().as_millis())
    });
    result
}

fn exchange(host: &Host, request: &Request, limit: Duration) -> Result<Response, QueryError> {
    let redact = |text: &str| request.token.as_ref().map_or(text.to_owned(), |t| t.redact(text));
    let fail = |error: ureq::Error| {
        let said = redact(&format!("{error}{}", host.route()));
        match error {
            ureq::Error::Timeout(_) => QueryError::new(request.name(), Fault::TimedOut(limit), ""),
            ureq::Error::ConnectProxyFailed(reason) if reason.contains("407") => {
                let [user, password] = azure::proxy_login_variables();
                let cause = format!(
                    "the proxy needs Basic credentials, or rejected the given ones. Put them in the proxy's address, or in {user} and {password}"
                );
                QueryError::new(request.name(), Fault::Refused(cause), said)
            }
            _ if said.contains("invalid peer certificate") => {
                let cause =
                    "the server's certificate is not trusted. For a private CA, give --ca-file";
                QueryError::new(request.name(), Fault::Unavailable(cause.to_owned()), said)
            }
            _ => QueryError::new(request.name(), Fault::Unreachable, said),
        }
    };

    let mut head = http::Request::builder().method(&request.method).uri(request.url.to_string());
    let signed = request.token.as_ref().and_then(|token| token.header_for(&request.url));
    for (name, value) in request.headers.iter().chain(&signed.map(|v| ("Authorization", v))) {
        head = head.header(*name, value);
    }
    let reply = match &request.body {
        Some(body) => run(&host.agent, head, body.as_str(), limit),
        None => run(&host.agent, head, (), limit),
    };
    let (head, body) = reply.map_err(fail)?.into_parts();

    let mut bytes = Vec::new();
    let read = body.into_reader().take(request.most_bytes as u64 + 1).read_to_end(&mut bytes);
    read.map_err(|error| fail(error.into()))?;
    if bytes.len() > request.most_bytes {
        return Err(QueryError::new(request.name(), Fault::TooLong(request.most_bytes), ""));
    }
    if request.token.as_ref().is_some_and(|token| token.is_in(&bytes)) {
        bytes = redact(&String::from_utf8_lossy(&bytes)).into_bytes();
    }
    let headers = head.headers.iter().map(|(name, value)| {
        (name.to_string(), redact(&String::from_utf8_lossy(value.as_bytes())))
    });
    let (asked, status) = (request.name(), head.status.as_u16());
    Ok(Response { asked, status, headers: headers.collect(), body: bytes })
}

fn run(
    agent: &Agent,
    head: http::request::Builder,
    body: impl ureq::AsSendBody,
    limit: Duration,
) -> Result<http::Response<ureq::Body>, ureq::Error> {
    // Its own deadline, so that an abandoned change is not sent later.
    let request = agent.configure_request(head.body(body)?).timeout_global(Some(limit)).build();
    #[expect(clippy::disallowed_methods, reason = "the one place that sends requests")]
    agent.run(request)
}
