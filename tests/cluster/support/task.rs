//! A task, and what its owner sees of it.

use super::{Scenario, Value, eventually, json, words};

pub struct Task<'a> {
    scenario: &'a Scenario,
    name: String,
}

impl Scenario {
    /// `spec` is YAML, without its braces.
    pub async fn try_task(&self, name: &str, spec: &str) -> Result<Task<'_>, String> {
        let spec: Value = serde_saphyr::from_str(&format!("{{{spec}}}")).unwrap();
        let task = json!({"apiVersion": "paddock.dev/v1alpha1", "kind": "RunnerTask", "metadata": {"name": name}, "spec": spec});
        self.try_kubectl(&words("apply -f -"), &task.to_string())
            .await
            .map(|_| Task { scenario: self, name: name.into() })
    }

    pub async fn task(&self, name: &str, spec: &str) -> Task<'_> {
        self.try_task(name, spec).await.unwrap()
    }
}

impl Task<'_> {
    /// Returns the status.
    pub async fn until(&self, what: &str, test: impl Fn(&Value) -> bool) -> Value {
        let url =
            format!("/apis/paddock.dev/v1alpha1/namespaces/{}/runnertasks/{}", self.scenario.namespace, self.name);
        let look = async || {
            let task: Value =
                self.scenario.client.request(http::Request::get(&url).body(Vec::new()).unwrap()).await.unwrap();
            let is_current = task["status"]["observedGeneration"] == task["metadata"]["generation"];
            if is_current && test(&task["status"]) {
                Ok(task["status"].clone())
            } else {
                Err(task["status"].to_string())
            }
        };
        eventually(&format!("task {} {what}", self.name), look).await
    }

    /// Waits for `phase`, and for `words` in a condition.
    pub async fn reaches(&self, phase: &str, words: &str) -> Value {
        self.until(&format!("is {phase} with {words:?}"), |status| {
            status["phase"] == phase && status["conditions"].to_string().contains(words)
        })
        .await
    }

    pub async fn log(&self) -> String {
        self.scenario
            .kubectl(&format!("logs -l paddock.dev/task={} --all-containers --tail=-1 --ignore-errors", self.name))
            .await
    }

    /// The names of its Jobs that are running.
    pub async fn running(&self) -> Vec<String> {
        let jobs: Value =
            self.scenario.get(&format!("jobs -l paddock.dev/task={}", self.name)).await.unwrap_or_default();
        let active = jobs["items"].as_array().into_iter().flatten().filter(|job| job["status"]["active"] == 1);
        active.map(|job| job["metadata"]["name"].as_str().unwrap().into()).collect()
    }
}
