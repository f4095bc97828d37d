//! The SIGTERM rule: when may the listener be stopped?
//!
//! The listener has no way to drain: any signal fails its job. So it is stopped only once GitHub
//! has deleted its runner, when nobody can be asked, or when the grace period is about to end.

use std::time::{Duration, Instant};

use super::output::Line;
use crate::protocol::{Job, JobResult, Report, Run, Verdict, Wishes};

/// How long to go on asking a gateway that does not answer.
const SILENCE: Duration = Duration::from_secs(30);
const SHORTEST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(4);
/// A listener that cannot reach GitHub's broker retries for ever.
const TIME_TO_LISTEN: Duration = Duration::from_mins(5);
/// GitHub gives a job to another runner after 60 s.
const AFTER_BUSY: Duration = Duration::from_secs(90);
const RATE_LIMIT_PATIENCE: Duration = Duration::from_mins(10);
/// The runner takes up to 17 s to cancel a job and tell GitHub.
const TIME_TO_CANCEL: Duration = Duration::from_secs(20);
/// Once a job's processes are dead, the runner needs only this long to tell GitHub.
const TIME_TO_REPORT: Duration = Duration::from_secs(4);
/// A step always has this long to react to its signal.
const LEAST_NOTICE: Duration = Duration::from_secs(1);

#[derive(Debug)]
pub enum Input {
    Line(Line),
    /// The job-started hook has called.
    Hook(Run),
    Wish(Wishes),
    ToldToGo,
    Answer(Option<Verdict>),
    /// [`Duty::alarm`] has come.
    Alarm,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    AskToRetire,
    InterruptListener,
    /// The runner would wait for the job's processes until the kubelet kills it.
    KillJob,
    KillListener,
}

/// Why the listener was stopped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stop {
    Retired,
    Unanswered,
    OutOfTime,
    NeverListened,
}

#[derive(Clone, Copy, Debug)]
enum Course {
    Serving,
    Leaving(Leaving),
    Stopping { why: Stop, kill_job_at: Option<Instant>, kill_at: Option<Instant> },
}

#[derive(Clone, Copy, Debug)]
struct Leaving {
    since: Instant,
    /// `None` while a question is out.
    ask_at: Option<Instant>,
    give_up_at: Instant,
}

#[derive(Debug)]
pub struct Duty {
    pub report: Report,
    /// The result that the listener printed.
    pub printed: Option<JobResult>,
    probation: Duration,
    listening_since: Option<Instant>,
    believed_at: Option<Instant>,
    listen_by: Option<Instant>,
    is_job_announced: bool,
    drain_timeout: Duration,
    course: Course,
}

impl Duty {
    pub fn new(probation: Duration, drain_timeout: Duration) -> Self {
        Self {
            report: Report::default(),
            printed: None,
            probation,
            listening_since: None,
            believed_at: None,
            listen_by: None,
            is_job_announced: false,
            drain_timeout,
            course: Course::Serving,
        }
    }

    pub fn on(&mut self, input: Input, now: Instant) -> Option<Order> {
        match input {
            Input::Line(Line::JobStarted(name)) if !self.is_job_announced => {
                (self.job(now).name, self.is_job_announced) = (name, true);
            }
            Input::Line(Line::JobCompleted(result)) => self.printed = Some(result),
            // The listener passes on what its worker prints, and a step can print through the worker.
            Input::Line(Line::JobStarted(_)) => {}
            Input::Line(_) if self.has_job() => {}
            Input::Line(Line::Version(version)) => self.report.runner_version = Some(version),
            Input::Line(Line::Listening) => {
                (self.listen_by, self.listening_since, self.believed_at) = (None, Some(now), Some(now + self.probation))
            }
            Input::Hook(run) => self.job(now).run = Some(run),
            Input::Wish(wish) => self.report.wishes.get_or_insert_default().add(wish),
            Input::ToldToGo if matches!(self.course, Course::Serving) => {
                self.course = Course::Leaving(Leaving { since: now, ask_at: Some(now), give_up_at: now + SILENCE });
            }
            Input::Answer(verdict) => return self.hear(verdict, now).or_else(|| self.act(now)),
            Input::ToldToGo | Input::Alarm => {}
        }
        self.act(now)
    }

    /// When [`Input::Alarm`] is next wanted.
    pub fn alarm(&self) -> Option<Instant> {
        let course = match self.course {
            Course::Serving => self.listen_by,
            Course::Leaving(leaving) if self.has_job() => Some(leaving.since + self.allowance()),
            Course::Leaving(Leaving { since, ask_at, give_up_at }) => {
                Some(ask_at.unwrap_or(give_up_at).min(give_up_at).min(since + self.allowance()))
            }
            Course::Stopping { kill_job_at, kill_at, .. } => kill_job_at.or(kill_at),
        };
        course.into_iter().chain(self.believed_at).min()
    }

    pub fn is_leaving(&self) -> bool {
        !matches!(self.course, Course::Serving)
    }

    pub fn stopped(&self) -> Option<Stop> {
        if let Course::Stopping { why, .. } = self.course { Some(why) } else { None }
    }

    /// What the job's log should say of why the listener was stopped.
    pub fn explanation(&self) -> Option<String> {
        let allowed = self.drain_timeout.as_secs();
        match self.stopped().filter(|_| self.has_job())? {
            Stop::OutOfTime => Some(format!(
                "Paddock: the runner's pod was deleted, and this job did not end within the pool's drainTimeout of {allowed}s."
            )),
            Stop::Retired | Stop::Unanswered | Stop::NeverListened => None,
        }
    }

    /// If it is starting again, a probation that was under way proves nothing.
    pub fn listener_starts(&mut self, now: Instant) {
        (self.listen_by, self.believed_at) = (Some(now + TIME_TO_LISTEN), None);
    }

    /// How long after being told to go the listener may still run.
    fn allowance(&self) -> Duration {
        let margin = (self.drain_timeout / 4).clamp(LEAST_NOTICE + TIME_TO_REPORT, TIME_TO_CANCEL);
        self.drain_timeout.saturating_sub(margin)
    }

    fn has_job(&self) -> bool {
        self.report.job.is_some()
    }

    fn job(&mut self, now: Instant) -> &mut Job {
        let waited = self.listening_since.take().map(|since| (now - since).as_millis().try_into().unwrap_or(u32::MAX));
        self.report.waited_millis = self.report.waited_millis.or(waited);
        (self.report.listened, self.listen_by) = (true, None);
        self.report.job.get_or_insert_default()
    }

    fn hear(&mut self, verdict: Option<Verdict>, now: Instant) -> Option<Order> {
        // An answer can cross with a job, and then the job is what counts.
        let (Course::Leaving(mut leaving), false) = (self.course, self.has_job()) else { return None };
        let pause = match verdict {
            Some(Verdict::Retired) => return self.stop(Stop::Retired, now),
            Some(Verdict::Busy) => {
                leaving.give_up_at = now + AFTER_BUSY + SILENCE;
                AFTER_BUSY
            }
            Some(Verdict::Wait { seconds }) => {
                let pause = Duration::from_secs(seconds).clamp(SHORTEST_PAUSE, RATE_LIMIT_PATIENCE);
                leaving.give_up_at = (now + pause + SILENCE).min(leaving.since + RATE_LIMIT_PATIENCE);
                pause
            }
            // Each question may cost calls to a GitHub that is in trouble.
            None => (now - leaving.since).clamp(SHORTEST_PAUSE, LONGEST_PAUSE),
        };
        self.course = Course::Leaving(Leaving { ask_at: Some(now + pause), ..leaving });
        None
    }

    fn act(&mut self, now: Instant) -> Option<Order> {
        if self.believed_at.take_if(|at| *at <= now).is_some() {
            self.report.listened = true;
        }
        match self.course {
            Course::Serving if self.listen_by.is_some_and(|at| at <= now) => self.stop(Stop::NeverListened, now),
            Course::Leaving(leaving) if now >= leaving.since + self.allowance() => self.stop(Stop::OutOfTime, now),
            Course::Leaving(_) if self.has_job() => None,
            Course::Leaving(leaving) if now >= leaving.give_up_at => self.stop(Stop::Unanswered, now),
            Course::Leaving(leaving) if leaving.ask_at.is_some_and(|at| at <= now) => {
                self.course = Course::Leaving(Leaving { ask_at: None, ..leaving });
                Some(Order::AskToRetire)
            }
            Course::Stopping { why, kill_job_at: Some(at), kill_at } if at <= now => {
                self.course = Course::Stopping { why, kill_job_at: None, kill_at };
                Some(Order::KillJob)
            }
            Course::Stopping { why, kill_at: Some(at), .. } if at <= now => {
                self.course = Course::Stopping { why, kill_job_at: None, kill_at: None };
                Some(Order::KillListener)
            }
            _ => None,
        }
    }

    fn stop(&mut self, why: Stop, now: Instant) -> Option<Order> {
        let notice = (self.drain_timeout - self.allowance()).saturating_sub(TIME_TO_REPORT);
        let kill_job_at = (why == Stop::OutOfTime).then_some(now + notice);
        self.course = Course::Stopping { why, kill_job_at, kill_at: Some(now + TIME_TO_CANCEL) };
        Some(Order::InterruptListener)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::{Order::*, *};

    const HOUR: Duration = Duration::from_hours(1);

    fn job() -> Input {
        Input::Line(Line::JobStarted("build".into()))
    }

    /// Plays `script` at the given seconds, with every alarm and with `gateway` answering each
    /// question at once. Returns the orders and their times.
    fn play(script: Vec<(u64, Input)>, gateway: impl FnMut() -> Option<Verdict>) -> Vec<(u64, Order)> {
        play_within(HOUR, script, gateway)
    }

    fn play_within(
        drain_timeout: Duration,
        script: Vec<(u64, Input)>,
        mut gateway: impl FnMut() -> Option<Verdict>,
    ) -> Vec<(u64, Order)> {
        let (start, mut duty, mut orders) = (Instant::now(), Duty::new(Duration::ZERO, drain_timeout), Vec::new());
        let mut script =
            script.into_iter().map(|(second, input)| (start + Duration::from_secs(second), input)).peekable();
        while let Some((now, input)) = script
            .next_if(|(at, _)| duty.alarm().is_none_or(|alarm| *at <= alarm))
            .or_else(|| Some((duty.alarm()?, Input::Alarm)))
        {
            let mut order = duty.on(input, now);
            while let Some(given) = order {
                orders.push(((now - start).as_secs(), given));
                order = if given == AskToRetire { duty.on(Input::Answer(gateway()), now) } else { None };
            }
        }
        orders
    }

    fn interrupted_at(orders: &[(u64, Order)]) -> u64 {
        orders.iter().find(|(_, order)| *order == InterruptListener).unwrap().0
    }

    #[test]
    fn a_running_job_is_left_alone_until_just_before_the_end() {
        let orders = play(vec![(0, job()), (10, Input::ToldToGo)], || unreachable!());
        assert_eq!(orders, [(3590, InterruptListener), (3606, KillJob), (3610, KillListener)]);
    }

    #[test]
    fn the_runner_always_has_four_seconds_without_the_job_to_tell_github() {
        for (drain_timeout, interrupted, killed) in [(10, 5, 6), (20, 15, 16), (40, 30, 36), (100, 80, 96)] {
            let script = vec![(0, job()), (0, Input::ToldToGo)];
            let orders = play_within(Duration::from_secs(drain_timeout), script, || unreachable!());
            assert_eq!(orders[..2], [(interrupted, InterruptListener), (killed, KillJob)]);
        }
    }

    #[test]
    fn a_step_cannot_speak_for_the_listener() {
        let (mut duty, now) = (Duty::new(Duration::ZERO, HOUR), Instant::now());
        duty.on(job(), now);
        let before = duty.report.clone();
        for forged in [Line::JobStarted("deploy".into()), Line::Version("9".into()), Line::Listening] {
            duty.on(Input::Line(forged), now);
        }
        assert_eq!((duty.alarm(), duty.report), (None, before));
    }

    #[test]
    fn an_idle_runner_stops_once_it_is_retired() {
        let orders = play(vec![(5, Input::ToldToGo)], || Some(Verdict::Retired));
        assert_eq!(orders[..2], [(5, AskToRetire), (5, InterruptListener)]);
    }

    #[test]
    fn a_job_that_is_on_its_way_is_run() {
        let orders = play(vec![(0, Input::ToldToGo), (40, job())], || Some(Verdict::Busy));
        assert_eq!(orders[..2], [(0, AskToRetire), (3580, InterruptListener)]);
    }

    #[test]
    fn a_job_that_never_comes_is_asked_about_again() {
        let mut answers = [Verdict::Busy, Verdict::Retired].into_iter();
        let orders = play(vec![(0, Input::ToldToGo)], || answers.next());
        assert_eq!(orders[..3], [(0, AskToRetire), (90, AskToRetire), (90, InterruptListener)]);
    }

    #[test]
    fn silence_ends_in_thirty_seconds_and_a_rate_limit_in_ten_minutes() {
        assert_eq!(interrupted_at(&play(vec![(0, Input::ToldToGo)], || None)), 30);
        for seconds in [0, 60, u64::MAX] {
            assert_eq!(interrupted_at(&play(vec![(0, Input::ToldToGo)], || Some(Verdict::Wait { seconds }))), 600);
        }
    }

    #[test]
    fn a_late_verdict_does_not_end_a_job() {
        let (mut duty, now) = (Duty::new(Duration::ZERO, HOUR), Instant::now());
        assert_eq!(duty.on(Input::ToldToGo, now), Some(AskToRetire));
        duty.on(job(), now);
        assert_eq!(duty.on(Input::Answer(Some(Verdict::Retired)), now), None);
    }

    #[test]
    fn an_unproven_runner_is_believed_only_after_probation() {
        let (mut duty, now) = (Duty::new(Duration::from_secs(1), HOUR), Instant::now());
        duty.on(Input::Line(Line::Listening), now);
        assert!(!duty.report.listened);
        duty.on(Input::Alarm, duty.alarm().unwrap());
        assert!(duty.report.listened && duty.alarm().is_none());
    }

    #[test]
    fn a_listener_that_never_listens_is_given_up() {
        let (mut duty, now) = (Duty::new(Duration::ZERO, HOUR), Instant::now());
        duty.listener_starts(now);
        assert_eq!(duty.on(Input::Alarm, duty.alarm().unwrap()), Some(InterruptListener));
        assert_eq!(duty.stopped(), Some(Stop::NeverListened));
    }

    #[test]
    fn a_silent_gateway_is_asked_about_a_dozen_times() {
        assert_eq!(
            play(vec![(0, Input::ToldToGo)], || None).iter().filter(|(_, order)| *order == AskToRetire).count(),
            11
        );
    }

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn no_order_of_events_interrupts_a_known_job_early(
            told_at in 0u64..200,
            job_at in 0u64..200,
            answers in prop::collection::vec(0u8..4, 1..8),
        ) {
            let mut script = vec![(job_at, job()), (told_at, Input::ToldToGo), (told_at + 1, Input::ToldToGo)];
            script.sort_by_key(|(second, _)| *second);
            let verdicts = [None, Some(Verdict::Busy), Some(Verdict::Wait { seconds: 20 }), Some(Verdict::Retired)];
            let mut answers = answers.into_iter().cycle();
            let at = interrupted_at(&play(script, || verdicts[usize::from(answers.next().unwrap())]));
            prop_assert!(at <= job_at || at == told_at + 3580, "interrupted at {at}");
        }
    }
}
