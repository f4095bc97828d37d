//! `paddock doctor`: checks each part of the installation, and each pool's credential.

use std::sync::Arc;

use anyhow::{Context, ensure};
use chrono::{TimeDelta, Utc};
use k8s_openapi::api::{apps::v1::Deployment, coordination::v1::Lease, core::v1::Secret};
use kube::api::PostParams;
use paddock_api::{
    ConditionType, Reason, RunnerPool,
    names::{port, system},
    task::RunnerTask,
};
use paddock_controller::SlackTokens;
use paddock_core::records::JobFilter;
use paddock_providers::{Providers, Purpose};
use paddock_runtime::Error;
use serde_json::json;

use super::{
    cluster::{Cluster, explain},
    findings::{Finding, Format, report},
    outcome::Outcome,
    providers::{self, from_this_machine},
    records::ask::{self, Reach},
};

pub async fn run(format: Format, cluster: &Cluster) -> anyhow::Result<Outcome> {
    let pools = super::cluster::resolved(cluster.search(&Default::default()).await?);
    let providers = providers::connect(cluster).await?;
    let mut findings = vec![
        finding("controller", controller(cluster).await),
        finding("leader", leader(cluster).await),
        finding("webhook", webhook(pools.first(), cluster).await),
        finding("policy", policy(cluster).await),
    ];
    if findings.iter().all(|finding| matches!(finding, Finding::Note(_))) {
        let cure = "you may check no part of the installation; ask an administrator to run paddock doctor";
        findings.push(Finding::Unknown(cure.into()));
    }
    findings.push(store(cluster).await);
    if pools.iter().any(|pool| pool.spec.notifications.as_ref().is_some_and(|it| it.slack.is_some())) {
        findings.push(finding("Slack", slack(cluster).await));
    }
    for pool in &pools {
        let (name, status) = (format!("pool {}", pool.key()), pool.status.clone().unwrap_or_default());
        let tried = finding(&name, credential(pool, &providers).await);
        let unready = status.finding(ConditionType::Ready, false).filter(|_| !matches!(tried, Finding::Fault(_)));
        findings.push(tried);
        findings.extend(unready.map(|problem| match problem.reason {
            Reason::Starting | Reason::TryingTemplate | Reason::Deleting => Finding::Note(format!("{name}: {problem}")),
            _ => Finding::Fault(format!("{name}: {problem}")),
        }));
        findings
            .extend(status.warnings().into_iter().flatten().map(|warning| Finding::Note(format!("{name}: {warning}"))));
    }
    format.report(&findings)
}

/// A check that this user may not make, or this machine cannot, is reported as a note and not as a fault.
fn finding(part: &str, outcome: anyhow::Result<String>) -> Finding {
    let is_uncheckable = |error: &anyhow::Error| match (error.downcast_ref(), error.downcast_ref::<Error>()) {
        (Some(kube::Error::Api(status)), _) => status.is_forbidden(),
        (_, problem) => problem.is_some_and(|it| it.reason.is_an_outage()),
    };
    match outcome {
        Ok(text) => Finding::Fine(format!("{part}: {text}")),
        Err(error) if is_uncheckable(&error) => Finding::Note(format!("{part}: not checked: {}", explain(&error))),
        Err(error) => Finding::Fault(format!("{part}: {}", explain(&error))),
    }
}

async fn controller(cluster: &Cluster) -> anyhow::Result<String> {
    let namespace = &cluster.controller_namespace;
    let live = cluster.api::<Deployment>(namespace).get_opt(system::DEPLOYMENT).await?;
    let live = live
        .with_context(|| format!("it is not in namespace {namespace}; install it, or pass --controller-namespace"))?;
    let (ready, wanted) =
        (live.status.and_then(|it| it.ready_replicas).unwrap_or(0), live.spec.and_then(|it| it.replicas).unwrap_or(1));
    ensure!(
        ready >= wanted.max(1),
        "{ready} of {wanted} replicas are ready; see kubectl -n {namespace} describe deployment,pods"
    );
    Ok(format!("{ready} replicas are ready"))
}

async fn leader(cluster: &Cluster) -> anyhow::Result<String> {
    let lease = cluster
        .api::<Lease>(&cluster.controller_namespace)
        .get_opt(system::LEASE)
        .await?
        .and_then(|it| it.spec)
        .unwrap_or_default();
    // The margin is generous, because this machine's clock may be off.
    let fresh = lease.renew_time.is_some_and(|at| at.0.as_second() > (Utc::now() - TimeDelta::minutes(2)).timestamp());
    let holder = lease.holder_identity.filter(|_| fresh);
    let holder = holder.with_context(|| {
        format!(
            "no replica leads, so no pool is looked after; see kubectl -n {} logs deployment/paddock",
            cluster.controller_namespace
        )
    })?;
    Ok(holder.split('_').next().unwrap_or_default().into())
}

/// Tests the webhook with a dry run of a pool that only the webhook would reject.
async fn webhook(example: Option<&RunnerPool>, cluster: &Cluster) -> anyhow::Result<String> {
    let probe = RunnerPool::new("paddock-doctor", serde_json::from_value(json!({"organization": "not a name"}))?);
    let pools = cluster.api(&example.map_or(cluster.namespace.clone(), |pool| pool.key().namespace));
    match pools.create(&PostParams { dry_run: true, ..PostParams::default() }, &probe).await {
        Err(kube::Error::Api(status))
            if status.details.iter().flat_map(|it| &it.causes).any(|it| it.field == "spec.organization") =>
        {
            Ok("it refuses a bad pool".into())
        }
        Err(kube::Error::Api(status)) if !status.is_forbidden() => {
            anyhow::bail!(
                "the API server must reach the webhook's port of the controller's pods, {} by default: {}",
                port::ADMISSION,
                status.message
            )
        }
        Err(error) => Err(error.into()),
        Ok(_) => anyhow::bail!(
            "a bad pool was let in; restore ValidatingWebhookConfiguration {}",
            system::WEBHOOK_CONFIGURATION
        ),
    }
}

async fn policy(cluster: &Cluster) -> anyhow::Result<String> {
    cluster.policy().await?.error.map_or(Ok("it is valid".into()), |error| Err(anyhow::Error::msg(error)))
}

/// Jobs run without the store, so its absence is only a note.
async fn store(cluster: &Cluster) -> Finding {
    match ask::jobs(JobFilter::default(), 1, Reach::Search, cluster).await {
        Ok(_) => Finding::Fine("store: it answers".into()),
        Err(error) => Finding::Note(format!("store: {}", explain(&error))),
    }
}

async fn slack(cluster: &Cluster) -> anyhow::Result<String> {
    let secret = cluster.api::<Secret>(&cluster.controller_namespace).get_opt(system::SLACK_SECRET).await?;
    let cure = || {
        format!(
            "pools want messages, so create Secret {}/{} with bot-token and app-token",
            cluster.controller_namespace,
            system::SLACK_SECRET
        )
    };
    secret.as_ref().and_then(SlackTokens::read).map(|_| "its Secret has a bot token".into()).with_context(cure)
}

async fn credential(pool: &RunnerPool, providers: &Providers) -> anyhow::Result<String> {
    Ok(providers.admit(&Arc::new(pool.clone()), Purpose::Inspect)?.account.check().await.map_err(from_this_machine)?)
}

/// Lists the objects whose finalizers need the controller. The Helm chart runs this before it is uninstalled.
pub async fn before_uninstall(namespaces: &[String], cluster: &Cluster) -> anyhow::Result<Outcome> {
    let mut left = Vec::new();
    for namespace in namespaces.iter().map(|name| Some(name.as_str())).chain(namespaces.is_empty().then_some(None)) {
        let pools: Vec<RunnerPool> = cluster.list(namespace, &Default::default()).await?;
        let tasks: Vec<RunnerTask> = cluster.list(namespace, &Default::default()).await?;
        left.extend(pools.iter().map(|pool| format!("RunnerPool {}", pool.key())));
        left.extend(
            tasks.iter().filter(|task| task.spec.cluster.is_some()).map(|task| format!("RunnerTask {}", task.key())),
        );
    }
    let cure = "still exists, and only the controller can clean up after it; delete it first";
    Ok(report(&left.iter().map(|name| Finding::Fault(format!("{name} {cure}"))).collect::<Vec<_>>()))
}
