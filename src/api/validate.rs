//! Checks of a pool's spec that need no policy. The webhook and the reconciler share them.

use std::{fmt, time::Duration};

use kube::ResourceExt;

use super::{GithubUrl, Lenient, RunnerPool, RunnerPoolSpec, Scope, names, template};

/// One thing to mend: the field, then the cause and the cure.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fault {
    pub field: String,
    pub message: String,
}

impl Fault {
    pub fn new(field: impl Into<String>, message: impl Into<String>) -> Self {
        Self { field: field.into(), message: message.into() }
    }

    pub fn join(faults: &[Self]) -> String {
        faults.iter().map(ToString::to_string).collect::<Vec<_>>().join(". ")
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.field, self.message)
    }
}

/// All that is wrong with a spec, and all that we accept but change.
#[derive(Debug, Default)]
pub struct Review {
    pub faults: Vec<Fault>,
    pub warnings: Vec<Fault>,
}

impl Review {
    pub(super) fn refuse(&mut self, field: impl Into<String>, message: impl Into<String>) {
        self.faults.push(Fault::new(field, message));
    }

    pub(super) fn warn(&mut self, field: impl Into<String>, message: impl Into<String>) {
        self.warnings.push(Fault::new(field, message));
    }

    /// The content of an optional field, or a fault if it cannot be read.
    pub(super) fn read<'a, T>(&mut self, field: &str, value: &'a Option<Lenient<T>>) -> Option<&'a T> {
        if let Some(Lenient::Unreadable { error, .. }) = value {
            self.refuse(field, error.as_str());
        }
        value.as_ref()?.get()
    }
}

/// A pool whose spec has no fault. Only such a pool's pod template is rendered.
#[derive(Clone, Copy, Debug)]
pub struct Valid<'a>(&'a RunnerPool);

impl<'a> Valid<'a> {
    pub fn new(pool: &'a RunnerPool) -> Result<Self, Vec<Fault>> {
        let faults = review(pool).faults;
        if faults.is_empty() { Ok(Self(pool)) } else { Err(faults) }
    }

    pub fn pool(self) -> &'a RunnerPool {
        self.0
    }
}

pub fn review(pool: &RunnerPool) -> Review {
    let (mut review, spec) = (Review::default(), &pool.spec);
    if pool.name_any().len() > names::MAX_POOL_NAME {
        review.refuse("metadata.name", format!("shorten it to at most {} characters", names::MAX_POOL_NAME));
    }
    check_github(spec, &mut review);
    check_labels(pool, &mut review);
    check_runner(spec, &mut review);
    template::check(spec, &mut review);
    if spec.replicas > spec.max_runner_pods {
        let cap = spec.max_runner_pods;
        review.warn("spec.replicas", format!("maxRunnerPods is {cap}, so only {cap} runners will be kept warm"));
    }
    review
}

fn check_github(spec: &RunnerPoolSpec, review: &mut Review) {
    match (&spec.organization, &spec.repository) {
        (Some(name), None) if Scope::organization(name).is_none() => review.refuse(
            "spec.organization",
            format!("{name:?} is not an organization's name; write the name alone, as in acme, or use spec.repository"),
        ),
        (None, Some(name)) if Scope::repository(name).is_none() => {
            review.refuse("spec.repository", format!("{name:?} is not a repository's name; write it as owner/name"));
        }
        (None, None) | (Some(_), Some(_)) => review.refuse("spec", "set exactly one of organization and repository"),
        _ => {}
    }
    if let Some(Err(message)) = spec.github_url.as_deref().map(str::parse::<GithubUrl>) {
        review.refuse("spec.githubUrl", message);
    }
    let secret = spec.credential_secret_name();
    if !secret.split('.').all(is_dns_label) {
        review.refuse("spec.credentialSecretName", "is not a Secret's name; use lower-case letters, digits, - and .");
    } else if secret.starts_with(names::TOKEN_SECRET_PREFIX) {
        let prefix = names::TOKEN_SECRET_PREFIX;
        review.refuse(
            "spec.credentialSecretName",
            format!("names that start with {prefix} are Paddock's; rename the Secret"),
        );
    }
}

fn check_labels(pool: &RunnerPool, review: &mut Review) {
    let own = pool.key().to_string();
    for (index, label) in pool.spec.labels.iter().enumerate() {
        let lower = label.to_lowercase();
        let names_a_pool = lower
            .split_once('/')
            .is_some_and(|(namespace, name)| is_dns_label(namespace) && name.split('.').all(is_dns_label));
        let message = if label.contains(',') {
            "holds a comma, where the runner would split it; list each label by itself"
        } else if label.is_empty() || label.trim() != label || label.contains(char::is_control) {
            "is empty, or has outer spaces or control characters; remove them"
        } else if label.encode_utf16().count() > 256 {
            "is longer than GitHub's limit of 256 characters; shorten it"
        } else if names_a_pool && lower != own {
            "has the form <namespace>/<name>, which is reserved for each pool's own label; write it without the slash"
        } else if lower.starts_with(names::OWNER_LABEL_PREFIX) {
            "has the form of the label that marks a runner's owner; choose another"
        } else {
            continue;
        };
        review.refuse(format!("spec.labels[{index}]"), message);
    }
}

fn check_runner(spec: &RunnerPoolSpec, review: &mut Review) {
    let directory = spec.runner_directory();
    if !directory.starts_with('/') || directory.split('/').any(|part| part == "..") || directory.contains([':', '\0']) {
        review.refuse("spec.runnerDirectory", "must be an absolute path below the root, such as /home/runner");
    }
    if spec.setup_command.first().is_some_and(|program| program.trim().is_empty()) {
        review.refuse("spec.setupCommand[0]", "is empty; name a program, as in [sh, -c, ...]");
    }
    for (field, value, least) in [
        ("spec.setupTimeout", &spec.setup_timeout, 1),
        ("spec.drainTimeout", &spec.drain_timeout, 10),
        ("spec.recreateDeadline", &spec.recreate_deadline, 10),
    ] {
        if review.read(field, value).is_some_and(|duration| duration.length() < Duration::from_secs(least)) {
            review.refuse(field, format!("must be at least {least}s"));
        }
    }
}

fn is_dns_label(text: &str) -> bool {
    let inner = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
    !text.is_empty() && text.chars().all(inner) && !text.starts_with('-') && !text.ends_with('-')
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::pool_from_yaml;

    fn fields(faults: &[Fault]) -> Vec<&str> {
        faults.iter().map(|fault| fault.field.as_str()).collect()
    }

    fn with(more: &str) -> Review {
        review(&pool_from_yaml(&format!("organization: acme\n{more}")))
    }

    #[test]
    fn accepts() {
        for more in [
            "",
            "labels: [gpu, Ubuntu 24.04, ci/build]",
            "runnerDirectory: /runner/",
            "workVolume: {emptyDir: {medium: Memory}}",
            "template: {spec: {nodeSelector: {a: b}}}",
            "template: {spec: {containers: [{name: runner, resources: {requests: {cpu: 0.5, memory: 1000000}}}]}}",
            "template: {spec: {containers: [{name: db, image: postgres, command: [postgres]}]}}",
        ] {
            assert_eq!(with(more).faults, [], "{more}");
        }
    }

    #[test]
    fn refuses_naming_the_field() {
        let runner = |body: &str| format!("template: {{spec: {{containers: [{{name: runner, {body}}}]}}}}");
        let in_runner = |field: &str| format!("spec.template.spec.containers[0].{field}");
        for (more, field) in [
            ("repository: acme/app".into(), "spec".into()),
            ("githubUrl: https://github.com/acme".into(), "spec.githubUrl".into()),
            ("credentialSecretName: ../x".into(), "spec.credentialSecretName".into()),
            ("labels: [ok, 'a,b']".into(), "spec.labels[1]".into()),
            ("labels: [Other/Pool]".into(), "spec.labels[0]".into()),
            ("labels: [Paddock-Owner-0123]".into(), "spec.labels[0]".into()),
            (format!("labels: [{}]", "x".repeat(257)), "spec.labels[0]".into()),
            ("runnerDirectory: runner".into(), "spec.runnerDirectory".into()),
            ("runnerDirectory: /".into(), "spec.runnerDirectory".into()),
            ("setupTimeout: 1d".into(), "spec.setupTimeout".into()),
            ("drainTimeout: 1s".into(), "spec.drainTimeout".into()),
            ("workVolume: {secret: {secretName: github-credentials}}".into(), "spec.workVolume".into()),
            ("template: {metadata: {labels: {paddock.dev/state: idle}}}".into(), "spec.template.metadata.labels".into()),
            ("template: {spec: {activeDeadlineSeconds: 5}}".into(), "spec.template.spec.activeDeadlineSeconds".into()),
            ("template: {spec: {volumes: [{name: paddock-agent}]}}".into(), "spec.template.spec.volumes[0].name".into()),
            (
                "template: {spec: {volumes: [{name: v, projected: {sources: [{secret: {name: runner-token-other}}]}}]}}".into(),
                "spec.template.spec.volumes[0]".into(),
            ),
            (runner("resources: {requests: {cpu: [1]}}"), "spec.template".into()),
            (runner("command: [sh, -c, ./run.sh]"), in_runner("command")),
            (runner("env: [{name: ACTIONS_RUNNER_INPUT_TOKEN, value: x}]"), in_runner("env[0]")),
            (runner("env: [{name: T, valueFrom: {secretKeyRef: {name: runner-token-build, key: token}}}]"), in_runner("env[0]")),
            (runner("envFrom: [{secretRef: {name: github-credentials}}]"), in_runner("envFrom[0]")),
        ] {
            let (more, field): (String, String) = (more, field);
            assert_eq!(fields(&with(&more).faults), [field.as_str()], "{more}");
        }
    }

    #[test]
    fn warns_of_what_it_drops() {
        let review = with(
            "template: {spec: {restartPolicy: Never, containers: [{name: runner, command: [/home/runner/run.sh]}]}}",
        );
        assert_eq!(review.faults, []);
        assert_eq!(
            fields(&review.warnings),
            ["spec.template.spec.restartPolicy", "spec.template.spec.containers[0].command"]
        );
    }

    #[test]
    fn reports_all_faults_at_once() {
        assert_eq!(with("labels: ['a,b', '']\nrunnerDirectory: x").faults.len(), 3);
    }
}
