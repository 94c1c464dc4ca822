//! Whom a program was talking to. The same words blame the network for a remote server, and the job
//! for a server of its own.

use std::net::Ipv4Addr;

const WEB_SCHEMES: [&str; 4] = ["http", "https", "ws", "wss"];
const STORE_SCHEMES: [&str; 8] = ["s3", "s3a", "gs", "az", "hf", "docker", "oci", "ftp"];
const DOMAINS: [&str; 8] = [".com", ".org", ".net", ".io", ".edu", ".gov", ".dev", ".co"];

/// The greater one is the better evidence.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Peer {
    Remote,
    /// Loopback, or a name without a domain, such as a service in the job's own containers.
    Local,
}

/// The server that a line names.
pub(crate) fn named(text: &str) -> Option<Peer> {
    let text = text.to_ascii_lowercase();
    let is_separator = |c: char| !c.is_ascii_alphanumeric() && !"./:-_@[]".contains(c);
    let quoted_hosts = text.split("host='").skip(1).filter_map(|rest| rest.split('\'').next());
    let peers = text.split(is_separator).filter_map(of_word).chain(quoted_hosts.map(of_host));
    // A proxy or a resolver on loopback belongs to the host.
    if text.contains("proxy") || text.contains("lookup ") { peers.min() } else { peers.max() }
}

fn of_word(word: &str) -> Option<Peer> {
    let word = word.trim_end_matches(['.', ':']);
    if word.contains("[::1]") || word == "::1" || word.starts_with("::1:") {
        return Some(Peer::Local);
    }
    if let Some((scheme, rest)) = word.split_once("://") {
        let scheme = scheme.rsplit(|c: char| !c.is_ascii_alphanumeric()).next()?;
        let host = host_in(rest.split('/').next()?);
        return match scheme {
            _ if is_loopback(host) => Some(Peer::Local),
            _ if STORE_SCHEMES.contains(&scheme) => Some(Peer::Remote),
            _ => (WEB_SCHEMES.contains(&scheme) && !host.is_empty()).then(|| of_host(host)),
        };
    }
    // Java writes `name/address:port`. Anything else with a slash is a path.
    let address = word.rsplit('/').next()?;
    let host = host_in(address);
    if is_loopback(host) && !word.contains("job:localhost") {
        return Some(Peer::Local);
    }
    let is_public = match host.parse::<Ipv4Addr>() {
        Ok(ip) => !ip.is_private() && address.contains(':'),
        Err(_) => address == word && DOMAINS.iter().any(|domain| host.ends_with(domain)),
    };
    is_public.then_some(Peer::Remote)
}

/// From `user@host:port`.
fn host_in(address: &str) -> &str {
    let after_user = address.rsplit('@').next().unwrap_or(address).trim_matches(['[', ']']);
    after_user.split(':').next().unwrap_or(after_user)
}

fn of_host(host: &str) -> Peer {
    if is_loopback(host) || !host.contains('.') { Peer::Local } else { Peer::Remote }
}

fn is_loopback(host: &str) -> bool {
    match host.parse::<Ipv4Addr>() {
        Ok(ip) => ip.is_loopback() || ip.is_unspecified(),
        Err(_) => host == "localhost" || host.ends_with(".localhost"),
    }
}

#[cfg(test)]
mod tests {
    use super::Peer::{Local, Remote};
    use super::*;

    #[test]
    fn addresses_are_told_from_paths_and_versions() {
        let table = [
            ("Get \"https://u:p@example.xyz:8443/a\": EOF", Some(Remote)),
            ("HTTPConnectionPool(host='example.de', port=80)", Some(Remote)),
            ("dial tcp 192.0.2.1:443: refused", Some(Remote)),
            ("lookup example.org on 127.0.0.53:53", Some(Remote)),
            ("copy s3://bucket/key", Some(Remote)),
            ("address = ('127.0.1.1', 80)", Some(Local)),
            ("connect to localhost/127.0.0.1:80, see https://example.org", Some(Local)),
            ("ECONNREFUSED ::1:3000", Some(Local)),
            ("url 'http://testserver/a'", Some(Local)),
            ("dial tcp 172.17.0.2:6379", None),
            ("FAIL example.org/a/b 9.1.0.70 java.net.Socket unix:///a", None),
        ];
        table.iter().for_each(|(line, peer)| assert_eq!(named(line), *peer, "{line}"));
    }
}
