//! The decisions for a pool whose jobs Paddock dispatches: which pod gets which job, and what to do about a reserved job
//! that has not started.

use std::{collections::HashSet, sync::Arc};

use chrono::TimeDelta;
use paddock_api::{Reason, Time};

use crate::{
    nodes::{NodeState, Nodes},
    pod::{RunnerContainer, RunnerPod, Stage},
    provider::JobState,
};

/// A warm pod needs a second. One that takes this long is on a dead node, or cannot reach the service.
const TIME_TO_TAKE_A_JOB: TimeDelta = TimeDelta::seconds(45);
/// The kubelet makes two or three attempts at a pull in this time.
const TIME_TO_RECOVER: TimeDelta = TimeDelta::seconds(30);
/// This leaves time for a new node and a large image.
const TIME_TO_START_A_POD: TimeDelta = TimeDelta::minutes(15);

#[derive(Clone, Debug, PartialEq)]
pub struct WaitingJob {
    pub id: String,
    pub queued_at: Time,
    /// Whether the job needs a pod that is made for it.
    pub needs_own_pod: bool,
}

/// The jobs that a pool could run, the most urgent first.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Queue(pub Vec<WaitingJob>);

#[derive(Debug, PartialEq)]
pub enum Place<'a> {
    Pod(&'a Arc<RunnerPod>),
    NewPod,
}

impl Queue {
    /// The jobs that no pod has. The queue is older than the pods, so it can list a job that has just been placed.
    pub fn unplaced<'a, 'p>(
        &'a self,
        pods: impl IntoIterator<Item = &'p Arc<RunnerPod>>,
    ) -> impl Iterator<Item = &'a WaitingJob> {
        let has_it = |pod: &&Arc<RunnerPod>| pod.stage() == Stage::Busy && !pod.is_terminating();
        let reserved = pods.into_iter().filter(has_it).filter_map(|pod| pod.reserved.as_ref());
        let placed: HashSet<&str> = reserved.map(|it| it.reservation.job_id.as_str()).collect();
        self.0.iter().filter(move |job| !placed.contains(job.id.as_str()))
    }

    /// The jobs that come first for the room under the cap. No other job may start before them.
    pub fn next<'a>(&'a self, pods: &[Arc<RunnerPod>], cap: u32) -> Vec<&'a WaitingJob> {
        let busy = pods.iter().filter(|pod| pod.stage() == Stage::Busy).count();
        self.unplaced(pods).take((cap as usize).saturating_sub(busy)).collect()
    }

    /// Finds a place for each job that can start now.
    pub fn place<'a>(
        &'a self,
        pods: &'a [Arc<RunnerPod>],
        cap: u32,
        nodes: &Nodes,
    ) -> Vec<(&'a WaitingJob, Place<'a>)> {
        let node_state = |pod: &RunnerPod| nodes.reason_to_move(pod).map(|(state, _)| state);
        let is_fit = |pod: &&Arc<RunnerPod>| {
            pod.idle_since().is_some() && pod.dead_sidecar.is_none() && node_state(pod) != Some(NodeState::Unreachable)
        };
        let mut idle: Vec<_> = pods.iter().filter(is_fit).collect();
        // The oldest pods go first, so that jobs help a rollout along. A job would hold up the drain of its node.
        idle.sort_by_key(|pod| (node_state(pod).is_some(), pod.created_at));
        let counts = |pod: &&Arc<RunnerPod>| match pod.stage() {
            Stage::Busy => true,
            stage => !pod.is_terminating() && (stage != Stage::Done || pod.is_held() || pod.is_attached()),
        };
        let (mut idle, mut room) = (idle.into_iter(), pods.iter().filter(counts).count()..cap as usize);
        let mut place = |job: &WaitingJob| match job.needs_own_pod {
            true => room.next().map(|_| Place::NewPod),
            false => idle.next().map(Place::Pod),
        };
        self.next(pods, cap).into_iter().filter_map(|job| Some((job, place(job)?))).collect()
    }
}

/// What to do about a pod whose job was not known to have started.
#[derive(Debug, PartialEq)]
pub enum Step {
    /// The job has started or ended, and the pod needs nothing more.
    Forget,
    /// The reservation is renewed, and the job's owner is told what holds the pod up.
    Wait(Option<String>),
    /// The pod will not start the job, so another pod gets it.
    Requeue,
    /// The pod is deleted with its whole grace period, in case it has just started the job, and another pod gets the job.
    GiveUpOnPod,
    /// The job cannot start, for this reason.
    Fail(String),
    /// The job has ended while its pod was still starting.
    Withdraw,
}

pub fn step(pod: &RunnerPod, state: JobState, nodes: &Nodes, now: Time) -> Step {
    let Some(reserved) = &pod.reserved else { return Step::Forget };
    let is_alive = pod.stage() == Stage::Busy && !pod.is_terminating();
    let problem = match &pod.container {
        RunnerContainer::Pending(Some(problem)) => Some(problem),
        _ => reserved.problem.as_ref().or(pod.refusal.as_ref()),
    };
    let age = now - pod.busy_since.unwrap_or(pod.created_at);
    match (state, problem) {
        (JobState::Running, _) => Step::Forget,
        (JobState::Over, _) if is_alive && reserved.is_pending => Step::Withdraw,
        (JobState::Over, _) => Step::Forget,
        (JobState::Waiting, _) if !is_alive => reserved.init_failure.clone().map_or(Step::Requeue, Step::Fail),
        (JobState::Waiting, _) if !reserved.reservation.has_own_pod || nodes.unreachable_since(pod).is_some() => {
            if age < TIME_TO_TAKE_A_JOB { Step::Wait(None) } else { Step::GiveUpOnPod }
        }
        (JobState::Waiting, Some(problem)) => {
            let limit = if problem.reason == Reason::Unschedulable { TIME_TO_START_A_POD } else { TIME_TO_RECOVER };
            if age < limit { Step::Wait(Some(problem.message.clone())) } else { Step::Fail(problem.message.clone()) }
        }
        (JobState::Waiting, None) if age < TIME_TO_START_A_POD => Step::Wait(None),
        (JobState::Waiting, None) => {
            Step::Fail(format!("pod {} has not started after 15 minutes; {}", pod.name, pod.hint_for_a_slow_start()))
        }
    }
}

#[cfg(test)]
mod tests {
    use paddock_api::Explanation;
    use paddock_protocol::{Ending, Job, Report};

    use super::*;
    use crate::pod::{Reservation, Reserved};

    const START: Time = Time::UNIX_EPOCH;

    fn busy(job: &str, has_own_pod: bool) -> RunnerPod {
        let reservation = Reservation { job_id: job.into(), has_own_pod, ..Reservation::default() };
        let reserved = Some(Reserved { reservation, is_pending: has_own_pod, ..Reserved::default() }.into());
        RunnerPod {
            reserved,
            report: Report { job: Some(Job::default()), ..Report::default() },
            ..RunnerPod::default()
        }
    }

    #[test]
    fn jobs_start_in_order_and_within_the_cap() {
        // A job with a capital letter needs its own pod. A pod is idle (`i`), retiring (`r`), or has the job of that name.
        for (jobs, pods, cap, expected) in [
            ("abc", "ii", 9, "a:i b:i"),
            ("abc", "air", 9, "b:i"),
            ("aBc", "i", 9, "a:i B:new"),
            ("AB", "i", 2, "A:new"),
            ("Ab", "xi", 2, ""),
            ("ab", "xyi", 2, ""),
        ] {
            let job = |id: char| WaitingJob { id: id.into(), queued_at: START, needs_own_pod: id.is_uppercase() };
            let idle = RunnerPod { report: Report { listened: true, ..Report::default() }, ..RunnerPod::default() };
            let pod = |name: char| match name {
                'i' => RunnerPod { name: "i".into(), ..idle.clone() },
                'r' => RunnerPod { retiring_since: Some(START), ..idle.clone() },
                job => busy(&job.to_string(), false),
            };
            let (queue, pods) =
                (Queue(jobs.chars().map(job).collect()), Vec::from_iter(pods.chars().map(pod).map(Arc::new)));
            let places = queue.place(&pods, cap, &Nodes::default()).into_iter().map(|(job, place)| match place {
                Place::Pod(pod) => format!("{}:{}", job.id, pod.name),
                Place::NewPod => format!("{}:new", job.id),
            });
            assert_eq!(places.collect::<Vec<_>>().join(" "), expected, "{jobs} {cap}");
        }
    }

    #[test]
    fn a_job_that_does_not_start_goes_to_another_pod_or_fails_with_the_cause() {
        let (warm, own) = (busy("a", false), busy("a", true));
        let stuck = |reason| RunnerPod {
            container: RunnerContainer::Pending(Some(Explanation::new(reason, "why"))),
            ..own.clone()
        };
        let stopped =
            RunnerPod { report: Report { ending: Some(Ending::Stopped), ..Report::default() }, ..warm.clone() };
        for (pod, state, seconds, expected) in [
            (warm.clone(), JobState::Running, 99, Step::Forget),
            (warm.clone(), JobState::Waiting, 44, Step::Wait(None)),
            (warm.clone(), JobState::Waiting, 45, Step::GiveUpOnPod),
            (RunnerPod { deadline: Some(START), ..warm.clone() }, JobState::Waiting, 1, Step::Requeue),
            (stopped, JobState::Waiting, 1, Step::Requeue),
            (warm, JobState::Over, 1, Step::Forget),
            (own.clone(), JobState::Over, 1, Step::Withdraw),
            (own.clone(), JobState::Waiting, 899, Step::Wait(None)),
            (RunnerPod { node: Some("dead".into()), ..own.clone() }, JobState::Waiting, 45, Step::GiveUpOnPod),
            (stuck(Reason::ImagePullFailed), JobState::Waiting, 30, Step::Fail("why".into())),
            (stuck(Reason::Unschedulable), JobState::Waiting, 899, Step::Wait(Some("why".into()))),
        ] {
            let mut nodes = Nodes::default();
            nodes.set("dead", NodeState::Unreachable, START);
            assert_eq!(step(&pod, state, &nodes, START + TimeDelta::seconds(seconds)), expected, "{state:?} {seconds}");
        }
    }
}
