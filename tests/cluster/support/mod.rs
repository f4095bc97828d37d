//! What the scenarios share: a namespace and a GitHub App for each.

pub mod admission;
pub mod arc;
pub mod cache;
mod changes;
mod cli;
pub mod controllers;
pub mod deliveries;
pub mod gateway;
mod pool;
mod programs;
pub mod registry;
mod scheduler;
mod simulator;
pub mod slack;
mod task;
mod view;
mod waiting;

use std::{
    io::Write,
    panic::AssertUnwindSafe,
    path::PathBuf,
    sync::atomic::{AtomicU16, Ordering::Relaxed},
    time::Instant,
};

use futures::FutureExt;
use k8s_openapi::api::core::v1::{Namespace, Secret};
use kube::{Api, api::PostParams};
use serde::de::DeserializeOwned;
pub use serde_json::{Value, json};
use testbed::control::{BuildkiteOrder, Control, Kind};
pub use testbed::control::{Conclusion, Credentials, Fault, Order, Presence, Request, ScaleSet, Status};

use self::{changes::Changes, scheduler::Sharing};
pub use self::{
    pool::{GATED, Pool},
    programs::{Ran, checkout, home, kubectl, program, words},
    task::Task,
    view::{JobExt, PodExt, View},
    waiting::{DEADLINE, eventually},
};

pub struct Scenario {
    pub namespace: String,
    pub client: kube::Client,
    pub credentials: Credentials,
    node: Kind,
    github: Control,
    changes: Changes,
}

pub fn scenario(name: &str, body: impl AsyncFnOnce(&Scenario)) {
    run(name, Sharing::Shared, body);
}

/// Runs on a cluster with no other scenario, and puts the installation back as it was.
pub fn scenario_alone(name: &str, body: impl AsyncFnOnce(&Scenario)) {
    run(name, Sharing::Alone, body);
}

/// Like [`scenario_alone`], with fewer scenarios beside it on the machine.
pub fn scenario_heavy(name: &str, body: impl AsyncFnOnce(&Scenario)) {
    run(name, Sharing::Heavy, body);
}

fn run(name: &str, sharing: Sharing, body: impl AsyncFnOnce(&Scenario)) {
    let _reservation = scheduler::reserve(sharing);
    let began = Instant::now();
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(async {
        let scenario = Scenario::begin(name).await;
        let outcome = AssertUnwindSafe(body(&scenario)).catch_unwind().await;
        if outcome.is_err() {
            scenario.describe().await;
        }
        if sharing != Sharing::Shared {
            controllers::restore().await;
        }
        scenario.end().await;
        let (seconds, thread) = (began.elapsed().as_secs_f64(), std::thread::current());
        say(&format!("took {seconds:5.1} s: {} ({sharing:?})", thread.name().unwrap_or(name)));
        outcome.unwrap_or_else(|panic| std::panic::resume_unwind(panic));
    });
}

impl Scenario {
    async fn begin(name: &str) -> Self {
        let github = Control::connect().unwrap();
        let (client, namespace) = (client().await, format!("{name}-{:04x}", fastrand::u16(..)));
        let object = serde_json::from_value(json!({"metadata": {"name": namespace}})).unwrap();
        Api::<Namespace>::all(client.clone()).create(&PostParams::default(), &object).await.unwrap();
        let scenario = Self {
            changes: Changes::watch(&client, &namespace),
            namespace,
            client,
            credentials: github.order(&Order::NewApp).await.unwrap(),
            node: github.kind().await.unwrap().unwrap(),
            github,
        };
        scenario.dispatch_at_once(true).await;
        scenario.store("github-credentials", &json!(scenario.credentials.secret)).await;
        scenario
    }

    /// Runs `body` with further teams, each with a namespace and an App of its own.
    pub async fn with_teams<const N: usize>(&self, body: impl AsyncFnOnce(&[Scenario; N])) {
        let teams = futures::future::join_all((0..N).map(|_| Self::begin(&self.namespace))).await;
        let teams: [Self; N] = teams.try_into().ok().unwrap();
        let outcome = AssertUnwindSafe(body(&teams)).catch_unwind().await;
        for team in &teams {
            if outcome.is_err() {
                team.describe().await;
            }
            team.end().await;
        }
        outcome.unwrap_or_else(|panic| std::panic::resume_unwind(panic));
    }

    /// Applies a RunnerClass or a RunnerQuota, which goes with the scenario. `spec` is YAML.
    pub async fn try_for_the_cluster(&self, kind: &str, name: &str, spec: &str) -> Result<String, String> {
        let (metadata, spec) = (
            json!({"name": name, "labels": {"scenario": self.namespace}}),
            serde_saphyr::from_str::<Value>(spec).unwrap(),
        );
        let object = json!({"apiVersion": "paddock.dev/v1alpha1", "kind": kind, "metadata": metadata, "spec": spec});
        self.try_kubectl(&words("apply -f -"), &object.to_string()).await
    }

    /// Frees the node for the next scenario. The namespace itself can linger for minutes.
    async fn end(&self) {
        std::fs::remove_dir_all(self.scratch()).unwrap();
        self.behave().await;
        self.misbehave(Fault::ShortLocks).await;
        let namespace = &self.namespace;
        for url in [
            format!("/apis/paddock.dev/v1alpha1/namespaces/{namespace}/runnerpools"),
            format!("/apis/paddock.dev/v1alpha1/namespaces/{namespace}/runnertasks"),
            format!("/apis/paddock.dev/v1alpha1/runnerclasses?labelSelector=scenario%3D{namespace}"),
            format!("/apis/paddock.dev/v1alpha1/runnerquotas?labelSelector=scenario%3D{namespace}"),
            format!("/apis/apps/v1/namespaces/{namespace}/deployments"),
            format!("/api/v1/namespaces/{namespace}/pods?gracePeriodSeconds=1"),
            format!("/api/v1/namespaces/{namespace}"),
        ] {
            let _ = self.client.request_text(http::Request::delete(url).body(Vec::new()).unwrap()).await;
        }
    }

    async fn describe(&self) {
        let mut objects = String::new();
        for command in
            ["get runnerpools,runnertasks,deployments,pods -o wide", "get events --field-selector type=Warning"]
        {
            objects += &self.try_kubectl(&words(command), "").await.unwrap_or_else(|error| error);
        }
        let (Ok(log) | Err(log)) = controllers::log().await;
        let ours: Vec<&str> = log.lines().filter(|line| line.contains(&self.namespace)).collect();
        eprintln!("{objects}\n{}", ours[ours.len().saturating_sub(30)..].join("\n"));
    }

    /// Runs kubectl in the scenario's namespace. Arguments are split at spaces.
    pub async fn kubectl(&self, command: &str) -> String {
        self.try_kubectl(&words(command), "").await.unwrap_or_else(|error| panic!("kubectl {command}: {error}"))
    }

    pub async fn try_kubectl(&self, arguments: &[&str], input: &str) -> Result<String, String> {
        kubectl(&self.namespace, arguments, input).await
    }

    pub async fn get<T: DeserializeOwned>(&self, object: &str) -> Option<T> {
        serde_json::from_str(&self.kubectl(&format!("get {object} -o json --ignore-not-found")).await).ok()
    }

    pub async fn apply(&self, manifest: &str) {
        self.try_kubectl(&words("apply -f -"), manifest).await.unwrap();
    }

    /// Starts a pod of the test's own, and waits until it is ready.
    pub async fn run_pod(&self, name: &str, mut spec: Value) {
        // CPU time is shared out by request, so a pod with none would starve beside the other scenarios.
        spec["containers"][0]["resources"]["requests"]["cpu"] = 1.into();
        let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec}).to_string();
        eventually("the namespace takes pods", async || self.try_kubectl(&words("apply -f -"), &pod).await).await;
        let wait = format!("wait pod/{name} --for=condition=Ready --timeout=2m");
        if let Err(error) = self.try_kubectl(&words(&wait), "").await {
            panic!("pod {name} is not ready: {error}\n{}", self.kubectl(&format!("logs {name} --tail=30")).await);
        }
    }

    /// Creates or replaces a Secret.
    pub async fn store(&self, name: &str, values: &Value) {
        let secrets = Api::<Secret>::namespaced(self.client.clone(), &self.namespace);
        let secret = serde_json::from_value(json!({"metadata": {"name": name}, "stringData": values})).unwrap();
        if secrets.create(&PostParams::default(), &secret).await.is_err() {
            secrets.replace(name, &PostParams::default(), &secret).await.unwrap();
        }
    }

    /// Applies a pool. `spec` is YAML; the organization is `acme` unless it names a scope.
    pub async fn try_pool(&self, name: &str, spec: &str) -> Result<String, String> {
        let mut spec: Value = serde_saphyr::from_str(spec).unwrap();
        if ["organization", "repository", "enterprise", "buildkite"].iter().all(|scope| spec.get(scope).is_none()) {
            spec["organization"] = "acme".into();
        }
        // So that a pool which has grown is soon back at `replicas`.
        if spec.get("scaleDownDelay").is_none() {
            spec["scaleDownDelay"] = "0s".into();
        }
        let pool = json!({"apiVersion": "paddock.dev/v1alpha1", "kind": "RunnerPool", "metadata": {"name": name}, "spec": spec});
        self.try_kubectl(&words("apply -f -"), &pool.to_string()).await
    }

    pub async fn pool(&self, name: &str, spec: &str) -> Pool<'_> {
        self.try_pool(name, spec).await.unwrap();
        Pool::new(self, name)
    }

    /// A pool with a Buildkite queue of its own.
    pub async fn buildkite_pool(&self, name: &str, spec: &str) -> Pool<'_> {
        if self.get::<Value>("secret buildkite-credentials").await.is_none() {
            self.store_buildkite_token().await;
        }
        let (mut pool, mut spec) = (Pool::new(self, name), serde_saphyr::from_str::<Value>(spec).unwrap());
        (pool.has_queue, spec["buildkite"]["queue"]) = (true, pool.queue_name().into());
        self.try_pool(name, &spec.to_string()).await.unwrap();
        pool
    }

    pub async fn store_buildkite_token(&self) {
        let token: String = self.order(Order::Buildkite(BuildkiteOrder::NewToken { account: self.account() })).await;
        self.store("buildkite-credentials", &json!({"buildkite-agent-token": token})).await;
    }

    /// A pool called `build`, once all of its runners are idle.
    pub async fn warm_pool(&self, spec: &str) -> Pool<'_> {
        let pool = self.pool("build", spec).await;
        pool.settled().await;
        pool
    }

    /// A directory that goes with the scenario.
    pub fn scratch(&self) -> PathBuf {
        let directory = std::env::temp_dir().join(format!("paddock-{}", self.namespace));
        std::fs::create_dir_all(&directory).map(|()| directory).unwrap()
    }

    /// The controller's writes in this namespace, as the API server's audit log has them.
    pub fn writes(&self) -> Vec<String> {
        let log = std::fs::read_to_string(testbed::cluster_directory().join("log/audit")).unwrap();
        let entries = log
            .lines()
            .filter(|line| {
                line.contains(&self.namespace) && line.contains("system:serviceaccount:paddock-system:paddock")
            })
            .filter_map(|line| serde_json::from_str::<Value>(line).ok());
        entries.map(|entry| format!("{} {}", entry["verb"], entry["requestURI"])).collect()
    }
}

/// A client for the cluster that the calling thread has reserved.
async fn client() -> kube::Client {
    testbed::kubernetes().await.unwrap()
}

/// A port that is free here and on the node. It is below those that either kernel hands out to connections.
pub fn free_port() -> u16 {
    static NEXT: AtomicU16 = AtomicU16::new(20_000);
    let ports = std::iter::repeat_with(|| NEXT.fetch_add(1, Relaxed));
    ports.take(1000).find(|port| std::net::TcpListener::bind(("127.0.0.1", *port)).is_ok()).unwrap()
}

/// Reports how long something took. It is never asserted: that would make the test a flaky one.
pub fn measured(what: &str, since: Instant) {
    report(what, &format!("{:.1} s", since.elapsed().as_secs_f64()));
}

pub fn report(what: &str, figure: &str) {
    say(&format!("measured: {what}: {figure}"));
}

/// Writes a whole line at once, so that the lines of different scenarios do not mix.
fn say(line: &str) {
    std::io::stderr().write_all(format!("{line}\n").as_bytes()).unwrap();
}

/// A number from the environment, for running a scenario longer than `make test` does.
pub fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.parse().unwrap())
}
