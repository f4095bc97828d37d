//! Has the API server check the pod that a pool would make and its service account, so that a wrong template is refused
//! when it is applied.

use std::{sync::Arc, time::Duration};

use k8s_openapi::{api::apps::v1::Deployment, apimachinery::pkg::apis::meta::v1::ObjectMeta};
use kube::{Api, Client, api::PostParams};
use paddock_api::{RunnerPool, review::FieldError, validate::Valid};
use paddock_core::{
    pool::deployment,
    render::{self, Installation, field_errors},
};
use paddock_runtime::Live;
use tokio::{sync::Semaphore, time::timeout};

use crate::exposure::Exposure;

/// The webhook must answer within 5 s. A pool that is let in unchecked reports the same errors in its status.
const TIMEOUT: Duration = Duration::from_secs(3);
/// Any pod can call the webhook, so it may keep only this many calls to the API server under way.
const AT_ONCE: usize = 2;

pub struct DryRun {
    client: Client,
    installation: Live<Installation>,
    exposure: Arc<Exposure>,
    calls: Semaphore,
}

impl DryRun {
    pub fn new(client: Client, installation: Live<Installation>, exposure: Arc<Exposure>) -> Self {
        Self { client, installation, exposure, calls: Semaphore::new(AT_ONCE) }
    }

    /// A Deployment stands in for the pod, because quotas and other rules that can change would refuse a pod first.
    pub async fn errors(&self, pool: &RunnerPool) -> Vec<FieldError> {
        let has_own_parts = pool.spec.template.is_some() || pool.spec.work_volume.is_some();
        let Some(valid) = Valid::new(pool).ok().filter(|_| has_own_parts) else { return Vec::new() };
        let template = render::template(valid, &self.installation.load());
        let metadata = ObjectMeta { generate_name: Some("paddock-dry-run-".into()), ..ObjectMeta::default() };
        let probe = Deployment { metadata, ..deployment::render(pool, &template, 0, 0, 0) };
        let (pod, api) =
            (template.pod().spec.unwrap_or_default(), Api::namespaced(self.client.clone(), &pool.key().namespace));
        let check = async {
            let _permit = self.calls.acquire().await;
            api.create(&PostParams { dry_run: true, ..PostParams::default() }, &probe).await?;
            self.exposure.of(pool, &pod).await
        };
        let status = match timeout(TIMEOUT, check).await {
            Ok(Err(kube::Error::Api(status))) => status,
            Ok(Ok(Some(leak))) => return vec![FieldError::new("spec.template.spec.serviceAccountName", leak.message)],
            _ => return Vec::new(),
        };
        let causes = status.details.iter().flat_map(|details| &details.causes).filter(|_| status.code == 422);
        field_errors::in_the_spec(
            causes.map(|cause| FieldError::new(&cause.field, &cause.message)),
            &template,
            &pool.spec,
        )
    }
}
