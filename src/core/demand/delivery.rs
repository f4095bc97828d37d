//! Parses a `workflow_job` webhook delivery, and finds the pool that it concerns.

use std::sync::Arc;

use paddock_api::{ConditionType, GithubUrl, RunnerPool, Scope, Time};
use paddock_protocol::{Architecture, text::one_line};
use serde::Deserialize;
use url::{Url, form_urlencoded};

use super::jobs::{JobProgress, QueuedJob};

#[derive(Debug, Deserialize)]
pub struct Delivery {
    action: String,
    workflow_job: Job,
    repository: Repository,
    enterprise: Option<Enterprise>,
}

#[derive(Debug, Deserialize)]
struct Job {
    id: u64,
    status: String,
    #[serde(default)]
    labels: Vec<String>,
    runner_name: Option<String>,
}

#[derive(Debug, Deserialize)]
struct Repository {
    full_name: String,
    html_url: Url,
}

#[derive(Debug, Deserialize)]
struct Enterprise {
    slug: String,
}

impl Delivery {
    /// Parses JSON, or a form whose field `payload` is that JSON.
    pub fn parse(body: &[u8]) -> serde_json::Result<Self> {
        let field = || form_urlencoded::parse(body).find(|(name, _)| name == "payload");
        match body.starts_with(b"payload=").then(field).flatten() {
            Some((_, json)) => serde_json::from_str(&json),
            None => serde_json::from_slice(body),
        }
    }

    /// The delivery that GitHub would have sent when `job` was queued.
    pub fn queued(job: &QueuedJob, github: &GithubUrl) -> Option<Self> {
        let repository = &job.run.repository;
        Some(Self {
            action: "queued".into(),
            workflow_job: Job { id: job.id, status: "queued".into(), labels: job.labels.clone(), runner_name: None },
            repository: Repository {
                full_name: repository.full_name(),
                html_url: repository.web_url(github).parse().ok()?,
            },
            enterprise: None,
        })
    }

    pub fn job_id(&self) -> String {
        self.workflow_job.id.to_string()
    }

    /// What this delivery adds to `known`. Facts are only ever added, so order and repetition do not matter.
    pub fn news(&self, known: &JobProgress, now: Time) -> Option<JobProgress> {
        let news = match (self.action.as_str(), self.workflow_job.status.as_str()) {
            // The job awaits approval. GitHub sends another delivery once it may run.
            ("queued", "waiting") => return None,
            ("queued", _) => {
                JobProgress { queued_at: known.queued_at.is_none().then_some(now), ..JobProgress::default() }
            }
            ("in_progress" | "completed", _) => JobProgress {
                queued_at: None,
                taken_at: known.taken_at.is_none().then_some(now),
                runner: self
                    .workflow_job
                    .runner_name
                    .as_ref()
                    .filter(|_| known.runner.is_none())
                    .map(|name| one_line(name, 64)),
            },
            _ => return None,
        };
        Some(news).filter(|news| *news != JobProgress::default())
    }

    /// The one pool that the job counts for: the pool that already knows the job, or else the best match.
    pub fn pool<'a>(
        &self,
        pools: &'a [Arc<RunnerPool>],
        knows_job: impl Fn(&RunnerPool) -> bool,
    ) -> Option<&'a Arc<RunnerPool>> {
        // Anybody can name any organization in a pool.
        let is_proven = |pool: &RunnerPool| {
            let status = pool.stored_status();
            status.scope_is_proven || status.finding(ConditionType::Authenticated, true).is_some()
        };
        let candidates = || {
            pools
                .iter()
                .filter(|pool| !pool.serving_capabilities().assigns_jobs && is_proven(pool) && self.is_in_scope(pool))
        };
        // Pools that can start runners rank first, then the most specific, to keep special runners for special jobs.
        let rank = |pool: &&Arc<RunnerPool>| {
            let is_false = |kind| {
                pool.status.as_ref().and_then(|status| status.condition(kind)).is_some_and(|it| it.status != "True")
            };
            let unable = pool.spec.suspend || pool.is_deleting() || is_false(ConditionType::Accepted);
            let breadth = (pool.spec.enterprise.is_some(), pool.spec.repository.is_none());
            (
                unable,
                is_false(ConditionType::Authenticated) || is_false(ConditionType::RunnersHealthy),
                breadth,
                pool.spec.labels.len(),
                pool.key(),
            )
        };
        candidates()
            .find(|pool| knows_job(pool))
            .or_else(|| candidates().filter(|pool| self.can_run_on(pool)).min_by_key(rank))
    }

    fn is_in_scope(&self, pool: &RunnerPool) -> bool {
        let Repository { full_name, html_url } = &self.repository;
        let name = match pool.spec.scope() {
            Some(Scope::Organization(name)) => {
                full_name.split('/').next().is_some_and(|owner| owner.eq_ignore_ascii_case(&name))
            }
            Some(Scope::Enterprise(slug)) => {
                self.enterprise.as_ref().is_some_and(|it| it.slug.eq_ignore_ascii_case(&slug))
            }
            scope => scope.is_some_and(|scope| scope.full_name().eq_ignore_ascii_case(full_name)),
        };
        name && pool.pinned_github().is_some_and(|github| github.to_string() == html_url.origin().ascii_serialization())
    }

    fn can_run_on(&self, pool: &RunnerPool) -> bool {
        match &self.workflow_job.labels[..] {
            // The job names only a runner group, and GitHub does not say which. Jobs that were skipped
            // or cancelled also come with no labels, but never as queued.
            [] => self.action == "queued" && pool.spec.runner_group.is_some(),
            labels => pool.lacks(labels, Architecture::named(std::env::consts::ARCH)).is_empty(),
        }
    }
}

#[cfg(test)]
mod tests {
    use paddock_api::RunnerPoolStatus;
    use serde_json::{Value, json};

    use super::*;
    use crate::fixtures::pool_from_yaml;

    fn delivery(action: &str, status: &str, repository: &str, labels: &str) -> Delivery {
        let job = json!({"id": 7, "status": status, "labels": labels.split_whitespace().collect::<Vec<_>>(), "runner_name": "pod"});
        let repository = json!({"full_name": repository, "html_url": format!("https://github.com/{repository}")});
        Delivery::parse(json!({"action": action, "workflow_job": job, "repository": repository}).to_string().as_bytes())
            .unwrap()
    }

    #[test]
    fn githubs_own_examples_parse_as_json_and_as_forms() {
        let file = std::fs::read(std::env::var("WEBHOOK_EXAMPLES").unwrap());
        let events: Vec<Value> = serde_json::from_slice(&file.expect("`make unit` fetches GitHub's examples")).unwrap();
        let examples =
            events.iter().find(|event| event["name"] == "workflow_job").unwrap()["examples"].as_array().unwrap();
        assert!(examples.len() >= 8);
        for json in examples.iter().map(Value::to_string) {
            let form = form_urlencoded::Serializer::new(String::new()).append_pair("payload", &json).finish();
            assert_eq!(
                Delivery::parse(json.as_bytes()).unwrap().job_id(),
                Delivery::parse(form.as_bytes()).unwrap().job_id()
            );
        }
    }

    #[test]
    fn a_record_only_moves_forward() {
        let now = Time::UNIX_EPOCH;
        let news = |action, status, known: &JobProgress| delivery(action, status, "acme/app", "").news(known, now);
        let queued = news("queued", "queued", &JobProgress::default()).unwrap();
        assert_eq!(
            queued,
            JobProgress { queued_at: Some(now), ..JobProgress::default() },
            "its runner_name is no news"
        );
        let taken = news("completed", "completed", &queued).unwrap();
        assert_eq!((taken.taken_at, taken.runner.as_deref()), (Some(now), Some("pod")));
        assert_eq!([news("queued", "queued", &queued), news("in_progress", "in_progress", &taken)], [None, None]);
        assert_eq!([news("queued", "waiting", &taken), news("waiting", "waiting", &taken)], [None, None]);
    }

    #[test]
    fn a_job_counts_for_the_narrowest_pool_that_can_run_it() {
        let pools = [
            ("gpu", "{organization: acme, labels: [GPU]}"),
            ("plain", "{organization: ACME}"),
            ("app", "{repository: acme/app, defaultLabels: false, labels: [gpu]}"),
            ("team", "{repository: acme/team, runnerGroup: a}"),
            ("impostor", "repository: acme/web"),
            ("off", "{repository: acme/web, suspend: true}"),
            ("set", "{repository: acme/web, registration: ScaleSet}"),
            (
                "arm",
                "{organization: acme, labels: [a, b], template: {spec: {nodeSelector: {kubernetes.io/arch: arm}}}}",
            ),
        ];
        let pools = pools.map(|(name, spec)| {
            let mut pool = pool_from_yaml(spec);
            pool.metadata.name = Some(name.into());
            let (github_url, scope_is_proven) = (Some("https://github.com".into()), name != "impostor");
            pool.status = Some(RunnerPoolStatus { github_url, scope_is_proven, ..Default::default() });
            Arc::new(pool)
        });
        for (repository, labels, expected) in [
            ("acme/web", "Self-Hosted Linux", Some("ci/plain")),
            ("acme/web", "gpu", Some("ci/gpu")),
            ("Acme/App", "gpu", Some("ci/app")),
            ("acme/app", "gpu self-hosted", Some("ci/gpu")),
            ("acme/app", "linux ARM", Some("ci/arm")),
            ("acme/web", "CI/Gpu", Some("ci/gpu")),
            ("acme/web", "ci/set", None),
            ("acme/web", "ubuntu-latest", None),
            ("acme/web", "", None),
            ("acme/team", "", Some("ci/team")),
            ("acme-evil/web", "self-hosted", None),
        ] {
            let chosen = delivery("queued", "queued", repository, labels)
                .pool(&pools, |_| false)
                .map(|pool| pool.key().to_string());
            assert_eq!(chosen.as_deref(), expected, "{repository} {labels}");
        }
    }
}
