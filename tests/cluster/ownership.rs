//! What the reconciler writes, what it undoes, and what it leaves alone.

use k8s_openapi::api::apps::v1::Deployment;

use crate::support::*;

#[test]
fn edits_to_the_pool_arrive_and_edits_by_others_are_undone() {
    scenario("edits", async |s| {
        let pool = s
            .warm_pool(
                "template: {spec: {hostname: ours, containers: [{name: runner, env: [{name: OURS, value: a}]}]}}",
            )
            .await;
        let specs = async || s.get::<Value>("deployment build").await.unwrap_or_default()["spec"].take();
        let wanted = specs().await;
        for edit in [
            "scale deployment build --replicas=3",
            "set env deployment/build -c runner OURS=changed THEIRS=added",
            "rollout pause deployment build",
            "label deployment build paddock.dev/pool-",
            "delete deployment build",
        ] {
            s.kubectl(edit).await;
            let undone = async || {
                let labelled = s.kubectl("get deployments -l paddock.dev/pool=build -o name").await.contains("build");
                Some(specs().await).filter(|specs| labelled && *specs == wanted).ok_or(String::new())
            };
            eventually(&format!("`{edit}` is undone"), undone).await;
            if edit.starts_with("set env") {
                pool.event("DriftCorrected", "Deployment build").await;
            }
        }

        // A field that was once restored must still go when the pool drops it.
        s.kubectl("set env deployment/build -c runner OURS=changed").await;
        eventually("that is undone", async || {
            Some(specs().await).filter(|specs| *specs == wanted).ok_or(String::new())
        })
        .await;
        pool.edit("template: null").await;
        pool.settled().await;
        let pod = s.get::<Deployment>("deployment build").await.unwrap().spec.unwrap().template.spec.unwrap();
        assert!(
            pod.hostname.is_none() && pod.containers[0].env.iter().flatten().all(|variable| variable.name != "OURS"),
            "{pod:?}"
        );
    });
}

#[test]
fn a_quiet_pool_causes_no_writes() {
    scenario("quiet", async |s| {
        let pool = s.warm_pool("replicas: 1").await;
        pool.event("Listening", "runs-on").await;
        let (calls, writes) = (s.calls_at_rest().await.len(), s.writes());
        assert!(writes.iter().any(|write| write.contains("deployments/build")), "the audit log shows our writes");

        // Each of these wakes the reconciler, and none gives it anything to do.
        let pod = pool.view().await.one("idle");
        for round in 0..5 {
            s.kubectl(&format!(
                "label --overwrite runnerpool/build deployment/build secret/runner-token-build pod/{pod} poke={round}"
            ))
            .await;
        }
        // A change that does need a write shows that all the earlier ones have been handled.
        pool.edit("recreateDeadline: 12h").await;
        pool.settled().await;
        let since = s.writes().split_off(writes.len());
        assert!(
            !since.is_empty()
                && since.len() <= 2
                && since.iter().all(|write| write.contains("runnerpools/build/status")),
            "{since:#?}"
        );
        assert_eq!(s.requests().await.len(), calls);
    });
}

#[test]
fn what_is_not_ours_is_never_adopted() {
    scenario("conflict", async |s| {
        s.kubectl("create deployment build --image=testbed.invalid/busybox:1 --replicas=0").await;
        s.store("runner-token-build", &json!({"token": "theirs"})).await;
        let theirs = async || {
            s.kubectl("get deployment/build secret/runner-token-build -o jsonpath={..spec}{..data}{..ownerReferences}{..labels}").await
        };
        let before = theirs().await;

        let pool = s.pool("build", "replicas: 1").await;
        assert!(pool.fault("Accepted", "NameConflict").await.contains("Deployment build"));
        assert!(pool.fault("Authenticated", "NameConflict").await.contains("Secret runner-token-build"));
        s.kubectl("delete runnerpool build").await;
        assert_eq!(theirs().await, before);

        let pool = s.pool("build", "replicas: 1").await;
        pool.fault("Ready", "NameConflict").await;
        s.kubectl("delete deployment/build secret/runner-token-build").await;
        pool.settled().await;
    });
}

/// The reconciler looks before it creates, and relies on this for the instant between the two.
#[test]
fn an_apply_with_an_impossible_version_only_ever_creates() {
    scenario("create-only", async |s| {
        let map =
            json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "once", "resourceVersion": "1"}})
                .to_string();
        let apply = async || s.try_kubectl(&words("apply --server-side -f -"), &map).await;
        apply().await.unwrap();
        assert!(apply().await.unwrap_err().contains("has been modified"));
    });
}
