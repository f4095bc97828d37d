//! Readings from outside the controller: the kernel's, the API server's audit log, and the simulated node's.

use std::{collections::BTreeMap, fs, net::IpAddr, path::PathBuf, time::Duration};

use chrono::{DateTime, Utc};
use k8s_openapi::api::core::v1::Pod;
use kube::{Api, api::ListParams};
use serde::{Deserialize, Serialize};
use testbed::replay::{all_processes, usage};

use crate::support::{Scenario, controllers::SELECTOR};

/// The replicas' processes, on the simulated node.
pub struct Controllers(Vec<u32>);

impl Controllers {
    pub async fn find(s: &Scenario) -> Self {
        let replicas = ListParams::default().labels(SELECTOR);
        let pods = Api::<Pod>::namespaced(s.client.clone(), "paddock-system").list(&replicas).await.unwrap();
        let pid =
            |pod: Pod| pod.status?.container_statuses?.pop()?.container_id?.strip_prefix("process://")?.parse().ok();
        let pids: Vec<u32> = pods.into_iter().filter_map(pid).collect();
        assert_eq!(pids.len(), 2, "this part needs two replicas on the simulated node");
        Self(pids)
    }

    pub fn addresses(&self) -> Vec<IpAddr> {
        let address =
            |all: String| all.split('\0').find_map(|it| it.strip_prefix("PADDOCK_LISTEN_ADDRESS=")?.parse().ok());
        self.read("environ").map(|variables| address(variables).unwrap()).collect()
    }

    /// Of both together.
    pub fn cpu(&self) -> Duration {
        self.0.iter().map(|pid| usage(*pid).unwrap().0).sum()
    }

    /// Of the larger, without its code: the kernel may drop that at any time, which would hide a leak.
    pub fn data_mib(&self) -> f64 {
        self.read("status").map(|status| mib(&status, "RssAnon") + mib(&status, "VmSwap")).fold(0.0, f64::max)
    }

    /// Of the larger.
    pub fn peak_rss_mib(&self) -> f64 {
        self.read("status").map(|status| mib(&status, "VmHWM")).fold(0.0, f64::max)
    }

    fn read(&self, file: &str) -> impl Iterator<Item = String> {
        self.0.iter().map(move |pid| fs::read_to_string(format!("/proc/{pid}/{file}")).unwrap())
    }
}

/// The CPU seconds of the cluster's processes so far, by program. All of them run in its directory.
pub fn cpu_by_program() -> BTreeMap<String, f64> {
    let of_cluster = |pid: u32| {
        fs::read_link(format!("/proc/{pid}/cwd")).ok().filter(|it| it.starts_with(testbed::cluster_directory()))?;
        Some((fs::read_to_string(format!("/proc/{pid}/comm")).ok()?.trim().to_owned(), usage(pid)?.0))
    };
    all_processes().filter_map(of_cluster).fold(BTreeMap::new(), |mut sums, (program, cpu)| {
        *sums.entry(program).or_default() += cpu.as_secs_f64();
        sums
    })
}

/// A field of `/proc/PID/status`.
pub fn mib(status: &str, field: &str) -> f64 {
    let line = status.lines().find(|line| line.starts_with(field)).unwrap();
    line.split_whitespace().nth(1).unwrap().parse::<f64>().unwrap() / 1024.0
}

/// One of the cluster's logs, from where it ended when this was made.
pub struct Tail(PathBuf, usize);

impl Tail {
    pub fn of(log: &str) -> Self {
        let path = testbed::cluster_directory().join("log").join(log);
        let whole_lines = fs::read_to_string(&path).unwrap().rfind('\n').map_or(0, |end| end + 1);
        Self(path, whole_lines)
    }

    pub fn lines(&self) -> Vec<String> {
        let text = fs::read_to_string(&self.0).unwrap();
        text[self.1..].split_inclusive('\n').filter_map(|line| line.strip_suffix('\n')).map(String::from).collect()
    }
}

/// One of the controller's creates, updates, patches and deletes, as the audit log has it.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Audited {
    verb: String,
    object_ref: Object,
    response_status: Outcome,
    request_received_timestamp: DateTime<Utc>,
    stage_timestamp: DateTime<Utc>,
}

#[derive(Deserialize)]
struct Object {
    resource: String,
    subresource: Option<String>,
}

#[derive(Deserialize)]
struct Outcome {
    code: u16,
}

impl Audited {
    fn all(log: &Tail) -> impl Iterator<Item = Self> {
        log.lines().into_iter().map(|line| serde_json::from_str(&line).unwrap())
    }

    fn kind(&self) -> String {
        let part = self.object_ref.subresource.as_ref().map(|part| format!("/{part}")).unwrap_or_default();
        let fate = if self.response_status.code < 400 { "" } else { ", refused" };
        format!("{} {}{part}{fate}", self.verb, self.object_ref.resource)
    }
}

/// The milliseconds that the API server itself spent on each write of a pod's status.
pub fn time_in_api_server(log: &Tail) -> Vec<f64> {
    let writes = Audited::all(log).filter(|write| write.kind() == "patch pods/status");
    writes.map(|write| (write.stage_timestamp - write.request_received_timestamp).as_seconds_f64() * 1000.0).collect()
}

/// How many there were of each kind, taken or refused.
#[derive(Serialize, Deserialize)]
pub struct Writes(pub BTreeMap<String, usize>);

impl Writes {
    /// Without the Lease's, which go by time alone.
    pub fn in_audit_log(log: &Tail) -> Self {
        Self(tally(Audited::all(log).filter(|write| write.object_ref.resource != "leases").map(|write| write.kind())))
    }

    /// A TokenReview is a question in the form of a create, and stores nothing.
    pub fn per_job(&self, jobs: usize) -> f64 {
        let stored = self.0.iter().filter(|(kind, _)| !kind.ends_with("tokenreviews")).map(|(_, count)| count);
        stored.sum::<usize>() as f64 / jobs as f64
    }
}

pub fn tally(kinds: impl Iterator<Item = String>) -> BTreeMap<String, usize> {
    kinds.fold(BTreeMap::new(), |mut counts, kind| {
        *counts.entry(kind).or_default() += 1;
        counts
    })
}

pub fn percentile(values: &[f64], percent: usize) -> f64 {
    testbed::replay::percentile(values, percent).unwrap()
}
