//! The admission webhooks. Pools and tasks get the reconciler's own checks, so the two cannot disagree.

mod classes;
mod defaults;
mod deferral;
mod deletions;
mod dry_run;
mod envelope;
mod evictions;
mod pod_lookup;
mod sidecars;

use std::sync::Arc;

use aws_lc_rs::hmac;
use axum::{
    Json, Router,
    body::{Body, HttpBody},
    extract::{DefaultBodyLimit, State},
    response::{IntoResponse, Response},
    routing::post,
};
use http::StatusCode;
use paddock_api::{
    RunnerPool,
    class::RunnerClass,
    names::system::SLACK_SECRET,
    policy::{self, PolicyInForce, evaluate_task},
    quota::RunnerQuota,
    review::{FieldError, Review},
    task::{self, RunnerTask, RunnerTaskStatus},
    validate,
};
use paddock_runtime::Live;
use tokio::sync::Semaphore;

use self::{
    deferral::Deferral,
    deletions::Deletions,
    envelope::{AdmissionReview, Request},
    evictions::Evictions,
};
use crate::{
    pod_limiter::PodRateLimiter,
    pod_writer::PodWriter,
    state::{Cache, SlackTokens},
};

pub use self::dry_run::DryRun;

/// An update carries the object twice, and etcd holds objects of up to 1.5 MiB.
const MAX_BODY: usize = 4 << 20;
/// The API server goes on without the webhook for a larger pod.
const MAX_POD: usize = 256 << 10;
/// A pod grows with each container of its job, and cannot be deleted gracefully if the webhook refuses its size.
const MAX_BUSY_POD: usize = 1 << 20;
/// Only a few larger bodies are read at once, because otherwise every connection could hold `MAX_BODY` in memory.
const LARGE_BODY: u64 = 64 << 10;
static LARGE_BODIES: Semaphore = Semaphore::const_new(8);

pub struct Admission {
    pub cache: Arc<Cache>,
    pub policy: Live<PolicyInForce>,
    pub webhook_keys: Live<Vec<hmac::Key>>,
    pub slack_tokens: Live<Option<SlackTokens>>,
    /// The namespaces that the controller serves. With none, it serves all.
    pub namespaces: Vec<String>,
    pub dry_run: DryRun,
}

impl Admission {
    pub fn routes(self, pods: PodWriter) -> Router {
        let lookup = Arc::new(pod_lookup::PodLookup::new(self.cache.clone(), pods.client.clone()));
        let deferral = Deferral { cache: self.cache.clone(), pods: pods.clone(), lookup: lookup.clone() };
        let evictions = Evictions {
            cache: self.cache.clone(),
            pods: pods.clone(),
            limiter: PodRateLimiter::default(),
            deferral: deferral.clone(),
        };
        let evictions = post(evictions::review).with_state(Arc::new(evictions));
        let deletions = Deletions { lookup, writer: pods, limiter: PodRateLimiter::default() };
        let deletions = post(deletions::note).with_state(Arc::new(deletions));
        Router::new()
            .route("/validate/runnerpools", post(admit))
            .route("/validate/runnertasks", post(admit))
            .route("/validate/fleet", post(admit))
            .route(
                "/mutate/runnerpools",
                post(defaults::write).with_state(self.policy.clone()).layer(DefaultBodyLimit::max(MAX_POD)),
            )
            .route("/observe/pods", deletions.layer(DefaultBodyLimit::max(MAX_POD)))
            .route(
                "/validate/deletions",
                post(deferral::review).with_state(deferral).layer(DefaultBodyLimit::max(MAX_BUSY_POD)),
            )
            .route("/validate/evictions", evictions.layer(DefaultBodyLimit::max(LARGE_BODY as usize)))
            .route("/mutate/pods", post(sidecars::make_native).layer(DefaultBodyLimit::max(MAX_POD)))
            .with_state(Arc::new(self))
    }
}

async fn admit(State(admission): State<Arc<Admission>>, body: Body) -> Result<Response, StatusCode> {
    let _guard = match body.size_hint().exact() {
        Some(length) if length <= LARGE_BODY => None,
        Some(length) if length > MAX_BODY as u64 => return Err(StatusCode::PAYLOAD_TOO_LARGE),
        _ => Some(LARGE_BODIES.try_acquire().map_err(|_| StatusCode::TOO_MANY_REQUESTS)?),
    };
    let json = axum::body::to_bytes(body, MAX_BODY).await.map_err(|_| StatusCode::PAYLOAD_TOO_LARGE)?;
    let AdmissionReview::<Request> { request } = serde_json::from_slice(&json).map_err(|_| StatusCode::BAD_REQUEST)?;
    let reviewed = match () {
        () if request.is_for::<RunnerTask>() => review_task(&request, &admission),
        () if request.is_for::<RunnerClass>() => review_class(&request, &admission).await,
        () if request.is_for::<RunnerQuota>() => review_quota(&request, &admission),
        () => review_pool(&request, &admission).await,
    };
    Ok(Json(request.answer(&reviewed.unwrap_or_else(|fault| Review { errors: vec![fault], ..Review::default() })))
        .into_response())
}

async fn review_class(request: &Request<'_>, admission: &Admission) -> Result<Review, FieldError> {
    let (class, find) = (request.read(RunnerClass::new)?, |name: &str| admission.cache.fleet.class(name));
    let mut review = validate::review_class(&class, find);
    let example = class.revision(find).and_then(|it| RunnerPool::example("example").with_class(&it)).ok();
    if let Some((pool, _)) = example.filter(|_| review.errors.is_empty()) {
        // They are only warnings, because a pool may add what the class leaves out.
        review.warnings.extend(admission.dry_run.errors(&pool).await);
    }
    Ok(review)
}

fn review_quota(request: &Request, admission: &Admission) -> Result<Review, FieldError> {
    let quota = request.read(RunnerQuota::new)?;
    let warnings = quota.warnings(|namespace| admission.cache.fleet.labels(namespace).map(Arc::unwrap_or_clone));
    Ok(Review { errors: quota.errors(), warnings })
}

async fn review_pool(request: &Request<'_>, admission: &Admission) -> Result<Review, FieldError> {
    let (policy, webhook_is_on) = (admission.policy.load_full(), !admission.webhook_keys.load().is_empty());
    let (mut review, pool) = review(request, &policy, &admission.cache, &admission.namespaces, webhook_is_on)?;
    if let Some(pool) = pool.filter(|_| review.errors.is_empty()) {
        review.errors = admission.dry_run.errors(&pool).await;
        let uses_slack = pool.spec.notifications.is_some_and(|it| it.slack.is_some());
        // It is only a warning, because the Secret may come later in the same manifest.
        if uses_slack && admission.slack_tokens.load().is_none() {
            let cure = format!("no message is sent until an administrator stores a Slack app in Secret {SLACK_SECRET}");
            review.warnings.push(FieldError::new("spec.notifications.slack", cure));
        }
    }
    Ok(review)
}

/// Also returns the pool as it will run, if its class is there.
fn review(
    request: &Request,
    policy: &PolicyInForce,
    cache: &Cache,
    served: &[String],
    webhook_is_on: bool,
) -> Result<(Review, Option<RunnerPool>), FieldError> {
    let (own, mut of_class) = (request.pool()?, Review::default());
    let merged = classes::merged(own.clone(), request.old_pool().as_ref(), policy, cache, &mut of_class);
    let pool = merged.as_ref().unwrap_or(&own);
    let mut review = validate::review(pool);
    if merged.is_none() {
        // The missing class may supply what the pool lacks.
        review.warnings.append(&mut review.errors);
    }
    review.errors.extend(of_class.errors.into_iter().chain(unserved(&pool.key().namespace, served)));
    review.warnings.extend(of_class.warnings);
    review.warnings.extend(
        paddock_core::demand::missing_demand_source(&pool.spec, webhook_is_on, false)
            .map(|why| FieldError::new("spec.replicas", why)),
    );
    policy::review(pool, policy, &mut review);
    Ok((review, merged))
}

fn review_task(request: &Request, admission: &Admission) -> Result<Review, FieldError> {
    let task = request.read(RunnerTask::new)?;
    let pool = task.pool_key().map(|key| admission.cache.pool(&key));
    let mut review = task::review(&task, pool.as_ref().and_then(|pool| Some(&pool.as_ref()?.spec)));
    review.errors.extend(unserved(&task.key().namespace, &admission.namespaces));
    review.errors.extend(evaluate_task(&task, &admission.policy.load()).err());
    // A missing pool is only a warning, because the pool may come later in the same manifest.
    review.warnings.extend(
        matches!(pool, Some(None))
            .then(|| FieldError::new("spec.pool", "there is no such pool yet, and the task waits for it")),
    );
    let has_run = request.old_status().is_some_and(|it: RunnerTaskStatus| it.one_off_uid.is_some());
    if has_run && request.changes_spec() && task.spec.schedule.is_none() {
        let cure = format!(
            "a task with no schedule runs only once, so this edit starts nothing; use paddock run {}",
            task.key().name
        );
        review.warnings.push(FieldError::new("spec", cure));
    }
    Ok(review)
}

/// Refuses an object in a namespace that the controller does not watch, because it would never be reconciled.
fn unserved(namespace: &str, served: &[String]) -> Option<FieldError> {
    let cure = format!("Paddock does not watch {namespace}; ask an administrator to add it to --namespaces");
    (!served.is_empty() && served.iter().all(|name| name != namespace))
        .then(|| FieldError::new("metadata.namespace", cure))
}

#[cfg(test)]
mod tests {
    use paddock_api::RunnerPoolStatus;
    use serde_json::{Value, json};

    use super::*;
    use crate::fixtures::pool_from_yaml;

    fn create(pool: &impl serde::Serialize, policy: Option<&str>) -> Value {
        let json = json!({"request": {"uid": "1", "kind": {"kind": "RunnerPool"}, "object": pool, "oldObject": null}})
            .to_string();
        let AdmissionReview::<Request> { request } = serde_json::from_str(&json).unwrap();
        let reviewed = review(&request, &PolicyInForce::default().after(policy), &Cache::new(), &[], false);
        let review = reviewed.map_or_else(|fault| Review { errors: vec![fault], ..Review::default() }, |it| it.0);
        json!(request.answer(&review))["response"].take()
    }

    /// A pool that is admitted must also render, and any other body may be a delivery of GitHub's.
    #[test]
    fn fuzz_webhook_bodies() {
        use paddock_core::{demand::Delivery, render};

        fuzz::each_input("webhook_bodies", |bytes| {
            let Ok(AdmissionReview::<Request> { request }) = serde_json::from_slice(bytes) else {
                let status = Some(RunnerPoolStatus { scope_is_proven: true, ..Default::default() });
                let pools = [Arc::new(RunnerPool { status, ..pool_from_yaml("{organization: acme, labels: [gpu]}") })];
                let news =
                    |it: Delivery| (it.pool(&pools, |_| false), it.news(&Default::default(), Default::default()));
                return Delivery::parse(bytes).map(news).is_ok();
            };
            let of_task = request.read(RunnerTask::new).map(|task| task::review(&task, None));
            let of_class = request.read(RunnerClass::new).map(|class| validate::review_class(&class, |_| None));
            let of_quota = request.read(RunnerQuota::new).map(|quota| quota.errors());
            let of_pool = review(&request, &PolicyInForce::default().after(Some("{}")), &Cache::new(), &[], false);
            if let Ok((review, Some(pool))) = &of_pool {
                json!(request.answer(review));
                if let Ok(valid) = validate::Valid::new(pool) {
                    let template = render::template(valid, &render::Installation::example());
                    assert_eq!(template.containers()[0].name, "runner");
                }
            }
            of_task.is_ok() || of_class.is_ok() || of_quota.is_ok() || of_pool.is_ok()
        });
    }

    #[test]
    fn rejects_with_every_fault_and_its_field() {
        let response = create(
            &pool_from_yaml("{organization: acme-evil, labels: ['a,b'], replicas: 101}"),
            Some("organizationRule: acme"),
        );
        assert_eq!(response["allowed"], false);
        insta::assert_snapshot!(format!(
            "{}\n{}",
            response["status"]["message"].as_str().unwrap(),
            response["warnings"]
        ));
    }

    #[test]
    fn a_status_in_the_manifest_does_not_get_a_pool_in() {
        let mut pool = pool_from_yaml("{organization: acme, githubUrl: 'https://evil.example'}");
        pool.status = Some(RunnerPoolStatus { github_url: Some("https://github.com".into()), ..Default::default() });
        assert_eq!([&create(&pool, Some("{}"))["allowed"], &create(&pool, None)["allowed"]], [false; 2]);
    }

    #[test]
    fn a_huge_spec_is_refused_unread() {
        let mut pool = json!(pool_from_yaml("organization: acme"));
        pool["spec"] = json!({"replicas": "not even a number", "labels": vec!["label"; 20_000]});
        assert!(create(&pool, Some("{}"))["status"]["message"].to_string().contains("larger than 128 KiB"));
    }
}
