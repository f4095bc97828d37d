//! The validating webhook. It runs the reconciler's own checks, so the two cannot disagree.

use std::sync::Arc;

use axum::{
    Json, Router,
    extract::{DefaultBodyLimit, State},
    routing::post,
};
use kube::core::{
    DynamicObject,
    admission::{AdmissionRequest, AdmissionResponse, AdmissionReview},
};

use crate::{
    api::{
        RunnerPool,
        policy::{Judgement, PolicyInForce, judge},
        validate::{self, Fault, Review},
    },
    runtime::Context,
};

pub const PORT: u16 = 9443;
const ROUTE: &str = "/validate/runnerpools";
/// An update carries the object twice, and etcd holds objects of up to 1.5 MiB.
const MAX_BODY: usize = 4 << 20;

pub fn routes(context: Arc<Context>) -> Router {
    Router::new().route(ROUTE, post(admit)).layer(DefaultBodyLimit::max(MAX_BODY)).with_state(context)
}

async fn admit(
    State(context): State<Arc<Context>>,
    Json(review): Json<AdmissionReview<RunnerPool>>,
) -> Json<AdmissionReview<DynamicObject>> {
    let response = match TryInto::<AdmissionRequest<RunnerPool>>::try_into(review) {
        Ok(request) => respond(&request, &context.policy()),
        Err(error) => AdmissionResponse::invalid(error),
    };
    Json(response.into_review())
}

fn respond(request: &AdmissionRequest<RunnerPool>, policy: &PolicyInForce) -> AdmissionResponse {
    let mut response = AdmissionResponse::from(request);
    let Some(mut pool) = request.object.clone() else { return response };
    // Only a status that was stored counts. One in a new manifest is the author's own claim.
    pool.status = request.old_object.as_ref().and_then(|old| old.status.clone());

    let Review { faults, warnings } = review(&pool, policy);
    response.warnings = Some(warnings.iter().map(ToString::to_string).collect());
    if faults.is_empty() {
        return response;
    }
    let lines: String = faults.iter().map(|fault| format!("\n* {fault}")).collect();
    response.deny(format!("RunnerPool {} is refused:{lines}", pool.key()))
}

fn review(pool: &RunnerPool, policy: &PolicyInForce) -> Review {
    let mut review = validate::review(pool);
    match judge(pool, policy) {
        Judgement::Denied(faults) => review.faults.extend(faults),
        Judgement::Unavailable(why) => review.faults.push(Fault::new("policy", why)),
        Judgement::Allowed(_) => {}
    }
    if let (Some(error), Some(_)) = (&policy.error, &policy.policy) {
        review.warnings.push(Fault::new("policy", format!("the last good one is in force, because {error}")));
    }
    review
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::api::{RunnerPoolStatus, pool_from_yaml};

    fn create(pool: &RunnerPool, policy: Option<&str>) -> AdmissionResponse {
        let request = json!({
            "uid": "1", "operation": "CREATE", "name": "build", "userInfo": {}, "object": pool,
            "kind": {"group": "paddock.dev", "version": "v1alpha1", "kind": "RunnerPool"},
            "resource": {"group": "paddock.dev", "version": "v1alpha1", "resource": "runnerpools"},
        });
        respond(&serde_json::from_value(request).unwrap(), &PolicyInForce::default().after(policy))
    }

    #[test]
    fn rejects_with_every_fault_and_its_field() {
        let response = create(
            &pool_from_yaml("{organization: acme-evil, labels: ['a,b'], replicas: 101}"),
            Some("organizationRule: acme"),
        );
        assert!(!response.allowed);
        insta::assert_snapshot!(format!("{}\n{:?}", response.result.message, response.warnings.unwrap()));
    }

    #[test]
    fn a_status_in_the_manifest_does_not_get_a_pool_in() {
        let mut pool = pool_from_yaml("{organization: acme, githubUrl: 'https://evil.example'}");
        pool.status = Some(RunnerPoolStatus { github_url: Some("https://github.com".into()), ..Default::default() });
        assert!(!create(&pool, Some("{}")).allowed && !create(&pool, None).allowed);
    }
}
