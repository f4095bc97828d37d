//! The checks that the API server and the webhook make of one object.

use std::sync::{Arc, LazyLock};

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::{Resource, ResourceExt};
use paddock_api::{
    RunnerPool,
    class::RunnerClass,
    crd,
    policy::{self, PolicyInForce, evaluate_task},
    quota::RunnerQuota,
    review::{FieldError, Review, is_dns_label, is_object_name},
    task::{self, RunnerTask},
    validate,
};
use paddock_protocol::text::nearest;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::pod;
use crate::cli::schema;

const METADATA: [&str; 15] = [
    "name",
    "generateName",
    "namespace",
    "labels",
    "annotations",
    "finalizers",
    "ownerReferences",
    "uid",
    "resourceVersion",
    "generation",
    "creationTimestamp",
    "deletionTimestamp",
    "deletionGracePeriodSeconds",
    "managedFields",
    "selfLink",
];
static POOL: LazyLock<CustomResourceDefinition> = LazyLock::new(crd::runner_pool);
static TASK: LazyLock<CustomResourceDefinition> = LazyLock::new(crd::runner_task);
static CLASS: LazyLock<CustomResourceDefinition> = LazyLock::new(crd::runner_class);
static QUOTA: LazyLock<CustomResourceDefinition> = LazyLock::new(crd::runner_quota);

/// What objects are checked against.
#[derive(Clone, Copy, Default)]
pub struct Surroundings<'a> {
    pub policy: Option<&'a PolicyInForce>,
    /// The namespace of an object that names none.
    pub namespace: Option<&'a str>,
    pub classes: &'a [Arc<RunnerClass>],
}

impl Surroundings<'_> {
    fn class(&self, name: &str) -> Option<Arc<RunnerClass>> {
        self.classes.iter().find(|class| class.name_any() == name).cloned()
    }
}

pub fn read_class(content: &Value) -> Option<Arc<RunnerClass>> {
    (content["kind"] == *RunnerClass::kind(&())).then(|| typed(content.clone(), &CLASS).ok().map(Arc::new))?
}

fn review_pool(own: RunnerPool, around: Surroundings) -> Review {
    let name = around.policy.map_or(own.spec.class.as_deref(), |policy| policy.class_of(&own));
    let class = name.and_then(|name| around.class(name)?.revision(|name| around.class(name)).ok());
    let (pool, locks) = match class.as_ref().map(|class| own.with_class(class)) {
        Some(Ok((pool, merged))) => (pool, merged.lock_errors()),
        unmerged => (own.clone(), unmerged.and_then(Result::err).into_iter().collect()),
    };
    let mut review = validate::review(&pool);
    review.errors.extend(pod::errors(&pool).into_iter().chain(locks));
    if let Some(name) = name.filter(|_| class.is_none()) {
        review.errors.push(FieldError::new(
            "spec.class",
            format!("the pool cannot be checked without class {name}; pass the file that has it too"),
        ));
    }
    around.policy.inspect(|policy| policy::review(&pool, policy, &mut review));
    review
}

fn review_class(class: RunnerClass, around: Surroundings) -> Review {
    let mut review = validate::review_class(&class, |name| around.class(name));
    let example =
        class.revision(|name| around.class(name)).and_then(|it| RunnerPool::example("example").with_class(&it));
    // They are only warnings, because a pool may add what the class leaves out.
    review.warnings.extend(example.iter().flat_map(|(pool, _)| pod::errors(pool)));
    review
}

/// Returns `None` for an object that is not Paddock's.
pub fn review(mut content: Value, around: Surroundings) -> Option<Review> {
    let (Surroundings { policy, namespace, .. }, version) =
        (around, content["apiVersion"].as_str().unwrap_or_default());
    let kinds = [RunnerPool::kind(&()), RunnerTask::kind(&()), RunnerClass::kind(&()), RunnerQuota::kind(&())];
    let has_our_kind = kinds.iter().any(|kind| content["kind"] == **kind);
    let is_ours = version.starts_with("paddock") || has_our_kind && !version.starts_with("meows.");
    if !is_ours {
        return None;
    }
    let metadata = content.get_mut("metadata").and_then(Value::as_object_mut);
    metadata.map(|metadata| metadata.entry("namespace").or_insert(namespace.unwrap_or("default").into()));
    let kind =
        nearest(content["kind"].as_str().unwrap_or_default(), kinds.iter().map(AsRef::as_ref)).unwrap_or_default();
    let reviewed = match () {
        () if kind == RunnerTask::kind(&()) => typed::<RunnerTask>(content, &TASK).map(|task| {
            let mut review = task::review(&task, None);
            review.errors.extend(policy.and_then(|policy| evaluate_task(&task, policy).err()));
            review
        }),
        () if kind == RunnerClass::kind(&()) => typed(content, &CLASS).map(|class| review_class(class, around)),
        () if kind == RunnerQuota::kind(&()) => {
            typed::<RunnerQuota>(content, &QUOTA).map(|it| Review { errors: it.errors(), ..Review::default() })
        }
        () => typed(content, &POOL).map(|pool| review_pool(pool, around)),
    };
    Some(reviewed.unwrap_or_else(|errors| Review { errors, warnings: Vec::new() }))
}

pub fn typed<K: DeserializeOwned>(mut content: Value, crd: &CustomResourceDefinition) -> Result<K, Vec<FieldError>> {
    const TOP: [&str; 5] = ["apiVersion", "kind", "metadata", "spec", "status"];
    let version = format!("{}/{}", crd.spec.group, crd.spec.versions[0].name);
    let wrong = [("apiVersion", &version), ("kind", &crd.spec.names.kind)]
        .into_iter()
        .filter(|(key, right)| content[key] != **right);
    let mut errors: Vec<_> = wrong.map(|(key, right)| FieldError::new(key, format!("must be {right}"))).collect();
    let strays =
        content.as_object().into_iter().flat_map(|fields| fields.keys()).filter(|key| !TOP.contains(&key.as_str()));
    errors.extend(strays.map(|key| schema::unknown(key, key, TOP)));
    let name = content["metadata"]["name"]
        .as_str()
        .or(content["metadata"]["generateName"].as_str().map(|it| it.trim_end_matches('-')));
    if !name.is_some_and(is_object_name) {
        errors.push(FieldError::new("metadata.name", "must be lower-case letters, digits, - and ."));
    }
    let strays = content["metadata"]
        .as_object()
        .into_iter()
        .flat_map(|fields| fields.keys())
        .filter(|key| !METADATA.contains(&key.as_str()));
    errors.extend(strays.map(|key| schema::unknown(&format!("metadata.{key}"), key, METADATA)));
    if !content["metadata"]["namespace"].as_str().is_none_or(is_dns_label) {
        errors.push(FieldError::new("metadata.namespace", "must be lower-case letters, digits and -"));
    }
    // A status in a manifest is ignored.
    content.as_object_mut().map(|fields| fields.remove("status"));
    let spec = crd::schema(crd).properties.as_ref().and_then(|fields| fields.get("spec"));
    spec.zip(content.get_mut("spec"))
        .map(|(shape, spec)| schema::check("spec", spec, shape, &mut errors))
        .unwrap_or_default();
    if !errors.is_empty() {
        return Err(errors);
    }
    serde_path_to_error::deserialize(content)
        .map_err(|error| vec![FieldError::new(error.path().to_string(), error.inner().to_string())])
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cli::documents;

    #[test]
    fn finds_what_the_api_server_and_the_webhook_would() {
        for (spec, expected) in [
            ("replicas: 2, template: null", ""),
            ("template: {spec: {containers: [{name: runner, resources: {limits: {cpu: 0.5}}}]}}", ""),
            ("replicsa: 2", "spec.replicsa: is not a field; did you mean replicas?"),
            ("MaxRunners: 2", "spec.MaxRunners: is not a field; did you mean maxRunnerPods?"),
            (
                "template: {spec: {containers: [{name: runner, imgae: x}]}}",
                "spec.template.spec.containers[0].imgae: is not a field; did you mean image?",
            ),
            (
                "template: {spec: {volumes: [{name: a}, {name: a}]}}",
                "spec.template.spec.volumes[1].name: repeats that of item 0",
            ),
            ("zzz: 1", "spec.zzz: is not a field; remove it"),
            ("replicas: '2'", "spec.replicas: must be a whole number"),
            ("maxRunnerPods: 0", "spec.maxRunnerPods: must be at least 1"),
            ("registration: jit", "spec.registration: must be one of Token, JIT, ScaleSet"),
            ("schedules: [{name: a, start: '0 8 * * *', replicas: 1}]", "spec.schedules[0].end: is required"),
            ("drainTimeout: 1d", "spec.drainTimeout: \"1d\" is not a duration"),
            ("scaleSetName: x", "spec.scaleSetName: needs registration: ScaleSet"),
            ("hold: {duration: 7h}", "spec.hold.duration: is longer than spec.hold.max"),
            ("labels: [gpu]", "spec.labels[0]: \"gpu\" does not match the policy's labelRule"),
        ] {
            let text = format!(
                "{{apiVersion: paddock.dev/v1alpha1, kind: RunnerPool, metadata: {{name: a}}, spec: {{organization: acme, {spec}}}}}"
            );
            let policy = PolicyInForce::default().after(Some("labelRule: self-hosted"));
            let errors = FieldError::join(
                &review(
                    documents::parse(&text).unwrap().remove(0),
                    Surroundings { policy: Some(&policy), ..Default::default() },
                )
                .unwrap()
                .errors,
            );
            assert!(errors.starts_with(expected) && errors.is_empty() == expected.is_empty(), "{spec}: {errors}");
        }
    }

    #[test]
    fn a_mistake_outside_the_spec_is_reported() {
        let pool = serde_json::json!({"apiVersion": "padock.dev/v1", "kind": "RunnerPool", "metadata": {"name": "a", "namespce": "b"}, "spec": {}});
        let errors = FieldError::join(&review(pool, Surroundings::default()).unwrap().errors);
        assert!(
            errors.starts_with("apiVersion: must be paddock.dev/v1alpha1")
                && errors.ends_with("did you mean namespace?"),
            "{errors}"
        );
    }

    #[test]
    fn tasks_are_checked_too() {
        for (kind, spec, expected) in [
            ("RunnerTask", "{command: [a]}", ""),
            ("runnertask", "{command: [a]}", "kind: must be RunnerTask"),
            ("RunnerTask", "{command: [a], shedule: '@daily'}", "spec.shedule: is not a field; did you mean schedule?"),
            ("RunnerTask", "{command: [a], cluster: gpu}", "spec.cluster: \"gpu\" is not among the policy's clusters"),
        ] {
            let text =
                format!("{{apiVersion: paddock.dev/v1alpha1, kind: {kind}, metadata: {{name: a}}, spec: {spec}}}");
            let policy = PolicyInForce::default().after(Some("organizationRule: acme"));
            let errors = FieldError::join(
                &review(
                    documents::parse(&text).unwrap().remove(0),
                    Surroundings { policy: Some(&policy), ..Default::default() },
                )
                .unwrap()
                .errors,
            );
            assert!(errors.starts_with(expected) && errors.is_empty() == expected.is_empty(), "{spec}: {errors}");
        }
    }
}
