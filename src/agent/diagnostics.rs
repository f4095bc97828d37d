//! Reads from the runner's logs and the kernel what the exit code does not show about how a job ended.

use std::{
    fs::File,
    io::{Read, Seek, SeekFrom},
    path::Path,
};

use paddock_protocol::JobResult;

use crate::{output::job_result, usage::Cgroup};

const TAIL: u64 = 64 * 1024;

#[derive(Clone, Copy, Debug, Default)]
pub struct Diagnostics {
    pub worker_result: Option<JobResult>,
    /// The listener reports a killed worker as an ordinary failure.
    pub worker_killed: bool,
    pub out_of_memory: bool,
}

impl Diagnostics {
    pub fn gather(runner_directory: &Path, oom_kills_before: u64) -> Self {
        let last = |log: &str, words: &str| {
            let text = tail(open_log(runner_directory, log)?)?;
            Some(text.lines().rev().find_map(|line| line.split_once("] ")?.1.strip_prefix(words))?.trim().to_owned())
        };
        Self {
            worker_result: last("Worker_", "Job result after all job steps finish:").and_then(|word| job_result(&word)),
            worker_killed: last("Runner_", "Worker finished for job").is_some_and(|rest| rest.ends_with("Code: 137")),
            out_of_memory: Cgroup::own().oom_kills() > oom_kills_before,
        }
    }
}

/// The newest of the runner's logs whose name starts with `prefix`.
pub(super) fn open_log(runner_directory: &Path, prefix: &str) -> Option<File> {
    // A job can write here, so the entry might be a FIFO that never ends.
    let logs = std::fs::read_dir(runner_directory.join("_diag")).ok()?.flatten().filter(|entry| {
        entry.file_name().to_string_lossy().starts_with(prefix) && entry.file_type().is_ok_and(|kind| kind.is_file())
    });
    File::open(logs.map(|entry| entry.path()).max()?).ok()
}

pub(super) fn tail(mut file: File) -> Option<String> {
    file.seek(SeekFrom::Start(file.metadata().ok()?.len().saturating_sub(TAIL))).ok()?;
    let mut tail = Vec::new();
    file.take(TAIL).read_to_end(&mut tail).ok()?;
    Some(String::from_utf8_lossy(&tail).into_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_the_newest_logs() {
        let runner = tempfile::tempdir().unwrap();
        let logs = runner.path().join("_diag");
        std::fs::create_dir(&logs).unwrap();
        let worker = "[2026-01-20 16:15:40Z INFO JobRunner] Job result after all job steps finish: Succeeded\r\n";
        std::fs::write(logs.join("Worker_20260120-161530-utc.log"), format!("{}\n{worker}", "x".repeat(100_000)))
            .unwrap();
        std::fs::write(logs.join("Runner_20260120-161500-utc.log"), "[... INFO Runner] configured\n").unwrap();
        std::fs::write(
            logs.join("Runner_20260120-161502-utc.log"),
            "[... INFO JobDispatcher] Worker finished for job 1f. Code: 137\n",
        )
        .unwrap();
        let found = Diagnostics::gather(runner.path(), u64::MAX);
        assert_eq!((found.worker_result, found.worker_killed), (Some(JobResult::Success), true));
    }
}
