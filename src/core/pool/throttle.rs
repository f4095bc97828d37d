//! How often a pool is planned, and how often its counts are stored. Without these limits the cost
//! of a job would grow with its pool, and each step of each pod would cost a write.

use std::time::{Duration, Instant};

use paddock_api::{AutoWarmStatus, Demand, Reason, RunnerPoolStatus};

/// A reconcile reads every pod, so the pause after it grows with the pool: 1 ms for 20 pods, 250 ms for 5,000.
const REST_PER_POD: Duration = Duration::from_micros(50);
/// How far the counts in a status may lag while pods come and go.
const LONGEST_LAG: Duration = Duration::from_secs(3);
const BETWEEN_COUNTS: Duration = Duration::from_secs(1);
/// A pool's share of a quota follows its counts within this time, and one write then stores both.
const TIME_TO_ALLOCATE: Duration = Duration::from_millis(500);

#[derive(Default)]
pub struct Throttle {
    rests_until: Option<Instant>,
    stored_at: Option<Instant>,
    lagging_since: Option<Instant>,
}

impl Throttle {
    pub fn delay_left(&self, now: Instant) -> Option<Duration> {
        self.rests_until.filter(|until| *until > now).map(|until| until - now)
    }

    pub fn note_pass(&mut self, pods: usize, now: Instant) {
        self.rests_until = Some(now + REST_PER_POD * pods as u32);
    }

    /// How long to put off storing `fresh`. With `None` it is to be stored now, if it differs at all.
    pub fn status_write_delay(
        &mut self,
        stored: &RunnerPoolStatus,
        fresh: &RunnerPoolStatus,
        now: Instant,
    ) -> Option<Duration> {
        if stored == fresh {
            self.lagging_since = None;
            return None;
        }
        let lagging_since = *self.lagging_since.get_or_insert(now);
        let complete_at = lagging_since + fresh.share.as_ref().map_or(Duration::ZERO, |_| TIME_TO_ALLOCATE);
        let due = match fresh.starting == 0 && fresh.idle >= fresh.desired {
            _ if !differs_only_in_counts(stored, fresh) => now,
            true => self.stored_at.map_or(now, |at| at + BETWEEN_COUNTS).max(complete_at),
            false => lagging_since + LONGEST_LAG,
        };
        (due > now).then(|| due - now)
    }

    /// Until this is called, a write that has come due stays due.
    pub fn note_stored(&mut self, now: Instant) {
        if self.lagging_since.take().is_some() {
            self.stored_at = Some(now);
        }
    }
}

/// No decision depends on the counts, so they may lag. The controller or a user depends on the rest of the status.
fn differs_only_in_counts(stored: &RunnerPoolStatus, fresh: &RunnerPoolStatus) -> bool {
    let RunnerPoolStatus { replicas, starting, idle, busy, .. } = *stored;
    // Under a backlog `countedUntil` changes with every job. It may lag, because a scale-up also changes `earned`.
    let counted_until = stored.demand.as_ref().and_then(|demand| demand.counted_until);
    let demand = fresh.demand.clone().map(|it| if it.earned > 0 { Demand { counted_until, ..it } } else { it });
    // A share changes with every job, and who holds the room changes with every job of any pool.
    let gist = |status: &RunnerPoolStatus| {
        let mut status = status.clone();
        status.share = status.share.map(|_| Default::default());
        // A job also changes the forecast's figures, and shows that the class works.
        status.auto_warm = status.auto_warm.map(|it| AutoWarmStatus { count: it.count, ..Default::default() });
        status.class.iter_mut().for_each(|class| class.job_passed = false);
        let at_share = status.conditions.iter_mut().filter(|it| it.reason == Reason::AtShare.to_string());
        at_share.for_each(|condition| condition.message.clear());
        status
    };
    gist(stored) == RunnerPoolStatus { replicas, starting, idle, busy, demand, ..gist(fresh) }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn counts(starting: u32, idle: u32, busy: u32) -> RunnerPoolStatus {
        RunnerPoolStatus { desired: 2, starting, idle, busy, demand: Some(Demand::default()), ..Default::default() }
    }

    /// The milliseconds at which a status is stored, given the time of each reconcile and the status that it computes.
    fn writes(passes: impl IntoIterator<Item = (u64, RunnerPoolStatus)>) -> Vec<u64> {
        let (mut throttle, mut stored, zero) = (Throttle::default(), counts(0, 2, 0), Instant::now());
        let writes = passes.into_iter().filter_map(|(millis, fresh)| {
            let now = zero + Duration::from_millis(millis);
            let due = throttle.status_write_delay(&stored, &fresh, now).is_none();
            if due {
                throttle.note_stored(now);
            }
            (due && std::mem::replace(&mut stored, fresh.clone()) != fresh).then_some(millis)
        });
        writes.collect()
    }

    #[test]
    fn a_job_costs_one_write_when_it_is_replaced_and_one_when_it_ends() {
        let passes = [(0, counts(0, 1, 1)), (70, counts(1, 1, 1)), (1500, counts(0, 2, 1)), (9000, counts(0, 2, 0))];
        assert_eq!(writes(passes), [1500, 9000]);
    }

    #[test]
    fn a_quota_and_a_forecast_add_no_write_to_a_job() {
        let status = |(millis, starting, busy, pods, achieved_percent)| {
            let share = Some(paddock_api::quota::PoolShare { pods, ..Default::default() });
            let auto_warm = Some(AutoWarmStatus { achieved_percent, ..Default::default() });
            (millis, RunnerPoolStatus { share, auto_warm, ..counts(starting, 2 - starting, busy) })
        };
        let (hit, at_first) = (Some(100), (0, 0, 0, 2, None));
        let job = [at_first, (5000, 1, 1, 2, None), (5050, 1, 1, 3, hit), (6500, 0, 1, 3, hit)];
        let end = [(9000, 0, 0, 3, hit), (9050, 0, 0, 2, hit), (9500, 0, 0, 2, hit), (11000, 0, 0, 2, hit)];
        assert_eq!(writes(job.into_iter().chain(end).map(status)), [0, 6500, 9500]);
    }

    #[test]
    fn counts_that_never_rest_lag_by_three_seconds() {
        assert_eq!(writes((0..70).map(|step| (step * 100, counts(1, 1, step as u32)))), [3000, 6100]);
    }

    #[test]
    fn counts_at_rest_are_stored_once_a_second() {
        assert_eq!(writes((1..25).map(|step| (step * 100, counts(0, 2, step as u32)))), [100, 1100, 2100]);
    }

    #[test]
    fn what_is_put_off_asks_for_a_pass_when_it_is_due() {
        let (mut throttle, zero) = (Throttle::default(), Instant::now());
        throttle.status_write_delay(&counts(0, 2, 0), &counts(0, 1, 1), zero);
        let later = zero + Duration::from_millis(500);
        assert_eq!(
            throttle.status_write_delay(&counts(0, 2, 0), &counts(1, 1, 1), later),
            Some(Duration::from_millis(2500))
        );
    }

    #[test]
    fn a_write_that_is_refused_stays_due() {
        let (mut throttle, zero) = (Throttle::default(), Instant::now());
        let mut pass = |millis| {
            throttle.status_write_delay(&counts(0, 2, 0), &counts(1, 1, 1), zero + Duration::from_millis(millis))
        };
        assert_eq!([pass(0), pass(3000), pass(3500)], [Some(LONGEST_LAG), None, None]);
    }

    #[test]
    fn memory_and_news_are_stored_at_once() {
        let ramp = |earned, second| {
            let counted_until = chrono::DateTime::from_timestamp(second, 0);
            RunnerPoolStatus { demand: Some(Demand { earned, counted_until, ..Demand::default() }), ..counts(1, 1, 1) }
        };
        let edited = RunnerPoolStatus { observed_generation: 2, ..ramp(1, 2) };
        // A quick job that adds no pod, one that adds a pod, one at the cap, and an edit.
        assert_eq!(writes([(0, ramp(0, 0)), (1, ramp(1, 1)), (2, ramp(1, 2)), (3, edited)]), [0, 1, 3]);
    }

    #[test]
    fn a_pool_rests_in_proportion_to_its_size() {
        let (mut throttle, now) = (Throttle::default(), Instant::now());
        throttle.note_pass(5000, now);
        assert_eq!(throttle.delay_left(now + Duration::from_millis(100)), Some(Duration::from_millis(150)));
        assert_eq!(throttle.delay_left(now + Duration::from_millis(250)), None);
    }
}
