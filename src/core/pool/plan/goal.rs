//! What the pool should be: how many runners are warm, and from which template.
//!
//! The Deployment holds only a template that has worked, except for its very first. A changed template
//! runs in a single trial pod until that pod listens.

use chrono::TimeDelta;
use paddock_api::{RegistrationKind, Revision, Time};

use super::{action::Held, holds};
use crate::{
    demand::{self, Size},
    pod::{Owner, RunnerPod, Stage},
    pool::snapshot::Snapshot,
    render::Template,
};

/// A pool that has had no job for this long is assumed to have none waiting.
const QUIET_PERIOD: TimeDelta = TimeDelta::seconds(30);

pub struct Goal<'a> {
    /// The idle runners wanted, if the cap has room.
    pub warm: u32,
    /// How many of those are wanted whatever the demand.
    pub floor: u32,
    /// The sizing decision that `warm` and `floor` come from.
    pub size: Size,
    pub cap: u32,
    pub held: Vec<Held>,
    /// What the Deployment should hold. With `None`, it is left alone.
    pub deploy: Option<&'a Template>,
    pub trial: Option<&'a Template>,
    pub proven: Option<Revision>,
    /// Whether a trial pod takes the slot of a warm pod.
    pub trial_needs_slot: bool,
    /// Whether a template that has failed before must leave that slot to jobs.
    pub trial_is_deferred: bool,
    /// When `trial_is_deferred` may change without new input.
    pub quiet_at: Option<Time>,
    /// The spec's template has worked, but the old one must first run the jobs that its scale set was given.
    pub awaits_promotion: bool,
}

impl<'a> Goal<'a> {
    pub fn of(snapshot: &'a Snapshot, now: Time) -> Self {
        let spec = &snapshot.pool.spec;
        let running = snapshot.is_allowed() && !spec.suspend;
        let cap = snapshot.decision.cap(&snapshot.pool);
        let known: Vec<_> = snapshot.pods.iter().chain(&snapshot.deleted_pods).collect();
        let size = demand::size(&snapshot.pool, running.then_some(cap), &known, &snapshot.signals, now);
        let warm = size.warm;

        let asked =
            snapshot.template.as_ref().ok().filter(|_| snapshot.is_allowed() && !snapshot.deployment.is_foreign());
        let has_worked = |template: &&Template| {
            snapshot
                .pods
                .iter()
                .chain(&snapshot.deleted_pods)
                .any(|pod| pod.revision == template.revision && pod.proves_template())
        };
        let proven =
            asked.filter(has_worked).map(|template| &template.revision).or(snapshot.stored().proven_revision.as_ref());

        let deployed = snapshot.deployment.ours().and_then(|live| live.template.as_ref());
        let leaves_jobs_behind =
            deployed.and_then(|it| it.registration).is_some_and(|it| it.capabilities().assigns_jobs)
                && !spec.capabilities().assigns_jobs
                && running
                && size.waiting > 0
                && snapshot.signals.has_assigned_jobs;
        let (deploy, trial) = match (deployed, asked) {
            (Some(deployed), Some(asked)) if deployed != asked && proven != Some(&asked.revision) => {
                (Some(deployed), running.then_some(asked))
            }
            _ if leaves_jobs_behind => (deployed, None),
            _ => (asked.or(deployed), None),
        };
        let busy = snapshot.pods.iter().filter(|pod| pod.stage() == Stage::Busy).count();
        let held = holds::choose(snapshot, &size, cap, now);
        let trial_needs_slot = warm > 0 && busy + held.len() + warm as usize >= cap as usize;

        let has_failed = |template: &Template| snapshot.stored().backoff(&template.revision).is_some();
        let is_stuck = |template: &Template| {
            snapshot.pods.iter().any(|pod| pod.revision == template.revision && pod.problem(now).is_some())
        };
        let old_one_works = deploy.is_some_and(|template| !has_failed(template) && !is_stuck(template));
        let is_retry = trial_needs_slot && old_one_works && trial.is_some_and(has_failed);
        // Where pods are slow to start, a pool with a backlog can go a long time with no job.
        let has_backlog = size.waiting > 0 || size.demand.earned > 0;
        let last_job = known.iter().filter_map(|pod| pod.busy_since.max(pod.busy_since.and(pod.finished_at))).max();
        let quiet_at = last_job.map(|at| at + QUIET_PERIOD).filter(|at| is_retry && *at > now);
        Self {
            warm,
            floor: size.floor,
            cap,
            deploy,
            trial,
            proven: proven.cloned(),
            trial_needs_slot,
            trial_is_deferred: is_retry && (busy > 0 || has_backlog || quiet_at.is_some()),
            quiet_at,
            awaits_promotion: trial.is_none() && running && asked.is_some_and(|asked| deploy != Some(asked)),
            size,
            held,
        }
    }

    /// The registration kinds that must be kept working, beginning with the one that is to get new jobs.
    pub fn registrations(&self, snapshot: &Snapshot) -> Vec<RegistrationKind> {
        let asked = snapshot.pool.spec.registration;
        let deployed = self.deploy.map(|template| template.registration);
        let serving = deployed.flatten().filter(|_| !self.awaits_promotion).unwrap_or(asked);
        let living = snapshot.pods.iter().filter(|pod| !matches!(pod.stage(), Stage::Done | Stage::Failed));
        let in_use: Vec<_> = living.map(|pod| pod.registration).chain(deployed).collect();
        // Tenants can edit pods and Deployments, so those objects may keep a kind in use but may not add one.
        let former = snapshot.stored().registrations.iter().copied();
        let mut kinds = vec![asked];
        kinds.extend(former.filter(|kind| *kind != asked && (in_use.contains(&Some(*kind)) || in_use.contains(&None))));
        kinds.sort_by_key(|kind| *kind != serving);
        kinds
    }

    pub fn is_current(&self, pod: &RunnerPod) -> bool {
        self.deploy.is_some_and(|template| template.revision == pod.revision)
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
