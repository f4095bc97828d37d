//! Passes a call on to GitHub's results service, through the proxy and with the CAs that the step would have used.

use std::time::Duration;

use axum::{
    body::{Body, Bytes},
    response::Response,
};
use http::{
    header::{CONNECTION, CONTENT_LENGTH, HOST, TRANSFER_ENCODING},
    request::Parts,
};
use paddock_protocol::Network;
use reqwest::{Certificate, NoProxy, Proxy, Url, redirect::Policy};
use tokio::sync::OnceCell;

use super::wrapper::Step;

pub struct Github {
    pub step: Step,
    /// It is made on first use, because most steps never call GitHub through it.
    http: OnceCell<reqwest::Client>,
}

impl Github {
    pub fn new(step: Step) -> Self {
        Self { step, http: OnceCell::new() }
    }

    pub async fn forward(&self, head: &Parts, body: Bytes, timeout: Duration) -> anyhow::Result<Response> {
        let http = self.http.get_or_try_init(async || client(&self.step.network)).await?;
        let mut url = Url::parse(&self.step.results_url)?;
        url.set_path(head.uri.path());
        url.set_query(head.uri.query());
        let mut headers = head.headers.clone();
        for name in [HOST, CONNECTION, CONTENT_LENGTH, TRANSFER_ENCODING] {
            headers.remove(name);
        }
        let request = http.request(head.method.clone(), url).headers(headers).body(body).timeout(timeout);
        Ok(http::Response::from(request.send().await?).map(Body::new))
    }
}

/// Whether this container can resolve the step's proxies. One may be a service on a network of Docker's.
pub async fn resolves_proxies(network: &Network) -> bool {
    for proxy in [&network.http_proxy, &network.https_proxy].into_iter().flatten() {
        let host = Url::parse(proxy).ok().and_then(|url| Some(format!("{}:0", url.host_str()?)));
        if tokio::net::lookup_host(host.unwrap_or_default()).await.is_err() {
            return false;
        }
    }
    true
}

fn client(network: &Network) -> reqwest::Result<reqwest::Client> {
    let mut builder = reqwest::Client::builder().no_proxy().http1_only().redirect(Policy::none());
    for proxy in [network.http_proxy.as_ref().map(Proxy::http), network.https_proxy.as_ref().map(Proxy::https)] {
        if let Some(proxy) = proxy.transpose()? {
            builder = builder.proxy(proxy.no_proxy(network.no_proxy.as_deref().and_then(NoProxy::from_string)));
        }
    }
    // Like Node.js, it trusts Mozilla's roots whatever the image has, and goes on without a file that it cannot read.
    let roots = webpki_root_certs::TLS_SERVER_ROOT_CERTS.iter().filter_map(|root| Certificate::from_der(root).ok());
    let private = Certificate::from_pem_bundle(network.authorities.as_bytes()).unwrap_or_default();
    builder.tls_certs_only(roots.chain(private)).build()
}
