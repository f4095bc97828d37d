//! Finds, creates, updates and deletes scale sets.

use http::Method;
use paddock_api::{Explanation, OwnerLabel, PoolKey, Reason, RunnerPool, ScaleSetId};
use paddock_protocol::text::distinct;
use paddock_runtime::Error;
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Map, Value, json};

use crate::{
    access::Access,
    error::ApiError,
    request::{Response, parse},
    service::SETS,
};

#[derive(Clone, PartialEq)]
pub struct ScaleSetSpec {
    pub name: String,
    pub group: Option<String>,
    /// The scale set's name is the first label, because an old Enterprise Server keeps only that one.
    labels: Vec<String>,
    /// The labels that workflows ask for: the scale set's name, and the pool's `spec.labels`.
    required: Vec<String>,
    owner: OwnerLabel,
    pool: PoolKey,
}

impl ScaleSetSpec {
    pub fn of(pool: &RunnerPool, owner: OwnerLabel) -> Self {
        let name = pool.scale_set_name();
        let labels = distinct([name.clone()].into_iter().chain(pool.runner_labels()).chain([owner.as_str().into()]));
        let required = distinct([name.clone()].into_iter().chain(pool.spec.labels.iter().cloned()));
        Self { name, group: pool.spec.runner_group.clone(), labels, required, owner, pool: pool.key() }
    }

    fn labels_as_json(&self) -> Value {
        self.labels.iter().map(|name| json!({"type": "System", "name": name})).collect()
    }

    /// Returns the request body for a scale set, without its labels.
    fn settings(&self, group: u64) -> Value {
        json!({"name": self.name, "runnerGroupId": group, "RunnerSetting": {"disableUpdate": true}})
    }
}

/// A scale set as GitHub has it.
#[derive(Clone, Debug)]
pub struct FoundScaleSet {
    pub id: ScaleSetId,
    /// Whether the scale set has the pool's owner label.
    pub is_marked: bool,
    name: String,
    group: u64,
    labels: Vec<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Set {
    id: ScaleSetId,
    name: String,
    runner_group_id: u64,
    labels: Option<Vec<Named>>,
}

#[derive(Deserialize)]
struct Named {
    name: String,
}

impl Set {
    fn found_for(self, spec: &ScaleSetSpec) -> FoundScaleSet {
        let labels: Vec<String> = self.labels.into_iter().flatten().map(|label| label.name).collect();
        let is_marked = labels.iter().any(|label| label.eq_ignore_ascii_case(spec.owner.as_str()));
        FoundScaleSet { id: self.id, is_marked, name: self.name, group: self.runner_group_id, labels }
    }
}

/// Returns the `labels` that are not among `others`, ignoring case as GitHub does.
fn difference<'a>(labels: &'a [String], others: &[String]) -> Vec<&'a str> {
    labels.iter().map(String::as_str).filter(|label| !others.iter().any(|it| it.eq_ignore_ascii_case(label))).collect()
}

/// Parses a list. The Actions service may send null for any empty list, including one inside an item.
fn items<T: DeserializeOwned>(response: &Response) -> Result<Vec<T>, ApiError> {
    #[derive(Deserialize)]
    struct List {
        value: Option<Vec<Map<String, Value>>>,
    }
    let item = |mut fields: Map<String, Value>| {
        fields.retain(|_, value| !value.is_null());
        serde_json::from_value(fields.into()).map_err(|_| ApiError::unreadable())
    };
    parse::<List>(response)?.value.into_iter().flatten().map(item).collect()
}

impl Access {
    /// Finds the set with id `known`, or else the one with the spec's name and group, whoever created it.
    pub async fn find_scale_set(
        &self,
        known: Option<ScaleSetId>,
        spec: &ScaleSetSpec,
    ) -> Result<Option<FoundScaleSet>, Error> {
        let set = self.find_set(known, spec).await.map_err(|error| self.explain(error))?;
        Ok(set.map(|set| set.found_for(spec)))
    }

    /// GitHub may silently drop labels, which [`Self::update_scale_set`] detects.
    pub async fn create_scale_set(&self, spec: &ScaleSetSpec) -> Result<FoundScaleSet, Error> {
        let mut body = spec.settings(self.service_group(spec).await.map_err(|error| self.explain(error))?);
        body["labels"] = spec.labels_as_json();
        self.write_set(Method::POST, SETS, body, spec).await
    }

    /// Updates `live` to match `spec`, and writes nothing if it already does.
    pub async fn update_scale_set(&self, live: &FoundScaleSet, spec: &ScaleSetSpec) -> Result<(), Error> {
        let path = format!("{SETS}/{}", live.id.0);
        let group = self.service_group(spec).await.map_err(|error| self.explain(error))?;
        if (&live.name, live.group) != (&spec.name, group) {
            self.write_set(Method::PATCH, &path, spec.settings(group), spec).await?;
        }
        if difference(&spec.labels, &live.labels).is_empty() && difference(&live.labels, &spec.labels).is_empty() {
            return Ok(());
        }
        // The labels need a PUT, because GitHub answers 200 to a PATCH of them and changes nothing.
        let written = self.write_set(Method::PUT, &path, json!({"labels": spec.labels_as_json()}), spec).await?;
        Ok(self.check_labels(&written, spec)?)
    }

    /// Takes Paddock's own labels off `live`, and leaves those that workflows ask for.
    pub async fn release_scale_set(&self, live: &FoundScaleSet, spec: &ScaleSetSpec) -> Result<(), Error> {
        if !live.is_marked {
            return Ok(());
        }
        let labels = ScaleSetSpec { labels: spec.required.clone(), ..spec.clone() }.labels_as_json();
        self.write_set(Method::PUT, &format!("{SETS}/{}", live.id.0), json!({"labels": labels}), spec).await.map(drop)
    }

    /// `session` is the pool's last session, which is closed first in case it is still open.
    pub async fn delete_scale_set(&self, id: ScaleSetId, session: Option<&str>) -> Result<(), Error> {
        if let Some(session) = session {
            self.close_session(id, session).await;
        }
        match self.admin_call(Method::DELETE, &format!("{SETS}/{}", id.0), &[], None).await {
            Ok(_) | Err(ApiError::NotFound) => Ok(()),
            Err(ApiError::Unprocessable(why)) => Err(self.explain(ApiError::Unavailable(why))),
            Err(error) => Err(self.explain(error)),
        }
    }

    /// Deletes a scale set unless somebody has a session on it. GitHub allows one session, so opening one is the test.
    pub async fn delete_unused_scale_set(&self, set: &FoundScaleSet) -> Result<(), Error> {
        let (session, _) = self.open_session(set.id, "paddock/delete-scale-set", None).await.map_err(|error| {
            let cure = "stop the controller that uses it, and try again in a few minutes";
            Error::new(error.reason, format!("scale set {} may be in use ({}); {cure}", set.name, error.message))
        })?;
        self.delete_scale_set(set.id, Some(&session.id)).await
    }

    pub fn scale_set_conflict(&self, spec: &ScaleSetSpec) -> Error {
        let message = format!(
            "{} has a scale set named {} that is not this pool's; choose another spec.scaleSetName, take that set over with spec.existingScaleSet: Adopt, or delete it with: paddock runners delete-scale-set -n {} {}",
            self.scope, spec.name, spec.pool.namespace, spec.pool.name
        );
        Error::new(Reason::NameConflict, message)
    }

    fn check_labels(&self, live: &FoundScaleSet, spec: &ScaleSetSpec) -> Result<(), Explanation> {
        let (github, name) = (&self.client.github, &spec.name);
        let again = "delete the scale set at GitHub, and Paddock makes it again";
        let (missing, kept) = (difference(&spec.required, &live.labels), difference(&live.labels, &spec.labels));
        let message = match (missing.join(", "), kept.join(", ")) {
            _ if missing.is_empty() && kept.is_empty() => return Ok(()),
            (missing, _) if kept.is_empty() => format!(
                "{github} did not give scale set {name} the labels {missing}, so jobs that ask for them wait; \
                 Enterprise Server keeps extra labels from 3.21, so upgrade it, or empty spec.labels and use runs-on: {name}"
            ),
            (_, kept) if missing.is_empty() => {
                format!(
                    "{github} did not take the labels {kept} off scale set {name}, so they still draw jobs; {again}"
                )
            }
            (missing, kept) => {
                format!("{github} left the labels {kept} on scale set {name}, and did not give it {missing}; {again}")
            }
        };
        Err(Explanation::new(Reason::LabelsRefused, message))
    }

    async fn find_set(&self, known: Option<ScaleSetId>, spec: &ScaleSetSpec) -> Result<Option<Set>, ApiError> {
        if let Some(id) = known {
            match self.admin_call(Method::GET, &format!("{SETS}/{}", id.0), &[], None).await.and_then(|it| parse(&it)) {
                Err(ApiError::NotFound) | Ok(None) => {}
                outcome => return outcome,
            }
        }
        let group = self.service_group(spec).await?.to_string();
        let named: Vec<Set> = self.find(SETS, &[("runnerGroupId", &group), ("name", &spec.name)]).await?;
        Ok(named.into_iter().find(|set| set.name.eq_ignore_ascii_case(&spec.name)))
    }

    async fn write_set(
        &self,
        method: Method,
        path: &str,
        body: Value,
        spec: &ScaleSetSpec,
    ) -> Result<FoundScaleSet, Error> {
        match self.admin_call(method, path, &[], Some(body)).await.and_then(|response| parse::<Set>(&response)) {
            Ok(set) => Ok(set.found_for(spec)),
            Err(ApiError::Conflict(_)) => Err(self.scale_set_conflict(spec)),
            Err(error) => Err(self.explain(error)),
        }
    }

    async fn service_group(&self, spec: &ScaleSetSpec) -> Result<u64, ApiError> {
        #[derive(Deserialize)]
        struct Group {
            id: u64,
        }
        let Some(name) = &spec.group else { return Ok(1) };
        let groups: Vec<Group> = self.find("runtime/runnergroups/", &[("groupName", name)]).await?;
        groups.first().map(|group| group.id).ok_or_else(|| ApiError::GroupUnknown(name.clone()))
    }

    pub(crate) async fn find<T: DeserializeOwned>(
        &self,
        path: &str,
        query: &[(&str, &str)],
    ) -> Result<Vec<T>, ApiError> {
        items(&self.admin_call(Method::GET, path, query, None).await?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::runners::Runner;

    #[test]
    fn a_list_that_is_missing_or_null_is_empty() {
        let response = |body: Value| Response::new(body.to_string().into());
        for body in [json!({"count": 0}), json!({"count": 0, "value": null})] {
            assert!(items::<Set>(&response(body)).unwrap().is_empty());
        }
        let unlabelled = json!({"id": 1, "name": "a", "runnerGroupId": 1, "labels": null});
        assert!(parse::<Set>(&response(unlabelled.clone())).is_ok());
        assert_eq!(items::<Runner>(&response(json!({"value": [unlabelled]}))).unwrap().len(), 1);
    }
}
