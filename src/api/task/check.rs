//! Checks of a task's spec. The webhook, the reconciler and `paddock validate` share them.

use std::{collections::HashSet, time::Duration};

use kube::ResourceExt;
use paddock_protocol::layout::WORKSPACE;
use url::Url;

use super::spec::{RunnerTask, RunnerTaskSpec, Source};
use crate::{
    RunnerPoolSpec, names,
    review::{Review, is_dns_label, is_object_name, oversize},
    schedule,
    template::{self, Rules},
};

pub fn review(task: &RunnerTask, pool: Option<&RunnerPoolSpec>) -> Review {
    let (mut review, spec) = (Review::default(), &task.spec);
    if task.name_any().len() > names::MAX_TASK_NAME {
        review.refuse("metadata.name", format!("shorten it to at most {} characters", names::MAX_TASK_NAME));
    }
    review.errors.extend(serde_json::to_string(spec).ok().and_then(|json| oversize(&json)));
    check_work(spec, &mut review);
    spec.source.iter().for_each(|source| check_source(source, &mut review));
    check_times(spec, &mut review);

    review.read("spec.template", &spec.template);
    let environment = spec.environment(pool);
    let source_secret = spec.source.as_ref().and_then(|source| source.credential_secret_name.as_deref());
    let rules = Rules { spec: &environment, source_secret };
    let mut of_pod = Review::default();
    template::check(rules, &mut of_pod);
    // The template's warnings are dropped, because they apply only to runners.
    review.errors.extend(of_pod.errors);
    check_containers(spec, rules, &mut review);
    let runners = environment
        .template
        .iter()
        .filter_map(|it| it.get()?.spec.as_ref())
        .flat_map(|pod| &pod.containers)
        .filter(|it| it.name == names::RUNNER_CONTAINER);
    // Files that an earlier run or a job left on that volume could run in the clone container and read its credential.
    if spec.source.is_some()
        && runners
            .flat_map(|it| it.volume_mounts.iter().flatten())
            .any(|it| it.mount_path.trim_end_matches('/') == WORKSPACE)
    {
        review.refuse(
            "spec.source",
            format!("is cloned into {WORKSPACE}, where the template mounts a volume; mount that elsewhere"),
        );
    }
    review
}

fn check_work(spec: &RunnerTaskSpec, review: &mut Review) {
    if [spec.script.is_some(), spec.command.is_some(), spec.steps.is_some()].iter().filter(|set| **set).count() != 1 {
        review.refuse("spec", "set exactly one of script, command and steps");
    }
    if spec.command.as_ref().is_some_and(|argv| argv.first().is_none_or(|program| program.trim().is_empty())) {
        review.refuse("spec.command[0]", "is empty; name a program, as in [sh, -c, ...]");
    }
    let Some(script) = &spec.script else { return };
    if spec.source.is_none() {
        review
            .refuse("spec.script", "is a path in the source, and there is none; add spec.source, or use spec.command");
    }
    if script.starts_with(['/', '-']) || script.split('/').any(|part| part == "..") || script.contains(char::is_control)
    {
        review.refuse(
            "spec.script",
            "must be a path inside the source, such as ci/warm.sh; for a script's text, use spec.command",
        );
    }
}

fn check_containers(spec: &RunnerTaskSpec, rules: Rules, review: &mut Review) {
    if review.read("spec.steps", &spec.steps).is_some_and(|steps| !(1..=32).contains(&steps.len())) {
        review.refuse("spec.steps", "must have from 1 to 32 steps");
    }
    review.read("spec.sidecars", &spec.sidecars);
    review.read("spec.env", &spec.env);
    template::check_variables("spec", spec.env(), rules, review);

    let pod = rules.spec.template.as_ref().and_then(|template| template.get()?.spec.as_ref());
    let others = pod.into_iter().flat_map(|pod| pod.containers.iter().chain(pod.init_containers.iter().flatten()));
    let mut taken: HashSet<&str> =
        others.map(|it| it.name.as_str()).filter(|name| *name != names::RUNNER_CONTAINER).collect();
    taken.extend(rules.spec.docker.as_ref().map(|_| names::DOCKER_CONTAINER));
    if spec.steps.is_none() && !taken.insert(names::MAIN_STEP) {
        review.refuse(
            "spec.template",
            format!("has a container named {}, as the task's own is; rename it", names::MAIN_STEP),
        );
    }
    for (list, containers) in [("steps", spec.steps()), ("sidecars", spec.sidecars())] {
        for (index, container) in containers.iter().enumerate() {
            let field = format!("spec.{list}[{index}]");
            template::check_container(&field, container, rules, review);
            if !is_dns_label(&container.name) || !taken.insert(&container.name) {
                review.refuse(
                    format!("{field}.name"),
                    "must be lower-case letters, digits and -, and no other container's name",
                );
            }
            if list == "steps" && container.command.is_none() && container.image.is_none() {
                review.refuse(field, "has nothing to run; give it a command, or an image that has one");
            }
        }
    }
}

fn check_source(source: &Source, review: &mut Review) {
    let is_plain = |text: &str| {
        !text.starts_with('-') && !text.contains(|c: char| c.is_whitespace() || c.is_control() || c == '\\')
    };
    // The address is not quoted back, because it might hold a password.
    let is_sound = |url: Url| {
        let user_is_fine = match url.scheme() {
            "ssh" => !url.username().starts_with('-'),
            scheme => matches!(scheme, "https" | "http" | "git") && url.username().is_empty(),
        };
        user_is_fine && url.password().is_none() && url.query().is_none() && url.host_str().is_some_and(is_plain)
    };
    if !is_plain(&source.url) || !source.address().is_some_and(is_sound) {
        review.refuse("spec.source.url", "must be an address such as https://host/path or git@host:path, with no user or password for https; those go into credentialSecretName");
    }
    let is_ref = |name: &str| {
        is_plain(name)
            && !name.starts_with(['+', '/'])
            && !name.contains("..")
            && !name.contains("@{")
            && !name.contains(['~', '^', ':', '?', '*', '[', '\\'])
    };
    if !source.r#ref.as_deref().is_none_or(is_ref) {
        review.refuse("spec.source.ref", "is not the name of a branch, a tag or a commit");
    }
    if source
        .credential_secret_name
        .as_deref()
        .is_some_and(|name| !is_object_name(name) || name.starts_with(names::TOKEN_SECRET_PREFIX))
    {
        review.refuse("spec.source.credentialSecretName", "must name a Secret of your own");
    }
}

impl Source {
    /// Parses the URL, treating `git@host:path` as the equivalent `ssh://` URL.
    pub fn address(&self) -> Option<Url> {
        match self.url.split_once(':')? {
            (_, rest) if rest.starts_with("//") => Url::parse(&self.url).ok(),
            (host, path) if host.contains('@') && !host.contains('/') && !path.starts_with([':', '-']) => {
                Url::parse(&format!("ssh://{host}/{path}")).ok()
            }
            _ => None,
        }
    }
}

fn check_times(spec: &RunnerTaskSpec, review: &mut Review) {
    if review.read("spec.timeout", &spec.timeout).is_some_and(|timeout| timeout.length() < Duration::from_secs(1)) {
        review.refuse("spec.timeout", "must be at least 1s");
    }
    review.read("spec.ttlAfterFinished", &spec.ttl_after_finished);
    spec.time_zone
        .as_deref()
        .map(schedule::zone)
        .and_then(Result::err)
        .into_iter()
        .for_each(|why| review.refuse("spec.timeZone", why));
    spec.schedule
        .as_deref()
        .map(schedule::check_cron)
        .and_then(Result::err)
        .into_iter()
        .for_each(|why| review.refuse("spec.schedule", why));
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::{pool_from_yaml, task_from_yaml};

    #[test]
    fn names_the_field_that_is_wrong() {
        let url = |url: &str| format!("script: a.sh, source: {{url: '{url}'}}");
        let reference = |name: &str| format!("script: a.sh, source: {{url: 'https://a/b', ref: '{name}'}}");
        let script = |path: &str| format!("script: '{path}', source: {{url: 'https://a/b'}}");
        let with_key = "source: {url: 'https://a/b', credentialSecretName: key}";
        let cases = [
            (
                vec![
                    url("https://gitlab.example/a/b.git"),
                    url("git@host:a/b"),
                    url("ssh://git@host:22/a"),
                    reference("feature/x-1"),
                    script("ci/a b.sh"),
                ],
                "",
            ),
            (
                vec![
                    "command: [a], schedule: '@daily', timeZone: Asia/Tokyo, env: [{name: PADDOCK_REF, value: mine}]"
                        .into(),
                ],
                "",
            ),
            (
                [
                    "ext::sh -c x",
                    "ext::x",
                    "file:///etc",
                    "/etc",
                    "--upload-pack=x",
                    "https://me:pw@a/b",
                    "https://token@a/b",
                    "ssh://-oProxyCommand=x/a",
                    "git@-o:a",
                    r"https://a\@b/../c",
                ]
                .map(url)
                .into(),
                "spec.source.url",
            ),
            (["x; touch owned", "--upload-pack=x", "../..", "a:b", "+main"].map(reference).into(), "spec.source.ref"),
            (["../..", "/bin/sh", "a/../../b", "--upload-pack=x"].map(script).into(), "spec.script"),
            (vec!["script: a.sh".into()], "spec.script"),
            (vec![String::new(), "command: [a], steps: [{name: a, command: [a]}]".into()], "spec"),
            (vec!["steps: [{name: a}]".into()], "spec.steps[0]"),
            (
                vec![
                    "steps: [{name: cache, command: [a]}]".into(),
                    "steps: [{name: paddock-clone, command: [a]}]".into(),
                ],
                "spec.steps[0].name",
            ),
            (
                vec![format!(
                    "{with_key}, steps: [{{name: a, command: [a], envFrom: [{{secretRef: {{name: key}}}}]}}]"
                )],
                "spec.steps[0].envFrom[0]",
            ),
            (
                vec!["command: [a], env: [{name: A, valueFrom: {secretKeyRef: {name: app, key: k}}}]".into()],
                "spec.env[0]",
            ),
            (
                vec![
                    "command: [a], template: {spec: {volumes: [{name: a, secret: {secretName: paddock-run-other}}]}}"
                        .into(),
                ],
                "spec.template.spec.volumes[0]",
            ),
            (vec!["command: [a], schedule: nightly".into()], "spec.schedule"),
            (vec!["command: [a], timeZone: Mars".into()], "spec.timeZone"),
        ];
        let pool =
            pool_from_yaml("{credentialSecretName: app, template: {spec: {containers: [{name: cache, image: a}]}}}");
        for (specs, field) in cases {
            for spec in specs {
                let errors = review(&task_from_yaml(&spec), Some(&pool.spec)).errors;
                assert_eq!(
                    errors.iter().map(|fault| fault.field.as_str()).collect::<String>(),
                    field,
                    "{spec}: {errors:?}"
                );
            }
        }
    }
}
