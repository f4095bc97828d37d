//! The settings that are reloaded live, each from one object in the controller's namespace.

use std::sync::Arc;

use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::runtime::watcher::Event;
use tracing::{error, info};

use crate::{
    api::{Problem, Reason, names::system},
    demand::webhook,
    notify::slack::Tokens,
    runtime::{Context, events, network},
};

/// Turns a watch on one name into calls with the object as it now is, if it exists.
pub fn on_change<K>(context: Arc<Context>, load: fn(&Arc<Context>, Option<K>)) -> impl FnMut(Event<K>) {
    let mut listed = None;
    move |event| match event {
        Event::Init => listed = None,
        Event::InitApply(object) => listed = Some(object),
        Event::InitDone => load(&context, listed.take()),
        Event::Apply(object) => load(&context, Some(object)),
        Event::Delete(_) => load(&context, None),
    }
}

pub fn policy(context: &Arc<Context>, live: Option<ConfigMap>) {
    let text = live.as_ref().and_then(|map| map.data.as_ref()?.get(system::POLICY_KEY));
    let in_force = context.policy().after(text.map(String::as_str));
    if let Some(cause) = &in_force.error {
        let effect =
            if in_force.policy.is_some() { "the last good policy stays in force" } else { "new pools are refused" };
        let problem = Problem::new(Reason::PolicyInvalid, format!("{cause}; {effect}"));
        error!("{}", problem.message);
        live.map(|map| tokio::spawn(events::publish_on_policy(context.clone(), map, problem)));
    } else {
        info!("the policy is loaded");
    }
    *context.policy.write() = Arc::new(in_force);
    context.wake_tasks(None);
    for wakeups in [&context.wake_pools, &context.wake_tokens, &context.wake_pull_secrets, &context.wake_scale_sets] {
        wakeups.wake_all(context);
    }
}

pub fn delivery_secrets(context: &Arc<Context>, live: Option<Secret>) {
    let keys = live.as_ref().map(webhook::keys).unwrap_or_default();
    info!(secrets = keys.len(), "the secrets of workflow_job deliveries are loaded");
    *context.webhook_keys.write() = keys.into();
    context.wake_pools.wake_all(context);
}

pub fn slack_tokens(context: &Arc<Context>, live: Option<Secret>) {
    context.couriers.slack.set_tokens(live.as_ref().and_then(Tokens::read));
}

pub fn proxy(context: &Arc<Context>, live: Option<Secret>) {
    use_network(context.network.set_proxy(live.as_ref()), &format!("Secret {}", system::PROXY_SECRET), context);
}

pub fn trust(context: &Arc<Context>, live: Option<ConfigMap>) {
    use_network(context.network.set_trust(live), &format!("ConfigMap {}", system::TRUST_CONFIG_MAP), context);
}

fn use_network(has_changed: anyhow::Result<bool>, source: &str, context: &Context) {
    let reconfigure = || -> anyhow::Result<()> {
        if has_changed? {
            context.github.reconfigure(network::http_client(&context.network())?)?;
            context.couriers.reconfigure(network::http_client(&context.network())?)?;
            info!("{source} is loaded");
            context.wake_tasks(None);
            [&context.wake_pools, &context.wake_tokens].iter().for_each(|wakeups| wakeups.wake_all(context));
        }
        Ok(())
    };
    if let Err(error) = reconfigure() {
        error!("{source} cannot be used, so the last good settings stay: {error}");
    }
}
