//! The services that a phase asks for, checked once.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::str::FromStr;
use std::sync::LazyLock;
use std::time::Duration;

use ci_guards_config::{OneOrMany, one_or_many, parsed};
use ci_guards_core::text;
use ci_guards_step::BASH;
use indexmap::IndexMap;
use regex::bytes::{Captures, Regex};
use serde::Deserialize;

use super::ready::{Address, Sign};

const READY_TIMEOUT: Duration = Duration::from_secs(20 * 60);
/// What `--serve` calls its one service.
const SERVER: &str = "server";

/// `{service.port}` or `{service.NAME.port}`.
#[expect(clippy::unwrap_used, reason = "the pattern is a constant")]
static PLACEHOLDER: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\{service(?:\.([A-Za-z0-9_-]+))?\.port\}").unwrap());

/// What was meant as a placeholder, but not a shell's `${service.x}`.
#[expect(clippy::unwrap_used, reason = "the pattern is a constant")]
static ATTEMPT: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?:^|[^${])(\{services?\.[A-Za-z0-9_.-]+\})").unwrap());

#[expect(clippy::unwrap_used, reason = "the pattern is a constant")]
static INNER: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#"(?s-u)run-phase.*[\s'"]--serve[\s'"=]"#).unwrap());

/// A server that runs beside the tests
#[derive(Debug, Clone, Default, Deserialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Service {
    /// A script for bash, or a list of a program and its arguments. It must stay in the foreground
    #[serde(deserialize_with = "script_or_words")]
    #[schemars(with = "OneOrMany<String>")]
    pub(super) run: Vec<String>,
    /// The signs that it is ready: a URL, tcp:PORT, log:REGEX or run:SCRIPT
    #[serde(deserialize_with = "one_or_many")]
    #[schemars(with = "OneOrMany<String>")]
    pub(super) ready: Vec<Ready>,
    /// Variables to set for it
    #[schemars(with = "BTreeMap<String, serde_json::Value>")]
    pub(super) env: BTreeMap<String, String>,
    /// Give it this many GPUs of its own
    #[serde(deserialize_with = "parsed")]
    pub(super) gpus: Option<usize>,
    /// Start it once these services are ready
    #[serde(deserialize_with = "one_or_many")]
    #[schemars(with = "OneOrMany<String>")]
    pub(super) after: Vec<String>,
}

/// A sign of readiness that is valid once its placeholders are filled in.
#[derive(Debug, Clone)]
pub(crate) struct Ready(String);

/// Each service comes after those that it waits for.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(try_from = "IndexMap<String, Service>")]
pub(crate) struct Services(pub(super) IndexMap<String, Service>);

/// The part of a plan that says what runs beside the tests.
#[derive(Debug, Clone, Default)]
pub(crate) struct Wanted {
    pub(super) services: Services,
    pub(super) timeout: Duration,
}

/// The port of each service.
#[derive(Default)]
pub(super) struct Ports(pub(super) IndexMap<String, u16>);

impl FromStr for Ready {
    type Err = String;

    fn from_str(given: &str) -> Result<Self, String> {
        let ready = Self(given.to_owned());
        ready.with_any_port(1).map(|_| ready)
    }
}

impl Ready {
    fn with_any_port(&self, port: u16) -> Result<Sign, String> {
        let filled = PLACEHOLDER.replace_all(self.0.as_bytes(), port.to_string().as_bytes());
        String::from_utf8_lossy(&filled).parse()
    }

    /// The address, if the user chose its port.
    fn fixed_address(&self) -> Option<Address> {
        let [Ok(one), Ok(other)] = [1, 2].map(|port| self.with_any_port(port)) else { return None };
        one.address().filter(|address| Some(*address) == other.address()).cloned()
    }

    pub(super) fn filled_in(&self, ports: &Ports, own: &str) -> Result<Sign, String> {
        ports.in_text(&self.0, own).parse()
    }
}

impl Service {
    pub(super) fn fixed_address(&self) -> Option<Address> {
        self.ready.iter().find_map(Ready::fixed_address)
    }
}

impl TryFrom<IndexMap<String, Service>> for Services {
    type Error = String;

    fn try_from(mut left: IndexMap<String, Service>) -> Result<Self, String> {
        for (number, (name, service)) in left.iter().enumerate() {
            let unknown = service.after.iter().find(|other| !left.contains_key(*other));
            let address = service.fixed_address();
            let mut earlier = left.values().take(number).map(Service::fixed_address);
            let is_word = |c: char| c.is_ascii_alphanumeric() || "_-".contains(c);
            let problem = if name.is_empty() || !name.chars().all(is_word) {
                "has a name with characters other than letters, digits, `_` and `-`".to_owned()
            } else if service.run.is_empty() || service.ready.is_empty() {
                "needs both `run` and `ready`".to_owned()
            } else if let Some(other) = unknown {
                let hint = text::suggestion(other, left.keys().map(String::as_str));
                format!("is to start after `{other}`, which is no service; {hint}")
            } else if address.is_some() && earlier.any(|other| other == address) {
                "has the port of another service; write {service.port} for a free one".to_owned()
            } else {
                continue;
            };
            return Err(format!("the service `{name}` {problem}"));
        }
        let mut ordered = IndexMap::new();
        while let Some(first) = left.keys().next().cloned() {
            let is_due = |own: &Service| own.after.iter().all(|other| ordered.contains_key(other));
            let next = left.values().position(is_due).and_then(|at| left.shift_remove_index(at));
            let (name, service) =
                next.ok_or(format!("the service `{first}` waits in a circle of `after`"))?;
            ordered.insert(name, service);
        }
        Ok(Self(ordered))
    }
}

impl Services {
    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl Wanted {
    /// `texts` are the phase's own, in which a placeholder may stand.
    pub(crate) fn new<'t>(
        serve: Option<String>,
        ready: Vec<Ready>,
        named: Services,
        timeout: Option<Duration>,
        texts: impl Iterator<Item = &'t [u8]>,
    ) -> Result<Self, &'static str> {
        let services = match (serve, ready.is_empty()) {
            (Some(_), true) => {
                return Err("--serve needs --ready, which says when the server is ready");
            }
            (Some(_), _) if !named.is_empty() => {
                return Err("give --serve or `services`, not both");
            }
            (None, false) => return Err("--ready needs --serve"),
            (None, _) if named.is_empty() && timeout.is_some() => {
                return Err("--ready-timeout needs --serve");
            }
            (None, _) => named,
            (Some(script), _) => {
                let service = Service { run: bash(script), ready, ..Service::default() };
                Services([(SERVER.to_owned(), service)].into())
            }
        };
        let is_unknown = |text: &[u8]| {
            let is_mistyped = !services.is_empty()
                && ATTEMPT.captures_iter(text).any(|found| !PLACEHOLDER.is_match(&found[1]));
            is_mistyped
                || PLACEHOLDER.captures_iter(text).any(|found| {
                    name_in(&found)
                        .map_or(services.is_empty(), |name| !services.0.contains_key(&name))
                })
        };
        let has_unknown = |own: &Service| {
            let ready = own.ready.iter().map(|ready| &ready.0);
            own.run
                .iter()
                .chain(own.env.values())
                .chain(ready)
                .any(|text| is_unknown(text.as_bytes()))
        };
        if texts.into_iter().any(is_unknown) || services.0.values().any(has_unknown) {
            return Err(
                "a {service.…} placeholder names no service of --serve or `services`; write {service.port} or {service.NAME.port}",
            );
        }
        Ok(Self { services, timeout: timeout.unwrap_or(READY_TIMEOUT) })
    }
}

impl Ports {
    /// `{service.port}` is the port of `own`.
    pub(super) fn fill(&self, text: &[u8], own: &str) -> Vec<u8> {
        let port = |found: &Captures| {
            let port = self.0.get(name_in(found).as_deref().unwrap_or(own));
            port.map_or(found[0].to_vec(), |port| port.to_string().into_bytes())
        };
        PLACEHOLDER.replace_all(text, port).into_owned()
    }

    pub(super) fn in_text(&self, text: &str, own: &str) -> String {
        String::from_utf8_lossy(&self.fill(text.as_bytes(), own)).into_owned()
    }

    /// The ports as variables, and an exception from any proxy for the way to them.
    pub(super) fn variables(
        &self,
        own: &str,
        inherited: impl Fn(&str) -> Option<OsString>,
    ) -> Vec<(String, String)> {
        let named = self.0.iter().map(|(name, port)| {
            (format!("CI_GUARDS_SERVICE_{}_PORT", name.to_uppercase().replace('-', "_")), port)
        });
        let own = self.0.get(own).map(|port| ("CI_GUARDS_SERVICE_PORT".to_owned(), port));
        let ports = named.chain(own).map(|(name, port)| (name, port.to_string()));
        let value = |name: &str| {
            let mut values = [name.to_owned(), name.to_uppercase()]
                .into_iter()
                .filter_map(|name| inherited(&name));
            values.find(|value| !value.is_empty()).map(|value| value.to_string_lossy().into_owned())
        };
        let has_proxy = ["http_proxy", "https_proxy", "all_proxy"]
            .into_iter()
            .any(|name| value(name).is_some());
        let earlier = value("no_proxy").map_or(String::new(), |list| list + ",");
        let exceptions =
            ["no_proxy", "NO_PROXY"].into_iter().filter(|_| has_proxy && earlier != "*,");
        ports
            .chain(
                exceptions
                    .map(|name| (name.to_owned(), format!("{earlier}127.0.0.1,localhost,::1"))),
            )
            .collect()
    }
}

/// Each word in two parts. From an inner run-phase with `--serve` on, `{service.port}` is that guard's.
pub(crate) fn own_and_inner(words: &[OsString]) -> Vec<(&[u8], &[u8])> {
    let all = words.join(" ".as_ref());
    let inner = INNER.find(all.as_bytes()).map_or(all.len(), |found| found.start());
    let mut start = 0;
    let mut parts = Vec::new();
    for word in words {
        parts.push(word.as_bytes().split_at(inner.saturating_sub(start).min(word.len())));
        start += word.len() + 1;
    }
    parts
}

fn name_in(found: &Captures) -> Option<String> {
    Some(String::from_utf8_lossy(found.get(1)?.as_bytes()).into_owned())
}

fn bash(script: String) -> Vec<String> {
    BASH.into_iter().map(str::to_owned).chain([script]).collect()
}

fn script_or_words<'de, D: serde::Deserializer<'de>>(from: D) -> Result<Vec<String>, D::Error> {
    Ok(match OneOrMany::<String>::deserialize(from)? {
        OneOrMany::One(script) => bash(script),
        OneOrMany::Many(words) => words,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ordered(services: &[(&str, &str, &str)]) -> Result<String, String> {
        let service = |(name, ready, after): &(&str, &str, &str)| {
            let after = after.split_whitespace().map(str::to_owned).collect();
            let (run, ready) = (bash("serve".into()), vec![ready.parse().unwrap()]);
            (name.to_string(), Service { run, ready, after, ..Service::default() })
        };
        let services = Services::try_from(services.iter().map(service).collect::<IndexMap<_, _>>());
        services.map(|services| services.0.into_keys().collect())
    }

    #[test]
    fn a_mistyped_placeholder_is_refused() {
        let is_taken = |script: &str| {
            let ready = vec!["log:up".parse().unwrap()];
            Wanted::new(Some(script.into()), ready, Services::default(), None, [].into_iter())
                .is_ok()
        };
        let scripts =
            ["a {service.port}", "a '${service.x}'", "a {service.prot}", "{services.port}"];
        assert_eq!(scripts.map(is_taken), [true, true, false, false]);
    }

    #[test]
    fn an_inner_guard_keeps_its_own_port() {
        let own = |words: &[&str]| {
            let words = Vec::from_iter(words.iter().map(OsString::from));
            let parts = own_and_inner(&words).into_iter();
            String::from_iter(parts.map(|(own, _)| String::from_utf8_lossy(own)))
        };
        assert_eq!(own(&["env", "a", "run-phase", "--ready=b", "--serve", "c"]), "enva");
        assert_eq!(own(&["sh", "a; run-phase --serve=b", "c"]), "sha; ");
        assert_eq!(own(&["run-phase", "--", "a", "--server", "b"]), "run-phase--a--serverb");
    }

    #[test]
    fn services_are_put_in_order_or_refused_with_the_cause() {
        let free = "tcp:{service.port}";
        assert_eq!(
            ordered(&[("c", free, "b a"), ("a", free, ""), ("b", free, "a")]).unwrap(),
            "abc"
        );
        let table: [(&[_], _); 4] = [
            (&[("a", free, "b"), ("b", free, "a")], "circle"),
            (&[("decode", free, ""), ("router", free, "decoder")], "did you mean `decode`?"),
            (&[("a", "tcp:80", ""), ("b", "http://localhost/", "")], "port of another service"),
            (&[("a b", free, "")], "has a name"),
        ];
        for (services, cause) in table {
            assert!(ordered(services).unwrap_err().contains(cause), "{cause}");
        }
    }
}
