//! The certificates that a server may chain to: the system's, and a private CA's.

use std::path::Path;
use std::sync::Arc;

use ci_guards_step::text;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use ureq::tls::{Certificate, RootCerts, TlsConfig};

/// What the Azure agent and the GitHub runner are given for a private CA.
const RUNNER_VARIABLES: [&str; 2] = ["AGENT_CAINFO", "NODE_EXTRA_CA_CERTS"];

pub(crate) type Certificates = Vec<CertificateDer<'static>>;

/// Reads a file in PEM or DER form.
pub(crate) fn read(path: &Path) -> Result<Certificates, String> {
    let problem = |what: String| format!("could not read the CA file {}: {what}", path.display());
    let bytes = text::read_limited(path, 16).map_err(|error| problem(error.to_string()))?;
    if bytes.starts_with(&[0x30, 0x82]) {
        return Ok(vec![bytes.into()]);
    }
    let pem = text::decode(&bytes);
    match CertificateDer::pem_slice_iter(pem.as_bytes()).collect::<Result<Vec<_>, _>>() {
        Ok(found) if found.is_empty() => Err(problem("it holds no certificate".to_owned())),
        found => found.map_err(|error| problem(error.to_string())),
    }
}

/// Also returns what could not be read. That only narrows the trust, so it is no error.
pub(crate) fn config(private: &Certificates) -> (TlsConfig, Vec<String>) {
    let system = rustls_native_certs::load_native_certs();
    let mut problems: Vec<_> = system.errors.iter().map(ToString::to_string).collect();
    let mut all = [system.certs, private.clone()].concat();
    for path in RUNNER_VARIABLES.into_iter().filter_map(text::variable) {
        match read(Path::new(&path)) {
            Ok(found) => all.extend(found),
            Err(problem) => problems.push(problem),
        }
    }
    let roots: Vec<_> = all.iter().map(|der| Certificate::from_der(der).to_owned()).collect();
    #[expect(deprecated, reason = "the post-quantum provider needs aws-lc, a large C library")]
    let provider = rustls::crypto::ring::default_provider();
    let config = TlsConfig::builder()
        .unversioned_rustls_crypto_provider(Arc::new(provider))
        .root_certs(RootCerts::new_with_certs(&roots));
    (config.build(), problems)
}
