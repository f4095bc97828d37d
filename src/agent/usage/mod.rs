//! Measures what a job uses. A container sees only its own cgroup, so the agent in each of a job's containers measures that
//! one, and the agent in the runner's container adds them up.

mod cgroup;
mod container;
mod disk;
mod files;
mod meter;
mod summary;

use std::{
    fs::{self, Permissions},
    io,
    os::unix::fs::PermissionsExt,
    path::PathBuf,
    sync::Arc,
    time::{Duration, Instant},
};

use futures::future::OptionFuture;
use paddock_protocol::usage::Usage;
use parking_lot::Mutex;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{UnixListener, UnixStream},
    time::{sleep, timeout},
};
use tokio_util::task::AbortOnDropHandle;
use tracing::warn;

pub use self::{
    cgroup::Cgroup,
    container::{Publisher, publish_for_dockerd},
};
use self::{
    container::{Container, INTERVAL},
    meter::Total,
};

const TIME_FOR_SUMMARY: Duration = Duration::from_secs(3);
const LONGEST_SUMMARY: u64 = 32 << 10;
const MOST_CONTAINERS: usize = 100;

/// Measures the pod from the start of its job.
pub struct JobMeter {
    pod: Arc<Mutex<Pod>>,
    _task: AbortOnDropHandle<()>,
}

struct Pod {
    runner: Container,
    total: Total,
    since: Instant,
}

impl Pod {
    fn read(&mut self) -> &Total {
        let has_room = self.total.containers.len() < MOST_CONTAINERS;
        self.total.add(files::read_all().filter(|_| has_room).chain([("runner".into(), self.runner.read())]));
        &self.total
    }
}

impl JobMeter {
    pub fn start(work: PathBuf) -> Option<Self> {
        let runner = Container::from_now(None)?.with_disk(work);
        let pod = Arc::new(Mutex::new(Pod { runner, total: Total::default(), since: Instant::now() }));
        let (socket, shared) =
            (listen().inspect_err(|error| warn!("the job's log will not say what it used: {error}")), pod.clone());
        let task = tokio::spawn(async move {
            let sample = async {
                loop {
                    sleep(INTERVAL).await;
                    shared.lock().read();
                }
            };
            tokio::join!(sample, OptionFuture::from(socket.ok().map(|socket| serve_summaries(socket, &shared))));
        });
        Some(Self { pod, _task: AbortOnDropHandle::new(task) })
    }

    pub fn finish(self) -> Usage {
        self.pod.lock().read().usage()
    }
}

fn listen() -> io::Result<UnixListener> {
    files::announce_job()?;
    let socket = UnixListener::bind(files::SOCKET)?;
    fs::set_permissions(files::SOCKET, Permissions::from_mode(0o666)).map(|()| socket)
}

async fn serve_summaries(socket: UnixListener, pod: &Mutex<Pod>) {
    while let Ok((mut caller, _)) = socket.accept().await {
        let disk = pod.lock().runner.disk.clone();
        OptionFuture::from(disk.map(|disk| disk.walk_once_more())).await;
        let text = {
            let mut pod = pod.lock();
            let length = pod.since.elapsed();
            summary::text(pod.read(), length)
        };
        let _ = timeout(TIME_FOR_SUMMARY, caller.write_all(text.as_bytes())).await;
    }
}

/// The side of the hook that ends a job. It prints nothing if the agent does not answer, and never fails the job.
pub async fn print_summary() {
    let ask = async {
        let mut agent = UnixStream::connect(files::SOCKET).await?.take(LONGEST_SUMMARY);
        let mut output = tokio::io::stdout();
        tokio::io::copy(&mut agent, &mut output).await?;
        output.flush().await
    };
    let _ = timeout(TIME_FOR_SUMMARY, ask).await;
}
