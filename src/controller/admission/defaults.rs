//! Writes the defaults into a pool that has no class, as a CRD would if it could tell the two kinds of pool apart.
//!
//! In a pool that has a class they would override the class's fields. The controller needs none of this.

use std::collections::HashMap;

use axum::{Json, body::Bytes, extract::State};
use http::StatusCode;
use paddock_api::{RunnerPoolSpec, policy::PolicyInForce};
use paddock_runtime::Live;
use serde::{Deserialize, de::IgnoredAny};
use serde_json::{Value, json, value::RawValue};

use super::envelope::{AdmissionReview, respond_with_patch};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Request<'a> {
    uid: &'a str,
    namespace: &'a str,
    #[serde(borrow)]
    object: Pool<'a>,
    #[serde(borrow)]
    old_object: Option<Pool<'a>>,
}

/// Any pod can call the webhook, so the values are left as text.
#[derive(Deserialize)]
struct Pool<'a> {
    metadata: Metadata,
    #[serde(borrow)]
    spec: HashMap<&'a str, &'a RawValue>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Metadata {
    annotations: HashMap<String, String>,
    managed_fields: Vec<Manager>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Manager {
    operation: String,
    fields_v1: Fields,
}

#[derive(Default, Deserialize)]
struct Fields {
    #[serde(default, alias = "f:spec")]
    spec: HashMap<String, IgnoredAny>,
}

impl Pool<'_> {
    fn has(&self, field: &str, value: &Value) -> bool {
        self.spec.get(field).is_some_and(|own| own.get() == value.to_string().as_str())
    }

    /// Whether the manifest that was last applied has the field.
    fn declares(&self, field: &str) -> bool {
        let last_applied = self.metadata.annotations.get("kubectl.kubernetes.io/last-applied-configuration");
        let mut appliers = self.metadata.managed_fields.iter().filter(|it| it.operation == "Apply");
        last_applied
            .and_then(|it| serde_json::from_str::<Fields>(it).ok())
            .is_some_and(|it| it.spec.contains_key(field))
            || appliers.any(|it| it.fields_v1.spec.contains_key(&format!("f:{field}")))
    }
}

pub async fn write(State(policy): State<Live<PolicyInForce>>, body: Bytes) -> Result<Json<Value>, StatusCode> {
    let AdmissionReview::<Request> { request } = serde_json::from_slice(&body).map_err(|_| StatusCode::BAD_REQUEST)?;
    let policy = policy.load();
    let has_default_class = policy.policy.as_ref().is_some_and(|it| it.default_class(request.namespace).is_some());
    Ok(Json(respond_with_patch(
        request.uid,
        operations(&request.object, request.old_object.as_ref(), has_default_class),
    )))
}

/// Returns a JSON patch. A pool that has just been given a class loses the defaults that nobody wrote.
fn operations(pool: &Pool, before: Option<&Pool>, has_default_class: bool) -> Vec<Value> {
    let names_a_class = |pool: &Pool| pool.spec.contains_key("class");
    let operation = |(field, default): (String, Value)| {
        let path = format!("/spec/{field}");
        if !names_a_class(pool) {
            let is_missing = !has_default_class && !pool.spec.contains_key(&*field);
            return is_missing.then(|| json!({"op": "add", "path": path, "value": default}));
        }
        let was_written_here =
            before.is_some_and(|it| !names_a_class(it) && it.has(&field, &default)) && !pool.declares(&field);
        (was_written_here && pool.has(&field, &default)).then(|| json!({"op": "remove", "path": path}))
    };
    RunnerPoolSpec::defaults().into_iter().filter_map(operation).collect()
}
