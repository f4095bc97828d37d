//! Checks a pool against a policy, and finds every violation.

use std::{fmt::Display, str::FromStr};

use paddock_protocol::ImageReference;

use super::{
    file::{Cluster, Endpoint, NamespaceEntry, Policy},
    rule::{Rule, Rules},
};
use crate::{
    RunnerPool, Scope, Server,
    names::{DEFAULT_GROUP, SELF_HOSTED, system::POLICY_CONFIG_MAP},
    review::FieldError,
};

impl Policy {
    /// The server that `pool` is bound to, or would be bound to once it is accepted.
    pub(super) fn server_for(&self, pool: &RunnerPool) -> Option<Server> {
        fn asked_or_first<U: Clone + FromStr>(asked: &Option<String>, listed: &[U]) -> Option<U> {
            asked.as_ref().map_or_else(|| listed.first().cloned(), |text| text.parse().ok())
        }
        pool.pinned_server().or_else(|| match &pool.spec.buildkite {
            Some(it) => asked_or_first(&it.endpoint, &self.buildkite_endpoints).map(Server::Buildkite),
            None => asked_or_first(&pool.spec.github_url, &self.github_urls).map(Server::Github),
        })
    }

    pub(super) fn unlisted_server(&self, server: &Server) -> Option<FieldError> {
        fn unlisted<U: Display + PartialEq>(field: &str, key: &str, url: &U, listed: &[U]) -> Option<FieldError> {
            let all: Vec<String> = listed.iter().map(ToString::to_string).collect();
            let cause = format!("{url} is not among the policy's {key} ({})", all.join(", "));
            (!listed.contains(url)).then(|| denial(field, &cause))
        }
        match server {
            Server::Github(url) => unlisted("spec.githubUrl", "githubUrls", url, &self.github_urls),
            Server::Buildkite(url) => {
                unlisted("spec.buildkite.endpoint", "buildkiteEndpoints", url, &self.buildkite_endpoints)
            }
        }
    }

    pub(super) fn unlisted_namespace(&self, namespace: &str) -> Option<FieldError> {
        let cause = || format!("no entry in the policy's namespaces matches {namespace:?}");
        (self.namespaces.is_some() && self.entry(namespace).is_none()).then(|| denial("metadata.namespace", &cause()))
    }

    pub(super) fn cluster(&self, namespace: &str, name: &str) -> Result<&Cluster, FieldError> {
        let found =
            self.clusters.iter().find(|cluster| cluster.name == name && cluster.namespace_rule.allows(namespace));
        found.ok_or_else(|| {
            denial("spec.cluster", &format!("{name:?} is not among the policy's clusters for namespace {namespace}"))
        })
    }

    /// Finds an allowed webhook. A failure is not a violation, because a lost webhook is no reason to drain a pool.
    pub fn webhook(&self, namespace: &str, name: &str) -> Result<&Endpoint, FieldError> {
        let is_open = |hook: &&Endpoint| hook.namespace_rule.as_ref().is_none_or(|rule| rule.allows(namespace));
        self.webhooks.iter().filter(is_open).find(|hook| hook.name == name).ok_or_else(|| {
            let cause = format!("{name:?} is not among the policy's webhooks for namespace {namespace}");
            denial("spec.notifications.webhook.name", &cause)
        })
    }

    /// Checks a Slack channel. A failure is not a violation: the messages are just not posted.
    pub fn slack_channel(&self, namespace: &str, channel: &str) -> Result<(), FieldError> {
        let name = channel.trim_start_matches('#');
        let cause = self.levels(namespace).find_map(|it| it.mismatch("slackChannelRule", it.slack_channel, name));
        let no_rule =
            || "the policy has no slackChannelRule for this namespace, so it may use only the default channel".into();
        let cause = cause.or_else(|| (!self.gives_slack_channels(namespace)).then(no_rule));
        cause.map_or(Ok(()), |cause| Err(denial("spec.notifications.slack.channel", &cause)))
    }

    pub(super) fn gives_slack_channels(&self, namespace: &str) -> bool {
        self.levels(namespace).any(|it| it.slack_channel.is_some())
    }

    /// Whether the Slack user with this id may press the buttons of a namespace's messages.
    pub fn allows_slack_user(&self, namespace: &str, id: &str) -> bool {
        let of_entry = self.entry(namespace).and_then(|entry| entry.slack_user_rule.as_ref());
        self.slack_user_rule.iter().chain(of_entry).all(|rule| rule.allows(id))
    }

    /// The class of a pool that names none.
    pub fn default_class(&self, namespace: &str) -> Option<&str> {
        self.entry(namespace).and_then(|entry| entry.default_class.as_deref()).or(self.default_class.as_deref())
    }

    /// Checks the image of a job's container, service or action. The error is for the job's log.
    pub fn container_image(&self, namespace: &str, image: &ImageReference) -> Result<(), String> {
        let name = image.to_string();
        let cause = self.levels(namespace).find_map(|it| it.mismatch("containerImageRule", it.container_image, &name));
        cause.map_or(Ok(()), |cause| Err(denial("image", &cause).message))
    }

    fn levels(&self, namespace: &str) -> impl Iterator<Item = Rules<'_>> {
        [self.rules()].into_iter().chain(self.entry(namespace).map(NamespaceEntry::rules))
    }

    pub(super) fn violations(&self, pool: &RunnerPool) -> Vec<FieldError> {
        let namespace = pool.key().namespace;
        let entry = self.entry(&namespace);
        let host = self.server_for(pool).and_then(|server| self.unlisted_server(&server));
        let unlisted_namespace = self.unlisted_namespace(&namespace);
        let is_shared = |name: &&String| entry.is_some_and(|entry| entry.shared_credentials.contains(name));
        let unshared_credential = pool.spec.shared_credential.as_ref().filter(|name| !is_shared(name)).map(|name| {
            let cause = format!("{name:?} is not among the policy's sharedCredentials for namespace {namespace}");
            denial("spec.sharedCredential", &cause)
        });
        let broken_rules = self.levels(&namespace).flat_map(|rules| rules.violations(pool));
        let lacks_a_class = self.require_class && pool.spec.class.is_none() && self.default_class(&namespace).is_none();
        let no_class =
            lacks_a_class.then(|| denial("spec.class", "the policy requires a class, and the pool names none"));
        [host, unlisted_namespace, unshared_credential, no_class].into_iter().flatten().chain(broken_rules).collect()
    }
}

impl Rules<'_> {
    fn violations(&self, pool: &RunnerPool) -> Vec<FieldError> {
        if let Some(buildkite) = &pool.spec.buildkite {
            let queue = self.of_kind("spec.buildkite.queue", "queueRule", self.queue, &buildkite.queue);
            return queue.into_iter().chain(self.of_labels(pool)).collect();
        }
        let Some(scope) = pool.spec.scope() else { return Vec::new() };
        self.of_scope(&scope).into_iter().chain(self.of_labels(pool)).chain(self.of_group(pool, &scope)).collect()
    }

    fn of_scope(&self, scope: &Scope) -> Option<FieldError> {
        let (key, rule, name) = match scope {
            Scope::Enterprise(slug) => ("enterpriseRule", self.enterprise, slug.clone()),
            Scope::Repository { .. } if self.repository.is_some() || self.organization.is_none() => {
                ("repositoryRule", self.repository, scope.full_name())
            }
            Scope::Organization(owner) | Scope::Repository { owner, .. } => {
                ("organizationRule", self.organization, owner.clone())
            }
        };
        self.of_kind(&format!("spec.{}", scope.kind()), key, rule, &name)
    }

    /// A level that has a rule for any kind of scope refuses the kinds that it has no rule for.
    fn of_kind(&self, field: &str, key: &str, rule: Option<&Rule>, name: &str) -> Option<FieldError> {
        self.organization.or(self.repository).or(self.enterprise).or(self.queue)?;
        let cause = match rule {
            Some(_) => self.mismatch(key, rule, name)?,
            None => format!("the policy{} has rules for other kinds of scope and no {key}", self.place()),
        };
        Some(denial(field, &cause))
    }

    fn of_labels(&self, pool: &RunnerPool) -> Vec<FieldError> {
        let own = pool.key().to_string();
        let listed = pool.spec.labels.iter().enumerate().filter(|(_, label)| !label.eq_ignore_ascii_case(&own));
        let listed = listed.filter_map(|(index, label)| {
            Some(denial(&format!("spec.labels[{index}]"), &self.mismatch("labelRule", self.label, label)?))
        });
        let default = self
            .mismatch("labelRule", self.label, SELF_HOSTED)
            .filter(|_| pool.spec.default_labels && !pool.spec.capabilities().assigns_jobs);
        let default = default.map(|cause| FieldError::new("spec.defaultLabels", format!("{cause}; set this to false")));
        let set = self
            .mismatch("labelRule", self.label, &pool.scale_set_name())
            .filter(|_| pool.spec.capabilities().has_scale_set);
        listed.chain(default).chain(set.map(|cause| denial("spec.scaleSetName", &cause))).collect()
    }

    /// A pool that names no group joins the default one, which is often open to every repository.
    fn of_group(&self, pool: &RunnerPool, scope: &Scope) -> Option<FieldError> {
        let group = pool.spec.runner_group.as_deref().or(scope.has_groups().then_some(DEFAULT_GROUP))?;
        Some(denial("spec.runnerGroup", &self.mismatch("runnerGroupRule", self.runner_group, group)?))
    }

    fn mismatch(&self, key: &str, rule: Option<&Rule>, name: &str) -> Option<String> {
        let rule = rule.filter(|rule| !rule.allows(name))?;
        Some(format!("{name:?} does not match the policy's {key} {:?}{}", rule.pattern, self.place()))
    }

    fn place(&self) -> String {
        self.namespaces.map(|rule| format!(" for namespaces {:?}", rule.pattern)).unwrap_or_default()
    }
}

fn denial(field: &str, cause: &str) -> FieldError {
    FieldError::new(
        field,
        format!("{cause}; change it, or ask an administrator to extend ConfigMap {POLICY_CONFIG_MAP}"),
    )
}
