//! An HTTP server on loopback for stand-ins: with TLS if wanted, and with the sweep's faults.

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;

use percent_encoding::percent_decode_str;
use serde_json::Value;

use crate::sweep::{Case, Fault, Injector};
use crate::tls::Authority;

#[derive(Debug, Clone)]
pub struct Request {
    pub method: String,
    /// Unescaped, without the query.
    pub path: String,
    pub query: BTreeMap<String, String>,
    /// By name in lower case.
    pub headers: BTreeMap<String, String>,
    pub body: String,
}

impl Request {
    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", String::as_str)
    }

    pub fn parameter(&self, name: &str) -> Option<&str> {
        self.query.get(name).map(String::as_str)
    }

    fn read(stream: &mut impl BufRead) -> Option<Self> {
        let head: Vec<_> =
            stream.lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
        let mut first = head.first()?.split(' ');
        let (method, target) = (first.next()?.to_owned(), first.next()?);
        let (path, query) = target.split_once('?').unwrap_or((target, ""));
        let plain = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
        let query = query.split('&').filter_map(|pair| pair.split_once('='));
        let headers = head[1..].iter().filter_map(|line| line.split_once(": "));
        let mut request = Self {
            method,
            path: plain(path),
            query: query.map(|(name, value)| (plain(name), plain(value))).collect(),
            headers: headers.map(|(name, value)| (name.to_lowercase(), value.to_owned())).collect(),
            body: String::new(),
        };
        let length = request.header("content-length").parse().unwrap_or(0);
        stream.take(length).read_to_string(&mut request.body).ok()?;
        Some(request)
    }
}

#[derive(Debug, Clone)]
pub struct Reply {
    status: u16,
    headers: String,
    body: Vec<u8>,
}

impl Reply {
    pub fn new(status: u16, body: impl Into<Vec<u8>>) -> Self {
        Self { status, headers: String::new(), body: body.into() }
    }

    pub fn json(status: u16, body: &Value) -> Self {
        Self::new(status, body.to_string()).header("Content-Type", "application/json")
    }

    pub fn header(mut self, name: &str, value: &str) -> Self {
        self.headers.push_str(&format!("{name}: {value}\r\n"));
        self
    }

    fn bytes_for(&self, request: &Request) -> Vec<u8> {
        let Self { status, headers, body } = self;
        let head =
            format!("HTTP/1.1 {status} -\r\n{headers}Content-Length: {}\r\n\r\n", body.len());
        [head.as_bytes(), if request.method == "HEAD" { &[] } else { body }].concat()
    }
}

type Handler = dyn Fn(&Request) -> Reply + Send + Sync;

struct Shared {
    handler: Box<Handler>,
    requests: Mutex<Vec<Request>>,
    injector: Mutex<Option<Injector>>,
}

pub struct Server {
    pub url: String,
    shared: Arc<Shared>,
}

impl Server {
    pub fn start(handler: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> Self {
        Self::start_with(None, handler)
    }

    pub fn start_with(
        tls: Option<&Authority>,
        handler: impl Fn(&Request) -> Reply + Send + Sync + 'static,
    ) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let scheme = if tls.is_some() { "https" } else { "http" };
        let url = format!("{scheme}://{}", listener.local_addr().unwrap());
        let shared = Arc::new(Shared {
            handler: Box::new(handler),
            requests: Mutex::default(),
            injector: Mutex::default(),
        });
        let (weak, tls) = (Arc::downgrade(&shared), tls.map(Authority::server_config));
        thread::spawn(move || {
            while let (Ok((stream, _)), Some(shared)) = (listener.accept(), weak.upgrade()) {
                let tls = tls.clone().map(|config| rustls::ServerConnection::new(config).unwrap());
                thread::spawn(move || match tls {
                    Some(tls) => shared.serve(rustls::StreamOwned::new(tls, stream)),
                    None => shared.serve(stream),
                });
            }
        });
        Self { url, shared }
    }

    /// Counts each request as a call of the sweep, and fails those that its plan names.
    pub fn inject(&self, case: &Case) {
        *self.shared.injector.lock().unwrap() = Some(case.injector());
    }

    pub fn address(&self) -> &str {
        self.url.split_once("://").unwrap().1
    }

    pub fn requests(&self) -> Vec<Request> {
        self.shared.requests.lock().unwrap().clone()
    }
}

impl Shared {
    fn serve(&self, stream: impl Read + Write) -> io::Result<()> {
        let mut reader = BufReader::new(stream);
        while let Some(request) = Request::read(&mut reader) {
            self.requests.lock().unwrap().push(request.clone());
            let fault = self.injector.lock().unwrap().as_ref().and_then(Injector::next_call);
            let (real, stream) = (|| (self.handler)(&request), reader.get_mut());
            let reply = match fault {
                None => real(),
                // As some proxies do, this page shows what it was sent.
                Some(Fault::Error) => Reply::new(503, format!("injected: {:?}", request.headers)),
                Some(Fault::ErrorWithExit0) => {
                    Reply::new(203, "<html>Sign in</html>").header("Content-Type", "text/html")
                }
                Some(Fault::Silence) => Reply::new(200, ""),
                Some(Fault::Garbage) => {
                    Reply::new(200, b"{\xff\0\n::error::x ##vso[task.complete]\n")
                }
                Some(Fault::Killed) => return Ok(()),
                Some(Fault::LostReply) => {
                    real();
                    return Ok(());
                }
                Some(Fault::Hang) => return stream.read(&mut [0]).map(drop),
                Some(Fault::CutOff) => {
                    let bytes = real().bytes_for(&request);
                    return stream.write_all(&bytes[..bytes.len() - 3]);
                }
                Some(Fault::Endless) => {
                    stream.write_all(b"HTTP/1.1 200 -\r\nConnection: close\r\n\r\n")?;
                    return io::copy(&mut io::repeat(b' '), stream).map(drop);
                }
            };
            stream.write_all(&reply.bytes_for(&request))?;
            stream.flush()?;
        }
        Ok(())
    }
}

/// Starts a proxy that tunnels every `CONNECT` to `server`. Returns its address and what it saw.
pub fn proxy_to(server: &Server) -> (String, Arc<Mutex<Vec<Request>>>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (address, seen) =
        (listener.local_addr().unwrap().to_string(), Arc::<Mutex<Vec<_>>>::default());
    let (target, log) = (server.address().to_owned(), seen.clone());
    thread::spawn(move || {
        for mut client in listener.incoming().map(Result::unwrap) {
            log.lock().unwrap().extend(Request::read(&mut BufReader::new(&client)));
            client.write_all(b"HTTP/1.1 200 -\r\n\r\n").unwrap();
            let server = TcpStream::connect(&target).unwrap();
            for (mut from, mut to) in
                [(client.try_clone().unwrap(), server.try_clone().unwrap()), (server, client)]
            {
                thread::spawn(move || io::copy(&mut from, &mut to));
            }
        }
    });
    (address, seen)
}
