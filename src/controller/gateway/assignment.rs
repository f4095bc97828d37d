//! Hands an agent the job that the dispatcher has chosen for its pod, and a token that is good for that job alone.

use std::{
    sync::{Arc, LazyLock},
    time::Duration,
};

use paddock_core::pod::{RunnerPod, Stage};
use paddock_protocol::{Architecture, Assignment, Caller};
use paddock_providers::{Providers, Purpose, RunnerIdentity};
use paddock_runtime::shares::Shares;
use tokio::time::timeout;

use super::{
    identity::{AuthenticatedPod, Authenticator},
    rejection::Rejection,
    reports::ReportWriter,
};
use crate::{exposure::Exposure, pod_limiter::PodRateLimiter, state::Change};

/// An agent waits 25 s for an answer.
const LONGEST_WAIT: Duration = Duration::from_secs(15);
/// Waiting requests may take half of a replica's connections. Further idle pods ask once a second.
static HELD_OPEN: LazyLock<Arc<Shares<String>>> = LazyLock::new(|| Shares::new(512));

pub struct Assignments {
    pub authenticator: Authenticator,
    pub reports: ReportWriter,
    pub providers: Providers,
    pub limiter: PodRateLimiter,
    pub exposure: Arc<Exposure>,
}

/// A pod that was made for its job gets it only when all of its containers run, so that a job never starts and then hangs.
fn must_wait(pod: &RunnerPod) -> bool {
    pod.reserved.as_ref().is_none_or(|it| pod.stage() == Stage::Busy && (it.is_pending || it.problem.is_some()))
}

impl Assignments {
    /// The request is held open until the pod has a job, so that it starts with no delay.
    pub async fn next(&self, caller: &Caller) -> Result<Assignment, Rejection> {
        let RunnerPod { uid, namespace, .. } = RunnerPod::clone(&self.authenticator.authenticate(caller)?.pod);
        let changed = (self.authenticator.cache.bus)
            .subscribe_if(move |change| matches!(change, Change::Pod(_, pod) if pod.uid == uid));
        let assigned = async {
            while must_wait(&self.authenticator.authenticate(caller).ok()?.pod) {
                changed.next().await;
            }
            Some(())
        };
        if let Some(_permit) = HELD_OPEN.try_take(&namespace) {
            // The pod is looked up again below, so the outcome of the wait is not needed.
            let _ = timeout(LONGEST_WAIT, assigned).await;
        }
        let sender = self.authenticator.authenticate(caller)?;
        if must_wait(&sender.pod) {
            return Ok(Assignment::NotYet);
        }
        // This step is boxed, so that the many requests that only wait do not carry its memory.
        self.limiter.call(&sender.pod, Box::pin(self.hand_over(&sender))).await.ok_or_else(Rejection::too_often)?
    }

    async fn hand_over(&self, sender: &AuthenticatedPod) -> Result<Assignment, Rejection> {
        let AuthenticatedPod { pool, pod, .. } = sender;
        // A job that was reserved while the policy allowed it counts as running.
        let queue = self.providers.admit(&pool.object, Purpose::CleanUp)?.queue;
        let Some((queue, reserved)) = queue.zip(pod.reserved.as_ref()).filter(|_| pod.stage() == Stage::Busy) else {
            return Ok(Assignment::Withdrawn);
        };
        // A warm pod was checked when it registered.
        if reserved.reservation.has_own_pod {
            let live = self.reports.pods.api(pod).get(&pod.name).await?.spec.unwrap_or_default();
            if let Some(problem) = self.exposure.of(pool, &live).await? {
                self.reports.refusal(sender, &problem).await?;
                return Err(Rejection::Unavailable(problem.message));
            }
        }
        let runner = RunnerIdentity {
            name: pod.name.clone(),
            labels: pool.runner_labels(),
            default_labels: false,
            group: None,
            architecture: Architecture::default(),
        };
        let access = queue.access(&reserved.reservation, &runner).await?;
        Ok(access.map_or(Assignment::Withdrawn, |access| Assignment::Job { access, report: pod.report.clone().into() }))
    }
}
