//! The Web API's methods. As at Slack, a refusal is a 200 with `ok: false`.

use axum::{
    Json,
    extract::{Path, State},
    response::{IntoResponse, Response},
};
use http::{HeaderMap, StatusCode};
use serde_json::{Value, json};

use super::{Slack, Workspace, blocks};
use crate::control::{SlackFault, SlackMessage};

const BOT_TOKEN: &str = "xoxb-testbed";
const APP_TOKEN: &str = "xapp-testbed";

type Answer = Result<Value, &'static str>;

pub fn channel_id(name: &str) -> String {
    name.bytes().fold("C".into(), |id, byte| format!("{id}{byte:02X}"))
}

pub async fn call(
    State(slack): State<Slack>,
    Path(method): Path<String>,
    headers: HeaderMap,
    body: String,
) -> Response {
    let header = |name| headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default();
    // Without the header, Slack takes the body for a form.
    let arguments =
        serde_json::from_str::<Value>(&body).ok().filter(|_| header("content-type").starts_with("application/json"));
    let (arguments, workspace) = (arguments.unwrap_or_default(), &mut *slack.0.lock());
    let channel = workspace.channel(arguments["channel"].as_str().unwrap_or_default());
    let fault = workspace.faults.get(&channel).copied();
    fault.inspect(|_| workspace.refusals.entry(channel.clone()).or_default().push(crate::now()));
    let answer = match (fault, method.as_str(), header("authorization").strip_prefix("Bearer ")) {
        (Some(SlackFault::Outage), ..) => {
            return (StatusCode::SERVICE_UNAVAILABLE, "<html>Server Error</html>").into_response();
        }
        (Some(SlackFault::RateLimit), ..) => {
            let body = Json(json!({"ok": false, "error": "ratelimited"}));
            return (StatusCode::TOO_MANY_REQUESTS, [("retry-after", "2")], body).into_response();
        }
        (Some(SlackFault::InternalError), ..) => Err("internal_error"),
        (_, _, None) => Err("not_authed"),
        (_, "apps.connections.open", Some(APP_TOKEN)) => {
            Ok(json!({"url": format!("ws://{}/slack/link?ticket={}", header("host"), workspace.sockets.new_ticket())}))
        }
        (_, "apps.connections.open", Some(BOT_TOKEN)) | (_, _, Some(APP_TOKEN)) => Err("not_allowed_token_type"),
        (_, _, Some(token)) if token != BOT_TOKEN => Err("invalid_auth"),
        _ if channel.is_empty() || channel.starts_with("no-") => Err("channel_not_found"),
        (_, "chat.postMessage", _) => workspace.post(channel, &arguments, None),
        (_, "chat.postEphemeral", _) => match arguments["user"].as_str() {
            Some(user) => workspace.post(channel, &arguments, Some(user.into())),
            None => Err("user_not_found"),
        },
        (_, "chat.update", _) => workspace.update(&arguments),
        _ => Err("unknown_method"),
    };
    let (ok, mut body) = (answer.is_ok(), answer.unwrap_or_else(|error| json!({"error": error})));
    body["ok"] = ok.into();
    Json(body).into_response()
}

impl Workspace {
    /// The name of the channel that `given` names or is the id of.
    fn channel(&self, given: &str) -> String {
        let by_id = self.messages.iter().map(|message| message.channel.as_str()).find(|name| channel_id(name) == given);
        by_id.unwrap_or(given.trim_start_matches('#')).into()
    }

    fn post(&mut self, channel: String, arguments: &Value, only_for: Option<String>) -> Answer {
        let (text, blocks, markup) = blocks::read(arguments)?;
        let (at, id) = (crate::now(), channel_id(&channel));
        let ts = format!("{}.{:06}", at.timestamp(), self.messages.len());
        self.first_blocks.insert(ts.clone(), blocks.clone());
        self.messages.push(SlackMessage { channel, ts: ts.clone(), at, text, blocks, only_for, edits: 0, markup });
        Ok(json!({"channel": id, "ts": ts}))
    }

    /// This method takes no channel's name.
    fn update(&mut self, arguments: &Value) -> Answer {
        let message =
            self.messages.iter_mut().find(|message| message.ts == arguments["ts"]).ok_or("message_not_found")?;
        if arguments["channel"] != channel_id(&message.channel) {
            return Err("channel_not_found");
        }
        (message.text, message.blocks, message.markup) = blocks::read(arguments)?;
        message.edits += 1;
        Ok(json!({"channel": arguments["channel"], "ts": message.ts}))
    }
}
