//! How long a pod is kept after its job. People ask with one annotation, from the CLI or from Slack,
//! and a job asks through its agent. The reconciler grants either within the pool's limits.

use std::time::Duration;

use paddock_api::{Hold, Time, time::until};
use paddock_protocol::{HoldRequest, JobResult};

use crate::pod::{JobEnd, RunnerPod};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Request {
    /// Extends the hold by the pool's `hold.duration`.
    Extend,
    /// Holds the pod for this long from now, or from the end of a job that is still running.
    KeepFor(Duration),
    Release,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Granted {
    /// The length of the hold, measured from the job's end.
    pub length: Duration,
    /// `None` while the job runs.
    pub until: Option<Time>,
    pub at_max: bool,
}

/// How long `pod` is held after its job. A user's request overrides the job's, which overrides the pool's default.
pub fn length(pod: &RunnerPod, hold: &Hold) -> Duration {
    let usual = hold.duration();
    let of_job = pod.report.requests.as_ref().and_then(|requests| requests.hold);
    let of_job =
        of_job.map(|HoldRequest { seconds }| seconds.map_or(usual, |seconds| Duration::from_secs(seconds.into())));
    // A job that has gone over a limit needs debugging as much as one that has failed.
    let applies = |end: &JobEnd| {
        hold.applies_to(end.result) || end.exceeded_limit.is_some() && hold.applies_to(JobResult::Failure)
    };
    let of_pool = pod.job_end().filter(applies).map(|_| usual);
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
}

#[cfg(test)]
mod tests {
    use paddock_api::go_text;
    use paddock_protocol::{Ending, JobRequests, Report};

    use super::*;

    const END: Time = Time::from_timestamp(1_000_000, 0).unwrap();

    fn pod(result: JobResult, request: Option<Option<u32>>, minutes_asked: Option<u64>) -> RunnerPod {
        let requests =
            request.map(|seconds| JobRequests { hold: Some(HoldRequest { seconds }), ..JobRequests::default() });
        RunnerPod {
            report: Report {
                ending: Some(Ending::Job { result, cause: None, interruption: None }),
                requests,
                ..Report::default()
            },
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
