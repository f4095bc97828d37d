//! Measures the container that this process is in.

use std::{
    path::PathBuf,
    process::ExitCode,
    sync::mpsc::{self, RecvTimeoutError},
    thread::{self, JoinHandle},
    time::Duration,
};

use paddock_protocol::layout;
use tokio::time::sleep;

use super::{
    cgroup::{Cgroup, DockerContainers},
    disk::DiskMeter,
    files,
    meter::{Limits, Meter, Reading, Sample},
};

pub const INTERVAL: Duration = Duration::from_millis(250);
const WHILE_IDLE: Duration = Duration::from_secs(1);

pub struct Container {
    cgroup: Cgroup,
    docker: Option<DockerContainers>,
    meter: Meter,
    pub disk: Option<DiskMeter>,
    limits: Limits,
}

impl Container {
    /// Counts from now on. Returns `None` if the container has no cgroup that can be read.
    pub fn from_now(mut docker: Option<DockerContainers>) -> Option<Self> {
        let cgroup = Cgroup::own();
        let disk = std::env::var(layout::DISK_LIMIT_VARIABLE).ok().and_then(|bytes| bytes.parse().ok());
        let own = Limits { memory: cgroup.memory_limit(), cores: cgroup.cpu_limit(), disk };
        // The limits of dockerd's cgroup do not bind containers that are outside it.
        let limits = if docker.is_some() { Limits::default() } else { own };
        Some(Self { meter: Meter::new(sample(&cgroup, &mut docker)?), cgroup, docker, disk: None, limits })
    }

    pub fn with_disk(self, directory: PathBuf) -> Self {
        Self { disk: Some(DiskMeter::start(directory)), ..self }
    }

    pub fn read(&mut self) -> Reading {
        sample(&self.cgroup, &mut self.docker).into_iter().for_each(|sample| self.meter.add(sample));
        self.meter.reading(self.disk.as_ref().map_or(0, DiskMeter::peak), self.limits)
    }
}

fn sample(own: &Cgroup, docker: &mut Option<DockerContainers>) -> Option<Sample> {
    Some(own.sample()?.with(docker.as_mut().map_or(Sample::default(), DockerContainers::sample)))
}

/// Passes a container's readings to the runner's container until it is dropped. A failure only leaves them out.
pub struct Publisher {
    stop: mpsc::Sender<()>,
    /// The writes have a thread of their own, so that a slow disk does not hold up a step's output.
    thread: Option<JoinHandle<()>>,
}

impl Publisher {
    pub fn start(name: &str) -> Option<Self> {
        Some(Self::of(name.into(), Container::from_now(None)?))
    }

    fn of(name: String, mut container: Container) -> Self {
        let (stop, stopped) = mpsc::channel();
        let publish = move || {
            while stopped.recv_timeout(INTERVAL) == Err(RecvTimeoutError::Timeout) {
                let _ = files::write(&name, &container.read());
            }
            let _ = files::write(&name, &Reading { memory: 0, ..container.read() });
        };
        Self { stop, thread: thread::Builder::new().spawn(publish).ok() }
    }
}

impl Drop for Publisher {
    fn drop(&mut self) {
        let _ = self.stop.send(());
        self.thread.take().map(JoinHandle::join);
    }
}

/// Runs beside dockerd for as long as its container does. dockerd starts long before the job, so counting starts anew until then.
pub async fn publish_for_dockerd() -> ExitCode {
    let container = loop {
        let container = Container::from_now(DockerContainers::outside_own_cgroup());
        sleep(WHILE_IDLE).await;
        if files::has_job_started() {
            break container;
        }
    };
    let _publisher = container.map(|it| Publisher::of("dind".into(), it.with_disk(layout::DOCKER_DATA.into())));
    std::future::pending().await
}
