//! Just-in-time runners: GitHub makes the runner's record and its key in one call.

use chrono::{TimeDelta, Utc};
use http::Method;
use secrecy::SecretString;
use serde::Deserialize;
use serde_json::json;

use super::{
    Access, Deletion, Mark,
    error::{Error, Refusal},
    request::Request,
};

/// A group that is deleted sooner is noticed when GitHub refuses its id.
const GROUP_RECHECK: TimeDelta = TimeDelta::hours(6);

pub struct NewRunner<'a> {
    pub name: &'a str,
    pub group: Option<&'a str>,
    /// All of them: GitHub adds none by itself.
    pub labels: Vec<String>,
    pub mark: &'a Mark,
}

#[derive(Clone, Copy, Debug, Deserialize)]
pub(super) struct GroupId(u64);

impl GroupId {
    /// The default group of every scope, and the only one of a repository.
    const DEFAULT: Self = Self(1);
}

impl Access {
    /// Returns the encoded configuration, which holds the runner's private key.
    pub async fn just_in_time(&self, runner: &NewRunner<'_>) -> Result<SecretString, Refusal> {
        match self.generate(runner).await {
            // The answer to an earlier call was lost, and a configuration cannot be fetched again.
            Err(Error::Conflict(_)) => {
                let earlier = self.runner(runner.name, runner.mark).await?;
                if let Some(earlier) = earlier
                    && self.delete(&earlier).await? == Deletion::Gone
                {
                    return self.generate(runner).await.map_err(|error| self.explain(error));
                }
                Err(self.explain(Error::Conflict(format!("a runner named {} exists already", runner.name))))
            }
            outcome => outcome.map_err(|error| self.explain(error)),
        }
    }

    async fn generate(&self, runner: &NewRunner<'_>) -> Result<SecretString, Error> {
        #[derive(Deserialize)]
        struct Generated {
            encoded_jit_config: SecretString,
        }
        if let Mark::ScaleSet { id, .. } = runner.mark {
            let set = id.ok_or_else(|| Error::Unavailable("the pool has no scale set yet".into()))?;
            return self.generate_member(runner.name, set).await;
        }
        let key = runner.group.map(|name| (self.scope.api_path(), name.to_lowercase()));
        let group = match &key {
            Some(key) => self.group(key).await?,
            None => GroupId::DEFAULT,
        };
        let body = json!({"name": runner.name, "runner_group_id": group.0, "labels": runner.labels});
        let request = Request::new(Method::POST, self.runners_path("/generate-jitconfig")).with(body);
        let outcome = self.call(request).await;
        if let (Some(key), Err(Error::NotFound | Error::Unprocessable(_))) = (&key, &outcome) {
            self.client.memory.groups.forget(key);
        }
        Ok(outcome?.json::<Generated>()?.encoded_jit_config)
    }

    /// GitHub has no lookup by name.
    async fn group(&self, key: &(String, String)) -> Result<GroupId, Error> {
        #[derive(Deserialize)]
        struct Page {
            runner_groups: Vec<Group>,
        }
        #[derive(Deserialize)]
        struct Group {
            id: GroupId,
            name: String,
        }
        let (known, (scope, name)) = (&self.client.memory.groups, key);
        if let Some(id) = known.get(key) {
            return Ok(id);
        }
        let first = Request::new(Method::GET, format!("{scope}/actions/runner-groups?per_page=100")).conditional();
        let groups = self.pages(first, |page: Page| page.runner_groups).await?;
        let group = groups.into_iter().find(|group| group.name.to_lowercase() == *name);
        let id = group.ok_or_else(|| Error::GroupUnknown(name.clone()))?.id;
        known.keep(key.clone(), id, Utc::now() + GROUP_RECHECK);
        Ok(id)
    }
}
