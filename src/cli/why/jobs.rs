//! Explains what has become of a job, from the store and from the pods and the Events that the cluster still has.

use std::collections::HashSet;

use k8s_openapi::api::core::v1::Event;
use kube::ResourceExt;
use paddock_api::{Explanation, PoolKey, Reason, RunnerPool, Time, go_text, names::annotation, time::rfc3339};
use paddock_core::{
    job::FinishedJob,
    notice::Notice,
    pod::{Limit, RunnerPod, Stage},
};
use paddock_protocol::{Interruption, Job, usage::mebibytes};

use crate::cli::{findings::Finding, target::RunUrl};

pub struct Known<'a> {
    pools: &'a [RunnerPool],
    pods: Vec<(PoolKey, RunnerPod)>,
    /// What has been said of each finished job. The oldest job is first.
    past: Vec<(Explanation, FinishedJob)>,
    /// Why the store could not be asked.
    store_error: Option<String>,
}

impl<'a> Known<'a> {
    pub fn new(
        pools: &'a [RunnerPool],
        pods: Vec<(PoolKey, RunnerPod)>,
        mut events: Vec<Event>,
        stored: Result<Vec<FinishedJob>, String>,
    ) -> Self {
        let store_error = stored.as_ref().err().cloned();
        let with_end = |job: FinishedJob| {
            let (Notice::Normal(end) | Notice::Warning(end)) = job.notice();
            (end, job)
        };
        let mut past: Vec<_> = stored.into_iter().flatten().map(with_end).collect();
        let in_store: HashSet<_> = past.iter().map(|(end, job)| (end.reason.to_string(), job.id.clone())).collect();
        // The Events add the jobs that the store does not have yet, and what has followed a job, such as its re-run.
        let with_job = |event: Event| {
            let job: FinishedJob = serde_json::from_str(event.annotations().get(annotation::JOB)?).ok()?;
            let reason = event.reason.filter(|reason| !in_store.contains(&(reason.clone(), job.id.clone())))?;
            Some((Explanation::new(serde_json::from_value(reason.into()).ok()?, event.message?), job))
        };
        events.sort_by_key(|event| event.event_time.clone());
        past.extend(events.into_iter().filter_map(with_job));
        past.sort_by_key(|(_, job)| job.finished_at.timestamp_millis());
        Self { pools, pods, past, store_error }
    }

    pub fn no_record(&self) -> String {
        let cause = "they ran elsewhere, in a namespace that you cannot see, or too long ago";
        match &self.store_error {
            None => format!("the cluster has no record of its jobs, because {cause}"),
            Some(error) => format!("the cluster's Events have no record of its jobs, and {error}"),
        }
    }

    pub fn gap(&self) -> Option<Finding> {
        let error = self.store_error.as_ref()?;
        Some(Finding::Note(format!("jobs whose Events have expired are left out, because {error}")))
    }

    /// Returns the runs that have this number. Each pipeline counts its builds from one, so there can be several.
    pub fn runs_numbered(&self, id: u64) -> Vec<RunUrl> {
        let present = self.pods.iter().filter_map(|(pool, pod)| Some((pool.clone(), pod.report.job.as_ref()?)));
        let past = self.past.iter().map(|(_, finished)| (finished.pool_key(), &finished.job));
        let of_job = |(pool, job): (PoolKey, &Job)| {
            let repository = job.run.as_ref().filter(|run| run.id == id)?.repository.clone();
            Some(RunUrl { repository, id, attempt: None, is_build: self.runs_builds(&pool) })
        };
        let mut runs: Vec<_> = present.chain(past).filter_map(of_job).collect();
        runs.sort_by(|a, b| a.repository.cmp(&b.repository));
        runs.dedup();
        runs
    }

    pub fn of_run(&self, run: &RunUrl) -> Vec<Finding> {
        self.explain(|_, _, job| run.includes(Some(job)))
    }

    pub fn of_pod(&self, namespace: Option<&str>, name: &str, now: Time) -> Vec<Finding> {
        let is_it = |pool: &PoolKey, pod: &str| pod == name && namespace.is_none_or(|it| it == pool.namespace);
        let unused = self.pods.iter().filter(|(pool, pod)| is_it(pool, &pod.name) && pod.report.job.is_none());
        let unused = unused.map(|(pool, pod)| {
            let say = |text: &str| format!("pod {name} of pool {pool} has had no job{text}");
            match pod.problem(now) {
                Some(problem) => Finding::Fault(say(&format!(": {problem}"))),
                None if pod.idle_since().is_some() => Finding::Fine(say(", and is ready for one")),
                None if pod.is_warm() => Finding::Note(say(", and is starting")),
                None => Finding::Note(say(", and is being removed")),
            }
        });
        unused.chain(self.explain(|pool, pod, _| is_it(pool, pod))).collect()
    }

    /// `is_wanted` gets a job's pool, the name of its pod, and the job.
    fn explain(&self, is_wanted: impl Fn(&PoolKey, &str, &Job) -> bool) -> Vec<Finding> {
        let past = self.past.iter().filter(|(_, it)| is_wanted(&it.pool_key(), &it.pod, &it.job));
        let past = past.map(|(Explanation { reason, message }, job)| {
            let note = format!("{}: {message}", when(job));
            match reason {
                Reason::JobInterrupted => Finding::Fault(format!("{note}; {}", self.cure_for(job))),
                Reason::JobRefused => Finding::Fault(note),
                Reason::JobFailed if job.cause.is_some() => Finding::Fault(note),
                Reason::JobFailed => Finding::Note(format!("{note}; its own log has the cause")),
                Reason::JobSucceeded | Reason::JobRerun => Finding::Fine(note),
                _ => Finding::Note(note),
            }
        });
        let present = self.pods.iter().filter_map(|(pool, pod)| {
            let (job, name) = (pod.report.job.as_ref().filter(|job| is_wanted(pool, &pod.name, job))?, &pod.name);
            let since = pod.busy_since.map(|time| format!(", since {}", rfc3339(time))).unwrap_or_default();
            match pod.held_until.filter(|_| pod.is_held()).map(rfc3339) {
                Some(until) => Some(Finding::Note(format!(
                    "its pod is held until {until}: paddock shell -n {} {name}",
                    pool.namespace
                ))),
                None => (pod.stage() == Stage::Busy)
                    .then(|| Finding::Fine(format!("job {job} is running in pod {name} of pool {pool}{since}"))),
            }
        });
        past.chain(present).collect()
    }

    fn runs_builds(&self, key: &PoolKey) -> bool {
        self.pools.iter().any(|pool| pool.key() == *key && pool.spec.capabilities().dispatches_jobs)
    }

    fn cure_for(&self, job: &FinishedJob) -> &'static str {
        match (job.exceeded_limit, job.interruption) {
            (Some(Limit::Memory), _) => "raise that limit in spec.template",
            (Some(Limit::Disk), _) => "raise that limit in the pool, or have the job write less",
            (_, Some(Interruption::DrainTimeout)) => "raise spec.drainTimeout",
            (_, Some(Interruption::Evicted | Interruption::OutOfMemory)) => {
                "its node ran short, so raise the runner container's requests to what the job uses"
            }
            _ if self.runs_builds(&job.pool_key()) => {
                "retry it, or give the step a retry rule for the signal_reason stack_error"
            }
            _ => "re-run it, or set spec.rerunInterrupted to have that done",
        }
    }
}

/// Gives a job's end and figures, as in `2026-01-01T10:01:30Z, attempt 1, after 1m30s, peak memory 93Mi`.
fn when(job: &FinishedJob) -> String {
    let attempt = job.job.run.as_ref().map(|run| format!("attempt {}", run.attempt));
    let length = job.duration().map(|length| format!("after {}", go_text(length)));
    let peak = job.usage.map(|usage| format!("peak memory {}", mebibytes(usage.peak_memory_bytes)));
    [Some(rfc3339(job.finished_at)), attempt, length, peak].into_iter().flatten().collect::<Vec<_>>().join(", ")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::finished_job;

    fn interrupted(id: u64, interruption: Interruption, exceeded_limit: Option<Limit>) -> Event {
        let mut job = FinishedJob { interruption: Some(interruption), exceeded_limit, ..finished_job() };
        job.job.run.as_mut().unwrap().id = id;
        let message = Some("job \"OOMKilled of acme/app (run 7) \" was interrupted".into());
        let mut event = Event { reason: Some("JobInterrupted".into()), message, ..Event::default() };
        event.annotations_mut().insert(annotation::JOB.into(), serde_json::to_string(&job).unwrap());
        event
    }

    #[test]
    fn the_cure_comes_from_the_jobs_record_and_not_from_its_name() {
        let run = "https://github.com/ACME/app/actions/runs/7".parse().unwrap();
        for (interruption, limit, cure) in [
            (Interruption::DrainTimeout, None, "raise spec.drainTimeout"),
            (Interruption::Evicted, Some(Limit::Disk), "have the job write less"),
            (Interruption::Evicted, None, "requests to what the job uses"),
            (Interruption::OutOfMemory, Some(Limit::Memory), "raise that limit in spec.template"),
        ] {
            let events = vec![interrupted(7, interruption, limit), interrupted(8, Interruption::Other, None)];
            let findings = Known::new(&[], Vec::new(), events, Ok(Vec::new())).of_run(&run);
            let [Finding::Fault(text)] = &findings[..] else { panic!("{findings:?}") };
            assert!(
                text.starts_with("2026-01-01T10:01:30Z, attempt 1, after 1m30s: ") && text.ends_with(cure),
                "{text}"
            );
        }
    }

    #[test]
    fn a_job_that_the_store_and_an_event_both_have_is_told_once() {
        let (run, event) =
            ("https://github.com/acme/app/actions/runs/7".parse().unwrap(), interrupted(7, Interruption::Other, None));
        let stored = |id: &str| FinishedJob {
            id: id.into(),
            result: paddock_protocol::JobResult::Interrupted,
            ..finished_job()
        };
        let rerun = Event { reason: Some("JobRerun".into()), ..event.clone() };
        let known = Known::new(&[], Vec::new(), vec![event, rerun], Ok(vec![stored("uid"), stored("expired")]));
        assert!(matches!(known.of_run(&run)[..], [Finding::Fault(_), Finding::Fault(_), Finding::Fine(_)]));
    }

    #[test]
    fn a_job_is_found_by_its_runs_number_and_by_its_pod() {
        let events = vec![interrupted(7, Interruption::Other, None), interrupted(7, Interruption::Other, None)];
        let known = Known::new(&[], Vec::new(), events, Ok(Vec::new()));
        assert_eq!([7, 8].map(|id| known.runs_numbered(id).len()), [1, 0]);
        let of_pod = |namespace| known.of_pod(namespace, "build-abc", Time::UNIX_EPOCH).len();
        assert_eq!([None, Some("ci"), Some("other")].map(of_pod), [2, 2, 0]);
    }
}
