//! Builds the clients for the Kubernetes API server.

use std::{
    sync::Arc,
    task::{Context, Poll},
    time::Duration,
};

use futures::future::BoxFuture;
use kube::{Client, Config, client::ClientBuilder};
use tower::{Service, layer::layer_fn};

use crate::shares::FairSemaphore;

/// Each call takes a connection. A new leader has a call for every pool, and would otherwise open hundreds at once.
const CALLS_AT_ONCE: usize = 16;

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
pub fn for_watches(config: &Config) -> kube::Result<Client> {
    prepared(config).try_into()
}

fn prepared(config: &Config) -> Config {
    let mut config = config.clone();
    config.connect_timeout = Some(Duration::from_secs(5));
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
