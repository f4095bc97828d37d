//! Computes how many runners to keep warm: the floor, and on top of it as many as
//! the forecast, waiting jobs, the ramp or `scaleDownDelay` call for.

use std::sync::Arc;

use chrono::TimeDelta;
use paddock_api::{Cause, Demand, RunnerPool, RunnerPoolSpec, Time};

use super::{
    signals::Signals,
    waiting::{self, WaitingJobs},
};
use crate::pod::{RunnerPod, Stage};

/// However short `scaleDownDelay` is, GitHub gets this long to hand over a job that it has announced.
const SHORTEST_IDLE_LIMIT: TimeDelta = TimeDelta::seconds(30);

/// A ReplicaSet creates this many pods before the controller manager's rate limit slows it.
const REPLACED_AT_ONCE: u32 = 20;

#[derive(Debug, Default)]
pub struct Size {
    /// The idle runners wanted, if the busy pods leave room under the cap.
    pub warm: u32,
    /// How many of those are wanted whatever the demand.
    pub floor: u32,
    pub waiting: u32,
    /// Whether the cap leaves no room for one more job.
    pub saturated: bool,
    /// The state to store in the status, which the next decision starts from.
    pub demand: Demand,
    pub stale_jobs: Vec<String>,
    pub changes_at: Option<Time>,
}

/// The numbers of runners that each reason calls for. `paddock simulate` sizes its pool with these too.
#[derive(Clone, Copy, Default)]
pub struct Reasons {
    pub floor: u32,
    pub learnt: u32,
    pub waiting: u32,
    pub earned: u32,
    pub lingering: u32,
    /// How many of the floor's runners are too far behind to take a waiting job. A ReplicaSet creates only 20 pods a second.
    pub floor_behind: u32,
    /// The runners that were added for jobs which still wait. They are ahead of the floor's replacements.
    pub under_way: u32,
}

impl Reasons {
    /// Returns how many runners to keep beyond the floor, and why if there are any.
    pub fn extra(self) -> (u32, Option<Cause>) {
        let Self { floor, learnt, waiting, earned, lingering, floor_behind, under_way } = self;
        let beyond_the_floor = waiting.saturating_sub(floor - floor_behind).max(under_way);
        let above_the_floor = learnt.saturating_sub(floor);
        let all = [
            (lingering, Some(Cause::ScaleDownDelay)),
            (above_the_floor + earned, Some(Cause::Ramp)),
            // The floor's runners take waiting jobs too, and are replaced when they do. The learnt ones are for later jobs.
            (if above_the_floor > 0 { above_the_floor + waiting } else { beyond_the_floor }, Some(Cause::WaitingJobs)),
            (above_the_floor, Some(Cause::AutoWarm)),
            (0, None),
        ];
        // Of equal numbers, the last counts.
        all.into_iter().max_by_key(|(extra, _)| *extra).unwrap_or_default()
    }
}

/// Sizes a pool. `pods` includes recently deleted pods. `cap` is `None` if the pool may start no runner.
pub fn size(pool: &RunnerPool, cap: Option<u32>, pods: &[&Arc<RunnerPod>], signals: &Signals, now: Time) -> Size {
    let queued = signals.queue.as_ref().map(|queue| queue.unplaced(pods.iter().copied()).collect::<Vec<_>>());
    let with_own_pods = queued.iter().flatten().filter(|job| job.needs_own_pod).count() as u32;
    let (spec, pods) = (&pool.spec, pods.iter().map(|pod| pod.as_ref()).collect::<Vec<_>>());
    let stored = pool.status.as_ref().and_then(|status| status.demand.clone()).unwrap_or_default();
    let [delay, window] =
        [spec.scale_down_delay(), signals.ramp_window].map(|it| TimeDelta::from_std(it).unwrap_or_default());
    let counted = match &signals.jobs {
        _ if let Some(queued) = queued => WaitingJobs { waiting: queued.len() as u32, ..WaitingJobs::default() },
        Some(jobs) => waiting::count(jobs, &pods, delay.max(SHORTEST_IDLE_LIMIT), now),
        None => WaitingJobs {
            waiting: pool.status.as_ref().and_then(|status| status.waiting_jobs).unwrap_or_default(),
            ..WaitingJobs::default()
        },
    };
    let quick: Vec<_> = pods.iter().copied().filter(|pod| got_a_job_at_once(pod, signals)).collect();
    let counted_until = quick.iter().filter_map(|pod| pod.busy_since).max().max(stored.counted_until);
    let Some(cap) = cap else {
        let demand = Demand { cause: Cause::Stopped, counted_until, ..Demand::default() };
        return Size {
            waiting: counted.waiting - counted.assumed,
            demand,
            stale_jobs: counted.stale,
            ..Size::default()
        };
    };

    let (floor, schedule, next_schedule) = floor(spec, now);
    let room = cap.saturating_sub(floor);
    let idle: Vec<Time> = pods.iter().filter_map(|pod| pod.idle_since()).collect();
    let earned = match idle.iter().any(|since| *since + window <= now) {
        // A runner that has been idle for the whole window shows that no job is waiting.
        true => 0,
        false => (stored.earned + proofs_of_backlog(&quick, &pods, floor, &counted, &stored)).min(room),
    };
    // `scaleDownDelay` applies only to pods that demand added. A smaller `replicas` takes effect at once.
    let above_the_floor = pods.iter().filter(|pod| !pod.is_attached()).filter_map(|pod| pod.idle_since());
    let lingering = stored.extra.min(above_the_floor.filter(|since| now < *since + delay).count() as u32);
    // A new leader keeps the stored count until it has read the forecast.
    let learnt = spec.auto_warm.and(signals.auto_warm.or(pool.stored_status().auto_warm)).map_or(0, |it| it.count);
    let (waiting, of_the_floor) =
        (counted.waiting - with_own_pods, || pods.iter().filter(|pod| pod.is_attached() && pod.is_warm()));
    let floor_behind = floor.saturating_sub(of_the_floor().count() as u32 + REPLACED_AT_ONCE);
    let under_way = stored
        .extra
        .min(waiting.saturating_sub(of_the_floor().filter(|pod| pod.idle_since().is_some()).count() as u32));
    let (extra, cause) = Reasons { floor, learnt, waiting, earned, lingering, floor_behind, under_way }.extra();
    let cause = cause.unwrap_or(if schedule.is_some() { Cause::Schedule } else { Cause::Replicas });
    let busy = pods.iter().filter(|pod| pod.stage() == Stage::Busy).count() as u32;
    let cause = if floor + extra > cap.saturating_sub(busy) { Cause::MaxRunnerPods } else { cause };

    let waits = [(earned > 0).then_some(window), (lingering > 0).then_some(delay)];
    let ages = waits.into_iter().flatten().flat_map(|wait| idle.iter().map(move |since| *since + wait));
    Size {
        warm: (floor + extra).min(cap),
        floor: floor.min(cap),
        waiting: counted.waiting - counted.assumed,
        saturated: busy + counted.waiting >= cap,
        demand: Demand { cause, schedule, extra: extra.min(room), earned, counted_until },
        changes_at: ages.chain(counted.times).chain(next_schedule).filter(|at| *at > now).min(),
        stale_jobs: counted.stale,
    }
}

/// Returns the floor, the schedule that it comes from, and when it may next change.
pub fn floor(spec: &RunnerPoolSpec, now: Time) -> (u32, Option<String>, Option<Time>) {
    let windows: Vec<_> =
        spec.schedules.iter().filter_map(|schedule| Some((schedule, schedule.window(now).ok()?))).collect();
    let highest =
        windows.iter().filter(|(_, window)| window.open).map(|(schedule, _)| schedule).max_by_key(|it| it.replicas);
    let next = windows.iter().map(|(_, window)| window.changes_at).min();
    (highest.map_or(spec.replicas, |it| it.replicas), highest.map(|it| it.name.clone()), next)
}

fn got_a_job_at_once(pod: &RunnerPod, signals: &Signals) -> bool {
    // A pool that reserves its jobs knows exactly how many wait, and needs no ramp.
    let waited = pod.report.waited_millis.filter(|_| pod.reserved.is_none());
    waited.is_some_and(|waited| u128::from(waited) < signals.ramp_window.as_millis())
}

/// Counts the runners, not counted before, that got a job at once when no source had announced that job.
/// Each adds a pod besides its own replacement, so a backlog doubles the pool in each round.
fn proofs_of_backlog(
    quick: &[&RunnerPod],
    pods: &[&RunnerPod],
    floor: u32,
    counted: &WaitingJobs,
    stored: &Demand,
) -> u32 {
    // Runners that were listening before the pool's first job show no backlog, since the floor exists for such jobs.
    let first_job = pods.iter().filter_map(|pod| pod.busy_since).chain(stored.counted_until).min();
    let came_later = |pod: &RunnerPod| floor == 0 || pod.listening_since.or(pod.busy_since) > first_job;
    let proves = |pod: &&&RunnerPod| {
        pod.busy_since > stored.counted_until && came_later(pod) && !counted.expected.contains(pod.name.as_str())
    };
    quick.iter().filter(proves).count() as u32
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use paddock_api::RunnerPoolStatus;
    use paddock_protocol::{Job, Report};

    use super::*;
    use crate::{demand::jobs::JobProgress, fixtures::pool_from_yaml, pod::Owner};

    const NOW: Time = Time::from_timestamp(1_800_000_000, 0).unwrap();

    fn ago(seconds: &str) -> Time {
        NOW - TimeDelta::seconds(seconds.parse().unwrap())
    }

    /// `starting`; or `idle:S`, `quick:S` or `slow:S` for one that began to listen, or got a job at once
    /// or after a wait, S seconds ago. With a `+`, it is above the floor.
    fn pod(name: &str) -> Arc<RunnerPod> {
        let (kind, age) = name.trim_end_matches('+').split_once(':').unwrap_or((name, "0"));
        let waited_millis =
            [("quick", 50), ("slow", 9000)].into_iter().find(|(it, _)| *it == kind).map(|(_, millis)| millis);
        Arc::new(RunnerPod {
            name: name.into(),
            owner: if name.ends_with('+') {
                Owner::Pool
            } else {
                Owner::ReplicaSet { name: String::new(), uid: String::new() }
            },
            warm_label: true,
            listening_since: Some(ago(age)),
            busy_since: waited_millis.map(|_| ago(age)),
            report: Report {
                listened: kind != "starting",
                job: waited_millis.map(|_| Job::default()),
                waited_millis,
                ..Report::default()
            },
            ..RunnerPod::default()
        })
    }

    /// Each of `jobs` is the age of a queued job, or that and `>pod` for one that was taken.
    fn decide(spec: &str, stored: &Demand, pods: &str, jobs: &str) -> Size {
        let mut pool = pool_from_yaml(&format!("{{organization: acme, maxRunnerPods: 10, {spec}}}"));
        let auto_warm = Some(paddock_api::AutoWarmStatus { count: 3, ..Default::default() });
        pool.status = Some(RunnerPoolStatus { demand: Some(stored.clone()), auto_warm, ..Default::default() });
        let record = |(id, text): (usize, &str)| {
            let (age, runner) =
                text.split_once('>').map_or((text, None), |(age, runner)| (age, Some(runner.to_owned())));
            (
                id.to_string(),
                JobProgress { queued_at: Some(ago(age)), taken_at: runner.as_ref().map(|_| ago(age)), runner },
            )
        };
        let jobs = Some(jobs.split_whitespace().enumerate().map(record).collect());
        let signals = Signals { jobs, ramp_window: Duration::from_secs(3), ..Signals::default() };
        let pods: Vec<_> = pods.split_whitespace().map(pod).collect();
        size(&pool, Some(10), &pods.iter().collect::<Vec<_>>(), &signals, NOW)
    }

    fn grown(extra: u32, earned: u32) -> Demand {
        Demand { extra, earned, ..Demand::default() }
    }

    #[test]
    fn the_size_and_its_cause() {
        let always = "schedules: [{name: a, start: '* * * * *', end: '1 1 1 1 *', replicas: 0}, {name: b, start: '* * * * *', end: '1 1 1 1 *', replicas: 4}]";
        for (spec, stored, pods, jobs, warm, cause) in [
            ("replicas: 2", grown(0, 0), "idle:9 slow:1", "", 2, Cause::Replicas),
            (&format!("replicas: 7, {always}"), grown(0, 0), "", "", 4, Cause::Schedule),
            // The learnt count is 3 in each of these.
            ("replicas: 1, autoWarm: {}", grown(0, 0), "", "", 3, Cause::AutoWarm),
            ("replicas: 1, autoWarm: {}", grown(0, 0), "", "1 1", 5, Cause::WaitingJobs),
            ("replicas: 4, autoWarm: {}", grown(0, 0), "", "1 1", 4, Cause::Replicas),
            // The ramp doubles, is bounded, stops, and ignores a new runner's quick job while another is idle.
            ("replicas: 2", grown(2, 2), "slow:9 quick:1 quick:2 quick:0 quick:3", "", 8, Cause::MaxRunnerPods),
            ("replicas: 2", grown(0, 0), "slow:9 quick:1 quick:2", "", 4, Cause::Ramp),
            ("replicas: 2", grown(0, 0), "quick:1 quick:1", "", 2, Cause::Replicas),
            ("replicas: 0", grown(0, 0), "quick:1", "", 1, Cause::Ramp),
            ("replicas: 2", grown(8, 8), "quick:1", "", 10, Cause::MaxRunnerPods),
            ("replicas: 1", grown(6, 6), "idle:4 idle:1+ idle:0+ starting starting", "", 3, Cause::ScaleDownDelay),
            ("replicas: 2", grown(0, 0), "idle:9 quick:0", "", 2, Cause::Replicas),
            // Idle runners above the floor stay for the delay, unless it is the floor that was lowered.
            ("replicas: 1", grown(2, 0), "idle:5 idle:121+ idle:119+", "", 2, Cause::ScaleDownDelay),
            ("replicas: 1", grown(0, 0), "idle:5 idle:5+ idle:5+", "", 1, Cause::Replicas),
            // Each waiting job gets one runner, and is counted once, whichever source reports its start first.
            ("replicas: 1", grown(0, 0), "idle:9", "1", 1, Cause::Replicas),
            ("replicas: 1", grown(0, 0), "", "1 1 1", 3, Cause::WaitingJobs),
            ("replicas: 0", grown(2, 0), "quick:0 starting", "5 5", 1, Cause::WaitingJobs),
            ("replicas: 0", grown(2, 0), "starting starting:1", "5>starting 5", 2, Cause::WaitingJobs),
            ("replicas: 0", grown(1, 0), "quick:0", "5>quick:0", 0, Cause::Replicas),
            ("replicas: 0", grown(0, 0), "slow:30", "5", 1, Cause::WaitingJobs),
            // The floor's runner has taken one of three jobs. The other two keep their pods, and do not wait for its replacement.
            (
                "replicas: 1",
                grown(2, 0),
                "slow:1 starting starting:1+ starting:2+",
                "5>slow:1 5 5",
                3,
                Cause::WaitingJobs,
            ),
            (
                "replicas: 1",
                grown(2, 0),
                "slow:1 idle:0 starting:1+ starting:2+",
                "5>slow:1 5 5",
                2,
                Cause::WaitingJobs,
            ),
        ] {
            let size = decide(spec, &stored, pods, jobs);
            assert_eq!((size.warm, size.demand.cause), (warm, cause), "{spec} / {pods} / {jobs}");
        }
    }

    #[test]
    fn jobs_do_not_wait_for_a_large_floor_to_be_replaced() {
        let pool = pool_from_yaml("{organization: acme, replicas: 300}");
        let queued = |id: u32| (id.to_string(), JobProgress { queued_at: Some(NOW), taken_at: None, runner: None });
        let signals = Signals { jobs: Some((0..100).map(queued).collect()), ..Signals::default() };
        let starting = pod("starting");
        let extra = |replaced| size(&pool, Some(1000), &vec![&starting; replaced], &signals, NOW).demand.extra;
        assert_eq!([0, 50, 300].map(extra), [80, 30, 0]);
    }

    #[test]
    fn a_runner_earns_its_pod_once() {
        let first = decide("replicas: 0", &grown(0, 0), "quick:1", "").demand;
        assert_eq!((first.earned, decide("replicas: 0", &first, "quick:1", "").demand), (1, first));
    }

    #[test]
    fn a_job_that_an_idle_runner_is_never_given_is_forgotten() {
        let size = decide("replicas: 0", &grown(3, 0), "idle:130", "200 100 400>gone");
        assert_eq!((size.waiting, size.stale_jobs.join(" ")), (1, "0 2".into()));
        assert_eq!(size.changes_at, Some(NOW + TimeDelta::seconds(20)));
        assert_eq!(
            decide("replicas: 0", &grown(3, 0), "starting", "80000").waiting,
            1,
            "with no runner, nothing is disproved"
        );
    }
}
