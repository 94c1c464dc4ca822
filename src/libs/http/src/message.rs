//! Requests and replies, as plain data.

use std::time::{Duration, SystemTime};

use ci_guards_step::{Fault, QueryError, text};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use ureq::http::Method;

use crate::{Token, Url};

#[derive(Debug, Clone)]
#[must_use]
pub struct Request {
    pub(crate) method: Method,
    pub(crate) url: Url,
    pub(crate) headers: Vec<(&'static str, String)>,
    pub(crate) token: Option<Token>,
    pub(crate) body: Option<String>,
    pub(crate) most_bytes: usize,
    shows_query: bool,
}

impl Request {
    fn new(method: Method, url: Url) -> Self {
        Self {
            method,
            url,
            headers: Vec::new(),
            token: None,
            body: None,
            most_bytes: 32 << 20,
            shows_query: true,
        }
    }

    pub fn get(url: Url) -> Self {
        Self::new(Method::GET, url)
    }

    pub fn head(url: Url) -> Self {
        Self::new(Method::HEAD, url)
    }

    pub fn patch(url: Url, json: String) -> Self {
        Self { body: Some(json), ..Self::new(Method::PATCH, url) }
            .header("Content-Type", "application/json")
    }

    pub fn delete(url: Url) -> Self {
        Self::new(Method::DELETE, url)
    }

    pub fn post_json(url: Url, json: String) -> Self {
        Self { method: Method::POST, ..Self::patch(url, json) }
    }

    /// A form may hold a secret, so it goes only where a token may.
    pub fn post_form(url: Url, fields: &[(&str, &str)]) -> Result<Self, String> {
        url.check_private()?;
        let pairs = fields.iter().map(|(name, value)| {
            format!("{name}={}", utf8_percent_encode(value, NON_ALPHANUMERIC))
        });
        let request = Self {
            body: Some(pairs.collect::<Vec<_>>().join("&")),
            ..Self::new(Method::POST, url)
        };
        Ok(request.header("Content-Type", "application/x-www-form-urlencoded"))
    }

    /// Keeps the query, which may hold a signature, out of errors.
    pub fn with_secret_query(self) -> Self {
        Self { shows_query: false, ..self }
    }

    pub fn header(mut self, name: &'static str, value: &str) -> Self {
        self.headers.push((name, value.to_owned()));
        self
    }

    /// Sends the token if the request is for the token's own host.
    pub fn token(self, token: Option<&Token>) -> Self {
        Self { token: token.cloned(), ..self }
    }

    /// The cap on the reply, in place of 32 MiB.
    pub fn at_most(self, most_bytes: usize) -> Self {
        Self { most_bytes, ..self }
    }

    /// What errors call the request.
    pub fn name(&self) -> String {
        let mut name = format!("{} {}", self.method, self.url);
        name.truncate(name.find('?').filter(|_| !self.shows_query).unwrap_or(name.len()));
        name
    }
}

/// A reply that arrived whole, with any status.
#[derive(Debug, Clone)]
pub struct Response {
    pub(crate) asked: String,
    pub(crate) status: u16,
    pub(crate) headers: Vec<(String, String)>,
    pub(crate) body: Vec<u8>,
}

impl Response {
    pub fn status(&self) -> u16 {
        self.status
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        let found = self.headers.iter().find(|(key, _)| key.eq_ignore_ascii_case(name));
        found.map(|(_, value)| value.as_str())
    }

    pub fn body(&self) -> &[u8] {
        &self.body
    }

    /// An error about this reply, which quotes its start.
    pub fn error(&self, fault: Fault) -> QueryError {
        let start = text::decode(&self.body[..self.body.len().min(4000)]);
        QueryError::new(&self.asked, fault, text::excerpt(start.trim(), 500))
    }

    /// An error about this reply, which quotes `words` in place of it.
    pub fn error_saying(&self, fault: Fault, words: &str) -> QueryError {
        QueryError::new(&self.asked, fault, words)
    }

    /// Whether the same request may succeed later.
    pub(crate) fn may_pass(&self) -> bool {
        matches!(self.status, 408 | 425 | 429 | 500..=599)
    }

    pub(crate) fn retry_after(&self, now: SystemTime) -> Option<Duration> {
        let value = self.header("Retry-After")?;
        match (text::number::<u32>(value), httpdate::parse_http_date(value)) {
            (Some(seconds), _) => Some(Duration::from_secs(seconds.into())),
            (None, Ok(date)) => Some(date.duration_since(now).unwrap_or(Duration::ZERO)),
            (None, Err(_)) => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retry_after_is_seconds_or_a_date() {
        let table = [("7", Some(7)), ("Thu, 01 Jan 1970 00:01:00 GMT", Some(60)), ("soon", None)];
        for (value, seconds) in table {
            let headers = vec![("retry-after".to_owned(), value.to_owned())];
            let reply = Response { asked: String::new(), status: 429, headers, body: Vec::new() };
            assert_eq!(reply.retry_after(SystemTime::UNIX_EPOCH), seconds.map(Duration::from_secs));
        }
    }
}
