//! Cleans up at the provider for a deleted pool. It deletes the pool's runners, and no others, and
//! then everything else that the pool's providers have created.

use paddock_api::{Explanation, Reason};
use paddock_core::{notice::Notice, pool::Snapshot, provider::Deletion};
use paddock_protocol::text::distinct;
use paddock_providers::{Admitted, Provider, ProviderState};
use paddock_runtime::Error;

/// Returns the Event to publish, if any. An error means that it is worth trying again.
pub async fn run(
    admitted: &Admitted,
    state: &ProviderState,
    snapshot: &Snapshot,
    last_try: bool,
) -> Result<Option<Notice>, Error> {
    let is_final = |error: &Error| last_try || !error.reason.is_transient();
    // Until GitHub lists the runners, the best guess is the pods that may not have deregistered theirs.
    let pods = snapshot.pods.iter().chain(&snapshot.deleted_pods).filter(|pod| pod.may_leave_a_runner(&snapshot.pool));
    let mut remaining: Vec<String> = pods.map(|pod| pod.name.clone()).collect();
    let had_runners = snapshot.may_have_had_runners();
    let mut outcome = if had_runners { delete_runners(admitted, &mut remaining).await } else { Ok(()) };
    if outcome.as_ref().err().is_none_or(is_final) {
        outcome = outcome.and(admitted.tear_down(state).await);
    }
    let service = snapshot.pool.spec.capabilities().service;
    let notice = match outcome {
        Ok(()) => {
            Notice::Normal(Explanation::new(Reason::Deregistered, format!("{service} has no runner of this pool left")))
        }
        Err(error) if !is_final(&error) => return Err(error),
        Err(error) => {
            let named = if remaining.is_empty() { "none is known of".into() } else { listed(&remaining) };
            let what = distinct(admitted.with_runners().map(Provider::describe_runners)).join(" and ");
            let message = format!(
                "runners may remain at {service} ({named}); delete {what}, or leave {service} to drop them. {error}"
            );
            Notice::Warning(Explanation::new(Reason::RunnersRemain, message))
        }
    };
    Ok(had_runners.then_some(notice))
}

async fn delete_runners(admitted: &Admitted, remaining: &mut Vec<String>) -> Result<(), Error> {
    let mut runners = Vec::new();
    for listed in admitted.account.runners().await? {
        runners.extend(admitted.confirm(&listed).await?);
    }
    // Paging can miss a runner while the list changes, so each expected runner is also looked up by name.
    for name in remaining.iter() {
        if runners.iter().all(|runner| runner.name != *name) {
            runners.extend(admitted.find_runner(name).await?);
        }
    }
    *remaining = runners.iter().map(|runner| runner.name.clone()).collect();
    for runner in &runners {
        if admitted.account.delete_runner(runner).await? == Deletion::Gone {
            remaining.retain(|name| *name != runner.name);
        }
    }
    let message =
        format!("GitHub still takes {} for busy, as it does for some minutes after a job is killed", listed(remaining));
    if remaining.is_empty() { Ok(()) } else { Err(Error::new(Reason::GitHubUnavailable, message)) }
}

fn listed(names: &[String]) -> String {
    const SHOWN: usize = 6;
    let more = if names.len() > SHOWN { format!(" and {} more", names.len() - SHOWN) } else { String::new() };
    format!("{}{more}", names[..names.len().min(SHOWN)].join(", "))
}
