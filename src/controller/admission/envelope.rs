//! The parts of an AdmissionReview that the webhook reads, and the webhook's response.
//!
//! Any pod can reach the webhook, and a few bytes of JSON can become kilobytes of pod template. So
//! the spec is measured before it is parsed, and the rest of each object is skipped.

use base64::{Engine, prelude::BASE64_STANDARD};
use kube::Resource;
use paddock_api::{
    PoolKey, RunnerPool,
    review::{FieldError, Review, oversize},
};
use paddock_protocol::text::one_line;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Value, json, value::RawValue};

#[derive(Deserialize)]
pub struct AdmissionReview<R> {
    pub request: R,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Request<'a> {
    uid: &'a str,
    #[serde(default)]
    kind: Kind,
    #[serde(borrow)]
    object: New<'a>,
    #[serde(borrow)]
    old_object: Option<Old<'a>>,
}

#[derive(Default, Deserialize)]
struct Kind {
    kind: String,
}

#[derive(Deserialize)]
struct New<'a> {
    metadata: Names,
    #[serde(borrow)]
    spec: &'a RawValue,
}

#[derive(Deserialize)]
struct Names {
    #[serde(default)]
    namespace: String,
    name: String,
}

/// The status is read from the old object only, because the author of a manifest can put anything in the new one.
#[derive(Deserialize)]
struct Old<'a> {
    #[serde(borrow)]
    status: Option<&'a RawValue>,
    #[serde(borrow)]
    spec: Option<&'a RawValue>,
}

impl Request<'_> {
    pub fn is_for<K: Resource<DynamicType = ()>>(&self) -> bool {
        self.kind.kind == K::kind(&())
    }

    pub fn old_status<S: DeserializeOwned>(&self) -> Option<S> {
        let json = self.old_object.as_ref()?.status?.get();
        oversize(json).is_none().then(|| serde_json::from_str(json).ok())?
    }

    pub fn changes_spec(&self) -> bool {
        self.old_object.as_ref().is_some_and(|old| old.spec.map(RawValue::get) != Some(self.object.spec.get()))
    }

    pub fn read<K: Resource, S: DeserializeOwned>(&self, new: fn(&str, S) -> K) -> Result<K, FieldError> {
        let New { metadata, spec } = &self.object;
        oversize(spec.get()).map_or(Ok(()), Err)?;
        let mut object = new(
            &metadata.name,
            serde_json::from_str(spec.get()).map_err(|error| FieldError::new("spec", error.to_string()))?,
        );
        object.meta_mut().namespace = Some(metadata.namespace.clone());
        Ok(object)
    }

    pub fn pool(&self) -> Result<RunnerPool, FieldError> {
        Ok(RunnerPool { status: self.old_status(), ..self.read(RunnerPool::new)? })
    }

    pub fn old_pool(&self) -> Option<RunnerPool> {
        let spec = self.old_object.as_ref()?.spec?.get();
        Some(RunnerPool::new(
            &self.object.metadata.name,
            oversize(spec).is_none().then(|| serde_json::from_str(spec).ok())??,
        ))
    }

    pub fn answer(&self, Review { errors, warnings }: &Review) -> impl Serialize + use<> {
        let (kind, Names { namespace, name }) = (one_line(&self.kind.kind, 40), &self.object.metadata);
        let key = if namespace.is_empty() { name.clone() } else { PoolKey::new(namespace, name).to_string() };
        let lines: String = errors.iter().map(|fault| format!("\n* {fault}")).collect();
        let causes: Vec<_> =
            errors.iter().map(|fault| json!({"field": fault.field, "message": fault.message})).collect();
        let refusal = json!({"message": format!("{kind} {key} is refused:{lines}"), "details": {"causes": causes}});
        let refusal = (!errors.is_empty()).then_some(refusal);
        let warnings: Vec<String> = warnings.iter().map(ToString::to_string).collect();
        respond(json!({"uid": self.uid, "allowed": errors.is_empty(), "status": refusal, "warnings": warnings}))
    }
}

pub fn respond(response: Value) -> Value {
    json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response})
}

pub fn respond_with_patch(uid: &str, operations: Vec<Value>) -> Value {
    let patch = BASE64_STANDARD.encode(json!(operations).to_string());
    respond(json!({"uid": uid, "allowed": true, "patchType": "JSONPatch", "patch": patch}))
}
