//! The container's termination message, which reaches the controller even if the gateway is down or untrusted.

use std::{fs::File, io::Read};

use paddock_protocol::{MAX_REPORT_BYTES, Report, layout};
use tracing::warn;

/// Also keeps a copy in the pod's volume, for [`leave_again`].
pub fn leave(last: &Report) {
    let json = serde_json::to_vec(&last.clone().bounded()).expect("a report is plain data");
    for path in [layout::TERMINATION_MESSAGE, layout::LAST_REPORT] {
        if let Err(error) = std::fs::write(path, &json) {
            warn!("cannot write {path}: {error}");
        }
    }
}

/// Repeats the report of the container's first run. The kubelet forgets that run when this one ends, and may not have
/// reached the API server until then. A job can forge the copy, but the controller prefers what it knows of the first run.
pub fn leave_again() {
    let copy = File::open(layout::LAST_REPORT).map(|file| file.take(MAX_REPORT_BYTES as u64));
    if let Ok(Ok(last)) = copy.map(serde_json::from_reader) {
        leave(&last);
    }
}
