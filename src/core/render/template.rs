//! A rendered pod template, identified by its hash.

use std::sync::Arc;

use k8s_openapi::{api::core::v1::PodTemplateSpec, apimachinery::pkg::apis::meta::v1::ObjectMeta};
use paddock_api::{RegistrationKind, Revision, names::annotation};
use paddock_protocol::text::fingerprint;

#[derive(Clone, Debug)]
pub struct Template {
    pub revision: Revision,
    /// `None` if the template does not say, which leaves it to the pool's spec.
    pub registration: Option<RegistrationKind>,
    json: Arc<str>,
}

impl PartialEq for Template {
    fn eq(&self, other: &Self) -> bool {
        self.revision == other.revision
    }
}

impl Template {
    pub fn from_json(json: &str) -> Self {
        #[derive(serde::Deserialize)]
        struct Head {
            metadata: ObjectMeta,
        }
        let annotations = serde_json::from_str(json).ok().and_then(|head: Head| head.metadata.annotations);
        let registration = annotations.and_then(|all| RegistrationKind::named(all.get(annotation::REGISTRATION)?));
        Self { revision: Revision(fingerprint(&[json], 10)), registration, json: json.into() }
    }

    pub fn json(&self) -> &str {
        &self.json
    }

    /// The template as pods get it, marked with its revision.
    pub fn pod(&self) -> PodTemplateSpec {
        let mut pod: PodTemplateSpec = serde_json::from_str(&self.json).unwrap_or_default();
        let annotations = pod.metadata.get_or_insert_default().annotations.get_or_insert_default();
        annotations.insert(annotation::REVISION.into(), self.revision.to_string());
        pod
    }
}
