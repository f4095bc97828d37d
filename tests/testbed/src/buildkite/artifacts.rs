//! A build's artifacts, and the store that agents send them to.

use axum::body::Bytes;
use http::StatusCode;
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::{
    error,
    world::{Build, World},
};
use crate::github::wire::{Handled, Reply, Request};

pub const STORE: &str = "/buildkite/artifacts/";

pub struct Artifact {
    /// This is what the agent said of it, such as its path and its checksums.
    fields: Map<String, Value>,
    content: Option<Bytes>,
    is_finished: bool,
}

#[derive(Deserialize)]
struct Batch {
    artifacts: Vec<Map<String, Value>>,
}

/// A search finds an artifact only by its whole path.
pub fn serve(build: &mut Build, index: usize, request: &Request, route: &[&str]) -> Handled {
    match (request.method.as_str(), route) {
        ("POST", []) => {
            let (first, new) = (build.artifacts.len(), request.json::<Batch>()?.artifacts);
            build.artifacts.extend(new.into_iter().map(|fields| Artifact {
                fields,
                content: None,
                is_finished: false,
            }));
            let ids: Vec<String> = (first..build.artifacts.len()).map(|id| id.to_string()).collect();
            let action = json!({"url": request.origin, "method": "POST", "path": format!("{STORE}{index}"), "file_input": "file"});
            let instructions = json!({"data": {"key": "${artifact:path}"}, "action": action});
            Ok(Reply::json(
                201,
                json!({"id": first.to_string(), "artifact_ids": ids, "upload_instructions": instructions}),
            ))
        }
        ("PUT", []) => {
            for update in request.json::<Batch>()?.artifacts {
                let id = update.get("id").and_then(|id| id.as_str()?.parse::<usize>().ok());
                let artifact =
                    id.and_then(|id| build.artifacts.get_mut(id)).ok_or_else(|| error(404, "No artifact found"))?;
                artifact.is_finished = artifact.content.is_some() && update.get("state") == Some(&json!("finished"));
            }
            Ok(Reply::json(200, json!({})))
        }
        ("GET", ["search"]) => {
            let found = build
                .artifacts
                .iter()
                .enumerate()
                .filter(|(_, it)| it.is_finished && it.has_path(request.query.get("query")));
            let described = |(id, artifact): (usize, &Artifact)| {
                let mut fields = json!(artifact.fields);
                (fields["id"], fields["url"]) =
                    (id.to_string().into(), format!("{}{STORE}{index}/{id}", request.origin).into());
                fields
            };
            Ok(Reply::json(200, found.map(described).collect()))
        }
        _ => Err(error(404, "Not Found")),
    }
}

impl Artifact {
    fn has_path(&self, path: Option<&String>) -> bool {
        self.fields.get("path") == Some(&json!(path))
    }
}

pub async fn serve_store(world: &Mutex<World>, request: Request) -> Result<Bytes, StatusCode> {
    let numbers: Option<Vec<usize>> =
        request.path[STORE.len()..].split('/').map(|number| number.parse().ok()).collect();
    let found = match (request.method.as_str(), numbers.as_deref()) {
        ("GET", Some([build, id])) => {
            world.lock().builds.get(*build).and_then(|it| it.artifacts.get(*id)?.content.clone())
        }
        ("POST", Some([build])) => {
            let (path, content) = read_form(&request).await.ok_or(StatusCode::BAD_REQUEST)?;
            let mut world = world.lock();
            let artifact = world
                .builds
                .get_mut(*build)
                .and_then(|it| it.artifacts.iter_mut().rfind(|it| it.has_path(Some(&path))));
            artifact.map(|artifact| artifact.content = Some(content)).map(|()| Bytes::new())
        }
        _ => None,
    };
    found.ok_or(StatusCode::NOT_FOUND)
}

/// As at S3, the key must come before the file.
async fn read_form(request: &Request) -> Option<(String, Bytes)> {
    let body = futures::stream::iter([std::io::Result::Ok(request.body.clone())]);
    let mut form = multer::Multipart::new(body, multer::parse_boundary(request.header("content-type")?).ok()?);
    let path = form.next_field().await.ok()?.filter(|it| it.name() == Some("key"))?.text().await.ok()?;
    Some((path, form.next_field().await.ok()?.filter(|it| it.name() == Some("file"))?.bytes().await.ok()?))
}
