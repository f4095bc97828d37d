//! The signed token that each job gets, and the keys that its issuer publishes.

use std::sync::LazyLock;

use aws_lc_rs::{encoding::AsDer, rsa};
use jsonwebtoken::{Algorithm, EncodingKey, Header, jwk::Jwk};
use serde_json::{Value, json};

use super::{
    bodies::repository_id,
    wire::{Reply, Request},
    world::Scope,
};
use crate::{control::Origin, rsa_parameters::PKCS8_HEADER};

const ISSUER_PATH: &str = "/_services/token";
const KEY_ID: &str = "38826b17-6a30-5f9b-b169-8beb8202f723";
const DEFAULT_BRANCH: &str = "refs/heads/main";

static KEY: LazyLock<EncodingKey> = LazyLock::new(|| {
    let pkcs8 = rsa::KeyPair::generate(rsa::KeySize::Rsa2048).and_then(|key| key.as_der());
    EncodingKey::from_rsa_der(&pkcs8.expect("the parameters are fixed").as_ref()[PKCS8_HEADER..])
});

/// A job may write under its own ref, and read that and the default branch. The token does not name its repository.
pub fn claims(web: &str, repository: &Scope, origin: &Origin) -> Value {
    let own = json!({"Scope": origin.git_ref, "Permission": if origin.read_only_cache { 1 } else { 3 }});
    let default = (origin.git_ref != DEFAULT_BRANCH).then(|| json!({"Scope": DEFAULT_BRANCH, "Permission": 1}));
    let now = crate::now().timestamp();
    json!({
        "iss": format!("{web}{ISSUER_PATH}"), "aud": "vso:testbed", "nbf": now - 300, "iat": now, "exp": now + 6 * 3600 + 600,
        "repository_id": repository_id(repository).to_string(),
        "ac": Value::from_iter([own].into_iter().chain(default)).to_string(),
        "scp": "Actions.Results:00000000-0000-0000-0000-000000000001:00000000-0000-0000-0000-000000000002",
    })
}

pub fn sign(claims: &Value) -> String {
    let header = Header { kid: Some(KEY_ID.into()), ..Header::new(Algorithm::RS256) };
    jsonwebtoken::encode(&header, claims, &KEY).expect("the key is good")
}

/// Answers a request for the issuer's description or its keys.
pub fn serve(request: &Request) -> Option<Reply> {
    let (path, document) =
        request.path.split_once("/.well-known/").filter(|(path, _)| path.starts_with(ISSUER_PATH))?;
    let issuer = format!("{}{path}", request.origin);
    let body = match document {
        "openid-configuration" => json!({"issuer": issuer, "jwks_uri": format!("{issuer}/.well-known/jwks")}),
        "jwks" => {
            let mut key = Jwk::from_encoding_key(&KEY, Algorithm::RS256).ok()?;
            key.common.key_id = Some(KEY_ID.into());
            json!({"keys": [{"kty": "future", "kid": "another"}, key]})
        }
        _ => return None,
    };
    Some(Reply::json(200, body))
}
