//! What every pod of ARC's needs to become a pool's.

use k8s_openapi::api::core::v1::{Container, EnvVar, PodSpec, PodTemplateSpec, Volume};
use paddock_api::{names::RUNNER_CONTAINER, outlives_its_pod};
use paddock_core::render::parts::{empty_dir, mount_above, mounted_at};
use paddock_protocol::layout;
use serde_json::json;

use crate::cli::import::draft::Draft;

/// A pod template, with the runner's container taken out of it.
#[derive(Default)]
pub struct Pod {
    pub template: PodTemplateSpec,
    pub spec: PodSpec,
    pub runner: Container,
}

pub fn variable(name: &str, value: &str) -> EnvVar {
    EnvVar { name: name.into(), value: Some(value.into()), value_from: None }
}

impl Pod {
    pub fn of(mut template: PodTemplateSpec) -> Self {
        let mut spec = template.spec.take().unwrap_or_default();
        let runner = spec.containers.extract_if(.., |it| it.name == RUNNER_CONTAINER).last().unwrap_or_default();
        Self { template, spec, runner: Container { name: RUNNER_CONTAINER.into(), ..runner } }
    }

    pub fn value_of(&self, name: &str) -> Option<&str> {
        self.runner.env.iter().flatten().rfind(|variable| variable.name == name)?.value.as_deref()
    }

    /// Adds a variable to the runner, unless the template has one of that name.
    pub fn offer(&mut self, variable: EnvVar) {
        let all = self.runner.env.get_or_insert_default();
        if all.iter().all(|it| it.name != variable.name) {
            all.push(variable);
        }
    }

    /// Removes a variable of the runner's, and returns its value.
    pub fn unset(&mut self, name: &str) -> Option<String> {
        self.runner.env.as_mut()?.extract_if(.., |variable| variable.name == name).last()?.value
    }

    pub fn others(&self) -> impl Iterator<Item = &Container> {
        self.spec.init_containers.iter().flatten().chain(&self.spec.containers)
    }

    pub fn volume(&self, name: &str) -> Option<&Volume> {
        self.spec.volumes.iter().flatten().find(|volume| volume.name == name)
    }

    /// Adds a volume, unless the template has one of that name.
    pub fn supply(&mut self, volume: Volume) {
        if self.volume(&volume.name).is_none() {
            self.spec.volumes.get_or_insert_default().push(volume);
        }
    }

    /// Adds an emptyDir that ARC would have added, if a container mounts it. Returns whether one does.
    pub fn supply_if_mounted(&mut self, name: &str) -> bool {
        let is_mounted = self
            .others()
            .chain([&self.runner])
            .flat_map(|it| it.volume_mounts.iter().flatten())
            .any(|it| it.name == name);
        is_mounted.then(|| self.supply(empty_dir(name))).is_some()
    }

    pub fn finish(mut self, draft: &mut Draft) {
        self.spec.restart_policy = None;
        if self.spec.termination_grace_period_seconds.take().is_some() {
            draft.note(
                "terminationGracePeriodSeconds is not carried over: a job has drainTimeout, 6h by default, to finish",
            );
        }
        if self.spec.active_deadline_seconds.take().is_some() {
            draft.note("activeDeadlineSeconds is not carried over: use timeout-minutes in the workflow");
        }
        if self.value_of("STARTUP_DELAY_IN_SECONDS").is_some() {
            draft.note("STARTUP_DELAY_IN_SECONDS still delays each pod, and is rarely needed: a runner keeps trying to register for 2 minutes");
        }
        self.keep_the_workspace_where_it_was(draft);
        self.runner.env.take_if(|all| all.is_empty());
        self.runner.volume_mounts.take_if(|all| all.is_empty());
        self.spec.volumes.take_if(|all| all.is_empty());
        if self.runner != (Container { name: RUNNER_CONTAINER.into(), ..Container::default() }) {
            self.spec.containers.insert(0, self.runner);
        }
        self.template.spec = Some(self.spec).filter(|spec| *spec != PodSpec::default());
        let mut template = json!(self.template);
        if let Some(spec) = template.get_mut("spec").and_then(|spec| spec.as_object_mut()) {
            spec.retain(|_, value| *value != json!([]));
        }
        draft.set("template", Some(template).filter(|template| *template != json!({})));
    }

    fn keep_the_workspace_where_it_was(&mut self, draft: &mut Draft) {
        let home = draft.spec.get("runnerDirectory").and_then(|it| it.as_str()).unwrap_or("/home/runner");
        let work = format!("{home}/_work");
        let docker_data = self.others().filter_map(|container| mounted_at(container, layout::DOCKER_DATA));
        let above = mount_above(&self.runner, &work).filter(|_| mounted_at(&self.runner, &work).is_none());
        for mount in mounted_at(&self.runner, &work).or(above).into_iter().chain(docker_data) {
            if self.volume(&mount.name).is_some_and(outlives_its_pod) && mount.sub_path_expr.is_none() {
                draft.note(format!("each pod gets a new workspace and new Docker data, so a job no longer finds an earlier job's on volume {}", mount.name));
            }
        }
        // Paddock's own volume would take the workspace out from under this one's size limit or storage class.
        let is_plain = |volume: &Volume| *volume == empty_dir(&volume.name) || outlives_its_pod(volume);
        let above = above.filter(|it| it.sub_path.is_none() && self.volume(&it.name).is_some_and(|it| !is_plain(it)));
        if let Some(mut mount) = above.filter(|_| !draft.spec.contains_key("containerJobs")).cloned() {
            mount.sub_path = work
                .strip_prefix(mount.mount_path.trim_end_matches('/'))
                .map(|rest| rest.trim_start_matches('/').into());
            mount.mount_path = work;
            self.runner.volume_mounts.get_or_insert_default().push(mount);
        }
    }
}
