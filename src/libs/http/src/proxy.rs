//! Which proxy a request takes, by curl's variables and the Azure agent's.

use std::net::IpAddr;

use ci_guards_step::text;

use crate::url::Origin;

/// The variable that names the proxy for `origin`, and its value.
pub(crate) fn choose(
    origin: &Origin,
    variable: impl Fn(&str) -> Option<String>,
) -> Option<(&'static str, String)> {
    let exceptions = variable("no_proxy").or_else(|| variable("NO_PROXY"));
    let is_exception = |list: String| list.split([',', ' ']).any(|entry| covers(entry, origin));
    if origin.is_loopback() || exceptions.is_some_and(is_exception) {
        return None;
    }
    let own = if origin.is_secure {
        ["https_proxy", "HTTPS_PROXY"]
    } else {
        ["http_proxy", "HTTP_PROXY"]
    };
    let mut names = own.into_iter().chain(["all_proxy", "ALL_PROXY", "AGENT_PROXYURL"]);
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
    use crate::Url;

    #[test]
    fn follows_the_scheme_and_the_exceptions() {
        let variable = |name: &str| match name {
            "HTTPS_PROXY" | "AGENT_PROXYURL" => Some("proxy".to_owned()),
            "no_proxy" => Some(".corp.test, tfs:8443,10.1.0.0/16".to_owned()),
            _ => None,
        };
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
            let chosen = choose(&url.parse::<Url>().unwrap().origin, variable);
            assert_eq!(chosen.map(|(name, _)| name), expected, "{url}");
        }
    }
}
