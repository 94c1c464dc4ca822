//! Which proxy a request takes, by curl's variables and the Azure agent's.

use std::net::IpAddr;

use ci_guards_ci::{Platform, Setting};
use ci_guards_core::text;
use ci_guards_step::Step;
use regex_lite::RegexBuilder;
use ureq::{Proxy, ProxyProtocol};

use crate::url::{Origin, Url};

/// A proxy, and the variable that names it. Its address may hold a password, so messages name only
/// the variable.
#[derive(Debug, Clone)]
pub(crate) struct Route {
    pub(crate) variable: &'static str,
    pub(crate) proxy: Proxy,
}

/// The proxy that the runner was set up with.
pub(crate) struct AgentProxy(ci_guards_ci::Proxy);

impl AgentProxy {
    pub(crate) fn here() -> Option<Self> {
        Platform::any(|known| known.proxy()).map(Self)
    }

    /// The agent searches `scheme://host[:port]` for each regular expression, in any letter case:
    /// <https://github.com/microsoft/azure-pipelines-agent/blob/master/src/Agent.Sdk/AgentWebProxy.cs>.
    fn is_bypassed(&self, url: &Url, step: &Step) -> Result<bool, String> {
        let Some(Setting { name, value }) = &self.0.bypass else { return Ok(false) };
        let patterns: Vec<String> = serde_json::from_str(value)
            .map_err(|error| format!("{name} is not a JSON list: {error}"))?;
        let address = url.root().to_string();
        let matches =
            |pattern: &str| match RegexBuilder::new(pattern).case_insensitive(true).build() {
                Ok(regex) => regex.is_match(&address),
                Err(error) => {
                    step.warn(&format!("ignoring `{pattern}` in the proxy bypass list: {error}"));
                    false
                }
            };
        // The agent copies globs such as `*.corp` from no_proxy, and ignores them itself.
        let usable = |pattern: &&str| !pattern.is_empty() && !pattern.starts_with('*');
        Ok(patterns.iter().map(|pattern| pattern.trim()).filter(usable).any(matches))
    }

    fn is(&self, proxy: &Proxy) -> bool {
        matches!(Proxy::new(&self.0.url.value), Ok(own)
            if own.host().eq_ignore_ascii_case(proxy.host()) && own.port() == proxy.port())
    }

    fn with_login(&self, proxy: Proxy) -> Result<Proxy, ureq::Error> {
        match &self.0.login {
            Some((user, password)) if proxy.password().is_none() => {
                Proxy::builder(proxy.protocol())
                    .host(proxy.host())
                    .port(proxy.port())
                    .username(user)
                    .password(password)
                    .build()
            }
            _ => Ok(proxy),
        }
    }
}

/// The agent's login and bypass list apply to its own proxy, whichever variable names it.
pub(crate) fn choose(
    url: &Url,
    variable: impl Fn(&str) -> Option<String>,
    agent: Option<&AgentProxy>,
    step: &Step,
) -> Result<Option<Route>, String> {
    let of_agent = || agent.map(|agent| (agent.0.url.name, agent.0.url.value.clone()));
    let Some((name, address)) = by_scheme(&url.origin, &variable).or_else(of_agent) else {
        return Ok(None);
    };
    let exceptions = variable("no_proxy").or_else(|| variable("NO_PROXY")).unwrap_or_default();
    if url.is_loopback() || exceptions.split([',', ' ']).any(|entry| covers(entry, &url.origin)) {
        return Ok(None);
    }
    let invalid = |_| format!("{name} is not a proxy address");
    let mut proxy = Proxy::new(&address).map_err(invalid)?;
    if !matches!(proxy.protocol(), ProxyProtocol::Http | ProxyProtocol::Https) {
        return Err(format!("{name} names a SOCKS proxy, and only HTTP proxies are supported"));
    }
    if let Some(agent) = agent.filter(|agent| agent.is(&proxy)) {
        if agent.is_bypassed(url, step)? {
            return Ok(None);
        }
        proxy = agent.with_login(proxy).map_err(invalid)?;
    }
    Ok(Some(Route { variable: name, proxy }))
}

fn by_scheme(
    origin: &Origin,
    variable: impl Fn(&str) -> Option<String>,
) -> Option<(&'static str, String)> {
    let own = if origin.is_secure {
        ["https_proxy", "HTTPS_PROXY"]
    } else {
        ["http_proxy", "HTTP_PROXY"]
    };
    let mut names = own.into_iter().chain(["all_proxy", "ALL_PROXY"]);
    names.find_map(|name| Some((name, variable(name)?)))
}

fn covers(entry: &str, origin: &Origin) -> bool {
    let entry = entry.to_ascii_lowercase();
    let host = origin.host.trim_matches(['[', ']']);
    if let Some((network, bits)) = entry.split_once('/') {
        return in_network(host, network, bits);
    }
    let name = entry.strip_suffix(&format!(":{}", origin.port)).unwrap_or(&entry);
    let name = name.trim_start_matches(['*', '.']);
    entry == "*" || !name.is_empty() && (host == name || host.ends_with(&format!(".{name}")))
}

fn in_network(host: &str, network: &str, bits: &str) -> bool {
    let differing = match (host.parse(), network.parse()) {
        (Ok(IpAddr::V4(a)), Ok(IpAddr::V4(b))) => (a.to_bits() ^ b.to_bits()).leading_zeros(),
        (Ok(IpAddr::V6(a)), Ok(IpAddr::V6(b))) => (a.to_bits() ^ b.to_bits()).leading_zeros(),
        _ => return false,
    };
    text::number(bits).is_some_and(|bits: u32| differing >= bits)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn route(url: &str, variables: &[(&str, &str)], bypass: &str) -> Result<Option<Route>, String> {
        let setting = |name, value: &str| Setting { name, value: value.to_owned() };
        let agent = AgentProxy(ci_guards_ci::Proxy {
            url: setting("AGENT_PROXYURL", "http://Agent-Proxy:3128/"),
            login: Some((r"CORP\me".to_owned(), "p@ss:/ 100%".to_owned())),
            bypass: Some(setting("AGENT_PROXYBYPASSLIST", bypass)),
        });
        let variable =
            |name: &str| variables.iter().find(|(key, _)| *key == name).map(|pair| pair.1.into());
        choose(&url.parse().unwrap(), variable, Some(&agent), &Step::for_test())
    }

    #[test]
    fn follows_the_scheme_and_the_exceptions() {
        let variables =
            [("HTTPS_PROXY", "proxy"), ("no_proxy", ".corp.test, tfs:8443,10.1.0.0/16")];
        let table = [
            ("https://a.test", Some("HTTPS_PROXY")),
            ("http://a.test", Some("AGENT_PROXYURL")),
            ("https://notcorp.test", Some("HTTPS_PROXY")),
            ("https://tfs", Some("HTTPS_PROXY")),
            ("https://10.2.0.1", Some("HTTPS_PROXY")),
            ("https://a.corp.test", None),
            ("https://corp.test", None),
            ("https://tfs:8443", None),
            ("https://10.1.200.1", None),
            ("https://localhost", None),
        ];
        for (url, expected) in table {
            let chosen = route(url, &variables, "[]").unwrap();
            assert_eq!(chosen.map(|route| route.variable), expected, "{url}");
        }
    }

    #[test]
    fn the_bypass_list_is_read_as_the_agent_reads_it() {
        let list = r#"["", "*.test", "(", " TFS\\.corp ", "^https://a\\.test$", ":8443$", "org"]"#;
        let table = [
            ("https://tfs.corp.test", false),
            ("https://a.test:443/x", false),
            ("https://b.test:8443", false),
            ("https://a.test:444", true),
            ("https://tfsxcorp.test", true),
            ("https://b.test/org", true),
        ];
        for (url, is_proxied) in table {
            assert_eq!(route(url, &[], list).unwrap().is_some(), is_proxied, "{url}");
        }
        assert!(route("https://a.test", &[("https_proxy", "other")], list).unwrap().is_some());
        assert!(route("https://a.test", &[], "a.test").unwrap_err().contains("JSON list"));
    }

    #[test]
    fn the_agents_login_goes_to_its_own_proxy_only() {
        let table = [
            ("agent-proxy:3128", Some("p@ss:/ 100%")),
            ("http://own:word@agent-proxy:3128", Some("word")),
            ("agent-proxy:3129", None),
            ("other:3128", None),
        ];
        for (address, password) in table {
            let chosen = route("https://a.test", &[("https_proxy", address)], "[]");
            assert_eq!(chosen.unwrap().unwrap().proxy.password(), password, "{address}");
        }
        let own = route("https://a.test", &[], "[]").unwrap().unwrap().proxy;
        assert_eq!(own.username(), Some(r"CORP\me"));
    }

    #[test]
    fn a_socks_proxy_is_refused_by_name() {
        let refusal = route("https://a.test", &[("all_proxy", "socks5://me:word@p")], "[]");
        assert!(refusal.unwrap_err().starts_with("all_proxy names a SOCKS proxy"));
    }
}
