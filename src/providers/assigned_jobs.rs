//! Tracks a scale set's jobs from its messages and its statistics. Either can be wrong: a new session does not
//! get an earlier session's messages, and the statistics can be too high or too low.

use paddock_api::Time;
use paddock_core::demand::{JobProgress, KnownJobs};
use paddock_github::{JobEvent, Message};

/// The prefix of the ids of jobs that the statistics count but no message has named.
const UNNAMED: &str = "unnamed-";
const MAX_RECORDS: usize = 20_000;

#[derive(Clone, Debug, Default)]
pub struct AssignedJobs {
    pub records: KnownJobs,
    /// How many of the statistics' jobs have proved not to exist.
    overcount: usize,
    last_unnamed: u64,
}

impl AssignedJobs {
    pub fn apply(&mut self, message: &Message, now: Time) {
        let queued = JobProgress { queued_at: Some(now), ..JobProgress::default() };
        for (id, news) in message.jobs.iter().take(MAX_RECORDS.saturating_sub(self.records.len())) {
            match news {
                JobEvent::Available(_) => None,
                // A job that nobody picked up is assigned again, and these messages come in order.
                JobEvent::Assigned => self.records.insert(id.clone(), queued.clone()),
                JobEvent::Taken { runner, queued_at } => {
                    // GitHub's queue time is preferred: it includes the wait for capacity, which no message reports.
                    let queued_at = queued_at.filter(|at| *at <= now).or_else(|| self.records.get(id)?.queued_at);
                    let taken =
                        JobProgress { queued_at: queued_at.or(Some(now)), taken_at: Some(now), runner: runner.clone() };
                    self.records.insert(id.clone(), taken)
                }
                JobEvent::Completed => {
                    self.records.entry(id.clone()).or_default().taken_at.get_or_insert(now);
                    None
                }
            };
        }
        let Some(counted) = message.waiting else { return };
        let mut unnamed: Vec<String> = self.records.keys().filter(|id| id.starts_with(UNNAMED)).cloned().collect();
        let named = self.records.values().filter(|job| job.taken_at.is_none()).count() - unnamed.len();
        let excess = counted.min(MAX_RECORDS).saturating_sub(named);
        self.overcount = self.overcount.min(excess);
        let wanted = excess - self.overcount;
        for id in unnamed.drain(wanted.min(unnamed.len())..) {
            self.records.remove(&id);
        }
        for _ in unnamed.len()..wanted {
            self.last_unnamed += 1;
            self.records.insert(format!("{UNNAMED}{}", self.last_unnamed), queued.clone());
        }
    }

    pub fn forget(&mut self, ids: &[String]) {
        self.overcount +=
            ids.iter().filter_map(|id| self.records.remove(id)).filter(|job| job.taken_at.is_none()).count();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Applies a message with these assignments and starts, and returns how many jobs are then waiting.
    fn apply(jobs: &mut AssignedJobs, assigned: &str, taken: &str, counted: usize) -> usize {
        let news = |ids: &str, news: JobEvent| ids.chars().map(|id| (id.to_string(), news.clone())).collect::<Vec<_>>();
        let all = [news(assigned, JobEvent::Assigned), news(taken, JobEvent::Taken { runner: None, queued_at: None })]
            .concat();
        jobs.apply(&Message { id: 1, jobs: all, waiting: Some(counted) }, Time::UNIX_EPOCH);
        jobs.records.values().filter(|job| job.taken_at.is_none()).count()
    }

    #[test]
    fn the_higher_of_the_two_is_believed() {
        let jobs = &mut AssignedJobs::default();
        assert_eq!(apply(jobs, "", "", 3), 3, "a new session has only the statistics");
        assert_eq!(apply(jobs, "ab", "z", 4), 4);
        assert_eq!(apply(jobs, "c", "", 0), 3, "the messages prove the statistics too low");
        assert_eq!(apply(jobs, "", "abc", 0), 0);
        assert_eq!(apply(jobs, "a", "", 0), 1, "a job can be offered again");
    }

    #[test]
    fn a_job_keeps_the_time_at_which_it_was_queued() {
        let second = |number| Time::from_timestamp(number, 0);
        for (stated, expected) in [(None, 10), (second(4), 4), (second(99), 10)] {
            let mut jobs = AssignedJobs::default();
            let started = JobEvent::Taken { runner: Some("pod".into()), queued_at: stated };
            for (at, news) in [(10, JobEvent::Assigned), (17, started), (60, JobEvent::Completed)] {
                jobs.apply(&Message { jobs: vec![("a".into(), news)], ..Message::default() }, second(at).unwrap());
            }
            assert_eq!((jobs.records["a"].queued_at, jobs.records["a"].taken_at), (second(expected), second(17)));
        }
    }

    #[test]
    fn a_count_that_is_stuck_too_high_is_discounted_once_disproved() {
        let jobs = &mut AssignedJobs::default();
        apply(jobs, "", "", 2);
        jobs.forget(&jobs.records.keys().cloned().collect::<Vec<_>>());
        assert_eq!([apply(jobs, "a", "", 3), apply(jobs, "", "a", 0), apply(jobs, "", "", 1)], [1, 0, 1]);
    }
}
