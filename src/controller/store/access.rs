//! Decides who is asking, and whether Kubernetes lets them see the jobs that they ask about.

use chrono::TimeDelta;
use http::HeaderMap;
use k8s_openapi::api::{
    authentication::v1::UserInfo,
    authorization::v1::{ResourceAttributes, SubjectAccessReview, SubjectAccessReviewSpec},
    core::v1::ConfigMap,
};
use kube::{Api, Client, Resource, api::PostParams};
use paddock_api::RunnerPool;
use paddock_core::records::{Query, Question};
use paddock_runtime::{
    Clock, TtlCache,
    front_proxy::{self, FrontProxy, Peer},
};
use std::sync::Arc;

/// A new CA of the API server's is noticed within this time.
const SETTINGS_LIFETIME: TimeDelta = TimeDelta::minutes(1);

pub struct Access {
    client: Client,
    front_proxy: TtlCache<(), Option<Arc<FrontProxy>>>,
    clock: Clock,
}

impl Access {
    pub fn new(client: Client, clock: &Clock) -> Self {
        Self { client, front_proxy: TtlCache::new(clock), clock: clock.clone() }
    }

    pub async fn user(&self, peer: &Peer, headers: &HeaderMap) -> kube::Result<Option<UserInfo>> {
        if !peer.has_certificate() {
            return Ok(None);
        }
        let read = async {
            let maps = Api::<ConfigMap>::namespaced(self.client.clone(), front_proxy::NAMESPACE);
            let settings = maps.get_opt(front_proxy::CONFIG_MAP).await?.as_ref().and_then(FrontProxy::read);
            kube::Result::<_>::Ok((settings.map(Arc::new), self.clock.now() + SETTINGS_LIFETIME))
        };
        let settings = self.front_proxy.get_or_fetch(&(), read).await?;
        Ok(settings.and_then(|settings| settings.user(peer, headers, self.clock.now())))
    }

    /// Says which right the user lacks, if any. A pod's log needs the right that it needed while the pod existed.
    pub async fn refusal(&self, user: &UserInfo, query: &Query) -> kube::Result<Option<String>> {
        let (group, pools) = (RunnerPool::group(&()), RunnerPool::plural(&()));
        let further = match query.question {
            Question::Log(_) => Some(("get", "", "pods", Some("log"))),
            Question::CacheRemoval(_) => Some(("delete", &*group, &*pools, None)),
            _ => None,
        };
        for (verb, group, resource, subresource) in [("list", &*group, &*pools, None)].into_iter().chain(further) {
            let attributes = ResourceAttributes {
                verb: Some(verb.into()),
                group: Some(group.into()),
                resource: Some(resource.into()),
                subresource: subresource.map(Into::into),
                namespace: query.namespace.clone(),
                ..ResourceAttributes::default()
            };
            if !self.allows(user, attributes).await? {
                let name = user.username.as_deref().unwrap_or_default();
                let what = subresource.map_or(resource.into(), |part| format!("{resource}/{part}"));
                let place = query.namespace.as_ref().map_or("all namespaces".into(), |it| format!("namespace {it}"));
                let (act, role) = if verb == "delete" { ("delete", "edit") } else { ("see", "view") };
                return Ok(Some(format!(
                    "user {name:?} may not {verb} {what} in {place}, and so may not {act} this; pass -n with a namespace that you can {role}, or ask for the role {role}"
                )));
            }
        }
        Ok(None)
    }

    async fn allows(&self, user: &UserInfo, attributes: ResourceAttributes) -> kube::Result<bool> {
        let UserInfo { username: user, uid, groups, extra } = user.clone();
        let resource_attributes = Some(attributes);
        let spec = SubjectAccessReviewSpec { user, uid, groups, extra, resource_attributes, ..Default::default() };
        let review = SubjectAccessReview { spec, ..SubjectAccessReview::default() };
        let answer = Api::all(self.client.clone()).create(&PostParams::default(), &review).await?;
        Ok(answer.status.is_some_and(|status| status.allowed))
    }
}
