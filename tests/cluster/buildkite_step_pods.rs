//! Buildkite's steps that have `image:` or the `kubernetes` plugin, in pods that are made for them.

use testbed::control::BuildkiteOrder;

use crate::{
    buildkite::{assert_passed, build_url, private_repository, stack_error},
    container_jobs::{RESTRICTED, restrict},
    support::*,
};

const WITH_THE_PLUGIN: &str = r#"
artifact_paths: os
plugins:
- kubernetes:
    checkout: {cloneFlags: --depth 1, gitCredentialsSecret: {secretName: git}}
    sidecars: [{image: 'testbed.invalid/alpine:1', command: [sh, -c, 'trap exit TERM; httpd -f -p 8080 -h /etc & wait']}]
    podSpec:
      containers:
      - image: 'testbed.invalid/busybox:1'
        command: ['echo "$A $(cat file)" >made', 'buildkite-agent meta-data set key value']
        env: [{name: A, valueFrom: {secretKeyRef: {name: git, key: a}}}]
      - name: second
        image: 'testbed.invalid/alpine:1'
        command:
        - until wget -qO- localhost:8080/os-release >os; do sleep 0.1; done
        - echo "$(cat made) $(cat os) $B $(id -u) $(buildkite-agent meta-data get key)"
    podSpecPatch:
      containers: [{name: second, env: [{name: B, value: patched}]}]"#;

#[test]
fn a_step_of_the_stacks_runs_unchanged() {
    scenario("bk-plugin", async |s| {
        let template = "{spec: {containers: [{name: runner, env: [{name: B, value: of the pool}]}]}}";
        let pool = s
            .buildkite_pool(
                "build",
                &format!("{{replicas: 0, buildkite: {{stepPods: {{secrets: [git]}}}}, template: {template}}}"),
            )
            .await;
        let url = private_repository(s, "echo from git >file").await;
        s.store("git", &json!({".git-credentials": url.split("/acme").next(), "a": "secret"})).await;
        pool.settled().await;
        let url = format!("http://{}", url.split_once('@').unwrap().1);
        let with_plugin = pool.queue_step(WITH_THE_PLUGIN, Some(url), 1).await[0];
        let with_image = pool
            .queue_step("{image: 'testbed.invalid/alpine:1', command: 'cat /etc/os-release; exit 4'}", None, 1)
            .await[0];
        assert_passed(
            &pool.ended(with_plugin).await,
            &["secret from git ID=alpine patched 4242 value", "Artifact uploads completed successfully"],
        );
        let failed = pool.ended(with_image).await;
        assert!(
            failed.log.contains("ID=alpine") && failed.buildkite.as_ref().unwrap().exit_status == Some(4),
            "{failed:?}"
        );
        pool.event("JobFailed", failed.runner.as_ref().unwrap()).await;
        pool.settled().await;
    });
}

#[test]
fn a_steps_own_pod_is_drained_cancelled_and_capped_like_any_other() {
    scenario("bk-own-pod", async |s| {
        let pool = s.buildkite_pool("build", "{replicas: 0, maxRunnerPods: 1, buildkite: {stepPods: {}}}").await;
        pool.settled().await;
        let step = "{image: 'testbed.invalid/busybox:1', command: 'echo at the gate; until [ -e /workspace/go ]; do sleep 0.3; done'}";
        let ids = pool.queue_step(step, None, 2).await;
        let at_the_gate =
            async |id| pool.until("the command runs", |view| view.job(id).log.contains("at the gate\r")).await;
        let view = at_the_gate(ids[0]).await;
        assert_eq!(view.pods.len(), 1, "{view}");
        let pod = view.one("busy");
        assert_eq!(pool.evict(&pod).await, Err(429));
        s.kubectl(&format!("delete pod {pod} --wait=false")).await;
        eventually("the containers have had SIGTERM", async || {
            let events = s.kubectl("get events --field-selector reason=Killing").await;
            events.contains("container-0").then_some(()).ok_or(events)
        })
        .await;
        let _ = s.try_kubectl(&words(&format!("exec {pod} -c runner -- touch /workspace/go")), "").await;
        assert_passed(&pool.ended(ids[0]).await, &[]);

        at_the_gate(ids[1]).await;
        s.order::<()>(Order::Buildkite(BuildkiteOrder::Cancel { job: ids[1] })).await;
        assert_eq!(pool.ended(ids[1]).await.conclusion, Some(Conclusion::Cancelled));
        pool.settled().await;
    });
}

#[test]
fn a_step_that_cannot_start_fails_with_the_cause_and_the_cure() {
    scenario("bk-refused", async |s| {
        let closed = s.buildkite_pool("closed", "replicas: 0").await;
        let open = s.buildkite_pool("open", "{replicas: 0, buildkite: {stepPods: {}}}").await;
        let patch = |fields: &str| format!("plugins: [{{kubernetes: {{podSpecPatch: {{{fields}}}}}}}]");
        let steps = [
            (&closed, "image: 'testbed.invalid/busybox:1'".into(), "set spec.buildkite.stepPods"),
            (
                &open,
                patch("containers: [{name: container-0, envFrom: [{secretRef: {name: buildkite-credentials}}]}]"),
                "stepPods.secrets",
            ),
            (
                &open,
                patch("containers: [{name: container-0, resources: {requests: {cpu: 2}, limits: {cpu: 1}}}]"),
                "must be less than or equal",
            ),
            (&open, "image: 'testbed.invalid/missing:1'".into(), "testbed.invalid/missing:1"),
            (
                &open,
                patch("initContainers: [{name: setup, image: 'testbed.invalid/busybox:1', command: ['false']}]"),
                "init container setup exited with code 1",
            ),
        ];
        let check = async |(pool, step, cure): &(&Pool, String, &str)| {
            let job = pool.ended(pool.queue_step(&format!("{{command: 'true', {step}}}"), None, 1).await[0]).await;
            assert!(stack_error(&job).contains(cure), "{job:?}");
        };
        futures::future::join_all(steps.iter().map(check)).await;
        closed.event("JobRefused", "stepPods").await;
        let why = s.paddock(&format!("why {}", build_url(&closed.view().await.jobs[0]))).await;
        assert!(why.code == 1 && why.out.contains("set spec.buildkite.stepPods"), "{why:?}");
        open.settled().await;
    });
}

#[test]
fn a_step_waits_for_the_pool_on_its_queue_that_can_run_it() {
    scenario("bk-shared", async |s| {
        let pool = s.buildkite_pool("open", "{replicas: 0, maxRunnerPods: 1, buildkite: {stepPods: {}}}").await;
        let closed = s.pool("closed", &format!("{{replicas: 0, buildkite: {{queue: {}}}}}", pool.queue_name())).await;
        pool.settled().await;
        closed.settled().await;
        for id in pool.queue_step("{image: 'testbed.invalid/busybox:1', command: sleep 2}", None, 3).await {
            assert_passed(&pool.ended(id).await, &[]);
        }
        let neither = pool.queue_step("plugins: [{kubernetes: {podSpecPatch: {hostPID: true}}}]", None, 1).await[0];
        assert!(stack_error(&pool.ended(neither).await).contains("stepPods"));
    });
}

#[test]
fn a_steps_own_pod_is_restricted_and_entered_and_says_why_it_was_ended() {
    scenario("bk-endings", async |s| {
        restrict(s).await;
        let spec = RESTRICTED.replace("containerJobs: {}", "buildkite: {stepPods: {}}\nhold: {}\ndrainTimeout: 10s");
        let spec = spec.replace("runAsNonRoot: true", "runAsNonRoot: true, runAsUser: 1234");
        let pool = s.buildkite_pool("build", &spec).await;
        pool.settled().await;
        assert_passed(&pool.run("touch ~/file").await, &[]);
        let queue = async |command: &str, resources: &str| {
            let container = format!("{{image: 'testbed.invalid/alpine:1', resources: {{{resources}}}}}");
            let step = format!(
                "{{command: {}, plugins: [{{kubernetes: {{podSpec: {{containers: [{container}]}}}}}}]}}",
                json!(command)
            );
            pool.queue_step(&step, None, 1).await[0]
        };
        let failing = queue("touch ~/file; echo a clue >clue; exit 1", "").await;
        let greedy = queue("awk 'BEGIN { s = \"x\"; while (1) s = s s }'", "limits: {memory: 96Mi}").await;
        let endless = queue("echo begun; sleep 999", "").await;

        let view = pool.until("the command runs", |view| view.job(endless).log.contains("begun\r")).await;
        s.kubectl(&format!("delete pod {} --wait=false", view.job(endless).runner.as_ref().unwrap())).await;
        let stopped = pool.ended(endless).await;
        assert_eq!(stopped.buildkite.as_ref().unwrap().signal_reason.as_deref(), Some("agent_stop"), "{stopped:?}");
        for (job, cause) in [(stopped, "drainTimeout"), (pool.ended(greedy).await, "OOMKilled")] {
            assert!(pool.event("JobInterrupted", &job.runner.unwrap()).await.contains(cause));
        }

        let failed = pool.ended(failing).await;
        pool.until("the pod is held", |view| view.names("held").contains(failed.runner.as_ref().unwrap())).await;
        let shell =
            program("paddock", &["shell", &build_url(&failed), "--", "cat", "clue", "/etc/os-release"], "").await;
        assert_eq!(shell.out, "a clue\nID=alpine\n", "{shell:?}");
    });
}
