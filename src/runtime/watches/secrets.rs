//! Wakes whoever depends on a Secret that has changed. Only names are watched.

use std::sync::Arc;

use k8s_openapi::api::core::v1::Secret;
use kube::{ResourceExt, core::PartialObjectMeta, runtime::watcher::Event};

use crate::{
    api::{CredentialSource, PoolKey, RunnerPool, names},
    runtime::Context,
};

pub fn on_secret(context: Arc<Context>) -> impl FnMut(Event<PartialObjectMeta<Secret>>) {
    move |event| match event {
        Event::Apply(secret) | Event::Delete(secret) => {
            let name = secret.name_any();
            if name.starts_with(names::TOKEN_SECRET_PREFIX) {
                context.token_secret_changed.notify_waiters();
            }
            let credential_of = |pool: &RunnerPool| match pool.spec.credential() {
                CredentialSource::Own(own) => own == name && pool.metadata.namespace == secret.metadata.namespace,
                CredentialSource::Shared(shared) => {
                    shared == name && secret.metadata.namespace.as_ref() == Some(&context.options.namespace)
                }
            };
            let token_of = |pool: &RunnerPool| {
                name.strip_prefix(names::TOKEN_SECRET_PREFIX) == pool.metadata.name.as_deref()
                    && pool.metadata.namespace == secret.metadata.namespace
            };
            let concerned = context.pools.state_filter(|pool| credential_of(pool) || token_of(pool));
            concerned.iter().for_each(|pool| context.wake_tokens.wake(pool.key()));

            let key = |pool| PoolKey::new(&secret.namespace().unwrap_or_default(), pool);
            if context.options.agent_pull_secret.as_ref() == Some(&name) {
                context.wake_pull_secrets.wake_all(&context);
            } else if let Some(pool) =
                name.strip_prefix(names::PULL_SECRET_PREFIX).and_then(|pool| context.pool(&key(pool)))
            {
                context.wake_pull_secrets.wake(pool.key());
            }
        }
        Event::InitDone => {
            [&context.wake_tokens, &context.wake_pull_secrets].iter().for_each(|all| all.wake_all(&context))
        }
        Event::Init | Event::InitApply(_) => {}
    }
}
