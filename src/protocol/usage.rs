//! What a job has used. A job can forge all of it, because it is measured in the job's own pod.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Usage {
    pub cpu_millis: u64,
    /// How long a CPU limit kept the job's processes from running.
    pub throttled_millis: u64,
    /// This leaves out cached files, which the kernel gives up before it kills a process.
    pub peak_memory_bytes: u64,
    /// This covers the work directory and Docker's data.
    pub peak_disk_bytes: u64,
}

impl Usage {
    pub fn cpu_seconds(&self) -> f64 {
        self.cpu_millis as f64 / 1000.0
    }

    pub fn throttled_seconds(&self) -> f64 {
        self.throttled_millis as f64 / 1000.0
    }
}

/// Writes an amount in the unit that Kubernetes' limits have, rounded up to a whole `Mi`.
pub fn mebibytes(bytes: u64) -> String {
    format!("{}Mi", bytes.div_ceil(1 << 20))
}
