//! Tasks in a second real cluster.

use std::path::PathBuf;

use tokio::{
    net::{TcpStream, UnixListener},
    task::{JoinHandle, JoinSet},
};

use crate::{support::*, tasks::FOR_EVER};

const TESTBED: &str = env!("CARGO_BIN_EXE_testbed");

/// Stopped when dropped.
struct Neighbour(PathBuf);

impl Neighbour {
    async fn start(s: &Scenario) -> Self {
        let neighbour = Self(s.scratch());
        program("tests/testbed/scripts/neighbour", &[TESTBED, neighbour.0.to_str().unwrap()], "")
            .await
            .into_result()
            .unwrap();
        neighbour
    }

    fn kubeconfig(&self) -> Value {
        serde_json::from_slice(&std::fs::read(self.0.join("cluster/kubeconfig")).unwrap()).unwrap()
    }

    async fn kubectl(&self, command: &str) -> String {
        let command = format!("--kubeconfig {} {command}", self.0.join("cluster/kubeconfig").display());
        kubectl("default", &words(&command), "").await.unwrap()
    }

    /// Lets the first cluster's pods reach its API server, until the task is aborted.
    fn connect(&self) -> JoinHandle<()> {
        let address = self.kubeconfig()["clusters"][0]["cluster"]["server"].as_str().unwrap().replace("https://", "");
        std::fs::remove_file(testbed::neighbour_socket()).unwrap_or_default();
        let listener = UnixListener::bind(testbed::neighbour_socket()).unwrap();
        tokio::spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((mut inside, _)) = listener.accept().await {
                let mut outside = TcpStream::connect(&address).await.unwrap();
                connections.spawn(async move { tokio::io::copy_bidirectional(&mut inside, &mut outside).await });
            }
        })
    }
}

impl Drop for Neighbour {
    fn drop(&mut self) {
        std::process::Command::new(TESTBED)
            .arg("down")
            .env("PADDOCK_CACHE", &self.0)
            .env_remove("TESTBED")
            .status()
            .unwrap();
    }
}

#[test]
fn a_task_runs_in_another_cluster_and_only_its_own_job_is_deleted_there() {
    scenario_alone("remote", async |s| {
        let (neighbour, _) = tokio::join!(
            Neighbour::start(s),
            controllers::kubectl("set env deployment/paddock PADDOCK_DEREGISTER_TIMEOUT=15s")
        );
        neighbour.kubectl("create namespace paddock-remote").await;
        neighbour.kubectl("create serviceaccount paddock-tasks -n paddock-remote").await;
        neighbour.kubectl("apply -f config/remote/rbac.yaml").await;
        neighbour.kubectl("create job taken --image=testbed.invalid/runner:1 -- true").await;
        let mut kubeconfig = neighbour.kubeconfig();
        kubeconfig["clusters"][0]["cluster"]["server"] =
            format!("https://{}:{}", testbed::NODE_IP, testbed::NEIGHBOUR_PORT).into();
        kubeconfig["users"][0]["user"]["token"] =
            neighbour.kubectl("create token paddock-tasks -n paddock-remote").await.trim().into();
        controllers::store("Secret", "neighbour", json!({"kubeconfig": kubeconfig.to_string()})).await;
        controllers::steady().await;
        let outsider = "{apiVersion: paddock.dev/v1alpha1, kind: RunnerTask, metadata: {name: a}, spec: {cluster: neighbour, command: [a]}}";
        assert!(
            kubectl("default", &words("create -f -"), &format!("---\n{outsider}"))
                .await
                .unwrap_err()
                .contains("not among the policy's clusters")
        );

        let there = s.task("there", "cluster: neighbour, command: [sh, -c, 'exit 5']").await;
        there.reaches("Pending", "ClusterUnreachable").await;
        s.task("here", "command: ['true']").await.reaches("Succeeded", "Completed").await;
        let connection = neighbour.connect();
        there.reaches("Failed", "exited with code 5").await;
        assert_eq!(s.kubectl("get jobs -o name").await, "job.batch/here\n");

        s.task("taken", "cluster: neighbour, command: ['true']").await.reaches("Error", "NameConflict").await;
        s.task("nightly", "cluster: neighbour, command: ['true'], schedule: '@yearly'")
            .await
            .reaches("Pending", "Scheduled")
            .await;
        for name in ["long", "stranded"] {
            s.task(name, &format!("cluster: neighbour, command: {FOR_EVER}")).await.reaches("Running", "Running").await;
        }
        s.kubectl("delete runnertasks there taken nightly long").await;
        assert_eq!(
            words(&neighbour.kubectl("get jobs,cronjobs -o name").await),
            ["job.batch/stranded", "job.batch/taken"]
        );

        connection.abort();
        s.kubectl("delete runnertask stranded").await;
        assert!(s.kubectl("get events --field-selector reason=JobsRemain").await.contains("by hand"));
    });
}
