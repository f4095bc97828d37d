//! Rolls an edit of a class out over its pools in waves, and takes it back if a wave fails.
//!
//! Only pools that work, and whose pods the edit changes, are in a wave. The others cannot show whether it is good.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use chrono::TimeDelta;
use paddock_api::{
    ConditionType, Explanation, PoolKey, Reason, RunnerPool, Time,
    class::{ClassInUse, ClassRevision, RunnerClass, RunnerClassStatus},
};
use serde_json::Map;

use crate::history::ROLLED_OUT_FIELDS;

const FIRST_WAVE: usize = 3;
const GROWTH: usize = 4;
/// A pool's first jobs have failed when this many have, and none has passed.
pub const FAILED_JOBS: usize = 3;
/// A pool that has not shown anything after this long, perhaps for lack of room, is not waited for.
const TIME_TO_TRY: TimeDelta = TimeDelta::minutes(30);

#[derive(Debug, PartialEq)]
pub struct Rollout {
    pub latest: ClassRevision,
    pub stable: Option<ClassRevision>,
    pub has_failed: bool,
    /// The pools that are to have the latest revision. The others are to have the stable one.
    pub updated: BTreeSet<PoolKey>,
    pub state: Result<Explanation, Explanation>,
    pub wake_at: Option<Time>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Verdict {
    TryingUntil(Time),
    Unknown,
    Listens,
    JobPassed,
    TrialFailed,
    JobsFailed,
}

fn verdict(used: Option<&ClassInUse>, delay: std::time::Duration, now: Time) -> Verdict {
    let Some(used) = used else { return Verdict::TryingUntil(now + TIME_TO_TRY) };
    let until = |end: Time, then| if now < end { Verdict::TryingUntil(end) } else { then };
    match used.proven_at {
        _ if used.job_passed => Verdict::JobPassed,
        _ if used.failed_jobs.len() >= FAILED_JOBS => Verdict::JobsFailed,
        Some(at) => until(at + delay, Verdict::Listens),
        None if used.failure.is_some() => Verdict::TrialFailed,
        None => until(used.since + TIME_TO_TRY, Verdict::Unknown),
    }
}

fn changes_its_pods(pool: &RunnerPool, from: Option<&ClassRevision>, to: &ClassRevision) -> bool {
    let own = pool.spec.own_fields();
    let [before, after] = [from, Some(to)].map(|class| {
        let mut fields: Map<_, _> = class.map_or(own.clone(), |class| class.merge(own.clone()).fields);
        fields.retain(|field, _| ROLLED_OUT_FIELDS.contains(&field.as_str()));
        fields
    });
    before != after
}

fn works(pool: &RunnerPool) -> bool {
    let status = pool.stored_status();
    let is_well = [ConditionType::Accepted, ConditionType::RunnersHealthy]
        .iter()
        .all(|kind| status.finding(*kind, false).is_none());
    is_well && !pool.spec.suspend && !pool.is_deleting() && status.proven_generation == pool.metadata.generation
}

/// `chosen` are the pools that have been told to take `latest`, whether or not their status shows it yet.
pub fn plan(
    class: &RunnerClass,
    latest: &ClassRevision,
    pools: &[&RunnerPool],
    chosen: &BTreeSet<PoolKey>,
    now: Time,
) -> Rollout {
    let status = class.status.clone().unwrap_or_default();
    // A class that was deleted and made again has no status, but its pools still have the revision that worked.
    let in_pools = || {
        pools
            .iter()
            .filter_map(|pool| pool.class_in_use())
            .find(|it| it.name == latest.name && it.revision != latest.revision)
    };
    let stable = status.stable.as_ref().or_else(|| in_pools().filter(|_| status.observed_generation == 0));
    let complete = || Rollout {
        latest: latest.clone(),
        stable: Some(latest.clone()),
        has_failed: false,
        updated: pools.iter().map(|pool| pool.key()).collect(),
        state: Ok(Explanation::new(Reason::RolledOut, "every pool is to have the class as it is")),
        wake_at: None,
    };
    let stopped = |why| Rollout {
        latest: latest.clone(),
        stable: stable.cloned(),
        has_failed: true,
        updated: BTreeSet::new(),
        state: Err(why),
        wake_at: None,
    };
    if stable.is_some_and(|stable| stable.revision == latest.revision) {
        return complete();
    }
    if status.failed_revision.as_ref() == Some(&latest.revision) {
        let stored = ConditionType::Ready.find(&status.conditions).map(Explanation::from);
        return stopped(stored.unwrap_or(Explanation::new(Reason::RolloutFailed, "the edit has failed")));
    }

    let in_use =
        |pool: &'_ RunnerPool| pool.stored_status().class.clone().filter(|used| used.class.revision == latest.revision);
    let (affected, unaffected): (Vec<&RunnerPool>, Vec<_>) =
        pools.iter().partition(|pool| changes_its_pods(pool, stable, latest));
    let (tried, mut waiting): (Vec<_>, Vec<_>) =
        affected.into_iter().partition(|pool| in_use(pool).is_some() || chosen.contains(&pool.key()));
    waiting.retain(|pool| works(pool));
    if stable.is_none() && tried.iter().all(|pool| pool.spec.class.is_some()) && waiting.is_empty() {
        // The class is new, and there is nothing for its pools to go back to.
        return complete();
    }
    let verdicts: Vec<Verdict> =
        tried.iter().map(|pool| verdict(in_use(pool).as_ref(), class.wave_delay(), now)).collect();
    let count = |wanted| verdicts.iter().filter(|verdict| **verdict == wanted).count();
    // One tenant's own trouble must not stop everybody's rollout, so a single failure among several does not.
    let (trials, jobs) = (count(Verdict::TrialFailed), count(Verdict::JobsFailed));
    let is_bad = trials > 0 && 2 * trials >= tried.len()
        || trials >= 3 && 5 * trials >= tried.len()
        || jobs > count(Verdict::JobPassed);
    if let Some((pool, _)) =
        tried.iter().zip(&verdicts).find(|it| is_bad && matches!(it.1, Verdict::TrialFailed | Verdict::JobsFailed))
    {
        let why = in_use(pool).and_then(|used| used.failure).unwrap_or(format!("its first {FAILED_JOBS} jobs failed"));
        let message = format!(
            "the edit failed in {} of the {} pools that tried it, and is taken back; edit the class, or change its annotation paddock.dev/retry. In pool {}: {why}",
            trials + jobs,
            tried.len(),
            pool.key()
        );
        return stopped(Explanation::new(Reason::RolloutFailed, message));
    }

    let wake_at =
        verdicts.iter().filter_map(|it| if let Verdict::TryingUntil(end) = it { Some(*end) } else { None }).min();
    let has_passed = wake_at.is_none() && (tried.is_empty() || count(Verdict::Listens) + count(Verdict::JobPassed) > 0);
    if has_passed && waiting.is_empty() {
        return complete();
    }
    let next =
        if has_passed { next_wave(waiting, (GROWTH * tried.len()).max(FIRST_WAVE) - tried.len()) } else { Vec::new() };
    let message = format!(
        "{} of {} pools have the edit, and the next wave waits for them",
        tried.len() + next.len() + unaffected.len(),
        pools.len()
    );
    let updated = [tried, next, unaffected].concat().iter().map(|pool| pool.key()).collect();
    Rollout {
        latest: latest.clone(),
        stable: stable.cloned(),
        has_failed: false,
        updated,
        state: Err(Explanation::new(Reason::RollingOut, message)),
        wake_at,
    }
}

impl Rollout {
    pub fn status(&self, class: &RunnerClass, pools: &[&RunnerPool], now: Time) -> RunnerClassStatus {
        let has_it = |pool: &&&RunnerPool| pool.class_in_use().is_some_and(|it| it.revision == self.latest.revision);
        RunnerClassStatus {
            updated_pools: pools.iter().filter(has_it).count() as u32,
            stable: self.stable.clone(),
            failed_revision: self.has_failed.then(|| self.latest.revision.clone()),
            ..status_with(class, self.state.clone(), pools.len(), now)
        }
    }
}

/// The class's stored status, with a new Ready condition.
pub fn status_with(
    class: &RunnerClass,
    state: Result<Explanation, Explanation>,
    pools: usize,
    now: Time,
) -> RunnerClassStatus {
    let (stored, generation) =
        (class.status.clone().unwrap_or_default(), class.metadata.generation.unwrap_or_default());
    let ready = ConditionType::Ready.set(
        Some(state.is_ok()),
        state.unwrap_or_else(|it| it),
        &stored.conditions,
        generation,
        now,
    );
    RunnerClassStatus { observed_generation: generation, conditions: vec![ready], pools: pools as u32, ..stored }
}

/// Takes pools from each namespace in turn. Busy pools come first, because their jobs are the best test, and then
/// those that override least.
fn next_wave(mut pools: Vec<&RunnerPool>, size: usize) -> Vec<&RunnerPool> {
    pools.sort_by_cached_key(|pool| {
        (pool.stored_status().busy == 0, pool.spec.own_fields().contains_key("template"), pool.key())
    });
    let mut seen = HashMap::<String, usize>::new();
    let mut turn = |pool: &RunnerPool| *seen.entry(pool.key().namespace).and_modify(|count| *count += 1).or_default();
    let in_turns: BTreeMap<_, _> =
        pools.into_iter().enumerate().map(|(index, pool)| ((turn(pool), index), pool)).collect();
    in_turns.into_values().take(size).collect()
}

#[cfg(test)]
mod tests {
    use paddock_api::{RunnerPoolStatus, class::RunnerClassSpec};
    use serde_json::json;

    use super::*;
    use crate::fixtures::pool_from_yaml;

    const NOW: Time = Time::from_timestamp(1_000_000, 0).unwrap();

    fn class(fields: serde_json::Value) -> RunnerClass {
        RunnerClass::new(
            "small",
            RunnerClassSpec { fields: serde_json::from_value(fields).unwrap(), ..Default::default() },
        )
    }

    /// Edits a class of 160 pools in 40 namespaces. `fare` says how the pool that is the n-th to try the edit does.
    fn waves(edit: serde_json::Value, fare: impl Fn(usize, &mut ClassInUse)) -> (Vec<usize>, Reason) {
        let stable = class(json!({"setupCommand": ["old"]})).revision(|_| None).unwrap();
        let mut edited = class(edit);
        let latest = edited.revision(|_| None).unwrap();
        edited.status = Some(RunnerClassStatus { stable: Some(stable.clone()), ..Default::default() });
        let pool = |number: usize| {
            let mut pool = pool_from_yaml("{organization: acme, class: small}");
            (pool.metadata.namespace, pool.metadata.name) = (Some((number / 4).to_string()), Some(number.to_string()));
            let class = Some(ClassInUse { class: stable.clone(), ..Default::default() });
            pool.status =
                Some(RunnerPoolStatus { class, proven_generation: pool.metadata.generation, ..Default::default() });
            pool
        };
        let (mut pools, mut sizes, mut tried): (Vec<RunnerPool>, _, _) = ((0..160).map(pool).collect(), Vec::new(), 0);
        for minute in (0..).step_by(6).take(8) {
            let now = NOW + TimeDelta::minutes(minute);
            let rollout = plan(&edited, &latest, &pools.iter().collect::<Vec<_>>(), &BTreeSet::new(), now);
            let state = rollout.state.unwrap_or_else(|it| it).reason;
            if state != Reason::RollingOut {
                return (sizes, state);
            }
            sizes.push(rollout.updated.len());
            assert!(
                sizes.len() > 1
                    || rollout.updated.iter().map(|key| &key.namespace).collect::<std::collections::HashSet<_>>().len()
                        == 3
            );
            for pool in pools
                .iter_mut()
                .filter(|pool| rollout.updated.contains(&pool.key()) && pool.class_in_use() != Some(&latest))
            {
                let mut used =
                    ClassInUse { class: latest.clone(), since: now, proven_at: Some(now), ..Default::default() };
                fare(tried, &mut used);
                (pool.status.as_mut().unwrap().class, tried) = (Some(used), tried + 1);
            }
        }
        (sizes, Reason::RollingOut)
    }

    #[test]
    fn an_edit_spreads_in_waves_and_stops_when_trials_or_first_jobs_fail() {
        let edit = || json!({"setupCommand": ["new"]});
        let fail = |used: &mut ClassInUse| (used.proven_at, used.failure) = (None, Some("no image".into()));
        let fail_jobs = |used: &mut ClassInUse| used.failed_jobs = vec![String::new(); FAILED_JOBS];
        let all = (vec![3, 12, 48, 160], Reason::RolledOut);
        assert_eq!(waves(edit(), |_, _| {}), all);
        assert_eq!(
            waves(edit(), |n, used| if n == 0 {
                fail(used)
            }),
            all
        );
        assert_eq!(waves(edit(), |n, used| if n == 0 { fail_jobs(used) } else { used.job_passed = true }), all);
        assert_eq!(waves(edit(), |_, used| fail(used)), (vec![3], Reason::RolloutFailed));
        assert_eq!(
            waves(edit(), |n, used| if n == 0 {
                fail_jobs(used)
            }),
            (vec![3], Reason::RolloutFailed)
        );
        assert_eq!(
            waves(edit(), |n, used| if n % 3 == 2 {
                fail(used)
            }),
            (vec![3, 12], Reason::RolloutFailed)
        );
        assert_eq!(waves(edit(), |_, used| used.proven_at = None), (vec![3; 8], Reason::RollingOut));
        assert_eq!(waves(json!({"setupCommand": ["old"], "replicas": 2}), |_, _| {}), (vec![], Reason::RolledOut));
    }
}
