//! Measures an operator from outside: its pods through the API server, its processes through `/proc`, and its writes
//! through the audit log.

use std::{
    collections::{HashMap, HashSet},
    fs::{self, File},
    io::{BufRead, BufReader, Seek, SeekFrom},
    time::Duration,
};

use chrono::{DateTime, Utc};
use futures::StreamExt;
use k8s_openapi::api::core::v1::Pod;
use kube::{
    Api, ResourceExt,
    runtime::{WatchStreamExt, watcher},
};
use parking_lot::Mutex;
use serde_json::Value;
use tokio::time::{Instant, sleep};

const BETWEEN_SAMPLES: Duration = Duration::from_millis(500);
/// Linux gives CPU time in these units on every architecture.
const TICK: Duration = Duration::from_millis(10);

pub type PodStarts = HashMap<String, (DateTime<Utc>, Option<DateTime<Utc>>)>;

/// The pods of one namespace that have not ended.
#[derive(Default)]
pub struct Pods {
    /// By UID: since when each counts, and the ids of its containers.
    living: HashMap<String, (Instant, Vec<String>)>,
    of_the_ended: Duration,
    /// By name: when each pod was first seen, and when it first had a node.
    pub starts: PodStarts,
}

impl Pods {
    pub async fn follow(pods: &Mutex<Self>, api: Api<Pod>) {
        let mut events = watcher(api, watcher::Config::default()).default_backoff().boxed();
        while let Some(event) = events.next().await {
            match event {
                Ok(watcher::Event::Apply(pod) | watcher::Event::InitApply(pod)) => pods.lock().note(&pod, false),
                Ok(watcher::Event::Delete(pod)) => pods.lock().note(&pod, true),
                _ => {}
            }
        }
    }

    fn note(&mut self, pod: &Pod, is_gone: bool) {
        let (uid, status) = (pod.uid().unwrap_or_default(), pod.status.clone().unwrap_or_default());
        let (_, scheduled_at) = self.starts.entry(pod.name_any()).or_insert((Utc::now(), None));
        *scheduled_at = scheduled_at.or(pod.spec.as_ref().and_then(|spec| spec.node_name.as_ref()).map(|_| Utc::now()));
        if is_gone || matches!(status.phase.as_deref(), Some("Succeeded" | "Failed")) {
            self.of_the_ended += self.living.remove(&uid).map(|(since, _)| since.elapsed()).unwrap_or_default();
            return;
        }
        let containers = [status.container_statuses, status.init_container_statuses].into_iter().flatten().flatten();
        let ids = containers.filter_map(|it| Some(it.container_id?.split_once("://")?.1.to_owned())).collect();
        self.living.entry(uid).or_insert((Instant::now(), Vec::new())).1 = ids;
    }

    pub fn count(&self) -> usize {
        self.living.len()
    }

    pub fn time(&self) -> Duration {
        self.of_the_ended + self.living.values().map(|(since, _)| since.elapsed()).sum::<Duration>()
    }

    /// A container's cgroup is named after its id. On the simulated node, that id is a process's.
    fn has_process(&self, pid: u32) -> bool {
        let cgroups = fs::read_to_string(format!("/proc/{pid}/cgroup")).unwrap_or_default();
        let names: Vec<&str> = cgroups.split(['/', '\n']).collect();
        self.living.values().flat_map(|(_, ids)| ids).any(|id| id.parse() == Ok(pid) || names.contains(&id.as_str()))
    }
}

/// What the processes of some pods have used together.
#[derive(Default)]
pub struct Processes {
    /// Each process's CPU time when the measurement began, and when it was last seen.
    cpu: HashMap<u32, (Duration, Duration)>,
    pub peak_rss_kib: u64,
}

impl Processes {
    pub async fn follow(processes: &Mutex<Self>, pods: &Mutex<Pods>) {
        let at_first: HashSet<u32> = all_processes().collect();
        let (mut of_others, mut known_pods) = (HashSet::new(), 0);
        loop {
            sleep(BETWEEN_SAMPLES / 5).await;
            {
                let (mut found, pods, mut rss_kib) = (processes.lock(), pods.lock(), 0);
                // A process can be seen before its pod is.
                if std::mem::replace(&mut known_pods, pods.count()) != pods.count() {
                    of_others.clear();
                }
                for pid in all_processes() {
                    if !found.cpu.contains_key(&pid) && (of_others.contains(&pid) || !pods.has_process(pid)) {
                        of_others.extend(at_first.get(&pid).copied());
                    } else if let Some((cpu, kib)) = usage(pid) {
                        let before = if at_first.contains(&pid) { cpu } else { Duration::ZERO };
                        found.cpu.entry(pid).or_insert((before, cpu)).1 = cpu;
                        rss_kib += kib;
                    }
                }
                found.peak_rss_kib = found.peak_rss_kib.max(rss_kib);
            }
            sleep(BETWEEN_SAMPLES).await;
        }
    }

    pub fn cpu(&self) -> Duration {
        self.cpu.values().map(|(first, last)| last.saturating_sub(*first)).sum()
    }
}

pub fn all_processes() -> impl Iterator<Item = u32> {
    fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(|entry| entry.file_name().to_str()?.parse().ok())
}

/// Returns a process's CPU time and its RSS in KiB.
pub fn usage(pid: u32) -> Option<(Duration, u64)> {
    let [stat, status] = ["stat", "status"].map(|file| fs::read_to_string(format!("/proc/{pid}/{file}")).ok());
    let ticks: u32 =
        stat?.rsplit_once(") ")?.1.split(' ').skip(11).take(2).filter_map(|it| it.parse::<u32>().ok()).sum();
    let rss = status?.lines().find_map(|line| line.strip_prefix("VmRSS:")?.split_whitespace().next()?.parse().ok())?;
    Some((TICK * ticks, rss))
}

/// The audit log, from where it ended when this was made.
pub struct Audit(BufReader<File>);

impl Audit {
    pub fn from_now() -> std::io::Result<Self> {
        let mut file = File::open(crate::cluster_directory().join("log/audit"))?;
        file.seek(SeekFrom::End(0)).map(|_| Self(BufReader::new(file)))
    }

    /// Counts the writes that the service accounts of these namespaces have tried. A review stores nothing, and a Lease is
    /// renewed by time alone.
    pub fn writes(self, namespaces: [&str; 2]) -> usize {
        let users = namespaces.map(|namespace| format!("system:serviceaccount:{namespace}:"));
        let counts = |entry: &Value| {
            let [user, resource] =
                [&entry["user"]["username"], &entry["objectRef"]["resource"]].map(|it| it.as_str().unwrap_or_default());
            users.iter().any(|prefix| user.starts_with(prefix))
                && resource != "leases"
                && !resource.ends_with("reviews")
        };
        self.0.lines().map_while(Result::ok).filter_map(|line| serde_json::from_str(&line).ok()).filter(counts).count()
    }
}
