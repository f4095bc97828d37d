//! `registration: ScaleSet`. The leader keeps a scale set at GitHub and holds a long poll on it, so
//! GitHub tells the pool of its waiting jobs.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use futures::{FutureExt, future::BoxFuture};
use kube::ResourceExt;
use paddock_api::{ExistingScaleSet, RegistrationKind, RunnerPool, ScaleSetId, ScaleSetStatus, Time};
use paddock_core::provider::{ListenerStatus, RemoteRunner};
use paddock_github::{Message, ScaleSetSpec, Session};
use paddock_protocol::Registration;
use paddock_runtime::Error;

use super::{
    account::GithubAccount,
    set_ownership::{self, Found},
};
use crate::{
    provider::{Ownership, Provider, RunnerIdentity},
    state::{CredentialState, ListenerState, ProviderState},
};

/// A session is kept through this many failures in a row, so that its undelivered messages are not lost.
const FAILURES_A_SESSION_SURVIVES: u32 = 2;

/// Jobs wait for up to this long between the end of another controller's session and the start of the pool's.
const BETWEEN_TRIES_TO_ADOPT: Duration = Duration::from_secs(5);
/// A joined set is looked up this often, in case its owner has deleted it and made another.
const BETWEEN_LOOKUPS: Duration = Duration::from_mins(1);

#[derive(Clone, Copy, PartialEq)]
enum Connection {
    UpToDate,
    /// The set could not be updated to match the spec, and keeps working with its old settings.
    Outdated,
    /// The set is another controller's, so the pool has no session.
    Joined(ScaleSetId),
}

pub struct ScaleSet(pub Arc<GithubAccount>);

impl ScaleSet {
    /// Returns the scale set as this leader last saw it, or else as the pool's status has it.
    fn known(&self, state: &ProviderState) -> Option<ScaleSetStatus> {
        match state.listener() {
            Some(status) if status.is_deleted => None,
            status => status.and_then(|it| it.set).or_else(|| self.0.pool.stored_status().scale_set.clone()),
        }
    }

    /// Makes sure that the scale set exists and, if it is the pool's own, that a session on it does.
    async fn connect(&self, state: &ProviderState, session: &mut Option<Session>) -> Result<Connection, Error> {
        let GithubAccount { pool, owner, .. } = &*self.0;
        let access = self.0.access().await?;
        let mut rolled_out = RunnerPool::clone(pool);
        if let Some(labels) = &pool.stored_status().scale_set_labels {
            rolled_out.spec.labels.retain(|label| labels.contains(label));
        }
        let spec = ScaleSetSpec::of(&rolled_out, owner.clone());
        let known = self.known(state);
        let live = match set_ownership::resolve(&self.0, known.as_ref(), &spec).await? {
            Found::Own(live) => live,
            Found::Foreign(live) => {
                *session = None;
                let set = Some(ScaleSetStatus { id: live.id, session: None, joined: true });
                state.change_listener(|listener| {
                    listener.status = Some(ListenerStatus { set, ..ListenerStatus::default() });
                    listener.jobs = Some(Default::default());
                });
                return Ok(Connection::Joined(live.id));
            }
        };
        // A pool that has switched to another provider keeps the set only for its last runners, so it is not updated.
        let edited = match pool.spec.registration {
            RegistrationKind::ScaleSet => access.update_scale_set(&live, &spec).await,
            _ => Ok(()),
        };

        let id = live.id;
        let known = known.filter(|set| set.id == id);
        let former = known.as_ref().and_then(|set| set.session.clone());
        state.change_listener(|listener| {
            listener.jobs.take_if(|_| known.is_none());
            let status = listener.status.get_or_insert_default();
            (status.set, status.is_deleted) =
                (Some(ScaleSetStatus { id, session: former.clone(), joined: false }), false);
        });
        if session.as_ref().is_none_or(|session| session.set != id) {
            let (opened, first) = access.open_session(id, &self.session_owner(), former.as_deref()).await?;
            *session = Some(opened);
            self.apply_message(&first, state);
        }
        let set =
            Some(ScaleSetStatus { id, session: session.as_ref().map(|session| session.id.clone()), joined: false });
        let problem = edited.as_ref().err().map(Error::condition);
        state.change_listener(|listener| {
            listener.status = Some(ListenerStatus { set, problem, ..ListenerStatus::default() })
        });
        Ok(if edited.is_ok() { Connection::UpToDate } else { Connection::Outdated })
    }

    /// Whoever has the session has the set. Returns `None` if another controller still has it.
    async fn adopt(&self, id: ScaleSetId, state: &ProviderState) -> Result<Option<Session>, Error> {
        let access = self.0.access().await?;
        let Some((session, first)) = access.open_session_if_free(id, &self.session_owner()).await? else {
            return Ok(None);
        };
        let set = Some(ScaleSetStatus { id, session: Some(session.id.clone()), joined: false });
        state.change_listener(|listener| listener.status.get_or_insert_default().set = set);
        self.apply_message(&first, state);
        Ok(Some(session))
    }

    fn session_owner(&self) -> String {
        format!("paddock/{}/{}", self.0.shared.replica, self.0.pool.name_any())
    }

    fn apply_message(&self, message: &Message, state: &ProviderState) {
        state.change_listener(|listener| {
            listener.jobs.get_or_insert_default().apply(message, self.0.shared.clock.now())
        });
    }
}

#[async_trait]
impl Provider for ScaleSet {
    async fn maintain(&self, state: &mut CredentialState) -> Result<Time, Error> {
        self.0.test_credential(state, None).await
    }

    async fn listen(&self, state: &ProviderState, mut stop: BoxFuture<'_, ()>) -> Result<(), Error> {
        let access = self.0.access().await?;
        // A suspended pool keeps its session, and reports a capacity of zero.
        let takes_jobs = !self.0.pool.spec.suspend && self.0.pool.serving_capabilities().assigns_jobs;
        let (cap, mut limit) = (if takes_jobs { self.0.cap } else { 0 }, state.capacity.subscribe());
        let mut slot = state.session.lock().await;
        slot.take_if(|_| *state.listener_failures() > FAILURES_A_SESSION_SURVIVES);
        let adopts = takes_jobs && self.0.pool.spec.existing_scale_set == Some(ExistingScaleSet::Adopt);
        let mut connection = self.connect(state, &mut slot).await?;
        while let Connection::Joined(id) = connection {
            *slot = if adopts { self.adopt(id, state).await? } else { None };
            *state.listener_failures() = 0;
            if slot.is_none() {
                tokio::select! {
                    () = tokio::time::sleep(if adopts { BETWEEN_TRIES_TO_ADOPT } else { BETWEEN_LOOKUPS }) => {}
                    () = &mut stop => return Ok(()),
                }
            }
            if slot.is_some() || !adopts {
                connection = self.connect(state, &mut slot).await?;
            }
        }
        while let Some(session) = slot.as_mut() {
            let capacity = limit.borrow_and_update().map_or(cap, |limit| limit.min(cap));
            // GitHub reads the capacity when a poll starts, so a new one needs a new poll.
            let has_changed = limit.wait_for(|limit| limit.map_or(cap, |limit| limit.min(cap)) != capacity).map(drop);
            // Only the poll may be cancelled, because a session whose id is lost blocks the next one for minutes.
            let message = tokio::select! {
                message = session.next(capacity, access) => message?,
                () = has_changed => continue,
                () = &mut stop => break,
            };
            match message {
                // A message is handled before it is acknowledged, so after a crash in between GitHub sends it again.
                Some(message) => {
                    self.apply_message(&message, state);
                    session.acquire(&message, access).await?;
                    session.acknowledge(&message, access).await?;
                }
                None if connection == Connection::UpToDate => {}
                None => connection = self.connect(state, &mut slot).await?,
            }
            *state.listener_failures() = 0;
        }
        Ok(())
    }

    async fn register(&self, runner: &RunnerIdentity) -> Result<Registration, Error> {
        let set = self.0.pool.scale_set_id().ok_or_else(|| Error::not_ready("the pool has no scale set yet"))?;
        let access = self.0.access().await?;
        self.0.just_in_time(self, &runner.name, || access.generate_member_config(&runner.name, set)).await
    }

    /// The REST API does not show a runner's scale set, so the name only selects the runners to look up. ARC's
    /// runners, which can be in the same set, have the word `runner` where no pod of a pool has it.
    fn ownership(&self, listed: &RemoteRunner) -> Ownership {
        match listed.name.strip_prefix(&format!("{}-", self.0.pool.name_any())) {
            Some(rest) if rest.split('-').all(|word| word != "runner") => Ownership::Unconfirmed,
            _ => Ownership::Foreign,
        }
    }

    async fn find_runner(&self, name: &str) -> Result<Option<RemoteRunner>, Error> {
        let Some(set) = self.0.pool.scale_set_id() else { return Ok(None) };
        self.0.access().await?.scale_set_member(name, set).await
    }

    fn describe_runners(&self) -> String {
        format!("scale set {}", self.0.pool.scale_set_name())
    }

    async fn delete_namesake(&self) -> Result<Option<String>, Error> {
        let (access, spec) = (self.0.access().await?, ScaleSetSpec::of(&self.0.pool, self.0.owner.clone()));
        let found = access.find_scale_set(None, &spec).await?;
        let Some(set) = found.filter(|set| Some(set.id) != self.0.pool.scale_set_id()) else { return Ok(None) };
        access.delete_unused_scale_set(&set).await.map(|()| Some(self.describe_runners()))
    }

    async fn tear_down(&self, state: &ProviderState) -> Result<(), Error> {
        let pool = &self.0.pool;
        let may_have_made_one = pool.uses(RegistrationKind::ScaleSet) && pool.stored_status().grant.is_some();
        if !may_have_made_one && self.known(state).is_none() {
            return Ok(());
        }
        let mut session = state.session.lock().await;
        set_ownership::delete(&self.0, self.known(state).as_ref()).await?;
        *session = None;
        let status = Some(ListenerStatus { is_deleted: true, ..ListenerStatus::default() });
        state.change_listener(|listener| *listener = ListenerState { status, ..ListenerState::default() });
        Ok(())
    }
}
