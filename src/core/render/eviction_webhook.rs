//! The webhook that refuses to evict the pods of container jobs while no controller answers.
//!
//! The installed webhook sees every eviction in the cluster, so it must let them pass then. Most jobs survive that, but a
//! terminating pod starts no container. An Eviction has no labels, so this copy selects pods by their pools' names.

use std::collections::BTreeSet;

use k8s_openapi::api::admissionregistration::v1::{MatchCondition, ValidatingWebhook};
use paddock_api::PoolKey;
use serde_json::json;

const INSTALLED: &str = "evictions.paddock.dev";
const COPY: &str = "container-job-evictions.paddock.dev";

/// Adds, updates or removes the copy, and leaves the order of the webhooks as it is.
pub fn keep_for(pools: &BTreeSet<PoolKey>, webhooks: &mut Vec<ValidatingWebhook>) {
    let installed = webhooks.iter().find(|it| it.name == INSTALLED).filter(|_| !pools.is_empty());
    match (installed.map(|it| copy(it, pools)), webhooks.iter_mut().find(|it| it.name == COPY)) {
        (Some(wanted), Some(live)) => *live = wanted,
        (Some(wanted), None) => webhooks.push(wanted),
        (None, _) => webhooks.retain(|it| it.name != COPY),
    }
}

fn copy(installed: &ValidatingWebhook, pools: &BTreeSet<PoolKey>) -> ValidatingWebhook {
    let prefixes: Vec<String> = pools.iter().map(|pool| format!("{}/{}-", pool.namespace, pool.name)).collect();
    let expression = format!("{}.exists(it, (request.namespace + '/' + request.name).startsWith(it))", json!(prefixes));
    let mut copy = ValidatingWebhook { name: COPY.into(), failure_policy: Some("Fail".into()), ..installed.clone() };
    copy.match_conditions.get_or_insert_default().push(MatchCondition { name: "of-such-a-pool".into(), expression });
    copy
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_copy_follows_the_pools_and_the_installed_webhook() {
        let named = |name: &str| ValidatingWebhook { name: name.into(), ..Default::default() };
        let pools =
            |names: &[&str]| names.iter().map(|it| PoolKey { namespace: "ci".into(), name: (*it).into() }).collect();
        let mut webhooks = vec![named(INSTALLED)];
        keep_for(&pools(&["a"]), &mut webhooks);
        webhooks.push(named("other"));
        keep_for(&pools(&["a", "b"]), &mut webhooks);
        assert_eq!(webhooks.iter().map(|it| &it.name).collect::<Vec<_>>(), [INSTALLED, COPY, "other"]);
        assert_eq!((&webhooks[0], webhooks[1].failure_policy.as_deref()), (&named(INSTALLED), Some("Fail")));
        let [condition] = webhooks[1].match_conditions.as_deref().unwrap() else { panic!("{webhooks:?}") };
        assert!(condition.expression.starts_with(r#"["ci/a-","ci/b-"].exists("#), "{condition:?}");

        let mut uninstalled = webhooks[1..].to_vec();
        keep_for(&pools(&["a"]), &mut uninstalled);
        assert_eq!(uninstalled, [named("other")]);
        keep_for(&pools(&[]), &mut webhooks);
        assert_eq!(webhooks, [named(INSTALLED), named("other")]);
    }
}
