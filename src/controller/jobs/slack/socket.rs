//! Slack's Socket Mode: an outbound WebSocket on which Slack sends button presses.
//!
//! Every replica keeps a connection, and Slack sends each press to any of them. So buttons work during a
//! change of leader, and while one replica reconnects.

use std::{sync::Arc, time::Duration};

use anyhow::{Context as _, bail, ensure};
use futures::{SinkExt, StreamExt};
use http::{StatusCode, header};
use paddock_runtime::HttpClient;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::{
    sync::Semaphore,
    time::{Instant, sleep, timeout},
};
use tokio_tungstenite::{
    WebSocketStream,
    tungstenite::{
        Message,
        handshake::client::generate_key,
        protocol::{Role, WebSocketConfig},
    },
};
use tracing::{info, warn};

use super::{
    api::{Method, SlackClient},
    buttons,
};
use crate::{
    jobs::follow_up::BACKOFF,
    pod_writer::PodWriter,
    state::{Cache, Change},
};

type Socket = WebSocketStream<reqwest::Upgraded>;

/// After this much silence the controller sends a ping, and after as much again it drops the connection.
const QUIET: Duration = Duration::from_secs(15);
/// A connection that lasted this long counts as a success, so the next one is opened with no backoff.
const SETTLED: Duration = Duration::from_secs(10);
const MAX_MESSAGE: usize = 1 << 20;
static PRESSES: Semaphore = Semaphore::const_new(32);

#[derive(Default, Deserialize)]
#[serde(default)]
struct Envelope {
    r#type: Kind,
    envelope_id: Option<String>,
    payload: Value,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Kind {
    Hello,
    Disconnect,
    Interactive,
    #[default]
    #[serde(other)]
    Other,
}

pub struct SlackSocket {
    pub client: Arc<SlackClient>,
    pub http: Arc<HttpClient>,
    pub cache: Arc<Cache>,
    pub pods: PodWriter,
    pub policy: paddock_runtime::Live<paddock_api::policy::PolicyInForce>,
}

impl SlackSocket {
    pub async fn keep_open(self: Arc<Self>) -> anyhow::Result<()> {
        let changed = self.cache.bus.subscribe_if(|change| matches!(change, Change::SlackTokens));
        loop {
            let has_app_token = self.client.with_tokens(|tokens| tokens.app.clone()).is_ok();
            tokio::select! {
                _ = changed.next() => {}
                () = self.reconnect_for_ever(), if has_app_token => {}
            }
        }
    }

    async fn reconnect_for_ever(self: &Arc<Self>) {
        let mut failures = 0;
        loop {
            let opened_at = Instant::now();
            if let Err(error) = async { serve(connect(&self.client, &self.http).await?, self).await }.await {
                warn!("Slack's buttons do not work for now: {}", error.root_cause());
            }
            failures = if opened_at.elapsed() > SETTLED { 0 } else { failures + 1 };
            if failures > 0 {
                sleep(BACKOFF.delay(failures)).await;
            }
        }
    }
}

/// The upgrade goes through the controller's HTTP client, which has the proxy and the private CAs.
async fn connect(slack: &SlackClient, http: &HttpClient) -> anyhow::Result<Socket> {
    #[derive(Deserialize)]
    struct Opened {
        url: String,
    }
    let Opened { url } = slack.call(Method::OpenConnection, &json!({})).await?;
    let request =
        http.reqwest().get(url.replacen("ws", "http", 1)).timeout(QUIET).header(header::CONNECTION, "Upgrade");
    let request = request.header(header::UPGRADE, "websocket").header(header::SEC_WEBSOCKET_VERSION, "13");
    // The URL contains a secret ticket, so it is removed from errors.
    let answer =
        request.header(header::SEC_WEBSOCKET_KEY, generate_key()).send().await.map_err(reqwest::Error::without_url)?;
    ensure!(answer.status() == StatusCode::SWITCHING_PROTOCOLS, "its WebSocket answers {}", answer.status());
    let limits = WebSocketConfig::default().max_message_size(Some(MAX_MESSAGE)).max_frame_size(Some(MAX_MESSAGE));
    Ok(Socket::from_raw_socket(answer.upgrade().await?, Role::Client, Some(limits.read_buffer_size(4096))).await)
}

/// Returns `Ok` when Slack asks for a new connection, as it does every few hours.
async fn serve(mut socket: Socket, this: &Arc<SlackSocket>) -> anyhow::Result<()> {
    let mut pinged = false;
    loop {
        let message = match timeout(QUIET, socket.next()).await {
            Ok(message) => message.context("Slack has closed the connection")??,
            Err(_) if pinged => bail!("the connection has gone silent"),
            Err(_) => {
                pinged = true;
                timeout(QUIET, socket.send(Message::Ping(Default::default()))).await??;
                continue;
            }
        };
        pinged = false;
        let Message::Text(json) = message else { continue };
        let envelope: Envelope = serde_json::from_str(&json).unwrap_or_default();
        // The envelope is acknowledged first, because after 3 s Slack shows the user an error.
        if let Some(id) = envelope.envelope_id {
            timeout(QUIET, socket.send(Message::text(json!({"envelope_id": id}).to_string()))).await??;
        }
        match envelope.r#type {
            Kind::Hello => info!("connected to Slack"),
            Kind::Disconnect => return Ok(()),
            Kind::Interactive => {
                let (Ok(press), Ok(permit)) = (serde_json::from_value(envelope.payload), PRESSES.try_acquire()) else {
                    continue;
                };
                let this = this.clone();
                tokio::spawn(async move {
                    (
                        buttons::answer(press, &this.client, &this.cache, &this.pods, &this.policy.load_full()).await,
                        drop(permit),
                    )
                });
            }
            Kind::Other => {}
        }
    }
}
