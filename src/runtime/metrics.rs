//! Prometheus metrics. Labels never hold text that a job chooses.

use prometheus_client::{
    encoding::{EncodeLabelSet, text::encode},
    metrics::{counter::Counter, family::Family},
    registry::Registry,
};

use crate::{api::PoolKey, protocol::JobResult};

pub struct Metrics {
    registry: Registry,
    jobs: Family<JobLabels, Counter>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, EncodeLabelSet)]
struct JobLabels {
    namespace: String,
    pool: String,
    result: &'static str,
}

impl JobLabels {
    fn new(pool: &PoolKey, result: JobResult) -> Self {
        Self { namespace: pool.namespace.clone(), pool: pool.name.clone(), result: result.as_str() }
    }
}

impl Default for Metrics {
    fn default() -> Self {
        let (mut registry, jobs) = (Registry::with_prefix("paddock"), Family::default());
        registry.register("jobs", "Jobs whose end this replica recorded while it led", jobs.clone());
        Self { registry, jobs }
    }
}

impl Metrics {
    pub fn count_job(&self, pool: &PoolKey, result: JobResult) {
        self.jobs.get_or_create(&JobLabels::new(pool, result)).inc();
    }

    pub(super) fn forget(&self, pool: &PoolKey) {
        for result in JobResult::ALL {
            self.jobs.remove(&JobLabels::new(pool, result));
        }
    }

    pub(super) fn render(&self) -> String {
        let mut text = String::new();
        encode(&mut text, &self.registry).expect("writing to a String cannot fail");
        text
    }
}
