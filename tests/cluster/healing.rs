//! Failures that say what is wrong, and end when their cause does.

use chrono::{DateTime, Utc};

use crate::support::*;

#[test]
fn a_killed_job_is_reported_as_interrupted() {
    scenario("killed", async |s| {
        s.misbehave(Fault::ShortLocks).await;
        let pool =
            s.warm_pool("template: {spec: {containers: [{name: runner, resources: {limits: {memory: 96Mi}}}]}}").await;
        let greedy = pool.run("exec awk 'BEGIN { s = \"x\"; while (1) s = s s }'").await;
        let (forced, pod) = pool.start(GATED).await;
        // The kubelet of Kubernetes 1.30 gives a force-deleted pod its whole grace period, so the job would carry on.
        pool.freeze(&pod).await;
        s.kubectl(&format!("delete pod {pod} --force --grace-period=0")).await;

        for (job, pod, cause) in [(greedy.id, greedy.runner.unwrap(), "OOMKilled"), (forced, pod, "force-deleted")] {
            let note = pool.event("JobInterrupted", &pod).await;
            assert!(
                note.contains(&format!("job-{job}")) && note.contains("node node1") && note.contains(cause),
                "{note}"
            );
        }
        pool.settled().await;
        assert_eq!(
            controllers::metric(&format!(
                r#"paddock_jobs_total{{namespace="{}",pool="build",result="interrupted"}}"#,
                s.namespace
            ))
            .await,
            2
        );
    });
}

#[test]
fn a_restarted_container_never_runs_a_second_job() {
    scenario("restart", async |s| {
        s.misbehave(Fault::ShortLocks).await;
        let probe = "{exec: {command: [sh, -c, '[ ! -e /tmp/sick ]']}, periodSeconds: 1, timeoutSeconds: 30, failureThreshold: 1, terminationGracePeriodSeconds: 1}";
        let pool = s
            .warm_pool(&format!("template: {{spec: {{containers: [{{name: runner, livenessProbe: {probe}}}]}}}}"))
            .await;
        let (_, pod) = pool
            .start(&format!("rm /paddock/started; kill -STOP $(pidof Runner.Listener); touch /tmp/sick; {GATED}"))
            .await;
        assert!(pool.event("JobInterrupted", &pod).await.contains("exited with code 137"));
        assert!(pool.settled().await.pod(&pod).is_none());
    });
}

#[test]
fn a_runner_erased_at_github_is_replaced() {
    scenario("erased", async |s| {
        let pool = s.warm_pool("replicas: 1").await;
        let pod = pool.view().await.one("idle");
        s.order::<()>(Order::EraseRunner { name: pod.clone(), silently: false }).await;
        let view = pool
            .until("it is replaced", |view| view.is_settled() && view.condition("RunnersHealthy")["status"] == "True")
            .await;
        assert!(view.pod(&pod).is_none());
    });
}

#[test]
fn an_outdated_runner_is_named_and_retried_ever_more_slowly() {
    scenario("outdated", async |s| {
        let pool = s.warm_pool("replicas: 1").await;
        let working = pool.view().await.one("idle");
        pool.edit(
            "template: {spec: {containers: [{name: runner, env: [{name: RUNNER_STAND_IN_VERSION, value: 2.330.0}]}]}}",
        )
        .await;
        assert!(pool.fault("Ready", "RunnerOutdated").await.contains("version 2.330.0"));

        let view = pool.until("it has failed three times", |view| view.status("setbacks")[0]["attempts"] == 3).await;
        let time = |field| view.status("setbacks")[0][field].as_str().unwrap().parse::<DateTime<Utc>>().unwrap();
        assert!((time("retryAt") - time("podCreatedAt")).num_seconds() >= 8);
        assert_eq!(view.one("idle"), working, "it printed that it listens, but that proves nothing");

        pool.edit("template: null").await;
        assert_eq!(pool.settled().await.one("idle"), working);
    });
}

#[test]
fn a_new_pool_that_cannot_start_says_why() {
    scenario("no-start", async |s| {
        let cases = [
            ("slow", "{setupCommand: [sleep, '600'], setupTimeout: 1s}", "SetupFailed", "setupTimeout"),
            ("astray", "runnerDirectory: /runner", "RunnerNotFound", "there is one in /home/runner"),
            (
                "no-class",
                "template: {spec: {priorityClassName: missing}}",
                "PodRefused",
                "no PriorityClass with name missing",
            ),
        ];
        for (name, spec, reason, cause) in cases {
            let pool = s.pool(name, spec).await;
            let message = pool.fault("Ready", reason).await;
            assert!(message.contains(cause), "{message}");
            pool.edit("{setupCommand: null, runnerDirectory: null, template: null}").await;
        }
        for (name, ..) in cases {
            Pool::new(s, name).settled().await;
        }
    });
}

#[test]
fn a_quota_is_named_and_heals() {
    scenario("quota", async |s| {
        s.kubectl("create quota pods --hard=pods=0").await;
        let pool = s.pool("build", "replicas: 1").await;
        assert!(pool.fault("Ready", "QuotaExceeded").await.contains("quota: pods"));
        s.kubectl("delete quota pods").await;
        pool.settled().await;
    });
}

#[test]
fn quota_that_a_job_frees_is_used_at_once() {
    scenario("full-quota", async |s| {
        s.kubectl("create quota pods --hard=pods=1").await;
        let pool = s.warm_pool("replicas: 1").await;
        let mut gaps = Vec::new();
        for _ in 0..3 {
            let (job, pod) = pool.start(&format!("sleep 8; {GATED}")).await;
            pool.fault("RunnersHealthy", "QuotaExceeded").await;
            pool.finish(job).await;
            pool.until("the job's pod is gone", |view| view.pod(&pod).is_none()).await;
            let freed = std::time::Instant::now();
            pool.until("there is another", |view| !view.pods.is_empty()).await;
            gaps.push(format!("{:.1} s", freed.elapsed().as_secs_f64()));
        }
        report("from freed quota to the next pod", &gaps.join(", "));
    });
}

#[test]
fn an_unschedulable_pod_is_named_and_heals() {
    scenario("no-node", async |s| {
        let pool =
            s.pool("build", &format!("template: {{spec: {{nodeSelector: {{{}: yes-please}}}}}}", s.namespace)).await;
        assert!(pool.fault("Ready", "Unschedulable").await.contains("didn't match"));
        s.kubectl(&format!("label node node1 {}=yes-please", s.namespace)).await;
        pool.settled().await;
        s.kubectl(&format!("label node node1 {}-", s.namespace)).await;
    });
}

#[test]
fn an_unreachable_gateway_is_named_and_keeps_no_finished_pod() {
    scenario_alone("no-gateway", async |s| {
        let cut_off = s.pool("cut-off", "{replicas: 1, maxRunnerPods: 1}").await;
        let (job, pod) = cut_off.start(GATED).await;
        controllers::kubectl(
            r#"patch service paddock-gateway -p {"spec":{"selector":{"app.kubernetes.io/name":"nobody"}}}"#,
        )
        .await;
        // An open connection would outlive the Service's endpoints.
        controllers::on_replicas("delete pods").await;
        controllers::steady().await;
        cut_off.finish(job).await;
        let pool = s.pool("build", "replicas: 1").await;
        assert!(pool.fault("Ready", "GatewayUnreachable").await.contains("port 8443"));
        cut_off.event("JobSucceeded", &pod).await;
        cut_off.until("the pod that could not report is gone", |view| view.pod(&pod).is_none()).await;
        controllers::restore().await;
        pool.settled().await;
    });
}

#[test]
fn a_result_outlives_a_pod_that_is_deleted_while_no_controller_runs() {
    scenario_alone("unheard", async |s| {
        let pool = s.warm_pool("{replicas: 1, maxRunnerPods: 1}").await;
        let (job, pod) = pool.start(GATED).await;
        controllers::stop().await;
        pool.finish(job).await;
        s.kubectl(&format!("delete pod {pod} --grace-period=5 --wait=false")).await;
        s.kubectl(&format!("wait pod/{pod} --for=jsonpath={{.status.containerStatuses[0].state.terminated}}")).await;
        controllers::restore().await;
        pool.event("JobSucceeded", &pod).await;
    });
}
