//! Streams blobs between a job and the store, and gives up on a store that has stopped.

use std::{io, ops::Range, sync::Arc, time::Duration};

use axum::{
    Router,
    body::{Body, BodyDataStream, Bytes},
    extract::{Path, State},
    response::{IntoResponse, Response},
    routing::get,
};
use futures::{SinkExt, StreamExt, channel::mpsc, stream};
use http::{HeaderMap, Method, StatusCode, Uri, header::RANGE};
use paddock_protocol::cache::{BLOBS, CacheUse};
use tokio::time::{Instant, sleep, timeout};

use super::{
    relay::Relay,
    store::{CALL_TIMEOUT, accepted, no_answer},
};

/// The store's slowest step is a write to a bucket, which it gives 20 s.
const STALL: Duration = Duration::from_secs(25);
const TIME_TO_RESUME: Duration = Duration::from_mins(1);
const BETWEEN_ATTEMPTS: Duration = Duration::from_millis(500);
const TOO_SLOW: &str = "the store is too slow";
/// Azure's client for Go dereferences the first of these without a check.
const AZURE_HEADERS: [(&str, &str); 2] = [("x-ms-request-id", "paddock"), ("etag", "\"0\"")];

pub fn routes(relay: Arc<Relay>) -> Router {
    Router::new().route(&format!("{}{BLOBS}{{id}}", relay.blob_prefix), get(download).put(upload)).with_state(relay)
}

async fn to_store(relay: &Relay, method: Method, uri: &Uri) -> Result<reqwest::RequestBuilder, String> {
    let path = uri.path_and_query().and_then(|all| all.as_str().strip_prefix(&relay.blob_prefix)).unwrap_or_default();
    let github = relay.github().ok_or("the job has not begun")?;
    relay.store.request(&github.step.token, method, path).await
}

async fn download(State(relay): State<Arc<Relay>>, uri: Uri, headers: HeaderMap) -> Response {
    let range = headers.get("x-ms-range").or(headers.get(RANGE)).and_then(|range| range.to_str().ok());
    match open(&relay, &uri, range).await {
        Ok(response) => {
            let (status, headers) = (response.status(), response.headers().clone());
            let first =
                range.and_then(|range| range.strip_prefix("bytes=")?.split('-').next()?.parse().ok()).unwrap_or(0);
            let left = first..first + response.content_length().unwrap_or_default();
            let chunks = stream::try_unfold(Download { relay, uri, response, left }, Download::next);
            (status, headers, AZURE_HEADERS, Body::from_stream(chunks)).into_response()
        }
        Err((status, why)) => {
            relay.note_failure(&why);
            // GitHub's client would take a body for the archive.
            status.into_response()
        }
    }
}

/// The error has the status for the client. BuildKit repeats a call after 503, and asks for a new URL after 403.
async fn open(relay: &Relay, uri: &Uri, range: Option<&str>) -> Result<reqwest::Response, (StatusCode, String)> {
    let unavailable = |why: String| (StatusCode::SERVICE_UNAVAILABLE, why);
    let request = to_store(relay, Method::GET, uri).await.map_err(unavailable)?;
    let request = range.into_iter().fold(request, |request, range| request.header(RANGE, range));
    let sent = timeout(CALL_TIMEOUT, request.send()).await.map_err(|_| unavailable(TOO_SLOW.into()))?;
    let status = match sent.as_ref().map(reqwest::Response::status) {
        Ok(StatusCode::UNAUTHORIZED) => StatusCode::FORBIDDEN,
        other => other.unwrap_or(StatusCode::SERVICE_UNAVAILABLE),
    };
    accepted(sent).await.map_err(|why| (status, why))
}

/// A download that goes on where it was after the store has restarted, because BuildKit cannot turn it into a miss.
/// GitHub's client gives up by itself after five silent seconds.
struct Download {
    relay: Arc<Relay>,
    uri: Uri,
    response: reqwest::Response,
    left: Range<u64>,
}

impl Download {
    async fn next(mut self) -> io::Result<Option<(Bytes, Self)>> {
        let give_up_at = Instant::now() + TIME_TO_RESUME;
        while !self.left.is_empty() {
            let why = match timeout(STALL, self.response.chunk()).await {
                Ok(Ok(Some(chunk))) => {
                    self.left.start += chunk.len() as u64;
                    self.relay.count(CacheUse { restored_bytes: chunk.len() as u64, ..CacheUse::default() });
                    return Ok(Some((chunk, self)));
                }
                Ok(Err(error)) => no_answer(&error),
                Ok(Ok(None)) | Err(_) => TOO_SLOW.into(),
            };
            self.relay.note_failure(&why);
            self.response = self.resume(give_up_at).await.ok_or_else(|| io::Error::other(why))?;
        }
        Ok(None)
    }

    async fn resume(&self, give_up_at: Instant) -> Option<reqwest::Response> {
        let range = format!("bytes={}-{}", self.left.start, self.left.end - 1);
        while Instant::now() < give_up_at {
            sleep(BETWEEN_ATTEMPTS).await;
            match open(&self.relay, &self.uri, Some(&range)).await {
                Err((status, _)) if status.is_server_error() => {}
                outcome => return outcome.ok(),
            }
        }
        None
    }
}

/// The client is told of a failure only when it finishes the save. Until then it would repeat each block, for minutes.
async fn upload(State(relay): State<Arc<Relay>>, Path(id): Path<String>, uri: Uri, body: Body) -> Response {
    let Some(has_failed) = relay.saves.lock().with_id(&id).map(|save| save.failure.is_some()) else {
        return StatusCode::NOT_FOUND.into_response();
    };
    let mut body = body.into_data_stream();
    if !has_failed && let Err(why) = pass_on(&relay, &uri, &mut body).await {
        relay.saves.lock().with_id(&id).map(|save| save.failure.get_or_insert(why));
    }
    while let Some(Ok(_)) = body.next().await {}
    (StatusCode::CREATED, AZURE_HEADERS).into_response()
}

async fn pass_on(relay: &Relay, uri: &Uri, body: &mut BodyDataStream) -> Result<(), String> {
    let (mut sender, receiver) = mpsc::channel(1);
    let request = to_store(relay, Method::PUT, uri).await?.body(reqwest::Body::wrap_stream(receiver));
    let pump = async move {
        while let Some(chunk) = body.next().await {
            match timeout(STALL, sender.send(chunk)).await {
                Ok(Ok(())) => {}
                // The request has ended, and its answer says why.
                Ok(Err(_)) => break,
                Err(_) => return,
            }
        }
        drop(sender);
        sleep(STALL).await;
    };
    tokio::select! {
        sent = request.send() => accepted(sent).await.map(drop),
        () = pump => Err(TOO_SLOW.into()),
    }
}
