//! Decides the next step of a migration from what the cluster shows, so that a migration can be interrupted anywhere.

use paddock_api::{ConditionType, ExistingScaleSet, RunnerPool};
use serde_json::{Value, json};

use crate::cli::import::arc::{CHART_SECRET_SUFFIX, set_aside};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Goal {
    /// The pool's runners take jobs beside ARC's.
    Canary,
    Paddock,
    Arc,
}

pub struct Observed {
    /// The AutoscalingRunnerSet.
    pub arc: Value,
    /// Whether ARC's listener runs for the scale set that `arc` has the id of.
    pub arc_listens: bool,
    pub pool: Option<RunnerPool>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    CreatePool,
    /// Copy the credential that ARC's chart would delete, and have the pool use the copy.
    SaveCredential,
    /// Merge these fields into the pool's spec.
    EditPool(Value),
    SetArcAside,
    RestoreArc,
    Wait(String),
    Refuse(String),
    Done,
}

fn set_mode(mode: ExistingScaleSet) -> Step {
    Step::EditPool(json!({"existingScaleSet": mode}))
}

pub fn next(goal: Goal, observed: &Observed) -> Step {
    let Some(pool) = &observed.pool else {
        return if goal == Goal::Arc { Step::Refuse("no pool has its scale set".into()) } else { Step::CreatePool };
    };
    if pool.is_deleting() {
        return Step::Refuse(format!("pool {} is being deleted; wait until it has gone", pool.key()));
    }
    let (ours, theirs) = (pool.scale_set_id().map(|id| id.0), set_aside::scale_set_id(&observed.arc));
    let is_aside = set_aside::is_set_aside(&observed.arc);
    if ours.zip(theirs).is_some_and(|(ours, theirs)| ours != theirs) && !is_aside {
        return Step::Refuse(format!(
            "pool {} has another scale set than ARC; give both one GitHub address and runner group",
            pool.key()
        ));
    }
    match goal {
        Goal::Arc if is_aside => Step::RestoreArc,
        Goal::Arc => to_arc(pool, observed.arc_listens),
        Goal::Canary if is_aside => Step::Refuse("it has been migrated already; use --undo first".into()),
        _ if theirs.is_none() && !is_aside => Step::Wait("ARC has no scale set for it yet".into()),
        _ => to_paddock(pool, goal, theirs),
    }
}

fn has_the_set(pool: &RunnerPool) -> bool {
    pool.stored_status().scale_set.as_ref().is_some_and(|set| !set.joined)
}

fn is_current(pool: &RunnerPool) -> bool {
    Some(pool.stored_status().observed_generation) == pool.metadata.generation
}

/// The pool is told to adopt before ARC is set aside, so the set is never left with nobody who would listen.
fn to_paddock(pool: &RunnerPool, goal: Goal, arcs_set: Option<u32>) -> Step {
    let (mode, status) = (pool.spec.existing_scale_set.unwrap_or_default(), pool.stored_status());
    let unready = status.finding(ConditionType::Ready, false).filter(|_| !has_the_set(pool));
    match () {
        () if pool.spec.credential_secret_name().ends_with(CHART_SECRET_SUFFIX) => Step::SaveCredential,
        () if mode == ExistingScaleSet::Refuse && !has_the_set(pool) => set_mode(ExistingScaleSet::Join),
        () if pool.spec.suspend && mode == ExistingScaleSet::Join => Step::EditPool(json!({"suspend": false})),
        () if pool.spec.suspend => Step::Refuse(format!("pool {} is suspended; resume it", pool.key())),
        () if !is_current(pool) => Step::Wait("Paddock's controller has not seen the pool yet".into()),
        () if let Some(why) = unready => Step::Wait(format!("the pool is not proven yet: {}", why.message)),
        () if status.scale_set.is_none() => Step::Wait("the pool has not found the scale set yet".into()),
        () if goal == Goal::Canary => Step::Done,
        () if mode == ExistingScaleSet::Join => set_mode(ExistingScaleSet::Adopt),
        () if arcs_set == pool.scale_set_id().map(|id| id.0) => Step::SetArcAside,
        () if arcs_set.is_none() => Step::Wait("ARC's controller has not made its spare scale set yet".into()),
        () if !has_the_set(pool) => Step::Wait("ARC's listener has not closed its session yet".into()),
        () => Step::Done,
    }
}

/// ARC has been restored by now, and asks for the session until the pool lets go of it.
fn to_arc(pool: &RunnerPool, arc_listens: bool) -> Step {
    match () {
        () if pool.spec.existing_scale_set != Some(ExistingScaleSet::Join) => set_mode(ExistingScaleSet::Join),
        () if !is_current(pool) || has_the_set(pool) => {
            Step::Wait("the pool has not let go of the scale set yet".into())
        }
        () if !arc_listens => Step::Wait("ARC's listener does not run yet".into()),
        () if !pool.spec.suspend => Step::EditPool(json!({"suspend": true})),
        () => Step::Done,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `arc` is `has`, `aside`, `moving` or `other`, and `set` is `none`, `joined` or `own`.
    fn observed(arc: &str, spec: &str, set: &str, ready: bool) -> Observed {
        let former = ("paddock.dev/before-migration", "{}");
        let annotations: Value = match arc {
            "has" => vec![("runner-scale-set-id", "7")],
            "other" => vec![("runner-scale-set-id", "8")],
            "aside" => vec![("runner-scale-set-id", "8"), former],
            _ => vec![former],
        }
        .into_iter()
        .collect();
        let ready = json!({"type": "Ready", "status": if ready { "True" } else { "False" }, "reason": "Starting", "message": "why", "lastTransitionTime": "2026-01-01T00:00:00Z"});
        let pool = json!({
            "apiVersion": "paddock.dev/v1alpha1", "kind": "RunnerPool", "metadata": {"name": "a", "generation": 1},
            "spec": serde_saphyr::from_str::<Value>(spec).unwrap(),
            "status": {"observedGeneration": 1, "conditions": [ready], "scaleSet": (set != "none").then(|| json!({"id": 7, "joined": set == "joined"}))},
        });
        Observed {
            arc: json!({"metadata": {"annotations": annotations}}),
            arc_listens: arc == "has" && set == "joined",
            pool: serde_json::from_value(pool).unwrap(),
        }
    }

    #[test]
    fn arc_is_set_aside_only_for_a_proven_pool_that_will_adopt_and_is_restored_before_the_pool_lets_go() {
        let [join, adopt] = ["existingScaleSet: Join", "existingScaleSet: Adopt"];
        for (goal, arc, spec, set, ready, expected) in [
            (Goal::Paddock, "has", "{}", "none", false, "Join"),
            (Goal::Paddock, "has", "credentialSecretName: a-gha-rs-github-secret", "none", false, "SaveCredential"),
            (Goal::Paddock, "has", join, "joined", false, "not proven"),
            (Goal::Paddock, "has", adopt, "joined", false, "not proven"),
            (Goal::Paddock, "has", "{existingScaleSet: Join, suspend: true}", "joined", true, "suspend"),
            (Goal::Paddock, "other", join, "joined", true, "Refuse"),
            (Goal::Canary, "has", join, "joined", true, "Done"),
            (Goal::Paddock, "has", join, "joined", true, "Adopt"),
            (Goal::Paddock, "has", adopt, "joined", true, "SetArcAside"),
            // ARC's listener has restarted, and the pool has taken the set early.
            (Goal::Paddock, "has", adopt, "own", false, "SetArcAside"),
            (Goal::Paddock, "moving", adopt, "own", true, "spare scale set"),
            (Goal::Paddock, "aside", adopt, "joined", true, "closed its session"),
            (Goal::Paddock, "aside", adopt, "own", true, "Done"),
            (Goal::Arc, "aside", adopt, "own", true, "RestoreArc"),
            (Goal::Arc, "other", adopt, "own", true, "Refuse"),
            (Goal::Arc, "has", adopt, "own", true, "Join"),
            (Goal::Arc, "has", join, "own", true, "let go"),
            (Goal::Arc, "has", join, "joined", true, "suspend"),
            (Goal::Arc, "has", "{existingScaleSet: Join, suspend: true}", "joined", true, "Done"),
        ] {
            let step = format!("{:?}", next(goal, &observed(arc, spec, set, ready)));
            assert!(step.contains(expected), "{goal:?} {arc} {spec} {set} {ready}: {step}");
        }
    }
}
