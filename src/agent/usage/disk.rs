//! Follows the size of a directory. No cgroup counts that, and an emptyDir is no file system of its own, so it is walked.

use std::{
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    thread,
    time::{Duration, Instant},
};

use tokio::{sync::oneshot, time::timeout};
use walkdir::WalkDir;

const SHORTEST_REST: Duration = Duration::from_secs(2);
/// After a walk the thread rests for this many times as long, which bounds what it takes from the job.
const REST: u32 = 30;
/// This is the longest that the end of a job waits for one more walk.
const LAST_WALK: Duration = Duration::from_millis(500);

/// The walks have threads of their own, because a network file system can hang, and the runtime would then never end.
#[derive(Clone)]
pub struct DiskMeter {
    directory: PathBuf,
    peak: Arc<AtomicU64>,
}

impl DiskMeter {
    pub fn start(directory: PathBuf) -> Self {
        let meter = Self { directory: directory.clone(), peak: Arc::default() };
        let peak = Arc::downgrade(&meter.peak);
        // A job at its limit of threads only goes unmeasured.
        let _ = thread::Builder::new().spawn(move || {
            while peak.strong_count() > 0 {
                let (began, bytes) = (Instant::now(), size(&directory));
                peak.upgrade().map(|peak| peak.fetch_max(bytes, Relaxed));
                thread::sleep(SHORTEST_REST.max(began.elapsed() * REST));
            }
        });
        meter
    }

    pub fn peak(&self) -> u64 {
        self.peak.load(Relaxed)
    }

    pub async fn walk_once_more(self) {
        let (done, walked) = oneshot::channel();
        let _ = thread::Builder::new().spawn(move || done.send(self.peak.fetch_max(size(&self.directory), Relaxed)));
        let _ = timeout(LAST_WALK, walked).await;
    }
}

/// A file with several hard links is divided among them, which needs no memory of the files seen.
fn size(directory: &Path) -> u64 {
    let files = WalkDir::new(directory).same_file_system(true).into_iter().filter_map(|it| it.ok()?.metadata().ok());
    files
        .map(|it| it.blocks().saturating_mul(512) / if it.is_dir() { 1 } else { it.nlink().max(1) })
        .fold(0, u64::saturating_add)
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn links_and_holes_take_no_room() {
        let directory = tempfile::tempdir().unwrap();
        let path = |name| directory.path().join(name);
        fs::write(path("file"), vec![1; 4 << 20]).unwrap();
        fs::hard_link(path("file"), path("hard")).unwrap();
        std::os::unix::fs::symlink(path("file"), path("soft")).unwrap();
        fs::File::create(path("sparse")).unwrap().set_len(1 << 30).unwrap();
        assert_eq!(size(directory.path()) >> 20, 4);
    }
}
