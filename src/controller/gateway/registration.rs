//! Hands a starting pod what it needs to become a runner, if the policy allows that runner, and retires runners.

use std::{
    collections::BTreeMap,
    sync::{Arc, LazyLock},
    time::Duration,
};

use k8s_openapi::api::core::v1::Pod;
use kube::Api;
use paddock_api::{
    ConditionType, Explanation, Reason, RunnerPool,
    policy::{PolicyInForce, evaluate},
    validate::has_valid_labels,
};
use paddock_core::{
    backoff::Backoff,
    pod::{RunnerPod, Stage},
    provider::Deletion,
};
use paddock_protocol::{Caller, Grace, RegisterRequest, Registration, RetireAnswer};
use paddock_providers::{Providers, Purpose, RunnerIdentity};
use paddock_runtime::{Clock, Error, Live, Retry, Subscription, shares::Shares};
use tokio::time::{Instant, sleep, timeout_at};

use super::{
    containers,
    identity::{AuthenticatedPod, Authenticator},
    rejection::Rejection,
    reports::ReportWriter,
};
use crate::{
    exposure::Exposure,
    pod_limiter::PodRateLimiter,
    state::{Change, RegistrationFailure},
};

const LONGEST_WAIT: Duration = Duration::from_secs(12);
/// This retry can be quick, because an attempt that finds a cached failure does not call the provider.
const AFTER_FAILURE: Duration = Duration::from_millis(500);
/// A call takes a few tenths of a second, so one at a time would hold a burst to a few pods a second.
const CALLS_AT_ONCE: usize = 4;
const BACKOFF: Backoff = Backoff::seconds(1, 30);
/// Waiting requests are limited, because each takes a connection that other pools' agents need too.
static HELD_OPEN: LazyLock<Arc<Shares<String>>> = LazyLock::new(|| Shares::new(256));

/// A pod's annotations record the labels, runner group and `spec.registration` of its template.
type Annotations = BTreeMap<String, String>;

pub struct Registrar {
    pub authenticator: Authenticator,
    pub reports: ReportWriter,
    pub providers: Providers,
    pub policy: Live<PolicyInForce>,
    pub limiter: PodRateLimiter,
    pub exposure: Arc<Exposure>,
    pub clock: Clock,
}

impl Registrar {
    /// The request is held open until a registration is ready, so that a pod gets it at once without polling.
    /// Hundreds may wait, so each step that calls out is boxed, and takes its memory only while it runs.
    pub async fn register(&self, caller: &Caller, request: RegisterRequest) -> Result<Registration, Rejection> {
        let sender = self.starting_pod(caller)?;
        let annotations = Box::pin(self.annotations_if_fit(&sender)).await?;
        let costs_a_call = !sender.pool.as_annotated(&annotations).spec.capabilities().stores_token;
        let changed = self.changes_of(sender.pool.object.clone());
        let deadline = Instant::now() + LONGEST_WAIT;
        loop {
            // If too many requests are waiting, this pod gets one attempt and does not wait.
            let permit = HELD_OPEN.try_take(&sender.pod.namespace);
            let deadline = if permit.is_some() { deadline } else { Instant::now() };
            let attempt = || Box::pin(self.attempt(caller, &annotations, request));
            let outcome = if costs_a_call { self.in_turn(caller, deadline, attempt).await? } else { attempt().await };
            let error = match outcome {
                Ok(registration) => return Box::pin(self.reports.registration(&sender)).await.map(|()| registration),
                Err(error) => error,
            };
            let retry = error.retry;
            let news = async {
                match retry {
                    Retry::NotReady => drop(changed.next().await),
                    _ => sleep(AFTER_FAILURE).await,
                }
            };
            if error.reason == Reason::PolicyDenied {
                return Err(Rejection::Forbidden("the policy does not allow this runner"));
            }
            // Only a failed call to the provider is cached, so after any other failure the agent must back off.
            let may_retry = costs_a_call || retry == Retry::NotReady;
            if !may_retry || timeout_at(deadline, news).await.is_err() {
                return Err(error.into());
            }
        }
    }

    /// The pod is fetched because its runner labels can be long, and neither they nor its volumes are cached.
    async fn annotations_if_fit(&self, sender: &AuthenticatedPod) -> Result<Annotations, Rejection> {
        if let Some(problem) = &sender.pod.dead_sidecar {
            return Err(Rejection::Unavailable(problem.message.clone()));
        }
        let pods = Api::<Pod>::namespaced(self.authenticator.client.clone(), &sender.pod.namespace);
        let live = pods.get(&sender.pod.name).await?;
        if let Some(problem) = self.unfitness(sender, &pods, &live).await? {
            self.reports.refusal(sender, &problem).await?;
            return Err(Rejection::Unavailable(problem.message));
        }
        Ok(live.metadata.annotations.unwrap_or_default())
    }

    /// Returns why the pod must not run a job, if the cluster's rules or permissions say so.
    async fn unfitness(
        &self,
        AuthenticatedPod { pool, pod, .. }: &AuthenticatedPod,
        pods: &Api<Pod>,
        live: &Pod,
    ) -> kube::Result<Option<Explanation>> {
        let Some(spec) = &live.spec else { return Ok(None) };
        let is_proven = pool.stored_status().proven_revision.as_ref() == Some(&pod.revision);
        match self.exposure.of(pool, spec).await? {
            None if !is_proven && pod.job_containers.is_some() => containers::check_permitted(pods, pod, live).await,
            exposure => Ok(exposure),
        }
    }

    fn changes_of(&self, pool: Arc<RunnerPool>) -> Subscription<()> {
        let (providers, key) = (self.providers.clone(), pool.key());
        self.authenticator.cache.bus.subscribe_if(move |change| match change {
            Change::Secret { namespace, name } => providers.reads_secret(&pool, namespace, name),
            other => matches!(other, Change::PoolSpec(changed) if *changed == key),
        })
    }

    fn starting_pod(&self, caller: &Caller) -> Result<AuthenticatedPod, Rejection> {
        let sender = self.authenticator.authenticate(caller)?;
        let is_starting = sender.pod.stage() == Stage::Starting && sender.pod.is_warm() && !sender.pool.is_deleting();
        is_starting.then_some(sender).ok_or(Rejection::Forbidden("only a starting pod of a living pool may register"))
    }

    /// The pod and its pool are looked up again, since the wait before this may have been long.
    async fn attempt(
        &self,
        caller: &Caller,
        annotations: &Annotations,
        request: RegisterRequest,
    ) -> Result<Registration, Error> {
        let denied = || Error::new(Reason::PolicyDenied, "the pod may not register");
        let AuthenticatedPod { pool, pod, .. } = self.starting_pod(caller).map_err(|_| denied())?;
        // A tenant may be able to edit the annotations, so they are checked as a spec would be.
        let original = pool.as_annotated(annotations);
        let is_valid = pool.uses(original.spec.provider()) && has_valid_labels(&original);
        evaluate(&original, &self.policy.load()).permit().filter(|_| is_valid).ok_or_else(denied)?;
        let kind = original.spec.provider();
        let runner = RunnerIdentity {
            name: pod.name.clone(),
            labels: original.runner_labels(),
            default_labels: original.spec.default_labels,
            group: original.spec.runner_group,
            architecture: request.architecture,
        };
        self.providers.admit(&pool.object, Purpose::Serve)?.provider(kind).register(&runner).await
    }

    /// Makes a pool's pods call the provider a few at a time, and one at a time after a failure. A failure is cached for a
    /// while and returned to the other pods, so that they do not each call again.
    async fn in_turn<F: Future<Output = Result<Registration, Error>>>(
        &self,
        caller: &Caller,
        deadline: Instant,
        attempt: impl FnOnce() -> F,
    ) -> Result<Result<Registration, Error>, Rejection> {
        let sender = self.starting_pod(caller)?;
        let (state, revision) = (&sender.pool.state, sender.pod.revision.to_string());
        let has_worked = sender.pool.stored_status().proven_revision.as_ref() == Some(&sender.pod.revision)
            && !state.registration_failures.lock().contains_key(&revision);
        let lock = format!("{revision}/{}", if has_worked { fastrand::usize(..CALLS_AT_ONCE) } else { 0 });
        let guard = timeout_at(deadline, state.registration_locks.lock(&lock)).await;
        let guard = guard.map_err(|_| Rejection::Unavailable("the pool's other pods are ahead".into()))?;
        let last = state.registration_failures.lock().get(&revision).cloned();
        let last = last.filter(|last| !inputs_changed(&last.pool, &sender.pool));
        let error = match last {
            Some(last) if self.clock.now() < last.retry_at => last.error,
            last => {
                let outcome = self.limiter.call(&sender.pod, attempt()).await.ok_or_else(Rejection::too_often)?;
                let now = self.clock.now();
                let mut all = state.registration_failures.lock();
                all.retain(|key, failure| *key != revision && now < failure.retry_at + BACKOFF.longest);
                let error = match outcome {
                    // `NotReady` and `PolicyDenied` do not come from a call to GitHub, so they are not cached.
                    Err(error) if error.retry != Retry::NotReady && error.reason != Reason::PolicyDenied => error,
                    outcome => return Ok(outcome),
                };
                let failures = last.map_or(0, |last| last.failures).saturating_add(1);
                let retry_at = error.retry_at(BACKOFF, failures, now);
                all.insert(
                    revision,
                    RegistrationFailure { error: error.clone(), failures, retry_at, pool: sender.pool.object.clone() },
                );
                error
            }
        };
        drop(guard);
        Box::pin(self.reports.refusal(&sender, &error.condition())).await.map(|()| Err(error))
    }

    /// The agent cancels its job at once if its pod was not deleted, so that answer comes only from a live read.
    pub async fn grace(&self, pod: &RunnerPod) -> Result<Grace, Rejection> {
        let mut deletion = pod.deletion.clone();
        if deletion.is_none() {
            let pods = self.reports.pods.api(pod);
            deletion =
                RunnerPod::of(&self.limiter.call(pod, pods.get(&pod.name)).await.ok_or_else(Rejection::too_often)??)
                    .deletion;
        }
        Ok(deletion.map_or(Grace::Kubelet, |it| Grace::Deleted { seconds: it.grace_seconds.unwrap_or_default() }))
    }

    /// GitHub refuses to delete a runner that has a job, so after a successful deletion no job can reach the pod.
    pub async fn retire(
        &self,
        AuthenticatedPod { pool, pod, .. }: &AuthenticatedPod,
    ) -> Result<RetireAnswer, Rejection> {
        // A job that has got hold of its agent's secret must not be able to spend the quota.
        if pod.report.job.is_some() {
            return Ok(RetireAnswer::Busy);
        }
        if pod.is_retired {
            return Ok(RetireAnswer::Retired);
        }
        let admitted = self.providers.admit(&pool.object, Purpose::CleanUp)?;
        match self.limiter.call(pod, admitted.retire(pod)).await.ok_or_else(Rejection::too_often)? {
            Ok(None | Some(Deletion::Gone)) => Ok(RetireAnswer::Retired),
            Ok(Some(Deletion::Busy)) => Ok(RetireAnswer::Busy),
            Err(Error { retry: Retry::At(at), .. }) => {
                Ok(RetireAnswer::Wait { seconds: self.clock.until(at).as_secs() + 1 })
            }
            Err(error) => Err(error.into()),
        }
    }
}

/// Whether the spec, the `Authenticated` condition or the scale set has changed since a failure.
fn inputs_changed(then: &RunnerPool, now: &RunnerPool) -> bool {
    let inputs = |pool: &RunnerPool| {
        let authenticated = pool.stored_status().condition(ConditionType::Authenticated);
        (pool.metadata.generation, authenticated.map(|condition| condition.reason.clone()), pool.scale_set_id())
    };
    inputs(then) != inputs(now)
}
