//! Checks of the `buildkite` field, and of the fields that cannot go with it.

use crate::{
    RegistrationKind, RunnerPoolSpec,
    buildkite::{Buildkite, BuildkiteUrl, StepPods},
    names,
    review::Review,
};

impl Buildkite {
    pub(super) fn check(&self, spec: &RunnerPoolSpec, review: &mut Review) {
        if self.queue.is_empty() || !self.queue.chars().all(|c| c.is_ascii_alphanumeric() || "-_./:".contains(c)) {
            review.refuse("spec.buildkite.queue", "is not a queue's key; write the key alone, as in kubernetes");
        }
        if let Some(Err(message)) = self.endpoint.as_deref().map(str::parse::<BuildkiteUrl>) {
            review.refuse("spec.buildkite.endpoint", message);
        }
        for (field, is_set, cure) in [
            ("githubUrl", spec.github_url.is_some(), "use buildkite.endpoint"),
            ("registration", spec.registration != RegistrationKind::default(), "remove it"),
            ("runnerGroup", spec.runner_group.is_some(), "remove it"),
            ("runnerDirectory", spec.runner_directory.is_some(), "put buildkite-agent on the image's PATH"),
            ("containerJobs", spec.container_jobs.is_some(), "use buildkite.stepPods"),
            ("rerunInterrupted", spec.rerun_interrupted, "give the steps an automatic retry rule"),
        ] {
            if is_set {
                review.refuse(format!("spec.{field}"), format!("applies only to GitHub's runners; {cure}"));
            }
        }
        for (index, label) in spec.labels.iter().enumerate() {
            if label.split_once('=').is_none_or(|(key, value)| matches!(key, "" | "queue") || value.is_empty()) {
                let cure =
                    "a Buildkite pool's labels are its agents' tags, apart from the queue; write it like os=linux";
                review.refuse(format!("spec.labels[{index}]"), cure);
            }
        }
        if let Some(step_pods) = &self.step_pods {
            step_pods.check(spec, review);
        }
    }
}

impl StepPods {
    fn check(&self, spec: &RunnerPoolSpec, review: &mut Review) {
        for (index, name) in self.secrets.iter().enumerate() {
            if name == spec.credential_secret_name() || name.starts_with(names::TOKEN_SECRET_PREFIX) {
                let cure = format!("Secret {name} would let any step take other jobs; remove it");
                review.refuse(format!("spec.buildkite.stepPods.secrets[{index}]"), cure);
            }
        }
        for (index, _) in self.volumes.iter().enumerate().filter(|(_, name)| name.starts_with(names::POD_PART_PREFIX)) {
            review.refuse(format!("spec.buildkite.stepPods.volumes[{index}]"), "is one of Paddock's own; remove it");
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::{fixtures::pool_from_yaml, validate};

    #[test]
    fn what_cannot_work_with_a_queue_is_refused_by_its_field() {
        for (spec, expected) in [
            ("buildkite: {queue: a}, sharedCredential: b, labels: [os=linux], docker: {}", ""),
            ("buildkite: {queue: queue=a}", "spec.buildkite.queue"),
            ("buildkite: {queue: a, endpoint: 'https://me:secret@host/v3'}", "spec.buildkite.endpoint"),
            ("buildkite: {queue: a}, organization: acme", "spec"),
            ("buildkite: {queue: a}, registration: JIT", "spec.registration"),
            ("organization: acme, registration: Buildkite", "spec.registration"),
            ("buildkite: {queue: a}, labels: [linux]", "spec.labels[0]"),
            ("buildkite: {queue: a}, rerunInterrupted: true", "spec.rerunInterrupted"),
            (
                "buildkite: {queue: a, stepPods: {secrets: [buildkite-credentials]}}",
                "spec.buildkite.stepPods.secrets[0]",
            ),
        ] {
            let errors = validate::review(&pool_from_yaml(&format!("{{{spec}}}"))).errors;
            assert_eq!(errors.into_iter().map(|error| error.field).collect::<String>(), expected, "{spec}");
        }
    }
}
