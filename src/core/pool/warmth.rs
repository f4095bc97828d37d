//! What the status says of `autoWarm` and `headroom`.

use paddock_api::{AutoWarmStatus, Explanation, Reason};

use super::{plan::PlanSummary, snapshot::Snapshot};
use crate::pod::Stage;

pub fn auto_warm(snapshot: &Snapshot) -> Option<AutoWarmStatus> {
    snapshot.pool.spec.auto_warm.and(snapshot.signals.auto_warm.or(snapshot.stored().auto_warm))
}

/// Says what keeps the goal from being met, and what meeting it would cost.
pub fn missed_goal(snapshot: &Snapshot) -> Option<Explanation> {
    let AutoWarmStatus { asked_percent: asked, achieved_percent, needed, .. } = auto_warm(snapshot)?;
    let (achieved, needed, cap) = (achieved_percent?, needed?, snapshot.decision.cap(&snapshot.pool));
    let share = snapshot.fleet.share.as_ref().filter(|share| share.cap < needed);
    let (reason, cure) = match snapshot.pool.spec.auto_warm?.max {
        Some(max) if max < needed => (Reason::WarmLimitTooLow, format!("autoWarm.max is {max}; raise it")),
        _ if cap < needed => (Reason::WarmLimitTooLow, format!("the pool may have {cap} pods; raise maxRunnerPods")),
        _ if share.is_some() => (Reason::WarmLimitTooLow, "its share of a quota has fewer; ask for more".into()),
        _ => (Reason::JobsComeInBursts, "autoWarm is aiming higher; wait, or set a schedule for known bursts".into()),
    };
    let cost = format!("that takes up to {needed} idle runners, or {} idle hours a day", 24 * needed);
    let message = format!(
        "{achieved}% of recent jobs started at once, against {asked}% asked; {cost}, and {cure}, or ask for less"
    );
    Some(Explanation::new(reason, message))
}

/// A placeholder makes way on a node, but not in a quota, where it would keep a job waiting.
pub fn no_headroom(snapshot: &Snapshot) -> Option<Explanation> {
    let has_quota = snapshot.fleet.share.is_some() || snapshot.fleet.has_resource_quota;
    let message = "the pool keeps no placeholders, because its namespace has a quota, whose room they could take from jobs; remove spec.headroom";
    (has_quota && snapshot.pool.spec.headroom > Some(0)).then(|| Explanation::new(Reason::UnderQuota, message))
}

/// Room is kept only for pods that the pool may still start.
pub fn placeholders(snapshot: &Snapshot, summary: &PlanSummary) -> Option<u32> {
    let pool = &snapshot.pool;
    let wanted = pool.spec.headroom?;
    let is_running = snapshot.is_allowed() && !pool.spec.suspend && !pool.is_deleting();
    let busy = snapshot.pods.iter().filter(|pod| pod.stage() == Stage::Busy).count() as u32;
    let room = snapshot.decision.cap(pool).saturating_sub(busy + summary.desired);
    Some(if is_running && no_headroom(snapshot).is_none() { wanted.min(room) } else { 0 })
}
