//! Lists, finds and deletes a scope's runners.

use http::Method;
use paddock_api::{Lenient, ScaleSetId};
use paddock_core::provider::{Deletion, RemoteRunner};
use paddock_runtime::Error;
use serde::Deserialize;

use crate::{
    access::Access,
    error::ApiError,
    rest::{SCOPE, all_pages},
    service::AGENTS,
};

/// octocrab's model requires each label's `id` and `type`, which GitHub may leave out. The Actions
/// service's runners have this shape too.
#[derive(Deserialize)]
pub struct Runner {
    id: u64,
    name: String,
    status: Option<Lenient<String>>,
    #[serde(default)]
    busy: bool,
    #[serde(default)]
    labels: Vec<Label>,
    /// Only the Actions service returns this field.
    #[serde(rename = "runnerScaleSetId")]
    scale_set: Option<ScaleSetId>,
}

#[derive(Deserialize)]
struct Label {
    name: String,
}

impl From<Runner> for RemoteRunner {
    fn from(Runner { id, name, status, busy, labels, scale_set }: Runner) -> Self {
        let online = status.as_ref().and_then(Lenient::get).is_some_and(|status| status == "online");
        Self { id, name, online, busy, labels: labels.into_iter().map(|label| label.name).collect(), scale_set }
    }
}

impl Access {
    /// Lists every runner of the scope. Paging is by offset, so under churn one can be missed.
    pub async fn runners(&self) -> Result<Vec<RemoteRunner>, Error> {
        let all = all_pages::<Runner>(&self.rest_with_etags(), self.runners_path("?per_page=100")).await;
        Ok(all.map_err(|error| self.explain(error))?.into_iter().map(Into::into).collect())
    }

    pub async fn runner_named(&self, name: &str) -> Result<Option<RemoteRunner>, Error> {
        let named = all_pages::<Runner>(&self.rest(), self.runners_path(&format!("?name={name}"))).await;
        Ok(named.map_err(|error| self.explain(error))?.into_iter().find(|runner| runner.name == name).map(Into::into))
    }

    pub async fn scale_set_member(&self, name: &str, set: ScaleSetId) -> Result<Option<RemoteRunner>, Error> {
        let named: Vec<Runner> =
            self.find(AGENTS, &[("agentName", name)]).await.map_err(|error| self.explain(error))?;
        Ok(named.into_iter().find(|runner| runner.name == name && runner.scale_set == Some(set)).map(Into::into))
    }

    pub async fn delete(&self, runner: &RemoteRunner) -> Result<Deletion, Error> {
        let outcome = match runner.scale_set {
            Some(_) => self.admin_call(Method::DELETE, &format!("{AGENTS}/{}", runner.id), &[], None).await.map(drop),
            None => self.rest().actions().delete_org_runner(SCOPE, runner.id.into()).await.map_err(Into::into),
        };
        match outcome {
            // This credential has just listed the runner, so here a 404 does mean that it is gone.
            Ok(()) | Err(ApiError::NotFound) => Ok(Deletion::Gone),
            Err(ApiError::Unprocessable(_)) => Ok(Deletion::Busy),
            Err(error) => Err(self.explain(error)),
        }
    }
}
