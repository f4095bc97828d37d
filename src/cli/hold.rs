//! `paddock hold` and `paddock release`.

use anyhow::{Context, ensure};
use chrono::Utc;
use paddock_api::{RunnerPool, go_text, time::rfc3339};
use paddock_controller::request_hold;
use paddock_core::hold::{Granted, Request};

use super::{
    cluster::Cluster,
    outcome::{Outcome, say},
    target::Target,
};

pub async fn run(target: &Target, request: Request, cluster: &Cluster) -> anyhow::Result<Outcome> {
    let (key, pod) = target.find(cluster).await?;
    let name = &pod.name;
    ensure!(pod.report.job.is_some(), "pod {name} has had no job, so there is nothing to hold");
    let pool: RunnerPool = cluster.api(&key.namespace).get(&key.name).await?;
    let hold = pool.spec.hold.with_context(|| format!("pool {key} holds no pods; add `hold: {{}}` to its spec"))?;
    let granted = request_hold(&cluster.client, &pod, request, &hold, Utc::now()).await?;
    let Granted { length, until, at_max } =
        granted.with_context(|| format!("pod {name} has been told to go, and cannot be kept"))?;
    let limit = if at_max { ", which is the pool's hold.max" } else { "" };
    match until {
        Some(_) if length.is_zero() => say!("pod {name} is released"),
        None if length.is_zero() => say!("pod {name} will not be held after its job"),
        Some(until) => say!("pod {name} is held until {}{limit}", rfc3339(until)),
        None => say!("pod {name} will be held for {} after its job{limit}", go_text(length)),
    }
    Ok(Outcome::Good)
}
