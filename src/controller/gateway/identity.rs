//! Authenticates agents. A pod proves its identity once, with its service account token. Later calls use
//! the agent's secret, because the kubelet stops refreshing a terminating pod's token.
//!
//! The pod is bound to that secret before it gets a registration. Until then, a secret that the gateway has signed for the
//! pod will do, which saves a write for each job.

use std::sync::Arc;

use chrono::TimeDelta;
use k8s_openapi::api::{
    apps::v1::ReplicaSet,
    authentication::v1::{TokenReview, TokenReviewSpec},
};
use kube::{Api, Client, ResourceExt, api::PostParams};
use paddock_api::controller_of;
use paddock_core::pod::{Owner, RunnerPod};
use paddock_protocol::{AUDIENCE, Caller, text::fingerprint};
use paddock_runtime::{Clock, Signer};

use super::rejection::Rejection;
use crate::state::{Cache, Pool};

/// An agent that has not been bound within a few seconds says hello again, for as long as that takes.
const SIGNED_SECRET_LIFETIME: TimeDelta = TimeDelta::minutes(10);
const POD_UID_CLAIM: &str = "authentication.kubernetes.io/pod-uid";

pub struct AuthenticatedPod {
    pub pool: Pool,
    pub pod: Arc<RunnerPod>,
    /// The hash of the caller's secret, or `None` if the controller acts on the agent's behalf.
    pub agent: Option<String>,
}

/// Returns the hash of the agent's secret. Anyone who can read pods can read the hash, so comparing it leaks nothing.
fn secret_hash(caller: &Caller) -> String {
    fingerprint(&[&caller.secret], 64)
}

#[derive(Clone)]
pub struct Authenticator {
    pub client: Client,
    pub cache: Arc<Cache>,
    pub signer: Arc<Signer>,
    pub clock: Clock,
}

impl Authenticator {
    /// Authenticates a pod that has already sent `Hello`. This reads only the cache.
    pub fn authenticate(&self, caller: &Caller) -> Result<AuthenticatedPod, Rejection> {
        let is_signed = || {
            let signed: Option<(String, String)> = self.signer.verify(&caller.secret, self.clock.now());
            signed.is_some_and(|(uid, _)| uid == caller.pod_uid)
        };
        let is_known =
            |sender: &AuthenticatedPod| sender.pod.agent == sender.agent || sender.pod.agent.is_none() && is_signed();
        self.claimed_by(caller).filter(is_known).ok_or(Rejection::Unauthenticated)
    }

    /// Returns a secret that authenticates the caller until its pod is bound. It is as hard to guess as the caller's own.
    pub fn signed_secret(&self, caller: &Caller) -> String {
        self.signer.sign(&(&caller.pod_uid, secret_hash(caller)), self.clock.now() + SIGNED_SECRET_LIFETIME)
    }

    /// Authenticates a `Hello`. A repeated one is not checked here, because `ReportWriter::bind_agent` checks its secret.
    pub async fn authenticate_hello(&self, caller: &Caller, token: &str) -> Result<AuthenticatedPod, Rejection> {
        let sender = self.claimed_by(caller).ok_or(Rejection::Unauthenticated)?;
        let is_proven = sender.pod.agent.is_some()
            || self.was_issued_to(&sender.pod, token).await? && self.descends_from_pool(&sender).await?;
        if is_proven { Ok(sender) } else { Err(Rejection::Unauthenticated) }
    }

    fn claimed_by(&self, caller: &Caller) -> Option<AuthenticatedPod> {
        let (key, pod) = self.cache.pods.get(&caller.pod_uid)?;
        Some(AuthenticatedPod {
            pool: self.cache.pool(&key).filter(|pool| pod.belongs_to(pool))?,
            pod,
            agent: Some(secret_hash(caller)),
        })
    }

    async fn was_issued_to(&self, pod: &RunnerPod, token: &str) -> kube::Result<bool> {
        let spec = TokenReviewSpec { token: Some(token.trim().into()), audiences: Some(vec![AUDIENCE.into()]) };
        let review = Api::all(self.client.clone())
            .create(&PostParams::default(), &TokenReview { spec, ..Default::default() })
            .await?;
        let status = review.status.unwrap_or_default();
        let for_us = status.authenticated == Some(true)
            && status.audiences.iter().flatten().any(|audience| audience == AUDIENCE);
        let pod_uid = status.user.and_then(|user| user.extra?.remove(POD_UID_CLAIM)?.pop());
        Ok(for_us && pod_uid.as_ref() == Some(&pod.uid))
    }

    async fn descends_from_pool(&self, AuthenticatedPod { pool, pod, .. }: &AuthenticatedPod) -> kube::Result<bool> {
        let Owner::ReplicaSet { name, uid } = &pod.owner else { return Ok(pod.owner == Owner::Pool) };
        let key = pool.key();
        let set = Api::<ReplicaSet>::namespaced(self.client.clone(), &key.namespace).get_metadata_opt(name).await?;
        // A terminating ReplicaSet is refused: the garbage collector may delete its pod until that pod is detached.
        let set = set.filter(|set| set.uid().as_ref() == Some(uid) && set.metadata.deletion_timestamp.is_none());
        let Some(set) = set else { return Ok(false) };
        let ours = self.cache.deployment(pool, &key.name).and_then(|deployment| deployment.metadata.uid.clone());
        Ok(controller_of(&set.metadata).is_some_and(|owner| Some(&owner.uid) == ours.as_ref()))
    }
}
