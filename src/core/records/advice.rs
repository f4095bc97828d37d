//! The requests that a pool's measured jobs support, and the containers' resources that give them.

use std::collections::BTreeMap;

use k8s_openapi::{
    api::core::v1::{Container, PodSpec, ResourceRequirements},
    apimachinery::pkg::api::resource::Quantity,
};
use paddock_api::{
    Amounts, RunnerPool,
    names::{DOCKER_CONTAINER, JOB_CONTAINER, RUNNER_CONTAINER},
    quantities::amount,
    validate::Valid,
};
use paddock_protocol::Slot;

use super::totals::{Resources, Totals};
use crate::{
    job::FinishedJob,
    render::{self, Installation, parts::containers},
};

/// With fewer measured jobs, requests are only ever raised.
pub const FEWEST_JOBS: f64 = 5.0;
const HEADROOM: f64 = 1.2;
/// A job that has met a limit was kept from showing what it needs, so it is given this many times the limit.
const BEYOND_A_LIMIT: f64 = 1.5;
const CPU_STEP: f64 = 0.05;
const MIB: f64 = (1 << 20) as f64;
const MEMORY_STEP: f64 = 64.0 * MIB;
/// A smaller change is not worth a rollout.
const WORTHWHILE: f64 = 0.1;

/// A pool's pod, as it is rendered now.
pub struct Sizing {
    pod: PodSpec,
    /// The name in the template of the container whose resources a job gets.
    job_container: &'static str,
}

impl Sizing {
    pub fn of(pool: &RunnerPool) -> Option<Self> {
        let pod = render::template(Valid::new(pool).ok()?, &Installation::example()).pod().spec?;
        let theirs = pool.spec.template.iter().filter_map(|it| it.get()?.spec.as_ref()).flat_map(|it| &it.containers);
        let has_own = pool.spec.container_jobs.is_some()
            && theirs.into_iter().any(|it| it.name == JOB_CONTAINER && it.resources.is_some());
        Some(Self { pod, job_container: if has_own { JOB_CONTAINER } else { RUNNER_CONTAINER } })
    }

    pub fn requests(&self) -> Resources {
        Resources::requested(&Amounts::of_pod(&self.pod))
    }

    /// What the pod should request for these jobs. `starved` are those that ran out of memory or were throttled.
    pub fn supported(&self, totals: &Totals, starved: &[&FinishedJob]) -> Resources {
        let now = self.requests();
        let floor = if totals.measured_jobs < FEWEST_JOBS { now } else { Resources::default() };
        let round = |need: f64, step: f64, now: f64| match (need / step - 1e-9).ceil().max(1.0) * step {
            rounded if need <= now && rounded > now * (1.0 - WORTHWHILE) => now,
            rounded => rounded,
        };
        let met = Self::limits_met(starved) * BEYOND_A_LIMIT;
        Resources {
            cpu: round((totals.peak_cores * HEADROOM).max(met.cpu).max(floor.cpu), CPU_STEP, now.cpu),
            memory: round(
                (totals.peak_memory_bytes * HEADROOM).max(met.memory).max(floor.memory),
                MEMORY_STEP,
                now.memory,
            ),
            gpu: now.gpu,
        }
    }

    /// The highest limits that a job has met.
    fn limits_met(starved: &[&FinishedJob]) -> Resources {
        let highest = |has_met: fn(&FinishedJob) -> bool, key: &str| {
            let limits = starved.iter().filter(|job| has_met(job)).filter_map(|job| amount(job.resources.get(key)?));
            limits.fold(0.0, f64::max)
        };
        Resources {
            cpu: highest(FinishedJob::was_throttled, "limits.cpu"),
            memory: highest(FinishedJob::ran_out_of_memory, "limits.memory"),
            gpu: 0.0,
        }
    }

    /// Returns the new resources of the containers that run jobs, by their names in the template, if they change.
    /// The pod's use is measured as a whole, so those containers keep their proportions.
    pub fn resized(&self, wanted: Resources) -> BTreeMap<&'static str, ResourceRequirements> {
        let find = |name: &str| containers(&self.pod).find(|it| it.name == name);
        let job = find(Slot::JOB_CONTAINER).or(find(RUNNER_CONTAINER)).map(|it| (self.job_container, it));
        let sized: Vec<_> = job.into_iter().chain(find(DOCKER_CONTAINER).map(|it| (DOCKER_CONTAINER, it))).collect();
        let (now, theirs) = (self.requests(), sized.iter().map(|(_, it)| requests_of(it)).sum::<Resources>());
        let resize = |(name, container): &(&'static str, &Container)| {
            let (own, before) = (requests_of(container), container.resources.clone().unwrap_or_default());
            let share = |part: fn(Resources) -> f64, least: f64| {
                let portion = if part(theirs) > 0.0 { part(own) / part(theirs) } else { 1.0 / sized.len() as f64 };
                let total = part(wanted) - part(now) + part(theirs);
                (part(wanted) != part(now)).then_some((total * portion).max(least))
            };
            let mut after = before.clone();
            share(|it| it.cpu, CPU_STEP).inspect(|cores| request(&mut after, "cpu", cores_text(*cores)));
            share(|it| it.memory, MEMORY_STEP).inspect(|bytes| request(&mut after, "memory", bytes_text(*bytes)));
            (after != before).then_some((*name, after))
        };
        sized.iter().filter_map(resize).collect()
    }
}

fn requests_of(container: &Container) -> Resources {
    Resources::requested(&Amounts::of_pod(&PodSpec { containers: vec![container.clone()], ..PodSpec::default() }))
}

/// Sets a request, and raises a limit that is below it.
fn request(resources: &mut ResourceRequirements, name: &str, quantity: String) {
    let limit = resources.limits.as_mut().and_then(|limits| limits.get_mut(name));
    if let Some(limit) = limit.filter(|limit| amount(&limit.0) < amount(&quantity)) {
        limit.0.clone_from(&quantity);
    }
    resources.requests.get_or_insert_default().insert(name.into(), Quantity(quantity));
}

pub fn cores_text(cores: f64) -> String {
    match (cores * 1000.0).round() as u64 {
        millis if millis.is_multiple_of(1000) => (millis / 1000).to_string(),
        millis => format!("{millis}m"),
    }
}

pub fn bytes_text(bytes: f64) -> String {
    match (bytes / MIB).ceil() as u64 {
        mebibytes if mebibytes.is_multiple_of(1024) => format!("{}Gi", mebibytes / 1024),
        mebibytes => format!("{mebibytes}Mi"),
    }
}

#[cfg(test)]
mod tests {
    use paddock_protocol::{Interruption, usage::Usage};
    use serde_json::json;

    use super::*;
    use crate::fixtures::{finished_job, pool_from_yaml};

    fn advice(fields: &str, jobs: f64, cores: f64, mebibytes: f64, starved: &[&FinishedJob]) -> String {
        let sizing = Sizing::of(&pool_from_yaml(&format!("{{organization: acme, {fields}}}"))).unwrap();
        let totals =
            Totals { measured_jobs: jobs, peak_cores: cores, peak_memory_bytes: mebibytes * MIB, ..Totals::default() };
        json!(sizing.resized(sizing.supported(&totals, starved))).to_string().replace('"', "")
    }

    fn runner(resources: &str) -> String {
        format!("template: {{spec: {{containers: [{{name: runner, resources: {resources}}}]}}}}")
    }

    #[test]
    fn requests_follow_the_highest_use_once_there_are_enough_jobs() {
        let large = runner("{requests: {cpu: 4, memory: 8Gi}}");
        for (jobs, cores, mebibytes, expected) in [
            (50.0, 1.0, 1000.0, "{runner:{requests:{cpu:1200m,memory:1216Mi}}}"),
            (4.0, 1.0, 1000.0, "{}"),
            (4.0, 5.0, 1000.0, "{runner:{requests:{cpu:6,memory:8Gi}}}"),
            (50.0, 3.2, 6500.0, "{}"),
            (50.0, 0.0, 0.0, "{runner:{requests:{cpu:50m,memory:64Mi}}}"),
        ] {
            assert_eq!(advice(&large, jobs, cores, mebibytes, &[]), expected);
        }
    }

    #[test]
    fn a_limit_that_a_job_has_met_is_raised_once() {
        let limits = serde_saphyr::from_str("{limits.cpu: '2', limits.memory: 1Gi}").unwrap();
        let killed = FinishedJob { resources: limits, interruption: Some(Interruption::OutOfMemory), ..finished_job() };
        let usage = Some(Usage { throttled_millis: 30_000, ..Usage::default() });
        let throttled = FinishedJob { interruption: None, usage, ..killed.clone() };
        let advise = |limits, job| advice(&runner(&format!("{{limits: {limits}}}")), 1.0, 0.1, 0.0, &[job]);
        assert_eq!(
            [
                advise("{cpu: 2, memory: 1Gi}", &killed),
                advise("{cpu: 2, memory: 1Gi}", &throttled),
                advise("{cpu: 2, memory: 1536Mi}", &killed)
            ],
            [
                "{runner:{limits:{cpu:2,memory:1536Mi},requests:{memory:1536Mi}}}",
                "{runner:{limits:{cpu:3,memory:1Gi},requests:{cpu:3}}}",
                "{}"
            ]
        );
    }

    #[test]
    fn the_containers_that_run_jobs_share_the_change_and_keep_their_other_requests() {
        let half = "{requests:{cpu:300m,ephemeral-storage:5Gi,memory:512Mi}}";
        assert_eq!(advice("docker: {}", 9.0, 0.5, 850.0, &[]), format!("{{dind:{half},runner:{half}}}"));
        // The runner's own container keeps 100m and 64Mi beside the job's.
        assert_eq!(
            advice("containerJobs: {}", 9.0, 1.0, 1700.0, &[]),
            "{runner:{requests:{cpu:1100m,ephemeral-storage:5Gi,memory:1984Mi}}}"
        );
    }
}
