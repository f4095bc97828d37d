//! What the pool should be: how many runners are warm, and from which template.
//!
//! The Deployment holds only a template that has worked, except for its very first. A changed template
//! runs in a single trial pod until that pod listens. So does a first template while the pool wants no other pod, and
//! so does a template whose tags may have moved.

use std::sync::Arc;

use chrono::TimeDelta;
use paddock_api::{Amounts, Reason, RegistrationKind, Revision, Time};

use super::{action::Held, holds, images::Templates, slow_starts::SlowStarts};
use crate::{
    demand::{self, Size},
    fleet::claim::Want,
    pod::{Owner, RunnerPod, Stage},
    pool::snapshot::Snapshot,
    render::Template,
};

/// A pool that has had no job for this long is assumed to have none waiting.
const QUIET_PERIOD: TimeDelta = TimeDelta::seconds(30);
/// A pod that has been unschedulable for this long is not merely waiting for another to finish terminating.
const TIME_TO_SCHEDULE: TimeDelta = TimeDelta::seconds(10);
/// An idle pod is kept out of an unschedulable trial pod's way for this long, in case that is the room it lacks.
const TIME_TO_TAKE_ROOM: TimeDelta = TimeDelta::seconds(30);

#[derive(Clone, Copy, PartialEq)]
pub enum TrialPurpose {
    FirstTemplate,
    Edit,
    MovedTags,
}

pub struct Goal<'a> {
    /// The idle runners wanted, if the cap has room.
    pub warm: u32,
    /// How many of those the Deployment should hold.
    pub floor: u32,
    /// The sizing decision that `warm` and `floor` come from.
    pub size: Size,
    pub cap: u32,
    pub want: Want,
    pub held: Vec<Held>,
    /// What the Deployment should hold. With `None`, it is left alone.
    pub deploy: Option<&'a Template>,
    pub trial: Option<&'a Template>,
    pub trial_purpose: Option<TrialPurpose>,
    /// The pods that a first template has made for jobs look like its trial pod, and only the oldest is kept as that.
    oldest_of_trial: Option<&'a String>,
    pub proven: Option<Revision>,
    pub slow_starts: SlowStarts<'a>,
    /// Whether a trial pod takes the slot of a warm pod.
    pub trial_needs_slot: bool,
    /// Whether a template that has failed before must leave that slot to jobs.
    pub trial_is_deferred: bool,
    /// When the goal may change without new input.
    pub changes_at: Vec<Time>,
    /// The spec's template has worked, but the old one must first run the jobs that its scale set was given.
    pub awaits_promotion: bool,
}

impl<'a> Goal<'a> {
    pub fn of(snapshot: &'a Snapshot, templates: Option<&'a Templates>, now: Time) -> Self {
        let spec = &snapshot.pool.spec;
        let running = snapshot.is_allowed() && !spec.suspend;
        let cap = snapshot.decision.cap(&snapshot.pool);
        let known: Vec<_> = snapshot.known_pods().collect();
        let size = demand::size(&snapshot.pool, running.then_some(cap), &known, &snapshot.signals, now);
        let (own_cap, share) = (cap, snapshot.fleet.share.as_ref());
        let cap = share.map_or(cap, |share| share.cap.min(cap));
        // Idle and held pods make room for the pods that the next jobs need to have made for them.
        let next_jobs = snapshot.signals.queue.iter().flat_map(|queue| queue.next(&snapshot.pods, cap));
        let cap = cap - next_jobs.filter(|job| running && job.needs_own_pod).count() as u32;
        let warm = if share.is_some() { size.warm.min(cap) } else { size.warm };

        let templates = templates.filter(|_| snapshot.is_allowed() && !snapshot.deployment.is_foreign());
        let asked = templates.map(|templates| &templates.asked);
        let has_worked = templates.filter(|templates| templates.images.is_some());
        let proven = has_worked.map(|it| &it.asked.revision).or(snapshot.stored().proven_revision.as_ref());

        // The pods of a restored Deployment would be marked with the pool's former UID, and could not register.
        let live = snapshot.deployment.ours().filter(|live| !snapshot.pool.is_successor_for(&live.metadata));
        let deployed = live.and_then(|live| live.template.as_ref());
        let leaves_jobs_behind =
            deployed.and_then(|it| it.registration).is_some_and(|it| it.capabilities().assigns_jobs)
                && !spec.capabilities().assigns_jobs
                && running
                && size.waiting > 0
                && snapshot.signals.has_assigned_jobs;
        let trial_purpose = templates.and_then(|it| trial_purpose(snapshot, it, deployed, proven, size.warm, now));
        let keeps_deployed = trial_purpose == Some(TrialPurpose::Edit) || leaves_jobs_behind;
        let deploy = if keeps_deployed { deployed } else { asked.or(deployed) };
        let trial_purpose = trial_purpose.filter(|_| running);
        let trial = trial_purpose.and(templates).map(|templates| &templates.trial);

        let busy = snapshot.pods.iter().filter(|pod| pod.stage() == Stage::Busy).count();
        let held = holds::choose(snapshot, &size, cap, now);
        let in_use = (busy + held.len()) as u32 + warm;
        let of_trial = snapshot.pods.iter().filter(|pod| trial.is_some_and(|it| it.revision == pod.revision));
        let of_pool = of_trial.clone().filter(|pod| pod.owner == Owner::Pool && !pod.is_terminating());
        let oldest_of_trial = of_pool.min_by_key(|pod| (pod.created_at, &pod.uid)).map(|pod| &pod.uid);
        let lacks_room_from = of_trial.filter_map(|pod| lacks_room_at(pod)).min();
        let lacks_room_until = lacks_room_from.map(|from| from + TIME_TO_TAKE_ROOM);
        // The pool then acts as if it were at its cap, where an idle pod makes room for the trial.
        let makes_room = lacks_room_from <= Some(now) && Some(now) < lacks_room_until && warm > 0 && size.waiting == 0;
        let cap = if makes_room { cap.min(in_use) } else { cap };
        let trial_needs_slot = warm > 0 && in_use >= cap;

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
        // A ReplicaSet would replace its pods without asking whose turn it is, so a pool with a share makes all its own.
        let makes_all_pods = share.is_some() || deploy.is_some_and(|it| is_rejected_by_kubelets(snapshot, it, proven));
        let pod = deploy.and_then(|template| template.pod().spec).filter(|_| snapshot.fleet.share.is_some());
        Self {
            warm,
            floor: if makes_all_pods { 0 } else { size.floor },
            want: Want::of(&size, pod.as_ref().map(Amounts::of_pod).unwrap_or_default(), own_cap, trial.is_some()),
            cap,
            deploy,
            trial,
            trial_purpose,
            oldest_of_trial,
            proven: proven.cloned(),
            slow_starts: SlowStarts::of(snapshot),
            trial_needs_slot,
            trial_is_deferred: snapshot.fleet.rollout_must_wait
                || is_retry && (busy > 0 || has_backlog || quiet_at.is_some()),
            changes_at: [quiet_at, lacks_room_until, templates.and_then(|it| it.check_at)]
                .into_iter()
                .flatten()
                .collect(),
            awaits_promotion: trial_purpose != Some(TrialPurpose::Edit)
                && running
                && asked.is_some_and(|asked| deploy != Some(asked)),
            size,
            held,
        }
    }

    /// The registration kinds that must be kept working, beginning with the one that is to get new jobs.
    pub fn registrations(&self, snapshot: &Snapshot) -> Vec<RegistrationKind> {
        let asked = snapshot.pool.spec.provider();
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
        let trial = self.trial.filter(|_| self.trial != self.deploy);
        trial.into_iter().chain(self.deploy).map(|template| &template.revision)
    }

    pub fn hold_of(&self, pod: &RunnerPod) -> Option<&Held> {
        self.held.iter().find(|held| held.pod.uid == pod.uid)
    }

    pub fn is_trial(&self, pod: &RunnerPod) -> bool {
        pod.owner == Owner::Pool
            && self.hold_of(pod).is_none()
            && !pod.is_terminating()
            && self.trial.is_some_and(|template| template.revision == pod.revision)
            && (self.trial != self.deploy || self.oldest_of_trial == Some(&pod.uid))
    }
}

fn trial_purpose(
    snapshot: &Snapshot,
    templates: &Templates,
    deployed: Option<&Template>,
    proven: Option<&Revision>,
    warm: u32,
    now: Time,
) -> Option<TrialPurpose> {
    let Templates { asked, trial, check_at, .. } = templates;
    match deployed {
        // A pool at zero waits for its next job, so that no node is started only to look up a tag.
        _ if proven == Some(&asked.revision) => {
            let is_wanted = warm > 0 || snapshot.pods.iter().any(|pod| pod.revision == trial.revision && pod.is_warm());
            (is_wanted && check_at.is_some_and(|at| at <= now)).then_some(TrialPurpose::MovedTags)
        }
        Some(deployed) if deployed != asked => Some(TrialPurpose::Edit),
        _ => (warm == 0).then_some(TrialPurpose::FirstTemplate),
    }
}

/// A ReplicaSet replaces rejected pods as fast as it can, so the pool then makes its pods itself, with a backoff.
/// One rejected pod of a proven template is let pass, because a node can fill up just as a pod is bound to it.
fn is_rejected_by_kubelets(snapshot: &Snapshot, template: &Template, proven: Option<&Revision>) -> bool {
    let backoff = snapshot.stored().backoff(&template.revision).filter(|it| it.reason == Reason::PodRejected);
    let rejected = snapshot.pods.iter().filter(|pod| pod.revision == template.revision && pod.is_rejected());
    let is_new = |pod: &&Arc<RunnerPod>| backoff.is_none_or(|it| it.pod_uid != pod.uid);
    let rejections = backoff.map_or(0, |it| it.attempts as usize) + rejected.filter(is_new).count();
    rejections > usize::from(proven == Some(&template.revision))
}

/// When `pod` has waited long enough for room on a node that another pod should make way.
pub fn lacks_room_at(pod: &RunnerPod) -> Option<Time> {
    (pod.start.lacks_room && pod.is_warm()).then(|| pod.created_at + TIME_TO_SCHEDULE)
}
