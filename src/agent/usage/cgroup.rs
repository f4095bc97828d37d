//! Reads a container's counters and limits from cgroup v1 or v2.

use std::{
    collections::HashMap,
    fs,
    path::{Path, PathBuf},
    time::Duration,
};

use super::meter::Sample;

/// Version 1 writes "no limit" as a number near the largest.
const UNLIMITED: u64 = 1 << 60;

pub enum Cgroup {
    /// The directory that has each controller's hierarchy.
    V1(PathBuf),
    V2(PathBuf),
}

impl Cgroup {
    pub fn own() -> Self {
        Self::of_process(Path::new("/"))
    }

    /// A privileged container sees the node's whole tree, and any other has its own cgroup at the top.
    fn of_process(root: &Path) -> Self {
        let top = root.join("sys/fs/cgroup");
        if !top.join("cgroup.controllers").exists() {
            return Self::V1(top);
        }
        // Docker's entrypoint moves the processes at the top into `init`, and puts its containers beside that.
        let below = path_in_tree(&root.join("proc/self")).filter(|path| path != "init").map(|path| top.join(path));
        Self::V2(below.filter(|own| own.exists()).unwrap_or(top))
    }

    /// Returns `None` if the counters cannot be read, as in a sandbox that has no cgroups.
    pub fn sample(&self) -> Option<Sample> {
        let (cpu, throttled, [stat, anonymous, shared, current, peak]) = match self {
            Self::V1(_) => (
                Duration::from_nanos(self.number("cpuacct/cpuacct.usage")?),
                self.field("cpu/cpu.stat", "throttled_time").map(Duration::from_nanos),
                [
                    "memory/memory.stat",
                    "total_rss",
                    "total_shmem",
                    "memory/memory.usage_in_bytes",
                    "memory/memory.max_usage_in_bytes",
                ],
            ),
            Self::V2(_) => (
                Duration::from_micros(self.field("cpu.stat", "usage_usec")?),
                self.field("cpu.stat", "throttled_usec").map(Duration::from_micros),
                ["memory.stat", "anon", "shmem", "memory.current", "memory.peak"],
            ),
        };
        // The peak is read first, so that a rise between the reads is not taken for a spike that has passed.
        let (kernel_peak, stat) = (self.number(peak).unwrap_or(0), self.text(stat)?);
        let memory = field(&stat, anonymous)?.saturating_add(field(&stat, shared).unwrap_or(0));
        let cache = self.number(current)?.saturating_sub(memory);
        Some(Sample { cpu, throttled: throttled.unwrap_or_default(), memory, cache, kernel_peak })
    }

    pub fn memory_limit(&self) -> Option<u64> {
        let file = if let Self::V1(_) = self { "memory/memory.limit_in_bytes" } else { "memory.max" };
        self.number(file).filter(|bytes| *bytes < UNLIMITED)
    }

    /// The limit is in cores.
    pub fn cpu_limit(&self) -> Option<f64> {
        let (quota, period): (u64, u64) = match self {
            Self::V1(_) => (self.number("cpu/cpu.cfs_quota_us")?, self.number("cpu/cpu.cfs_period_us")?),
            Self::V2(_) => {
                let text = self.text("cpu.max")?;
                let (quota, period) = text.trim().split_once(' ')?;
                (quota.parse().ok()?, period.parse().ok()?)
            }
        };
        Some(quota as f64 / period as f64)
    }

    /// How many of the container's processes the kernel has killed for memory.
    pub fn oom_kills(&self) -> u64 {
        let file = if let Self::V1(_) = self { "memory/memory.oom_control" } else { "memory.events" };
        self.field(file, "oom_kill").unwrap_or(0)
    }

    fn text(&self, file: &str) -> Option<String> {
        let (Self::V1(directory) | Self::V2(directory)) = self;
        fs::read_to_string(directory.join(file)).ok()
    }

    fn number(&self, file: &str) -> Option<u64> {
        self.text(file)?.trim().parse().ok()
    }

    fn field(&self, file: &str, name: &str) -> Option<u64> {
        field(&self.text(file)?, name)
    }
}

fn field(text: &str, name: &str) -> Option<u64> {
    text.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(' ')?.parse().ok())
}

fn path_in_tree(process: &Path) -> Option<String> {
    let text = fs::read_to_string(process.join("cgroup")).ok()?;
    text.lines().find_map(|line| line.strip_prefix("0::/")).map(Into::into)
}

/// Docker's containers, where they are not inside the cgroup of their dockerd. That is so if dockerd sees the node's whole
/// tree of version 2. All pods' dockerds then share one parent, so this pod's containers are found by their processes.
pub struct DockerContainers {
    root: PathBuf,
    running: HashMap<String, Sample>,
    ended: Sample,
}

impl DockerContainers {
    pub fn outside_own_cgroup() -> Option<Self> {
        Self::below(Path::new("/"))
    }

    fn below(root: &Path) -> Option<Self> {
        let is_apart = matches!(Cgroup::of_process(root), Cgroup::V2(own) if own != root.join("sys/fs/cgroup"));
        is_apart.then(|| Self { root: root.into(), running: HashMap::new(), ended: Sample::default() })
    }

    pub fn sample(&mut self) -> Sample {
        let processes = fs::read_dir(self.root.join("proc")).into_iter().flatten().flatten();
        let mut paths: Vec<_> = processes.filter_map(|process| path_in_tree(&process.path())).collect();
        paths.retain(|path| path.starts_with("docker/"));
        // A cgroup's counters include those of the cgroups inside it.
        paths.extend(self.running.keys().cloned());
        paths.sort();
        paths.dedup_by(|inner, outer| Path::new(inner).starts_with(outer));
        let read = |path: String| Some((Cgroup::V2(self.root.join("sys/fs/cgroup").join(&path)).sample()?, path));
        let running: HashMap<_, _> = paths.into_iter().filter_map(read).map(|(sample, path)| (path, sample)).collect();
        for (_, last) in
            self.running.iter().filter(|(path, _)| !running.keys().any(|it| Path::new(path).starts_with(it)))
        {
            self.ended = self.ended.with(Sample { memory: 0, ..*last });
        }
        self.running = running;
        self.running.values().copied().fold(self.ended, Sample::with)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn write(root: &Path, files: &[(&str, &str)]) {
        for (path, text) in files {
            fs::create_dir_all(root.join(path).parent().unwrap()).unwrap();
            fs::write(root.join(path), text).unwrap();
        }
    }

    fn write_v2(directory: &Path, seconds: u64) {
        let cpu = format!("usage_usec {seconds}000000\nnr_throttled 4\nthrottled_usec 250000\n");
        let memory = "anon_thp 9\nanon 700\nfile 900\nshmem 50\n";
        let files =
            [("cpu.stat", &*cpu), ("memory.stat", memory), ("memory.current", "1700\n"), ("memory.peak", "2000\n")];
        write(directory, &files);
        write(
            directory,
            &[("memory.max", "4096\n"), ("cpu.max", "150000 100000\n"), ("memory.events", "oom 3\noom_kill 2\n")],
        );
    }

    #[test]
    fn both_versions_give_the_same_figures() {
        let [v1, v2, privileged] = [(); 3].map(|()| tempfile::tempdir().unwrap());
        let files = [
            ("cpuacct/cpuacct.usage", "5000000000\n"),
            ("cpu/cpu.stat", "nr_throttled 4\nthrottled_time 250000000\n"),
            ("cpu/cpu.cfs_quota_us", "150000\n"),
            ("cpu/cpu.cfs_period_us", "100000\n"),
            ("memory/memory.stat", "rss 1\ntotal_rss_huge 9\ntotal_rss 700\ntotal_shmem 50\n"),
            ("memory/memory.usage_in_bytes", "1700\n"),
            ("memory/memory.max_usage_in_bytes", "2000\n"),
            ("memory/memory.limit_in_bytes", "4096\n"),
            ("memory/memory.oom_control", "oom_kill_disable 0\noom_kill 2\n"),
        ];
        write(&v1.path().join("sys/fs/cgroup"), &files);
        for (root, own) in [(&v2, ""), (&privileged, "kubepods/pod1/abc")] {
            write(
                root.path(),
                &[("sys/fs/cgroup/cgroup.controllers", ""), ("proc/self/cgroup", "0::/kubepods/pod1/abc\n")],
            );
            write_v2(&root.path().join("sys/fs/cgroup").join(own), 5);
        }
        // A node that is itself a container has counters at its top too.
        write_v2(&privileged.path().join("sys/fs/cgroup"), 999);
        let (cpu, throttled) = (Duration::from_secs(5), Duration::from_millis(250));
        for cgroup in [&v1, &v2, &privileged].map(|root| Cgroup::of_process(root.path())) {
            assert_eq!(cgroup.sample(), Some(Sample { cpu, throttled, memory: 750, cache: 950, kernel_peak: 2000 }));
            assert_eq!((cgroup.memory_limit(), cgroup.cpu_limit(), cgroup.oom_kills()), (Some(4096), Some(1.5), 2));
        }
        assert_eq!(
            [&v1, &v2, &privileged].map(|root| DockerContainers::below(root.path()).is_some()),
            [false, false, true]
        );

        let none = [("cpu/cpu.cfs_quota_us", "-1"), ("memory/memory.limit_in_bytes", "9223372036854771712")];
        write(&v1.path().join("sys/fs/cgroup"), &none);
        write(&v2.path().join("sys/fs/cgroup"), &[("cpu.max", "max 100000"), ("memory.max", "max")]);
        for cgroup in [&v1, &v2].map(|root| Cgroup::of_process(root.path())) {
            assert_eq!((cgroup.memory_limit(), cgroup.cpu_limit()), (None, None));
        }
    }

    #[test]
    fn only_this_pods_docker_containers_count_and_each_counts_once() {
        let root = tempfile::tempdir().unwrap();
        let (root, tree) = (root.path(), root.path().join("sys/fs/cgroup"));
        write(root, &[("sys/fs/cgroup/cgroup.controllers", ""), ("proc/self/cgroup", "0::/kubepods/dind")]);
        for (process, path, seconds) in [("7", "docker/a", 1), ("8", "docker/a/inner", 1), ("9", "docker/b", 10)] {
            write(root, &[(&format!("proc/{process}/cgroup"), &format!("0::/{path}\n"))]);
            write_v2(&tree.join(path), seconds);
        }
        ["docker/of-another-pod", "kubepods/dind"].iter().for_each(|path| write_v2(&tree.join(path), 100));
        let mut containers = DockerContainers::below(root).unwrap();
        let mut look = || Some(containers.sample()).map(|it| (it.cpu.as_secs(), it.memory));
        assert_eq!(look(), Some((11, 1500)));
        [root.join("proc/9"), tree.join("docker/b")].iter().for_each(|it| fs::remove_dir_all(it).unwrap());
        assert_eq!([look(), look()], [Some((11, 750)); 2]);
    }
}
