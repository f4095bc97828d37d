//! A ReplicaSet that deletes a pod which has just left it, and so waits five minutes to see it go.

use kube::api::{LogParams, Patch, PatchParams};

use crate::support::*;

/// The API server calls these in turn. Together they must take less than the 34 s that it gives a deletion.
const PORTS: [u16; 3] = [8441, 8442, 8443];

/// Holds up the next deletion of one of the pool's pods, with webhooks that never answer.
async fn hold_a_deletion(s: &Scenario) {
    let listen = |port| format!("sleep 600 | nc -l -p {port} | (head -c 1 >/dev/null; echo held; cat >/dev/null) &");
    let script = format!("{} sleep 600", PORTS.map(listen).join(" "));
    let container = json!({"name": "mute", "image": "testbed.invalid/busybox:1", "command": ["sh", "-c", script]});
    s.run_pod("mute", json!({"containers": [container]})).await;

    let address = s.kubectl("get pod mute -o jsonpath={.status.podIP}").await;
    let webhook = |port| {
        json!({
            "name": format!("mute-{port}.testbed.invalid"), "clientConfig": {"url": format!("https://{address}:{port}")},
            "admissionReviewVersions": ["v1"], "sideEffects": "None", "failurePolicy": "Ignore", "timeoutSeconds": 8,
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": s.namespace}},
            "objectSelector": {"matchLabels": {"paddock.dev/warm": "build"}},
            "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"], "operations": ["DELETE"]}],
        })
    };
    let configuration = json!({
        "apiVersion": "admissionregistration.k8s.io/v1", "kind": "MutatingWebhookConfiguration",
        "metadata": {"name": s.namespace}, "webhooks": PORTS.map(webhook),
    });
    s.apply(&configuration.to_string()).await;
}

/// Shrinks the pool, and takes `victim` from the ReplicaSet while that is deleting it.
async fn jam(s: &Scenario, pool: &Pool<'_>, victim: &str, replicas: u32) {
    pool.edit(&format!("replicas: {replicas}")).await;
    eventually("the ReplicaSet's deletion is held up", async || {
        let log = pool.pods().logs("mute", &LogParams::default()).await.map_err(|error| error.to_string())?;
        if log.contains("held") { Ok(()) } else { Err(log) }
    })
    .await;
    // The finalizer keeps the pod for the deletion to find: a 404 would end the wait.
    let leave = json!({"metadata": {
        "labels": {"paddock.dev/warm": null}, "ownerReferences": null, "finalizers": ["testbed.invalid/stay"],
    }});
    pool.pods().patch(victim, &PatchParams::default(), &Patch::Merge(leave)).await.unwrap();
    s.kubectl(&format!("delete mutatingwebhookconfiguration {}", s.namespace)).await;
    s.kubectl("delete pod mute --grace-period=1 --wait=false").await;
}

async fn mended(s: &Scenario, pool: &Pool<'_>, victim: &str) -> View {
    pool.event("ReplicaSetReplaced", "ReplicaSet build-").await;
    s.kubectl(&format!(r#"patch pod {victim} --type=merge -p {{"metadata":{{"finalizers":null}}}}"#)).await;
    pool.settled().await
}

#[test]
fn a_stuck_replica_set_with_no_pods_is_replaced() {
    scenario("stuck-dry", async |s| {
        hold_a_deletion(s).await;
        let pool = s.warm_pool("replicas: 1").await;
        let victim = pool.view().await.one("idle");
        jam(s, &pool, &victim, 0).await;

        pool.edit("replicas: 1").await;
        mended(s, &pool, &victim).await;
        assert_eq!(pool.run("echo served").await.log, "served\n");
    });
}

#[test]
fn a_stuck_replica_set_with_too_many_pods_is_replaced_and_the_pool_stays_warm() {
    scenario("stuck-warm", async |s| {
        hold_a_deletion(s).await;
        let pool = s.warm_pool("replicas: 1").await;
        let victim = pool.view().await.one("idle");
        s.kubectl(&format!("annotate pod {victim} --overwrite controller.kubernetes.io/pod-deletion-cost=-9")).await;
        pool.edit("replicas: 3").await;
        let before = pool.settled().await.names("idle");
        // A pod that it does not know to be ready would go first.
        s.kubectl("wait deployment/build --for=jsonpath={.status.readyReplicas}=3 --timeout=2m").await;
        jam(s, &pool, &victim, 2).await;

        pool.edit("replicas: 1").await;
        let kept = mended(s, &pool, &victim).await.one("idle");
        assert!(before.contains(&kept), "{kept} is new");
    });
}

#[test]
fn a_stuck_replica_set_of_an_old_template_leaves_no_pod_behind() {
    scenario("stuck-old", async |s| {
        hold_a_deletion(s).await;
        s.kubectl("create configmap needed").await;
        let template = "template: {spec: {volumes: [{name: needed, configMap: {name: needed}}], containers: [
            {name: runner, image: 'testbed.invalid/runner:1', volumeMounts: [{name: needed, mountPath: /needed}]}]}}";
        let pool = s.warm_pool(&format!("{{replicas: 1, {template}}}")).await;
        // Without it, further pods never start.
        s.kubectl("delete configmap needed").await;
        pool.edit("replicas: 3").await;
        let victim = pool.until("two pods wait", |view| view.names("starting").len() == 2).await.one("starting");
        s.kubectl(&format!("annotate pod {victim} --overwrite controller.kubernetes.io/pod-deletion-cost=-9")).await;
        s.kubectl("wait pod --selector paddock.dev/warm --for=condition=PodScheduled --timeout=2m").await;
        jam(s, &pool, &victim, 2).await;

        pool.edit("template: {spec: {volumes: null, containers: [{name: runner, image: 'testbed.invalid/runner:1'}]}}")
            .await;
        mended(s, &pool, &victim).await;
    });
}
