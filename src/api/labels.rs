//! The labels that workflows can ask a pool for.

use std::collections::BTreeMap;

use paddock_protocol::{Architecture, text::distinct};

use crate::{
    Buildkite, RegistrationKind, RunnerPool, meets_rule,
    names::{SELF_HOSTED, annotation},
};

impl RunnerPool {
    pub fn scale_set_name(&self) -> String {
        self.spec.scale_set_name.clone().unwrap_or_else(|| self.key().to_string().replace('/', "-"))
    }

    /// The label by which a job reaches this pool.
    pub fn runs_on(&self) -> String {
        if self.spec.capabilities().has_scale_set { self.scale_set_name() } else { self.own_label() }
    }

    /// Tells a user how to send a job to the pool.
    pub fn how_to_reach(&self) -> String {
        match &self.spec.buildkite {
            Some(Buildkite { queue, .. }) => format!("steps reach this pool with agents: {{queue: {queue}}}"),
            None => format!("workflows reach this pool with runs-on: {}", self.runs_on()),
        }
    }

    fn own_label(&self) -> String {
        self.spec.buildkite.as_ref().map_or_else(|| self.key().to_string(), Buildkite::queue_tag)
    }

    /// The pool's own label and `spec.labels`, without the runner's default labels.
    pub fn runner_labels(&self) -> Vec<String> {
        std::iter::once(self.own_label()).chain(self.spec.labels.iter().cloned()).collect()
    }

    /// The pod annotations that record the runner's labels, group and registration kind.
    pub fn runner_annotations(&self) -> impl Iterator<Item = (String, String)> {
        // The pool's own label separates `spec.labels` from a final `self-hosted`, which stands for `defaultLabels`.
        let defaults = self.spec.default_labels.then(|| SELF_HOSTED.to_owned());
        let labels: Vec<_> = self.spec.labels.iter().cloned().chain([self.key().to_string()]).chain(defaults).collect();
        let entries = [
            (annotation::RUNNER_LABELS, Some(labels.join(","))),
            (annotation::RUNNER_GROUP, self.spec.runner_group.clone()),
            (annotation::REGISTRATION, Some(self.spec.provider().as_str().into())),
        ];
        entries.into_iter().filter_map(|(key, value)| Some((key.into(), value?)))
    }

    /// The pool as it was when a pod with these annotations was made.
    pub fn as_annotated(&self, annotations: &BTreeMap<String, String>) -> Self {
        let (mut pool, own) = (self.clone(), self.key().to_string());
        let listed = annotations.get(annotation::RUNNER_LABELS).into_iter().flat_map(|text| text.split(','));
        let mut labels: Vec<String> = listed.map(Into::into).collect();
        pool.spec.default_labels = labels.pop_if(|last| last == SELF_HOSTED).is_some();
        if let Some(place) = labels.iter().rposition(|label| *label == own) {
            labels.remove(place);
        }
        pool.spec.labels = labels;
        pool.spec.runner_group = annotations.get(annotation::RUNNER_GROUP).cloned();
        let kind = annotations.get(annotation::REGISTRATION).and_then(|name| RegistrationKind::named(name));
        if let Some(kind) = kind.filter(|_| pool.spec.buildkite.is_none()) {
            pool.spec.registration = kind;
        }
        pool
    }

    /// Every label that the pool's runners have on `architecture`.
    pub fn labels_on(&self, architecture: Architecture) -> Vec<String> {
        let first = match self.spec.capabilities().has_scale_set {
            true => vec![self.scale_set_name()],
            false if self.spec.default_labels => architecture.default_labels().map(String::from).into(),
            false => Vec::new(),
        };
        distinct(first.into_iter().chain(self.runner_labels()))
    }

    /// The labels in `wanted` that the pool's runners do not have. Their architecture is read from the template's
    /// node selector, and defaults to `usual`.
    pub fn lacks<'a>(&self, wanted: &'a [String], usual: Architecture) -> Vec<&'a str> {
        if self.spec.buildkite.is_some() {
            let tags = self.runner_labels();
            return wanted.iter().map(String::as_str).filter(|rule| !meets_rule(&tags, rule)).collect();
        }
        let selected =
            || self.spec.template.as_ref()?.get()?.spec.as_ref()?.node_selector.as_ref()?.get("kubernetes.io/arch");
        let has = self.labels_on(selected().map_or(usual, |name| Architecture::named(name)));
        wanted
            .iter()
            .map(String::as_str)
            .filter(|label| has.iter().all(|own| own.to_lowercase() != label.to_lowercase()))
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::pool_from_yaml;

    #[test]
    fn a_pod_keeps_the_labels_of_its_own_template() {
        let edited = pool_from_yaml("{organization: acme, labels: [gpu], runnerGroup: new, registration: JIT}");
        for spec in ["labels: [a, b]", "defaultLabels: false, labels: [self-hosted]", "runnerGroup: old"] {
            let original = pool_from_yaml(&format!("{{organization: acme, {spec}}}"));
            let of_pod = edited.as_annotated(&original.runner_annotations().collect());
            assert_eq!(serde_json::json!(of_pod.spec), serde_json::json!(original.spec));
        }
        let released = [(annotation::RUNNER_LABELS.into(), "ci/build,a,self-hosted".into())].into();
        assert_eq!(
            edited.as_annotated(&released).labels_on(Architecture::X64).join(" "),
            "self-hosted Linux X64 ci/build a"
        );
    }
}
