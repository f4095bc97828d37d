//! The provider against the testbed's Buildkite simulator with paused time, and the pods that steps ask for.

use std::{sync::Arc, time::Duration};

use futures::future::join_all;
use paddock_api::{Reason, RunnerPool, validate::Valid};
use paddock_core::{
    pod::Reservation,
    provider::JobState,
    render::{self, Installation, Template},
};
use paddock_protocol::Architecture;
use serde_json::Value;
use testbed::{
    control::{BuildkiteOrder, Fault, Order},
    in_process::BUILDKITE,
};
use tokio::time::{Instant, sleep};

use crate::{
    JobQueue, Needs, ProviderState, Providers, Purpose, RunnerIdentity,
    in_process::{World, live_pool, secret},
    tests::providers,
};

struct Cluster {
    world: World,
    providers: Providers,
}

impl Cluster {
    async fn start() -> Self {
        let world = World::start().await;
        world.set_policy(&format!("buildkiteEndpoints: ['{BUILDKITE}'], containerImageRule: 'docker.io/.*'"));
        let token: String =
            world.testbed.order(Order::Buildkite(BuildkiteOrder::NewToken { account: world.app.account }));
        // This is the stack's key, in a file that was saved on Windows.
        world
            .store("ci", "buildkite-credentials", secret([("BUILDKITE_AGENT_TOKEN", format!("\u{feff}{token}\r\n"))]))
            .await;
        Self { providers: providers(&world), world }
    }

    fn pool(&self, name: &str, fields: &str) -> Arc<RunnerPool> {
        let mut pool = live_pool(fields);
        (pool.metadata.name, pool.metadata.uid) = (Some(name.into()), Some(name.into()));
        Arc::new(pool)
    }

    fn queue(&self, name: &str, fields: &str) -> Arc<dyn JobQueue> {
        self.providers.admit(&self.pool(name, fields), Purpose::Serve).unwrap().queue.unwrap()
    }

    fn add(&self, step: &str, count: u32) {
        let step: Value = serde_saphyr::from_str(step).unwrap();
        let order = BuildkiteOrder::Queue { queue: "build".into(), step, repository: None, count };
        self.world.testbed.order::<Vec<u64>>(Order::Buildkite(order));
    }

    async fn needs(&self, pool: &str, step: &str) -> Needs {
        self.add(step, 1);
        let (queue, template) = (self.queue("build", pool), template(&self.pool("build", pool)));
        queue.describe(&queue.list().await.unwrap().jobs.last().unwrap().id, &template).await.unwrap().needs
    }
}

fn template(pool: &RunnerPool) -> Template {
    let driver_images = [("buildkite", "agent:3".into())].into();
    render::template(Valid::new(pool).unwrap(), &Installation { driver_images, ..Installation::default() })
}

fn runner() -> RunnerIdentity {
    RunnerIdentity {
        name: "pod".into(),
        labels: vec![],
        default_labels: false,
        group: None,
        architecture: Architecture::X64,
    }
}

const PLAIN: &str = "buildkite: {queue: build}";

#[tokio::test(start_paused = true)]
async fn jobs_are_listed_by_their_tags_and_priority_from_every_page_unless_the_queue_is_paused() {
    let cluster = Cluster::start().await;
    cluster.add("agents: {gpu: 'true'}", 1200);
    for step in ["{label: usual}", "{label: last, priority: -1}", "{label: first, priority: 2, agents: {os: '*'}}"] {
        cluster.add(step, 1);
    }
    let pool = format!("{PLAIN}, labels: [os=linux]");
    let (queue, template, mut names) =
        (cluster.queue("build", &pool), template(&cluster.pool("build", &pool)), Vec::new());
    for job in queue.list().await.unwrap().jobs {
        names.push(queue.describe(&job.id, &template).await.unwrap().job.name);
    }
    assert_eq!(names, ["first", "usual", "last"]);

    cluster.world.testbed.order::<()>(Order::Buildkite(BuildkiteOrder::Pause { queue: "build".into(), paused: true }));
    let listing = queue.list().await.unwrap();
    assert!(listing.is_paused && listing.jobs.is_empty());
}

#[tokio::test(start_paused = true)]
async fn many_pools_of_one_stack_stay_under_its_limit_and_obey_a_pause() {
    let cluster = Cluster::start().await;
    let queues: Vec<_> = (0..20).map(|number| cluster.queue(&format!("pool-{number}"), PLAIN)).collect();
    let began = Instant::now();
    let poll = async |queue: &Arc<dyn JobQueue>| {
        while began.elapsed() < Duration::from_secs(20) {
            queue.list().await.unwrap();
        }
    };
    join_all(queues.iter().map(poll)).await;
    assert!(!cluster.world.statuses("scheduled-jobs").contains(&429));

    cluster.world.misbehave(Fault::RateLimit);
    for queue in &queues {
        assert_eq!(queue.list().await.unwrap_err().reason, Reason::RateLimited);
    }
    assert_eq!(cluster.world.statuses("scheduled-jobs").iter().filter(|status| **status == 429).count(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_job_goes_to_one_pool_and_its_token_to_no_other() {
    let cluster = Cluster::start().await;
    cluster.add("{}", 1);
    let (ours, theirs) = (cluster.queue("ours", PLAIN), cluster.queue("theirs", PLAIN));
    let job = ours.list().await.unwrap().jobs.remove(0);
    let reservation = ours.reserve(&[&job]).await.unwrap().remove(0);
    assert!(theirs.reserve(&[&job]).await.unwrap().is_empty());
    assert!(theirs.access(&reservation, &runner()).await.unwrap().is_none());
    theirs.fail(&reservation, "not mine").await.unwrap();
    assert!(
        ours.access(&Reservation { signature: String::new(), ..reservation.clone() }, &runner())
            .await
            .unwrap()
            .is_none()
    );

    // A new leader renews the reservation, and a pod still gets its token after that has lapsed.
    let next_leader = Cluster { providers: providers(&cluster.world), world: cluster.world }.queue("ours", PLAIN);
    for (seconds, listed) in [(40, 0), (40, 0), (50, 1)] {
        next_leader.renew(&[&reservation]).await.unwrap();
        sleep(Duration::from_secs(seconds)).await;
        assert_eq!(next_leader.list().await.unwrap().jobs.len(), listed);
    }
    assert!(next_leader.access(&reservation, &runner()).await.unwrap().unwrap().token.starts_with("bkjat_"));
    next_leader.fail(&reservation, "why").await.unwrap();
    assert_eq!(next_leader.states(&[&reservation]).await.unwrap(), [JobState::Over]);
}

#[tokio::test(start_paused = true)]
async fn the_last_pool_deregisters_the_stack() {
    let cluster = Cluster::start().await;
    for name in ["a", "b"] {
        cluster.queue(name, PLAIN).list().await.unwrap();
    }
    for (name, left) in [("a", 1), ("b", 0)] {
        let admitted = cluster.providers.admit(&cluster.pool(name, PLAIN), Purpose::CleanUp).unwrap();
        admitted.tear_down(&ProviderState::new(|| {})).await.unwrap();
        assert_eq!(cluster.world.testbed.state().stacks.len(), left);
    }
}

#[tokio::test(start_paused = true)]
async fn a_wrong_queue_or_token_is_named() {
    let cluster = Cluster::start().await;
    let reason = async |pool| cluster.queue("build", pool).list().await.unwrap_err().reason;
    assert_eq!(reason("buildkite: {queue: no-such}").await, Reason::QueueNotFound);
    for (key, value, expected) in [
        ("buildkite-agent-token", "bkct_revoked", Reason::CredentialRejected),
        ("buildkite-agent-token", "two words", Reason::CredentialMalformed),
        ("token", "bkct_misplaced", Reason::SecretKeyMissing),
    ] {
        cluster.world.store("ci", "buildkite-credentials", secret([(key, value)])).await;
        assert_eq!(reason(PLAIN).await, expected);
    }
}

const WITH_STEP_PODS: &str = "
buildkite: {queue: build, stepPods: {secrets: [git], serviceAccounts: [deployer], claims: [mirrors], privileges: [tolerations]}},
docker: {},
template: {spec: {
  nodeSelector: {pool: ci},
  containers: [{name: runner, env: [{name: A, value: pool}], resources: {limits: {memory: 1Gi}}}, {name: proxy, image: proxy}],
  volumes: [{name: key, secret: {secretName: of-the-proxy}}]}}";

#[tokio::test(start_paused = true)]
async fn a_step_reaches_nothing_that_the_pool_does_not_list() {
    let cluster = Cluster::start().await;
    let patch = |fields: &str| format!("podSpecPatch: {{{fields}}}");
    let container = |fields: &str| patch(&format!("containers: [{{name: container-0, {fields}}}]"));
    let volume = |source: &str| format!("podSpec: {{volumes: [{{name: v, {source}}}]}}");
    for (plugin, cure) in [
        ("gitEnvFrom: [{secretRef: {name: other}}]".into(), "other to spec.buildkite.stepPods.secrets"),
        ("checkout: {gitCredentialsSecret: {secretName: other}}".into(), "Secret other"),
        ("checkout: {gitMirrors: {volume: {name: m, hostPath: {path: /}}}}".into(), "stepPods.hostPaths"),
        ("sidecars: [{image: a, securityContext: {privileged: true}}]".into(), "privileged to"),
        ("sidecars: [{image: ghcr.io/a/b}]".into(), "containerImageRule"),
        ("sidecarParams: {envFrom: [{configMapRef: {name: c}}]}, sidecars: [{image: a}]".into(), "ConfigMap c"),
        ("extraVolumeMounts: [{name: key, mountPath: /key}]".into(), "the pool's volume key"),
        ("metadata: {labels: {a: b}}".into(), "metadata to"),
        ("podSpecPach: {}".into(), "unknown field podSpecPach"),
        (container("resource: {}"), "unknown field podSpecPatch.containers.0.resource"),
        (patch("containers: [{name: container0}]"), "one of agent, checkout, container-0"),
        (patch("hostPID: true, serviceAccountName: admin"), "in the pool. Also, it uses the field hostPID"),
        ("podTemplate: a".into(), "write the pod as podSpec"),
        ("podSpec: {containers: 7}".into(), "correct podSpec.containers"),
        (
            container("env: [{name: A, valueFrom: {secretKeyRef: {name: buildkite-credentials, key: a}}}]"),
            "Secret buildkite-",
        ),
        (container("volumeMounts: [{name: paddock-identity, mountPath: /a}]"), "volume paddock-identity"),
        (container("securityContext: {capabilities: {drop: []}}"), "capabilities to"),
        (container("securityContext: {runAsUser: 0}"), "runAsUser to"),
        (container("ports: [{containerPort: 1, hostPort: 1}]"), "hostPort to"),
        (patch("containers: [{name: agent, command: [sh]}]"), "remove its command"),
        (patch("containers: [{name: agent, image: a}]"), "remove its image"),
        (patch("containers: [{name: runner, image: a}]"), "named runner"),
        (patch("initContainers: [{name: dind, image: a}]"), "named dind"),
        (patch("volumes: [{name: work, emptyDir: {}}]"), "named work"),
        (patch("serviceAccountName: admin"), "service account admin"),
        (patch("serviceAccountName: deployer, serviceAccount: admin"), "service account admin"),
        (patch("automountServiceAccountToken: true"), "service account default"),
        (patch("imagePullSecrets: [{name: other}]"), "Secret other"),
        (patch("hostPID: true"), "hostPID to"),
        (patch("nodeName: control-plane"), "nodeName to"),
        (patch("nodeSelector: {pool: production}"), "nodeSelector to"),
        (patch("securityContext: {sysctls: [{name: a, value: b}]}"), "sysctls to"),
        (volume("projected: {sources: [{secret: {name: other}}]}"), "Secret other"),
        (volume("projected: {sources: [{serviceAccountToken: {path: t}}]}"), "serviceAccountToken to"),
        (volume("persistentVolumeClaim: {claimName: data}"), "claim data"),
        (volume("nfs: {server: a, path: /}"), "nfs to"),
    ] {
        let plugin: String = plugin;
        let needs = cluster.needs(WITH_STEP_PODS, &format!("plugins: [{{kubernetes: {{{plugin}}}}}]")).await;
        assert!(matches!(&needs, Needs::Refusal(why) if why.contains(cure)), "{plugin}: {needs:?}");
    }
    assert!(
        matches!(cluster.needs(PLAIN, "image: a").await, Needs::Refusal(why) if why.contains("set spec.buildkite.stepPods"))
    );
    assert!(matches!(cluster.needs(PLAIN, "plugins: [{docker: {}}]").await, Needs::WarmPod));
}

#[tokio::test(start_paused = true)]
async fn a_steps_pod_is_the_pools_with_the_steps_on_top() {
    let step = "
plugins:
- kubernetes:
    podSpec:
      serviceAccountName: deployer
      containers:
      - {image: node, command: [npm ci, echo $(date)], args: [a b], env: [{name: A, value: step}]}
      - {name: test, volumeMounts: [{name: workspace, mountPath: /out, subPath: out}]}
    podSpecPatch:
      tolerations: [{key: gpu}]
      containers: [{name: test, resources: {requests: {cpu: 2}}}, {name: agent, env: [{name: PADDOCK_GATEWAY, value: x}]}]
    sidecars: [{image: redis}]
    checkout:
      cloneFlags: --depth 1
      gitCredentialsSecret: {secretName: git}
      gitMirrors: {volume: {name: mirrors, persistentVolumeClaim: {claimName: mirrors}}}";
    let Needs::OwnPod(pod) = Cluster::start().await.needs(WITH_STEP_PODS, step).await else { panic!() };
    insta::assert_yaml_snapshot!(pod.spec);
}
