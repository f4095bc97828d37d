//! A scale set's message session, of which GitHub allows one at a time, and the messages that it delivers.

use std::time::Duration;

use http::{Method, StatusCode};
use hyper::body::Bytes;
use paddock_api::{ScaleSetId, Time};
use paddock_protocol::text::one_line;
use paddock_runtime::Error;
use secrecy::SecretString;
use serde::Deserialize;
use serde_json::json;
use url::Url;

use crate::{
    access::Access,
    error::ApiError,
    request::{Response, parse},
    service::{LONG_POLL, SETS, VERSION, service_call},
    transport::TIMEOUT,
};

pub struct Session {
    pub set: ScaleSetId,
    pub id: String,
    queue: Url,
    token: SecretString,
    last_message: u64,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Message {
    pub id: u64,
    /// What has happened to each job, with the job's id.
    pub jobs: Vec<(String, JobEvent)>,
    /// How many jobs are waiting, according to the message's statistics.
    pub waiting: Option<usize>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum JobEvent {
    /// The job is offered, and the scale set gets it only by acquiring this request id.
    Available(u64),
    Assigned,
    /// The job has started.
    Taken {
        runner: Option<String>,
        /// When the job was queued, by GitHub's clock.
        queued_at: Option<Time>,
    },
    /// The job has ended, or GitHub has withdrawn the assignment.
    Completed,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Opened {
    session_id: String,
    message_queue_url: Url,
    message_queue_access_token: SecretString,
    statistics: Option<Statistics>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Statistics {
    total_assigned_jobs: Option<i64>,
    total_running_jobs: Option<i64>,
}

impl Statistics {
    fn waiting(self) -> usize {
        let [assigned, running] = [self.total_assigned_jobs, self.total_running_jobs].map(Option::unwrap_or_default);
        assigned.saturating_sub(running).try_into().unwrap_or(0)
    }
}

impl Access {
    /// Errors are ignored, because the next call fails too if the session is still in the way.
    pub async fn close_session(&self, set: ScaleSetId, session: &str) {
        let _ = self.admin_call(Method::DELETE, &format!("{SETS}/{}/sessions/{session}", set.0), &[], None).await;
    }

    /// `former` is the pool's last session. It is closed first, because it would block the new one for minutes.
    pub async fn open_session(
        &self,
        set: ScaleSetId,
        owner: &str,
        former: Option<&str>,
    ) -> Result<(Session, Message), Error> {
        if let Some(former) = former {
            self.close_session(set, former).await;
        }
        let in_use = || self.explain(ApiError::Unavailable("the scale set's last session has yet to time out".into()));
        self.open_session_if_free(set, owner).await?.ok_or_else(in_use)
    }

    /// Returns `None` while somebody else has a session on the set.
    pub async fn open_session_if_free(
        &self,
        set: ScaleSetId,
        owner: &str,
    ) -> Result<Option<(Session, Message)>, Error> {
        let (sessions, body) = (format!("{SETS}/{}/sessions", set.0), json!({"ownerName": owner}));
        let opened: Opened = match self.admin_call(Method::POST, &sessions, &[], Some(body)).await {
            Err(ApiError::Conflict(_)) => return Ok(None),
            outcome => outcome.and_then(|response| parse(&response)).map_err(|error| self.explain(error))?,
        };
        let session = Session {
            set,
            id: one_line(&opened.session_id, 64),
            queue: opened.message_queue_url,
            token: opened.message_queue_access_token,
            last_message: 0,
        };
        Ok(Some((session, Message { waiting: opened.statistics.map(Statistics::waiting), ..Message::default() })))
    }
}

impl Session {
    /// Reports how many jobs the pool can hold, and waits for a message. Returns `None` if the poll ends without one.
    pub async fn next(&mut self, capacity: u32, access: &Access) -> Result<Option<Message>, Error> {
        let poll = |session: &Self| {
            let mut url = session.queue.clone();
            if session.last_message > 0 {
                url.query_pairs_mut().append_pair("lastMessageId", &session.last_message.to_string());
            }
            let call = http::Request::get(url.as_str()).header("X-ScaleSetMaxCapacity", capacity);
            call.header("accept", format!("application/json; api-version={VERSION}")).body(Bytes::new())
        };
        // An empty poll takes at least a second, so that a proxy which ends polls early causes no tight loop.
        let earliest_next = tokio::time::sleep(Duration::from_secs(1));
        let response = self.call(poll, LONG_POLL, access).await?;
        if response.status() == StatusCode::OK {
            return read(&response).map(Some).map_err(|error| access.explain(error));
        }
        earliest_next.await;
        Ok(None)
    }

    pub async fn acquire(&mut self, message: &Message, access: &Access) -> Result<(), Error> {
        let offered = |(_, news): &(String, JobEvent)| {
            if let JobEvent::Available(request) = news { Some(*request) } else { None }
        };
        let requests: Vec<u64> = message.jobs.iter().filter_map(offered).collect();
        if requests.is_empty() {
            return Ok(());
        }
        let service_auth = access.service_auth().await.map_err(|error| access.explain(error))?;
        let url = service_auth.url(&format!("{SETS}/{}/acquirejobs", self.set.0), &[]);
        let body = json!(requests);
        self.call(|_| service_call(Method::POST, url.clone(), Some(&body)), TIMEOUT, access).await.map(drop)
    }

    pub async fn acknowledge(&mut self, message: &Message, access: &Access) -> Result<(), Error> {
        let delete = |session: &Self| {
            let mut url = session.queue.clone();
            url.set_path(&format!("{}/{}", session.queue.path(), message.id));
            service_call(Method::DELETE, url, None)
        };
        self.call(delete, TIMEOUT, access).await?;
        self.last_message = message.id;
        Ok(())
    }

    /// Renews the queue's token and retries after a 401, which means that the token expired and nothing was done.
    async fn call(
        &mut self,
        build: impl Fn(&Self) -> http::Result<http::Request<Bytes>>,
        timeout: Duration,
        access: &Access,
    ) -> Result<Response, Error> {
        let attempt = async {
            match access.serve(build(self)?, &self.token, timeout).await {
                Err(ApiError::Unauthorized(_)) => {}
                outcome => return outcome,
            }
            let path = format!("{SETS}/{}/sessions/{}", self.set.0, self.id);
            let renewed: Opened = parse(&access.admin_call(Method::PATCH, &path, &[], None).await?)?;
            (self.queue, self.token) = (renewed.message_queue_url, renewed.message_queue_access_token);
            access.serve(build(self)?, &self.token, timeout).await
        };
        attempt.await.map_err(|error| match error {
            ApiError::NotFound => access.explain(ApiError::Unavailable("the scale set or its session is gone".into())),
            error => access.explain(error),
        })
    }
}

/// Items that cannot be parsed are skipped, because GitHub would resend an unacknowledged message for ever.
fn read(response: &Response) -> Result<Message, ApiError> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Envelope {
        message_id: u64,
        body: Option<String>,
        statistics: Option<Statistics>,
    }
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Item {
        message_type: String,
        runner_request_id: Option<u64>,
        job_id: Option<String>,
        runner_name: Option<String>,
        queue_time: Option<String>,
    }
    let Envelope { message_id, body, statistics } = parse(response)?;
    let items: Vec<serde_json::Value> = serde_json::from_str(&body.unwrap_or_default()).unwrap_or_default();
    let job = |item: Item| {
        let stated = |text: Option<String>| text.filter(|text| !text.is_empty()).map(|text| one_line(&text, 64));
        let request = item.runner_request_id.unwrap_or_default();
        // GitHub sends an unset time as the year 1.
        let queued_at = item.queue_time.and_then(|text| text.parse().ok()).filter(|at| *at > Time::UNIX_EPOCH);
        let news = match item.message_type.as_str() {
            "JobAvailable" => JobEvent::Available(request),
            "JobAssigned" => JobEvent::Assigned,
            "JobStarted" => JobEvent::Taken { runner: stated(item.runner_name), queued_at },
            // The runner's name is ignored here, because it may be a runner that never had the job and is still idle.
            "JobCompleted" => JobEvent::Completed,
            _ => return None,
        };
        Some((stated(item.job_id).unwrap_or_else(|| request.to_string()), news))
    };
    let jobs = items.into_iter().filter_map(|item| job(serde_json::from_value(item).ok()?)).collect();
    Ok(Message { id: message_id, jobs, waiting: statistics.map(Statistics::waiting) })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_what_it_knows_of_a_message() {
        let items = json!([
            {"messageType": "JobAvailable", "runnerRequestId": 5, "jobId": ""},
            {"messageType": "JobRenamed", "jobId": "b"},
            7,
            {"messageType": "JobStarted", "jobId": "b", "runnerName": "pod", "queueTime": "1970-01-01T00:01:00Z"},
            {"messageType": "JobStarted", "jobId": "c", "finishTime": null, "queueTime": "0001-01-01T00:00:00Z"},
            {"messageType": "JobCompleted", "jobId": "b", "runnerName": "pod", "runnerRequestId": null},
        ]);
        let envelope = json!({"messageId": 3, "body": items.to_string(), "statistics": {"totalAssignedJobs": 1, "totalRunningJobs": 2}});
        let jobs = vec![
            ("5".into(), JobEvent::Available(5)),
            ("b".into(), JobEvent::Taken { runner: Some("pod".into()), queued_at: Time::from_timestamp(60, 0) }),
            ("c".into(), JobEvent::Taken { runner: None, queued_at: None }),
            ("b".into(), JobEvent::Completed),
        ];
        let message = read(&Response::new(envelope.to_string().into())).unwrap();
        assert_eq!(message, Message { id: 3, jobs, waiting: Some(0) });
    }

    #[test]
    fn a_count_that_is_missing_or_null_is_zero() {
        for (statistics, waiting) in [
            (json!({"totalAssignedJobs": 2}), Some(2)),
            (json!({"totalAssignedJobs": null, "totalRunningJobs": null}), Some(0)),
            (json!(null), None),
        ] {
            let body = json!({"messageId": 3, "statistics": statistics}).to_string().into();
            assert_eq!(read(&Response::new(body)).unwrap().waiting, waiting);
        }
    }
}
