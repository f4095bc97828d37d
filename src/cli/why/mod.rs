//! `paddock why`: gathers what is known of a pool, some labels or a run. [`reasons`] puts it into words.

mod reasons;

use std::sync::Arc;

use k8s_openapi::api::{core::v1::Pod, events::v1::Event};
use kube::api::ListParams;
use paddock_api::{RunnerPool, Scope, names::label};
use paddock_core::demand::{QueuedJob, RunRef};
use paddock_providers::Purpose;

use super::{
    cluster::Cluster,
    findings::{Finding, report},
    outcome::Outcome,
    providers,
    target::{RunUrl, member},
};

pub async fn run(subject: &str, cluster: &Cluster) -> anyhow::Result<Outcome> {
    let pools: Vec<RunnerPool> = cluster.search(&ListParams::default()).await?;
    let named = |pool: &&RunnerPool| pool.key().name == subject;
    let here = pools.iter().filter(named).find(|pool| pool.key().namespace == cluster.namespace);
    let findings = match here {
        _ if subject.contains("://") => of_run(&subject.parse().map_err(anyhow::Error::msg)?, &pools, cluster).await?,
        Some(pool) => reasons::of_pool(pool),
        None => {
            let labels = reasons::labels(subject);
            match pools.iter().find(named) {
                Some(pool) if !pools.iter().any(|pool| reasons::lacks(pool, &labels).is_empty()) => {
                    reasons::of_pool(pool)
                }
                _ => reasons::of_labels(&labels, &pools.iter().collect::<Vec<_>>()),
            }
        }
    };
    Ok(report(&findings))
}

async fn of_run(run: &RunUrl, pools: &[RunnerPool], cluster: &Cluster) -> anyhow::Result<Vec<Finding>> {
    let pods: Vec<Pod> = cluster.search(&ListParams::default().labels(label::POOL)).await?;
    let pods: Vec<_> =
        pods.iter().filter_map(member).filter(|(_, pod)| run.includes(pod.report.job.as_ref())).collect();
    let events: Vec<Event> = cluster.search(&ListParams::default().fields("regarding.kind=RunnerPool")).await?;
    let mut findings = reasons::of_run(run, &pods, &events);

    let Some(repository) = Scope::repository(&run.repository) else { return Ok(findings) };
    let serving: Vec<_> =
        pools.iter().filter(|pool| pool.spec.scope().is_some_and(|scope| scope.covers(&repository))).collect();
    match waiting_jobs(run, &repository, &serving, cluster).await {
        Ok(jobs) => {
            for QueuedJob { name, labels, .. } in jobs {
                findings.push(Finding::Note(format!(
                    "job {name:?} waits for a runner with the labels {}",
                    labels.join(", ")
                )));
                findings.extend(reasons::of_labels(&labels, &serving));
            }
        }
        Err(_) if serving.is_empty() => {
            findings.push(Finding::Fault(format!("no pool serves {repository}; create one for it or its organization")))
        }
        Err(error) => findings.push(Finding::Note(format!(
            "for a job that waits, try paddock why LABELS; GitHub cannot be asked: {error}"
        ))),
    }
    if findings.is_empty() {
        findings.push(Finding::Fine(format!(
            "no job of {run} waits, and none has run here within the hour that Events last"
        )));
    }
    Ok(findings)
}

/// Tries up to three pools' credentials, because any that may read the repository's runs will do.
async fn waiting_jobs(
    run: &RunUrl,
    repository: &Scope,
    pools: &[&RunnerPool],
    cluster: &Cluster,
) -> anyhow::Result<Vec<QueuedJob>> {
    let providers = providers::connect(cluster).await?;
    let run = RunRef { repository: repository.clone(), id: run.id };
    let mut outcome = Err(anyhow::anyhow!("no pool has a credential for it"));
    for pool in pools.iter().take(3) {
        if outcome.is_err() {
            let admitted = providers.admit(&Arc::new(RunnerPool::clone(pool)), Purpose::Inspect)?;
            outcome = admitted.account.waiting_jobs(&run).await.map_err(Into::into);
        }
    }
    outcome
}
