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
use paddock_api::{ExistingScaleSet, Reason, ScaleSetId, ScaleSetStatus};
use paddock_github::{Access, FoundScaleSet, ScaleSetSpec};
use paddock_protocol::text::fingerprint;
use paddock_runtime::{Error, write};

use super::account::GithubAccount;

/// This key holds the scale set's id or, until that is known, its group and name.
const CLAIM_KEY: &str = "scaleSet";

pub enum Found {
    Own(FoundScaleSet),
    Foreign(FoundScaleSet),
}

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

    async fn find(
        &self,
        known: Option<&ScaleSetStatus>,
        spec: &ScaleSetSpec,
        access: &Access,
    ) -> Result<Option<Found>, Error> {
        let known = known.filter(|set| !set.joined).map(|set| set.id).or(self.id());
        let is_ours =
            |set: &FoundScaleSet| set.is_marked || Some(set.id) == known || self.stored == Some(by_name(spec));
        let found = access.find_scale_set(known, spec).await?;
        Ok(found.map(|set| if is_ours(&set) { Found::Own(set) } else { Found::Foreign(set) }))
    }

    /// The labels go before the session, so that they cannot replace those of the set's next owner.
    async fn release(
        &mut self,
        set: &FoundScaleSet,
        known: Option<&ScaleSetStatus>,
        spec: &ScaleSetSpec,
        access: &Access,
    ) -> Result<(), Error> {
        let unmarked = access.release_scale_set(set, spec).await;
        if let Some(session) = session_on(set, known) {
            access.close_session(set.id, session).await;
        }
        unmarked?;
        self.store(None).await
    }
}

fn session_on<'a>(set: &FoundScaleSet, known: Option<&'a ScaleSetStatus>) -> Option<&'a str> {
    known.filter(|known| known.id == set.id)?.session.as_deref()
}

fn by_name(spec: &ScaleSetSpec) -> String {
    format!("{}/{}", spec.group.as_deref().unwrap_or_default(), spec.name)
}

/// Returns the scale set for the pool's runners. It creates the set, or gives it up, as `spec.existingScaleSet` says.
pub async fn resolve(
    account: &GithubAccount,
    known: Option<&ScaleSetStatus>,
    spec: &ScaleSetSpec,
) -> Result<Found, Error> {
    let access = account.access().await?;
    let mut claim = Claim::read(account, access).await?;
    let set = match (claim.find(known, spec, access).await?, account.pool.spec.existing_scale_set.unwrap_or_default()) {
        (Some(Found::Foreign(_)), ExistingScaleSet::Refuse) => return Err(access.scale_set_conflict(spec)),
        (Some(foreign @ Found::Foreign(_)), _) => return Ok(foreign),
        (Some(Found::Own(set)), ExistingScaleSet::Join) => {
            return claim.release(&set, known, spec, access).await.map(|()| Found::Foreign(set));
        }
        (Some(Found::Own(set)), _) => set,
        (None, ExistingScaleSet::Join) => {
            let message = format!(
                "{} has no scale set named {} in the pool's runner group; correct spec.scaleSetName or spec.runnerGroup, or set spec.existingScaleSet: Adopt to make the set",
                access.scope, spec.name
            );
            return Err(Error::new(Reason::ScaleSetNotFound, message));
        }
        (None, _) => {
            claim.store(Some(by_name(spec))).await?;
            let created = access.create_scale_set(spec).await;
            if created.as_ref().is_err_and(|error| error.reason == Reason::NameConflict) {
                claim.store(None).await?;
            }
            created?
        }
    };
    claim.store((!set.is_marked).then(|| set.id.0.to_string())).await?;
    Ok(Found::Own(set))
}

/// Deletes the pool's own scale set, or gives it up if the pool is only to join it.
pub async fn delete(account: &GithubAccount, known: Option<&ScaleSetStatus>) -> Result<(), Error> {
    let access = account.access().await?;
    let mut claim = Claim::read(account, access).await?;
    let spec = ScaleSetSpec::of(&account.pool, account.owner.clone());
    match claim.find(known, &spec, access).await {
        Ok(Some(Found::Own(set))) if account.pool.spec.existing_scale_set == Some(ExistingScaleSet::Join) => {
            claim.release(&set, known, &spec, access).await?
        }
        Ok(Some(Found::Own(set))) => access.delete_scale_set(set.id, session_on(&set, known)).await?,
        Err(error) if error.reason != Reason::RunnerGroupNotFound => return Err(error),
        Ok(_) | Err(_) => {}
    }
    claim.store(None).await
}
