//! The files through which the containers of a pod pass their readings. A job can write there too.

use std::{
    fs::{self, File, Permissions},
    io::{self, Read, Write},
    os::unix::fs::{OpenOptionsExt, PermissionsExt},
    path::{Path, PathBuf},
};

use nix::libc::O_NONBLOCK;
use paddock_protocol::layout;

use super::meter::Reading;

pub const SOCKET: &str = "/paddock/usage/summary.sock";
const JOB_STARTED: &str = "/paddock/usage/job-started";
const EXTENSION: &str = "json";
const MOST_FILES: usize = 100;
const LONGEST_FILE: u64 = 1024;

/// Each container can have another user, so all users may write to the directory.
pub fn announce_job() -> io::Result<()> {
    fs::create_dir_all(layout::USAGE)?;
    fs::set_permissions(layout::USAGE, Permissions::from_mode(0o777))?;
    File::create(JOB_STARTED).map(drop)
}

pub fn has_job_started() -> bool {
    Path::new(JOB_STARTED).exists()
}

/// The file is replaced by a rename, so that it is never read in part.
pub fn write(container: &str, reading: &Reading) -> io::Result<()> {
    let path = |extension| PathBuf::from(format!("{}/{container}.{extension}", layout::USAGE));
    // The file must be new, because a job could have put a link or a FIFO there.
    let _ = fs::remove_file(path("partial"));
    File::create_new(path("partial"))?.write_all(&serde_json::to_vec(reading)?)?;
    fs::rename(path("partial"), path(EXTENSION))
}

pub fn read_all() -> impl Iterator<Item = (String, Reading)> {
    let paths = fs::read_dir(layout::USAGE).into_iter().flatten().flatten().take(MOST_FILES).map(|entry| entry.path());
    paths.filter(|path| path.extension().is_some_and(|it| it == EXTENSION)).filter_map(|path| {
        // The file might be a FIFO that never ends.
        let (file, mut json) = (File::options().read(true).custom_flags(O_NONBLOCK).open(&path).ok()?, Vec::new());
        file.take(LONGEST_FILE).read_to_end(&mut json).ok()?;
        Some((path.file_stem()?.to_str()?.into(), serde_json::from_slice(&json).ok()?))
    })
}
