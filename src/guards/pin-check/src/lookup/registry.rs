//! An image's digest, from the OCI distribution API.

use ci_guards_core::{Fault, Halt, QueryError};
use ci_guards_http::{Client, Request, Response, Token, Url};
use ci_guards_step::Wait;

use crate::pins::{Image, is_hex};

const DOCKER_HUB: &str = "registry-1.docker.io";
/// Without the two lists, the digest may be that of one architecture.
const ACCEPT: &str = "application/vnd.oci.image.index.v1+json, \
    application/vnd.docker.distribution.manifest.list.v2+json, \
    application/vnd.oci.image.manifest.v1+json, \
    application/vnd.docker.distribution.manifest.v2+json";
const MOST_BYTES: usize = 4 << 20;
/// A few redirects, and a token for each host.
const MOST_REQUESTS: usize = 8;

pub(super) fn digest(
    client: &Client,
    hub: Option<&Url>,
    image: &Image,
    wait: &mut Wait,
) -> Result<String, Halt> {
    let host = image.host.as_deref().unwrap_or(DOCKER_HUB);
    let address = |scheme: &str| {
        let parsed = format!("{scheme}://{host}").parse::<Url>();
        parsed.map_err(|problem| QueryError::new(host, Fault::Unavailable(problem), ""))
    };
    let ask = |base: Url, wait: &mut Wait| {
        let tag = image.tag.as_deref().unwrap_or("latest");
        manifest(client, base.join("v2").join(&image.name).join("manifests").segment(tag), wait)
    };
    match (hub.filter(|_| image.host.is_none()), address("https")?) {
        (Some(hub), _) => ask(hub.clone(), wait),
        // As Docker does, take plain HTTP from a registry on this machine.
        (None, secure) if secure.is_loopback() => match ask(address("http")?, wait) {
            Err(Halt::Query(error))
                if error.fault == Fault::Unreachable || error.said.contains("HTTP 400") =>
            {
                ask(secure, wait)
            }
            answer => answer,
        },
        (None, secure) => ask(secure, wait),
    }
}

fn manifest(client: &Client, mut url: Url, wait: &mut Wait) -> Result<String, Halt> {
    let (mut token, mut wants_body) = (None, false);
    for _ in 0..MOST_REQUESTS {
        // Docker Hub does not count HEAD as a pull.
        let request =
            if wants_body { Request::get(url.clone()) } else { Request::head(url.clone()) };
        let request = request.header("Accept", ACCEPT).token(token.as_ref()).at_most(MOST_BYTES);
        let reply = client.ask(&request, wait, |reply| match reply.status() {
            200 => digest_in(&reply, wants_body).map(|digest| (reply, digest)),
            _ => Ok((reply, None)),
        })?;
        match reply {
            (_, Some(digest)) => return Ok(digest),
            (reply, None) => match (reply.status(), reply.header("Location")) {
                (200 | 405, _) if !wants_body => wants_body = true,
                (401, _) if token.is_none() => token = Some(sign_in(client, &url, &reply, wait)?),
                (300..=399, Some(link)) => {
                    let next = follow(&url, link, &reply)?;
                    token = token.filter(|_| next.has_origin_of(&url));
                    url = next;
                }
                _ => return Err(refusal(&reply).into()),
            },
        }
    }
    let fault = Fault::Refused("it redirects too many times".to_owned());
    Err(QueryError::new(url.to_string(), fault, "").into())
}

fn digest_in(reply: &Response, has_body: bool) -> Result<Option<String>, QueryError> {
    let unreadable = |what: &str| Err(reply.error(Fault::Unreadable(what.to_owned())));
    match reply.header("Docker-Content-Digest") {
        Some(digest) if digest.strip_prefix("sha256:").is_some_and(|hex| is_hex(hex, 64)) => {
            Ok(Some(digest.to_owned()))
        }
        _ if !has_body => Ok(None),
        // A proxy's page must not be hashed.
        _ => match serde_json::from_slice::<serde_json::Value>(reply.body()) {
            Ok(manifest) if manifest["schemaVersion"] == 2 => {
                let hash = ring::digest::digest(&ring::digest::SHA256, reply.body());
                let hex: String = hash.as_ref().iter().map(|byte| format!("{byte:02x}")).collect();
                Ok(Some(format!("sha256:{hex}")))
            }
            _ => unreadable("it is not a manifest"),
        },
    }
}

fn refusal(reply: &Response) -> QueryError {
    let cause = match reply.status() {
        401 | 403 => "the image is private or does not exist, and no credentials are sent",
        404 => "the registry has no such image or tag",
        _ => "this is not a response from a registry",
    };
    let words = format!("HTTP {} {}", reply.status(), reply.error(Fault::Io).said);
    reply.error_saying(Fault::Refused(cause.to_owned()), &words)
}

/// A link in a reply may not lead from a registry elsewhere to plain HTTP or to this machine.
fn follow(from: &Url, link: &str, reply: &Response) -> Result<Url, QueryError> {
    match from.resolve(link) {
        Ok(to) if to.has_origin_of(from) || to.is_secure() && !to.is_loopback() => Ok(to),
        Ok(to) if from.is_loopback() && to.is_loopback() => Ok(to),
        _ => {
            Err(reply
                .error_saying(Fault::Refused("it points to an unsafe address".to_owned()), link))
        }
    }
}

/// Gets the anonymous token that a 401 asks for.
fn sign_in(
    client: &Client,
    registry: &Url,
    reply: &Response,
    wait: &mut Wait,
) -> Result<Token, Halt> {
    let challenge = reply.header("WWW-Authenticate").unwrap_or("");
    let is_bearer = challenge.get(..7).is_some_and(|scheme| scheme.eq_ignore_ascii_case("bearer "));
    let realm =
        parameter(challenge, "realm").filter(|_| is_bearer).ok_or_else(|| refusal(reply))?;
    let mut url = follow(registry, realm, reply)?;
    for name in ["service", "scope"] {
        url = parameter(challenge, name).into_iter().fold(url, |url, value| url.query(name, value));
    }
    client.ask(&Request::get(url).at_most(MOST_BYTES), wait, |reply| {
        if reply.status() != 200 {
            return Err(refusal(&reply));
        }
        // The body is not quoted: it may hold a token.
        let unreadable = |what: String| reply.error_saying(Fault::Unreadable(what), "");
        let body: serde_json::Value = serde_json::from_slice(reply.body())
            .map_err(|_| unreadable("it is not JSON".to_owned()))?;
        let secret = body["token"].as_str().or(body["access_token"].as_str()).unwrap_or("");
        Token::bearer(registry, secret).map_err(unreadable)
    })
}

fn parameter<'c>(challenge: &'c str, name: &str) -> Option<&'c str> {
    let start = challenge.to_ascii_lowercase().find(&format!("{name}="))? + name.len() + 1;
    match challenge[start..].strip_prefix('"') {
        Some(quoted) => quoted.split('"').next(),
        None => challenge[start..].split(',').next(),
    }
}
