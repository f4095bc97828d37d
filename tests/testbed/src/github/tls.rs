//! The simulator over TLS, behind a private CA.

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
    task::JoinSet,
    time::timeout,
};
use tokio_rustls::{TlsAcceptor, server::TlsStream};

use super::wire::OverTls;

/// Its names in the cluster. No DNS knows them, so only a client that is told of them can reach it.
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

pub async fn serve(listener: TcpListener, hosts: Vec<String>, routes: Router) -> anyhow::Result<()> {
    let key = KeyPair::generate()?;
    let leaf = CertificateParams::new(hosts)?.signed_by(&key, &AUTHORITY)?;
    let private = PrivatePkcs8KeyDer::from(key.serialize_der()).into();
    let builder =
        ServerConfig::builder_with_provider(default_provider().into()).with_safe_default_protocol_versions()?;
    let config = builder.with_no_client_auth().with_single_cert(vec![leaf.into()], private)?;
    let tls = Tls { listener, acceptor: Arc::new(config).into(), handshakes: JoinSet::new() };
    Ok(axum::serve(tls, routes.layer(Extension(OverTls))).await?)
}

struct Tls {
    listener: TcpListener,
    acceptor: TlsAcceptor,
    handshakes: JoinSet<Option<(TlsStream<TcpStream>, SocketAddr)>>,
}

impl Listener for Tls {
    type Io = TlsStream<TcpStream>;
    type Addr = SocketAddr;

    async fn accept(&mut self) -> (Self::Io, SocketAddr) {
        loop {
            tokio::select! {
                (stream, peer) = Listener::accept(&mut self.listener) => {
                    let handshake = timeout(Duration::from_secs(5), self.acceptor.accept(stream));
                    self.handshakes.spawn(async move { Some((handshake.await.ok()?.ok()?, peer)) });
                }
                Some(ended) = self.handshakes.join_next() => {
                    if let Ok(Some(connection)) = ended {
                        return connection;
                    }
                }
            }
        }
    }

    fn local_addr(&self) -> std::io::Result<SocketAddr> {
        self.listener.local_addr()
    }
}
