//! Answers the calls that pods make before they use the cache. A pool's owner is told of each cause of a refusal.

use std::sync::Arc;

use k8s_openapi::api::events::v1::Event;
use paddock_api::{Explanation, Reason};
use paddock_core::{cache::Grant, notice::Notice, pod::Stage};
use paddock_protocol::{
    cache::{Access, Action, Archive, Granted},
    text::fingerprint,
};
use paddock_runtime::{Events, Retry, TtlCache};

use super::{identity::AuthenticatedPod, rejection::Rejection};
use crate::{
    cache::{Archives, GrantSigner, Grants},
    pod_limiter::PodRateLimiter,
};

/// A pod makes one call for each action, and one for a grant every few minutes.
const CALLS_FOR_A_POD: u32 = 36;
const STORE_IS_OFF: &str = "the store is turned off; an administrator can turn it on with the chart's store.enabled";

pub struct CacheAccess {
    grants: Grants,
    signer: Arc<GrantSigner>,
    /// This is `None` if the store is turned off.
    archives: Option<Arc<Archives>>,
    events: Events,
    /// The ids of the Events that have been published lately, so that a refusal seldom costs a write.
    published: TtlCache<String, ()>,
    limiter: PodRateLimiter,
}

impl CacheAccess {
    pub fn new(grants: Grants, signer: Arc<GrantSigner>, archives: Option<Archives>, events: Events) -> Self {
        let (published, limiter) = (TtlCache::new(&events.clock), PodRateLimiter::with_burst(CALLS_FOR_A_POD));
        Self { grants, signer, archives: archives.map(Arc::new), events, published, limiter }
    }

    pub async fn grant(&self, sender: &AuthenticatedPod, token: &str) -> Result<Granted<Access>, Rejection> {
        let decide = async {
            if self.archives.is_none() {
                return Ok(Err(STORE_IS_OFF.into()));
            }
            self.grants.grant(&sender.pool.object, &sender.pod, token).await
        };
        let outcome = self.limiter.call(&sender.pod, decide).await.ok_or_else(Rejection::too_often)?;
        let problem = match &outcome {
            Ok(answer) => answer.as_ref().err(),
            Err(error) => (error.retry != Retry::NotReady).then_some(&error.message),
        };
        if let Some(why) = problem {
            self.warn(sender, &format!("a job has used GitHub's cache instead of the store's, because {why}")).await;
        }
        Ok(outcome?.map(|grant| self.signer.sign(&grant)))
    }

    pub async fn archive(&self, sender: &AuthenticatedPod, action: &Action) -> Result<Granted<Archive>, Rejection> {
        let AuthenticatedPod { pool, pod, .. } = sender;
        let is_listed = pool.spec.cache.iter().any(|cache| cache.actions().any(|it| it == *action));
        let Some(github) = pool.pinned_github().filter(|_| is_listed && pod.stage() == Stage::Starting) else {
            return Ok(Err(format!("the pool does not list action {action}, or the pod is not starting")));
        };
        let Some(archives) = &self.archives else { return Ok(Err(STORE_IS_OFF.into())) };
        let github = github.of_public_actions();
        let get = archives.get(&github, action, Grant::to_read_archives(&github, pool.key(), &pod.uid));
        let outcome = self.limiter.call(pod, get).await.ok_or_else(Rejection::too_often)?;
        if let Err(why) = &outcome {
            self.warn(sender, why).await;
        }
        Ok(outcome)
    }

    async fn warn(&self, AuthenticatedPod { pool, .. }: &AuthenticatedPod, message: &str) {
        let id = fingerprint(&[pool.id(), message], 16);
        if self.published.get(&id).is_none() {
            self.published.insert(id.clone(), (), self.events.clock.now() + chrono::TimeDelta::minutes(10));
            let notice = Notice::Warning(Explanation::new(Reason::CacheUnavailable, message));
            self.events.publish_once(&*pool.object, &notice, &id, Event::default()).await;
        }
    }
}
