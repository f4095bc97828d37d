//! Calls the store.

use std::{net::SocketAddr, sync::Arc, time::Duration};

use http::{
    Method, Request,
    header::{AUTHORIZATION, CONTENT_TYPE},
};
use paddock_api::names::{store_path, system};
use paddock_core::records::{Answer, IdleDay, Query, Record};
use paddock_protocol::text::one_line;
use paddock_runtime::{Http, HttpClient, NoAnswer, certificates::Authority};
use secrecy::{ExposeSecret, SecretString};
use serde::Serialize;

pub const TIMEOUT: Duration = Duration::from_secs(20);

#[derive(Clone)]
pub struct StoreClient {
    pub(super) http: Arc<dyn Http>,
    pub(super) origin: String,
    pub(super) token: SecretString,
}

impl StoreClient {
    pub fn new(authority: &Authority, namespace: &str, address: Option<SocketAddr>) -> anyhow::Result<Self> {
        let (http, host) = (Self::http(authority, namespace, address)?, system::service_host(system::STORE, namespace));
        Ok(Self { http: Arc::new(http), origin: format!("https://{host}"), token: authority.store_token().into() })
    }

    pub fn http(authority: &Authority, namespace: &str, address: Option<SocketAddr>) -> anyhow::Result<HttpClient> {
        HttpClient::internal(authority.certificate(), &system::service_host(system::STORE, namespace), address)
    }

    pub async fn is_ready(&self) -> Result<(), NoAnswer> {
        self.call(Method::GET, store_path::READY, Vec::new(), TIMEOUT).await.map(drop)
    }

    pub async fn add(&self, records: &[Record], timeout: Duration) -> Result<(), NoAnswer> {
        self.call(Method::POST, store_path::RECORDS, json(&records), timeout).await.map(drop)
    }

    pub async fn set_idle(&self, days: &[IdleDay]) -> Result<(), NoAnswer> {
        self.call(Method::POST, store_path::IDLE, json(&days), TIMEOUT).await.map(drop)
    }

    pub async fn ask(&self, query: &Query) -> Result<Answer, NoAnswer> {
        let body = self.call(Method::POST, store_path::QUERIES, json(query), TIMEOUT).await?;
        serde_json::from_slice(&body).map_err(|error| NoAnswer(format!("its answer cannot be read: {error}")))
    }

    async fn call(
        &self,
        method: Method,
        path: &str,
        body: Vec<u8>,
        timeout: Duration,
    ) -> Result<hyper::body::Bytes, NoAnswer> {
        let request = Request::builder()
            .method(method)
            .uri(format!("{}{path}", self.origin))
            .header(AUTHORIZATION, format!("Bearer {}", self.token.expose_secret()))
            .header(CONTENT_TYPE, "application/json");
        let request = request.body(body.into()).map_err(|error| NoAnswer(error.to_string()))?;
        let (head, body) = self.http.send(request, timeout).await?.into_parts();
        let refusal = || NoAnswer(one_line(&format!("{} {}", head.status, String::from_utf8_lossy(&body)), 300));
        if head.status.is_success() { Ok(body) } else { Err(refusal()) }
    }
}

fn json(message: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec(message).expect("a message is plain data")
}
