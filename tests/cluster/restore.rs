//! A namespace that is restored from a backup, with new UIDs, no owner references and no status.

use crate::support::*;

#[test]
fn a_restored_pool_serves_and_a_finished_task_does_not_run_again() {
    scenario("restore", async |s| {
        let pool = s.warm_pool("replicas: 2").await;
        let (once, nightly) = (
            s.task("once", "command: [echo, done]").await,
            s.task("nightly", "command: ['true'], schedule: '0 0 1 1 *'").await,
        );
        let finished = once.reaches("Succeeded", "Completed").await;
        nightly.reaches("Pending", "Scheduled").await;
        eventually("the run is noted", async || {
            s.kubectl("get runnertask once -o yaml").await.contains("finished-run").then_some(()).ok_or(String::new())
        })
        .await;

        // The kinds are in the order in which Velero restores them.
        let kinds = "secrets,pods,replicasets,controllerrevisions,cronjobs,deployments,runnerpools,runnertasks";
        let mut backup: Value = serde_json::from_str(&s.kubectl(&format!("get {kinds} -o json")).await).unwrap();
        let objects = backup["items"].as_array_mut().unwrap();
        objects.retain(|it| {
            it["metadata"]["name"] != "github-credentials" && it["status"]["phase"] != "Succeeded"
                || it["kind"] == "RunnerTask"
        });
        for object in objects {
            object.as_object_mut().unwrap().remove("status");
            let kept = ["name", "namespace", "labels", "annotations", "finalizers"];
            object["metadata"].as_object_mut().unwrap().retain(|field, _| kept.contains(&field.as_str()));
        }
        let old = pool.view().await.names("idle");
        s.kubectl("delete runnerpools,runnertasks --all").await;
        eventually("nothing is left", async || {
            let left = s.kubectl(&format!("get {kinds},jobs -o name")).await;
            if left.lines().count() == 1 { Ok(()) } else { Err(left) }
        })
        .await;

        s.try_kubectl(&words("create -f -"), &backup.to_string()).await.unwrap();
        assert!(pool.settled().await.names("idle").is_disjoint(&old));
        assert_eq!(pool.run("true").await.conclusion, Some(Conclusion::Success));
        assert_eq!(once.reaches("Succeeded", "Completed").await["completionTime"], finished["completionTime"]);
        nightly.reaches("Pending", "Scheduled").await;
        assert_eq!(s.kubectl("get jobs -o name").await, "");
        assert_eq!(
            s.kubectl("get cronjob nightly -o jsonpath={.metadata.ownerReferences[0].kind}").await,
            "RunnerTask"
        );
    });
}
