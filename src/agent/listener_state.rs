//! Decides when the listener may be stopped, after the agent receives SIGTERM or finds its pod unfit for a job.
//!
//! The listener has no way to drain: any signal fails its job. So it is stopped only once GitHub
//! has deleted its runner, when the gateway does not answer, or when the grace period is about to end.

use std::time::{Duration, Instant};

use paddock_protocol::{Ending, FailureKind, Grace, Job, JobRequests, JobResult, Report, RetireAnswer, Run};

use crate::output::Line;

/// How long to go on asking a gateway that does not answer.
const GATEWAY_TIMEOUT: Duration = Duration::from_secs(30);
const SHORTEST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(4);
/// A listener that cannot reach GitHub's broker retries for ever.
const TIME_TO_LISTEN: Duration = Duration::from_mins(5);
/// GitHub gives a job to another runner after 60 s.
const AFTER_BUSY: Duration = Duration::from_secs(90);
const LONGEST_RATE_LIMIT_WAIT: Duration = Duration::from_mins(10);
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
    Request(JobRequests),
    /// The job could not get a container, because its pod is terminating.
    MissedContainer,
    Terminating,
    Grace(Grace),
    Unfit(Unfit),
    Answer(Option<RetireAnswer>),
    /// The time that [`ListenerState::alarm`] returned has come.
    Alarm,
}

/// The pod lacks something that a job would need.
#[derive(Clone, Debug)]
pub struct Unfit {
    pub fault: FailureKind,
    pub detail: String,
}

impl From<Unfit> for Ending {
    fn from(Unfit { fault, detail }: Unfit) -> Self {
        Self::Failed { fault, detail }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Command {
    AskToRetire,
    InterruptListener,
    /// Kills the job's processes, which the runner would otherwise wait for until the kubelet kills it.
    KillJob,
    KillListener,
}

/// Why the listener was stopped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stop {
    Retired,
    Unanswered,
    /// The pool's `drainTimeout` is about to end.
    OutOfTime,
    /// The pod was deleted with a shorter grace period than that, which is about to end.
    ShortGrace,
    /// The kubelet is stopping the container of a pod that was not deleted.
    Kubelet,
    NeverListened,
}

#[derive(Clone, Copy, Debug)]
enum Phase {
    Serving,
    Draining(Draining),
    Stopping { why: Stop, kill_job_at: Option<Instant>, kill_at: Option<Instant> },
}

#[derive(Clone, Copy, Debug)]
struct Draining {
    since: Instant,
    /// When to ask the gateway next. It is `None` while a request is in flight.
    ask_at: Option<Instant>,
    give_up_at: Instant,
}

#[derive(Debug)]
pub struct ListenerState {
    pub report: Report,
    /// The result that the listener printed.
    pub printed: Option<JobResult>,
    pub unfit: Option<Unfit>,
    pub has_missed_a_container: bool,
    probation: Duration,
    listening_since: Option<Instant>,
    probation_ends_at: Option<Instant>,
    listen_by: Option<Instant>,
    is_job_announced: bool,
    drain_timeout: Duration,
    terminated_at: Option<Instant>,
    /// How long the container has from SIGTERM, and why the listener is stopped when that is nearly over.
    grace: (Duration, Stop),
    phase: Phase,
}

impl ListenerState {
    pub fn new(probation: Duration, drain_timeout: Duration) -> Self {
        Self {
            report: Report::default(),
            printed: None,
            unfit: None,
            has_missed_a_container: false,
            probation,
            listening_since: None,
            probation_ends_at: None,
            listen_by: None,
            is_job_announced: false,
            drain_timeout,
            terminated_at: None,
            grace: (drain_timeout, Stop::OutOfTime),
            phase: Phase::Serving,
        }
    }

    pub fn on(&mut self, input: Input, now: Instant) -> Option<Command> {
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
                (self.listen_by, self.listening_since, self.probation_ends_at) =
                    (None, Some(now), Some(now + self.probation))
            }
            Input::Hook(run) => self.job(now).run = Some(run),
            Input::Request(request) => self.report.requests.get_or_insert_default().add(request),
            // A job can send this itself, so it counts only in a pod that is really terminating.
            Input::MissedContainer => self.has_missed_a_container = self.terminated_at.is_some(),
            Input::Terminating => {
                self.terminated_at.get_or_insert(now);
                self.drain(now);
            }
            Input::Grace(Grace::Kubelet) => self.grace = (Duration::ZERO, Stop::Kubelet),
            Input::Grace(Grace::Deleted { seconds }) if u64::from(seconds) < self.drain_timeout.as_secs() => {
                self.grace = (Duration::from_secs(seconds.into()), Stop::ShortGrace);
            }
            Input::Unfit(unfit) if !self.has_job() => {
                self.unfit = Some(unfit);
                self.drain(now);
            }
            Input::Answer(answer) => return self.on_retire_answer(answer, now).or_else(|| self.act(now)),
            Input::Grace(Grace::Deleted { .. }) | Input::Unfit(_) | Input::Alarm => {}
        }
        self.act(now)
    }

    /// When the supervisor should next send [`Input::Alarm`].
    pub fn alarm(&self) -> Option<Instant> {
        let phase = match self.phase {
            Phase::Serving => self.listen_by,
            Phase::Draining(_) if self.has_job() => self.deadline(),
            Phase::Draining(Draining { ask_at, give_up_at, .. }) => {
                [ask_at, Some(give_up_at), self.deadline()].into_iter().flatten().min()
            }
            Phase::Stopping { kill_job_at, kill_at, .. } => kill_job_at.or(kill_at),
        };
        phase.into_iter().chain(self.probation_ends_at).min()
    }

    pub fn is_draining(&self) -> bool {
        !matches!(self.phase, Phase::Serving)
    }

    /// Whether a job depends on the grace period that the pod really has.
    pub fn needs_grace(&self) -> bool {
        self.terminated_at.is_some() && self.has_job()
    }

    pub fn stopped(&self) -> Option<Stop> {
        if let Phase::Stopping { why, .. } = self.phase { Some(why) } else { None }
    }

    /// What the job's log should say of why the listener was stopped.
    pub fn explanation(&self) -> Option<String> {
        let allowed = self.grace.0.as_secs();
        match self.stopped().filter(|_| self.has_job())? {
            Stop::OutOfTime => Some(format!(
                "Paddock: the runner's pod was deleted, and this job did not end within the pool's drainTimeout of {allowed}s."
            )),
            Stop::ShortGrace => Some(format!(
                "Paddock: the runner's pod was deleted with a grace period of {allowed}s, and this job did not end in that time."
            )),
            Stop::Kubelet => Some(
                "Paddock: Kubernetes is stopping the runner's container, for an eviction, a node shutdown or a failed probe.".into()
            ),
            Stop::Retired | Stop::Unanswered | Stop::NeverListened => None,
        }
    }

    /// Notes that the listener has started. A restart cancels any probation that was under way.
    pub fn listener_starts(&mut self, now: Instant) {
        (self.listen_by, self.probation_ends_at) = ((!self.has_job()).then(|| now + TIME_TO_LISTEN), None);
    }

    fn drain(&mut self, now: Instant) {
        if matches!(self.phase, Phase::Serving) {
            self.phase = Phase::Draining(Draining { since: now, ask_at: Some(now), give_up_at: now + GATEWAY_TIMEOUT });
        }
    }

    /// How much of the grace period is kept for stopping the listener.
    fn margin(&self) -> Duration {
        (self.grace.0 / 4).clamp(LEAST_NOTICE + TIME_TO_REPORT, TIME_TO_CANCEL).min(self.grace.0)
    }

    /// When the listener must be stopped, if the container is terminating.
    fn deadline(&self) -> Option<Instant> {
        Some(self.terminated_at? + (self.grace.0 - self.margin()))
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

    fn on_retire_answer(&mut self, answer: Option<RetireAnswer>, now: Instant) -> Option<Command> {
        // A job can start while the answer is in flight, and then the answer is ignored.
        let (Phase::Draining(mut draining), false) = (self.phase, self.has_job()) else { return None };
        let pause = match answer {
            Some(RetireAnswer::Retired) => return self.stop(Stop::Retired, now),
            Some(RetireAnswer::Busy) => {
                draining.give_up_at = now + AFTER_BUSY + GATEWAY_TIMEOUT;
                AFTER_BUSY
            }
            Some(RetireAnswer::Wait { seconds }) => {
                let pause = Duration::from_secs(seconds).clamp(SHORTEST_PAUSE, LONGEST_RATE_LIMIT_WAIT);
                draining.give_up_at = (now + pause + GATEWAY_TIMEOUT).min(draining.since + LONGEST_RATE_LIMIT_WAIT);
                pause
            }
            // Retries back off, because each one may cause calls to GitHub while it is failing.
            None => (now - draining.since).clamp(SHORTEST_PAUSE, LONGEST_PAUSE),
        };
        self.phase = Phase::Draining(Draining { ask_at: Some(now + pause), ..draining });
        None
    }

    fn act(&mut self, now: Instant) -> Option<Command> {
        if self.probation_ends_at.take_if(|at| *at <= now).is_some() {
            self.report.listened = true;
        }
        match self.phase {
            Phase::Serving if self.listen_by.is_some_and(|at| at <= now) => self.stop(Stop::NeverListened, now),
            Phase::Draining(_) if self.deadline().is_some_and(|at| at <= now) => self.stop(self.grace.1, now),
            Phase::Draining(_) if self.has_job() => None,
            Phase::Draining(draining) if now >= draining.give_up_at => self.stop(Stop::Unanswered, now),
            Phase::Draining(draining) if draining.ask_at.is_some_and(|at| at <= now) => {
                self.phase = Phase::Draining(Draining { ask_at: None, ..draining });
                Some(Command::AskToRetire)
            }
            Phase::Stopping { why, kill_job_at: Some(at), kill_at } if at <= now => {
                self.phase = Phase::Stopping { why, kill_job_at: None, kill_at };
                Some(Command::KillJob)
            }
            Phase::Stopping { why, kill_at: Some(at), .. } if at <= now => {
                self.phase = Phase::Stopping { why, kill_job_at: None, kill_at: None };
                Some(Command::KillListener)
            }
            _ => None,
        }
    }

    fn stop(&mut self, why: Stop, now: Instant) -> Option<Command> {
        let kill_job_at = (why == self.grace.1).then_some(now + self.margin().saturating_sub(TIME_TO_REPORT));
        self.phase = Phase::Stopping { why, kill_job_at, kill_at: Some(now + TIME_TO_CANCEL) };
        Some(Command::InterruptListener)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::{Command::*, *};

    const HOUR: Duration = Duration::from_hours(1);

    fn job() -> Input {
        Input::Line(Line::JobStarted("build".into()))
    }

    /// Plays `script` at the given seconds, with every alarm and with `gateway` answering each
    /// request at once. Returns the commands and their times.
    fn play(script: Vec<(u64, Input)>, gateway: impl FnMut() -> Option<RetireAnswer>) -> Vec<(u64, Command)> {
        play_within(HOUR, script, gateway)
    }

    fn play_within(
        drain_timeout: Duration,
        script: Vec<(u64, Input)>,
        mut gateway: impl FnMut() -> Option<RetireAnswer>,
    ) -> Vec<(u64, Command)> {
        let (start, mut state, mut orders) =
            (Instant::now(), ListenerState::new(Duration::ZERO, drain_timeout), Vec::new());
        let mut script =
            script.into_iter().map(|(second, input)| (start + Duration::from_secs(second), input)).peekable();
        while let Some((now, input)) = script
            .next_if(|(at, _)| state.alarm().is_none_or(|alarm| *at <= alarm))
            .or_else(|| Some((state.alarm()?, Input::Alarm)))
        {
            let mut order = state.on(input, now);
            while let Some(given) = order {
                orders.push(((now - start).as_secs(), given));
                order = if given == AskToRetire { state.on(Input::Answer(gateway()), now) } else { None };
            }
        }
        orders
    }

    fn interrupted_at(orders: &[(u64, Command)]) -> u64 {
        orders.iter().find(|(_, order)| *order == InterruptListener).unwrap().0
    }

    #[test]
    fn a_running_job_is_left_alone_until_just_before_the_end() {
        let orders = play(vec![(0, job()), (10, Input::Terminating)], || unreachable!());
        assert_eq!(orders, [(3590, InterruptListener), (3606, KillJob), (3610, KillListener)]);
    }

    #[test]
    fn the_runner_always_has_four_seconds_without_the_job_to_tell_github() {
        for (drain_timeout, interrupted, killed) in [(10, 5, 6), (20, 15, 16), (40, 30, 36), (100, 80, 96)] {
            let script = vec![(0, job()), (0, Input::Terminating)];
            let orders = play_within(Duration::from_secs(drain_timeout), script, || unreachable!());
            assert_eq!(orders[..2], [(interrupted, InterruptListener), (killed, KillJob)]);
        }
    }

    #[test]
    fn a_job_is_cancelled_within_the_grace_period_that_the_pod_really_has() {
        for (grace, interrupted, killed) in [
            (Grace::Deleted { seconds: 600 }, 580, 596),
            (Grace::Deleted { seconds: 25 }, 18, 21),
            (Grace::Deleted { seconds: 7200 }, 3580, 3596),
            (Grace::Kubelet, 0, 0),
        ] {
            let orders = play(vec![(0, job()), (0, Input::Terminating), (0, Input::Grace(grace))], || unreachable!());
            assert_eq!(orders[..2], [(interrupted, InterruptListener), (killed, KillJob)], "{grace:?}");
        }
    }

    #[test]
    fn an_unfit_pod_retires_its_runner_but_sets_no_time_limit_on_a_job_that_came_first() {
        let unfit = || Input::Unfit(Unfit { fault: FailureKind::Docker, detail: String::new() });
        assert_eq!(
            play(vec![(5, unfit())], || Some(RetireAnswer::Retired))[..2],
            [(5, AskToRetire), (5, InterruptListener)]
        );
        assert_eq!(play(vec![(0, unfit()), (3, job())], || Some(RetireAnswer::Busy)), [(0, AskToRetire)]);
        assert_eq!(play(vec![(0, job()), (3, unfit())], || unreachable!()), []);
    }

    #[test]
    fn a_step_cannot_speak_for_the_listener() {
        let (mut state, now) = (ListenerState::new(Duration::ZERO, HOUR), Instant::now());
        state.on(job(), now);
        let before = state.report.clone();
        for forged in [Line::JobStarted("deploy".into()), Line::Version("9".into()), Line::Listening] {
            state.on(Input::Line(forged), now);
        }
        assert_eq!((state.alarm(), state.report), (None, before));
    }

    #[test]
    fn an_idle_runner_stops_once_it_is_retired() {
        let orders = play(vec![(5, Input::Terminating)], || Some(RetireAnswer::Retired));
        assert_eq!(orders[..2], [(5, AskToRetire), (5, InterruptListener)]);
    }

    #[test]
    fn a_job_that_is_on_its_way_is_run() {
        let orders = play(vec![(0, Input::Terminating), (40, job())], || Some(RetireAnswer::Busy));
        assert_eq!(orders[..2], [(0, AskToRetire), (3580, InterruptListener)]);
    }

    #[test]
    fn a_job_that_never_comes_is_asked_about_again() {
        let mut answers = [RetireAnswer::Busy, RetireAnswer::Retired].into_iter();
        let orders = play(vec![(0, Input::Terminating)], || answers.next());
        assert_eq!(orders[..3], [(0, AskToRetire), (90, AskToRetire), (90, InterruptListener)]);
    }

    #[test]
    fn silence_ends_in_thirty_seconds_and_a_rate_limit_in_ten_minutes() {
        assert_eq!(interrupted_at(&play(vec![(0, Input::Terminating)], || None)), 30);
        for seconds in [0, 60, u64::MAX] {
            assert_eq!(
                interrupted_at(&play(vec![(0, Input::Terminating)], || Some(RetireAnswer::Wait { seconds }))),
                600
            );
        }
    }

    #[test]
    fn a_late_verdict_does_not_end_a_job() {
        let (mut state, now) = (ListenerState::new(Duration::ZERO, HOUR), Instant::now());
        assert_eq!(state.on(Input::Terminating, now), Some(AskToRetire));
        state.on(job(), now);
        assert_eq!(state.on(Input::Answer(Some(RetireAnswer::Retired)), now), None);
    }

    #[test]
    fn an_unproven_runner_is_believed_only_after_probation() {
        let (mut state, now) = (ListenerState::new(Duration::from_secs(1), HOUR), Instant::now());
        state.on(Input::Line(Line::Listening), now);
        assert!(!state.report.listened);
        state.on(Input::Alarm, state.alarm().unwrap());
        assert!(state.report.listened && state.alarm().is_none());
    }

    #[test]
    fn a_listener_that_never_listens_is_given_up() {
        let (mut state, now) = (ListenerState::new(Duration::ZERO, HOUR), Instant::now());
        state.listener_starts(now);
        assert_eq!(state.on(Input::Alarm, state.alarm().unwrap()), Some(InterruptListener));
        assert_eq!(state.stopped(), Some(Stop::NeverListened));
    }

    #[test]
    fn a_silent_gateway_is_asked_about_a_dozen_times() {
        assert_eq!(
            play(vec![(0, Input::Terminating)], || None).iter().filter(|(_, order)| *order == AskToRetire).count(),
            11
        );
    }

    proptest! {
        #[test]
        fn no_order_of_events_interrupts_a_known_job_early(
            told_at in 0u64..200,
            job_at in 0u64..200,
            answers in prop::collection::vec(0u8..4, 1..8),
        ) {
            let mut script = vec![(job_at, job()), (told_at, Input::Terminating), (told_at + 1, Input::Terminating)];
            script.sort_by_key(|(second, _)| *second);
            let verdicts = [None, Some(RetireAnswer::Busy), Some(RetireAnswer::Wait { seconds: 20 }), Some(RetireAnswer::Retired)];
            let mut answers = answers.into_iter().cycle();
            let at = interrupted_at(&play(script, || verdicts[usize::from(answers.next().unwrap())]));
            prop_assert!(at <= job_at || at == told_at + 3580, "interrupted at {at}");
        }
    }
}
