//! Checks of a pool's spec that need no policy. The webhook and the reconciler share them.

use std::{sync::Arc, time::Duration};

use kube::ResourceExt;

use crate::{
    CredentialSource, ExistingScaleSet, GithubUrl, RegistrationKind, RunnerPool, RunnerPoolSpec,
    class::{RunnerClass, leaves},
    locks, names,
    review::{FieldError, Review, is_dns_label, is_object_name, oversize},
    template,
};

/// A pool whose spec has no errors. Only such a pool's pod template is rendered.
#[derive(Clone, Copy, Debug)]
pub struct Valid<'a>(&'a RunnerPool);

impl<'a> Valid<'a> {
    pub fn new(pool: &'a RunnerPool) -> Result<Self, Vec<FieldError>> {
        let errors = review(pool).errors;
        if errors.is_empty() { Ok(Self(pool)) } else { Err(errors) }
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
    review.errors.extend(serde_json::to_string(spec).ok().and_then(|json| oversize(&json)));
    check_github(spec, &mut review);
    spec.buildkite.iter().for_each(|buildkite| buildkite.check(spec, &mut review));
    check_combinations(spec, &mut review);
    check_credential(spec, &mut review);
    check_labels(pool, &mut review);
    check_runner(spec, &mut review);
    spec.schedules.iter().enumerate().for_each(|(index, schedule)| schedule.check(index, &mut review));
    template::check(template::Rules { spec, source_secret: None }, &mut review);
    spec.auto_warm.iter().for_each(|auto_warm| auto_warm.check(spec.replicas, &mut review));
    let pod = spec.template.as_ref().and_then(|template| template.get()?.spec.as_ref());
    if let Some(class) = pod.and_then(|pod| pod.priority_class_name.as_ref()).filter(|_| spec.headroom > Some(0)) {
        let cure = format!(
            "check that PriorityClass {class} is above -10 and may preempt, or no runner can displace a placeholder"
        );
        review.warn("spec.headroom", cure);
    }
    spec.hold.iter().for_each(|hold| hold.check(&mut review));
    spec.notifications.iter().for_each(|notifications| notifications.check(&mut review));
    if spec.replicas > spec.max_runner_pods {
        let cap = spec.max_runner_pods;
        review.warn("spec.replicas", format!("maxRunnerPods is {cap}, so only {cap} runners will be kept warm"));
    }
    review
}

/// Checks a class as if a pool had nothing else. `find` looks up the classes that it extends.
pub fn review_class(class: &RunnerClass, find: impl Fn(&str) -> Option<Arc<RunnerClass>>) -> Review {
    let mut all = Review { errors: class.errors(), ..Review::default() };
    // The class that it extends may come later in the same manifest.
    let is_pending = class.spec.extends.as_ref().is_some_and(|name| find(name).is_none() && *name != class.name_any());
    let revision = class.revision(find);
    let fields = revision.as_ref().map_or(class.spec.fields.clone(), |it| it.merge(Default::default()).fields);
    locks::check(class, &Vec::from_iter(leaves("", fields.into()).into_iter().map(|(path, _)| path)), &mut all);
    let checked = revision.and_then(|mut revision| {
        let own = revision.layers.pop();
        let conflicts = revision.merge(class.spec.fields.clone()).lock_errors();
        revision.layers.extend(own);
        Ok((RunnerPool::example("example").with_class(&revision)?.0, conflicts))
    });
    match checked {
        Ok((pool, conflicts)) => {
            let Review { errors, warnings } = review(&pool);
            all.errors.extend([errors, conflicts].concat());
            all.warnings.extend(warnings);
        }
        Err(error) if is_pending => all.warnings.push(error),
        Err(error) => all.errors.push(error),
    }
    all
}

fn check_github(spec: &RunnerPoolSpec, review: &mut Review) {
    let one_scope = "set exactly one of organization, repository, enterprise and buildkite";
    if spec.buildkite.is_none() && spec.capabilities().dispatches_jobs {
        review.refuse("spec.registration", "remove it, and set spec.buildkite in place of the GitHub scope");
    }
    match (&spec.organization, &spec.repository, &spec.enterprise) {
        (None, None, None) if spec.buildkite.is_some() => {}
        _ if spec.buildkite.is_some() => review.refuse("spec", one_scope),
        _ if spec.scope().is_some() => {}
        (Some(name), None, None) => review.refuse(
            "spec.organization",
            format!("{name:?} is not an organization's name; write the name alone, as in acme, or use spec.repository"),
        ),
        (None, Some(name), None) => {
            review.refuse("spec.repository", format!("{name:?} is not a repository's name; write it as owner/name"));
        }
        (None, None, Some(slug)) => review.refuse(
            "spec.enterprise",
            format!("{slug:?} is not an enterprise's slug; write what follows /enterprises/ in its address"),
        ),
        _ => review.refuse("spec", one_scope),
    }
    // The runner drops an argument that starts with a hyphen, and would join the default group.
    if spec.runner_group.as_deref().is_some_and(|group| !is_tidy(group) || group.starts_with('-')) {
        review.refuse("spec.runnerGroup", "has outer spaces, control characters or a leading hyphen; remove them");
    }
    if let Some(Err(message)) = spec.github_url.as_deref().map(str::parse::<GithubUrl>) {
        review.refuse("spec.githubUrl", message);
    }
}

/// The CRD has those of these rules that no class can affect, and the API server applies them first.
fn check_combinations(spec: &RunnerPoolSpec, review: &mut Review) {
    let shared = spec.shared_credential.is_some();
    let uses_any_set = spec.existing_scale_set.unwrap_or_default() != ExistingScaleSet::Refuse;
    let needs = |has| format!("needs registration: {}", RegistrationKind::names_with(has).join(" or "));
    for (field, wrong, cure) in [
        ("spec.sharedCredential", shared && spec.capabilities().stores_token, needs(|it| !it.stores_token).as_str()),
        (
            "spec.sharedCredential",
            shared && spec.credential_secret_name.is_some(),
            "set either this or credentialSecretName",
        ),
        (
            "spec.runnerGroup",
            spec.runner_group.is_some() && spec.repository.is_some(),
            "a repository has no runner groups; remove it",
        ),
        (
            "spec.containerJobs",
            spec.container_jobs.is_some() && spec.docker.is_some(),
            "set either this or docker, which also runs container jobs; to build images, use a second pool",
        ),
        (
            "spec.scaleSetName",
            spec.scale_set_name.is_some() && !spec.capabilities().has_scale_set,
            &needs(|it| it.has_scale_set),
        ),
        ("spec.existingScaleSet", uses_any_set && !spec.capabilities().has_scale_set, &needs(|it| it.has_scale_set)),
        (
            "spec.existingScaleSet",
            uses_any_set && shared,
            "needs a credential of the pool's own, because a shared one reaches every team's scale sets; set credentialSecretName",
        ),
    ] {
        review.errors.extend(wrong.then(|| FieldError::new(field, cure)));
    }
}

fn check_credential(spec: &RunnerPoolSpec, review: &mut Review) {
    let (field, secret) = match spec.credential() {
        CredentialSource::Own(name) => ("spec.credentialSecretName", name),
        CredentialSource::Shared(name) => ("spec.sharedCredential", name),
    };
    if !is_object_name(secret) {
        review.refuse(field, "is not a Secret's name; use lower-case letters, digits, - and .");
    } else if secret.starts_with(names::TOKEN_SECRET_PREFIX) {
        let prefix = names::TOKEN_SECRET_PREFIX;
        review.refuse(field, format!("names that start with {prefix} are Paddock's; rename the Secret"));
    }
}

/// Whether the labels may be given to a runner, whatever the rest of the spec is like.
pub fn has_valid_labels(pool: &RunnerPool) -> bool {
    let mut review = Review::default();
    check_labels(pool, &mut review);
    review.errors.is_empty()
}

fn check_labels(pool: &RunnerPool, review: &mut Review) {
    let own = pool.key().to_string();
    let listed = pool.spec.labels.iter().enumerate().map(|(index, label)| (format!("spec.labels[{index}]"), label));
    for (field, label) in listed.chain(pool.spec.scale_set_name.iter().map(|name| ("spec.scaleSetName".into(), name))) {
        // Converting to upper case first folds letters such as the long s into their ASCII forms.
        let lower = label.to_uppercase().to_lowercase();
        let names_a_pool =
            lower.split_once('/').is_some_and(|(namespace, name)| is_dns_label(namespace) && is_object_name(name));
        let message = if label.contains(',') {
            "holds a comma, where the runner would split it; list each label by itself"
        } else if !is_tidy(label) {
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
        review.refuse(field, message);
    }
}

fn check_runner(spec: &RunnerPoolSpec, review: &mut Review) {
    let directory = spec.runner_directory();
    if !directory.starts_with('/') || directory.split('/').any(|part| part == "..") || directory.contains([':', '\0']) {
        review.refuse("spec.runnerDirectory", "must be an absolute path below the root, such as /home/runner");
    }
    if spec.agent_path.as_ref().is_some_and(|path| !path.starts_with('/') || path.starts_with("/paddock/")) {
        review.refuse(
            "spec.agentPath",
            "must be an absolute path outside /paddock, such as /usr/local/bin/paddock-agent",
        );
    }
    spec.docker.iter().for_each(|docker| docker.check(review));
    spec.cache.iter().for_each(|cache| cache.check(spec.docker.is_some(), spec.has_actions_cache(), review));
    if spec.setup_command.first().is_some_and(|program| program.trim().is_empty()) {
        review.refuse("spec.setupCommand[0]", "is empty; name a program, as in [sh, -c, ...]");
    }
    for (field, value, least) in [
        ("spec.setupTimeout", &spec.setup_timeout, 1),
        ("spec.scaleDownDelay", &spec.scale_down_delay, 0),
        ("spec.drainTimeout", &spec.drain_timeout, 10),
        ("spec.recreateDeadline", &spec.recreate_deadline, 10),
    ] {
        if review.read(field, value).is_some_and(|duration| duration.length() < Duration::from_secs(least)) {
            review.refuse(field, format!("must be at least {least}s"));
        }
    }
}

fn is_tidy(name: &str) -> bool {
    !name.is_empty() && name.trim() == name && !name.contains(char::is_control)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::pool_from_yaml;

    fn fields(errors: &[FieldError]) -> Vec<&str> {
        errors.iter().map(|fault| fault.field.as_str()).collect()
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
            "docker: {}\ncache: {images: [postgres:17], actions: [actions/cache/restore@v4]}",
            "containerJobs: {}\nworkVolume: {ephemeral: {}}\ntemplate: {spec: {containers: [{name: job, env: [{name: A}]}]}}",
            "docker: {rootless: true}\ntemplate: {spec: {containers: [{name: dind, image: 'docker:dind-rootless'}]}}",
            "workVolume: {emptyDir: {medium: Memory}}",
            "template: {spec: {nodeSelector: {a: b}}}",
            "template: {spec: {containers: [{name: runner, resources: {requests: {cpu: 0.5, memory: 1000000}}}]}}",
            "docker: {}\ntemplate: {spec: {containers: [{name: dind, command: [dockerd-entrypoint.sh], args: [dockerd, -D]}]}}",
            "template: {spec: {containers: [{name: dind, command: [sh, -c, dockerd]}]}}",
            "template: {spec: {containers: [{name: db, image: postgres, command: [postgres]}]}}",
        ] {
            assert_eq!(with(more).errors, [], "{more}");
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
            ("labels: [\u{17f}ecure/pool]".into(), "spec.labels[0]".into()),
            ("existingScaleSet: Join".into(), "spec.existingScaleSet".into()),
            ("registration: ScaleSet\nsharedCredential: a\nexistingScaleSet: Adopt".into(), "spec.existingScaleSet".into()),
            ("cache: {images: [postgres]}".into(), "spec.cache.images".into()),
            ("docker: {}\ncache: {images: [--all-tags]}".into(), "spec.cache.images[0]".into()),
            ("cache: {actions: [actions/checkout]}".into(), "spec.cache.actions[0]".into()),
            ("runnerGroup: -x".into(), "spec.runnerGroup".into()),
            ("registration: JIT\nsharedCredential: A/b".into(), "spec.sharedCredential".into()),
            ("labels: [Paddock-Owner-0123]".into(), "spec.labels[0]".into()),
            (format!("labels: [{}]", "x".repeat(257)), "spec.labels[0]".into()),
            ("runnerDirectory: runner".into(), "spec.runnerDirectory".into()),
            ("runnerDirectory: /".into(), "spec.runnerDirectory".into()),
            (
                "docker: {}\ntemplate: {spec: {containers: [{name: dind, image: 'docker:dind-rootless'}]}}".into(),
                "spec.template.spec.containers[0]".into(),
            ),
            (
                "docker: {rootless: true}\ntemplate: {spec: {containers: [{name: dind, image: 'docker:dind'}]}}".into(),
                "spec.template.spec.containers[0].image".into(),
            ),
            ("template: {spec: {containers: [{name: job}]}}".into(), "spec.template.spec.containers[0]".into()),
            ("containerJobs: {}\ndocker: {}".into(), "spec.containerJobs".into()),
            ("containerJobs: {}\nworkVolume: {hostPath: {path: /a}}".into(), "spec.workVolume".into()),
            (
                "containerJobs: {}\n".to_owned() + &runner("volumeMounts: [{name: v, mountPath: /home/runner/_work/, subPath: a}]"),
                "spec.template.spec.volumes".into(),
            ),
            ("containerJobs: {}\ntemplate: {spec: {containers: [{name: job, image: a}]}}".into(), in_runner("image")),
            ("agentPath: paddock-agent".into(), "spec.agentPath".into()),
            ("docker: {registryMirrors: ['https://a:b@mirror']}".into(), "spec.docker.registryMirrors[0]".into()),
            (
                "docker: {}\ntemplate: {spec: {containers: [{name: dind, command: [sh, -c, dockerd]}]}}".into(),
                in_runner("command"),
            ),
            ("template: {spec: {containers: [{name: build, image: ghcr.io/actions/actions-runner}]}}".into(), in_runner("name")),
            (runner("volumeMounts: [{name: v, mountPath: /paddock/}]"), in_runner("volumeMounts[0]")),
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
            (runner("resources: {limits: {memory: 4GB}}"), in_runner("resources.limits.memory")),
            ("workVolume: {emptyDir: {sizeLimit: 5 Gi}}".into(), "spec.workVolume.emptyDir.sizeLimit".into()),
            (runner("command: [sh, -c, ./run.sh]"), in_runner("command")),
            (runner("env: [{name: ACTIONS_RUNNER_INPUT_TOKEN, value: x}]"), in_runner("env[0]")),
            (runner("env: [{name: T, valueFrom: {secretKeyRef: {name: runner-token-build, key: token}}}]"), in_runner("env[0]")),
            (runner("envFrom: [{secretRef: {name: github-credentials}}]"), in_runner("envFrom[0]")),
        ] {
            let (more, field): (String, String) = (more, field);
            assert_eq!(fields(&with(&more).errors), [field.as_str()], "{more}");
        }
    }

    #[test]
    fn warns_of_what_it_drops() {
        let review = with(
            "template: {spec: {restartPolicy: Never, containers: [{name: runner, command: [/home/runner/run.sh], env: [{name: ACTIONS_RUNNER_CONTAINER_HOOKS}]}]}}",
        );
        assert_eq!(review.errors, []);
        assert_eq!(
            fields(&review.warnings),
            [
                "spec.template.spec.restartPolicy",
                "spec.template.spec.containers[0].command",
                "spec.template.spec.containers[0].env[0]"
            ]
        );
    }

    #[test]
    fn reports_all_faults_at_once() {
        assert_eq!(with("labels: ['a,b', '']\nrunnerDirectory: x").errors.len(), 3);
    }
}
