//! Tells pools that a ResourceQuota of their namespace has changed. Only names are watched.

use std::sync::Arc;

use chrono::Utc;
use k8s_openapi::api::core::v1::ResourceQuota;
use kube::{core::PartialObjectMeta, runtime::watcher::Event};

use crate::runtime::Context;

pub fn on_quota(context: Arc<Context>) -> impl FnMut(Event<PartialObjectMeta<ResourceQuota>>) {
    move |event| {
        let (Event::Apply(quota) | Event::Delete(quota)) = event else { return };
        for pool in context.pools.state_filter(|pool| pool.metadata.namespace == quota.metadata.namespace) {
            context.paces.note_quota_change(&pool.key(), Utc::now());
            context.wake_pools.wake(pool.key());
        }
    }
}
