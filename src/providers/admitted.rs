//! A pool that [`crate::Providers::admit`] has admitted, and the work that is the same for every provider.

use std::{sync::Arc, time::Duration};

use futures::future::join_all;
use paddock_api::{RegistrationKind, RunnerPool, Time};
use paddock_core::{
    backoff::Backoff,
    pod::RunnerPod,
    provider::{Deletion, JobState, RemoteRunner},
};
use paddock_runtime::{Clock, Error};
use tracing::warn;

use crate::{
    provider::{Account, Ownership, Provider},
    queue::JobQueue,
    state::ProviderState,
};

const AFTER_FAILED_TEST: Backoff = Backoff::seconds(1, 60);
const AFTER_FAILED_LISTEN: Backoff = Backoff { first: Duration::from_millis(500), longest: Duration::from_secs(15) };

pub struct Admitted {
    pub(crate) pool: Arc<RunnerPool>,
    /// Every kind of provider for the pool's CI service is here, whether or not the pool uses it.
    pub(crate) providers: Vec<(RegistrationKind, Box<dyn Provider>)>,
    pub account: Arc<dyn Account>,
    /// This is `None` unless Paddock dispatches the pool's jobs.
    pub queue: Option<Arc<dyn JobQueue>>,
    pub(crate) clock: Clock,
}

impl Admitted {
    /// A pod's annotation can name a kind of another CI service, and the first of this service's then stands in for it.
    pub fn provider(&self, kind: RegistrationKind) -> &dyn Provider {
        self.select(move |it| it == kind).next().unwrap_or(self.providers[0].1.as_ref())
    }

    /// Returns the providers that may have runners. There are two while a change of `spec.registration` rolls out.
    pub fn with_runners(&self) -> impl Iterator<Item = &dyn Provider> {
        self.select(|kind| {
            self.pool.uses(kind) || kind.capabilities().has_scale_set && self.pool.scale_set_id().is_some()
        })
    }

    fn select(&self, test: impl Fn(RegistrationKind) -> bool) -> std::vec::IntoIter<&dyn Provider> {
        let chosen = self.providers.iter().filter(|(kind, _)| test(*kind));
        chosen.map(|(_, provider)| provider.as_ref()).collect::<Vec<_>>().into_iter()
    }

    /// Maintains the providers in use, and tears down the others. Returns when to do that again.
    pub async fn maintain(&self, state: &ProviderState) -> Time {
        let mut credential = state.credential.lock().clone().unwrap_or_default();
        credential.status.expires_at.take_if(|_| !self.pool.any_capability(|it| it.stores_token));
        let maintained = async {
            let mut next = Time::MAX_UTC;
            for provider in self.select(|kind| self.pool.uses(kind)) {
                next = next.min(provider.maintain(&mut credential).await?);
            }
            Ok::<_, Error>(next)
        };
        let maintained = maintained.await;
        let unused = self.select(|kind| !self.pool.uses(kind) && !kind.capabilities().assigns_jobs);
        let torn_down = self.tear_down_each(unused, state).await.map(|()| Time::MAX_UTC);
        credential.status.problem = maintained.as_ref().err().map(Error::condition);
        let has_failed = maintained.is_err() || torn_down.is_err();
        credential.failures = if has_failed { credential.failures.saturating_add(1) } else { 0 };

        let before = state.credential.lock().replace(credential.clone());
        if before.is_none_or(|before| before.status != credential.status) {
            credential.status.problem.iter().for_each(|problem| warn!("the credential cannot be used: {problem}"));
            (state.on_change)();
        }
        let retry_at = |error| self.retry_at(&error, AFTER_FAILED_TEST, credential.failures);
        maintained.unwrap_or_else(retry_at).min(torn_down.unwrap_or_else(retry_at))
    }

    /// Listens for the pool's jobs until `stop` resolves. After a failure, it returns when to listen again.
    ///
    /// A provider that listens is also torn down here, so that this never overlaps with its next use.
    pub async fn listen(&self, state: &ProviderState, stop: impl Future<Output = ()> + Send) -> Option<Time> {
        let listeners =
            |is_used| self.select(move |it| it.capabilities().assigns_jobs && self.pool.uses(it) == is_used);
        let torn_down = self.tear_down_each(listeners(false), state).await;
        let outcome = match listeners(true).next() {
            Some(provider) => provider.listen(state, Box::pin(stop)).await,
            None => torn_down,
        };
        let Err(error) = outcome else {
            *state.listener_failures() = 0;
            return None;
        };
        state.change_listener(|listener| {
            let problem = Some(error.condition());
            if std::mem::replace(&mut listener.status.get_or_insert_default().problem, problem.clone()) != problem {
                warn!("the pool's jobs are not listened for: {error}");
            }
            listener.failures = listener.failures.saturating_add(1);
            Some(self.retry_at(&error, AFTER_FAILED_LISTEN, listener.failures))
        })
    }

    /// The jitter keeps pools that failed together from all trying again together.
    fn retry_at(&self, error: &Error, backoff: Backoff, failures: u32) -> Time {
        let longest = backoff.delay(failures).mul_f64(1.0 - fastrand::f64() / 4.0);
        error.retry_at(Backoff { longest, first: longest }, 1, self.clock.now())
    }

    pub async fn tear_down(&self, state: &ProviderState) -> Result<(), Error> {
        self.tear_down_each(self.select(|_| true), state).await
    }

    /// One provider's failure does not keep the others from cleaning up.
    async fn tear_down_each(
        &self,
        providers: std::vec::IntoIter<&dyn Provider>,
        state: &ProviderState,
    ) -> Result<(), Error> {
        let outcomes = join_all(providers.map(|provider| provider.tear_down(state))).await;
        outcomes.into_iter().collect::<Result<(), _>>().inspect_err(|error| warn!("cannot clean up: {error}"))
    }

    /// Returns a list that has the runners of these busy pods. With a queue, a pod's runner is online until its job is over.
    pub async fn runners_of(&self, pods: &[&RunnerPod]) -> Result<Vec<RemoteRunner>, Error> {
        let Some(queue) = &self.queue else { return self.account.runners().await };
        let reserved = pods.iter().filter_map(|pod| Some((pod.name.clone(), &pod.reserved.as_ref()?.reservation)));
        let (names, reservations): (Vec<_>, Vec<_>) = reserved.unzip();
        let runner = |(name, state)| RemoteRunner { name, online: state != JobState::Over, ..RemoteRunner::default() };
        Ok(names.into_iter().zip(queue.states(&reservations).await?).map(runner).collect())
    }

    pub fn ownership(&self, listed: &RemoteRunner) -> Ownership {
        self.with_runners().map(|provider| provider.ownership(listed)).max().unwrap_or(Ownership::Foreign)
    }

    /// Returns a runner from the list in a form that can be deleted, if it truly is the pool's.
    pub async fn confirm(&self, listed: &RemoteRunner) -> Result<Option<RemoteRunner>, Error> {
        match self.ownership(listed) {
            Ownership::Foreign => Ok(None),
            Ownership::Unconfirmed => self.find_runner(&listed.name).await,
            Ownership::Ours => Ok(Some(listed.clone())),
        }
    }

    pub async fn find_runner(&self, name: &str) -> Result<Option<RemoteRunner>, Error> {
        for provider in self.with_runners().collect::<Vec<_>>() {
            if let Some(runner) = provider.find_runner(name).await? {
                return Ok(Some(runner));
            }
        }
        Ok(None)
    }

    /// Deletes the pod's runner, and returns `None` if there is none. The runner is found by its
    /// name, because an id that came from the pod could be any runner's.
    pub async fn retire(&self, pod: &RunnerPod) -> Result<Option<Deletion>, Error> {
        self.account.check_deletion_rate().await?;
        let runner = match pod.registration {
            Some(kind) => self.provider(kind).find_runner(&pod.name).await?,
            None => self.find_runner(&pod.name).await?,
        };
        let Some(runner) = runner else { return Ok(None) };
        self.account.delete_runner(&runner).await.map(Some)
    }
}
