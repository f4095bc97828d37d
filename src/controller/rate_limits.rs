//! Shares GitHub's rate-limit pauses through a ConfigMap, so that neither the other replica nor a
//! restarted one calls early. Each key is a [`PauseKey`], and each value the end of its pause.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use k8s_openapi::{api::core::v1::ConfigMap, apimachinery::pkg::apis::meta::v1::ObjectMeta};
use kube::{Api, api::PostParams};
use paddock_api::{Time, names::system::PAUSES_CONFIG_MAP};
use paddock_providers::{PauseKey, Quotas};
use paddock_runtime::{Bus, Clock, write::is_conflict};
use serde_json::json;
use tokio::time::sleep;
use tracing::warn;

use crate::state::Change;

type Pauses = BTreeMap<PauseKey, Time>;

fn in_force(map: &ConfigMap, now: Time) -> Pauses {
    let entry =
        |(id, until): (&String, &String)| Some((PauseKey::parse(id)?, until.parse().ok().filter(|end| *end > now)?));
    map.data.iter().flatten().filter_map(entry).collect()
}

pub struct RateLimitSharing {
    pub maps: Api<ConfigMap>,
    pub quotas: Arc<Quotas>,
    pub bus: Bus<Change>,
    pub clock: Clock,
}

impl RateLimitSharing {
    pub fn adopt(&self, live: Option<ConfigMap>) {
        let now = self.clock.now();
        live.iter().flat_map(|map| in_force(map, now)).for_each(|(id, until)| self.quotas.adopt(id, until, now));
        self.bus.publish(Change::SharedRateLimits);
    }

    pub async fn keep_published(self: Arc<Self>) -> anyhow::Result<()> {
        let pauses = self.bus.subscribe_if(|change| matches!(change, Change::RateLimited));
        loop {
            pauses.next().await;
            while let Err(error) = self.publish().await {
                if !is_conflict(&error) {
                    warn!("cannot tell the other replica of a rate limit: {error}");
                    sleep(Duration::from_secs(5)).await;
                }
            }
        }
    }

    async fn publish(&self) -> kube::Result<()> {
        let now = self.clock.now();
        let live = self.maps.get_opt(PAUSES_CONFIG_MAP).await?;
        let stored = live.as_ref().map(|live| in_force(live, now)).unwrap_or_default();
        let mut wanted = stored.clone();
        for (id, until) in self.quotas.pauses(now) {
            wanted.entry(id).and_modify(|end| *end = until.max(*end)).or_insert(until);
        }
        let data = serde_json::from_value(json!(wanted)).map_err(kube::Error::SerdeError)?;
        match live {
            _ if wanted == stored => Ok(()),
            Some(live) => self
                .maps
                .replace(PAUSES_CONFIG_MAP, &PostParams::default(), &ConfigMap { data, ..live })
                .await
                .map(drop),
            None => {
                let metadata = ObjectMeta { name: Some(PAUSES_CONFIG_MAP.into()), ..ObjectMeta::default() };
                self.maps
                    .create(&PostParams::default(), &ConfigMap { metadata, data, ..ConfigMap::default() })
                    .await
                    .map(drop)
            }
        }
    }
}
