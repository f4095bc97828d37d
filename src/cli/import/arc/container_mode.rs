//! Turns ARC's Kubernetes mode, and its hook template, into `containerJobs`.
//!
//! ARC runs a job's containers in a second pod, which has none of the runner's settings. Paddock runs them in the
//! runner's pod, so the runner's limits and user must be kept from them.

use std::path::Path;

use k8s_openapi::api::core::v1::{Container, PodSecurityContext, PodSpec, PodTemplateSpec};
use paddock_api::names::JOB_CONTAINER;
use paddock_core::render::parts::{mount_above, mounted_at};
use paddock_protocol::layout::CONTAINER_HOOKS_VARIABLE;
use serde_json::{Value, json};

use super::pod::Pod;
use crate::cli::import::{
    draft::Draft,
    fields::{Fields, append},
    sources::{self, FROM_CLUSTER, Sources},
};

pub const HOOK_TEMPLATE_VARIABLE: &str = "ACTIONS_RUNNER_CONTAINER_HOOK_TEMPLATE";
const REQUIRE_CONTAINER_VARIABLE: &str = "ACTIONS_RUNNER_REQUIRE_JOB_CONTAINER";
const OF_THE_HOOK: [&str; 6] = [
    "ACTIONS_RUNNER_POD_NAME",
    "ACTIONS_RUNNER_IMAGE",
    "ACTIONS_RUNNER_JOB_NAMESPACE",
    "ACTIONS_RUNNER_REQUIRE_SAME_NODE",
    "ACTIONS_RUNNER_USE_KUBE_SCHEDULER",
    "ACTIONS_RUNNER_PREPARE_JOB_TIMEOUT_SECONDS",
];

/// `is_on` says that the source asks for the mode by name. A template can also set the hook by hand.
pub fn convert(pod: &mut Pod, is_on: bool, sources: &Sources, draft: &mut Draft) {
    match pod.value_of(CONTAINER_HOOKS_VARIABLE) {
        Some(path) if !["/k8s/index.js", "/k8s-novolume/index.js"].iter().any(|end| path.ends_with(end)) => {
            return draft.fault(format!(
                "{CONTAINER_HOOKS_VARIABLE} names a hook that is not ARC's, so what it does is not known; if it only runs the job's containers, replace it with containerJobs: {{}}"
            ));
        }
        None if !is_on => return,
        _ => {}
    }
    pod.unset(CONTAINER_HOOKS_VARIABLE);
    let dropped: Vec<_> =
        OF_THE_HOOK.into_iter().filter(|name| pod.unset(name).is_some() && *name != OF_THE_HOOK[0]).collect();
    if !dropped.is_empty() {
        draft.note(format!("{}: not carried over, because only ARC's hook reads that", dropped.join(", ")));
    }
    draft.set("containerJobs", json!({}));
    draft.note("Kubernetes mode has become containerJobs: a job's containers run in the runner's pod, and private images need imagePullSecrets, because a workflow's credentials are not used");

    let has_plain_jobs = pod.unset(REQUIRE_CONTAINER_VARIABLE).map_or(!is_on, |value| value != "true");
    let of_the_hook = pod.spec.service_account_name.clone();
    pod.spec.service_account_name.take_if(|_| !has_plain_jobs);
    keep_the_user_from_jobs(pod);
    let mut job = match pod.unset(HOOK_TEMPLATE_VARIABLE).map(|path| hook_template(pod, &path, sources, draft)) {
        Some(Some(template)) => merge(pod, template, draft),
        Some(None) => {
            draft.fault(format!("the hook template is not carried over, because the input lacks its ConfigMap; add that, or {FROM_CLUSTER}"));
            Container::default()
        }
        None => Container::default(),
    };
    match of_the_hook {
        Some(account) if has_plain_jobs || pod.spec.service_account_name.as_ref() == Some(&account) => draft.fault(format!(
            "service account {account} has the hook's right to read Secrets, and jobs may use it too; take that Role from it, or remove serviceAccountName"
        )),
        Some(account) => draft.note(format!(
            "service account {account} is not carried over: only the hook used it, and its right to read Secrets would now be within reach of every step"
        )),
        None => {}
    }
    // An empty value keeps the job's container from taking the runner's.
    job.resources = job.resources.or(pod.runner.resources.as_ref().map(|_| Default::default()));
    job.security_context = job.security_context.or(pod.runner.security_context.as_ref().map(|_| Default::default()));
    if job != Container::default() {
        pod.spec.containers.push(Container { name: JOB_CONTAINER.into(), ..job });
    }
}

fn keep_the_user_from_jobs(pod: &mut Pod) {
    let Some(context) = &mut pod.spec.security_context else { return };
    let of_pod = PodSecurityContext {
        run_as_user: context.run_as_user.take(),
        run_as_group: context.run_as_group.take(),
        run_as_non_root: context.run_as_non_root.take(),
        ..PodSecurityContext::default()
    };
    let all = pod.spec.init_containers.iter_mut().flatten().chain(&mut pod.spec.containers).chain([&mut pod.runner]);
    for own in
        all.filter(|_| of_pod != PodSecurityContext::default()).map(|it| it.security_context.get_or_insert_default())
    {
        own.run_as_user = own.run_as_user.or(of_pod.run_as_user);
        own.run_as_group = own.run_as_group.or(of_pod.run_as_group);
        own.run_as_non_root = own.run_as_non_root.or(of_pod.run_as_non_root);
    }
}

/// Reads the file at `path` from the ConfigMap that is mounted there, and takes that mount out of the pod.
fn hook_template(pod: &mut Pod, path: &str, sources: &Sources, draft: &mut Draft) -> Option<PodTemplateSpec> {
    let mount = mounted_at(&pod.runner, path).or(mount_above(&pod.runner, path))?.clone();
    let file = mount.sub_path.as_deref().or(Path::new(path).file_name()?.to_str())?;
    let map = pod.volume(&mount.name)?.config_map.clone()?;
    let key = map.items.iter().flatten().find(|item| item.path == file).map_or(file, |item| &item.key);
    let object = sources.object("ConfigMap", &map.name, draft.namespace.as_deref())?;
    let content = sources::parse_map(&sources::entry(object, key)?, "the hook template")
        .inspect_err(|why| draft.give_up(why))
        .ok()?;
    let mut wrapped =
        Fields::new("hook", json!({"template": {"metadata": content["metadata"], "spec": content["spec"]}}));
    let template = wrapped.typed("template").unwrap_or_default();
    draft.report_leftovers([wrapped]);
    // The ConfigMap may also hold scripts that the runner uses.
    if object["data"].as_object().is_some_and(|files| files.len() == 1) {
        pod.runner.volume_mounts.iter_mut().for_each(|all| all.retain(|it| *it != mount));
        if pod
            .others()
            .chain([&pod.runner])
            .flat_map(|it| it.volume_mounts.iter().flatten())
            .all(|it| it.name != mount.name)
        {
            pod.spec.volumes.iter_mut().for_each(|all| all.retain(|it| it.name != mount.name));
        }
    }
    Some(template)
}

/// Adds the job pod's settings to the runner's pod, and returns the job's container.
fn merge(pod: &mut Pod, template: PodTemplateSpec, draft: &mut Draft) -> Container {
    let (mut theirs, metadata) = (template.spec.unwrap_or_default(), template.metadata.unwrap_or_default());
    let ours = pod.template.metadata.get_or_insert_default();
    for (ours, theirs) in [(&mut ours.labels, metadata.labels), (&mut ours.annotations, metadata.annotations)] {
        theirs.into_iter().for_each(|theirs| ours.get_or_insert_default().extend(theirs));
    }
    pod.template.metadata.take_if(|metadata| *metadata == Default::default());
    let job = theirs.containers.extract_if(.., |it| it.name == "$job").last().unwrap_or_default();
    for service in theirs.containers.extract_if(.., |it| it.name.starts_with('$')) {
        draft.fault(format!(
            "the hook template's settings for service {} are not carried over; give them in the workflow",
            &service.name[1..]
        ));
    }
    let (Value::Object(mut spec), Value::Object(added)) = (json!(pod.spec), json!(theirs)) else { return job };
    for (key, value) in added {
        match (spec.get_mut(&key), value) {
            (Some(Value::Array(ours)), Value::Array(mut added)) => {
                added.retain(|item| !ours.contains(item));
                append(&mut spec, &key, added)
            }
            (Some(Value::Object(ours)), Value::Object(added))
                if added.iter().all(|(key, it)| ours.get(key).is_none_or(|own| own == it)) =>
            {
                ours.extend(added)
            }
            (ours, value) => {
                if ours.is_some_and(|ours| *ours != value) {
                    draft.note(format!("the runner and the job now share a pod, which has the hook template's {key}"));
                }
                spec.insert(key, value);
            }
        }
    }
    pod.spec = serde_json::from_value::<PodSpec>(spec.into()).unwrap_or_default();
    // The workflow chooses the image, and the hook sets the command.
    Container { name: String::new(), image: None, command: None, args: None, ..job }
}
