//! Socket Mode. A ticket opens one connection, and each press goes to any one of those that are open.

use std::{
    collections::{HashMap, HashSet},
    time::Duration,
};

use anyhow::{Context, ensure};
use axum::{
    extract::{Request, State},
    response::{IntoResponse, Response},
};
use futures::{SinkExt, StreamExt};
use http::StatusCode;
use hyper_util::rt::TokioIo;
use serde_json::{Value, json};
use tokio::sync::{mpsc, oneshot};
use tokio_tungstenite::{
    WebSocketStream,
    tungstenite::{Message, handshake::server::create_response_with_body, protocol::Role},
};
use uuid::Uuid;

use super::{Slack, web::channel_id};

#[derive(Default)]
pub struct Sockets {
    tickets: HashSet<String>,
    open: Vec<mpsc::UnboundedSender<Value>>,
    unacknowledged: HashMap<String, oneshot::Sender<()>>,
}

impl Sockets {
    pub fn new_ticket(&mut self) -> Uuid {
        let ticket = Uuid::new_v4();
        self.tickets.insert(format!("ticket={ticket}"));
        ticket
    }

    pub fn hang_up(&mut self, politely: bool) {
        for socket in self.open.drain(..).filter(|_| politely) {
            socket.send(json!({"type": "disconnect", "reason": "refresh_requested"})).unwrap_or_default();
        }
    }
}

pub async fn open(State(slack): State<Slack>, mut request: Request) -> Response {
    let has_ticket = slack.0.lock().sockets.tickets.remove(request.uri().query().unwrap_or_default());
    let (true, Ok(response)) = (has_ticket, create_response_with_body(&request, axum::body::Body::empty)) else {
        return StatusCode::BAD_REQUEST.into_response();
    };
    let upgraded = hyper::upgrade::on(&mut request);
    tokio::spawn(async move {
        let mut socket = WebSocketStream::from_raw_socket(TokioIo::new(upgraded.await?), Role::Server, None).await;
        let (sender, mut outgoing) = mpsc::unbounded_channel();
        sender.send(json!({"type": "hello", "num_connections": 1, "connection_info": {"app_id": "A1"}}))?;
        slack.0.lock().sockets.open.push(sender);
        loop {
            tokio::select! {
                next = outgoing.recv() => socket.send(Message::text(next.context("hung up")?.to_string())).await?,
                heard = socket.next() => {
                    let Some(Ok(heard)) = heard else { return anyhow::Ok(()) };
                    let answer: Value = serde_json::from_slice(&heard.into_data()).unwrap_or_default();
                    let waiting = slack.0.lock().sockets.unacknowledged.remove(answer["envelope_id"].as_str().unwrap_or_default());
                    waiting.map(|waiting| waiting.send(()));
                }
            }
        }
    });
    response
}

pub async fn press(slack: &Slack, ts: &str, label: &str) -> anyhow::Result<()> {
    let acknowledged = {
        let workspace = &mut *slack.0.lock();
        let message = workspace.messages.iter().find(|message| message.ts == ts).context("there is no such message")?;
        let blocks = workspace.first_blocks[ts].as_array().into_iter().flatten();
        let mut buttons = blocks.filter_map(|block| block["elements"].as_array()).flatten();
        let button = buttons.find(|button| button["text"]["text"] == label).context("there is no such button")?;
        let channel = channel_id(&message.channel);
        let payload = json!({
            "type": "block_actions", "user": {"id": "U1", "team_id": "T1"}, "team": {"id": "T1"}, "api_app_id": "A1",
            "channel": {"id": channel, "name": message.channel}, "message": {"ts": ts, "text": message.text, "blocks": message.blocks},
            "container": {"type": "message", "message_ts": ts, "channel_id": channel, "is_ephemeral": false}, "actions": [button],
        });
        let (Sockets { open, unacknowledged, .. }, id) = (&mut workspace.sockets, Uuid::new_v4().to_string());
        open.retain(|socket| !socket.is_closed());
        ensure!(!open.is_empty(), "the app is not connected");
        let envelope =
            json!({"type": "interactive", "envelope_id": id, "accepts_response_payload": false, "payload": payload});
        open[fastrand::usize(..open.len())].send(envelope)?;
        let (tell, acknowledged) = oneshot::channel();
        unacknowledged.insert(id, tell);
        acknowledged
    };
    Ok(tokio::time::timeout(Duration::from_secs(3), acknowledged)
        .await
        .context("the app did not acknowledge in 3 s")??)
}
