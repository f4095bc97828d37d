//! `paddock runners`: each runner, as the cluster and as GitHub see it.

use std::{collections::BTreeMap, time::Duration};

use anyhow::Context;
use k8s_openapi::api::core::v1::Pod;
use kube::{api::ListParams, runtime::watcher};
use serde::Serialize;

use super::{
    Verdict,
    cluster::Cluster,
    github::{Github, for_a_person},
    output::{BAD, Cell, Listing, Row, age},
    say, status,
    target::member,
};
use crate::{
    api::{
        Lenient, RunnerPool, Time,
        names::{ClusterId, OwnerLabel, label},
    },
    github::{Access, Deletion, Mark, Runner},
    pool::{RunnerPod, Stage},
    protocol::{Job, State},
    text::one_line,
};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Sighting {
    namespace: String,
    pool: String,
    name: String,
    /// `leaked` for a runner that has no pod.
    state: &'static str,
    github: Seen,
    job: Option<Job>,
    node: Option<String>,
    created_at: Option<Time>,
    held_until: Option<Time>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Seen {
    Online,
    Busy,
    Offline,
    Absent,
    /// GitHub could not be asked.
    Unknown,
}

const LEAKED: &str = "leaked";

impl Row for Sighting {
    const COLUMNS: &[&str] = &["NAMESPACE", "NAME", "POOL", "STATE", "GITHUB", "NODE", "AGE", "JOB"];
    const PLURAL: &str = "runners";

    fn key(&self) -> (String, String) {
        (self.namespace.clone(), self.name.clone())
    }

    fn cells(&self, now: Time) -> Vec<Cell> {
        let at_odds = self.state == LEAKED
            || self.state == State::Idle.as_str() && matches!(self.github, Seen::Offline | Seen::Absent);
        let github = Cell::from(format!("{:?}", self.github).to_lowercase());
        vec![
            self.namespace.as_str().into(),
            self.name.as_str().into(),
            self.pool.as_str().into(),
            self.state.into(),
            if at_odds { github.styled(BAD) } else { github },
            self.node.clone().unwrap_or_default().into(),
            self.created_at.map(|at| age(at, now)).unwrap_or_default().into(),
            self.job.as_ref().map(Job::to_string).unwrap_or_default().into(),
        ]
    }
}

fn state(pod: &RunnerPod) -> &'static str {
    match pod.stage() {
        Stage::Busy => State::Busy.as_str(),
        _ if pod.is_terminating() => "terminating",
        _ if pod.is_held() => State::Held.as_str(),
        Stage::Failed => "failed",
        Stage::Done => State::Finished.as_str(),
        Stage::Starting | Stage::Idle => pod.report.state().as_str(),
    }
}

/// `runners` is `None` if GitHub could not be asked.
fn compare(pool: &RunnerPool, pods: &[RunnerPod], runners: Option<&[Runner]>) -> Vec<Sighting> {
    let seen = |name: &str| match runners.map(|all| all.iter().find(|runner| runner.name == name)) {
        None => Seen::Unknown,
        Some(None) => Seen::Absent,
        Some(Some(runner)) if runner.busy => Seen::Busy,
        Some(Some(Runner { status: Some(Lenient::Read(status)), .. })) if status == "online" => Seen::Online,
        Some(Some(_)) => Seen::Offline,
    };
    let mut names: BTreeMap<&str, Option<&RunnerPod>> =
        runners.into_iter().flatten().map(|runner| (&*runner.name, None)).collect();
    names.extend(pods.iter().map(|pod| (&*pod.name, Some(pod))));
    let sighting = |(name, pod): (&str, Option<&RunnerPod>)| Sighting {
        namespace: pool.key().namespace,
        pool: pool.key().name,
        name: name.into(),
        state: pod.map_or(LEAKED, state),
        github: seen(name),
        job: pod.and_then(|pod| pod.report.job.clone()),
        node: pod.and_then(|pod| pod.node.clone()),
        created_at: pod.map(|pod| pod.created_at),
        held_until: pod.and_then(|pod| pod.held_until),
    };
    names.into_iter().map(sighting).collect()
}

/// One listing of each scope serves all of its pools.
type Lists = Vec<(Access, Vec<Runner>)>;

/// The pool's runners at GitHub, and the pods that were there after that was asked.
struct Survey {
    runners: anyhow::Result<(Access, Vec<Runner>)>,
    pods: Vec<RunnerPod>,
}

impl Survey {
    async fn of(pool: &RunnerPool, lists: &mut Lists, github: &Github, cluster: &Cluster) -> anyhow::Result<Self> {
        let runners = registered(pool, lists, github).await;
        let labelled = ListParams::default().labels(&format!("{}={}", label::POOL, pool.key().name));
        let pods = cluster.api::<Pod>(&pool.key().namespace).list(&labelled).await?;
        let pods: Vec<_> = pods.iter().filter_map(member).map(|(_, pod)| pod).collect();
        let confirm = async {
            let (access, mark, listed) = runners?;
            let mut ours = Vec::new();
            for runner in listed {
                match pods.iter().any(|pod| pod.name == runner.name) {
                    true => ours.push(runner),
                    false => ours.extend(access.confirm(&runner, &mark).await?),
                }
            }
            Ok((access, ours))
        };
        Ok(Self { runners: confirm.await, pods })
    }
}

async fn registered(
    pool: &RunnerPool,
    lists: &mut Lists,
    github: &Github,
) -> anyhow::Result<(Access, Mark, Vec<Runner>)> {
    // A scale set has none, and no runner has the one that stands in for it.
    let owner = pool.status.as_ref().and_then(|status| status.owner_label.clone());
    let mark = Mark::of(
        pool,
        pool.serving_registration(),
        owner.unwrap_or_else(|| OwnerLabel::new(&ClusterId(String::new()), &pool.key())),
    );
    let access = github.access(pool).await?;
    if !lists.iter().any(|(other, _)| other.shares_list_with(&access)) {
        lists.push((access.clone(), access.runners().await.map_err(|refusal| for_a_person(refusal.problem))?));
    }
    let shared = lists.iter().filter(|(other, _)| other.shares_list_with(&access)).flat_map(|(_, runners)| runners);
    let ours = shared.filter(|runner| runner.may_have(&mark)).cloned().collect();
    Ok((access, mark, ours))
}

pub async fn list(name: Option<&str>, listing: &Listing, cluster: &Cluster) -> anyhow::Result<Verdict> {
    let (github, mut warned) = (Github::new(cluster).await?, Vec::new());
    let look = async || {
        let (mut rows, mut lists) = (Vec::new(), Lists::new());
        for pool in status::pools(name, listing, cluster).await? {
            let Survey { runners, pods } = Survey::of(&pool, &mut lists, &github, cluster).await?;
            if let (Err(error), false) = (&runners, warned.contains(&pool.key())) {
                anstream::eprintln!("paddock: GitHub's view of pool {} is unknown: {error}", pool.key());
                warned.push(pool.key());
            }
            rows.extend(compare(&pool, &pods, runners.as_ref().ok().map(|(_, runners)| &runners[..])));
        }
        Ok(rows)
    };
    // Each look spends the pools' own quota.
    let changes = listing.changes::<Pod>(watcher::Config::default().labels(label::POOL), cluster);
    listing.show(look, changes, Duration::from_secs(5)).await.map(|_| Verdict::Good)
}

pub async fn prune(name: &str, dry_run: bool, cluster: &Cluster) -> anyhow::Result<Verdict> {
    let pool = cluster.api::<RunnerPool>(&cluster.namespace).get_opt(name).await?;
    let pool = pool.with_context(|| {
        format!("namespace {} has no pool {name}; for a deleted pool's runners, make it again", cluster.namespace)
    })?;
    let Survey { runners, pods } = Survey::of(&pool, &mut Lists::new(), &Github::new(cluster).await?, cluster).await?;
    let (access, mut leaked) = runners?;
    leaked.retain(|runner| pods.iter().all(|pod| pod.name != runner.name));
    let mut all_gone = true;
    for runner in &leaked {
        let fate = match dry_run {
            true => "would be removed",
            false if access.delete(runner).await? == Deletion::Gone => "is removed",
            false => {
                all_gone = false;
                "still has a job at GitHub; try again in ten minutes"
            }
        };
        say!("runner {} {fate}", one_line(&runner.name, 100));
    }
    if leaked.is_empty() {
        say!("pool {} has no leaked runners", pool.key());
    }
    Ok(Verdict::of(all_gone))
}
