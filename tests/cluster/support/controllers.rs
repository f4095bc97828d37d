//! What can be done to Paddock's own installation. Only `scenario_alone` may change it.

use super::{Scenario, Value, eventually, json, words};

/// Selects the controller's pods, and not the store's.
pub const SELECTOR: &str = "app.kubernetes.io/name=paddock";

/// Runs a kubectl command, such as `get pods`, on the controller's pods.
pub async fn on_replicas(command: &str) -> String {
    kubectl(&format!("{command} -l {SELECTOR}")).await
}

pub async fn kubectl(command: &str) -> String {
    super::kubectl("paddock-system", &words(command), "")
        .await
        .unwrap_or_else(|error| panic!("kubectl {command}: {error}"))
}

pub async fn log() -> Result<String, String> {
    super::kubectl("paddock-system", &words("logs -l app.kubernetes.io/name=paddock --tail=-1"), "").await
}

/// The replicas that are ready and are not terminating.
pub async fn replicas() -> Vec<String> {
    let pods: Value = serde_json::from_str(&on_replicas("get pods -o json").await).unwrap();
    let serving = |pod: &&Value| {
        pod["metadata"]["deletionTimestamp"].is_null() && pod["status"]["containerStatuses"][0]["ready"] == true
    };
    pods["items"]
        .as_array()
        .unwrap()
        .iter()
        .filter(serving)
        .map(|pod| pod["metadata"]["name"].as_str().unwrap().into())
        .collect()
}

pub async fn leader() -> String {
    let holder = kubectl("get lease paddock -o jsonpath={.spec.holderIdentity}").await;
    holder.split('_').next().unwrap().into()
}

/// Waits until two current replicas serve, one of them leads, and the webhook answers.
pub async fn steady() {
    kubectl("rollout status deployment/paddock").await;
    let look = async || {
        let (replicas, leader) = (replicas().await, leader().await);
        // A terminating replica answers for a few seconds more.
        let pods = on_replicas("get pods -o name").await.lines().count();
        if pods != 2 || replicas.len() != 2 || !replicas.contains(&leader) {
            return Err(format!("{replicas:?}, led by {leader}"));
        }
        super::kubectl("default", &words("apply --dry-run=server -f config/samples/minimal.yaml"), "").await
    };
    eventually("the controller is steady", look).await;
}

pub async fn stop() {
    kubectl("scale deployment paddock --replicas=0").await;
    eventually("no replica is left", async || {
        Some(on_replicas("get pods -o name").await).filter(String::is_empty).ok_or("pods".into())
    })
    .await;
}

pub async fn set_policy(text: &str) {
    let patch = json!({"data": {"policy.yaml": text}}).to_string();
    super::kubectl("paddock-system", &["patch", "configmap", "paddock-policy", "--patch", &patch], "").await.unwrap();
}

/// Sets the policy, and waits until each replica has read it.
pub async fn enforce(policy: &str) {
    let loads = async || {
        let mut counts = Vec::new();
        for pod in replicas().await {
            counts.push(kubectl(&format!("logs {pod}")).await.matches("the policy is loaded").count());
        }
        counts
    };
    let before = loads().await;
    set_policy(policy).await;
    let loaded = async || Some(loads().await).filter(|now| now.iter().zip(&before).all(|(now, before)| now > before));
    eventually("the policy is loaded", async || loaded().await.ok_or(String::new())).await;
}

/// Creates a Secret or a ConfigMap beside the controller.
pub async fn store(kind: &str, name: &str, values: Value) {
    let field = if kind == "Secret" { "stringData" } else { "data" };
    let object = json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": name}, field: values});
    super::kubectl("paddock-system", &words("create -f -"), &object.to_string()).await.unwrap();
}

/// Installs the last release in the checkout's place, until [`restore`].
pub async fn install_release() {
    kubectl("delete -f config/base/records-api.yaml").await;
    kubectl(&format!("apply --kustomize {}", testbed::cache().join("release").display())).await;
    steady().await;
}

/// Puts back all that `make up` installed.
pub async fn restore() {
    kubectl("delete secret/acme-app secret/neighbour secret/registry secret/paddock-proxy secret/postgres configmap/paddock-trust --ignore-not-found")
        .await;
    kubectl(&format!("apply --kustomize .testbed{}", testbed::suffix())).await;
    let flags = "PADDOCK_DEREGISTER_TIMEOUT- PADDOCK_NAMESPACES- PADDOCK_AGENT_IMAGE- PADDOCK_AGENT_PULL_SECRET- PADDOCK_STORE_POSTGRES_SECRET-";
    kubectl(&format!("set env deployment/paddock {flags}")).await;
    release_volume().await;
    steady().await;
}

/// Lets a new claim have the store's volume, if the last one was deleted with Paddock's namespace.
pub async fn release_volume() {
    if kubectl("get pv store --ignore-not-found -o jsonpath={.status.phase}").await == "Released" {
        kubectl(r#"patch pv store -p {"spec":{"claimRef":{"uid":null,"resourceVersion":null}}}"#).await;
    }
}

/// The value of one series, summed over the replicas.
pub async fn metric(series: &str) -> u64 {
    let mut sum = 0;
    for pod in replicas().await {
        let text = kubectl(&format!("get --raw /api/v1/namespaces/paddock-system/pods/{pod}:8080/proxy/metrics")).await;
        sum += text.lines().find_map(|line| line.strip_prefix(series)?.trim().parse::<u64>().ok()).unwrap_or(0);
    }
    sum
}

/// A pod that sees the node's processes. Deleting a pod, even by force, sends SIGTERM first, and
/// that is a clean shutdown.
pub struct HostPod<'a>(&'a Scenario, String);

impl<'a> HostPod<'a> {
    pub fn spec() -> Value {
        let container = json!({"name": "sh", "image": "testbed.invalid/busybox:1", "command": ["sleep", "86400"],
            "securityContext": {"privileged": true}, "resources": {"requests": {"cpu": "1"}}});
        json!({"hostPID": true, "terminationGracePeriodSeconds": 0, "containers": [container]})
    }

    pub fn named(scenario: &'a Scenario, pod: &str) -> Self {
        Self(scenario, pod.into())
    }

    pub async fn start(scenario: &'a Scenario) -> Self {
        scenario.run_pod("host-pod", Self::spec()).await;
        Self::named(scenario, "host-pod")
    }

    /// Runs a script with one argument, and returns its output.
    pub async fn run(&self, script: &str, argument: &str) -> String {
        self.0.try_kubectl(&["exec", &self.1, "--", "sh", "-c", script, "sh", argument], "").await.unwrap()
    }

    /// Sends a signal, such as `KILL`, to every process of one container of a pod in the scenario's namespace.
    pub async fn signal(&self, pod: &str, container: &str, signal: &str) {
        let uid = self.0.kubectl(&format!("get pod {pod} -o jsonpath={{.metadata.uid}}")).await;
        // A process may end before the signal reaches it.
        let find = format!("grep -ls $1/containers/{container}/ /proc/[0-9]*/mountinfo | cut -d/ -f3");
        self.run(&format!("kill -{signal} $({find}) || true"), &uid).await;
    }

    /// The most memory that any replica has had, in MiB.
    pub async fn peak_memory(&self) -> u64 {
        let script = "for pid in $(pidof paddock); do ! grep -q controller /proc/$pid/cmdline || awk '/VmHWM/ {print $2}' /proc/$pid/status; done";
        let said = self.run(script, "").await;
        said.lines().map(|kib| kib.parse::<u64>().unwrap() / 1024).max().unwrap()
    }

    /// Sends SIGKILL to the store if it is running, then deletes its pod to spare it the kubelet's backoff.
    pub async fn kill_store(&self) {
        self.run("for pid in $(pidof paddock); do ! grep -q store /proc/$pid/cmdline || kill -9 $pid; done", "").await;
        kubectl("delete pods --wait=false -l app.kubernetes.io/name=paddock-store").await;
    }

    pub async fn fill_store_volume(&self) {
        let fill = "fallocate -l 20G /run/store/filler; cat /dev/zero >>/run/store/filler-end; true";
        self.run(r#"nsenter -t 1 -m -- /bin/sh -c "$1""#, fill).await;
    }

    pub async fn free_store_volume(&self) {
        self.run("rm -f /proc/1/root/run/store/filler*", "").await;
    }

    /// Sends SIGKILL to these replicas, then deletes their pods to spare them the kubelet's backoff.
    pub async fn kill(&self, replicas: &[String]) {
        let script = r#"for name; do for pid in $(pidof paddock); do
            if tr '\0' '\n' </proc/$pid/environ | grep -qx "PADDOCK_POD_NAME=$name"; then kill -9 $pid; echo killed; fi
        done; done"#;
        let names = replicas.iter().map(String::as_str);
        let arguments: Vec<&str> = ["exec", &self.1, "--", "sh", "-c", script, "sh"].into_iter().chain(names).collect();
        let said = self.0.try_kubectl(&arguments, "").await.unwrap();
        assert_eq!(said.matches("killed").count(), replicas.len(), "{said}");
        kubectl(&format!("delete pod --wait=false {}", replicas.join(" "))).await;
    }
}
