//! The RunnerClass resource, and the copy of it that each of its pools keeps in its status.

#![allow(clippy::duplicated_attributes, reason = "two printer columns may have the same type")]

mod merge;
mod revision;

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, LabelSelector};
use kube::{CustomResource, ResourceExt};
use paddock_protocol::text::fingerprint;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

pub use self::{
    merge::{LIST_KEYS, Merged, leaves},
    revision::{ClassRevision, Layer},
};
use crate::{GoDuration, Lenient, Time, duration::duration_or, names::annotation, review::FieldError, selector};

/// The fields of a pool that say whose it is and where it registers, and that no class can have.
pub const OF_THE_POOL_ALONE: [&str; 10] = [
    "organization",
    "repository",
    "enterprise",
    "buildkite",
    "githubUrl",
    "credentialSecretName",
    "sharedCredential",
    "scaleSetName",
    "existingScaleSet",
    "class",
];
const MOST_LAYERS: usize = 8;

#[derive(CustomResource, JsonSchema, Clone, Debug, Default, Serialize, Deserialize)]
#[kube(
    group = "paddock.dev",
    version = "v1alpha1",
    kind = "RunnerClass",
    status = "RunnerClassStatus",
    doc = "A RunnerClass has settings that many RunnerPools share. A pool names it in `spec.class`, and its own fields merge over the class's.",
    printcolumn(name = "Extends", type_ = "string", json_path = ".spec.extends"),
    printcolumn(name = "Pools", type_ = "integer", json_path = ".status.pools"),
    printcolumn(name = "Updated", type_ = "integer", json_path = ".status.updatedPools"),
    printcolumn(name = "Ready", type_ = "string", json_path = ".status.conditions[?(@.type==\"Ready\")].status"),
    printcolumn(name = "Reason", type_ = "string", json_path = ".status.conditions[?(@.type==\"Ready\")].reason"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
#[serde(rename_all = "camelCase")]
/// Any fields of a RunnerPool's spec but its scope and its credential, and these.
pub struct RunnerClassSpec {
    /// Another class, whose fields this one's merge over. Its locks apply to this class too.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 253))]
    pub extends: Option<String>,

    /// The fields that a pool cannot change, such as `docker` or `template.spec.containers[runner].image`. A field that the class does not set stays unset.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64))]
    pub locked: Vec<String>,

    /// The namespaces whose pools may use the class. Defaults to all.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace_selector: Option<LabelSelector>,

    /// How long a wave of an edit waits for jobs to show that the new pods work, before the next wave starts. Defaults to `5m`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub wave_delay: Option<Lenient<GoDuration>>,

    #[serde(flatten)]
    #[schemars(skip)]
    pub fields: Map<String, Value>,
}

/// How far the class has been rolled out.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("default" = {"observedGeneration": 0}))]
pub struct RunnerClassStatus {
    /// The generation of the spec that this status describes.
    #[serde(default)]
    pub observed_generation: i64,
    /// `Ready` is true once every pool has the class as it is now.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
    /// How many pools use the class.
    #[serde(default)]
    pub pools: u32,
    /// How many of them have it as it is now.
    #[serde(default)]
    pub updated_pools: u32,
    /// The last revision that was rolled out in full. New pools start with it, and pools go back to it if an edit fails.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stable: Option<ClassRevision>,
    /// The revision whose rollout has stopped. To try it again, change the annotation `paddock.dev/retry`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failed_revision: Option<String>,
}

/// The class that a pool runs with, and how it has fared.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ClassInUse {
    #[serde(flatten)]
    pub class: ClassRevision,
    /// When the pool got this revision.
    pub since: Time,
    /// When a pod with this revision first listened.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub proven_at: Option<Time>,
    /// Why no pod with this revision has listened.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failure: Option<String>,
    /// Whether a job has passed on this revision.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub job_passed: bool,
    // The pods of the first few jobs that failed, while none had passed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub failed_jobs: Vec<String>,
}

impl RunnerClass {
    pub fn wave_delay(&self) -> Duration {
        duration_or(&self.spec.wave_delay, Duration::from_mins(5))
    }

    pub fn admits(&self, namespace_labels: &BTreeMap<String, String>) -> bool {
        self.spec.namespace_selector.as_ref().is_none_or(|it| selector::matches(it, namespace_labels))
    }

    pub fn refusal_of(&self, namespace: &str) -> String {
        format!(
            "RunnerClass {} is not for namespace {namespace}; choose another, or ask an administrator to label the namespace",
            self.name_any()
        )
    }

    /// The classes that this one extends, beginning with the one that extends no other. `find` looks them up.
    pub fn ancestors(&self, find: impl Fn(&str) -> Option<Arc<Self>>) -> Result<Vec<Arc<Self>>, FieldError> {
        let (mut ancestors, mut next) = (Vec::<Arc<Self>>::new(), self.spec.extends.clone());
        while let Some(name) = next {
            let is_known = self.name_any() == name || ancestors.iter().any(|class| class.name_any() == name);
            if ancestors.len() + 1 == MOST_LAYERS || is_known {
                let cure = format!(
                    "leads back to class {name}, or through more than {MOST_LAYERS} classes; shorten the chain"
                );
                return Err(FieldError::new("spec.extends", cure));
            }
            let missing = || FieldError::new("spec.extends", format!("there is no class {name}; create it"));
            let parent = find(&name).ok_or_else(missing)?;
            next = parent.spec.extends.clone();
            ancestors.insert(0, parent);
        }
        Ok(ancestors)
    }

    /// The class as it is now.
    pub fn revision(&self, find: impl Fn(&str) -> Option<Arc<Self>>) -> Result<ClassRevision, FieldError> {
        let layer = |class: &Self| Layer {
            name: class.name_any(),
            fields: json!(class.spec.fields).to_string(),
            locked: class.spec.locked.clone(),
        };
        let layers: Vec<_> = self.ancestors(find)?.iter().map(Arc::as_ref).chain([self]).map(layer).collect();
        let retry = self.annotations().get(annotation::RETRY).map_or("", String::as_str);
        Ok(ClassRevision {
            name: self.name_any(),
            revision: fingerprint(&[&json!(layers).to_string(), retry], 10),
            layers,
        })
    }

    /// Checks the fields that only a class has, apart from its locks.
    pub fn errors(&self) -> Vec<FieldError> {
        let delay = match &self.spec.wave_delay {
            Some(Lenient::Unreadable { error, .. }) => Some(FieldError::new("spec.waveDelay", error)),
            _ => None,
        };
        let selector = self.spec.namespace_selector.as_ref().and_then(selector::error);
        delay.into_iter().chain(selector).collect()
    }
}
