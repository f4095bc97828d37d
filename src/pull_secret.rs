//! Copies the pull secret of the agent's image to each pool, because a pod can name only a Secret
//! of its own namespace.

use std::{sync::Arc, time::Duration};

use k8s_openapi::api::core::v1::Secret;
use kube::{Api, runtime::controller::Action};
use tracing::warn;

use crate::{
    api::{Problem, Reason, RunnerPool, names, policy::judge},
    runtime::{Context, write},
};

const AFTER_FAILURE: Duration = Duration::from_secs(30);

/// Runs for as long as this replica leads.
pub async fn run(context: Arc<Context>) {
    context.wake_pull_secrets.drive(&context, update).await;
}

#[tracing::instrument(skip_all, fields(pool = %pool.key()))]
async fn update(pool: Arc<RunnerPool>, context: Arc<Context>) -> Action {
    let needs_one = pool.spec.agent_path.is_none() && !pool.is_deleting();
    let allowed = judge(&pool, &context.policy()).permit().is_some();
    if let Some(source) = context.options.agent_pull_secret.as_ref().filter(|_| needs_one && allowed)
        && let Err(problem) = copy(source, &pool, &context).await
    {
        // The pool's pods then report that they cannot pull.
        warn!("the agent's pull secret cannot be copied: {problem}");
        return Action::requeue(AFTER_FAILURE);
    }
    Action::await_change()
}

pub async fn original(source: &str, context: &Context) -> Result<Secret, Problem> {
    let home = &context.options.namespace;
    // The type keeps a slip in the flag from handing every tenant a shared credential.
    let is_for_pulling =
        |secret: &Secret| secret.type_.as_ref().is_some_and(|kind| kind.starts_with("kubernetes.io/docker"));
    Api::namespaced(context.client.clone(), home).get_opt(source).await?.filter(is_for_pulling).ok_or_else(|| {
        let cure = format!("create it: kubectl -n {home} create secret docker-registry {source} ...");
        Problem::new(Reason::SecretNotFound, format!("there is no pull secret {home}/{source}; {cure}"))
    })
}

async fn copy(source: &str, pool: &RunnerPool, context: &Context) -> Result<(), Problem> {
    let (key, original) = (pool.key(), original(source, context).await?);
    let (theirs, name) =
        (Api::<Secret>::namespaced(context.client.clone(), &key.namespace), names::pull_secret(&key.name));
    let live = theirs.get_opt(&name).await?;
    match &live {
        Some(live) if !pool.controls(&live.metadata) => return Err(Problem::name_conflict("Secret", &name)),
        Some(live) if live.data == original.data && pool.marks_are_on(&live.metadata) => return Ok(()),
        _ => {}
    }
    let wanted =
        Secret { metadata: pool.child(&name), type_: original.type_, data: original.data, ..Secret::default() };
    Ok(write::secret(&theirs, wanted, live).await?)
}
