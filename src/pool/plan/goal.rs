//! What the pool should be: how many runners are warm, and from which template.
//!
//! The Deployment holds only a template that has worked, its very first excepted. A changed one
//! runs in a single trial pod until that pod listens.

use super::holds::{self, Held};
use crate::{
    api::{Revision, Time},
    demand::{self, Size},
    pool::{Owner, RunnerPod, Stage, observe::Snapshot, render::Template},
};

pub struct Goal<'a> {
    /// The idle runners wanted, if the cap has room.
    pub warm: u32,
    /// How that comes about.
    pub size: Size,
    pub cap: u32,
    pub held: Vec<Held>,
    /// What the Deployment should hold. With `None`, it is left alone.
    pub deploy: Option<&'a Template>,
    pub trial: Option<&'a Template>,
    pub proven: Option<Revision>,
    /// Whether a trial pod takes the place of a warm one.
    pub crowded: bool,
}

impl<'a> Goal<'a> {
    pub fn of(snapshot: &'a Snapshot, now: Time) -> Self {
        let spec = &snapshot.pool.spec;
        let running = snapshot.is_allowed() && !spec.suspend;
        let cap = snapshot.judgement.cap(&snapshot.pool);
        let known: Vec<_> = snapshot.pods.iter().chain(&snapshot.departed).collect();
        let size = demand::size(&snapshot.pool, running.then_some(cap), &known, &snapshot.signals, now);
        let warm = size.warm;

        let asked =
            snapshot.template.as_ref().ok().filter(|_| snapshot.is_allowed() && !snapshot.deployment.is_foreign());
        let has_worked = |template: &&Template| {
            snapshot
                .pods
                .iter()
                .chain(&snapshot.departed)
                .any(|pod| pod.revision == template.revision && pod.is_proof())
        };
        let proven =
            asked.filter(has_worked).map(|template| &template.revision).or(snapshot.stored().proven_revision.as_ref());

        let (deploy, trial) = match (snapshot.deployment.ours().and_then(|live| live.template.as_ref()), asked) {
            (Some(deployed), Some(asked)) if deployed != asked && proven != Some(&asked.revision) => {
                (Some(deployed), running.then_some(asked))
            }
            (deployed, asked) => (asked.or(deployed), None),
        };
        let busy = snapshot.pods.iter().filter(|pod| pod.stage() == Stage::Busy).count();
        let held = holds::choose(snapshot, &size, cap, now);
        Self {
            warm,
            size,
            cap,
            deploy,
            trial,
            proven: proven.cloned(),
            crowded: warm > 0 && busy + held.len() + warm as usize >= cap as usize,
            held,
        }
    }

    /// The templates that pods are wanted from, the newer first.
    pub fn revisions(&self) -> impl Iterator<Item = &'a Revision> {
        self.trial.into_iter().chain(self.deploy).map(|template| &template.revision)
    }

    pub fn hold_of(&self, pod: &RunnerPod) -> Option<&Held> {
        self.held.iter().find(|held| held.pod.uid == pod.uid)
    }

    pub fn is_trial(&self, pod: &RunnerPod) -> bool {
        pod.owner == Owner::Pool
            && self.hold_of(pod).is_none()
            && !pod.is_terminating()
            && self.trial.is_some_and(|template| template.revision == pod.revision)
    }
}
