//! A pool's queue, as a [`JobQueue`].

use std::{cmp::Reverse, collections::BTreeMap, time::Duration};

use async_trait::async_trait;
use http::Method;
use paddock_api::meets_rule;
use paddock_core::{dispatch::WaitingJob, pod::Reservation, provider::JobState, render::Template};
use paddock_protocol::{JobAccess, text::one_line};
use paddock_runtime::Error;
use serde::Deserialize;
use serde_json::json;
use tokio::time::{Instant, sleep_until};

use super::{
    account::{QueueAccount, ScheduledJob},
    stack::Limit,
    step::Step,
    step_pod::{self, Pool},
};
use crate::{
    provider::RunnerIdentity,
    queue::{JobQueue, Listing, Needs, Work},
};

/// A job waits half of this on average. Pools that share a stack also share its ten lists a second.
const BETWEEN_LISTS: Duration = Duration::from_millis(250);
/// This outlasts a change of leader. A job that a dying leader has just reserved waits this long.
const RESERVATION: Duration = Duration::from_secs(45);
const MOST_IN_A_CALL: usize = 1000;

#[derive(Deserialize)]
struct Reserved {
    reserved: Option<Vec<String>>,
}

#[derive(Deserialize)]
struct States {
    states: BTreeMap<String, String>,
}

#[derive(Deserialize)]
struct Tokens {
    job_acquisition_tokens: Option<Vec<Token>>,
}

#[derive(Deserialize)]
struct Token {
    job_uuid: String,
    job_acquisition_token: String,
}

impl QueueAccount {
    /// While a change of labels rolls out, only those that all pods have count.
    fn tags(&self) -> Vec<String> {
        let rolled_out = self.pool.stored_status().scale_set_labels.as_ref();
        let labels = self.pool.spec.labels.iter().filter(|label| rolled_out.is_none_or(|all| all.contains(label)));
        labels.cloned().chain([self.spec.queue_tag()]).collect()
    }

    /// The ids of the reservations that were given to this pool.
    async fn own<'a>(&self, reservations: &[&'a Reservation]) -> Result<Vec<&'a str>, Error> {
        let stack = self.stack().await?;
        let own = reservations.iter().filter(|it| it.signature == stack.signature(self.pool.id(), &it.job_id));
        Ok(own.map(|it| it.job_id.as_str()).collect())
    }

    async fn reserve_ids(&self, ids: &[&str]) -> Result<Vec<String>, Error> {
        let (stack, mut reserved) = (self.stack().await?, Vec::new());
        for ids in ids.chunks(MOST_IN_A_CALL) {
            let body = json!({"job_uuids": ids, "reservation_expiry_seconds": RESERVATION.as_secs()});
            let answer = stack.call(Limit::Reserve, Method::PUT, "scheduled-jobs/batch-reserve", Some(body)).await?;
            reserved.extend(answer.json::<Reserved>()?.reserved.into_iter().flatten());
        }
        Ok(reserved)
    }

    async fn issue_token(&self, id: &str) -> Result<Option<String>, Error> {
        let body = Some(json!({"job_uuids": [id]}));
        let answer = self.stack().await?.call(Limit::Tokens, Method::POST, "job-acquisition-tokens", body).await?;
        let mut tokens = answer.json::<Tokens>()?.job_acquisition_tokens.into_iter().flatten();
        Ok(tokens.find(|it| it.job_uuid == id).map(|it| it.job_acquisition_token))
    }
}

#[async_trait]
impl JobQueue for QueueAccount {
    async fn list(&self) -> Result<Listing, Error> {
        let due = self.listed_at.lock().map_or_else(Instant::now, |last| last + BETWEEN_LISTS);
        sleep_until(due).await;
        *self.listed_at.lock() = Some(Instant::now());
        self.stack().await?.note_use_by(self.pool.id());
        let ((mut jobs, is_paused), tags) = (self.scheduled().await?, self.tags());
        // An id goes into addresses. The queue's own rule is left out, because a job of the default queue can name it otherwise.
        jobs.retain(|ScheduledJob { id, agent_query_rules: rules, .. }| {
            let is_plain = (1..=64).contains(&id.len()) && id.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
            !is_paused
                && is_plain
                && rules.iter().flatten().all(|rule| rule.starts_with("queue=") || meets_rule(&tags, rule))
        });
        jobs.sort_by_key(|job| Reverse(job.priority.unwrap_or_default()));
        let waiting = |job: ScheduledJob| WaitingJob { id: job.id, queued_at: job.scheduled_at, needs_own_pod: false };
        Ok(Listing { jobs: jobs.into_iter().map(waiting).collect(), is_paused })
    }

    async fn describe(&self, job_id: &str, template: &Template) -> Result<Work, Error> {
        let step: Step =
            self.stack().await?.call(Limit::Job, Method::GET, &format!("jobs/{job_id}"), None).await?.json()?;
        let (key, policy) = (self.pool.key(), self.stacks.policy.load_full());
        let needs = match (step.pod_request(), &self.spec.step_pods) {
            (Ok(None), _) => Ok(Needs::WarmPod),
            (Err(why), _) => Err(why),
            (Ok(Some(_)), None) => Err(
                "it has image: or the kubernetes plugin, and the pool makes no pods for steps; remove that from the step, or set spec.buildkite.stepPods in the pool".into(),
            ),
            (Ok(Some(request)), Some(allowed)) => {
                let policy = policy.policy.as_ref().ok_or_else(|| Error::not_ready("there is no valid policy"))?;
                let pool = Pool { template, allowed, policy, namespace: &key.namespace };
                step_pod::render(request, &pool).map(|pod| Needs::OwnPod(pod.into()))
            }
        };
        let refusal = |why| Needs::Refusal(format!("RunnerPool {key} cannot run the step: {why}"));
        Ok(Work { job: step.job(), needs: needs.unwrap_or_else(refusal) })
    }

    async fn reserve(&self, jobs: &[&WaitingJob]) -> Result<Vec<Reservation>, Error> {
        let (stack, pool) = (self.stack().await?, self.pool.id());
        let ids: Vec<&str> =
            jobs.iter().map(|job| job.id.as_str()).filter(|id| stack.claim(pool, id, RESERVATION)).collect();
        let reserved = self.reserve_ids(&ids).await?;
        let reservation = |job: &&WaitingJob| Reservation {
            job_id: job.id.clone(),
            signature: stack.signature(pool, &job.id),
            queued_at: job.queued_at,
            has_own_pod: job.needs_own_pod,
        };
        Ok(jobs.iter().filter(|job| reserved.contains(&job.id)).map(reservation).collect())
    }

    async fn renew(&self, reservations: &[&Reservation]) -> Result<(), Error> {
        self.reserve_ids(&self.own(reservations).await?).await.map(drop)
    }

    async fn states(&self, reservations: &[&Reservation]) -> Result<Vec<JobState>, Error> {
        let (stack, own, mut states) = (self.stack().await?, self.own(reservations).await?, BTreeMap::new());
        for ids in own.chunks(MOST_IN_A_CALL) {
            let answer =
                stack.call(Limit::States, Method::POST, "jobs/get-states", Some(json!({"job_uuids": ids}))).await?;
            states.extend(answer.json::<States>()?.states);
        }
        let state = |it: &&Reservation| match states.get(&it.job_id).map(String::as_str) {
            Some("scheduled" | "reserved") => JobState::Waiting,
            Some("assigned" | "accepted" | "running" | "canceling" | "timing_out") => JobState::Running,
            _ => JobState::Over,
        };
        Ok(reservations.iter().map(state).collect())
    }

    async fn access(&self, reservation: &Reservation, runner: &RunnerIdentity) -> Result<Option<JobAccess>, Error> {
        let Some(id) = self.own(&[reservation]).await?.pop() else { return Ok(None) };
        let mut token = self.issue_token(id).await?;
        // The reservation lapses if no controller runs for a while.
        if token.is_none() && !self.reserve_ids(&[id]).await?.is_empty() {
            token = self.issue_token(id).await?;
        }
        let (endpoint, name, labels) =
            (self.stack().await?.endpoint.to_string(), runner.name.clone(), runner.labels.clone());
        Ok(token.map(|token| JobAccess { endpoint, job_id: id.into(), token, name, labels }))
    }

    async fn fail(&self, reservation: &Reservation, why: &str) -> Result<(), Error> {
        let Some(id) = self.own(&[reservation]).await?.pop() else { return Ok(()) };
        let body = json!({"exit_status": -1, "detail": one_line(why, 4000)});
        // Buildkite refuses only a job that has ended.
        self.stack().await?.call(Limit::Finish, Method::POST, &format!("jobs/{id}/finish"), Some(body)).await.map(drop)
    }

    async fn notify(&self, reservation: &Reservation, text: &str) -> Result<(), Error> {
        let Some(id) = self.own(&[reservation]).await?.pop() else { return Ok(()) };
        let body = json!({"notifications": [{"job_uuid": id, "detail": one_line(text, 256)}]});
        self.stack().await?.call(Limit::Notify, Method::POST, "notifications", Some(body)).await.map(drop)
    }
}
