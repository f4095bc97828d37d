//! Objects that the unit tests of several crates start from.

#![allow(dead_code, reason = "each crate uses some of these")]

use paddock_api::{RunnerPool, task::RunnerTask};

/// The pool `ci/build`, with this spec.
pub fn pool_from_yaml(spec: &str) -> RunnerPool {
    let mut pool = RunnerPool::new("build", serde_saphyr::from_str(spec).unwrap());
    pool.metadata.namespace = Some("ci".into());
    pool.metadata.uid = Some("pool-uid".into());
    pool.metadata.generation = Some(1);
    pool
}

/// The task `ci/chore`, with these fields in its spec.
pub fn task_from_yaml(fields: &str) -> RunnerTask {
    let mut task = RunnerTask::new("chore", serde_saphyr::from_str(&format!("{{{fields}}}")).unwrap());
    (task.metadata.namespace, task.metadata.uid) = (Some("ci".into()), Some("task-uid".into()));
    task
}

/// The record of a failed job, as the release at cb1be19 stored it.
pub fn finished_job<T: serde::de::DeserializeOwned>() -> T {
    let json = r#"{
        "id": "uid", "namespace": "ci", "pool": "build", "pod": "build-abc", "node": "node1", "result": "failure",
        "job": {"name": "test", "run": {
            "repository": "acme/app", "workflow": "CI", "id": 7, "attempt": 1, "actor": "octocat", "gitRef": "refs/heads/main"
        }},
        "runUrl": "https://github.com/acme/app/actions/runs/7",
        "startedAt": "2026-01-01T10:00:00Z", "finishedAt": "2026-01-01T10:01:30Z"
    }"#;
    serde_json::from_str(json).unwrap()
}
