//! Builds the clients for the Kubernetes API server.

use std::{
    sync::Arc,
    task::{Context, Poll},
    time::Duration,
};

use futures::future::BoxFuture;
use hyper_util::{
    client::legacy::{self, connect::HttpConnector},
    rt::TokioExecutor,
};
use kube::{
    Client, Config,
    client::{ClientBuilder, ConfigExt},
};
use tower::{BoxError, Service, ServiceBuilder, layer::layer_fn};

use crate::shares::FairSemaphore;

/// Each call takes a connection. A new leader has a call for every pool, and would otherwise open hundreds at once.
const CALLS_AT_ONCE: usize = 16;
const TIME_TO_CONNECT: Duration = Duration::from_secs(5);
/// A watch's connection counts as dead after 20 s with no answer to TCP's probes.
const BETWEEN_PROBES: Duration = Duration::from_secs(5);
const PROBES: u32 = 3;

/// Returns a client whose calls have a timeout and a concurrency limit. Clients do not share that limit.
pub fn for_calls(config: &Config) -> kube::Result<Client> {
    let mut config = prepared(config);
    config.read_timeout = Some(Duration::from_secs(15));
    config.reset_reader_on_write = true;
    Ok(ClientBuilder::try_from(config)?
        .with_layer(&layer_fn(|inner| Limited { inner, permits: Arc::new(FairSemaphore::new(CALLS_AT_ONCE)) }))
        .build())
}

/// Returns a client with no read timeout, because a watch can be silent for a long time.
///
/// kube's own client sends no keepalives. After a silent loss of the API server or the network, it would leave the cache
/// stale for five minutes, and a leader would start no pod in that time.
pub fn for_watches(config: &Config) -> kube::Result<Client> {
    // Probes would reach only the proxy, which a task's kubeconfig can name.
    if config.proxy_url.is_some() {
        return prepared(config).try_into();
    }
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_connect_timeout(Some(TIME_TO_CONNECT));
    tcp.set_keepalive(Some(BETWEEN_PROBES));
    tcp.set_keepalive_interval(Some(BETWEEN_PROBES));
    tcp.set_keepalive_retries(Some(PROBES));
    let http = legacy::Client::builder(TokioExecutor::new()).build(config.rustls_https_connector_with_connector(tcp)?);
    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .option_layer(config.auth_layer()?)
        .layer(config.extra_headers_layer()?)
        .map_err(BoxError::from)
        .service(http);
    Ok(Client::new(service, config.default_namespace.clone()))
}

fn prepared(config: &Config) -> Config {
    let mut config = config.clone();
    config.connect_timeout = Some(TIME_TO_CONNECT);
    config.write_timeout = Some(Duration::from_secs(15));
    // kube's built-in retries can wait for minutes, and every caller in Paddock does its own retrying.
    config.default_retry = false;
    config
}

/// Limits the calls that are under way, so that the calls for one namespace cannot delay those for another.
struct Limited<S> {
    inner: S,
    permits: Arc<FairSemaphore>,
}

impl<S: Service<http::Request<B>, Future: Send + 'static>, B> Service<http::Request<B>> for Limited<S> {
    type Response = S::Response;
    type Error = S::Error;
    type Future = BoxFuture<'static, Result<S::Response, S::Error>>;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(context)
    }

    fn call(&mut self, request: http::Request<B>) -> Self::Future {
        let namespace = request.uri().path().split('/').skip_while(|part| *part != "namespaces").nth(1);
        let (namespace, permits) = (namespace.unwrap_or_default().to_owned(), self.permits.clone());
        // The call sends nothing until it is awaited.
        let response = self.inner.call(request);
        Box::pin(async move {
            let _permits = permits.acquire(&namespace).await;
            response.await
        })
    }
}

#[cfg(test)]
mod tests {
    use tokio::{io::AsyncReadExt, net::TcpListener};

    use super::*;

    #[tokio::test]
    async fn a_watchs_connection_is_probed_while_it_is_silent() {
        let server = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let config = Config::new(format!("http://{}", server.local_addr().unwrap()).parse().unwrap());
        let client = for_watches(&config).unwrap();
        let _call = tokio::spawn(async move { client.apiserver_version().await });
        let (mut connection, from) = server.accept().await.unwrap();
        connection.read_u8().await.unwrap();
        // In the kernel's table, timer 2 is the keepalive, and timer 1 runs until the request is acknowledged.
        let local = format!("0100007F:{:04X}", from.port());
        let timer = || {
            let table = std::fs::read_to_string("/proc/net/tcp").unwrap();
            let mut rows = table.lines().map(|row| row.split_whitespace().collect::<Vec<_>>());
            rows.find(|row| row[1] == local && row[3] == "01").map(|row| row[5][..2].to_owned())
        };
        assert_eq!(std::iter::repeat_with(timer).flatten().find(|timer| timer != "01").unwrap(), "02");
    }
}
