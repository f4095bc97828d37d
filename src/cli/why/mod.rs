//! `paddock why`: gathers what is known of a pool, some labels, a pod or a run. [`pools`] and [`jobs`] put it into words.

mod jobs;
mod pools;

use std::sync::Arc;

use chrono::Utc;
use k8s_openapi::api::core::v1::Pod;
use kube::api::ListParams;
use paddock_api::{RunnerPool, Scope, names::label};
use paddock_core::{
    demand::{QueuedJob, RunRef},
    records::JobFilter,
};
use paddock_providers::Purpose;

use self::jobs::Known;
use super::{
    cluster::{Cluster, explain},
    findings::Finding,
    providers,
    records::{
        ask::{self, Reach},
        logs::MOST_OF_A_RUN,
    },
    target::{RunUrl, Target, member},
};

pub async fn findings(subject: &str, cluster: &Cluster) -> anyhow::Result<Vec<Finding>> {
    let all = super::cluster::resolved(cluster.search(&ListParams::default()).await?);
    if subject.contains("://") {
        let run: RunUrl = subject.parse().map_err(anyhow::Error::msg)?;
        return of_run(&run, &known(run.filter(), &all, cluster).await?, &all, cluster).await;
    }
    let labels = pools::labels(subject);
    let of_labels = || pools::of_labels(&labels, &all.iter().collect::<Vec<_>>());
    let named: Vec<_> =
        all.iter().filter(|pool| pool.key().name == subject || pool.key().to_string() == subject).collect();
    if let Some(here) = named.iter().find(|pool| pool.key().namespace == cluster.namespace) {
        return Ok(pools::of_pool(here));
    }
    if all.iter().any(|pool| pools::lacks(pool, &labels).is_empty()) {
        return Ok(of_labels());
    }
    if !named.is_empty() {
        return Ok(named.into_iter().flat_map(pools::of_pool).collect());
    }
    let findings = match (subject.parse(), subject.parse()) {
        (Ok(id), _) => of_number(id, &all, cluster).await?,
        (_, Ok(Target::Pod { namespace, name })) => {
            let known = known(JobFilter { pod: Some(name.clone()), ..JobFilter::default() }, &all, cluster).await?;
            known.of_pod(namespace.as_deref(), &name, Utc::now())
        }
        _ => Vec::new(),
    };
    Ok(if findings.is_empty() { of_labels() } else { findings })
}

/// Reads the Events of the core API, because the stock role `view` may not list those of `events.k8s.io`.
async fn known<'a>(filter: JobFilter, pools: &'a [RunnerPool], cluster: &Cluster) -> kube::Result<Known<'a>> {
    let of_pools =
        [ListParams::default().labels(label::POOL), ListParams::default().fields("involvedObject.kind=RunnerPool")];
    let (pods, events, stored) = tokio::join!(
        cluster.search::<Pod>(&of_pools[0]),
        cluster.search(&of_pools[1]),
        ask::jobs(filter, MOST_OF_A_RUN, Reach::Search, cluster)
    );
    let stored = stored.map_err(|error| explain(&error));
    Ok(Known::new(pools, pods?.iter().filter_map(member).collect(), events?, stored))
}

async fn of_number(id: u64, pools: &[RunnerPool], cluster: &Cluster) -> anyhow::Result<Vec<Finding>> {
    let (known, mut findings) =
        (known(JobFilter { run: Some(id), ..JobFilter::default() }, pools, cluster).await?, Vec::new());
    for run in known.runs_numbered(id) {
        findings.extend(of_run(&run, &known, pools, cluster).await?);
    }
    if findings.is_empty() {
        findings.push(Finding::Unknown(format!(
            "run {id}: {}; for a job that waits, give the run's address",
            known.no_record()
        )));
    }
    Ok(findings)
}

async fn of_run(
    run: &RunUrl,
    known: &Known<'_>,
    pools: &[RunnerPool],
    cluster: &Cluster,
) -> anyhow::Result<Vec<Finding>> {
    let mut findings = known.of_run(run);
    let (has_record, repository) = (!findings.is_empty(), Scope::repository(&run.repository));
    let unknown = |rest: &str| Finding::Unknown(format!("{run}: {}{rest}", known.no_record()));
    findings.extend(known.gap().filter(|_| has_record));
    let Some(repository) = repository else { return Ok(if has_record { findings } else { vec![unknown("")] }) };
    let serves = |pool: &&RunnerPool| match run.is_build {
        true => pool.spec.capabilities().dispatches_jobs,
        false => pool.spec.scope().is_some_and(|scope| scope.covers(&repository)),
    };
    let serving: Vec<_> = pools.iter().filter(serves).collect();
    match waiting_jobs(run, &repository, &serving, cluster).await {
        Ok(jobs) if jobs.is_empty() && !has_record => findings.push(unknown("; none of them waits")),
        Ok(jobs) => {
            for QueuedJob { name, labels, .. } in jobs {
                findings.push(Finding::Note(format!(
                    "job {name:?} waits for a runner with the labels {}",
                    labels.join(", ")
                )));
                findings.extend(pools::of_labels(&labels, &serving));
            }
        }
        Err(_) if serving.is_empty() && has_record => {}
        Err(_) if serving.is_empty() && run.is_build => {
            findings.push(Finding::Fault("no pool that you can see serves a queue; create one for the step's".into()))
        }
        Err(_) if serving.is_empty() => findings.push(Finding::Fault(format!(
            "no pool that you can see serves {repository}; pass -n, or create a pool for it or its organization"
        ))),
        Err(error) => {
            let cause = Some(explain(&error)).filter(|text| !text.contains("is forbidden"));
            let cause = cause.unwrap_or("that needs the pool's credential, which you may not read".into());
            findings.push(Finding::Note(format!("the waiting jobs cannot be listed: {cause}; try paddock why LABELS")));
            if !has_record {
                findings.push(unknown(""));
                findings.extend(serving.into_iter().flat_map(pools::of_pool).filter_map(as_suspicion));
            }
        }
    }
    Ok(findings)
}

/// With no labels to go by, a pool's fault may have nothing to do with the run.
fn as_suspicion(finding: Finding) -> Option<Finding> {
    match finding {
        Finding::Fault(text) | Finding::Note(text) => Some(Finding::Note(format!("if a job waits for {text}"))),
        Finding::Fine(_) | Finding::Unknown(_) => None,
    }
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
