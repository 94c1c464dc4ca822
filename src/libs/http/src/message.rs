//! Requests and replies, as plain data.

use std::borrow::Cow;

use ci_guards_core::{Fault, QueryError, text};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use ureq::http::Method;

use crate::token::Token;
use crate::url::Url;

/// A request, which [`crate::Client`] can send any number of times.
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

    /// A GET request.
    pub fn get(url: Url) -> Self {
        Self::new(Method::GET, url)
    }

    /// A HEAD request.
    pub fn head(url: Url) -> Self {
        Self::new(Method::HEAD, url)
    }

    /// A PATCH request with a JSON body.
    pub fn patch(url: Url, json: String) -> Self {
        Self { body: Some(json), ..Self::new(Method::PATCH, url) }
            .header("Content-Type", "application/json")
    }

    /// A DELETE request.
    pub fn delete(url: Url) -> Self {
        Self::new(Method::DELETE, url)
    }

    /// A POST request with a JSON body.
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

    /// Adds a header.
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
        if self.shows_query {
            format!("{} {}", self.method, self.url)
        } else {
            self.name_without_query()
        }
    }

    pub(crate) fn name_without_query(&self) -> String {
        format!("{} {}{}", self.method, self.url.root(), self.url.path)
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
    /// The HTTP status code.
    pub fn status(&self) -> u16 {
        self.status
    }

    /// The first header of this name, in any letter case.
    pub fn header(&self, name: &str) -> Option<&str> {
        let found = self.headers.iter().find(|(key, _)| key.eq_ignore_ascii_case(name));
        found.map(|(_, value)| value.as_str())
    }

    /// The body, with any echo of the token masked.
    pub fn body(&self) -> &[u8] {
        &self.body
    }

    /// An error about this reply, which quotes its start.
    pub fn error(&self, fault: Fault) -> QueryError {
        QueryError::new(&self.asked, fault, text::excerpt(self.start().trim(), 500))
    }

    /// An error about this response, which quotes `words` instead of its body.
    pub fn error_saying(&self, fault: Fault, words: &str) -> QueryError {
        QueryError::new(&self.asked, fault, words)
    }

    pub(crate) fn start(&self) -> Cow<'_, str> {
        String::from_utf8_lossy(&self.body[..self.body.len().min(4000)])
    }
}
