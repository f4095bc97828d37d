//! Has the API server check the pod that a pool would make, so that a wrong template is refused when it is applied.

use std::time::Duration;

use k8s_openapi::{api::apps::v1::Deployment, apimachinery::pkg::apis::meta::v1::ObjectMeta};
use kube::{Api, Client, api::PostParams};
use paddock_api::{RunnerPool, review::FieldError, validate::Valid};
use paddock_core::{
    pool::deployment,
    render::{self, Installation, field_errors},
};
use paddock_runtime::Live;
use tokio::{sync::Semaphore, time::timeout};

/// The webhook must answer within 5 s. A pool that is let in unchecked reports the same errors in its status.
const TIMEOUT: Duration = Duration::from_secs(3);
/// Any pod can call the webhook, so it may keep only this many calls to the API server under way.
const AT_ONCE: usize = 2;

pub struct DryRun {
    client: Client,
    installation: Live<Installation>,
    calls: Semaphore,
}

impl DryRun {
    pub fn new(client: Client, installation: Live<Installation>) -> Self {
        Self { client, installation, calls: Semaphore::new(AT_ONCE) }
    }

    /// A Deployment stands in for the pod, because quotas and other rules that can change would refuse a pod first.
    pub async fn errors(&self, pool: &RunnerPool) -> Vec<FieldError> {
        let has_own_parts = pool.spec.template.is_some() || pool.spec.work_volume.is_some();
        let Some(valid) = Valid::new(pool).ok().filter(|_| has_own_parts) else { return Vec::new() };
        let template = render::template(valid, &self.installation.load());
        let metadata = ObjectMeta { generate_name: Some("paddock-dry-run-".into()), ..ObjectMeta::default() };
        let probe = Deployment { metadata, ..deployment::render(pool, &template, 0, 0, 0) };
        let create = async {
            let _permit = self.calls.acquire().await;
            let params = PostParams { dry_run: true, ..PostParams::default() };
            Api::namespaced(self.client.clone(), &pool.key().namespace).create(&params, &probe).await
        };
        let Ok(Err(kube::Error::Api(status))) = timeout(TIMEOUT, create).await else { return Vec::new() };
        let causes = status.details.iter().flat_map(|details| &details.causes).filter(|_| status.code == 422);
        field_errors::in_the_spec(
            causes.map(|cause| FieldError::new(&cause.field, &cause.message)),
            &template,
            &pool.spec,
        )
    }
}
