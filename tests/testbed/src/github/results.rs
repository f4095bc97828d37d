//! What a job's actions call: the artifact service, and a cache that matches whole keys and takes 16 MiB an entry.

use std::collections::BTreeMap;

use axum::{
    body::Bytes,
    response::{IntoResponse, Response},
};
use http::StatusCode;
use serde_json::{Value, json};

use super::{
    wire::{Handled, Reply, Request},
    world::{Work, World},
};

const BLOBS: &str = "/blobs/cache/";

/// Entries by repository, ref, version and key. Each has the id of its blob.
#[derive(Default)]
pub struct Cache {
    entries: BTreeMap<[String; 4], u64>,
    blobs: BTreeMap<u64, Bytes>,
}

pub fn serve(world: &mut World, request: &Request) -> Option<Response> {
    if let Some(id) = request.path.strip_prefix(BLOBS).and_then(|id| id.parse().ok()) {
        if request.method != "PUT" {
            return Some(world.cache.blobs.get(&id).cloned().ok_or(StatusCode::NOT_FOUND).into_response());
        }
        world.cache.blobs.insert(id, request.body.clone());
        return Some((StatusCode::CREATED, [("x-ms-request-id", "testbed")]).into_response());
    }
    let method = request.path.strip_prefix("/twirp/github.actions.results.api.v1.")?;
    Some(call(world, request, method).unwrap_or_else(|refusal| refusal).send(crate::now()))
}

fn call(world: &mut World, request: &Request, method: &str) -> Handled {
    let (id, token) = (world.new_id(), request.authorization().map(|(_, token)| token));
    let running =
        world.runners.values().filter_map(|it| if let Work::Running { job } = it.work { Some(job) } else { None });
    let job = running
        .into_iter()
        .find(|job| token.is_some() && world.jobs.get(job).and_then(|it| it.token.as_deref()) == token);
    let job = job.and_then(|job| world.jobs.get_mut(&job));
    let job = job.ok_or_else(|| Reply::json(401, json!({"code": "unauthenticated", "msg": "invalid auth token"})))?;
    job.view.results_calls.push(method.into());
    let body: Value = request.json()?;
    let [version, key] = ["version", "key"].map(|field| body[field].as_str().unwrap_or_default().to_owned());
    let name = [job.repository.0.clone(), job.origin.git_ref.clone(), version, key];
    let url = |id: &u64| format!("{}{BLOBS}{id}", request.web());
    let Cache { entries, blobs } = &mut world.cache;
    let answer = match method {
        "ArtifactService/ListArtifacts" => json!({"artifacts": []}),
        "CacheService/CreateCacheEntry" => {
            json!({"ok": true, "signed_upload_url": url(entries.entry(name).or_insert(id))})
        }
        "CacheService/FinalizeCacheEntryUpload" => {
            json!({"ok": entries.contains_key(&name), "entry_id": id.to_string()})
        }
        "CacheService/GetCacheEntryDownloadURL" => match entries.get(&name).filter(|id| blobs.contains_key(id)) {
            Some(id) => json!({"ok": true, "signed_download_url": url(id), "matched_key": name[3]}),
            None => json!({"ok": false, "signed_download_url": "", "matched_key": ""}),
        },
        _ => return Err(Reply::json(404, json!({"code": "bad_route", "msg": "no handler for path"}))),
    };
    Ok(Reply::json(200, answer))
}
