//! Asks the API server whether a pod's service account could read its pool's GitHub credential.

use chrono::TimeDelta;
use futures::future::try_join_all;
use k8s_openapi::api::{
    authorization::v1::{ResourceAttributes, SubjectAccessReview, SubjectAccessReviewSpec},
    core::v1::PodSpec,
};
use kube::{Api, Client, api::PostParams};
use paddock_api::{Explanation, RunnerPool};
use paddock_core::exposure::{self, Permission};
use paddock_runtime::{Clock, TtlCache};

/// An answer serves the pods of a burst, and a change of RBAC is still noticed within seconds.
const ANSWER_LIFETIME: TimeDelta = TimeDelta::seconds(5);

pub struct Exposure {
    client: Client,
    controller_namespace: String,
    /// Whether a service account, given by its namespace and its name, has a permission.
    answers: TtlCache<(String, String, Permission), bool>,
    clock: Clock,
}

impl Exposure {
    pub fn new(client: Client, controller_namespace: &str, clock: &Clock) -> Self {
        Self {
            client,
            controller_namespace: controller_namespace.into(),
            answers: TtlCache::new(clock),
            clock: clock.clone(),
        }
    }

    /// Returns how a job in `pod` could read the credential. A pod with no token for the API costs no call.
    pub async fn of(&self, pool: &RunnerPool, pod: &PodSpec) -> kube::Result<Option<Explanation>> {
        let Some(account) = exposure::account_with_a_token(pod) else { return Ok(None) };
        let (namespace, permissions) = (pool.key().namespace, exposure::permissions(pool, &self.controller_namespace));
        let answers = try_join_all(permissions.iter().map(|it| self.is_granted(&namespace, account, it))).await?;
        Ok(permissions.iter().zip(answers).find(|(_, is_granted)| *is_granted).map(|(it, _)| it.explain(account)))
    }

    async fn is_granted(&self, namespace: &str, account: &str, permission: &Permission) -> kube::Result<bool> {
        let groups = ["system:authenticated", "system:serviceaccounts", &format!("system:serviceaccounts:{namespace}")];
        let spec = SubjectAccessReviewSpec {
            user: Some(format!("system:serviceaccount:{namespace}:{account}")),
            groups: Some(groups.map(Into::into).into()),
            resource_attributes: Some(ResourceAttributes {
                verb: Some(permission.verb.into()),
                resource: Some(permission.resource.into()),
                namespace: Some(permission.namespace.clone()),
                name: permission.name.clone(),
                ..ResourceAttributes::default()
            }),
            ..SubjectAccessReviewSpec::default()
        };
        let ask = async {
            let review = SubjectAccessReview { spec, ..SubjectAccessReview::default() };
            let answer = Api::all(self.client.clone()).create(&PostParams::default(), &review).await?;
            Ok((answer.status.is_some_and(|status| status.allowed), self.clock.now() + ANSWER_LIFETIME))
        };
        self.answers.get_or_fetch(&(namespace.into(), account.into(), permission.clone()), ask).await
    }
}
