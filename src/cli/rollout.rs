//! `paddock restart` and `paddock rollback`. Each edits the pool's spec, so the change is tried in one pod first.

use anyhow::Context;
use chrono::Utc;
use kube::{
    ResourceExt,
    api::{Patch, PatchParams},
};
use paddock_api::{RunnerPool, names::annotation};
use paddock_core::history::{PodSettings, ROLLED_OUT_FIELDS};
use paddock_protocol::text::one_line;
use serde_json::{Map, Value, json};
use similar::TextDiff;

use super::{
    cluster::Cluster,
    outcome::{Outcome, say},
    syncing,
};

pub async fn restart(name: &str, cluster: &Cluster) -> anyhow::Result<Outcome> {
    let pool = cluster.pool(name).await?;
    let annotations = json!({annotation::KUBECTL_RESTARTED_AT: Utc::now()});
    patch(
        &pool,
        Patch::Merge(json!({"spec": {"template": {"metadata": {"annotations": annotations}}}})),
        false,
        cluster,
    )
    .await?;
    say!("pool {} is restarting; {}", pool.key(), what_follows(&pool));
    if let Some(tool) = syncing::tool(&pool) {
        say!(
            "{tool} manages this pool. If it removes the annotation {} from spec.template, the pool restarts once more.",
            annotation::KUBECTL_RESTARTED_AT
        );
    }
    Ok(Outcome::Good)
}

pub async fn rollback(name: &str, dry_run: bool, cluster: &Cluster) -> anyhow::Result<Outcome> {
    let pool = cluster.pool(name).await?;
    let history = paddock_controller::earlier_settings(&cluster.client, &pool).await?;
    let earlier = PodSettings::previous(&pool, history).with_context(|| {
        format!(
            "pool {} has worked with no other pod settings or images, so there is nothing to go back to",
            pool.key()
        )
    })?;

    let present = json!(pool.spec.own_fields());
    let changed: Vec<_> =
        ROLLED_OUT_FIELDS.into_iter().filter(|field| earlier.spec.get(*field) != present.get(field)).collect();
    let operation = |field: &&str| match earlier.spec.get(*field) {
        Some(value) => json!({"op": "add", "path": format!("/spec/{field}"), "value": value}),
        None => json!({"op": "remove", "path": format!("/spec/{field}")}),
    };
    let is_unchanged = json!({"op": "test", "path": "/metadata/generation", "value": pool.metadata.generation});
    let operations = [is_unchanged].into_iter().chain(changed.iter().map(operation)).collect();
    patch(&pool, Patch::Json(serde_json::from_value(operations)?), dry_run, cluster).await?;

    let fields = changed.iter().map(|field| format!("spec.{field}")).collect::<Vec<_>>().join(", ");
    match dry_run {
        true => say!("pool {} would get its earlier {fields}", pool.key()),
        false => say!("pool {} has its earlier {fields} again; {}", pool.key(), what_follows(&pool)),
    }
    let yaml = |spec: &Value| {
        let shown: Map<_, _> =
            changed.iter().filter_map(|field| Some((field.to_string(), spec.get(field)?.clone()))).collect();
        if shown.is_empty() { Ok(String::new()) } else { serde_saphyr::to_string(&shown) }
    };
    let (from, to) = (yaml(&present)?, yaml(&json!(earlier.spec))?);
    say!("{}", TextDiff::from_lines(&from, &to).unified_diff().header("present", "earlier").to_string().trim_end());
    for image in &earlier.images {
        let (tag, digest) = (one_line(&image.image, 300), one_line(&image.digest, 200));
        say!(
            "The tag {tag} has moved, so the template names {tag}@{digest}. Remove the digest to follow the tag again."
        );
    }
    if let Some(tool) = syncing::tool(&pool) {
        say!(
            "{tool} manages this pool, and will undo the rollback when it next applies the pool. Make the same change in Git."
        );
    }
    Ok(Outcome::Good)
}

async fn patch(pool: &RunnerPool, patch: Patch<Value>, dry_run: bool, cluster: &Cluster) -> kube::Result<RunnerPool> {
    let params = PatchParams { dry_run, field_manager: Some("paddock-cli".into()), ..PatchParams::default() };
    cluster.api(&pool.key().namespace).patch(&pool.name_any(), &params, &patch).await
}

fn what_follows(pool: &RunnerPool) -> String {
    match pool.spec.suspend {
        true => "it is suspended, so that takes effect when you resume it".into(),
        false => format!(
            "running jobs finish, and idle pods are replaced once a new one listens. Follow it with: paddock status -n {} {} --watch",
            pool.key().namespace,
            pool.name_any()
        ),
    }
}
