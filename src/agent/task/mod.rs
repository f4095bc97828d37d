//! What the agent does in the pod of a RunnerTask.

pub mod clone;
pub mod step;

/// One of the files of a task's Secret, if it is mounted.
fn mounted<T: serde::de::DeserializeOwned>((directory, file): (&str, &str)) -> Option<T> {
    serde_json::from_slice(&std::fs::read(std::path::Path::new(directory).join(file)).ok()?).ok()
}
