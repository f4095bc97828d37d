//! A scenario's use of the `paddock` command.

use super::{Ran, Scenario, Value, eventually, program, words};

impl Scenario {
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
}
