//! Has GitHub make runners just in time, one after another for each pool. When it refuses, the pool's
//! other pods hear that refusal for a while, and do not each ask again.

use std::{collections::HashMap, sync::Arc};

use chrono::{TimeDelta, Utc};
use parking_lot::Mutex;
use secrecy::SecretString;
use tokio::time::{Instant, timeout_at};

use super::{
    Denial,
    identity::Member,
    registration::{Annotations, authorize},
};
use crate::{
    api::{ConditionType, Problem, RunnerPool, ScaleSetId, Time},
    github::{NewRunner, Refusal},
    protocol::{Applicant, Architecture, Caller},
    runtime::Context,
    text::distinct,
};

const LONGEST_BACKOFF: TimeDelta = TimeDelta::seconds(30);

#[derive(Default)]
pub struct Turns(Mutex<HashMap<Queue, Arc<Turn>>>);

/// A pool's UID and a template, so that a trial of a wrong runner group holds up no old pod.
type Queue = (String, String);

type Turn = tokio::sync::Mutex<Option<Setback>>;

struct Setback {
    problem: Problem,
    backoff: TimeDelta,
    retry_at: Time,
    circumstances: Circumstances,
}

/// A change of these may be the cure: the pool's generation, the leader's word on its credential, and its scale set.
type Circumstances = (Option<i64>, Option<String>, Option<ScaleSetId>);

fn circumstances(pool: &RunnerPool) -> Circumstances {
    let authenticated = pool.status.as_ref().and_then(|status| status.condition(ConditionType::Authenticated));
    (pool.metadata.generation, authenticated.map(|condition| condition.reason.clone()), pool.scale_set_id())
}

impl Turns {
    fn of(&self, Member { pool, pod }: &Member) -> Arc<Turn> {
        let (mut turns, now) = (self.0.lock(), Utc::now());
        let recent = |last: &Option<Setback>| last.as_ref().is_some_and(|last| now < last.retry_at + LONGEST_BACKOFF);
        turns.retain(|_, turn| Arc::strong_count(turn) > 1 || turn.try_lock().is_ok_and(|last| recent(&last)));
        turns.entry((pool.id().into(), pod.revision.to_string())).or_default().clone()
    }
}

/// The outer error says that the pod's turn did not come by `deadline`, and the inner that GitHub refused.
pub async fn generate(
    member: &Member,
    annotations: &Annotations,
    caller: &Caller,
    applicant: Applicant,
    deadline: Instant,
    context: &Context,
) -> Result<Result<SecretString, Problem>, Denial> {
    let turn = context.jit_turns.of(member);
    let queue = timeout_at(deadline, turn.lock()).await;
    let mut last = queue.map_err(|_| Denial::NotNow("the pool's other pods are ahead".into()))?;
    let circumstances = circumstances(&member.pool);
    last.take_if(|last| last.circumstances != circumstances);
    if let Some(last) = last.as_ref().filter(|last| last.retry_at > Utc::now()) {
        return Ok(Err(last.problem.clone()));
    }

    let backoff = last.as_ref().map_or(TimeDelta::seconds(1), |last| (last.backoff * 2).min(LONGEST_BACKOFF));
    // The wait for its turn may have been long.
    let member = Member::known_as(caller, context)?;
    let (pool, _) = authorize(&member, annotations, context)?;
    let outcome = context.allowances.spend(&member.pod.uid, ask_github(&member, &pool, applicant, context)).await?;
    *last = outcome.as_ref().err().map(|Refusal { problem, not_before }| Setback {
        problem: problem.clone(),
        backoff,
        retry_at: not_before.unwrap_or(Utc::now() + backoff),
        circumstances,
    });
    Ok(outcome.map_err(|refusal| refusal.problem))
}

/// `original` is the pool as it was when the pod was made.
async fn ask_github(
    member: &Member,
    original: &RunnerPool,
    applicant: Applicant,
    context: &Context,
) -> Result<SecretString, Refusal> {
    let Member { pool, pod } = member;
    let runner = NewRunner {
        name: &pod.name,
        group: original.spec.runner_group.as_deref(),
        labels: labels(original, applicant.architecture, context.owner_label(&pool.key()).as_str()),
        mark: &context.mark(pool, original.spec.registration),
    };
    context.github.access(pool, &context.policy()).await?.just_in_time(&runner).await
}

/// What `configure` would give the runner: the defaults first, and no label twice.
fn labels(pool: &RunnerPool, architecture: Architecture, owner: &str) -> Vec<String> {
    distinct(pool.labels_on(architecture).into_iter().chain([owner.into()]))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::pool_from_yaml;

    #[test]
    fn a_runner_gets_the_labels_that_configure_would_give_it() {
        for (spec, expected) in [
            ("labels: [linux, gpu]", "self-hosted Linux ARM64 ci/build gpu owner"),
            ("defaultLabels: false", "ci/build owner"),
        ] {
            let pool = pool_from_yaml(&format!("{{organization: acme, {spec}}}"));
            assert_eq!(labels(&pool, Architecture::Arm64, "owner").join(" "), expected);
        }
    }
}
