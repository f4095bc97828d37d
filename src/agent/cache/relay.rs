//! What the relay knows of its pod's job.

use std::{
    net::SocketAddr,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use aws_lc_rs::constant_time::verify_slices_are_equal;
use http::{HeaderMap, header::AUTHORIZATION};
use paddock_protocol::{cache::CacheUse, text::one_line};
use parking_lot::Mutex;
use tracing::warn;

use super::{
    github::Github,
    saves::Saves,
    store::Store,
    wrapper::{self, Step},
};
use crate::{
    gateway::{GatewayClient, new_secret},
    job_processes,
};

pub struct Relay {
    pub(super) wrapper: wrapper::Settings,
    /// The URLs of blobs begin with this path, which other pods cannot guess.
    pub(super) blob_prefix: String,
    pub(super) store: Store,
    pub(super) saves: Mutex<Saves>,
    /// This is `None` until the job's first JavaScript step.
    github: Mutex<Option<Arc<Github>>>,
    counts: Mutex<CacheUse>,
    has_complained: AtomicBool,
}

pub fn has_bearer(headers: &HeaderMap, token: &str) -> bool {
    let given = headers.get(AUTHORIZATION).and_then(|value| value.as_bytes().strip_prefix(b"Bearer "));
    given.is_some_and(|given| verify_slices_are_equal(given, token.as_bytes()).is_ok())
}

impl Relay {
    pub(super) fn new(address: SocketAddr, gateway: GatewayClient) -> anyhow::Result<Self> {
        Ok(Self {
            wrapper: wrapper::Settings { relay: format!("http://{address}"), secret: new_secret()? },
            blob_prefix: format!("/{}", &new_secret()?[..24]),
            store: Store::new(gateway),
            saves: Mutex::default(),
            github: Mutex::default(),
            counts: Mutex::default(),
            has_complained: AtomicBool::new(false),
        })
    }

    /// Returns `None` if the job has not used the cache.
    pub fn counts(&self) -> Option<CacheUse> {
        Some(*self.counts.lock()).filter(|counts| *counts != CacheUse::default())
    }

    pub(super) fn count(&self, more: CacheUse) {
        *self.counts.lock() += more;
    }

    pub(super) fn begin_step(&self, step: Step) {
        let mut github = self.github.lock();
        if github.as_ref().is_none_or(|known| known.step != step) {
            *github = Some(Arc::new(Github::new(step)));
        }
    }

    pub(super) fn github(&self) -> Option<Arc<Github>> {
        self.github.lock().clone()
    }

    pub(super) fn blob_url(&self, signed_path: &str) -> String {
        format!("{}{}{signed_path}", self.wrapper.relay, self.blob_prefix)
    }

    /// Counts a call that the store has not served, and tells the job's log of the first.
    pub(super) fn note_failure(&self, why: &str) {
        self.count(CacheUse { failures: 1, ..CacheUse::default() });
        if !self.has_complained.swap(true, Relaxed) {
            let line =
                format!("A call to Paddock's cache has failed, which does not fail the job: {}", one_line(why, 400));
            warn!("{line}");
            job_processes::print(&format!("\n{line}\n"));
        }
    }
}
