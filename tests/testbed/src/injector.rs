//! A mutating admission webhook, which stands for a service mesh's injector or a policy engine.
//! The last segment of its address is the JSON patch that it applies.

use axum::{Json, Router, extract::Path, routing::post};
use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};

use crate::NODE_IP;

pub const PORT: u16 = 7444;

/// The address of a webhook that applies `patch`. The simulator's CA has signed its certificate.
pub fn url(patch: &Value) -> String {
    format!("https://{NODE_IP}:{PORT}/{}", hex::encode(patch.to_string()))
}

pub(crate) fn routes() -> Router {
    let mutate = async |Path(patch): Path<String>, Json(review): Json<Value>| {
        let patch = BASE64_STANDARD.encode(hex::decode(patch).unwrap_or_default());
        let response =
            json!({"uid": review["request"]["uid"], "allowed": true, "patchType": "JSONPatch", "patch": patch});
        Json(json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}))
    };
    Router::new().route("/{patch}", post(mutate))
}
