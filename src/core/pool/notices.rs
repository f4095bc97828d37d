//! The Events of a pool.

use paddock_api::{
    ConditionType, Explanation, Reason, ResolvedImage, RunnerPool, RunnerPoolStatus, Time, time::rfc3339,
};

use super::status::finding;
use crate::{notice::Notice, pod::RunnerPod};

/// A Warning for each new kind of problem, and a Normal Event when the pool becomes ready.
pub fn of_status(before: &RunnerPoolStatus, after: &RunnerPoolStatus) -> Vec<Notice> {
    let news = |kind| {
        let (now, earlier) = (after.condition(kind)?, before.condition(kind));
        let same_status = earlier.is_some_and(|earlier| earlier.status == now.status);
        match (kind, finding(now)) {
            (ConditionType::Ready, Ok(state)) if !same_status => Some(Notice::Normal(state)),
            (ConditionType::Expiring | ConditionType::SlowToStop, Ok(caution)) if !same_status => {
                Some(Notice::Warning(caution))
            }
            (ConditionType::Ready, _) | (_, Ok(_) | Err(Explanation { reason: Reason::Starting, .. })) => None,
            (_, Err(problem)) => {
                earlier.is_none_or(|earlier| earlier.reason != now.reason).then_some(Notice::Warning(problem))
            }
        }
    };
    [
        ConditionType::Accepted,
        ConditionType::Authenticated,
        ConditionType::Connected,
        ConditionType::RunnersHealthy,
        ConditionType::Expiring,
        ConditionType::SlowToStop,
        ConditionType::Ready,
    ]
    .into_iter()
    .filter_map(news)
    .chain(moved_tags(before, after))
    .collect()
}

fn moved_tags<'a>(before: &'a RunnerPoolStatus, after: &'a RunnerPoolStatus) -> impl Iterator<Item = Notice> + 'a {
    after.images.iter().filter(|now| now.pinned).filter_map(|ResolvedImage { image, digest, .. }| {
        let earlier = &before.images.iter().find(|it| it.image == *image && it.digest != *digest)?.digest;
        let message = format!("image {image} has moved from {earlier} to {digest}, which has worked in a trial pod");
        Some(Notice::Normal(Explanation::new(Reason::ImageUpdated, message)))
    })
}

pub fn of_hold(pool: &RunnerPool, pod: &RunnerPod, until: Time) -> Notice {
    let (name, namespace) = (&pod.name, pool.key().namespace);
    let message =
        format!("pod {name} is held until {}; open it with: paddock shell -n {namespace} {name}", rfc3339(until));
    Notice::Normal(Explanation::new(Reason::PodHeld, message))
}
