//! The RunnerQuota resource, and a pool's share of it.

#![allow(clippy::duplicated_attributes, reason = "two printer columns may have the same type")]

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::{api::resource::Quantity, apis::meta::v1::LabelSelector};
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Amounts, quantities::amount, review::FieldError, selector};

pub type Quantities = BTreeMap<String, Quantity>;

#[derive(CustomResource, JsonSchema, Clone, Debug, Default, Serialize, Deserialize)]
#[kube(
    group = "paddock.dev",
    version = "v1alpha1",
    kind = "RunnerQuota",
    plural = "runnerquotas",
    status = "RunnerQuotaStatus",
    doc = "A RunnerQuota limits the pods of the pools and tasks in some namespaces together, and divides the room fairly among those namespaces.",
    printcolumn(name = "Pods", type_ = "string", json_path = ".status.used.pods"),
    printcolumn(name = "Hard", type_ = "string", json_path = ".status.hard.pods"),
    printcolumn(name = "Waiting", type_ = "integer", json_path = ".status.waitingJobs"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
#[serde(rename_all = "camelCase")]
/// The limit, the namespaces that it covers, and their shares.
pub struct RunnerQuotaSpec {
    /// The namespaces that the quota covers. `{}` selects all.
    pub namespace_selector: LabelSelector,

    /// The most that all their pods may request: `pods`, `cpu`, `memory`, `ephemeral-storage`, or an extended resource such as `nvidia.com/gpu`.
    pub hard: Quantities,

    /// The shares of single namespaces.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 1000))]
    pub shares: Vec<NamespaceShare>,

    /// The share of each namespace that `shares` does not list.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub default_share: Option<Share>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct NamespaceShare {
    /// The namespace's name.
    pub namespace: String,
    #[serde(flatten)]
    pub share: Share,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Share {
    /// When there is not room for all, each namespace gets room in proportion to this. Defaults to 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 1000000))]
    pub weight: Option<u32>,
    /// The guarantee: up to this much, the namespace's jobs get room before any other's. Others borrow what it leaves.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub nominal_quota: Quantities,
    /// The limit: how much the namespace may use on top of `nominalQuota`. A resource that is not listed has no limit.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub borrowing_limit: Quantities,
}

/// What the quota's namespaces use now.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("default" = {"observedGeneration": 0}))]
pub struct RunnerQuotaStatus {
    /// The generation of the spec that this status describes.
    #[serde(default)]
    pub observed_generation: i64,
    /// The limits in force.
    #[serde(default)]
    pub hard: BTreeMap<String, String>,
    /// What all pods request now.
    #[serde(default)]
    pub used: BTreeMap<String, String>,
    /// The known jobs and tasks for which there is no room yet.
    #[serde(default)]
    pub waiting_jobs: u32,
    /// The same for each namespace that has a pod or wants one.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub namespaces: Vec<NamespaceUse>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct NamespaceUse {
    /// The namespace's name.
    pub namespace: String,
    /// Its weight.
    pub weight: u32,
    /// What its pods request now.
    pub used: BTreeMap<String, String>,
    /// How many pods it may have now.
    pub share: u32,
    /// Its jobs and tasks that wait for room.
    pub waiting_jobs: u32,
}

/// What a quota leaves for one pool.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PoolShare {
    /// The RunnerQuota or ResourceQuota that limits the pool most.
    pub quota: String,
    /// How many pods the pool may have now.
    pub pods: u32,
    /// Who has the room, while the pool wants more.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub held_by: Option<String>,
}

impl RunnerQuota {
    pub fn covers(&self, namespace_labels: &BTreeMap<String, String>) -> bool {
        selector::matches(&self.spec.namespace_selector, namespace_labels)
    }

    /// A share that applies to nothing is likely to be misspelt, but its namespace may also come later.
    pub fn warnings(&self, labels_of: impl Fn(&str) -> Option<BTreeMap<String, String>>) -> Vec<FieldError> {
        let check = |(index, name): (usize, &String)| {
            let cure = match labels_of(name) {
                None => "there is no such namespace yet, so this share has no effect",
                Some(labels) if !self.covers(&labels) => {
                    "spec.namespaceSelector does not pick this namespace, so this share has no effect; label the namespace"
                }
                Some(_) => return None,
            };
            Some(FieldError::new(format!("spec.shares[{index}].namespace"), cure))
        };
        self.spec.shares.iter().map(|share| &share.namespace).enumerate().filter_map(check).collect()
    }

    pub fn errors(&self) -> Vec<FieldError> {
        let spec = &self.spec;
        let listed = spec.shares.iter().enumerate().map(|(index, it)| (format!("spec.shares[{index}]"), &it.share));
        let shares = listed.chain(spec.default_share.iter().map(|share| ("spec.defaultShare".into(), share)));
        let lists = shares.flat_map(|(at, it)| {
            [(format!("{at}.nominalQuota"), &it.nominal_quota), (format!("{at}.borrowingLimit"), &it.borrowing_limit)]
        });
        let mut errors: Vec<_> = selector::error(&spec.namespace_selector).into_iter().collect();
        errors.extend(
            spec.hard.is_empty().then(|| FieldError::new("spec.hard", "is empty; list a resource, such as pods: 20")),
        );
        for (field, list) in [("spec.hard".into(), &spec.hard)].into_iter().chain(lists) {
            for (name, quantity) in list {
                let cure = match () {
                    () if Amounts::resource(name).is_none() => {
                        "is not a resource of pods; write pods, cpu, memory, ephemeral-storage or a name such as nvidia.com/gpu"
                    }
                    () if amount(&quantity.0).is_none_or(|amount| amount < 0.0) => {
                        "is not a quantity of zero or more; write one such as 20, 500m or 4Gi"
                    }
                    () if !spec.hard.contains_key(name) => "is not in spec.hard; add it there",
                    () => continue,
                };
                errors.push(FieldError::new(format!("{field}.{name}"), cure));
            }
        }
        let mut promised = Amounts::default();
        spec.shares.iter().for_each(|it| promised.add(&Amounts::of(&it.share.nominal_quota), 1));
        if let Some((name, _)) = Amounts::of(&spec.hard).iter().find(|(name, hard)| promised.get(name) > *hard) {
            errors.push(FieldError::new(
                "spec.shares",
                format!("their nominalQuota adds up to more {name} than spec.hard has; lower one, or raise spec.hard"),
            ));
        }
        errors
    }
}
