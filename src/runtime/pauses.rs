//! Shares GitHub's rate-limit pauses through a ConfigMap, so that neither the other replica nor a
//! restarted one calls early. Each key is a [`PauseKey`], and each value the end of its pause.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use chrono::Utc;
use k8s_openapi::{api::core::v1::ConfigMap, apimachinery::pkg::apis::meta::v1::ObjectMeta};
use kube::{Api, api::PostParams, runtime::watcher::Event};
use serde_json::json;
use tracing::warn;

use super::{Context, write::was_overtaken};
use crate::{
    api::{Time, names::system::PAUSES_CONFIG_MAP},
    github::PauseKey,
};

type Pauses = BTreeMap<PauseKey, Time>;

fn in_force(map: &ConfigMap, now: Time) -> Pauses {
    let entry =
        |(id, until): (&String, &String)| Some((PauseKey::parse(id)?, until.parse().ok().filter(|end| *end > now)?));
    map.data.iter().flatten().filter_map(entry).collect()
}

pub fn on_change(context: Arc<Context>) -> impl FnMut(Event<ConfigMap>) {
    move |event| {
        if let Event::Apply(map) | Event::InitApply(map) = event {
            let now = Utc::now();
            in_force(&map, now).into_iter().for_each(|(id, until)| context.github.quotas.adopt(id, until, now));
            // So that each pool on such a quota says so.
            context.wake_tokens.wake_all(&context);
        }
    }
}

pub async fn keep_published(context: Arc<Context>) -> anyhow::Result<()> {
    loop {
        context.github.quotas.paused().await;
        while let Err(error) = publish(&context).await {
            if !was_overtaken(&error) {
                warn!("cannot tell the other replica of a rate limit: {error}");
                tokio::time::sleep(Duration::from_secs(5)).await;
            }
        }
    }
}

async fn publish(context: &Context) -> kube::Result<()> {
    let (maps, now) = (Api::<ConfigMap>::namespaced(context.client.clone(), &context.options.namespace), Utc::now());
    let live = maps.get_opt(PAUSES_CONFIG_MAP).await?;
    let stored = live.as_ref().map(|live| in_force(live, now)).unwrap_or_default();
    let mut wanted = stored.clone();
    for (id, until) in context.github.quotas.pauses(now) {
        wanted.entry(id).and_modify(|end| *end = until.max(*end)).or_insert(until);
    }
    let data = serde_json::from_value(json!(wanted)).map_err(kube::Error::SerdeError)?;
    match live {
        _ if wanted == stored => Ok(()),
        Some(live) => {
            maps.replace(PAUSES_CONFIG_MAP, &PostParams::default(), &ConfigMap { data, ..live }).await.map(drop)
        }
        None => {
            let metadata = ObjectMeta { name: Some(PAUSES_CONFIG_MAP.into()), ..ObjectMeta::default() };
            maps.create(&PostParams::default(), &ConfigMap { metadata, data, ..ConfigMap::default() }).await.map(drop)
        }
    }
}
