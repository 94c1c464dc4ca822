//! Serves a folder over HTTP on loopback. Whatever is below `/private/` asks for a password.

use std::path::PathBuf;

use crate::http::{Reply, Server};

pub struct FileServer {
    pub url: String,
    server: Server,
}

impl FileServer {
    pub fn start(folder: PathBuf) -> Self {
        let server =
            Server::start(move |request| match std::fs::read(folder.join(&request.path[1..])) {
                _ if request.path.starts_with("/private/") => {
                    Reply::new(401, "").header("WWW-Authenticate", "Basic")
                }
                Ok(body) => Reply::new(200, body),
                Err(_) => Reply::new(404, ""),
            });
        Self { url: server.url.clone(), server }
    }

    /// The paths asked for so far.
    pub fn requests(&self) -> Vec<String> {
        self.server.requests().into_iter().map(|request| request.path).collect()
    }
}
