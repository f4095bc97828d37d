//! The faults of the soak.

use std::{
    cell::{Cell, RefCell},
    collections::BTreeSet,
    time::Duration,
};

use clap::ValueEnum;
use fastrand::Rng;
use k8s_openapi::api::core::v1::Pod;
use kube::{ResourceExt, api::DeleteParams};
use tokio::time::sleep;

use super::{
    nodes::{Nodes, has_no_job},
    pools::{self, CAP},
};
use crate::support::{slack::SlackFault, *};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Mischief {
    Rollout,
    BrokenRollout,
    ClassEdit,
    Scale,
    Suspend,
    TightQuota,
    Task,
    Eviction,
    PodDeletion,
    ControllerKill,
    ControllerRestart,
    StoreKill,
    StoreDiskFull,
    GitHubFault,
    SlackFault,
    Drain,
    NodeCutOff,
    NodeDeath,
}

impl Mischief {
    pub fn takes_a_node_away(self) -> bool {
        matches!(self, Self::NodeCutOff | Self::NodeDeath)
    }

    fn needs_the_nodes(self) -> bool {
        matches!(self, Self::ControllerKill | Self::StoreKill | Self::StoreDiskFull | Self::Drain)
    }
}

/// What the faults have done that may end a job.
#[derive(Default)]
pub struct Harm {
    pub deleted_pods: BTreeSet<String>,
    pub pods_of_dead_nodes: BTreeSet<String>,
    /// Those of the dead nodes' pods of which the controller had heard of no job.
    pub died_unreported: BTreeSet<String>,
}

pub struct Injector<'a> {
    s: &'a Scenario,
    pools: &'a [Pool<'a>],
    nodes: Nodes<'a>,
    harm: RefCell<Harm>,
    /// GitHub's faults come in turn.
    github_faults: Cell<usize>,
}

impl<'a> Injector<'a> {
    pub async fn new(s: &'a Scenario, pools: &'a [Pool<'a>]) -> Self {
        Self { s, pools, nodes: Nodes::start(s).await, harm: RefCell::default(), github_faults: Cell::new(0) }
    }

    /// Faults are dealt in shuffled rounds. The first has each kind once, so that a short run has as many kinds as it can.
    pub fn deck(&self, faults: usize, random: &mut Rng) -> Vec<Mischief> {
        use Mischief::*;
        let of_pools = [Rollout, BrokenRollout, ClassEdit, Scale, Suspend, TightQuota, Task, Eviction, PodDeletion];
        let of_services = [ControllerKill, ControllerRestart, StoreKill, StoreDiskFull, GitHubFault, SlackFault];
        let of_nodes = if self.nodes.are_several() { &[Drain, NodeCutOff, NodeDeath][..] } else { &[] };
        let mut deck = [&of_pools[..], &of_services, of_nodes].concat();
        random.shuffle(&mut deck);
        while deck.len() < faults {
            let more = [[GitHubFault; 4], [Rollout, BrokenRollout, Scale, PodDeletion]].concat();
            let mut round = [[&of_pools[..], &of_services, &more].concat().repeat(2), of_nodes.to_vec()].concat();
            random.shuffle(&mut round);
            deck.extend(round);
        }
        deck.truncate(faults);
        deck
    }

    /// Ends every fault, and gives each pool a template that works.
    pub async fn end(self) -> Harm {
        self.s.behave().await;
        self.s.misbehave(Fault::ShortLocks).await;
        controllers::steady().await;
        for pool in self.pools {
            pool.edit(&format!(
                "{{autoWarm: null, headroom: 0, {}}}",
                pools::template(pools::images(&pool.name)[0], 0)
            ))
            .await;
        }
        self.harm.into_inner()
    }

    pub async fn inflict(&self, mischief: Mischief, dice: &mut Rng) {
        let (s, pool) = (self.s, &self.pools[dice.usize(..self.pools.len())]);
        // The webhook may have just been killed.
        let edit =
            async |spec: String| drop(eventually("the edit is taken", async || pool.try_edit(&spec).await).await);
        let a_moment = Duration::from_millis(dice.u64(500..3000));
        let some_pods = async |dice: &mut Rng| {
            let pods = pool.view().await.pods.into_iter().filter(|pod| !pod.is_terminating());
            let mut names: Vec<String> = pods.map(|pod| pod.name_any()).collect();
            dice.shuffle(&mut names);
            names.into_iter().take(dice.usize(1..=4))
        };
        let _kept = if mischief.needs_the_nodes() { Some(self.nodes.keep().await) } else { None };
        match mischief {
            Mischief::Rollout => edit(pools::template(pools::images(&pool.name)[dice.usize(..2)], dice.u32(..))).await,
            // The bad template stays until the pool's next rollout, so its trial is retried under load.
            Mischief::BrokenRollout => edit(pools::template("missing:1", dice.u32(..))).await,
            Mischief::ClassEdit => pools::edit_class(s, dice.u32(..)).await,
            Mischief::Scale => {
                let scale = format!("scale runnerpool {} --replicas={}", pool.name, dice.u32(..2));
                eventually("the pool is scaled", async || s.try_kubectl(&words(&scale), "").await).await;
                sleep(a_moment / 2).await;
                edit(format!("{{replicas: {}, maxRunnerPods: {}}}", dice.u32(2..4), dice.usize(4..=CAP))).await;
            }
            Mischief::Suspend => {
                edit("suspend: true".into()).await;
                sleep(a_moment / 2).await;
                edit("suspend: false".into()).await;
            }
            Mischief::TightQuota => {
                let selector = format!("{{matchLabels: {{kubernetes.io/metadata.name: {}}}}}", s.namespace);
                let spec = format!("{{namespaceSelector: {selector}, hard: {{pods: {}}}}}", dice.u32(5..25));
                let apply = async || s.try_for_the_cluster("RunnerQuota", &s.namespace, &spec).await;
                eventually("the quota is taken", apply).await;
                sleep(a_moment * 3).await;
                s.kubectl(&format!("delete runnerquota {}", s.namespace)).await;
            }
            Mischief::Task => {
                let name = format!("task-{}", dice.u32(..));
                let spec = format!("pool: {}, command: ['true'], timeout: 2m", self.pools[0].name);
                eventually("the task is taken", async || s.try_task(&name, &spec).await).await;
            }
            // Either may find that its pod has just gone, and eviction may be refused.
            Mischief::Eviction => {
                for pod in some_pods(dice).await {
                    let outcome = pool.evict(&pod).await;
                    // A pod that runs container jobs is not evicted while no controller answers.
                    let may_fail = pool.name == "containers";
                    assert!(
                        matches!(outcome, Ok(()) | Err(404 | 409 | 429)) || may_fail && outcome == Err(500),
                        "{outcome:?}"
                    );
                    self.harm.borrow_mut().deleted_pods.extend(outcome.is_ok().then_some(pod));
                }
            }
            Mischief::PodDeletion => {
                for pod in some_pods(dice).await {
                    let outcome = pool.pods().delete(&pod, &DeleteParams::default()).await;
                    self.harm.borrow_mut().deleted_pods.extend(outcome.is_ok().then_some(pod));
                }
            }
            Mischief::ControllerKill => {
                let mut victims = self.nodes.replicas().await;
                dice.shuffle(&mut victims);
                for (pod, node) in &victims[..dice.usize(1..=victims.len())] {
                    self.nodes.hosts().await[node].kill(std::slice::from_ref(pod)).await;
                }
            }
            Mischief::ControllerRestart => {
                let (pod, _) = dice.choice(self.nodes.replicas().await).unwrap();
                controllers::kubectl(&format!("delete pod --wait=false --ignore-not-found {pod}")).await;
            }
            Mischief::StoreKill => {
                for host in self.nodes.hosts().await.values() {
                    host.kill_store().await;
                }
            }
            // The nodes share the volume.
            Mischief::StoreDiskFull => {
                let hosts = self.nodes.hosts().await;
                let host = hosts.values().next().unwrap();
                host.fill_store_volume().await;
                sleep(a_moment * 2).await;
                host.free_store_volume().await;
            }
            // Each ends before the next, because GitHub itself would end jobs in an outage with short locks.
            Mischief::GitHubFault => {
                let (all, turn) = (Fault::value_variants(), self.github_faults.replace(self.github_faults.get() + 1));
                s.misbehave_for(all[turn % all.len()], a_moment * 2).await;
                sleep(a_moment * 2).await;
            }
            Mischief::SlackFault => {
                let faults = [SlackFault::Outage, SlackFault::InternalError, SlackFault::RateLimit];
                slack::misbehave(s, dice.choice(faults)).await;
                sleep(a_moment).await;
                slack::misbehave(s, None).await;
                slack::hang_up(s, dice.bool()).await;
            }
            Mischief::Drain => {
                let pods = self.nodes.drain(dice).await;
                self.harm.borrow_mut().deleted_pods.extend(pods);
            }
            Mischief::NodeCutOff => self.nodes.cut_off(dice).await,
            Mischief::NodeDeath => {
                let (pods, mut harm) = (self.nodes.kill(dice).await, self.harm.borrow_mut());
                harm.died_unreported.extend(pods.iter().filter(|pod| has_no_job(pod)).map(Pod::name_any));
                harm.pods_of_dead_nodes.extend(pods.iter().map(Pod::name_any));
            }
        }
    }
}
