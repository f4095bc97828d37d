//! What the scenarios share: a namespace and a GitHub App for each, and waiting with a deadline.

pub mod admission;
pub mod arc;
pub mod cache;
mod changes;
pub mod controllers;
pub mod deliveries;
pub mod gateway;
mod pool;
pub mod registry;
mod scheduler;
pub mod slack;
mod task;
mod view;

use std::{
    io::Write,
    ops::RangeInclusive,
    panic::AssertUnwindSafe,
    path::{Path, PathBuf},
    process::Stdio,
    sync::atomic::{AtomicU16, Ordering::Relaxed},
    time::{Duration, Instant},
};

use futures::FutureExt;
use k8s_openapi::api::core::v1::{Namespace, Secret};
use kube::{Api, api::PostParams};
use serde::de::DeserializeOwned;
pub use serde_json::{Value, json};
use testbed::control::{AccountId, BuildkiteOrder, Control, Kind, NodeAction, State};
pub use testbed::control::{Conclusion, Credentials, Fault, Order, Presence, Request, ScaleSet, Status};
use tokio::{io::AsyncWriteExt, process::Command};

use self::{changes::Changes, scheduler::Sharing};
pub use self::{
    pool::{GATED, Pool},
    task::Task,
    view::{JobExt, PodExt, View},
};

/// Generous, because a loaded machine is no fault. Times that matter are measured and reported.
pub const DEADLINE: Duration = Duration::from_secs(120);
const POLL: RangeInclusive<Duration> = Duration::from_millis(200)..=Duration::from_secs(1);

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

    /// Runs the CLI in the scenario's namespace. Arguments are split at spaces.
    pub async fn paddock(&self, command: &str) -> Ran {
        program("paddock", &[vec!["-n", &self.namespace], words(command)].concat(), "").await
    }

    /// Waits until the CLI exits with `code` and prints `words`, and returns all that it has printed.
    pub async fn says(&self, command: &str, code: i32, words: &str) -> String {
        let look = async || match self.paddock(command).await {
            ran if ran.code == code && ran.out.contains(words) => Ok(ran.out),
            ran => Err(format!("{ran:?}")),
        };
        eventually(&format!("paddock {command} says {words:?}"), look).await
    }

    /// Waits until the `items` that the CLI prints as JSON pass `test`.
    pub async fn items(&self, command: &str, test: impl Fn(&[Value]) -> bool) -> Vec<Value> {
        let look = async || {
            let ran = self.paddock(&format!("{command} -o json")).await;
            let items = serde_json::from_str::<Value>(&ran.out).ok().and_then(|all| all["items"].as_array().cloned());
            items.filter(|items| test(items)).ok_or(format!("{}{}", ran.out, ran.err))
        };
        eventually(&format!("paddock {command} has what is expected"), look).await
    }

    /// Returns the flag that makes the CLI act as a user who has only the stock role `view` in the namespace.
    pub async fn viewer(&self) -> String {
        let user = format!("viewer-of-{}", self.namespace);
        self.kubectl(&format!("create rolebinding view --clusterrole=view --user={user}")).await;
        let mut config: Value =
            serde_json::from_slice(&std::fs::read(testbed::cluster_directory().join("kubeconfig")).unwrap()).unwrap();
        config["users"][0]["user"]["as"] = user.into();
        config["contexts"][0]["context"]["namespace"] = self.namespace.as_str().into();
        let file = self.scratch().join("kubeconfig");
        std::fs::write(&file, config.to_string()).unwrap();
        format!("--kubeconfig {}", file.display())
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

    /// The stacks that are registered with this scenario's token.
    pub async fn stacks(&self) -> Vec<String> {
        self.order::<State>(Order::State { label: Some(String::new()), account: Some(self.account()) }).await.stacks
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

    /// Scenarios that are about timing turn this off, and a job then takes 2 to 8 s to reach its runner.
    pub async fn dispatch_at_once(&self, at_once: bool) {
        self.order(Order::DispatchAtOnce { account: self.account(), at_once }).await
    }

    pub fn account(&self) -> AccountId {
        self.credentials.account
    }

    pub async fn order<T: DeserializeOwned>(&self, order: Order) -> T {
        self.github.order(&order).await.unwrap()
    }

    pub async fn act_on_node(&self, action: NodeAction, node: &str) {
        self.github.act_on_node(action, node).await.unwrap();
    }

    /// Makes GitHub misbehave towards this scenario alone, until [`Self::behave`].
    pub async fn misbehave(&self, fault: Fault) {
        self.order(Order::Misbehave { fault, account: Some(self.account()), lasting: None }).await
    }

    pub async fn misbehave_for(&self, fault: Fault, lasting: Duration) {
        self.order(Order::Misbehave { fault, account: Some(self.account()), lasting: Some(lasting) }).await
    }

    pub async fn behave(&self) {
        self.order(Order::Behave { account: Some(self.account()) }).await
    }

    /// The calls made with this scenario's App.
    pub async fn requests(&self) -> Vec<Request> {
        self.order::<State>(Order::State { label: Some(String::new()), account: Some(self.account()) }).await.requests
    }

    /// Waits for a call that passes `test`, and returns all the calls.
    pub async fn called(&self, what: &str, test: impl Fn(&Request) -> bool) -> Vec<Request> {
        let look = async || {
            let all = self.requests().await;
            if all.iter().any(&test) { Ok(all) } else { Err(format!("{all:#?}")) }
        };
        eventually(what, look).await
    }

    /// The calls, once the last that a new pool makes has come.
    pub async fn calls_at_rest(&self) -> Vec<Request> {
        self.called("the runner's version is looked up", |request| request.path.contains("/deprecations/")).await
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

pub fn checkout() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

/// Where `make up` has put the testbed's commands and its kustomization.
pub fn home() -> PathBuf {
    checkout().join(format!(".testbed{}", testbed::suffix()))
}

/// A port that is free here and on the node. It is below those that either kernel hands out to connections.
pub fn free_port() -> u16 {
    static NEXT: AtomicU16 = AtomicU16::new(20_000);
    let ports = std::iter::repeat_with(|| NEXT.fetch_add(1, Relaxed));
    ports.take(1000).find(|port| std::net::TcpListener::bind(("127.0.0.1", *port)).is_ok()).unwrap()
}

pub fn words(command: &str) -> Vec<&str> {
    command.split_whitespace().collect()
}

/// Gives standard output, then standard error, which is where warnings go.
pub async fn kubectl(namespace: &str, arguments: &[&str], input: &str) -> Result<String, String> {
    program("kubectl", &[&["--namespace", namespace], arguments].concat(), input).await.into_result()
}

#[derive(Debug)]
pub struct Ran {
    pub code: i32,
    pub out: String,
    pub err: String,
}

impl Ran {
    pub fn into_result(self) -> Result<String, String> {
        if self.code == 0 { Ok(self.out + &self.err) } else { Err(self.out + &self.err) }
    }
}

/// Runs a program with `.testbed/bin` first in `PATH`.
pub async fn program(name: &str, arguments: &[&str], input: &str) -> Ran {
    let mut command = Command::new(name);
    command.env("PATH", format!("{}:{}", home().join("bin").display(), std::env::var("PATH").unwrap()));
    command.env("TESTBED", testbed::TESTBED.with_borrow(String::clone));
    command.args(arguments).current_dir(checkout()).kill_on_drop(true);
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    // It may end without reading.
    let _ = child.stdin.take().unwrap().write_all(input.as_bytes()).await;
    let Ok(Ok(output)) = tokio::time::timeout(DEADLINE, child.wait_with_output()).await else {
        return Ran { code: -1, out: String::new(), err: format!("{name} did not end") };
    };
    let [out, err] = [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    Ran { code: output.status.code().unwrap_or(-1), out, err }
}

/// Repeats `look` until it gives `Ok`. Its last `Err` explains a missed deadline.
pub async fn eventually<T>(what: &str, mut look: impl AsyncFnMut() -> Result<T, String>) -> T {
    let deadline = Instant::now() + deadline();
    loop {
        let began = Instant::now();
        match look().await {
            Ok(found) => return found,
            Err(seen) => assert!(Instant::now() < deadline, "gave up waiting until {what}; last saw:\n{seen}"),
        }
        // A look that runs kubectl is costly, and repeating it at once would slow what it waits for.
        tokio::time::sleep((began.elapsed() * 4).clamp(*POLL.start(), *POLL.end())).await;
    }
}

/// `SCENARIO_DEADLINE` shortens the wait, in seconds, when a scenario is expected to fail.
fn deadline() -> Duration {
    std::env::var("SCENARIO_DEADLINE").map_or(DEADLINE, |seconds| Duration::from_secs(seconds.parse().unwrap()))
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
