//! Reads a [`RunnerPod`] from a Kubernetes pod.

use chrono::Datelike;
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use paddock_api::{
    Explanation, GoDuration, RegistrationKind, Revision, Time, controller_of,
    names::{POD_FINALIZER, VOLUMES_CONTAINER, annotation, label},
    time::from_kubernetes,
};
use paddock_protocol::{Report, text::one_line};

use super::{
    job_containers::JobContainers,
    kubelet::{self, RunnerContainer},
    limits::Limits,
    reservation::Reserved,
    runner_pod::{Owner, PodDeletion, RunnerPod},
    sidecars::Sidecars,
    start::Start,
};

/// This limit is longer than any name or hash that Kubernetes or Paddock makes.
const LONGEST_NAME: usize = 253;

impl RunnerPod {
    /// Reads `pod`. Anybody who may create a pod controls its text fields, so each is truncated.
    pub fn of(pod: &Pod) -> Self {
        let whole = |key| pod.annotations().get(key);
        let note = |key| whole(key).map(|text| one_line(text, LONGEST_NAME));
        // The year is bounded, because arithmetic on a time far in the future would overflow.
        let time = |key| note(key)?.parse().ok().filter(|time: &Time| (1970..10_000).contains(&time.year()));
        let pool_uid = note(annotation::POOL_UID).unwrap_or_default();
        let owner = match controller_of(&pod.metadata) {
            None => Owner::Nobody,
            Some(owner) if owner.uid == pool_uid => Owner::Pool,
            Some(owner) if owner.kind == "ReplicaSet" => {
                Owner::ReplicaSet { name: one_line(&owner.name, LONGEST_NAME), uid: one_line(&owner.uid, LONGEST_NAME) }
            }
            Some(_) => Owner::Other,
        };
        let heard: Report =
            whole(annotation::REPORT).and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default();
        let report = kubelet::last_report(pod).filter(|last| last.supersedes(&heard)).unwrap_or(heard);
        let explanation = |key| {
            let stored: Explanation = serde_json::from_str(whole(key)?).ok()?;
            Some(Explanation::new(stored.reason, stored.message))
        };
        let is_lost = time(annotation::LOST_AT).is_some();
        let reserved = Reserved::of(pod);
        let warm_label = pod.labels().contains_key(label::WARM);
        let mut init_containers = pod.spec.iter().flat_map(|spec| spec.init_containers.iter().flatten());
        Self {
            namespace: pod.namespace().unwrap_or_default(),
            name: pod.name_any(),
            uid: pod.uid().unwrap_or_default(),
            version: pod.resource_version().unwrap_or_default(),
            pool_uid,
            owner,
            warm_label,
            is_adoptable: warm_label && pod.labels().contains_key(label::TEMPLATE_HASH),
            has_finalizer: pod.finalizers().iter().any(|finalizer| finalizer == POD_FINALIZER),
            // A pod is held only after its job has been recorded.
            is_recorded: whole(annotation::RECORDED).or(whole(annotation::HELD_UNTIL)).is_some(),
            registration: whole(annotation::REGISTRATION).and_then(|name| RegistrationKind::named(name)),
            retiring_since: time(annotation::RETIRING_SINCE),
            is_retired: time(annotation::RETIRED_AT).is_some(),
            revision: Revision(note(annotation::REVISION).unwrap_or_default()),
            created_at: pod.metadata.creation_timestamp.as_ref().map(from_kubernetes).unwrap_or_default(),
            node: pod.spec.as_ref().and_then(|spec| spec.node_name.clone()),
            deadline: pod.metadata.deletion_timestamp.as_ref().map(from_kubernetes),
            agent: note(annotation::AGENT),
            report: report.bounded(),
            listening_since: time(annotation::LISTENING_SINCE),
            queued_at: reserved.as_ref().map(|it| it.reservation.queued_at).or_else(|| time(annotation::QUEUED_AT)),
            busy_since: time(annotation::BUSY_SINCE),
            finished_at: time(annotation::FINISHED_AT),
            container_ended_at: kubelet::ended_at(pod),
            hold_for: note(annotation::HOLD_FOR).and_then(|text| GoDuration::try_from(text).ok()).map(|it| it.length()),
            held_until: time(annotation::HELD_UNTIL),
            is_over: matches!(pod.status.as_ref().and_then(|it| it.phase.as_deref()), Some("Failed" | "Succeeded")),
            is_lost,
            runner_is_gone: time(annotation::RUNNER_GONE_AT).is_some(),
            start: Start::of(pod),
            dead_sidecar: kubelet::dead_sidecar(pod, time(annotation::LISTENING_SINCE)),
            fault: explanation(annotation::FAULT),
            refusal: explanation(annotation::REFUSAL),
            container: match kubelet::container(pod) {
                container if is_lost && !container.has_ended() => RunnerContainer::died("its node stopped answering"),
                container => reserved.as_ref().and_then(|it| it.death(pod)).unwrap_or(container),
            },
            sidecars: Sidecars::of(pod),
            cleans_volumes: init_containers.any(|container| container.name == VOLUMES_CONTAINER),
            amounts: pod.spec.as_ref().map(paddock_api::Amounts::of_pod).unwrap_or_default(),
            limits: Limits::of(pod, reserved.as_ref().is_some_and(|it| it.reservation.has_own_pod)),
            job_containers: JobContainers::of(pod, time(annotation::DELETION_REQUESTED_AT)).map(Box::new),
            reserved: reserved.map(Box::new),
            disruption: kubelet::disruption(pod),
            deletion: PodDeletion::of(pod),
        }
    }
}

impl PodDeletion {
    fn of(pod: &Pod) -> Option<Self> {
        pod.metadata.deletion_timestamp.as_ref()?;
        let noted = pod.annotations().get(annotation::DELETED_BY).and_then(|json| serde_json::from_str(json).ok());
        let Self { user, grace_seconds } = noted.unwrap_or_default();
        // The kubelet sets the grace period to zero once the containers have ended.
        let current = pod.metadata.deletion_grace_period_seconds.and_then(|it| it.try_into().ok()).filter(|it| *it > 0);
        Some(Self { user: user.map(|name| one_line(&name, 120)), grace_seconds: current.or(grace_seconds) })
    }
}

#[cfg(test)]
mod tests {
    use chrono::TimeDelta;
    use paddock_api::Reason;
    use paddock_protocol::{Interruption, JobResult};

    use super::*;
    use crate::{
        fixtures::pool_from_yaml,
        pod::runner_pod::{JobEnd, Stage},
    };

    const BUSY: &str = r#"{"listened":true,"job":{"name":"build"}}"#;

    fn pod(report: &str, status: &str) -> RunnerPod {
        let mut pod: Pod =
            serde_saphyr::from_str(&format!("{{metadata: {{name: build-1}}, status: {status}}}")).unwrap();
        pod.annotations_mut().insert(annotation::REPORT.into(), report.into());
        RunnerPod::of(&pod)
    }

    fn runner(state: &str) -> String {
        format!("{{containerStatuses: [{{name: runner, {state}}}]}}")
    }

    #[test]
    fn tells_an_interrupted_job_from_one_that_merely_went_unreported() {
        let running = pod(BUSY, &runner("state: {running: {}}"));
        let restarted = runner(
            "restartCount: 1, state: {running: {}}, lastState: {terminated: {exitCode: 137, reason: OOMKilled}}",
        );
        let evicted = "{phase: Failed, reason: Evicted, message: The node was low on memory}";
        assert_eq!((running.stage(), running.job_end()), (Stage::Busy, None));
        for (pod, result, words) in [
            (pod(BUSY, &restarted), JobResult::Interrupted, "OOMKilled"),
            (pod(BUSY, evicted), JobResult::Interrupted, "low on memory"),
            (on_a_restarted_node(&[]), JobResult::Interrupted, "was restarted"),
            (running.after_deletion(true), JobResult::Interrupted, "force-deleted"),
            (running.after_deletion(false), JobResult::Unknown, ""),
            (pod(BUSY, &runner("state: {terminated: {exitCode: 0}}")).after_deletion(true), JobResult::Unknown, ""),
        ] {
            let JobEnd { result: given, cause, .. } = pod.job_end().unwrap();
            assert!(
                pod.stage() == Stage::Done && given == result && cause.unwrap_or_default().contains(words),
                "{pod:?}"
            );
        }
    }

    fn on_a_restarted_node(annotations: &[(&str, &str)]) -> RunnerPod {
        let status = runner("state: {terminated: {exitCode: 255, reason: Unknown}}");
        let mut pod: Pod = serde_saphyr::from_str(&format!("{{spec: {{containers: []}}, status: {status}}}")).unwrap();
        let all = [(annotation::REPORT, BUSY), (annotation::AGENT, "hash")].into_iter().chain(annotations.to_vec());
        pod.annotations_mut().extend(all.map(|(key, value)| (key.into(), value.into())));
        RunnerPod::of(&pod)
    }

    #[test]
    fn a_nodes_death_interrupts_no_job_that_had_ended_or_had_not_begun() {
        let time = "2026-01-01T00:00:00Z";
        let result = |annotations| on_a_restarted_node(annotations).job_end().unwrap().result;
        assert_eq!(result(&[]), JobResult::Interrupted);
        assert_eq!(result(&[(annotation::RUNNER_GONE_AT, time)]), JobResult::Unknown);

        let json = format!(r#"{{"jobId": "1", "signature": "", "queuedAt": "{time}", "hasOwnPod": false}}"#);
        let reservation = (annotation::RESERVATION, json.as_str());
        assert!(!on_a_restarted_node(&[reservation]).passes_its_job_on());
        assert!(on_a_restarted_node(&[reservation, (annotation::REQUEUED_AT, time)]).passes_its_job_on());
    }

    #[test]
    fn a_job_with_its_own_pod_starts_with_the_last_container() {
        let at = |second: u8| format!("2026-01-01T00:00:0{second}Z");
        let states = [("running", 3), ("terminated", 5)]
            .map(|(state, second)| format!("{{state: {{{state}: {{startedAt: '{}'}}}}}}", at(second)));
        let yaml = format!("{{spec: {{containers: []}}, status: {{containerStatuses: [{}]}}}}", states.join(", "));
        let mut pod: Pod = serde_saphyr::from_str(&yaml).unwrap();
        let reservation = format!(r#"{{"jobId": "1", "signature": "", "queuedAt": "{}", "hasOwnPod": true}}"#, at(0));
        pod.annotations_mut().insert(annotation::RESERVATION.into(), reservation);
        pod.annotations_mut().insert(annotation::BUSY_SINCE.into(), at(1));
        assert_eq!(RunnerPod::of(&pod).job_started_at(), at(5).parse().ok());
    }

    #[test]
    fn the_kubelets_reason_gives_the_kind_of_interruption() {
        let kind = |status: &str| pod(BUSY, status).job_end().unwrap().interruption;
        assert_eq!(
            kind(&runner("state: {terminated: {exitCode: 137, reason: OOMKilled}}")),
            Some(Interruption::OutOfMemory)
        );
        assert_eq!(kind("{phase: Failed, reason: Evicted}"), Some(Interruption::Evicted));
        assert_eq!(kind(&runner("state: {terminated: {exitCode: 1, reason: Error, message: OOMKilled}}")), None);
    }

    #[test]
    fn a_report_that_no_gateway_took_is_read_from_the_containers_last_message() {
        let message = r#"'{"listened":true,"job":{"name":"build"},"ending":{"kind":"job","result":"failure"}}'"#;
        let ended = |code| {
            let state = format!("restartCount: 1, lastState: {{terminated: {{exitCode: {code}, message: {message}}}}}");
            pod(r#"{"listened":true}"#, &runner(&state)).job_end().map(|end| (end.result, end.cause))
        };
        // After any other exit, the message is whatever the job has written.
        assert_eq!([ended(0), ended(137)], [Some((JobResult::Failure, None)), None]);
    }

    #[test]
    fn an_interruption_names_who_deleted_the_pod_and_the_time_allowed() {
        let killed = pod(BUSY, &runner("state: {terminated: {exitCode: 137}}"));
        let deletion = Some(PodDeletion { user: Some("alice".into()), grace_seconds: Some(20) });
        let JobEnd { cause, .. } = RunnerPod { deletion, ..killed }.job_end().unwrap();
        assert!(cause.unwrap().ends_with("code 137; alice deleted the pod, allowing 20s"));
    }

    #[test]
    fn the_kubelets_reason_for_an_eviction_wins_over_the_agents_guess() {
        let report = r#"{"listened":true,"job":{"name":"build"},"ending":{"kind":"job","result":"interrupted","cause":"stopped"}}"#;
        let JobEnd { cause, interruption, .. } =
            pod(report, "{phase: Failed, reason: Evicted, message: no disk}").job_end().unwrap();
        assert_eq!((cause.unwrap(), interruption), ("Evicted: no disk".into(), Some(Interruption::Evicted)));

        let running = |state| {
            let end = format!("{state}: {{terminated: {{exitCode: 143, message: '{report}'}}}}");
            pod(BUSY, &format!("{{phase: Running, containerStatuses: [{{name: runner, {end}}}]}}"))
        };
        assert_eq!(running("state").stage(), Stage::Busy, "the kubelet has yet to say why");
        assert_eq!(running("lastState").job_end().unwrap().cause.unwrap(), "stopped");
    }

    #[test]
    fn each_way_of_not_starting_has_its_reason() {
        let waiting = |reason| {
            format!("{{initContainerStatuses: [{{name: a, state: {{waiting: {{reason: {reason}, message: why}}}}}}]}}")
        };
        let soon = Time::UNIX_EPOCH + TimeDelta::seconds(25);
        for (pod, reason) in [
            (
                pod("{}", "{conditions: [{type: PodScheduled, status: 'False', reason: Unschedulable}]}"),
                Some(Reason::Unschedulable),
            ),
            (pod("{}", &waiting("ImagePullBackOff")), Some(Reason::ImagePullFailed)),
            (pod("{}", &waiting("CreateContainerConfigError")), Some(Reason::ContainerFailed)),
            (pod("{}", &waiting("PodInitializing")), None),
            (
                pod("{}", &runner("state: {running: {startedAt: '1970-01-01T00:00:01Z'}}")),
                Some(Reason::GatewayUnreachable),
            ),
            (pod("{}", &runner("state: {running: {startedAt: '1970-01-01T00:00:10Z'}}")), None),
            (pod("{}", "{phase: Failed, reason: SysctlForbidden}"), Some(Reason::PodRejected)),
            (pod(r#"{"registrationError":"no route"}"#, "{}"), Some(Reason::RegistrationFailed)),
            (pod(r#"{"listened":true,"ending":{"kind":"retired"}}"#, "{}"), Some(Reason::RunnerCrashed)),
            (pod("{}", &runner("restartCount: 1")), Some(Reason::RunnerCrashed)),
            (pod(r#"{"ending":{"kind":"failed","fault":"setup","detail":"x"}}"#, "{}"), Some(Reason::SetupFailed)),
        ] {
            assert_eq!(pod.problem(soon).map(|problem| problem.reason), reason, "{pod:?}");
        }
    }

    #[test]
    fn a_look_alike_is_not_the_pools() {
        let pool = pool_from_yaml("organization: acme");
        let of = |owner, pool_uid: &str| {
            RunnerPod { owner, pool_uid: pool_uid.into(), ..RunnerPod::default() }.belongs_to(&pool)
        };
        let set = |name: &str| Owner::ReplicaSet { name: name.into(), uid: String::new() };
        assert!(of(set("build-5d4f"), "pool-uid") && of(Owner::Pool, "pool-uid"));
        assert!(!of(set("build-2-5d4f"), "pool-uid") && !of(set("build-5d4f"), "earlier-pool"));
        assert!(!of(Owner::Nobody, "pool-uid") && !of(Owner::Other, "pool-uid"));
    }
}
