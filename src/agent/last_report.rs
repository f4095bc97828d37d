//! The container's termination message, which reaches the controller even if the gateway is down or untrusted.

use std::{
    fs::{self, File},
    io::{Read, Write},
    os::unix::fs::OpenOptionsExt,
};

use nix::libc::O_NONBLOCK;
use paddock_protocol::{MAX_REPORT_BYTES, Report, layout};
use tracing::warn;

/// Also keeps a copy in the pod's volume, for [`leave_again`].
pub fn leave(last: &Report) {
    let json = serde_json::to_vec(&last.clone().bounded()).expect("a report is plain data");
    if let Err(error) = fs::write(layout::TERMINATION_MESSAGE, &json) {
        warn!("cannot write {}: {error}", layout::TERMINATION_MESSAGE);
    }
    // The copy must be a new file, because a job could have put a link or a FIFO there.
    let _ = fs::remove_file(layout::LAST_REPORT);
    if let Err(error) = File::create_new(layout::LAST_REPORT).and_then(|mut copy| copy.write_all(&json)) {
        warn!("cannot write {}: {error}", layout::LAST_REPORT);
    }
}

/// Repeats the report of the container's first run. The kubelet forgets that run when this one ends, and may not have
/// reached the API server until then. A job can forge the copy, but the controller prefers what it knows of the first run.
pub fn leave_again() {
    let copy = File::options().read(true).custom_flags(O_NONBLOCK).open(layout::LAST_REPORT);
    if let Ok(Ok(last)) = copy.map(|file| serde_json::from_reader(file.take(MAX_REPORT_BYTES as u64))) {
        leave(&last);
    }
}
