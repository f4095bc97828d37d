//! Git over HTTP, served by the real `git http-backend` from the cluster's `git` directory. Every repository is private.

use std::process::Stdio;

use axum::response::{IntoResponse, Response};
use base64::{Engine, prelude::BASE64_STANDARD};
use http::StatusCode;
use tokio::{io::AsyncWriteExt, process::Command};

use super::{
    wire::Request,
    world::{ORGANIZATION, World},
};

/// The repository's name, and the rest of the path.
pub fn target(request: &Request) -> Option<(&str, &str)> {
    let (name, rest) = request.path.strip_prefix(&format!("/{ORGANIZATION}/"))?.split_once('/')?;
    matches!(rest, "info/refs" | "git-upload-pack").then_some((name.trim_end_matches(".git"), rest))
}

/// As GitHub does, it takes a token as the password of any user.
pub fn admit(world: &World, request: &Request, repository: &str) -> Result<(), StatusCode> {
    let password = || {
        let pair = String::from_utf8(BASE64_STANDARD.decode(request.authorization()?.1).ok()?).ok()?;
        Some(pair.split_once(':')?.1.to_owned())
    };
    let token = password().ok_or(StatusCode::UNAUTHORIZED)?;
    match (world.access_tokens.get(&token), world.read_only_tokens.get(&token)) {
        (Some(grant), _) if grant.expires_at > crate::now() => Ok(()),
        (_, Some(names)) if names.iter().any(|name| name == repository) => Ok(()),
        (_, Some(_)) => Err(StatusCode::NOT_FOUND),
        _ => Err(StatusCode::UNAUTHORIZED),
    }
}

pub async fn serve(request: &Request, repository: &str, rest: &str) -> std::io::Result<Response> {
    let header = |name| request.header(name).unwrap_or_default();
    let mut backend = Command::new("git");
    backend.arg("http-backend").env("GIT_PROJECT_ROOT", crate::cluster_directory().join("git")).envs([
        ("GIT_HTTP_EXPORT_ALL", "1"),
        ("PATH_INFO", &format!("/{repository}/{rest}")),
        ("REQUEST_METHOD", request.method.as_str()),
        ("QUERY_STRING", if rest == "info/refs" { "service=git-upload-pack" } else { "" }),
        ("CONTENT_TYPE", header("content-type")),
        ("HTTP_CONTENT_ENCODING", header("content-encoding")),
        ("GIT_PROTOCOL", header("git-protocol")),
        // This process is root, and the repositories are the user's.
        ("GIT_CONFIG_COUNT", "1"),
        ("GIT_CONFIG_KEY_0", "safe.directory"),
        ("GIT_CONFIG_VALUE_0", "*"),
    ]);
    let mut backend = backend.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
    if let Some(mut input) = backend.stdin.take() {
        input.write_all(&request.body).await?;
    }
    let output = backend.wait_with_output().await?.stdout;
    let end_of_head = output.windows(4).position(|window| window == b"\r\n\r\n").unwrap_or_default();
    let head = String::from_utf8_lossy(&output[..end_of_head]);
    Ok(match head.lines().find_map(|line| line.strip_prefix("Content-Type: ")).filter(|_| !head.contains("Status: ")) {
        Some(kind) => ([("content-type", kind.to_owned())], output[end_of_head + 4..].to_vec()).into_response(),
        None => StatusCode::NOT_FOUND.into_response(),
    })
}
