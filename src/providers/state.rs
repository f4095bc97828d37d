//! What the leader remembers of one pool's providers.

use paddock_api::Time;
use paddock_core::{
    demand::KnownJobs,
    provider::{CredentialStatus, ListenerStatus},
};
use paddock_github::Session;
use parking_lot::Mutex;
use tokio::sync::watch;

use crate::assigned_jobs::AssignedJobs;

pub struct ProviderState {
    pub(crate) credential: Mutex<Option<CredentialState>>,
    listener: Mutex<ListenerState>,
    /// Listening and deleting the scale set both hold this lock, so the two never overlap.
    pub(crate) session: tokio::sync::Mutex<Option<Session>>,
    /// The most jobs that the pool should be given, if that is not its cap.
    pub(crate) capacity: watch::Sender<Option<u32>>,
    pub(crate) on_change: Box<dyn Fn() + Send + Sync>,
}

#[derive(Clone, Default)]
pub struct CredentialState {
    pub status: CredentialStatus,
    /// The last successful test of the credential.
    pub refresh: Option<RefreshState>,
    pub(crate) failures: u32,
}

/// Which version of the credential Secret last gave a token, and when the next one is due.
#[derive(Clone)]
pub struct RefreshState {
    pub credential_version: String,
    pub refresh_at: Time,
}

#[derive(Default)]
pub(crate) struct ListenerState {
    pub status: Option<ListenerStatus>,
    /// The jobs are `None` until the provider's first message.
    pub jobs: Option<AssignedJobs>,
    pub failures: u32,
}

impl ProviderState {
    /// `on_change` is called whenever a plan for the pool could come out differently.
    pub fn new(on_change: impl Fn() + Send + Sync + 'static) -> Self {
        Self {
            credential: Mutex::default(),
            listener: Mutex::default(),
            session: Default::default(),
            capacity: watch::Sender::default(),
            on_change: Box::new(on_change),
        }
    }

    /// Returns `None` until the credential has been tested.
    pub fn credential(&self) -> Option<CredentialStatus> {
        self.credential.lock().as_ref().map(|state| state.status.clone())
    }

    pub fn set_capacity(&self, capacity: Option<u32>) {
        self.capacity.send_if_modified(|known| std::mem::replace(known, capacity) != capacity);
    }

    pub fn listener(&self) -> Option<ListenerStatus> {
        self.listener.lock().status.clone()
    }

    pub fn assigned_jobs(&self) -> Option<KnownJobs> {
        self.listener.lock().jobs.as_ref().map(|jobs| jobs.records.clone())
    }

    pub fn forget_jobs(&self, ids: &[String]) {
        self.change_listener(|listener| listener.jobs.iter_mut().for_each(|jobs| jobs.forget(ids)));
    }

    pub(crate) fn change_listener<T>(&self, change: impl FnOnce(&mut ListenerState) -> T) -> T {
        let outcome = change(&mut self.listener.lock());
        (self.on_change)();
        outcome
    }

    /// Locks the count of the listener's failures in a row, which no plan depends on.
    pub(crate) fn listener_failures(&self) -> parking_lot::MappedMutexGuard<'_, u32> {
        parking_lot::MutexGuard::map(self.listener.lock(), |listener| &mut listener.failures)
    }
}
