//! What the controller gives the store: a certificate to serve with, and the token to expect.

use std::sync::Arc;

use rustls::{
    ServerConfig,
    crypto::aws_lc_rs::default_provider,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
};

use crate::signer::Signer;

const VARIABLES: [&str; 3] = ["PADDOCK_STORE_CERTIFICATE", "PADDOCK_STORE_KEY", "PADDOCK_STORE_TOKEN"];

pub struct StoreCredentials {
    pub certificate: String,
    pub key: String,
    pub token: String,
}

impl StoreCredentials {
    pub fn read(variable: impl Fn(&str) -> Option<String>) -> Option<Self> {
        let [certificate, key, token] = VARIABLES.map(variable);
        Some(Self { certificate: certificate?, key: key?, token: token? })
    }

    pub fn into_variables(self) -> impl Iterator<Item = (String, String)> {
        VARIABLES.map(String::from).into_iter().zip([self.certificate, self.key, self.token])
    }

    pub fn server_config(&self) -> anyhow::Result<Arc<ServerConfig>> {
        let certificate = CertificateDer::from_pem_slice(self.certificate.as_bytes())?;
        let key = PrivateKeyDer::from_pem_slice(self.key.as_bytes())?;
        let builder =
            ServerConfig::builder_with_provider(default_provider().into()).with_safe_default_protocol_versions()?;
        Ok(Arc::new(builder.with_no_client_auth().with_single_cert(vec![certificate], key)?))
    }
}

/// Signs the cache's grants. The controller and the store both have `token`, and nobody else has.
pub fn grant_signer(token: &str) -> Signer {
    Signer::new(token, "grants")
}
