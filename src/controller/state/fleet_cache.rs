//! The objects that concern many pools at once, as the watches last showed them.

use std::{collections::BTreeMap, sync::Arc};

use k8s_openapi::api::core::v1::{Namespace, Pod, ResourceQuota};
use kube::{ResourceExt, core::PartialObjectMeta};
use paddock_api::{PoolKey, class::RunnerClass, quota::RunnerQuota};
use paddock_core::fleet::{claim::TaskPod, resource_quota::NamespaceQuota};
use paddock_runtime::Index;

type Labels = BTreeMap<String, String>;

/// An object of the cluster is indexed by its name alone, and one in a namespace by that namespace alone.
pub struct FleetCache {
    pub classes: Arc<Index<RunnerClass, RunnerClass>>,
    pub quotas: Arc<Index<RunnerQuota, RunnerQuota>>,
    pub(super) namespaces: Arc<Index<PartialObjectMeta<Namespace>, Labels>>,
    pub resource_quotas: Arc<Index<ResourceQuota, Option<NamespaceQuota>>>,
    pub task_pods: Arc<Index<Pod, Option<TaskPod>>>,
}

fn named(object: &impl ResourceExt) -> PoolKey {
    PoolKey::new("", &object.name_any())
}

fn within(object: &impl ResourceExt) -> PoolKey {
    PoolKey::new(&object.namespace().unwrap_or_default(), "")
}

impl FleetCache {
    pub(super) fn new() -> Self {
        Self {
            classes: Index::new(|class: &RunnerClass| Some((named(class), class.clone()))),
            quotas: Index::new(|quota: &RunnerQuota| Some((named(quota), quota.clone()))),
            namespaces: Index::new(|it: &PartialObjectMeta<Namespace>| Some((named(it), it.labels().clone()))),
            resource_quotas: Index::new(|quota| Some((within(quota), NamespaceQuota::of(quota)))),
            task_pods: Index::new(|pod| Some((within(pod), TaskPod::of(pod)))),
        }
    }

    pub fn class(&self, name: &str) -> Option<Arc<RunnerClass>> {
        self.classes.of(&PoolKey::new("", name)).pop()
    }

    /// Returns `None` for a namespace that is so new that the watch has not shown it.
    pub fn labels(&self, namespace: &str) -> Option<Arc<Labels>> {
        self.namespaces.of(&PoolKey::new("", namespace)).pop()
    }

    /// A namespace whose labels are not known yet counts as covered, so that it starts nothing until they are.
    pub fn has_runner_quota(&self, namespace: &str) -> bool {
        let labels = self.labels(namespace);
        !self.quotas.filter(|quota| labels.as_ref().is_none_or(|labels| quota.covers(labels))).is_empty()
    }

    /// This includes a quota with scopes, which Paddock does not divide.
    pub fn has_resource_quota(&self, namespace: &str) -> bool {
        !self.resource_quotas.of(&PoolKey::new(namespace, "")).is_empty()
    }

    pub fn resource_quotas_of(&self, namespace: &str) -> Vec<Arc<Option<NamespaceQuota>>> {
        let mut all = self.resource_quotas.of(&PoolKey::new(namespace, ""));
        all.retain(|quota| quota.is_some());
        all
    }
}
