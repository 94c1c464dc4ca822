//! The signs that a service is ready, and how each is asked for.

use std::net::{SocketAddr, TcpStream, ToSocketAddrs};
use std::str::FromStr;
use std::time::Duration;

use ci_guards_core::{Fault, Halt, QueryError, text};
use ci_guards_process::Program;
use ci_guards_step::{Call, Step};
use regex::bytes::{Regex, RegexBuilder};
use ureq::Agent;
use ureq::http::Uri;
use ureq::unversioned::resolver::DefaultResolver;
use ureq::unversioned::transport::TcpConnector;

const FORMS: &str = "give a URL, tcp:PORT, log:REGEX or run:SCRIPT";
/// A health check that generates a token can take seconds.
const REQUEST_TIME: Duration = Duration::from_secs(10);
const SCRIPT_TIME: Duration = Duration::from_secs(120);
const CONNECT_TIME: Duration = Duration::from_secs(1);

/// A sign whose placeholders are filled in.
#[derive(Debug, Clone)]
pub(super) enum Sign {
    Url(Uri, Address),
    Tcp(Address),
    Log(Regex),
    Run(String),
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Address {
    pub(super) host: String,
    pub(super) port: u16,
}

impl FromStr for Sign {
    type Err = String;

    fn from_str(given: &str) -> Result<Self, String> {
        let (kind, rest) = given.trim().split_once(':').ok_or(FORMS)?;
        match kind.to_lowercase().as_str() {
            _ if rest.trim().is_empty() => Err(format!("`{kind}:` has nothing after it")),
            scheme @ ("http" | "https") => {
                let url: Uri = format!("{scheme}:{rest}").parse().map_err(|_| "it is not a URL")?;
                let authority = url.authority().ok_or("the URL has no host")?.as_str();
                let usual = if scheme == "https" { 443 } else { 80 };
                let address =
                    Address::parse(authority.rsplit('@').next().unwrap_or(""), Some(usual))?;
                Ok(Self::Url(url, address))
            }
            "tcp" => match rest.trim().trim_start_matches("//") {
                address if address.contains(':') => Address::parse(address, None),
                port => Address::parse(&format!("localhost:{port}"), None),
            }
            .map(Self::Tcp),
            "log" => (RegexBuilder::new(rest).multi_line(true).crlf(true).build())
                .map(Self::Log)
                .map_err(|error| error.to_string()),
            "run" => Ok(Self::Run(rest.to_owned())),
            _ => Err(FORMS.to_owned()),
        }
    }
}

impl Address {
    fn parse(authority: &str, usual_port: Option<u16>) -> Result<Self, String> {
        let (host, port) = match authority.rsplit_once(':').filter(|_| !authority.ends_with(']')) {
            Some((host, port)) => (host, text::number(port)),
            None => (authority, usual_port),
        };
        let port =
            port.filter(|port| *port > 0).ok_or("the port is not a number from 1 to 65535")?;
        Ok(Self { host: host.trim_matches(['[', ']']).to_owned(), port })
    }

    /// A server on `localhost` may listen on either loopback address, whatever /etc/hosts says.
    pub(super) fn resolve(&self) -> std::io::Result<Vec<SocketAddr>> {
        let is_loopback = ["localhost", "0.0.0.0", "::"].contains(&&*self.host.to_lowercase());
        let hosts = if is_loopback { vec!["127.0.0.1", "::1"] } else { vec![&*self.host] };
        let found = hosts.into_iter().map(|host| (host, self.port).to_socket_addrs());
        Ok(found.collect::<Result<Vec<_>, _>>()?.into_iter().flatten().collect())
    }

    /// An error says why nothing accepts a connection there.
    pub(super) fn connect(&self) -> Result<(), String> {
        let mut refusal = "the host has no address".to_owned();
        for address in self.resolve().map_err(|error| error.to_string())?.iter().rev() {
            match TcpStream::connect_timeout(address, CONNECT_TIME) {
                // A client that is given the very port as its own connects to itself.
                Ok(stream) if matches!(stream.local_addr(), Ok(own) if own == *address) => {}
                Ok(_) => return Ok(()),
                Err(error) => refusal = error.to_string(),
            }
        }
        Err(refusal)
    }
}

impl std::fmt::Display for Address {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}:{}", self.host, self.port)
    }
}

impl Sign {
    pub(super) fn address(&self) -> Option<&Address> {
        match self {
            Self::Url(_, address) | Self::Tcp(address) => Some(address),
            Self::Log(_) | Self::Run(_) => None,
        }
    }

    /// Asks once. `shell` has the service's environment. The log is not asked, but read.
    pub(super) fn ask(&self, shell: &Program, step: &Step) -> Result<(), Halt> {
        let call = Call::within(step, REQUEST_TIME + CONNECT_TIME);
        let run = |words: &[&str], name| {
            let program = shell.clone().args(words).called(name);
            program.ask(Call::within(step, SCRIPT_TIME)).map(drop)
        };
        match self.clone() {
            Self::Log(_) => Ok(()),
            Self::Run(script) => run(&[&script], "the script"),
            // TLS would put the guard over its size limit. Tests' servers sign their own certificates.
            Self::Url(url, _) if url.scheme_str() == Some("https") => {
                let curl = r#"[[ $(curl -gksS --noproxy '*' -m 10 -o /dev/null -w '%{http_code}' "$0") == 2* ]]"#;
                run(&[curl, &url.to_string()], "curl")
            }
            Self::Url(url, _) => Ok(call.in_thread(&url.to_string(), move || get(&url))??),
            Self::Tcp(address) => {
                let name = address.to_string();
                let connected = call.in_thread(&name, move || address.connect())?;
                Ok(connected.map_err(|said| QueryError::new(name, Fault::Unreachable, said))?)
            }
        }
    }
}

/// No proxy is asked: one that answers 200 would stand in for the service.
fn get(url: &Uri) -> Result<(), QueryError> {
    let config = Agent::config_builder().proxy(None).http_status_as_error(false).max_redirects(0);
    let config = config.timeout_global(Some(REQUEST_TIME)).build();
    let agent = Agent::with_parts(config, TcpConnector::default(), DefaultResolver::default());
    let failed = |fault, said: String| QueryError::new(url.to_string(), fault, said);
    match agent.get(url).call().map(|reply| reply.status()) {
        Ok(status) if status.is_success() => Ok(()),
        Ok(status) => Err(failed(Fault::Status(status.as_u16()), String::new())),
        Err(ureq::Error::Timeout(_)) => Err(failed(Fault::TimedOut(REQUEST_TIME), String::new())),
        Err(error) => Err(failed(Fault::Unreachable, error.to_string())),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_form_names_its_address_or_its_fault() {
        let table = [
            ("http://127.0.0.1:8000/health?a=b", Ok(Some("127.0.0.1:8000"))),
            (" HTTPS://[::1]/ ", Ok(Some("::1:443"))),
            ("tcp:8000", Ok(Some("localhost:8000"))),
            ("tcp://db:5432", Ok(Some("db:5432"))),
            ("log:^ready: (a|b)$", Ok(None)),
            ("run:test -e up", Ok(None)),
            ("localhost:8000/health", Err(FORMS)),
            ("http://host:99999/", Err("the port is not a number from 1 to 65535")),
            ("tcp:", Err("`tcp:` has nothing after it")),
        ];
        for (given, expected) in table {
            let found = given.parse().map(|sign: Sign| sign.address().map(Address::to_string));
            assert_eq!(found.as_ref().map(Option::as_deref).map_err(String::as_str), expected);
        }
    }
}
