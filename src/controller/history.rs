//! Keeps the last settings that each pool's pods have worked with, as ControllerRevisions, for `paddock rollback`.

use std::time::Duration;

use k8s_openapi::{api::apps::v1::ControllerRevision, apimachinery::pkg::runtime::RawExtension};
use kube::{Api, Client, ResourceExt, api::ListParams};
use paddock_api::{
    PoolKey, Revision, RunnerPool,
    names::{annotation, label},
};
use paddock_core::history::PodSettings;
use paddock_runtime::{Error, write};
use serde_json::json;
use tracing::warn;

use crate::state::{Cache, Change, Pool, PoolController};

const KEPT: usize = 5;
/// Anybody may give objects the pool's label, so the list is bounded.
const MOST_READ: u32 = 25;
const AFTER_FAILURE: Duration = Duration::from_secs(30);

pub struct History {
    pub client: Client,
}

impl PoolController for History {
    fn concerned(&self, change: &Change, _: &Cache) -> Vec<PoolKey> {
        match change {
            Change::PoolSpec(pool) | Change::PoolStatus(pool) => vec![pool.clone()],
            _ => Vec::new(),
        }
    }

    async fn reconcile(&self, pool: &Pool) -> Option<Duration> {
        let status = pool.stored_status();
        let inputs = (status.proven_generation, status.proven_revision.clone());
        if pool.is_deleting() || pool.leader_state().history_saved_for == inputs {
            return None;
        }
        match self.save(pool, PodSettings::proven(pool)?).await {
            Ok(()) => pool.leader_state().history_saved_for = inputs,
            Err(error) => {
                warn!("the pool's settings cannot be kept for a rollback: {}", Error::from(error));
                return Some(AFTER_FAILURE);
            }
        }
        None
    }
}

impl History {
    async fn save(&self, pool: &RunnerPool, settings: PodSettings) -> kube::Result<()> {
        let api = Api::namespaced(self.client.clone(), &pool.key().namespace);
        let (earlier, name) =
            (revisions(&self.client, pool).await?, format!("{}-{}", pool.name_any(), settings.hash()));
        if earlier.first().is_some_and(|newest| newest.name_any() == name && pool.has_child_metadata(&newest.metadata))
        {
            return Ok(());
        }
        let revision = earlier.first().map_or(1, |newest| newest.revision.saturating_add(1));
        let (same, others): (Vec<_>, Vec<_>) = earlier.iter().partition(|it| it.name_any() == name);
        let mut wanted =
            ControllerRevision { metadata: pool.child(&name), data: Some(RawExtension(json!(settings))), revision };
        let template = pool.stored_status().proven_revision.as_ref();
        wanted.annotations_mut().extend(template.map(|it| (annotation::REVISION.into(), it.to_string())));
        write::apply(&api, wanted, same.first().and_then(|it| it.metadata.uid.as_deref())).await?;
        for old in others.iter().skip(KEPT - 1) {
            write::delete(&api, &old.metadata).await?;
        }
        Ok(())
    }
}

/// The settings that the pool's pods have worked with, beginning with the newest.
pub async fn settings(client: &Client, pool: &RunnerPool) -> kube::Result<Vec<PodSettings>> {
    Ok(revisions(client, pool).await?.into_iter().filter_map(read).collect())
}

/// The newest settings from before `template`, whose own may have been saved already.
pub async fn settings_before(template: &Revision, client: &Client, pool: &RunnerPool) -> Option<PodSettings> {
    let is_earlier = |it: &ControllerRevision| it.annotations().get(annotation::REVISION) != Some(&template.0);
    revisions(client, pool).await.ok()?.into_iter().find(is_earlier).and_then(read)
}

fn read(revision: ControllerRevision) -> Option<PodSettings> {
    serde_json::from_value(revision.data?.0).ok()
}

async fn revisions(client: &Client, pool: &RunnerPool) -> kube::Result<Vec<ControllerRevision>> {
    let labelled = ListParams::default().labels(&format!("{}={}", label::POOL, pool.name_any())).limit(MOST_READ);
    let mut all: Vec<ControllerRevision> =
        Api::namespaced(client.clone(), &pool.key().namespace).list(&labelled).await?.items;
    all.retain(|it| pool.controls(&it.metadata));
    all.sort_by_key(|it| std::cmp::Reverse(it.revision));
    Ok(all)
}
