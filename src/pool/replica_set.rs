//! Replaces a ReplicaSet that [waits for a pod which it will never see go](super::plan). Nothing
//! else ends that wait early. ReplicaSets are not watched, so this reads them afresh.

use k8s_openapi::{
    api::{apps::v1::ReplicaSet, core::v1::Pod},
    apimachinery::pkg::apis::meta::v1::ObjectMeta,
};
use kube::{
    Api, ResourceExt,
    api::{DeleteParams, ListParams, PropagationPolicy},
};

use super::observe::Snapshot;
use crate::{
    api::{
        Problem, Reason, controller_of,
        names::{annotation, label},
    },
    runtime::{
        Context,
        events::{self, Notice},
        write,
    },
};

pub async fn replace_stuck(snapshot: &Snapshot, context: &Context) -> kube::Result<()> {
    let Some(deployment) = snapshot.deployment.ours() else { return Ok(()) };
    let (pool, key) = (snapshot.pool.as_ref(), snapshot.pool.key());
    let sets = Api::<ReplicaSet>::namespaced(context.client.clone(), &key.namespace);
    let pods = Api::<Pod>::namespaced(context.client.clone(), &key.namespace);
    let warm = ListParams::default().labels(&format!("{}={}", label::WARM, key.name));
    let is_over = |pod: &ObjectMeta| snapshot.pods.iter().any(|it| it.is_over && Some(&it.uid) == pod.uid.as_ref());
    for set in sets.list(&warm).await? {
        let Some(counted) = wrong_count(&set).filter(|_| controls(&deployment.metadata, &set.metadata)) else {
            continue;
        };
        // A status is written after the pods have been made or deleted, so that would show here.
        let mut its_pods: Vec<_> = pods.list_metadata(&warm).await?.into_iter().map(|pod| pod.metadata).collect();
        its_pods.retain(|pod| controls(&set.metadata, pod) && pod.deletion_timestamp.is_none());
        if its_pods.iter().filter(|pod| !is_over(pod)).count() != counted {
            continue;
        }
        // Without an owner, nothing would show these to be ours. Their going brings us back here.
        let unknown: Vec<_> = its_pods.iter().filter(|pod| !has_said_hello(pod)).collect();
        for pod in &unknown {
            write::delete(&pods, pod).await?;
        }
        if !unknown.is_empty() {
            continue;
        }
        // Its pods stay, and the Deployment makes another at once.
        let unchanged = write::only(&set.uid().unwrap_or_default(), set.resource_version().as_deref());
        let params = DeleteParams { propagation_policy: Some(PropagationPolicy::Orphan), ..unchanged };
        write::delete_with(&sets, &set.name_any(), params).await?;
        let message = format!(
            "replaced ReplicaSet {}, which had stopped making and removing pods; no job is affected",
            set.name_any()
        );
        events::publish(context, pool, &Notice::Normal(Problem::new(Reason::ReplicaSetReplaced, message))).await;
    }
    Ok(())
}

/// How many pods it has counted, if that is not what it wants and nothing has been refused it.
fn wrong_count(set: &ReplicaSet) -> Option<usize> {
    let (wanted, status) = (set.spec.as_ref()?.replicas?, set.status.as_ref()?);
    let has_looked = status.observed_generation == set.metadata.generation && set.metadata.deletion_timestamp.is_none();
    let is_refused = status.conditions.iter().flatten().any(|condition| condition.type_ == "ReplicaFailure");
    (has_looked && !is_refused && status.replicas != wanted).then_some(status.replicas)?.try_into().ok()
}

fn has_said_hello(pod: &ObjectMeta) -> bool {
    pod.annotations.as_ref().is_some_and(|notes| notes.contains_key(annotation::AGENT))
}

fn controls(owner: &ObjectMeta, object: &ObjectMeta) -> bool {
    controller_of(object).is_some_and(|it| Some(&it.uid) == owner.uid.as_ref())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_that_is_slow_or_refused_or_full_is_not_stuck() {
        let going = ", deletionTimestamp: '2026-01-01T00:00:00Z'";
        for (metadata, status, expected) in [
            ("", "observedGeneration: 2, replicas: 1", Some(1)),
            ("", "observedGeneration: 2, replicas: 4", Some(4)),
            ("", "observedGeneration: 2, replicas: 3", None),
            ("", "observedGeneration: 1, replicas: 1", None),
            ("", "observedGeneration: 2, replicas: 1, conditions: [{type: ReplicaFailure, status: 'True'}]", None),
            (going, "observedGeneration: 2, replicas: 1", None),
        ] {
            let yaml =
                format!("{{metadata: {{generation: 2{metadata}}}, spec: {{replicas: 3}}, status: {{{status}}}}}");
            assert_eq!(wrong_count(&serde_saphyr::from_str(&yaml).unwrap()), expected, "{yaml}");
        }
    }
}
