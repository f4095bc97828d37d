//! Chooses the revision of its class that one pool is to have now.

use std::{collections::BTreeMap, sync::Arc};

use paddock_api::{
    RunnerPool,
    class::{ClassRevision, RunnerClass},
};

use super::waves::Rollout;

/// What the pool is to have, or why it must keep what it has. `rollout` is `None` until the class has been planned.
pub fn choose(
    pool: &RunnerPool,
    name: &str,
    namespace_labels: &BTreeMap<String, String>,
    find: impl Fn(&str) -> Option<Arc<RunnerClass>>,
    rollout: Option<&Rollout>,
) -> Result<Option<ClassRevision>, String> {
    let class =
        find(name).ok_or_else(|| format!("there is no RunnerClass {name}; create it, or correct spec.class"))?;
    if !class.admits(namespace_labels) {
        return Err(class.refusal_of(&pool.key().namespace));
    }
    let present = pool.class_in_use().filter(|it| it.name == name);
    // A running pool that gets a class from the policy has not asked for a change, so it waits for its wave.
    let may_go_without = pool.spec.class.is_none() && pool.stored_status().proven_revision.is_some();
    let stable = rollout.map_or(class.status.as_ref().and_then(|it| it.stable.as_ref()), |it| it.stable.as_ref());
    let known = match rollout {
        Some(rollout) if rollout.updated.contains(&pool.key()) => Some(&rollout.latest),
        Some(_) => stable.or(present.filter(|_| !may_go_without)),
        None => present.or(stable),
    };
    let chosen = match known.is_some() || may_go_without {
        true => class.ancestors(find).map(|_| known.cloned()),
        false => class.revision(find).map(Some),
    };
    chosen.map_err(|error| format!("RunnerClass {name} is broken: {error}"))
}

#[cfg(test)]
mod tests {
    use paddock_api::{Explanation, Reason, RunnerPoolStatus, class::ClassInUse};

    use super::*;
    use crate::fixtures::pool_from_yaml;

    #[test]
    fn a_pool_changes_its_revision_only_when_its_wave_says_so() {
        let class = Arc::new(RunnerClass::new("small", Default::default()));
        let revision = |hash: &str| ClassRevision { name: "small".into(), revision: hash.into(), layers: Vec::new() };
        let fresh = class.revision(|_| None).unwrap().revision;
        // The rollout's stable revision, and whether the pool is in a wave.
        for (spec, present, rollout, expected) in [
            ("class: small", None, None, Some(fresh.as_str())),
            ("class: small", None, Some((Some("old"), false)), Some("old")),
            ("class: small", Some("new"), None, Some("new")),
            ("class: small", Some("new"), Some((Some("old"), false)), Some("old")),
            ("class: small", Some("old"), Some((Some("old"), true)), Some("new")),
            ("replicas: 1", None, None, None),
            ("replicas: 1", Some("new"), Some((None, false)), None),
        ] {
            let mut pool = pool_from_yaml(&format!("{{organization: acme, {spec}}}"));
            let used = present.map(|hash| ClassInUse { class: revision(hash), ..Default::default() });
            pool.status =
                Some(RunnerPoolStatus { class: used, proven_revision: Some(Default::default()), ..Default::default() });
            let rollout = rollout.map(|(stable, is_in_a_wave): (Option<&str>, bool)| Rollout {
                latest: revision("new"),
                stable: stable.map(revision),
                has_failed: false,
                updated: is_in_a_wave.then(|| pool.key()).into_iter().collect(),
                state: Err(Explanation::new(Reason::RollingOut, "")),
                wake_at: None,
            });
            let chosen = choose(&pool, "small", &BTreeMap::new(), |_| Some(class.clone()), rollout.as_ref()).unwrap();
            assert_eq!(chosen.as_ref().map(|it| it.revision.as_str()), expected, "{spec}, {present:?}, {rollout:?}");
        }
    }
}
