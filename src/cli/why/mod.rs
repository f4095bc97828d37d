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
    let pools = super::cluster::resolved(cluster.search(&ListParams::default()).await?);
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
    let serves = |pool: &&RunnerPool| match run.is_build {
        true => pool.spec.capabilities().dispatches_jobs,
        false => pool.spec.scope().is_some_and(|scope| scope.covers(&repository)),
    };
    let serving: Vec<_> = pools.iter().filter(serves).collect();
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
        Err(_) if serving.is_empty() && run.is_build => {
            findings.push(Finding::Fault("no pool that you can see serves a queue; create one for the step's".into()))
        }
        Err(_) if serving.is_empty() => {
            findings.push(Finding::Fault(format!("no pool serves {repository}; create one for it or its organization")))
        }
        Err(error) => findings.push(Finding::Note(format!(
            "for a job that waits, try paddock why LABELS; the waiting jobs cannot be listed: {error}"
        ))),
    }
    if findings.is_empty() {
        findings.push(Finding::Fine(format!(
            "no job of {run} waits, and none has run here within the hour that Events last"
        )));
    }
    Ok(findings)
}

/// Any credential that may read a repository lists all of a run's jobs, so up to three are tried. Each queue lists only its own.
async fn waiting_jobs(
    run: &RunUrl,
    repository: &Scope,
    pools: &[&RunnerPool],
    cluster: &Cluster,
) -> anyhow::Result<Vec<QueuedJob>> {
    let providers = providers::connect(cluster).await?;
    let (is_build, run) = (run.is_build, RunRef { repository: repository.clone(), id: run.id });
    let ask = async |pool: &RunnerPool| {
        let admitted = providers.admit(&Arc::new(pool.clone()), Purpose::Inspect)?;
        anyhow::Ok(admitted.account.waiting_jobs(&run).await?)
    };
    let mut outcome = Err(anyhow::anyhow!("no pool has a credential for it"));
    for (index, pool) in pools.iter().enumerate() {
        match &mut outcome {
            Err(_) if is_build || index < 3 => outcome = ask(pool).await,
            Ok(jobs) if is_build && pools[..index].iter().all(|it| it.runs_on() != pool.runs_on()) => {
                jobs.extend(ask(pool).await?)
            }
            _ => {}
        }
    }
    outcome
}
