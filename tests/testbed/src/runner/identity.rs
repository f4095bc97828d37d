//! What a registered runner knows of itself, and the files that it keeps that in.

use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::Value;

use crate::rsa_parameters::RsaParameters;

pub struct Identity {
    pub(super) settings: Settings,
    pub(super) credentials: Credentials,
    /// The runner looks at its key only when it opens a session.
    pub(super) key: Option<RsaParameters>,
}

impl Identity {
    pub fn read(file: impl Fn(&str) -> Option<Vec<u8>>) -> Option<Self> {
        let key = file(".credentials_rsaparams").and_then(|key| parse(&key));
        Some(Self { key, settings: parse(&file(".runner")?)?, credentials: parse(&file(".credentials")?)? })
    }
}

pub(super) fn parse<T: DeserializeOwned>(file: &[u8]) -> Option<T> {
    let json = serde_json::from_str(str::from_utf8(file).ok()?.trim_start_matches('\u{feff}')).ok()?;
    serde_json::from_value(in_camel_case(json)).ok()
}

/// A just-in-time runner's files are in PascalCase.
fn in_camel_case(json: Value) -> Value {
    let Value::Object(fields) = json else { return json };
    let lower_first =
        |key: &str| key.chars().take(1).flat_map(char::to_lowercase).chain(key.chars().skip(1)).collect::<String>();
    fields.into_iter().map(|(key, value)| (lower_first(&key), in_camel_case(value))).collect()
}

/// `.runner`
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Settings {
    /// These two are strings in a just-in-time runner's file.
    pub agent_id: Value,
    pub ephemeral: Value,
    pub agent_name: String,
    pub server_url_v2: String,
    pub work_folder: String,
}

impl Settings {
    pub fn is_ephemeral(&self) -> bool {
        self.ephemeral == true || self.ephemeral == "True"
    }
}

/// `.credentials`
#[derive(Serialize, Deserialize)]
pub(super) struct Credentials {
    pub scheme: String,
    pub data: OAuth,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct OAuth {
    pub client_id: String,
    pub authorization_url: String,
}
