//! The least that any operator could do: one bare pod for each job, made at the instant that the job is queued.

use k8s_openapi::api::core::v1::Pod;
use kube::{Api, api::ListParams};
use serde_json::json;

use crate::control::{Control, Order};

const LABEL: &str = "testbed.invalid/floor";

pub struct Floor {
    pods: Api<Pod>,
    pub runs_on: String,
    /// Each job's configuration is ready before the replay begins.
    configurations: Vec<String>,
}

impl Floor {
    pub async fn prepare(pods: Api<Pod>, jobs: usize, github: &Control) -> anyhow::Result<Self> {
        let (runs_on, mut configurations) = (format!("floor-{:08x}", fastrand::u32(..)), Vec::new());
        for number in 0..jobs {
            configurations.push(
                github
                    .order(&Order::JitConfig { name: format!("{runs_on}-{number}"), labels: vec![runs_on.clone()] })
                    .await?,
            );
        }
        Ok(Self { pods, runs_on, configurations })
    }

    /// The pod starts as ARC starts GitHub's image. Its requests give it the same share of the node's CPUs as a pool's.
    pub async fn create_pod(&self, number: usize) -> anyhow::Result<()> {
        let runner = json!({
            "name": "runner", "image": "testbed.invalid/runner:1", "command": ["/home/runner/run.sh"],
            "env": [{"name": "ACTIONS_RUNNER_INPUT_JITCONFIG", "value": self.configurations[number]}],
            "resources": {"requests": {"cpu": "500m", "memory": "1Gi"}},
        });
        let pod = json!({
            "metadata": {"name": format!("{}-{number}", self.runs_on), "labels": {LABEL: self.runs_on}},
            "spec": {"restartPolicy": "Never", "automountServiceAccountToken": false, "containers": [runner]},
        });
        Ok(self.pods.create(&Default::default(), &serde_json::from_value(pod)?).await.map(drop)?)
    }

    pub async fn remove(self) -> kube::Result<()> {
        let ours = ListParams::default().labels(&format!("{LABEL}={}", self.runs_on));
        self.pods.delete_collection(&Default::default(), &ours).await.map(drop)
    }
}
