//! Pods that could not run a job. The pool works all the same, or says why not, and makes no pods in a loop.

use std::time::Instant;

use kube::ResourceExt;

use crate::support::*;

const BUSYBOX: &str = "image: 'testbed.invalid/busybox:1'";

/// How many pods the scheduler has placed in the namespace.
async fn pods_made(s: &Scenario) -> usize {
    s.kubectl("get events --field-selector reason=Scheduled -o name").await.lines().count()
}

/// Waits for the round of the pool's backoff, in which a pool with one pod has made about as many.
async fn backs_off(s: &Scenario, pool: &Pool<'_>, rounds: u64) {
    pool.until("it backs off", |view| view.status("setbacks")[0]["attempts"].as_u64() >= Some(rounds)).await;
    let made = pods_made(s).await;
    assert!(made <= rounds as usize + 3, "{made} pods in {rounds} rounds");
}

#[test]
fn pods_that_the_kubelet_rejects_are_made_ever_more_seldom() {
    scenario("sysctl", async |s| {
        let template = "{spec: {securityContext: {sysctls: [{name: net.core.somaxconn, value: '1024'}]}}}";
        let pool = s.pool("build", &format!("{{maxRunnerPods: 3, template: {template}}}")).await;
        assert!(pool.fault("Ready", "PodRejected").await.contains("net.core.somaxconn"));
        // How many pods the ReplicaSet makes before it is stopped depends on the machine's load.
        s.kubectl("wait deployment/build --for=jsonpath={.spec.replicas}=0 --timeout=2m").await;
        let of_the_replica_set = pods_made(s).await;
        pool.until("it backs off", |view| view.status("setbacks")[0]["attempts"].as_u64() >= Some(5)).await;
        let made = pods_made(s).await - of_the_replica_set;
        assert!((1..=6).contains(&made), "{made} pods in three rounds");
        report(
            "pods that the kubelet rejected in five rounds",
            &format!("{of_the_replica_set} of the ReplicaSet, and {made}"),
        );
        pool.edit("template: null").await;
        pool.settled().await;
    });
}

#[test]
fn a_runner_container_that_the_kubelet_keeps_stopping_backs_off() {
    scenario("probe", async |s| {
        let probe = "{exec: {command: ['false']}, initialDelaySeconds: 5, periodSeconds: 1, failureThreshold: 1}";
        let pool = s
            .pool("build", &format!("template: {{spec: {{containers: [{{name: runner, livenessProbe: {probe}}}]}}}}"))
            .await;
        pool.event("RunnerCrashed", "livenessProbe").await;
        backs_off(s, &pool, 3).await;
    });
}

#[test]
fn a_proven_template_whose_config_map_is_deleted_names_it() {
    scenario("no-map", async |s| {
        s.kubectl("create configmap settings").await;
        let runner = "{name: runner, volumeMounts: [{name: settings, mountPath: /settings}]}";
        let volume = "{name: settings, configMap: {name: settings}}";
        let pool = s.warm_pool(&format!("template: {{spec: {{containers: [{runner}], volumes: [{volume}]}}}}")).await;
        s.kubectl("delete configmap settings").await;
        let (job, _) = pool.start(GATED).await;
        let began = Instant::now();
        assert!(pool.fault("Ready", "ContainerFailed").await.contains(r#"configmap "settings" not found"#));
        measured("from a pod that lacks its ConfigMap to a status that names it", began);
        s.kubectl("create configmap settings").await;
        pool.finish(job).await;
        pool.settled().await;
    });
}

#[test]
fn a_new_pool_at_zero_is_ready_only_once_its_template_has_worked() {
    scenario("untried", async |s| {
        let pool = s
            .pool(
                "build",
                "{replicas: 0, template: {spec: {containers: [{name: runner, image: 'testbed.invalid/missing:1'}]}}}",
            )
            .await;
        pool.fault("Ready", "ImagePullFailed").await;
        pool.edit("template: null").await;
        assert_eq!(pool.settled().await.status("runnerVersion"), "2.336.0");
    });
}

#[test]
fn a_pod_that_hangs_while_it_starts_is_overtaken() {
    scenario("hangs", async |s| {
        // The second pod hangs, and by then the pool has a usual start time.
        let script = "trap exit TERM; mkdir /marks/first || ! mkdir /marks/second || { sleep 3000 & wait; }";
        let mounts = "volumeMounts: [{name: marks, mountPath: /marks}]";
        let init = format!(
            "{{name: hangs, {BUSYBOX}, securityContext: {{runAsUser: 0}}, {mounts}, command: [sh, -c, '{script}']}}"
        );
        let volume = format!("{{name: marks, hostPath: {{path: /run/{}, type: DirectoryOrCreate}}}}", s.namespace);
        let template = format!("{{spec: {{initContainers: [{init}], volumes: [{volume}]}}}}");
        let pool = s
            .warm_pool(&format!("{{registration: ScaleSet, replicas: 0, maxRunnerPods: 2, template: {template}}}"))
            .await;
        let (queued, job) = (Instant::now(), pool.queue("true", 1).await[0]);
        assert_eq!(pool.ended(job).await.conclusion, Some(Conclusion::Success));
        measured("from a job whose pod hangs to its end in another", queued);
        pool.event("SlowStart", "container hangs").await;
        pool.settled().await;
    });
}

#[test]
fn a_pod_with_its_own_dns_reaches_the_gateway() {
    scenario("dns", async |s| {
        let specs = [
            ("host", "hostNetwork: true"),
            ("node", "dnsPolicy: Default"),
            ("own", "dnsPolicy: None, dnsConfig: {nameservers: [127.0.0.9]}"),
        ];
        for (name, spec) in specs {
            s.pool(name, &format!("template: {{spec: {{{spec}}}}}")).await;
        }
        for (name, _) in specs {
            Pool::new(s, name).settled().await;
        }
    });
}

#[test]
fn a_pre_stop_hook_keeps_no_runner_listening() {
    scenario("pre-stop", async |s| {
        let hook = "{preStop: {exec: {command: [sh, -c, 'while pidof Runner.Listener; do sleep 1; done']}}}";
        let said = s
            .try_pool("build", &format!("template: {{spec: {{containers: [{{name: runner, lifecycle: {hook}}}]}}}}"))
            .await;
        assert!(said.unwrap().contains("Warning: spec.template.spec.containers[0].lifecycle.preStop"));
        let pool = Pool::new(s, "build");
        let pod = pool.settled().await.one("idle");
        s.kubectl(&format!("delete pod {pod} --wait=false")).await;
        pool.until("the pod and its runner are gone", |view| view.is_settled() && view.pod(&pod).is_none()).await;
    });
}

#[test]
fn a_container_that_ends_is_named_and_a_sidecar_that_dies_costs_no_job() {
    scenario("ends", async |s| {
        let with = |container: String| format!("template: {{spec: {{containers: [{{name: runner}}, {container}]}}}}");
        let began = Instant::now();
        let once = s.pool("once", &with(format!("{{name: announce, {BUSYBOX}, command: [echo, done]}}"))).await;
        let message = once.fault("RunnersHealthy", "ContainerFailed").await;
        assert!(message.contains("container announce") && message.contains("initContainers"), "{message}");
        measured("from a pool with a container that ends to a status that names it", began);
        s.kubectl("delete runnerpool once --wait=false").await;

        let script = "trap exit TERM; until [ -e /tmp/die ]; do sleep 0.3; done; exit 3";
        let pool = s.warm_pool(&with(format!("{{name: database, {BUSYBOX}, command: [sh, -c, '{script}']}}"))).await;
        let pod = pool.view().await.one("idle");
        let _ = s.try_kubectl(&words(&format!("exec {pod} -c database -- touch /tmp/die")), "").await;
        pool.event("ContainerFailed", &format!("container database of pod {pod} exited with code 3")).await;
        pool.until("it is replaced", |view| view.is_settled() && view.pod(&pod).is_none()).await;
    });
}

#[test]
fn an_idle_pod_whose_workspace_fills_up_is_replaced() {
    scenario("full-work", async |s| {
        let pool = s.warm_pool("workVolume: {emptyDir: {medium: Memory, sizeLimit: 4Mi}}").await;
        let pod = pool.view().await.one("idle");
        s.kubectl(&format!("exec {pod} -- dd if=/dev/zero of=_work/big bs=1k count=3900")).await;
        pool.event("WorkspaceUnusable", "0 MiB free").await;
        pool.until("it is replaced", |view| view.is_settled() && view.pod(&pod).is_none()).await;
    });
}

#[test]
fn an_edit_rolls_out_on_a_node_with_room_for_one_pod() {
    scenario("one-each", async |s| {
        let apart = "{topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {apart: 'yes'}}}";
        let affinity = format!("{{podAntiAffinity: {{requiredDuringSchedulingIgnoredDuringExecution: [{apart}]}}}}");
        let template = format!("{{metadata: {{labels: {{apart: 'yes'}}}}, spec: {{affinity: {affinity}}}}}");
        let pool = s.warm_pool(&format!("{{maxRunnerPods: 3, template: {template}}}")).await;
        pool.edit("template: {spec: {containers: [{name: runner, image: 'testbed.invalid/runner:2'}]}}").await;
        pool.event("TemplateProven", "").await;
        assert_eq!(pool.settled().await.status("images")[0]["image"], "testbed.invalid/runner:2");
    });
}

#[test]
fn a_pod_whose_network_comes_late_registers_when_it_has_come() {
    scenario("late", async |s| {
        let proxy = format!(
            "until [ -e /tmp/open ]; do sleep 0.3; done; busybox nc -ll -p 3128 -e busybox nc {} 80",
            testbed::NODE_IP
        );
        let sidecar =
            format!("{{name: way-out, {BUSYBOX}, command: [sh, -c, 'trap exit TERM; {{ {proxy}; }} & wait']}}");
        let runner = "{name: runner, env: [{name: http_proxy, value: 'http://127.0.0.1:3128'}, {name: STARTUP_DELAY_IN_SECONDS, value: '1'}]}";
        let pool = s.pool("build", &format!("template: {{spec: {{containers: [{runner}, {sidecar}]}}}}")).await;
        pool.fault("Ready", "RegistrationFailed").await;
        let first = pool.view().await.pods[0].name_any();
        s.kubectl(&format!("exec {first} -c way-out -- touch /tmp/open")).await;
        pool.until("the same pod listens", |view| view.is_ready() && view.names("idle").contains(&first)).await;
    });
}

#[test]
fn github_hears_of_a_job_that_the_kubelet_evicts() {
    scenario("small-disk", async |s| {
        let pool = s.warm_pool("workVolume: {emptyDir: {sizeLimit: 5Mi}}").await;
        let (job, pod) = pool.start("dd if=/dev/zero of=big bs=1M count=20; sleep 900").await;
        // The kubelet measures a volume every one to two minutes.
        pool.until("a minute has passed", |view| {
            view.job(job).started_at.is_some_and(|at| (chrono::Utc::now() - at).num_seconds() > 60)
                || view.job(job).status == Status::Completed
        })
        .await;
        assert!(pool.event("JobInterrupted", &pod).await.contains("exceeds the limit"));
        let why = s.paddock(&format!("why {pod}")).await;
        assert!(why.out.contains("raise that limit in the pool"), "{why:?}");
        assert!(pool.ended(job).await.log.contains("Kubernetes is stopping the runner's container"));
    });
}
