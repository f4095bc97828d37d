//! Who is calling. A pod proves itself once, with its service account token; after that its agent's
//! secret does, because the kubelet stops refreshing a terminating pod's token.

use std::sync::Arc;

use k8s_openapi::api::{
    apps::v1::ReplicaSet,
    authentication::v1::{TokenReview, TokenReviewSpec},
};
use kube::{Api, ResourceExt, api::PostParams};

use super::Denial;
use crate::{
    api::{RunnerPool, controller_of},
    pool::{Owner, RunnerPod},
    protocol::{AUDIENCE, Caller},
    runtime::Context,
    text::fingerprint,
};

const POD_UID_CLAIM: &str = "authentication.kubernetes.io/pod-uid";

pub struct Member {
    pub pool: Arc<RunnerPool>,
    pub pod: Arc<RunnerPod>,
}

/// What is stored of a secret. Anyone who can read pods can read this, so comparing it leaks nothing.
pub fn digest(caller: &Caller) -> String {
    fingerprint(&[&caller.secret], 64)
}

impl Member {
    /// The pod that `caller` says it is, with no proof yet.
    pub fn claimed_by(caller: &Caller, context: &Context) -> Result<Self, Denial> {
        let (key, pod) = context.pods.get(&caller.pod_uid).ok_or(Denial::Stranger)?;
        let pool = context.pool(&key).filter(|pool| pod.belongs_to(pool)).ok_or(Denial::Stranger)?;
        Ok(Self { pool, pod })
    }

    pub fn known_as(caller: &Caller, context: &Context) -> Result<Self, Denial> {
        let member = Self::claimed_by(caller, context)?;
        if member.pod.agent == Some(digest(caller)) { Ok(member) } else { Err(Denial::Stranger) }
    }

    /// Checks that `token` was issued to this very pod, and that the pod descends from the pool.
    pub async fn prove(&self, token: &str, context: &Context) -> Result<(), Denial> {
        let spec = TokenReviewSpec { token: Some(token.trim().into()), audiences: Some(vec![AUDIENCE.into()]) };
        let review = Api::all(context.hello_client.clone())
            .create(&PostParams::default(), &TokenReview { spec, ..Default::default() })
            .await?;
        let status = review.status.unwrap_or_default();
        let for_us = status.authenticated == Some(true)
            && status.audiences.iter().flatten().any(|audience| audience == AUDIENCE);
        let pod_uid = status.user.and_then(|user| user.extra?.remove(POD_UID_CLAIM)?.pop());
        let proven = for_us && pod_uid.as_ref() == Some(&self.pod.uid) && self.descends_from_pool(context).await?;
        if proven { Ok(()) } else { Err(Denial::Stranger) }
    }

    async fn descends_from_pool(&self, context: &Context) -> kube::Result<bool> {
        let Owner::ReplicaSet { name, uid } = &self.pod.owner else { return Ok(self.pod.owner == Owner::Pool) };
        let key = self.pool.key();
        let set =
            Api::<ReplicaSet>::namespaced(context.hello_client.clone(), &key.namespace).get_metadata_opt(name).await?;
        // The garbage collector may delete the pod of a ReplicaSet that is going, until the pool has taken that pod.
        let set = set.filter(|set| set.uid().as_ref() == Some(uid) && set.metadata.deletion_timestamp.is_none());
        let Some(set) = set else { return Ok(false) };
        let ours = |uid: &str| {
            context.deployments.get(uid).is_some_and(|(_, deployment)| self.pool.controls(&deployment.metadata))
        };
        Ok(controller_of(&set.metadata).is_some_and(|owner| ours(&owner.uid)))
    }
}
