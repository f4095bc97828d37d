//! Answers the three calls of GitHub's cache service. A call that the store cannot serve goes to GitHub, as all others do.

use std::{sync::Arc, time::Duration};

use axum::{
    Json, Router,
    body::{Bytes, to_bytes},
    extract::{Request, State},
    response::{IntoResponse, Response},
    routing::post,
};
use http::{
    StatusCode,
    header::{ACCEPT_ENCODING, CONTENT_TYPE, USER_AGENT},
    request::Parts,
};
use paddock_protocol::cache::{self as calls, Begun, CacheUse, EntryName, Finish, Hit, Lookup};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    github::{Github, resolves_proxies},
    relay::{Relay, has_bearer},
    saves::Save,
    wrapper::{STEP_ROUTE, Step},
};

const SERVICE: &str = "/twirp/github.actions.results.api.v1.CacheService/";
/// A step's introduction has up to 1 MiB of private CAs, beside the image's.
const MAX_BODY: usize = 4 << 20;
/// GitHub's client waits for three minutes.
const FORWARD_TIMEOUT: Duration = Duration::from_mins(3);
const SECOND_LOOKUP_TIMEOUT: Duration = Duration::from_secs(5);

/// The fields of all three requests. Protobuf's JSON allows each name in two forms, and a size as a number or a string.
#[derive(Deserialize)]
struct Call {
    #[serde(flatten)]
    name: EntryName,
    #[serde(default, alias = "restoreKeys")]
    restore_keys: Option<Vec<String>>,
    #[serde(default, alias = "sizeBytes")]
    size_bytes: Value,
}

pub fn routes(relay: Arc<Relay>) -> Router {
    Router::new().route(STEP_ROUTE, post(introduce_step)).fallback(serve).with_state(relay)
}

/// The body is read only once the caller is known.
async fn introduce_step(State(relay): State<Arc<Relay>>, request: Request) -> Result<(), StatusCode> {
    has_bearer(request.headers(), &relay.wrapper.secret).then_some(()).ok_or(StatusCode::UNAUTHORIZED)?;
    let body = to_bytes(request.into_body(), MAX_BODY).await.map_err(|_| StatusCode::PAYLOAD_TOO_LARGE)?;
    let step: Step = serde_json::from_slice(&body).map_err(|_| StatusCode::BAD_REQUEST)?;
    resolves_proxies(&step.network).await.then(|| relay.begin_step(step)).ok_or(StatusCode::BAD_GATEWAY)
}

async fn serve(State(relay): State<Arc<Relay>>, request: Request) -> Response {
    let (head, body) = request.into_parts();
    let Some(github) = relay.github().filter(|it| has_bearer(&head.headers, &it.step.token)) else {
        return error(StatusCode::UNAUTHORIZED, "unauthenticated", "only this pod's job may call this address");
    };
    let Ok(body) = to_bytes(body, MAX_BODY).await else {
        return error(StatusCode::BAD_REQUEST, "malformed", "the request is over 4 MiB, or was cut short");
    };
    let exchange = Exchange { relay: &relay, github: &github, head: &head, body: &body };
    match exchange.serve_from_store().await {
        Ok(Some(response)) => return response,
        Ok(None) => {}
        Err(why) => relay.note_failure(&why),
    }
    github.forward(&head, body, FORWARD_TIMEOUT).await.unwrap_or_else(|failure| {
        error(StatusCode::BAD_GATEWAY, "unavailable", &format!("GitHub does not answer: {}", failure.root_cause()))
    })
}

fn error(status: StatusCode, code: &str, message: &str) -> Response {
    (status, Json(json!({"code": code, "msg": message}))).into_response()
}

struct Exchange<'a> {
    relay: &'a Relay,
    github: &'a Github,
    head: &'a Parts,
    body: &'a Bytes,
}

impl Exchange<'_> {
    /// Returns `None` for a call that is not the store's to answer.
    async fn serve_from_store(&self) -> Result<Option<Response>, String> {
        let method = self.head.uri.path().strip_prefix(SERVICE).filter(|_| self.has(CONTENT_TYPE, "application/json"));
        Ok(match method.and_then(|method| Some((method, serde_json::from_slice(self.body).ok()?))) {
            Some(("GetCacheEntryDownloadURL", call)) => Some(self.look_up(call).await?),
            Some(("CreateCacheEntry", call)) => Some(self.begin(call).await?),
            Some(("FinalizeCacheEntryUpload", call)) => self.finish(call).await,
            _ => None,
        })
    }

    fn has(&self, header: http::HeaderName, beginning: &str) -> bool {
        self.head.headers.get(header).is_some_and(|value| value.as_bytes().starts_with(beginning.as_bytes()))
    }

    async fn look_up(&self, Call { name, restore_keys, .. }: Call) -> Result<Response, String> {
        let others = restore_keys.into_iter().flatten().filter(|key| *key != name.key && !key.is_empty());
        let lookup = Lookup { keys: [name.key.clone()].into_iter().chain(others).collect(), version: name.version };
        let found: Option<Hit> = self.relay.store.call(&self.github.step.token, calls::LOOK_UP, &lookup).await?;
        // GitHub has what its hosted runners have saved, and what was saved while the store was away.
        let is_exact = found.as_ref().is_some_and(|hit| hit.key == name.key);
        let theirs = if is_exact { None } else { self.look_up_at_github().await };
        let has_the_key = |answer: &Value| answer["matched_key"] == name.key || answer["matchedKey"] == name.key;
        let ours = found.filter(|_| !theirs.as_ref().is_some_and(has_the_key));
        self.relay.count(CacheUse {
            hits: ours.is_some().into(),
            misses: ours.is_none().into(),
            ..CacheUse::default()
        });
        let answer = |Hit { key, path }| json!({"ok": true, "signed_download_url": self.relay.blob_url(&path), "matched_key": key});
        Ok(Json(ours.map(answer).or(theirs).unwrap_or(json!({"ok": false}))).into_response())
    }

    async fn look_up_at_github(&self) -> Option<Value> {
        let mut head = self.head.clone();
        head.headers.remove(ACCEPT_ENCODING);
        let response = self.github.forward(&head, self.body.clone(), SECOND_LOOKUP_TIMEOUT).await.ok();
        let body = to_bytes(response.filter(|it| it.status().is_success())?.into_body(), MAX_BODY).await.ok()?;
        serde_json::from_slice(&body).ok()
    }

    async fn begin(&self, Call { name, .. }: Call) -> Result<Response, String> {
        if self.relay.saves.lock().is_full() {
            return Err("the job has too many saves under way".into());
        }
        Ok(match self.relay.store.call(&self.github.step.token, calls::BEGIN, &name).await? {
            Begun::Upload { id, path } => {
                self.relay.saves.lock().begin(name, id);
                Json(json!({"ok": true, "signed_upload_url": self.relay.blob_url(&path)})).into_response()
            }
            Begun::Taken => error(
                StatusCode::CONFLICT,
                "already_exists",
                "cache entry with the same key, version, and scope already exists",
            ),
            // The client knows the beginning of this message.
            Begun::ReadOnly => {
                Json(json!({"ok": false, "message": "cache write denied: the job's token has no writable scope"}))
                    .into_response()
            }
        })
    }

    async fn finish(&self, Call { name, size_bytes, .. }: Call) -> Option<Response> {
        let Save { id, failure } = self.relay.saves.lock().end(&name)?;
        let bytes = size_bytes.as_u64().or_else(|| size_bytes.as_str()?.parse().ok()).unwrap_or_default();
        let entry_id = id.get(..12).and_then(|digits| u64::from_str_radix(digits, 16).ok()).unwrap_or_default();
        let outcome = match failure {
            Some(why) => Err(why),
            None => self.relay.store.call(&self.github.step.token, calls::FINISH, &Finish { id, bytes }).await,
        };
        match &outcome {
            Ok(()) => self.relay.count(CacheUse { saved_bytes: bytes, ..CacheUse::default() }),
            Err(why) => self.relay.note_failure(why),
        }
        // GitHub's client only warns of a save that has failed. BuildKit would fail the build, and copes with a later miss.
        let answer = match outcome.err().filter(|_| self.has(USER_AGENT, "@actions/")) {
            Some(why) => json!({"ok": false, "message": format!("Paddock's cache has not saved the entry: {why}")}),
            None => json!({"ok": true, "entry_id": entry_id.to_string()}),
        };
        Some(Json(answer).into_response())
    }
}
