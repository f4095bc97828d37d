//! Measures the container that this process is in.

use std::{path::PathBuf, process::ExitCode, sync::Arc, time::Duration};

use paddock_protocol::layout;
use parking_lot::Mutex;
use tokio::time::sleep;
use tokio_util::task::AbortOnDropHandle;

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
    pub fn from_now() -> Option<Self> {
        let cgroup = Cgroup::own();
        let disk = std::env::var(layout::DISK_LIMIT_VARIABLE).ok().and_then(|bytes| bytes.parse().ok());
        let limits = Limits { memory: cgroup.memory_limit(), cores: cgroup.cpu_limit(), disk };
        Some(Self { meter: Meter::new(cgroup.sample()?), cgroup, docker: None, disk: None, limits })
    }

    pub fn with_disk(self, directory: PathBuf) -> Self {
        Self { disk: Some(DiskMeter::start(directory)), ..self }
    }

    pub fn read(&mut self) -> Reading {
        let of_docker = self.docker.as_mut().map_or(Sample::default(), DockerContainers::sample);
        self.cgroup.sample().into_iter().for_each(|own| self.meter.add(own.with(of_docker)));
        self.meter.reading(self.disk.as_ref().map_or(0, DiskMeter::peak), self.limits)
    }
}

/// Passes a container's readings to the runner's container until it is dropped. A failure only leaves them out.
pub struct Publisher {
    name: String,
    container: Arc<Mutex<Container>>,
    _task: AbortOnDropHandle<()>,
}

impl Publisher {
    pub fn start(name: &str) -> Option<Self> {
        Some(Self::of(name, Container::from_now()?))
    }

    fn of(name: &str, container: Container) -> Self {
        let container = Arc::new(Mutex::new(container));
        let (file, shared) = (name.to_owned(), container.clone());
        let task = tokio::spawn(async move {
            loop {
                let _ = files::write(&file, &shared.lock().read());
                sleep(INTERVAL).await;
            }
        });
        Self { name: name.into(), container, _task: AbortOnDropHandle::new(task) }
    }
}

impl Drop for Publisher {
    fn drop(&mut self) {
        let _ = files::write(&self.name, &Reading { memory: 0, ..self.container.lock().read() });
    }
}

/// Runs beside dockerd for as long as its container does. dockerd starts long before the job, so counting starts anew until then.
pub async fn publish_for_dockerd() -> ExitCode {
    let container = loop {
        let container = Container::from_now();
        sleep(WHILE_IDLE).await;
        if files::has_job_started() {
            break container;
        }
    };
    let Some(container) = container else { return ExitCode::SUCCESS };
    let container = Container { docker: DockerContainers::outside_own_cgroup(), ..container };
    let _publisher = Publisher::of("dind", container.with_disk(layout::DOCKER_DATA.into()));
    std::future::pending().await
}
