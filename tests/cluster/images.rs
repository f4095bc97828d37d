//! Tags that move, restarts and rollbacks.

use crate::support::*;

/// Pushes one of the testbed's runner images as `tag`, and returns its digest. A label makes it new to the node.
async fn push(s: &Scenario, number: u8, tag: &str) -> String {
    let archive = testbed::cluster_directory().join(format!("images/runner/runner-small-{number}.tar"));
    let crane = async |arguments: &[&str]| {
        let crane = testbed::cache().join("tools/bin/crane");
        program(crane.to_str().unwrap(), arguments, "").await.into_result().unwrap()
    };
    let (plain, label) = (format!("{tag}-plain"), format!("scenario={}", s.namespace));
    crane(&["push", archive.to_str().unwrap(), &plain]).await;
    crane(&["mutate", &plain, "--label", &label, "--tag", tag]).await;
    crane(&["digest", tag]).await.trim().into()
}

async fn runs(pool: &Pool<'_>, digest: &str) -> View {
    let is_pinned = |view: &View| {
        view.pods.iter().all(|pod| json!(pod.spec)["containers"][0]["image"].to_string().contains(digest))
    };
    pool.until("every pod has the digest", |view| {
        view.is_settled() && view.status("images")[0]["digest"] == digest && is_pinned(view)
    })
    .await
}

#[test]
fn a_moved_tag_reaches_jobs_only_through_a_trial_and_can_be_rolled_back() {
    scenario("moved-tag", async |s| {
        let (_forward, registry) = registry::start(s).await;
        let tag = format!("{registry}/runner:latest");
        let first = push(s, 1, &tag).await;
        let pool =
            s.pool("build", &format!("template: {{spec: {{containers: [{{name: runner, image: '{tag}'}}]}}}}")).await;
        runs(&pool, &first).await;
        let table = s.paddock("status").await.out;
        assert!(table.contains(&first[7..19]) && table.contains("2.336.0"), "{table}");

        let second = push(s, 2, &tag).await;
        pool.run_and_discard("true").await;
        assert_eq!(pool.run("echo $RUNNER_IMAGE_TAG").await.output(), "1\n", "a new pod has the digest that was tried");

        pool.edit("recreateDeadline: 10s").await;
        pool.event("ImageUpdated", &second).await;
        pool.edit("recreateDeadline: null").await;
        runs(&pool, &second).await;
        assert_eq!(pool.run("echo $RUNNER_IMAGE_TAG").await.output(), "2\n");

        s.kubectl("label runnerpool build kustomize.toolkit.fluxcd.io/name=runners").await;
        let said = s.paddock("rollback build").await.into_result().unwrap();
        assert!(said.contains(&first) && said.contains("Flux manages this pool, and will undo"), "{said}");
        runs(&pool, &first).await;
        assert_eq!(pool.run("echo $RUNNER_IMAGE_TAG").await.output(), "1\n");
    });
}

#[test]
fn restarts_replace_the_idle_pods_and_a_rollback_undoes_an_edit() {
    scenario("restarts", async |s| {
        // At the cap, a pod that only has the wrong owner would stay.
        let pool = s.warm_pool("{replicas: 1, maxRunnerPods: 1}").await;
        assert!(s.paddock("rollback build").await.err.contains("nothing to go back to"));
        let is_replaced = async |pod: String| {
            pool.until("the pod is replaced", |view| view.is_settled() && view.pod(&pod).is_none()).await
        };
        let pod = pool.view().await.one("idle");
        s.paddock("restart build").await.into_result().unwrap();
        let pod = is_replaced(pod).await.one("idle");
        s.kubectl("rollout restart deployment build").await;
        pool.until("the restart is noted", |view| view.status("restartedAt").is_string()).await;
        is_replaced(pod).await;

        pool.edit("{maxRunnerPods: 3, labels: [new]}").await;
        pool.until("the edit has worked", |view| view.is_settled() && view.runners[0].labels.contains(&"new".into()))
            .await;
        pool.edit("setupCommand: ['false']").await;
        pool.fault("Ready", "SetupFailed").await;
        for (field, labels) in [("spec.setupCommand", json!(["new"])), ("spec.labels", Value::Null)] {
            let said = s.paddock("rollback build").await.into_result().unwrap();
            assert!(said.contains(&format!("earlier {field} again")) && !said.contains("undo"), "{said}");
            assert!(said.contains(&format!("\n-{}:", &field[5..])), "the change is shown: {said}");
            let spec = pool.settled().await.pool["spec"].take();
            assert_eq!([&spec["labels"], &spec["maxRunnerPods"]], [&labels, &json!(3)]);
        }
    });
}
