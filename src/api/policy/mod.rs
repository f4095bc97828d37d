//! The administrator's rules on what pools may do. The webhook, the reconciler and the gateway all
//! check pools with [`evaluate`].

mod file;
mod rule;
mod rules;
#[cfg(test)]
mod tests;

use paddock_protocol::text::fingerprint;

use crate::{
    ConditionType, Grant, Prices, Reason, RunnerPool, Server,
    names::system::{POLICY_CONFIG_MAP, POLICY_KEY},
    review::{FieldError, Review},
    task::RunnerTask,
};

pub use self::file::{Cluster, Endpoint, Policy};

/// The policy in force. It fails closed: a missing or invalid policy is never treated as an empty one.
#[derive(Clone, Debug, Default)]
pub struct PolicyInForce {
    /// The last valid policy since the controller started.
    pub policy: Option<Policy>,
    /// Why the ConfigMap's present content is not in use.
    pub error: Option<String>,
}

impl PolicyInForce {
    /// What is in force once the ConfigMap holds `text`, or is gone.
    pub fn after(&self, text: Option<&str>) -> Self {
        match text.ok_or_else(|| "it is missing".to_owned()).and_then(Policy::parse) {
            Ok(policy) => Self { policy: Some(policy), error: None },
            Err(cause) => Self {
                policy: self.policy.clone(),
                error: Some(format!("{POLICY_KEY} in ConfigMap {POLICY_CONFIG_MAP} cannot be used: {cause}")),
            },
        }
    }

    /// The server that `pool`'s credential may be sent to, if any. A pool that is denied for another
    /// reason still has one, so that its runners can be retired.
    pub fn destination(&self, pool: &RunnerPool) -> Option<Server> {
        match &self.policy {
            Some(policy) => pool.pinned_server().filter(|server| policy.unlisted_server(server).is_none()),
            None => last_permit(pool)?.server,
        }
    }

    pub fn prices(&self) -> Option<Prices> {
        self.policy.as_ref()?.prices.clone()
    }

    /// The class that `pool` should have. With no valid policy, a pool keeps the default class that it has.
    pub fn class_of<'a>(&'a self, pool: &'a RunnerPool) -> Option<&'a str> {
        let default = match &self.policy {
            Some(policy) => policy.default_class(pool.metadata.namespace.as_deref().unwrap_or_default()),
            None => pool.class_in_use().map(|class| class.name.as_str()),
        };
        pool.spec.class.as_deref().or(default)
    }

    /// Whether `pool` may use the shared credential that it names. If the policy stops sharing the credential, the
    /// pool keeps it to retire its runners. Such a pool is denied, so it registers no new ones.
    pub fn allows_shared_credential(&self, pool: &RunnerPool) -> bool {
        let granted = pool.status.as_ref().and_then(|status| status.grant.as_ref()?.shared_credential.as_ref());
        granted == pool.spec.shared_credential.as_ref() || matches!(evaluate(pool, self), Decision::Allowed(_))
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Decision {
    Allowed(Permit),
    Denied(Vec<FieldError>),
    /// No valid policy has been loaded.
    Unavailable(String),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Permit {
    /// `None` if the spec's address cannot be read, which validation reports.
    pub server: Option<Server>,
    pub grant: Grant,
}

impl Decision {
    pub fn permit(&self) -> Option<&Permit> {
        if let Self::Allowed(permit) = self { Some(permit) } else { None }
    }

    /// The policy's limit on `pool`'s pods, if that is below the pool's own.
    pub fn clamp(&self, pool: &RunnerPool) -> Option<u32> {
        self.permit()?.grant.max_runner_pods.filter(|limit| *limit < pool.spec.max_runner_pods)
    }

    /// The most pods that `pool` may have.
    pub fn cap(&self, pool: &RunnerPool) -> u32 {
        self.clamp(pool).unwrap_or(pool.spec.max_runner_pods)
    }
}

pub fn evaluate(pool: &RunnerPool, in_force: &PolicyInForce) -> Decision {
    let Some(policy) = &in_force.policy else {
        let cause = in_force.error.as_deref().unwrap_or("it has not been read yet");
        let refusal = format!(
            "new pools, labels, groups and shared credentials are refused until an administrator mends the policy: {cause}"
        );
        return last_permit(pool).map_or(Decision::Unavailable(refusal), Decision::Allowed);
    };
    let errors = policy.violations(pool);
    if !errors.is_empty() {
        return Decision::Denied(errors);
    }
    let limit = policy.entry(&pool.key().namespace).and_then(|entry| entry.max_runner_pods);
    Decision::Allowed(Permit { server: policy.server_for(pool), grant: grant(pool, limit.map(u32::from)) })
}

/// Checks `task` against the policy, and returns the remote cluster that it is to run in, if any.
pub fn evaluate_task<'a>(task: &RunnerTask, in_force: &'a PolicyInForce) -> Result<Option<&'a Cluster>, FieldError> {
    let cause = in_force.error.as_deref().unwrap_or("it has not been read yet");
    let policy = in_force
        .policy
        .as_ref()
        .ok_or_else(|| FieldError::new("policy", format!("no task starts until an administrator mends it: {cause}")))?;
    let namespace = task.key().namespace;
    policy.unlisted_namespace(&namespace).map_or(Ok(()), Err)?;
    task.spec.cluster.as_ref().map(|name| policy.cluster(&namespace, name)).transpose()
}

fn grant(pool: &RunnerPool, max_runner_pods: Option<u32>) -> Grant {
    let spec = &pool.spec;
    let claims = serde_json::json!([spec.labels, spec.default_labels, spec.runner_group]).to_string();
    let claims = claims + spec.scale_set_name.as_deref().unwrap_or_default();
    Grant { claims: fingerprint(&[&claims], 32), shared_credential: spec.shared_credential.clone(), max_runner_pods }
}

/// The permit stored in the pool's status, unless the pool was refused or its spec has asked for more since.
fn last_permit(pool: &RunnerPool) -> Option<Permit> {
    let status = pool.status.as_ref()?;
    let refused = [Reason::PolicyDenied, Reason::PolicyUnavailable].map(|reason| reason.to_string());
    let passed = status.condition(ConditionType::Accepted).is_none_or(|accepted| !refused.contains(&accepted.reason));
    let stored = status.grant.clone()?;
    let unchanged = stored == grant(pool, stored.max_runner_pods);
    Some(Permit { server: Some(pool.pinned_server().filter(|_| passed && unchanged)?), grant: stored })
}

/// Adds the policy's errors and warnings to `review`, for the webhook and for `paddock validate`.
pub fn review(pool: &RunnerPool, policy: &PolicyInForce, review: &mut Review) {
    let decision = evaluate(pool, policy);
    if let Some(limit) = decision.clamp(pool) {
        review
            .warnings
            .push(FieldError::new("spec.maxRunnerPods", format!("the policy allows this pool only {limit} pods")));
    }
    match decision {
        Decision::Denied(errors) => review.errors.extend(errors),
        Decision::Unavailable(why) => review.errors.push(FieldError::new("policy", why)),
        Decision::Allowed(_) => {}
    }
    if let (Some(policy), Some(wanted)) = (&policy.policy, &pool.spec.notifications) {
        let namespace = pool.key().namespace;
        let channel = wanted.slack.as_ref().and_then(|slack| slack.channel.as_ref());
        review.errors.extend(wanted.webhook.as_ref().and_then(|hook| policy.webhook(&namespace, &hook.name).err()));
        // With no rule it is only a warning, because the channel may be the default one.
        let list = if policy.gives_slack_channels(&namespace) { &mut review.errors } else { &mut review.warnings };
        list.extend(channel.and_then(|channel| policy.slack_channel(&namespace, channel).err()));
    }
    if let (Some(error), Some(_)) = (&policy.error, &policy.policy) {
        review.warnings.push(FieldError::new("policy", format!("the last good one is in force, because {error}")));
    }
}
