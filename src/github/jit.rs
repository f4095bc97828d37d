//! Just-in-time runners: GitHub makes the runner's record and its key in one call.

use chrono::TimeDelta;
use http::Method;
use octocrab::models::{RunnerGroupId, actions::RunnerGroupsResponse};
use paddock_api::{ScaleSetId, Time};
use paddock_runtime::Error;
use secrecy::SecretString;
use serde::Deserialize;
use serde_json::json;

use crate::{access::Access, error::ApiError, request::parse, service::SETS};

/// A group that is deleted sooner is noticed when GitHub refuses its id.
const GROUP_RECHECK: TimeDelta = TimeDelta::hours(6);
/// The default group of every scope, and the only one of a repository.
const DEFAULT_GROUP_ID: RunnerGroupId = RunnerGroupId(1);
const MAX_GROUP_PAGES: u32 = 100;

/// octocrab's model of this response includes the runner, and fails on labels that have no `id` or `type`.
#[derive(Deserialize)]
struct Generated {
    #[serde(alias = "encodedJITConfig")]
    encoded_jit_config: SecretString,
}

impl Access {
    /// Returns the encoded configuration, which holds the runner's private key, or `None` if the name
    /// is taken. GitHub adds no label by itself.
    pub async fn generate_jit_config(
        &self,
        name: &str,
        group: Option<&str>,
        labels: &[String],
    ) -> Result<Option<SecretString>, Error> {
        let key = group.map(|group| (self.scope.api_path(), group.to_lowercase()));
        let generate = async {
            let group = match &key {
                Some(key) => self.client.groups.get_or_fetch(key, self.find_group(&key.1)).await?,
                None => DEFAULT_GROUP_ID,
            };
            let body = json!({"name": name, "runner_group_id": group, "labels": labels});
            Ok(self.rest().post(self.runners_path("/generate-jitconfig"), Some(&body)).await?)
        };
        let outcome = generate.await;
        if let (Some(key), Err(ApiError::NotFound | ApiError::Unprocessable(_))) = (&key, &outcome) {
            self.client.groups.remove_if(key, |_| true);
        }
        self.config_unless_taken(outcome)
    }

    /// Like [`Self::generate_jit_config`], for a member of a scale set.
    pub async fn generate_member_config(&self, name: &str, set: ScaleSetId) -> Result<Option<SecretString>, Error> {
        let path = format!("{SETS}/{}/generatejitconfig", set.0);
        let outcome =
            match self.admin_call(Method::POST, &path, &[], Some(json!({"name": name, "workFolder": "_work"}))).await {
                Err(ApiError::NotFound) => {
                    Err(ApiError::Unavailable("the pool's scale set is gone, and is being made again".into()))
                }
                outcome => outcome.and_then(|response| parse(&response)),
            };
        self.config_unless_taken(outcome)
    }

    pub fn name_is_taken(&self, name: &str) -> Error {
        self.explain(ApiError::Conflict(format!("a runner named {name} exists already")))
    }

    fn config_unless_taken(&self, outcome: Result<Generated, ApiError>) -> Result<Option<SecretString>, Error> {
        match outcome {
            Ok(generated) => Ok(Some(generated.encoded_jit_config)),
            Err(ApiError::Conflict(_)) => Ok(None),
            Err(error) => Err(self.explain(error)),
        }
    }

    /// GitHub has no lookup by name, and octocrab's own call reads only the first page.
    async fn find_group(&self, name: &str) -> Result<(RunnerGroupId, Time), ApiError> {
        let (octocrab, mut seen) = (self.rest_with_etags(), 0);
        for page in 1..=MAX_GROUP_PAGES {
            let route = format!("{}/actions/runner-groups?per_page=100&page={page}", self.scope.api_path());
            let listed: RunnerGroupsResponse = octocrab.get(route, None::<&()>).await?;
            if let Some(group) = listed.runner_groups.iter().find(|group| group.name.to_lowercase() == name) {
                return Ok((group.id, self.client.now() + GROUP_RECHECK));
            }
            seen += listed.runner_groups.len() as u64;
            if seen >= listed.total_count || listed.runner_groups.is_empty() {
                break;
            }
        }
        Err(ApiError::GroupUnknown(name.into()))
    }
}
