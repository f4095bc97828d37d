//! Each job has a workspace of its own, even on a volume that pods share.

use crate::{docker::WITH_CLIENT, support::*};

/// A directory of the node, and a pod `observer` that has it at `/volume`.
async fn host_path(s: &Scenario) -> Value {
    let source = json!({"hostPath": {"path": format!("/tmp/{}", s.namespace), "type": "DirectoryOrCreate"}});
    let container = json!({
        "name": "sh", "image": "testbed.invalid/busybox:1", "command": ["sleep", "3600"],
        "volumeMounts": [{"name": "shared", "mountPath": "/volume"}],
    });
    let volume = json!({"name": "shared", "hostPath": source["hostPath"]});
    s.run_pod("observer", json!({"containers": [container], "volumes": [volume]})).await;
    s.kubectl("exec observer -- chown 1001 /volume").await;
    source
}

async fn nothing_stays(s: &Scenario, pool: &Pool<'_>) {
    s.kubectl("delete runnerpool build --wait=false").await;
    pool.gone().await;
    assert_eq!(s.kubectl("exec observer -- find /volume -mindepth 1").await, "");
}

#[test]
fn two_jobs_on_one_volume_share_no_file_and_leave_none() {
    scenario("shared-work", async |s| {
        let pool = s.warm_pool(&json!({"replicas": 2, "workVolume": host_path(s).await}).to_string()).await;
        let script = format!("ls -A; echo $RUNNER_NAME >>file; mkdir -p a/b; chmod 500 a; {GATED}; cat file");
        let jobs = [pool.start(&script).await, pool.start(&script).await];
        for (job, pod) in jobs {
            pool.finish(job).await;
            assert_eq!(pool.ended(job).await.output(), format!("passed the gate\n{pod}\n"));
        }
        nothing_stays(s, &pool).await;
    });
}

#[test]
fn no_runner_takes_a_job_that_could_not_write_to_its_workspace() {
    scenario("locked-work", async |s| {
        let volume = host_path(s).await;
        s.kubectl("exec observer -- chown 0 /volume").await;
        let pool = s.pool("build", &json!({"workVolume": volume}).to_string()).await;
        let job = pool.queue("touch file", 1).await[0];
        let message = pool.fault("Ready", "WorkspaceUnusable").await;
        assert!(message.contains("uid 1001 may not write to /home/runner/_work") && message.contains("fsGroup"));
        s.kubectl("exec observer -- chown 1001 /volume").await;
        assert_eq!(pool.ended(job).await.conclusion, Some(Conclusion::Success));
    });
}

#[test]
fn two_docker_daemons_on_one_volume_both_work() {
    scenario("shared-docker", async |s| {
        let dind = "{name: dind, volumeMounts: [{name: images, mountPath: /var/lib/docker}]}";
        let volume = format!("{{name: images, hostPath: {}}}", host_path(s).await["hostPath"]);
        let template = format!("{{spec: {{containers: [{{{WITH_CLIENT}}}, {dind}], volumes: [{volume}]}}}}");
        let pool = s.warm_pool(&format!("{{replicas: 2, maxRunnerPods: 2, docker: {{}}, template: {template}}}")).await;
        for _ in 0..2 {
            assert_eq!(pool.run("docker volume ls --quiet; docker volume create mine").await.output(), "mine\n");
        }
        nothing_stays(s, &pool).await;
    });
}
