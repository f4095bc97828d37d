//! Decides which scale set is a pool's: the one whose id is in the pool's status, or that has its owner label.
//!
//! Enterprise Server before 3.21 drops that label, and a status can be lost. So a claim is stored
//! in a ConfigMap before a set is created, in the controller's namespace, where no tenant can forge one. The
//! claim is kept only if GitHub returns the set without the label.

use std::collections::BTreeMap;

use k8s_openapi::{api::core::v1::ConfigMap, apimachinery::pkg::apis::meta::v1::ObjectMeta};
use kube::{
    Api, ResourceExt,
    api::{DeleteParams, Patch},
};
use paddock_api::{Reason, ScaleSetId, ScaleSetStatus};
use paddock_github::{Access, FoundScaleSet, ScaleSetSpec};
use paddock_protocol::text::fingerprint;
use paddock_runtime::{Error, write};

use super::account::GithubAccount;

/// This key holds the scale set's id or, until that is known, its group and name.
const CLAIM_KEY: &str = "scaleSet";

struct Claim {
    maps: Api<ConfigMap>,
    name: String,
    stored: Option<String>,
}

impl Claim {
    async fn read(account: &GithubAccount, access: &Access) -> Result<Self, Error> {
        let github = account.pool.pinned_github().map(String::from).unwrap_or_default();
        let digest = fingerprint(&[account.owner.as_str(), &github, &access.scope.api_path()], 20);
        let name = format!("paddock-scale-set-{digest}");
        let maps = Api::<ConfigMap>::namespaced(account.shared.client.clone(), &account.shared.namespace);
        let stored = maps.get_opt(&name).await?.and_then(|map| map.data?.remove(CLAIM_KEY));
        Ok(Self { maps, name, stored })
    }

    fn id(&self) -> Option<ScaleSetId> {
        self.stored.as_ref()?.parse().ok().map(ScaleSetId)
    }

    async fn store(&mut self, value: Option<String>) -> Result<(), Error> {
        match &value {
            _ if value == self.stored => {}
            None => drop(write::delete_with(&self.maps, &self.name, DeleteParams::default()).await?),
            Some(value) => {
                let metadata = ObjectMeta { name: Some(self.name.clone()), ..ObjectMeta::default() };
                let data = Some(BTreeMap::from([(CLAIM_KEY.into(), value.clone())]));
                let map = ConfigMap { metadata, data, ..ConfigMap::default() };
                self.maps.patch(&map.name_any(), &write::as_paddock().force(), &Patch::Apply(&map)).await?;
            }
        }
        self.stored = value;
        Ok(())
    }

    /// The inner error means that somebody else's scale set has the same name.
    async fn find(
        &self,
        known: Option<ScaleSetId>,
        spec: &ScaleSetSpec,
        access: &Access,
    ) -> Result<Option<Result<FoundScaleSet, Error>>, Error> {
        let known = known.or(self.id());
        let is_ours =
            |set: &FoundScaleSet| set.is_marked || Some(set.id) == known || self.stored == Some(by_name(spec));
        let found = access.find_scale_set(known, spec).await?;
        Ok(found.map(|set| if is_ours(&set) { Ok(set) } else { Err(access.scale_set_conflict(spec)) }))
    }
}

fn by_name(spec: &ScaleSetSpec) -> String {
    format!("{}/{}", spec.group.as_deref().unwrap_or_default(), spec.name)
}

/// Returns the pool's scale set, and creates it if there is none.
pub async fn find_or_create(
    account: &GithubAccount,
    known: Option<ScaleSetId>,
    spec: &ScaleSetSpec,
) -> Result<FoundScaleSet, Error> {
    let access = account.access().await?;
    let mut claim = Claim::read(account, access).await?;
    let set = match claim.find(known, spec, access).await? {
        Some(found) => found?,
        None => {
            claim.store(Some(by_name(spec))).await?;
            let created = access.create_scale_set(spec).await;
            if created.as_ref().is_err_and(|error| error.reason == Reason::NameConflict) {
                claim.store(None).await?;
            }
            created?
        }
    };
    claim.store((!set.is_marked).then(|| set.id.0.to_string())).await?;
    Ok(set)
}

pub async fn delete(account: &GithubAccount, known: Option<&ScaleSetStatus>) -> Result<(), Error> {
    let access = account.access().await?;
    let mut claim = Claim::read(account, access).await?;
    let spec = ScaleSetSpec::of(&account.pool, account.owner.clone());
    match claim.find(known.map(|set| set.id), &spec, access).await {
        Ok(Some(Ok(set))) => {
            let session = known.filter(|known| known.id == set.id).and_then(|known| known.session.as_deref());
            access.delete_scale_set(set.id, session).await?;
        }
        Err(error) if error.reason != Reason::RunnerGroupNotFound => return Err(error),
        Ok(_) | Err(_) => {}
    }
    claim.store(None).await
}
