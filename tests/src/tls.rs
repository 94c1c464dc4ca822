//! A private CA, and a certificate from it for a server on loopback.

use std::path::PathBuf;
use std::sync::Arc;

use rustls::ServerConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

use crate::{Sandbox, Start, command};

const MAKE: &str = r#"
new() { openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 "$@"; }
new -subj /CN=private-ca -keyout ca.key -out ca.pem
new -subj /CN=server -keyout server.key -out server.pem -CA ca.pem -CAkey ca.key \
  -addext basicConstraints=CA:FALSE -addext subjectAltName=IP:127.0.0.1,DNS:server.test
"#;

pub struct Authority(Sandbox);

impl Default for Authority {
    fn default() -> Self {
        let sandbox = Sandbox::default();
        command("bash").args(["-ec", MAKE]).current_dir(sandbox.root()).run().expect_exit(0);
        Self(sandbox)
    }
}

impl Authority {
    pub fn certificate(&self) -> PathBuf {
        self.0.path("ca.pem")
    }

    pub(crate) fn server_config(&self) -> Arc<ServerConfig> {
        let certificate = CertificateDer::from_pem_file(self.0.path("server.pem")).unwrap();
        let key = PrivateKeyDer::from_pem_file(self.0.path("server.key")).unwrap();
        #[expect(deprecated, reason = "the guards use the same provider")]
        let builder = ServerConfig::builder().with_no_client_auth();
        Arc::new(builder.with_single_cert(vec![certificate], key).unwrap())
    }
}
