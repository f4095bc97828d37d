//! The cache's HTTP interface: three calls of Paddock's own, and the part of Azure's blob protocol that clients use.

use std::{io, ops::Range, sync::Arc};

use axum::{
    Json, Router,
    body::{Body, to_bytes},
    extract::{DefaultBodyLimit, FromRequestParts, Path, Query, State},
    response::{IntoResponse, Response},
    routing::{get, post},
};
use chrono::TimeDelta;
use futures::{StreamExt, TryStreamExt};
use http::{
    HeaderMap, StatusCode,
    header::{AUTHORIZATION, CONTENT_LENGTH, CONTENT_RANGE, RANGE},
    request::Parts,
};
use paddock_core::cache::Grant;
use paddock_protocol::cache::{self as calls, Begun, EntryName, Finish, Hit, Lookup};
use paddock_runtime::{
    Signer,
    shares::{Place, Shares},
    store_credentials::grant_signer,
};
use serde::{Deserialize, Serialize};
use tokio_util::io::StreamReader;

use super::{blocks, entries::Cache, error::Failure};

const MAX_CALL: usize = 32 << 10;
/// This is enough for 10 GiB in BuildKit's blocks of 1 MiB.
const MAX_BLOCK_LIST: usize = 1 << 20;
/// Azure allows 64 bytes, in Base64.
const LONGEST_BLOCK_NAME: usize = 88;
/// Each transfer has buffers of up to 1 MiB.
const MOST_TRANSFERS: usize = 256;
const URL_LIFETIME: TimeDelta = TimeDelta::hours(1);

struct Served {
    cache: Arc<Cache>,
    grants: Signer,
    urls: Signer,
    transfers: Arc<Shares<String>>,
}

/// What a signed URL allows.
#[derive(PartialEq, Serialize, Deserialize)]
struct Transfer {
    entry: String,
    pod: String,
    direction: Direction,
}

#[derive(PartialEq, Serialize, Deserialize)]
enum Direction {
    Upload,
    Download,
}

#[derive(Deserialize)]
struct BlobQuery {
    /// GitHub's client masks a parameter of this name in the job's log.
    #[serde(default)]
    sig: String,
    comp: Option<String>,
    blockid: Option<String>,
}

#[derive(Deserialize)]
struct BlockList {
    #[serde(default, rename = "$value")]
    blocks: Vec<ListedBlock>,
}

#[derive(Deserialize)]
enum ListedBlock {
    #[serde(alias = "Uncommitted")]
    Latest(String),
}

struct Granted(Grant);

/// `token` is the secret that the store shares with the controller.
pub fn routes(cache: Arc<Cache>, token: &str) -> Router {
    let (grants, urls) = (grant_signer(token), Signer::new(token, "urls"));
    Router::new()
        .route(calls::LOOK_UP, post(look_up))
        .route(calls::BEGIN, post(begin))
        .route(calls::FINISH, post(finish))
        .route(&format!("{}{{id}}", calls::BLOBS), get(download).put(upload))
        .layer(DefaultBodyLimit::max(MAX_CALL))
        .with_state(Arc::new(Served { cache, grants, urls, transfers: Shares::new(MOST_TRANSFERS) }))
}

impl FromRequestParts<Arc<Served>> for Granted {
    type Rejection = Failure;

    async fn from_request_parts(head: &mut Parts, it: &Arc<Served>) -> Result<Self, Failure> {
        let token = head.headers.get(AUTHORIZATION).and_then(|value| value.to_str().ok()?.strip_prefix("Bearer "));
        token.and_then(|token| it.grants.verify(token, it.cache.clock.now())).map(Self).ok_or(Failure::Unauthorized)
    }
}

impl Served {
    fn signed_path(&self, entry: &str, grant: &Grant, direction: Direction) -> String {
        let transfer = Transfer { entry: entry.into(), pod: grant.pod.clone(), direction };
        format!("{}{entry}?sig={}", calls::BLOBS, self.urls.sign(&transfer, self.cache.clock.now() + URL_LIFETIME))
    }

    /// A URL works only together with a grant of the pod that it was signed for.
    fn admit(&self, entry: &str, grant: &Grant, direction: Direction, sig: &str) -> Result<Place<String>, Failure> {
        let asked = Transfer { entry: entry.into(), pod: grant.pod.clone(), direction };
        self.urls
            .verify(sig, self.cache.clock.now())
            .filter(|it: &Transfer| *it == asked)
            .ok_or(Failure::Unauthorized)?;
        self.transfers.try_take(&grant.namespace).ok_or(Failure::Busy)
    }
}

type Shared = State<Arc<Served>>;

async fn look_up(
    State(it): Shared,
    Granted(grant): Granted,
    Json(lookup): Json<Lookup>,
) -> Result<Json<Option<Hit>>, Failure> {
    let found = it.cache.look_up(&grant, &lookup).await?;
    Ok(Json(found.map(|(id, key)| Hit { key, path: it.signed_path(&id, &grant, Direction::Download) })))
}

async fn begin(
    State(it): Shared,
    Granted(grant): Granted,
    Json(name): Json<EntryName>,
) -> Result<Json<Begun>, Failure> {
    let Some(git_ref) = &grant.writes else { return Ok(Json(Begun::ReadOnly)) };
    let id = it.cache.begin(&grant, git_ref, &name).await?;
    Ok(Json(id.map_or(Begun::Taken, |id| Begun::Upload { path: it.signed_path(&id, &grant, Direction::Upload), id })))
}

async fn finish(State(it): Shared, Granted(grant): Granted, Json(finish): Json<Finish>) -> Result<Json<()>, Failure> {
    it.cache.finish(&grant, &finish).await.map(Json)
}

async fn upload(
    State(it): Shared,
    Granted(grant): Granted,
    Path(id): Path<String>,
    Query(query): Query<BlobQuery>,
    body: Body,
) -> Result<StatusCode, Failure> {
    let _place = it.admit(&id, &grant, Direction::Upload, &query.sig)?;
    match (query.comp.as_deref(), query.blockid.as_deref()) {
        (None, name @ None) | (Some("block"), name @ Some(_))
            if name.is_none_or(|it| it.len() <= LONGEST_BLOCK_NAME) =>
        {
            let bytes = StreamReader::new(body.into_data_stream().map_err(io::Error::other));
            it.cache.write(&grant, &id, name, bytes).await?;
        }
        (Some("blocklist"), None) => {
            let xml = to_bytes(body, MAX_BLOCK_LIST).await.ok();
            let names = xml.and_then(|xml| block_names(&xml));
            it.cache
                .set_order(&id, &names.ok_or(Failure::Malformed("the list of blocks cannot be read".into()))?)
                .await?;
        }
        _ => return Err(Failure::Malformed("send a whole blob, a block, or a list of blocks".into())),
    }
    Ok(StatusCode::CREATED)
}

fn block_names(xml: &[u8]) -> Option<Vec<String>> {
    let list: BlockList = quick_xml::de::from_reader(xml).ok()?;
    Some(list.blocks.into_iter().map(|ListedBlock::Latest(name)| name).collect())
}

async fn download(
    State(it): Shared,
    Granted(grant): Granted,
    Path(id): Path<String>,
    Query(query): Query<BlobQuery>,
    headers: HeaderMap,
) -> Result<Response, Failure> {
    let place = it.admit(&id, &grant, Direction::Download, &query.sig)?;
    let blocks = it.cache.blocks(&id).await?;
    let size = blocks::size(&blocks);
    let part = headers.get(RANGE).map(|value| value.to_str().ok().and_then(|text| byte_range(text, size)));
    let part = part.map(|part| part.ok_or(Failure::OutsideEntry)).transpose()?;
    let range = part.clone().unwrap_or(0..size);
    let length = [(CONTENT_LENGTH, range.end - range.start)];
    let bytes = it.cache.clone().read(id, blocks, range).inspect(move |_| _ = &place);
    let status = if part.is_some() { StatusCode::PARTIAL_CONTENT } else { StatusCode::OK };
    let part = part.map(|it| [(CONTENT_RANGE, format!("bytes {}-{}/{size}", it.start, it.end - 1))]);
    Ok((status, length, part, Body::from_stream(bytes)).into_response())
}

/// Azure knows only `bytes=FIRST-` and `bytes=FIRST-LAST`.
fn byte_range(header: &str, size: u64) -> Option<Range<u64>> {
    let (first, last) = header.strip_prefix("bytes=")?.split_once('-')?;
    let end = if last.is_empty() { size } else { last.parse::<u64>().ok()?.saturating_add(1).min(size) };
    Some(first.parse().ok()?..end).filter(|range| !range.is_empty())
}

#[cfg(test)]
mod tests {
    use paddock_api::{GithubUrl, PoolKey};
    use paddock_core::cache::JobClaims;

    use super::{blocks::Block, *};

    /// An input is a list of blocks, a range, or the claims of a job's token.
    #[test]
    fn fuzz_cache_bodies() {
        let blocks = [0, 5, 9 << 20, 0, 1].map(|bytes| Block { id: String::new(), bytes });
        let github: GithubUrl = "https://github.com".parse().unwrap();
        fuzz::each_input("cache_bodies", |bytes| {
            let range = byte_range(String::from_utf8_lossy(bytes).trim(), blocks::size(&blocks)).inspect(|range| {
                let pieces = blocks::pieces(blocks.to_vec(), range.clone());
                assert_eq!(pieces.map(|it| it.range.end - it.range.start).sum::<u64>(), range.end - range.start);
            });
            let claims = serde_json::from_slice::<JobClaims>(bytes).ok();
            let grant =
                claims.and_then(|it| Grant::for_job(&it, &github, "acme/app", PoolKey::new("ci", "build"), "uid"));
            assert!(serde_json::to_vec(&grant).unwrap().len() <= bytes.len() + 1024, "a grant goes into a header");
            block_names(bytes).is_some() || range.is_some() || grant.is_some()
        });
    }
}
