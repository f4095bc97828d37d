//! Every decision about a task: a snapshot and the time go in, writes and the next wake-up come out.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use kube::ResourceExt;
use paddock_api::{Explanation, Time, names::annotation, task::RunnerTask};

use super::{render::RenderedRun, run::Run, snapshot::Snapshot};

#[derive(Clone, Debug, PartialEq)]
pub enum Action<'a> {
    CreateSuspendedJob(&'a RenderedRun),
    Start(&'a Run),
    /// End the run's last pod, which then counts as failed.
    StopSteps(&'a Run),
    Abandon(&'a Run, Explanation),
    /// Let Kubernetes delete the run's Job after `ttlAfterFinished`.
    Expire(&'a Run),
    Delete(&'a Run),
    ApplySchedule(&'a RenderedRun, Option<&'a ObjectMeta>),
    SuspendSchedule(&'a ObjectMeta),
    DeleteSchedule(&'a ObjectMeta),
    FillSecrets(&'a Run, &'a [ObjectMeta]),
    DeleteSecret(&'a ObjectMeta),
}

pub struct Plan<'a> {
    pub actions: Vec<Action<'a>>,
    pub wake_at: Option<Time>,
}

pub fn plan<'a>(task: &RunnerTask, snapshot: &'a Snapshot, now: Time) -> Plan<'a> {
    let mut actions: Vec<_> = snapshot.runs.iter().filter_map(|run| of_run(task, run, now)).collect();
    actions.extend(snapshot.restored_job.as_ref().map(Action::Delete));
    let (of_secrets, refresh_at) = secrets(snapshot, now);
    // The CronJob is written before the Secrets, so that a failure to write them cannot block an edit of it.
    actions.extend(schedule(task, snapshot));
    actions.extend(of_secrets);
    actions.extend(one_off(task, snapshot));
    let deadlines = snapshot.runs.iter().filter_map(Run::start_deadline).map(|(at, _)| at);
    Plan { actions, wake_at: deadlines.chain(refresh_at).filter(|at| *at > now).min() }
}

/// Deletes all of a task's objects. The CronJob is deleted first, because it could start another run.
pub fn removal(snapshot: &Snapshot) -> Vec<Action<'_>> {
    let schedule = snapshot.schedule.iter().map(|schedule| Action::DeleteSchedule(&schedule.metadata));
    schedule
        .chain(snapshot.runs.iter().map(Action::Delete))
        .chain(snapshot.secrets.iter().map(Action::DeleteSecret))
        .collect()
}

fn of_run<'a>(task: &RunnerTask, run: &'a Run, now: Time) -> Option<Action<'a>> {
    if run.end.is_some() {
        // A Job may expire only once its result is stored in the status, or a later run has replaced it there.
        let stored = task.status.as_ref()?;
        let is_recorded = if stored.job.as_ref() == Some(&run.name) {
            stored.completion_time.is_some()
        } else {
            stored.start_time >= Some(run.created_at)
        };
        return (is_recorded && !run.has_ttl && task.spec.ttl_after_finished().is_some())
            .then_some(Action::Expire(run));
    }
    let fails_fast =
        task.spec.fail_fast && run.last.as_ref().is_some_and(|pod| pod.is_live && pod.has_failed_in_part());
    let overdue = run.start_deadline().filter(|(at, _)| *at <= now).map(|(_, problem)| Action::Abandon(run, problem));
    overdue.or(fails_fast.then_some(Action::StopSteps(run)))
}

fn one_off<'a>(task: &RunnerTask, snapshot: &'a Snapshot) -> Option<Action<'a>> {
    let noted = task.status.as_ref().and_then(|status| status.one_off_uid.as_ref());
    let is_wanted = task.spec.schedule.is_none() && !task.spec.suspend;
    match (snapshot.runs.iter().find(|run| run.name == task.name_any()), noted) {
        (None, None) if is_wanted && snapshot.schedule.is_none() => {
            snapshot.work.as_ref().ok().map(Action::CreateSuspendedJob)
        }
        (Some(run), Some(uid)) if run.suspended && run.uid == *uid => Some(Action::Start(run)),
        // The Job was created from a stale view of the task, which has already had its one run.
        (Some(run), Some(_)) if run.suspended => Some(Action::Delete(run)),
        _ => None,
    }
}

fn schedule<'a>(task: &RunnerTask, snapshot: &'a Snapshot) -> Option<Action<'a>> {
    let live = snapshot.schedule.as_ref();
    let is_at_work = snapshot.runs.iter().any(|run| run.end.is_none() && run.name != task.name_any());
    match (&task.spec.schedule, &snapshot.work) {
        // The CronJob is applied on every reconcile, which reverts other users' edits and is otherwise a no-op.
        (Some(_), Ok(work)) => Some(Action::ApplySchedule(work, live.map(|live| &live.metadata))),
        (Some(_), Err(problem)) if problem.reason.is_transient() => None,
        (None, _) if !is_at_work => live.map(|live| Action::DeleteSchedule(&live.metadata)),
        _ => live.filter(|live| !live.suspended).map(|live| Action::SuspendSchedule(&live.metadata)),
    }
}

/// Plans the task's Secrets, which exist only during a run and are filled again for each run.
fn secrets(snapshot: &Snapshot, now: Time) -> (Vec<Action<'_>>, Option<Time>) {
    let Some(newest) = snapshot.runs.iter().filter(|run| run.end.is_none()).max_by_key(|run| run.created_at) else {
        return (snapshot.secrets.iter().map(Action::DeleteSecret).collect(), None);
    };
    let note = |key| snapshot.secrets.first()?.annotations.as_ref()?.get(key);
    let good_until = note(annotation::REFRESH_AT)
        .and_then(|at| at.parse::<Time>().ok())
        .filter(|_| note(annotation::FILLED_FOR) == Some(&newest.uid));
    let is_due = snapshot.work.as_ref().is_ok_and(|work| work.needs_secrets) && good_until.is_none_or(|at| at <= now);
    (is_due.then_some(Action::FillSecrets(newest, &snapshot.secrets)).into_iter().collect(), good_until)
}

#[cfg(test)]
mod tests {
    use chrono::TimeDelta;
    use fastrand::Rng;
    use paddock_api::{Reason, task::Phase};

    use super::*;
    use crate::{
        fixtures::task_from_yaml,
        task::{
            run::{Attempt, End},
            snapshot::Schedule,
            status,
        },
    };

    const NOW: Time = Time::from_timestamp(1_000_000, 0).unwrap();

    fn kinds(task: &RunnerTask, snapshot: &Snapshot, now: Time) -> String {
        let kind = |action: &Action| format!("{action:?}").split('(').next().unwrap().to_owned();
        plan(task, snapshot, now).actions.iter().map(kind).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn adding_and_removing_the_schedule_switches_cleanly() {
        let running = Run { name: "chore-1".into(), created_at: NOW, ..Run::default() };
        let (refused, unlucky) =
            (Explanation::new(Reason::PolicyDenied, ""), Explanation::new(Reason::KubernetesError, ""));
        for (spec, has_cron_job, run, problem, expected) in [
            ("", false, None, None, "CreateSuspendedJob"),
            ("suspend: true", false, None, None, ""),
            ("", false, None, Some(&refused), ""),
            ("schedule: '@daily'", false, None, None, "ApplySchedule"),
            ("schedule: '@daily'", true, None, Some(&refused), "SuspendSchedule"),
            ("schedule: '@daily'", true, None, Some(&unlucky), ""),
            ("", true, Some(&running), None, "SuspendSchedule"),
            ("", true, None, None, "DeleteSchedule"),
        ] {
            let work = problem.cloned().map_or(Ok(RenderedRun::default()), Err);
            let snapshot = Snapshot {
                work,
                runs: run.cloned().into_iter().collect(),
                schedule: has_cron_job.then(Schedule::default),
                ..Snapshot::default()
            };
            assert_eq!(kinds(&task_from_yaml(spec), &snapshot, NOW), expected, "{spec} {has_cron_job} {problem:?}");
        }
    }

    #[test]
    fn a_run_that_cannot_start_is_given_up() {
        for (reason, seconds, expected) in [
            (Some(Reason::ImagePullFailed), 29, ""),
            (Some(Reason::ImagePullFailed), 30, "Abandon"),
            (Some(Reason::Unschedulable), 899, ""),
            (Some(Reason::Unschedulable), 900, "Abandon"),
            (None, 900, "Abandon"),
        ] {
            let pod = Attempt {
                scheduled_at: NOW,
                is_live: true,
                problem: reason.map(|it| Explanation::new(it, "")),
                ..Attempt::default()
            };
            let snapshot = Snapshot { runs: vec![Run { last: Some(pod), ..Run::default() }], ..Snapshot::default() };
            assert_eq!(
                kinds(&task_from_yaml(""), &snapshot, NOW + TimeDelta::seconds(seconds)),
                expected,
                "{reason:?}"
            );
        }
        for (attempts, expected) in [(0, "Abandon"), (1, "")] {
            let with_no_pod = Snapshot { runs: vec![Run { attempts, ..Run::default() }], ..Snapshot::default() };
            assert_eq!(kinds(&task_from_yaml(""), &with_no_pod, NOW), expected);
        }
    }

    /// The reconciler reads any past version of the task, and may die before any write. Finished Jobs are collected.
    #[test]
    fn no_crash_or_stale_read_runs_a_one_off_task_twice() {
        for seed in 0..2000 {
            let (mut random, mut versions) = (Rng::with_seed(seed), vec![task_from_yaml("ttlAfterFinished: 0s")]);
            let (mut job, mut starts) = (None::<Run>, 0);
            for step in 0..100 {
                let is_calm = step >= 80;
                let version = if is_calm { versions.len() - 1 } else { random.usize(..versions.len()) };
                let snapshot = Snapshot {
                    work: Ok(RenderedRun::default()),
                    runs: job.clone().into_iter().collect(),
                    ..Snapshot::default()
                };
                let mut writes = if is_calm { 0..usize::MAX } else { 0..random.usize(..3) };
                for action in
                    plan(&versions[version], &snapshot, NOW).actions.iter().take_while(|_| writes.next().is_some())
                {
                    job = match (action, job) {
                        (Action::CreateSuspendedJob(_), _) => Some(Run {
                            name: "chore".into(),
                            uid: step.to_string(),
                            suspended: true,
                            created_at: NOW,
                            ..Run::default()
                        }),
                        (Action::Start(_), Some(run)) => Some(Run { suspended: false, ..run }).inspect(|_| starts += 1),
                        (Action::Expire(_) | Action::Delete(_), _) => None,
                        (other, _) => panic!("{other:?}"),
                    };
                }
                let status = Some(status::of(&versions[version], Some(&snapshot), None, NOW));
                if writes.next().is_some() && version == versions.len() - 1 && status != versions[version].status {
                    versions.push(RunnerTask { status, ..versions[version].clone() });
                }
                job.iter_mut()
                    .filter(|run| !run.suspended && (is_calm || random.bool()))
                    .for_each(|run| run.end = Some((NOW, End::Complete)));
            }
            let phase = versions.pop().unwrap().status.unwrap().phase;
            assert_eq!((starts, phase, job), (1, Phase::Succeeded, None), "with seed {seed}");
        }
    }
}
