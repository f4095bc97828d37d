//! The rollouts and drains that go on during a replay.

use std::{
    process::Stdio,
    sync::atomic::{AtomicU32, Ordering::Relaxed},
    time::Duration,
};

use anyhow::ensure;
use k8s_openapi::api::core::v1::Node;
use kube::{Api, Client, ResourceExt};
use tokio::{process::Command, time::sleep};

#[derive(Clone, Default, clap::Args)]
#[command(next_help_heading = "Disruptions")]
pub struct Disruptions {
    /// Begin a rollout this often, such as 30s
    #[arg(long = "rollouts", value_name = "DURATION", value_parser = interval)]
    pub between_rollouts: Option<Duration>,
    /// The shell command of a rollout, such as an edit of the runners' template. $ROUND counts them [default: restart the
    /// Deployments of the controller's namespace]
    #[arg(long, value_name = "COMMAND", requires = "between_rollouts")]
    pub rollout_command: Option<String>,
    /// Drain the next node this often, for as long. The only node is not cordoned, and only the namespace's pods are evicted from it
    #[arg(long = "drains", value_name = "DURATION", value_parser = interval)]
    pub between_drains: Option<Duration>,
}

/// How many disruptions have been begun.
#[derive(Default)]
pub struct Begun {
    pub rollouts: AtomicU32,
    pub drains: AtomicU32,
}

fn interval(text: &str) -> Result<Duration, &'static str> {
    humantime::parse_duration(text).ok().filter(|time| time.as_secs() > 0).ok_or("write it like 30s, and at least 1s")
}

impl Disruptions {
    /// Returns only if a rollout fails.
    pub async fn inflict(
        &self,
        client: &Client,
        namespace: &str,
        controller_namespace: &str,
        begun: &Begun,
    ) -> anyhow::Result<()> {
        let rollouts = async {
            let Some(pause) = self.between_rollouts else { return std::future::pending().await };
            let restart = "kubectl --namespace \"$CONTROLLER_NAMESPACE\" rollout restart deployment";
            for round in 1_u64.. {
                sleep(pause).await;
                begun.rollouts.fetch_add(1, Relaxed);
                let mut command = shell(self.rollout_command.as_deref().unwrap_or(restart));
                let output = command
                    .env("ROUND", round.to_string())
                    .env("CONTROLLER_NAMESPACE", controller_namespace)
                    .output()
                    .await?;
                ensure!(
                    output.status.success(),
                    "the rollout has failed: {}",
                    String::from_utf8_lossy(&output.stderr).trim()
                );
            }
            Ok(())
        };
        let drains = async {
            let Some(pause) = self.between_drains else { return std::future::pending().await };
            let nodes = Api::<Node>::all(client.clone()).list_metadata(&Default::default()).await?.items;
            let evict = r#"for pod in $(kubectl -n "$NAMESPACE" get pods -o name); do
                echo "{\"apiVersion\": \"policy/v1\", \"kind\": \"Eviction\", \"metadata\": {\"name\": \"${pod#pod/}\"}}" |
                  kubectl create --raw "/api/v1/namespaces/$NAMESPACE/pods/${pod#pod/}/eviction" -f -
                done"#;
            let drain = r#"kubectl drain "$NODE" --ignore-daemonsets --delete-emptydir-data --force --timeout "${SECONDS_TO_DRAIN}s"
                kubectl uncordon "$NODE""#;
            for node in nodes.iter().cycle() {
                sleep(pause).await;
                begun.drains.fetch_add(1, Relaxed);
                let mut command = shell(if nodes.len() == 1 { evict } else { drain });
                command.envs([
                    ("NAMESPACE", namespace),
                    ("NODE", &node.name_any()),
                    ("SECONDS_TO_DRAIN", &pause.as_secs().to_string()),
                ]);
                // An operator may refuse an eviction, so a failure is no fault.
                command.stderr(Stdio::null()).status().await?;
            }
            Ok(())
        };
        tokio::try_join!(rollouts, drains).map(drop)
    }
}

/// A command that is under way when the replay ends goes on, so that no node stays cordoned.
fn shell(script: &str) -> Command {
    let (mut command, tools) = (Command::new("sh"), crate::cache().join("tools/bin"));
    let path = format!("{}:{}", std::env::var("PATH").unwrap_or_default(), tools.display());
    command.args(["-c", script]).env("PATH", path).env("KUBECONFIG", crate::cluster_directory().join("kubeconfig"));
    command.stdin(Stdio::null()).stdout(Stdio::null());
    command
}
