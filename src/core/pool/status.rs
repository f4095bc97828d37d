//! The pool's status.

use std::sync::Arc;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use paddock_api::{
    Capabilities, Cause, ConditionType, Demand, Explanation, Reason, RunnerPoolStatus, Time, names::label,
    quota::PoolShare, time::rfc3339,
};

use super::{
    class_progress,
    plan::{Phase, PlanSummary},
    snapshot::Snapshot,
    warmth,
};
use crate::{
    demand,
    fleet::report::Share,
    pod::{RunnerPod, Stage},
    provider::Deprecation,
};

/// A condition's content: `Ok` is True and `Err` is False.
type ConditionValue = Result<Explanation, Explanation>;

/// `failure` is what stopped the plan's writes, if anything did.
pub fn of(snapshot: &Snapshot, summary: &PlanSummary, failure: Option<&Explanation>, now: Time) -> RunnerPoolStatus {
    let (pool, stored) = (&snapshot.pool, snapshot.stored());
    let count = |test: &dyn Fn(&RunnerPod) -> bool| snapshot.pods.iter().filter(|pod| test(pod)).count() as u32;
    let present_in = |stage| count(&|pod| pod.stage() == stage && pod.is_warm());
    let newest =
        snapshot.pods.iter().filter(|pod| pod.report.runner_version.is_some()).max_by_key(|pod| pod.created_at);
    let permit = snapshot.decision.permit();
    let token_expires_at =
        snapshot.credential.as_ref().and_then(|credential| credential.expires_at).or(stored.token_expires_at);
    // A scale set is told only of the jobs that fit under its cap, and only deliveries tell a full pool of any.
    let sees_all_jobs = snapshot.signals.has_deliveries && !pool.serving_capabilities().assigns_jobs
        || snapshot.signals.queue.is_some();
    let takes_no_more = summary
        .job_capacity
        .is_some_and(|most| count(&|pod| pod.stage() == Stage::Busy) + summary.size.waiting >= most);
    let more_jobs_may_wait = (summary.size.saturated || takes_no_more) && !sees_all_jobs;
    let demand = Demand {
        cause: if at_share(snapshot).is_some() { Cause::Quota } else { summary.size.demand.cause },
        ..summary.size.demand.clone()
    };

    let mut status = RunnerPoolStatus {
        observed_generation: pool.metadata.generation.unwrap_or_default(),
        conditions: Vec::new(),
        scope: pool.spec.scope_name(),
        github_url: stored.github_url.clone(),
        endpoint: stored.endpoint.clone(),
        owner_label: snapshot.owner_label.clone(),
        grant: permit.map(|permit| permit.grant.clone()).or(stored.grant.clone()),
        class: class_progress::of(snapshot, summary, now),
        share: snapshot.fleet.share.as_ref().map(|share| share.status.clone()),
        scope_is_proven: authenticated(snapshot).map_or_else(
            |it| stored.scope_is_proven && (it.reason.is_transient() || it.reason == Reason::Starting),
            |_| true,
        ),
        replicas: count(&|pod| pod.is_warm() && pod.warm_label),
        selector: Some(format!("{}={}", label::WARM, pool.key().name)),
        desired: summary.desired,
        demand: Some(demand).filter(|_| !pool.is_deleting()),
        auto_warm: warmth::auto_warm(snapshot),
        headroom: warmth::placeholders(snapshot, summary),
        waiting_jobs: Some(summary.size.waiting).filter(|known| *known > 0 || !more_jobs_may_wait),
        more_jobs_may_wait,
        scale_set: match &snapshot.signals.listener {
            Some(listener) if listener.is_deleted => None,
            listener => listener.as_ref().and_then(|listener| listener.set.clone()).or(stored.scale_set.clone()),
        },
        scale_set_labels: scale_set_labels(snapshot, summary),
        registrations: summary.registrations.clone(),
        starting: present_in(Stage::Starting),
        idle: present_in(Stage::Idle),
        busy: count(&|pod| pod.stage() == Stage::Busy),
        held: count(&RunnerPod::is_held),
        runner_version: newest.map_or(&stored.runner_version, |pod| &pod.report.runner_version).clone(),
        token_expires_at: token_expires_at.filter(|_| pool.any_capability(|it| it.stores_token)),
        proven_revision: summary.proven.clone(),
        proven_generation: pool.metadata.generation.filter(|_| summary.spec_is_proven()).or(stored.proven_generation),
        images: summary.images.as_ref().map_or(&stored.images, |(_, images)| images).clone(),
        image_check: summary.images.as_ref().map(|(check, _)| check).or(stored.image_check.as_ref()).cloned(),
        usual_start_seconds: summary.usual_start_seconds,
        restarted_at: snapshot
            .deployment
            .ours()
            .and_then(|live| live.restarted_at.clone())
            .or(stored.restarted_at.clone()),
        backoffs: summary.backoffs.clone(),
        last_backoff: summary.last_backoff.clone(),
    };
    permit.iter().flat_map(|permit| &permit.server).for_each(|server| status.pin(server));
    let findings = match summary.phase {
        Phase::Draining | Phase::Deregistering => while_deleting(snapshot, summary.phase, failure),
        Phase::Steady | Phase::Trying | Phase::RollingOut => while_serving(snapshot, summary, failure, now),
    };
    status.conditions = findings
        .into_iter()
        .map(|(kind, finding)| {
            kind.set(
                Some(finding.is_ok()),
                finding.unwrap_or_else(|it| it),
                &stored.conditions,
                status.observed_generation,
                now,
            )
        })
        .collect();
    status
}

/// A scale set's labels apply to all of its runners at once, so it gains one only when no old pod can take a job.
fn scale_set_labels(snapshot: &Snapshot, summary: &PlanSummary) -> Option<Vec<String>> {
    let mut labels = snapshot.pool.spec.labels.clone();
    let is_rolled_out =
        summary.phase == Phase::Steady && snapshot.spec_problem().is_none() && !snapshot.pool.spec.suspend;
    if let Some(before) = snapshot.stored().scale_set_labels.as_ref().filter(|_| !is_rolled_out) {
        labels.retain(|label| before.contains(label));
    }
    snapshot.pool.any_capability(|it| it.assigns_jobs).then_some(labels)
}

fn while_serving(
    snapshot: &Snapshot,
    summary: &PlanSummary,
    failure: Option<&Explanation>,
    now: Time,
) -> Vec<(ConditionType, ConditionValue)> {
    let accepted = snapshot
        .spec_problem()
        .map_or_else(|| Ok(Explanation::new(Reason::Accepted, "the spec is valid, and the policy allows it")), Err);
    let authenticated = authenticated(snapshot);
    let too_small = at_share(snapshot).filter(|why| why.reason == Reason::QuotaExceeded);
    let pod_problem = failure.or(summary.problem.as_ref().map(|problem| &problem.explanation)).or(too_small.as_ref());
    let healthy =
        pod_problem.cloned().map_or_else(|| Ok(Explanation::new(Reason::Healthy, "no pod is failing or stuck")), Err);

    // While the stored token is valid, pods can register even if GitHub's API is failing.
    let has_token = snapshot
        .credential
        .as_ref()
        .map_or(snapshot.stored().token_expires_at, |credential| credential.expires_at)
        .is_some_and(|at| at > now);
    let blocking = authenticated.clone().err().filter(|problem| !(problem.reason.is_transient() && has_token));
    let connected = connected(snapshot);
    // A paused queue is somebody's choice, as a suspended pool is.
    let blocking = blocking.or(connected.clone().and_then(Result::err).filter(|it| it.reason != Reason::QueuePaused));
    let ready = accepted.clone().err().or(blocking).map_or_else(|| runners_ready(snapshot, summary, pod_problem), Err);

    let progress = match &ready {
        Err(problem) if problem.reason.needs_an_edit() => Some((ConditionType::Stalled, Ok(problem.clone()))),
        Err(problem) | Ok(problem @ Explanation { reason: Reason::RollingOut, .. }) => {
            Some((ConditionType::Reconciling, Ok(problem.clone())))
        }
        Ok(_) => None,
    };
    let parts = [
        (ConditionType::Accepted, accepted),
        (ConditionType::Authenticated, authenticated),
        (ConditionType::RunnersHealthy, healthy),
    ];
    [(ConditionType::Ready, ready)]
        .into_iter()
        .chain(parts)
        .chain(connected.map(|finding| (ConditionType::Connected, finding)))
        .chain(progress)
        .chain(warnings(snapshot, summary, now))
        .collect()
}

/// Conditions that are there only while true, and that leave the pool Ready.
fn warnings(
    snapshot: &Snapshot,
    summary: &PlanSummary,
    now: Time,
) -> impl Iterator<Item = (ConditionType, ConditionValue)> {
    let clamped = snapshot.decision.clamp(&snapshot.pool).map(|limit| {
        let message = format!("the policy allows this pool {limit} pods, which is fewer than spec.maxRunnerPods");
        (ConditionType::Clamped, Ok(Explanation::new(Reason::PolicyLimit, message)))
    });
    let expiring = match &snapshot.credential {
        Some(credential) => credential.deprecation.as_ref().map(|Deprecation { version, at }| {
            let message =
                format!("GitHub stops taking runner version {version} at {}; use a newer image", rfc3339(*at));
            Ok(Explanation::new(Reason::RunnerDeprecated, message))
        }),
        None => snapshot.stored().condition(ConditionType::Expiring).map(finding),
    };
    let saturated = summary.size.saturated.then(|| {
        let message = "the pool has no room for another job until one ends; raise maxRunnerPods if jobs wait too long";
        (ConditionType::Saturated, Ok(Explanation::new(Reason::AtMaxRunnerPods, message)))
    });
    let saturated = at_share(snapshot).map(|why| (ConditionType::Saturated, Ok(why))).or(saturated);
    let no_class = snapshot.fleet.class_problem.as_ref().filter(|_| snapshot.template.is_ok()).map(|why| {
        let message = format!("{why}; the pool goes on with the settings that it has");
        (ConditionType::ClassUnavailable, Ok(Explanation::new(Reason::ClassUnavailable, message)))
    });
    let no_source = demand::missing_demand_source(
        &snapshot.pool.spec,
        snapshot.signals.has_deliveries,
        snapshot.signals.queue_is_hidden,
    )
    // A class that is missing may be what sets the pool's size or its registration.
    .filter(|_| snapshot.fleet.class_problem.is_none() || snapshot.template.is_ok())
    .map(|message| (ConditionType::NoDemandSource, Ok(Explanation::new(Reason::NoDemandSource, message))));
    let slow = slow_to_stop(snapshot, now).map(|finding| (ConditionType::SlowToStop, finding));
    clamped
        .into_iter()
        .chain(expiring.map(|finding| (ConditionType::Expiring, finding)))
        .chain(slow)
        .chain(saturated)
        .chain(no_source)
        .chain(no_class)
        .chain(warmth::missed_goal(snapshot).map(|why| (ConditionType::BelowWarmGoal, Ok(why))))
        .chain(warmth::no_headroom(snapshot).map(|why| (ConditionType::NoHeadroom, Ok(why))))
}

/// Says why the pool has fewer pods than it wants, if its share of a quota is the reason.
fn at_share(snapshot: &Snapshot) -> Option<Explanation> {
    let Share { status: PoolShare { quota, pods, held_by }, never_fits, .. } = snapshot.fleet.share.as_ref()?;
    let held_by = held_by.as_ref()?;
    Some(match never_fits {
        true => Explanation::new(Reason::QuotaExceeded, format!("{quota} is too small: {held_by}")),
        false => Explanation::new(
            Reason::AtShare,
            format!("the pool is at its share of {quota}, and may have {pods} pods now; the quota gives {held_by}"),
        ),
    })
}

fn connected(snapshot: &Snapshot) -> Option<ConditionValue> {
    let Capabilities { assigns_jobs, has_scale_set, service, .. } = snapshot.pool.spec.capabilities();
    let heard = snapshot.signals.listener.as_ref().and_then(|listener| match &listener.problem {
        Some(problem) => Some(Err(problem.clone())),
        None if listener.is_paused => Some(Err(Explanation::new(
            Reason::QueuePaused,
            format!("no job starts until the queue is resumed at {service}"),
        ))),
        None if !has_scale_set => {
            Some(Ok(Explanation::new(Reason::QueueRead, format!("{service} lists the queue's jobs"))))
        }
        None if listener.set.as_ref()?.joined => Some(Ok(Explanation::new(
            Reason::Joined,
            "another controller has the scale set; the pool's warm runners take its jobs, but the pool does not grow for them",
        ))),
        None => {
            listener.set.as_ref()?.session.as_ref()?;
            Some(Ok(Explanation::new(Reason::SessionOpen, format!("{service} tells the pool of its scale set's jobs"))))
        }
    });
    let finding = heard.or(snapshot.stored().condition(ConditionType::Connected).map(finding));
    let not_yet = if has_scale_set { "the scale set is being made" } else { "the queue has not been read yet" };
    assigns_jobs.then(|| finding.unwrap_or(Err(Explanation::new(Reason::Starting, not_yet))))
}

/// Deleted pods are soon forgotten, so the condition stays until a pod is seen to stop promptly.
fn slow_to_stop(snapshot: &Snapshot, now: Time) -> Option<ConditionValue> {
    // The containers of an unreachable node only seem to be running.
    let is_heard = |pod: &&Arc<RunnerPod>| snapshot.nodes.unreachable_since(pod).is_none();
    let fresh =
        snapshot.pods.iter().chain(&snapshot.deleted_pods).filter(is_heard).find_map(|pod| pod.ignored_sigterm(now));
    let prompt = |pod: &Arc<RunnerPod>| pod.sidecars.as_ref().is_some_and(|sidecars| sidecars.running.is_empty());
    let stored =
        snapshot.stored().condition(ConditionType::SlowToStop).filter(|_| !snapshot.deleted_pods.iter().any(prompt));
    fresh.map(Ok).or(stored.map(finding))
}

fn authenticated(snapshot: &Snapshot) -> ConditionValue {
    let Capabilities { stores_token, service, .. } = snapshot.pool.spec.capabilities();
    let reason = if stores_token { Reason::TokenIssued } else { Reason::CredentialTested };
    match (&snapshot.credential, snapshot.stored().condition(ConditionType::Authenticated)) {
        (Some(credential), _) => credential
            .problem
            .clone()
            .map_or_else(|| Ok(Explanation::new(reason, format!("{service} accepts the credential"))), Err),
        // A new leader keeps the stored condition until it has tested the credential itself.
        (None, Some(stored)) => finding(stored),
        (None, None) => Err(Explanation::new(Reason::Starting, "the credential has not been tried yet")),
    }
}

fn runners_ready(snapshot: &Snapshot, summary: &PlanSummary, pod_problem: Option<&Explanation>) -> ConditionValue {
    let spec = &snapshot.pool.spec;
    let asked = summary.asked.as_ref();
    let of_pods = summary.problem.as_ref().filter(|problem| Some(&problem.explanation) == pod_problem);
    // A running job shows that the next one will run only if its pod is newer than the problem, or is what it waits for.
    let is_a_good_sign = |pod: &RunnerPod| {
        of_pods.is_none_or(|problem| problem.explanation.reason.is_lack_of_room() || pod.created_at > problem.since)
    };
    let listening = snapshot
        .pods
        .iter()
        .filter(|pod| Some(&pod.revision) == asked)
        .any(|pod| pod.idle_since().is_some() || pod.stage() == Stage::Busy && is_a_good_sign(pod));
    let of_another_template = of_pods.is_some_and(|problem| Some(&problem.revision) != asked);
    let waits_for = summary.waits_for.as_ref().map(|hint| format!("; {hint}")).unwrap_or_default();
    let say = Explanation::new;
    let has_no_source = snapshot.signals.queue_is_hidden && !snapshot.signals.webhook_is_on;
    let learnt = warmth::auto_warm(snapshot).map_or(0, |it| it.count);
    let never_woken = demand::missing_demand_source(spec, false, true).filter(|_| has_no_source);
    match pod_problem {
        _ if spec.suspend => Ok(say(Reason::Suspended, "spec.suspend is set, so no runner is started")),
        Some(problem) if !listening && !of_another_template => Err(problem.clone()),
        _ if summary.phase == Phase::Trying => Err(Explanation::new(
            Reason::TryingTemplate,
            format!("the changed template is being tried in one pod; the old one serves meanwhile{waits_for}"),
        )),
        _ if snapshot.fleet.rollout_must_wait => {
            Ok(say(Reason::RollingOut, "the pool waits for its turn to replace its idle pods"))
        }
        _ if summary.phase == Phase::RollingOut => Ok(say(Reason::RollingOut, "the idle pods are being replaced")),
        _ if let Some(why) = never_woken.filter(|_| summary.size.floor == 0 && learnt == 0) => {
            Err(say(Reason::NoDemandSource, why))
        }
        _ if let Some(why) = at_share(snapshot).filter(|_| summary.desired == 0 && !listening) => Ok(why),
        _ if !summary.spec_is_proven() => {
            Err(Explanation::new(Reason::Starting, format!("no runner is listening yet{waits_for}")))
        }
        _ if summary.size.warm == 0 => Ok(say(Reason::ScaledToZero, "no runner is wanted now")),
        _ => Ok(Explanation::new(Reason::Listening, snapshot.pool.how_to_reach())),
    }
}

fn while_deleting(
    snapshot: &Snapshot,
    phase: Phase,
    failure: Option<&Explanation>,
) -> Vec<(ConditionType, ConditionValue)> {
    let jobs = snapshot.pods.iter().filter(|pod| pod.stage() == Stage::Busy).count();
    let drained = match phase {
        Phase::Draining => {
            Err(Explanation::new(Reason::Deleting, format!("waiting for the pods to end; jobs still running: {jobs}")))
        }
        _ => Ok(Explanation::new(Reason::PodsGone, "the pods are gone, or are no longer waited for")),
    };
    let waiting_for = match (&drained, failure) {
        (_, Some(problem)) => Explanation::new(Reason::Deleting, format!("cleaning up: {}", problem.message)),
        (Ok(step) | Err(step), None) => Explanation::new(Reason::Deleting, &step.message),
    };
    vec![(ConditionType::Ready, Err(waiting_for)), (ConditionType::Drained, drained)]
}

pub fn finding(condition: &Condition) -> ConditionValue {
    if condition.status == "True" { Ok(condition.into()) } else { Err(condition.into()) }
}
