//! A scale set and its runners. A set is ours if we have its id on record, or if it has our mark.

use http::Method;
use secrecy::SecretString;
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::json;

use super::{
    Access, Runner,
    error::{Error, Refusal},
};
use crate::{
    api::{Problem, Reason, RunnerPool, ScaleSetId, ScaleSetStatus, names::OwnerLabel},
    text::distinct,
};

pub(super) const SETS: &str = "runtime/runnerscalesets";
pub(super) const AGENTS: &str = "distributedtask/pools/0/agents";

#[derive(Clone, PartialEq)]
pub struct ScaleSetSpec {
    name: String,
    group: Option<String>,
    labels: Vec<String>,
    owner: OwnerLabel,
}

impl ScaleSetSpec {
    pub fn of(pool: &RunnerPool, owner: OwnerLabel) -> Self {
        let name = pool.scale_set_name();
        let labels = distinct([name.clone()].into_iter().chain(pool.runner_labels()).chain([owner.as_str().into()]));
        Self { name, group: pool.spec.runner_group.clone(), labels, owner }
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Set {
    id: ScaleSetId,
    name: String,
    runner_group_id: u64,
    #[serde(default)]
    labels: Vec<Named>,
}

#[derive(Deserialize)]
struct Named {
    name: String,
}

#[derive(Deserialize)]
struct List<T> {
    value: Vec<T>,
}

impl Set {
    fn is_marked(&self, spec: &ScaleSetSpec) -> bool {
        self.labels.iter().any(|label| label.name.eq_ignore_ascii_case(spec.owner.as_str()))
    }

    fn is_as_asked(&self, spec: &ScaleSetSpec, group: u64) -> bool {
        let has = |wanted: &String| self.labels.iter().any(|label| label.name.eq_ignore_ascii_case(wanted));
        (&self.name, self.runner_group_id, self.labels.len()) == (&spec.name, group, spec.labels.len())
            && spec.labels.iter().all(has)
    }
}

impl Access {
    /// Makes the set, or brings it up to date. If it exists and only the update fails, that is told beside its id.
    pub async fn keep_scale_set(
        &self,
        known: Option<ScaleSetId>,
        spec: &ScaleSetSpec,
    ) -> Result<(ScaleSetId, Option<Problem>), Refusal> {
        let explain = |error| match error {
            Error::Conflict(_) => {
                let message = format!(
                    "{} has a scale set named {} that is not this pool's; delete it, or set spec.scaleSetName",
                    self.scope, spec.name
                );
                Problem::new(Reason::NameConflict, message).into()
            }
            error => self.explain(error),
        };
        match self.our_set(known, spec).await.map_err(explain)? {
            Some(set) => Ok((set.id, self.write_set(Some(set), spec).await.err().map(|error| explain(error).problem))),
            None => Ok((self.write_set(None, spec).await.map_err(explain)?, None)),
        }
    }

    pub async fn delete_scale_set(&self, known: Option<&ScaleSetStatus>, spec: &ScaleSetSpec) -> Result<(), Refusal> {
        if let Some(ScaleSetStatus { id, session: Some(session) }) = known {
            self.close_session(*id, session).await;
        }
        let outcome = match self.our_set(known.map(|known| known.id), spec).await {
            Ok(Some(set)) => {
                self.administer(Method::DELETE, &format!("{SETS}/{}", set.id.0), &[], None).await.map(drop)
            }
            Ok(None) | Err(Error::GroupUnknown(_)) => Ok(()),
            Err(error) => Err(error),
        };
        match outcome {
            Ok(()) | Err(Error::NotFound) => Ok(()),
            Err(Error::Unprocessable(why)) => Err(self.explain(Error::Unavailable(why))),
            Err(error) => Err(self.explain(error)),
        }
    }

    async fn our_set(&self, known: Option<ScaleSetId>, spec: &ScaleSetSpec) -> Result<Option<Set>, Error> {
        if let Some(id) = known {
            match self.administer(Method::GET, &format!("{SETS}/{}", id.0), &[], None).await {
                Err(Error::NotFound) => {}
                outcome => return outcome?.json(),
            }
        }
        let group = self.service_group(spec).await?.to_string();
        let named: Vec<Set> = self.find(SETS, &[("runnerGroupId", &group), ("name", &spec.name)]).await?;
        Ok(named.into_iter().find(|set| set.is_marked(spec)))
    }

    async fn write_set(&self, live: Option<Set>, spec: &ScaleSetSpec) -> Result<ScaleSetId, Error> {
        let group = self.service_group(spec).await?;
        let (method, path) = match live {
            Some(set) if set.is_as_asked(spec, group) => return Ok(set.id),
            Some(set) => (Method::PATCH, format!("{SETS}/{}", set.id.0)),
            None => (Method::POST, SETS.into()),
        };
        let labels: Vec<_> = spec.labels.iter().map(|name| json!({"type": "System", "name": name})).collect();
        let body = json!({"name": spec.name, "runnerGroupId": group, "labels": labels, "RunnerSetting": {"disableUpdate": true}});
        Ok(self.administer(method, &path, &[], Some(body)).await?.json::<Set>()?.id)
    }

    async fn service_group(&self, spec: &ScaleSetSpec) -> Result<u64, Error> {
        #[derive(Deserialize)]
        struct Group {
            id: u64,
        }
        let Some(name) = &spec.group else { return Ok(1) };
        let groups: Vec<Group> = self.find("runtime/runnergroups/", &[("groupName", name)]).await?;
        groups.first().map(|group| group.id).ok_or_else(|| Error::GroupUnknown(name.clone()))
    }

    pub(super) async fn member(&self, name: &str, set: ScaleSetId) -> Result<Option<Runner>, Error> {
        let named: Vec<Runner> = self.find(AGENTS, &[("agentName", name)]).await?;
        Ok(named.into_iter().find(|runner| runner.name == name && runner.scale_set == Some(set)))
    }

    pub(super) async fn generate_member(&self, name: &str, set: ScaleSetId) -> Result<SecretString, Error> {
        #[derive(Deserialize)]
        struct Generated {
            #[serde(rename = "encodedJITConfig")]
            config: SecretString,
        }
        let (path, body) =
            (format!("{SETS}/{}/generatejitconfig", set.0), json!({"name": name, "workFolder": "_work"}));
        match self.administer(Method::POST, &path, &[], Some(body)).await {
            Err(Error::NotFound) => {
                Err(Error::Unavailable("the pool's scale set is gone, and is being made again".into()))
            }
            outcome => Ok(outcome?.json::<Generated>()?.config),
        }
    }

    async fn find<T: DeserializeOwned>(&self, path: &str, query: &[(&str, &str)]) -> Result<Vec<T>, Error> {
        Ok(self.administer(Method::GET, path, query, None).await?.json::<List<T>>()?.value)
    }
}
