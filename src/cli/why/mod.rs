//! `paddock why`: gathers what is known of a pool, some labels or a run. [`reasons`] puts it into words.

mod reasons;

use k8s_openapi::api::{core::v1::Pod, events::v1::Event};
use kube::api::ListParams;

use super::{
    Verdict,
    cluster::Cluster,
    findings::{Finding, report},
    github::Github,
    target::{RunUrl, member},
};
use crate::{
    api::{RunnerPool, Scope, names::label},
    github::WorkflowJob,
};

pub async fn run(subject: &str, cluster: &Cluster) -> anyhow::Result<Verdict> {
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
    let pods: Vec<_> = pods.iter().filter_map(member).filter(|(_, pod)| run.is_run_of(pod)).collect();
    let events: Vec<Event> = cluster.search(&ListParams::default().fields("regarding.kind=RunnerPool")).await?;
    let mut findings = reasons::of_run(run, &pods, &events);

    let Some(repository) = Scope::repository(&run.repository) else { return Ok(findings) };
    let serving: Vec<_> =
        pools.iter().filter(|pool| pool.spec.scope().is_some_and(|scope| scope.covers(&repository))).collect();
    match waiting_jobs(run, &repository, &serving, cluster).await {
        Ok(jobs) => {
            for WorkflowJob { name, labels, .. } in jobs {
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

/// Any pool's credential will do, if it may read the repository's runs.
async fn waiting_jobs(
    run: &RunUrl,
    repository: &Scope,
    pools: &[&RunnerPool],
    cluster: &Cluster,
) -> anyhow::Result<Vec<WorkflowJob>> {
    let (github, mut outcome) = (Github::new(cluster).await?, Err(anyhow::anyhow!("no pool has a credential for it")));
    for pool in pools.iter().take(3) {
        if outcome.is_err() {
            outcome = async { Ok(github.access(pool).await?.jobs(repository, run.id).await?) }.await;
        }
    }
    let waits = |job: &WorkflowJob| job.conclusion.is_none() && job.runner_name.as_deref().is_none_or(str::is_empty);
    Ok(outcome?.into_iter().filter(waits).collect())
}
