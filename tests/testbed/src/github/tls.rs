//! The simulator as GHE.com, behind a private CA. No DNS knows its names, so only a client that is
//! told of them, such as a scenario's proxy, can reach it.

use std::{
    net::SocketAddr,
    sync::{Arc, LazyLock},
    time::Duration,
};

use axum::{Extension, Router, serve::Listener};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rustls::{ServerConfig, crypto::aws_lc_rs::default_provider, pki_types::PrivatePkcs8KeyDer};
use tokio::{
    net::{TcpListener, TcpStream},
    time::timeout,
};
use tokio_rustls::{TlsAcceptor, server::TlsStream};

use super::wire::OverTls;

pub const HOSTS: [&str; 2] = ["acme.ghe.com", "api.acme.ghe.com"];

static AUTHORITY: LazyLock<CertifiedIssuer<'static, KeyPair>> = LazyLock::new(|| {
    let mut params = CertificateParams::default();
    params.distinguished_name.push(DnType::CommonName, "Acme private CA");
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    KeyPair::generate().and_then(|key| CertifiedIssuer::self_signed(params, key)).expect("the parameters are fixed")
});

pub fn authority() -> String {
    AUTHORITY.pem()
}

pub async fn serve(listener: TcpListener, routes: Router) -> anyhow::Result<()> {
    let key = KeyPair::generate()?;
    let leaf = CertificateParams::new(HOSTS.map(String::from))?.signed_by(&key, &AUTHORITY)?;
    let private = PrivatePkcs8KeyDer::from(key.serialize_der()).into();
    let builder =
        ServerConfig::builder_with_provider(default_provider().into()).with_safe_default_protocol_versions()?;
    let config = builder.with_no_client_auth().with_single_cert(vec![leaf.into()], private)?;
    Ok(axum::serve(Tls(listener, Arc::new(config).into()), routes.layer(Extension(OverTls))).await?)
}

struct Tls(TcpListener, TlsAcceptor);

impl Listener for Tls {
    type Io = TlsStream<TcpStream>;
    type Addr = SocketAddr;

    async fn accept(&mut self) -> (Self::Io, SocketAddr) {
        loop {
            let (stream, peer) = Listener::accept(&mut self.0).await;
            if let Ok(Ok(stream)) = timeout(Duration::from_secs(5), self.1.accept(stream)).await {
                return (stream, peer);
            }
        }
    }

    fn local_addr(&self) -> std::io::Result<SocketAddr> {
        self.0.local_addr()
    }
}
