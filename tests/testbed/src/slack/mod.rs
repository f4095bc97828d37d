//! A strict stand-in for Slack: the `chat` methods ([`web`]) and Socket Mode ([`socket`]). Every
//! channel exists, and has the app in it, unless its name starts with `no-`.
//!
//! It also takes Paddock's signed notifications, at `/hooks`.

mod blocks;
mod socket;
mod web;

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use axum::{
    Router,
    extract::State,
    routing::{get, post},
};
use chrono::{DateTime, Utc};
use http::{HeaderMap, StatusCode};
use parking_lot::Mutex;
use serde_json::Value;

use crate::control::{self, Notification, SlackFault, SlackMessage, SlackOrder};

#[derive(Clone, Default)]
pub struct Slack(Arc<Mutex<Workspace>>);

#[derive(Default)]
struct Workspace {
    messages: Vec<SlackMessage>,
    /// By `ts`. Somebody's screen can still show them.
    first_blocks: HashMap<String, Value>,
    faults: HashMap<String, SlackFault>,
    refusals: BTreeMap<String, Vec<DateTime<Utc>>>,
    notifications: Vec<Notification>,
    sockets: socket::Sockets,
}

impl Slack {
    pub fn routes(&self) -> Router {
        let routes =
            Router::new().route("/slack/api/{method}", post(web::call)).route("/slack/link", get(socket::open));
        routes.route("/hooks/audit", post(receive)).with_state(self.clone())
    }

    pub async fn obey(&self, order: SlackOrder) -> anyhow::Result<()> {
        match order {
            SlackOrder::Misbehave { towards, fault: Some(fault) } => drop(self.0.lock().faults.insert(towards, fault)),
            SlackOrder::Misbehave { towards, fault: None } => drop(self.0.lock().faults.remove(&towards)),
            SlackOrder::Press { ts, button } => socket::press(self, &ts, &button).await?,
            SlackOrder::HangUp { politely } => self.0.lock().sockets.hang_up(politely),
        }
        Ok(())
    }

    pub fn add_to(&self, state: control::State) -> control::State {
        let workspace = self.0.lock();
        let (slack, notifications) = (workspace.messages.clone(), workspace.notifications.clone());
        control::State { slack, notifications, slack_refusals: workspace.refusals.clone(), ..state }
    }
}

/// A fault towards a namespace's name fails its notifications.
async fn receive(State(slack): State<Slack>, headers: HeaderMap, body: String) -> StatusCode {
    let (mut workspace, document) = (slack.0.lock(), serde_json::from_str::<Value>(&body).unwrap_or_default());
    if document["namespace"].as_str().is_some_and(|namespace| workspace.faults.contains_key(namespace)) {
        return StatusCode::SERVICE_UNAVAILABLE;
    }
    let signature =
        headers.get("x-paddock-signature-256").and_then(|value| value.to_str().ok()).unwrap_or_default().into();
    workspace.notifications.push(Notification { signature, body });
    StatusCode::NO_CONTENT
}
