//! The finalizer's work at GitHub: delete every runner that carries the pool's mark, and no other,
//! and then its scale set.

use super::observe::Snapshot;
use crate::{
    api::{Problem, Reason, RegistrationKind},
    demand::set_ownership,
    github::{Deletion, Mark},
    runtime::{
        Context,
        events::{self, Notice},
    },
};

/// An error means that it is worth trying again.
pub async fn run(snapshot: &Snapshot, last_try: bool, context: &Context) -> Result<(), Problem> {
    let pool = &snapshot.pool;
    // Until GitHub has been heard, the pods that did not end tidily are our best knowledge.
    let untidy = snapshot.pods.iter().chain(&snapshot.departed).filter(|pod| pod.may_leave_a_runner(pool));
    let mut remaining: Vec<String> = untidy.map(|pod| pod.name.clone()).collect();
    let notice = match delete_all(snapshot, context, &mut remaining).await {
        Ok(()) => Notice::Normal(Problem::new(Reason::Deregistered, "GitHub has no runner of this pool left")),
        Err(problem) if problem.reason.is_transient() && !last_try => return Err(problem),
        Err(problem) => {
            let named = if remaining.is_empty() { "none is known of".into() } else { listed(&remaining) };
            let name = |mark: &Mark| match mark {
                Mark::Label(owner) => format!("those labelled {}", owner.as_str()),
                Mark::ScaleSet { .. } => format!("scale set {}", pool.scale_set_name()),
            };
            let what = context.marks(pool).iter().map(name).collect::<Vec<_>>().join(" and ");
            let message = format!(
                "runners may remain at GitHub ({named}); delete {what}, or leave GitHub to drop them. {problem}"
            );
            Notice::Warning(Problem::new(Reason::RunnersRemain, message))
        }
    };
    events::publish(context, &**pool, &notice).await;
    Ok(())
}

async fn delete_all(snapshot: &Snapshot, context: &Context, remaining: &mut Vec<String>) -> Result<(), Problem> {
    let access = context.github.access(&snapshot.pool, &context.policy()).await?;
    let (pool, mut runners) = (&snapshot.pool, Vec::new());
    let (marks, all) = (context.marks(pool), access.runners().await?);
    for mark in &marks {
        for listed in &all {
            runners.extend(access.confirm(listed, mark).await?);
        }
    }
    // A list that is paged under churn can miss one, so those that we expect are asked for by name.
    for name in remaining.iter().filter(|name| runners.iter().all(|runner| runner.name != **name)).collect::<Vec<_>>() {
        runners.extend(access.runner_with_any(name, &marks).await?);
    }
    *remaining = runners.iter().map(|runner| runner.name.clone()).collect();
    for runner in &runners {
        if access.delete(runner).await? == Deletion::Gone {
            remaining.retain(|name| *name != runner.name);
        }
    }
    match remaining.is_empty() {
        true if pool.uses(RegistrationKind::ScaleSet) || pool.scale_set_id().is_some() => {
            Ok(set_ownership::delete(pool, snapshot.stored().scale_set.as_ref(), &access, context).await?)
        }
        true => Ok(()),
        false => Err(Problem::new(
            Reason::GitHubUnavailable,
            format!(
                "GitHub still takes {} for busy, as it does for some minutes after a job is killed",
                listed(remaining)
            ),
        )),
    }
}

fn listed(names: &[String]) -> String {
    const SHOWN: usize = 6;
    let more = if names.len() > SHOWN { format!(" and {} more", names.len() - SHOWN) } else { String::new() };
    format!("{}{more}", names[..names.len().min(SHOWN)].join(", "))
}
