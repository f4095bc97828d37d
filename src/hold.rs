//! How long a pod is kept after its job. People ask with one annotation, from the CLI or from Slack,
//! and a job asks through its agent. The reconciler grants either within the pool's limits.

use std::time::Duration;

use k8s_openapi::api::core::v1::Pod;
use kube::{
    Api,
    api::{Patch, PatchParams},
};
use serde_json::json;

use crate::{
    api::{Hold, Time, go_text, names::annotation, time::until},
    pool::RunnerPod,
    protocol::HoldWish,
    runtime::{Indexed, write},
};

const ATTEMPTS: usize = 5;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Request {
    /// By the pool's `hold.duration`.
    Extend,
    /// From now, or from the end of a job that is still running.
    KeepFor(Duration),
    Release,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Granted {
    /// From the job's end.
    pub length: Duration,
    /// `None` while the job runs.
    pub until: Option<Time>,
    pub at_max: bool,
}

/// How long after its job's end `pod` is to be kept. A person's word outranks the job's, and that the pool's.
pub fn length(pod: &RunnerPod, hold: &Hold) -> Duration {
    let usual = hold.duration();
    let of_job = pod.report.wishes.as_ref().and_then(|wishes| wishes.hold);
    let of_job =
        of_job.map(|HoldWish { seconds }| seconds.map_or(usual, |seconds| Duration::from_secs(seconds.into())));
    let of_pool = pod.job_end().filter(|(result, _)| hold.applies_to(*result)).map(|_| usual);
    pod.hold_for.or(of_job).or(of_pool).unwrap_or_default().min(hold.max())
}

impl Request {
    pub fn grant(self, pod: &RunnerPod, hold: &Hold, now: Time) -> Granted {
        let wanted = match self {
            Self::Extend => length(pod, hold) + hold.duration(),
            Self::KeepFor(more) => pod.finished_at.map_or(Duration::ZERO, |end| until(now, end)) + more,
            Self::Release => Duration::ZERO,
        };
        let length = wanted.min(hold.max());
        Granted { length, until: pod.finished_at.map(|end| end + length), at_max: length == hold.max() }
    }

    /// Writes the request onto `pod`, by compare-and-swap so that two extensions add up. `None` if the pod has gone.
    pub async fn make(self, pods: &Api<Pod>, pod: &RunnerPod, hold: &Hold) -> kube::Result<Option<Granted>> {
        let mut attempts = 1..=ATTEMPTS;
        loop {
            let live = pods.get_opt(&pod.name).await?.map(|live| RunnerPod::digest(&live));
            let Some(live) = live.filter(|live| live.uid == pod.uid && !live.is_terminating()) else { return Ok(None) };
            let granted = self.grant(&live, hold, chrono::Utc::now());
            let annotations = json!({annotation::HOLD_FOR: go_text(granted.length)});
            let patch = json!({"metadata": {"resourceVersion": live.version, "annotations": annotations}});
            match pods.patch(&pod.name, &PatchParams::default(), &Patch::Merge(patch)).await {
                Err(error) if write::was_overtaken(&error) && attempts.next().is_some() => {}
                outcome => return outcome.map(|_| Some(granted)),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::protocol::{Ending, JobResult, Report, Wishes};

    const END: Time = Time::from_timestamp(1_000_000, 0).unwrap();

    fn pod(result: JobResult, wish: Option<Option<u32>>, minutes_asked: Option<u64>) -> RunnerPod {
        let wishes = wish.map(|seconds| Wishes { hold: Some(HoldWish { seconds }), ..Wishes::default() });
        RunnerPod {
            report: Report { ending: Some(Ending::Job { result, cause: None }), wishes, ..Report::default() },
            finished_at: Some(END),
            hold_for: minutes_asked.map(Duration::from_mins),
            ..RunnerPod::default()
        }
    }

    #[test]
    fn a_person_outranks_the_job_and_the_job_the_pool_but_nobody_the_limit() {
        use JobResult::{Failure, Success};
        for (pod, expected) in [
            (pod(Success, None, None), "0s"),
            (pod(Failure, None, None), "20m"),
            (pod(Success, Some(None), None), "20m"),
            (pod(Failure, Some(Some(0)), None), "0s"),
            (pod(Success, Some(Some(u32::MAX)), None), "6h"),
            (pod(Failure, Some(Some(3600)), Some(0)), "0s"),
            (pod(Success, Some(Some(60)), Some(90)), "1h30m"),
            (pod(Success, None, Some(9999)), "6h"),
        ] {
            assert_eq!(go_text(length(&pod, &Hold::default())), expected, "{pod:?}");
        }
    }

    #[test]
    fn requests_stop_at_the_limit() {
        let now = END + Duration::from_mins(5);
        for (request, asked, expected, at_max) in [
            (Request::Extend, None, "40m", false),
            (Request::Extend, Some(350), "6h", true),
            (Request::KeepFor(Duration::from_hours(1)), None, "1h5m", false),
            (Request::KeepFor(Duration::from_hours(9)), None, "6h", true),
            (Request::Release, Some(60), "0s", false),
        ] {
            let granted = request.grant(&pod(JobResult::Failure, None, asked), &Hold::default(), now);
            assert_eq!((go_text(granted.length).as_str(), granted.at_max), (expected, at_max), "{request:?}");
        }
    }
}
