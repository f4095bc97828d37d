//! Finds the login for an image in a pull secret.

use std::collections::BTreeMap;

use base64::{Engine, prelude::BASE64_STANDARD};
use k8s_openapi::api::core::v1::Secret;
use paddock_protocol::{ImageReference, text::decoded};
use secrecy::SecretString;
use serde::Deserialize;

/// The value of an `Authorization` header.
pub struct Login(pub SecretString);

#[derive(Deserialize)]
struct DockerConfig {
    auths: BTreeMap<String, Entry>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Entry {
    auth: String,
    username: String,
    password: String,
}

/// As with the kubelet, the most specific entry wins.
pub fn login_for(image: &ImageReference, secret: &Secret) -> Option<Login> {
    let config: DockerConfig =
        serde_json::from_str(&decoded(&secret.data.as_ref()?.get(".dockerconfigjson")?.0)).ok()?;
    let matching = config.auths.into_iter().filter(|(key, _)| covers(key, image));
    let (_, Entry { auth, username, password }) = matching.max_by_key(|(key, _)| key.len())?;
    let encoded = if auth.is_empty() { BASE64_STANDARD.encode(format!("{username}:{password}")) } else { auth };
    Some(Login(format!("Basic {encoded}").into()))
}

/// A key is a host, in which `*` stands for one label. It may have a scheme, and the start of a repository.
fn covers(key: &str, image: &ImageReference) -> bool {
    let key = key.split_once("://").map_or(key, |(_, rest)| rest).trim_end_matches('/');
    let (host, path) = key.split_once('/').unwrap_or((key, ""));
    let host = if matches!(host, "index.docker.io" | "registry-1.docker.io") { "docker.io" } else { host };
    let [wanted, given] = [host, image.registry()].map(|host| host.split('.').collect::<Vec<_>>());
    wanted.len() == given.len()
        && wanted.iter().zip(&given).all(|(wanted, given)| *wanted == "*" || wanted.eq_ignore_ascii_case(given))
        && (matches!(path, "" | "v1" | "v2") || format!("{}/", image.repository()).starts_with(&format!("{path}/")))
}
