//! The certificates that a server may chain to: the system's, and a private CA's.

use std::path::Path;
use std::sync::Arc;

use ci_guards_ci::Platform;
use ci_guards_core::{Fault, QueryError, encoding, files};
use ci_guards_step::Step;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use ureq::tls::{Certificate, RootCerts, TlsConfig};

pub(crate) type Certificates = Vec<CertificateDer<'static>>;

/// Reads a file in PEM or DER form.
pub(crate) fn read(path: &Path) -> Result<Certificates, QueryError> {
    let bytes = files::read(path, 16)?.or_missing(path)?;
    if bytes.starts_with(&[0x30, 0x82]) {
        return Ok(vec![bytes.into()]);
    }
    let pem = encoding::text(&bytes);
    match CertificateDer::pem_slice_iter(pem.as_bytes()).collect::<Result<Vec<_>, _>>() {
        Ok(found) if found.is_empty() => Err(files::unreadable(path, "it holds no certificate")),
        found => found.map_err(|error| files::unreadable(path, error)),
    }
}

/// A source that cannot be read only narrows the trust, so the guard goes on without it.
pub(crate) fn config(private: &Certificates, step: &Step) -> TlsConfig {
    let skip =
        |error| step.degrade("which CAs to trust", &error, "continuing without these certificates");
    let system = rustls_native_certs::load_native_certs();
    for error in system.errors.iter().take(3) {
        skip(QueryError::new("the system's certificates", Fault::Inaccessible, error.to_string()));
    }
    let mut all = [system.certs, private.clone()].concat();
    for path in Platform::KNOWN.iter().filter_map(|known| known.ca_file()) {
        match read(&path) {
            Ok(found) => all.extend(found),
            Err(error) => skip(error),
        }
    }
    let roots: Vec<_> = all.iter().map(|der| Certificate::from_der(der).to_owned()).collect();
    #[expect(deprecated, reason = "the post-quantum provider needs aws-lc, a large C library")]
    let provider = rustls::crypto::ring::default_provider();
    let config = TlsConfig::builder()
        .unversioned_rustls_crypto_provider(Arc::new(provider))
        .root_certs(RootCerts::new_with_certs(&roots));
    config.build()
}
