//! The controller's calls to servers other than the API server. Each is bounded in time and size, follows
//! no redirect, and is never retried.

use std::{env, net::SocketAddr, time::Duration};

use async_trait::async_trait;
use http_body_util::{BodyExt, Limited};
use hyper::body::Bytes;
use paddock_protocol::{Network, text::root_cause};
use parking_lot::RwLock;
use reqwest::{NoProxy, Proxy};

use crate::trust;

pub const USER_AGENT: &str = concat!("paddock/", env!("CARGO_PKG_VERSION"));
const MAX_BODY: usize = 4 << 20;

/// A call that got no response. The error holds only the root cause, because the URL may contain a secret.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct NoAnswer(pub String);

#[async_trait]
pub trait Http: Send + Sync {
    async fn send(&self, request: http::Request<Bytes>, timeout: Duration) -> Result<http::Response<Bytes>, NoAnswer>;
}

pub struct HttpClient(RwLock<reqwest::Client>);

impl HttpClient {
    pub fn new(network: &Network) -> anyhow::Result<Self> {
        Ok(Self(RwLock::new(build(network)?)))
    }

    /// A client for one of Paddock's own servers. It uses no proxy, and trusts only `authority`, which is PEM.
    pub fn internal(authority: &str, host: &str, address: Option<SocketAddr>) -> anyhow::Result<Self> {
        let builder = bounded().tls_certs_only([reqwest::Certificate::from_pem(authority.as_bytes())?]);
        Ok(Self(RwLock::new(address.into_iter().fold(builder, |it, address| it.resolve(host, address)).build()?)))
    }

    /// Switches later calls to the proxy and the private CAs in `network`.
    pub fn reconfigure(&self, network: &Network) -> anyhow::Result<()> {
        build(network).map(|client| *self.0.write() = client)
    }

    /// Returns the underlying client. A WebSocket needs it, because its connection stays open after the response.
    pub fn reqwest(&self) -> reqwest::Client {
        self.0.read().clone()
    }
}

#[async_trait]
impl Http for HttpClient {
    async fn send(&self, request: http::Request<Bytes>, timeout: Duration) -> Result<http::Response<Bytes>, NoAnswer> {
        let failed = |error: reqwest::Error| NoAnswer(root_cause(&error.without_url()));
        let mut request = reqwest::Request::try_from(request).map_err(failed)?;
        *request.timeout_mut() = Some(timeout);
        let (head, body) = http::Response::from(self.reqwest().execute(request).await.map_err(failed)?).into_parts();
        let body = Limited::new(body, MAX_BODY).collect().await.map_err(|error| NoAnswer(root_cause(&*error)))?;
        Ok(http::Response::from_parts(head, body.to_bytes()))
    }
}

fn build(network: &Network) -> anyhow::Result<reqwest::Client> {
    let exceptions = || NoProxy::from_string(network.no_proxy.as_deref()?);
    let proxies = [network.http_proxy.as_ref().map(Proxy::http), network.https_proxy.as_ref().map(Proxy::https)];
    let mut builder = bounded();
    for proxy in proxies.into_iter().flatten() {
        builder = builder.proxy(proxy?.no_proxy(exceptions()));
    }
    Ok(builder.tls_backend_preconfigured(trust::client_config(&network.authorities)?).build()?)
}

fn bounded() -> reqwest::ClientBuilder {
    let builder = reqwest::Client::builder().no_proxy().http1_only();
    let builder = builder.redirect(reqwest::redirect::Policy::none()).retry(reqwest::retry::never());
    builder.connect_timeout(Duration::from_secs(5)).user_agent(USER_AGENT)
}
