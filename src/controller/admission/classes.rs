//! Checks a pool as it will run, which is together with its class.

use paddock_api::{
    RunnerPool,
    class::RunnerClass,
    policy::PolicyInForce,
    review::{FieldError, Review},
};

use crate::state::Cache;

/// Returns the merged pool, or `None` if its class is not there. `before` is the pool that is being edited.
pub fn merged(
    pool: RunnerPool,
    before: Option<&RunnerPool>,
    policy: &PolicyInForce,
    cache: &Cache,
    review: &mut Review,
) -> Option<RunnerPool> {
    let Some(name) = policy.class_of(&pool) else { return Some(pool) };
    let (fleet, namespace, present) =
        (&cache.fleet, pool.key().namespace, pool.class_in_use().filter(|it| it.name == name));
    let class = fleet.class(name);
    let is_barred = |class: &&RunnerClass| fleet.labels(&namespace).is_some_and(|labels| !class.admits(&labels));
    let refusal = class.as_deref().filter(|_| present.is_none()).filter(is_barred);
    review.errors.extend(refusal.map(|class| FieldError::new("spec.class", class.refusal_of(&namespace))));
    // The class may come later in the same manifest.
    let Some(revision) = class.and_then(|it| it.revision(|name| fleet.class(name)).ok()).or(present.cloned()) else {
        review.warnings.push(FieldError::new(
            "spec.class",
            format!("there is no usable class {name} yet, and the pool waits for it"),
        ));
        return None;
    };
    let (merged, fields) = pool.with_class(&revision).map_err(|error| review.errors.push(error)).ok()?;
    // A lock that came after the field was written must not block other edits. The field is ignored either way.
    let earlier = before
        .filter(|_| present.is_some())
        .map(|it| revision.merge(it.spec.own_fields()).lock_errors())
        .unwrap_or_default();
    let (old, new): (Vec<_>, Vec<_>) = fields.lock_errors().into_iter().partition(|error| earlier.contains(error));
    review.errors.extend(new);
    review.warnings.extend(old);
    Some(merged)
}
