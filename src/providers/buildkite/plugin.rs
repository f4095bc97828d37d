//! The `kubernetes` plugin of agent-stack-k8s, and the pod that a step asks for with it. Nothing here is the pool's.

use std::collections::BTreeMap;

use k8s_openapi::{
    DeepMerge,
    api::core::v1::{Container, EnvFromSource, EnvVar, PodSpec, SecretVolumeSource, Volume, VolumeMount},
};
use paddock_core::render::parts::{literal, mount};
use serde::Deserialize;

/// The names by which a step's patch refers to the stack's own containers and volume.
pub const AGENT: &str = "agent";
pub const CHECKOUT: &str = "checkout";
pub const WORKSPACE: &str = "workspace";
const CREDENTIALS: (&str, &str) = ("git-credentials", "/buildkite/git-credentials-ro");
const MIRRORS: &str = "/buildkite/git-mirrors";

pub struct PodRequest {
    pub plugin: Plugin,
    /// The step's `image:`.
    pub image: Option<String>,
    pub command: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Plugin {
    pod_spec: Option<PodSpec>,
    pod_template: Option<String>,
    pod_spec_patch: Option<PodSpec>,
    sidecars: Vec<Container>,
    git_env_from: Vec<EnvFromSource>,
    extra_volume_mounts: Vec<VolumeMount>,
    metadata: Metadata,
    checkout: Checkout,
    command_params: Params,
    sidecar_params: Params,
    job_active_deadline_seconds: Option<i64>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Metadata {
    pub labels: BTreeMap<String, String>,
    pub annotations: BTreeMap<String, String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Params {
    interposer: Interposer,
    env_from: Vec<EnvFromSource>,
    extra_volume_mounts: Vec<VolumeMount>,
}

/// How a container's `command` and `args` become the step's script.
#[derive(Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Interposer {
    #[default]
    #[serde(alias = "")]
    Buildkite,
    Vector,
    Legacy,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Checkout {
    skip: bool,
    checkout_flags: Option<String>,
    clean_flags: Option<String>,
    clone_flags: Option<String>,
    fetch_flags: Option<String>,
    no_submodules: Option<bool>,
    submodule_clone_config: Option<Vec<String>>,
    git_mirrors: Mirrors,
    git_credentials_secret: Option<SecretVolumeSource>,
    env_from: Vec<EnvFromSource>,
    extra_volume_mounts: Vec<VolumeMount>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Mirrors {
    path: Option<String>,
    volume: Option<Volume>,
    clone_flags: Option<String>,
    lock_timeout: Option<u32>,
    skip_update: Option<bool>,
}

/// All that a step has asked for, as one pod. Its containers are the agent's, and then those that run the job in turn.
pub struct Asked {
    pub metadata: Metadata,
    pub pod: PodSpec,
}

impl PodRequest {
    pub fn into_pod(self) -> Result<Asked, String> {
        let Self { mut plugin, image, command } = self;
        if plugin.pod_template.is_some() && plugin.pod_spec.is_none() {
            return Err(
                "Paddock reads no PodTemplate; write the pod as podSpec, or make a pool with that template".into()
            );
        }
        let mut pod = plugin.pod_spec.take().unwrap_or_default();
        pod.containers.extend(pod.containers.is_empty().then(Container::default));
        for (index, container) in pod.containers.iter_mut().enumerate() {
            name_if_unnamed(container, format!("container-{index}"));
            container.image = image.clone().or(container.image.take());
            plugin.share_with(container, &plugin.command_params.env_from, &plugin.command_params.extra_volume_mounts);
        }
        if let Some(taken) = pod.containers.iter().find(|it| [AGENT, CHECKOUT].contains(&it.name.as_str())) {
            return Err(format!(
                "the name {} is kept for one of Buildkite's own containers; choose another",
                taken.name
            ));
        }
        for (index, mut sidecar) in std::mem::take(&mut plugin.sidecars).into_iter().enumerate() {
            name_if_unnamed(&mut sidecar, format!("sidecar-{index}"));
            plugin.share_with(
                &mut sidecar,
                &plugin.sidecar_params.env_from,
                &plugin.sidecar_params.extra_volume_mounts,
            );
            pod.init_containers.get_or_insert_default().push(as_sidecar(sidecar));
        }
        let checkout = plugin.checkout_container(&mut pod);
        pod.containers.splice(..0, [plugin.agent_container(), checkout]);

        let count = pod.containers.len();
        pod.merge_from(plugin.pod_spec_patch.unwrap_or_default());
        // A container that only the patch names runs beside the job.
        if let Some(stray) = pod.containers[count..].iter().find(|it| it.image.is_none()) {
            let known: Vec<&str> = pod.containers[..count].iter().map(|it| it.name.as_str()).collect();
            return Err(format!(
                "its podSpecPatch adds container {}; give that an image, or name one of {}",
                stray.name,
                known.join(", ")
            ));
        }
        pod.init_containers.get_or_insert_default().extend(pod.containers.drain(count..).map(as_sidecar));
        pod.containers.retain(|container| container.name != CHECKOUT || !plugin.checkout.skip);
        for container in &mut pod.containers {
            move_command_into_script(container, plugin.command_params.interposer, &command)?;
        }
        pod.active_deadline_seconds = plugin.job_active_deadline_seconds.filter(|seconds| *seconds > 0);
        Ok(Asked { metadata: plugin.metadata, pod })
    }
}

impl Plugin {
    fn share_with(&self, container: &mut Container, sources: &[EnvFromSource], mounts: &[VolumeMount]) {
        container.env_from.get_or_insert_default().extend(sources.iter().chain(&self.git_env_from).cloned());
        container.volume_mounts.get_or_insert_default().extend(mounts.iter().chain(&self.extra_volume_mounts).cloned());
    }

    /// The agent passes these settings on to the container that checks out.
    fn agent_container(&self) -> Container {
        let (checkout, mirrors) = (&self.checkout, &self.checkout.git_mirrors);
        let settings = [
            ("GIT_CHECKOUT_FLAGS", checkout.checkout_flags.clone()),
            ("GIT_CLEAN_FLAGS", checkout.clean_flags.clone()),
            ("GIT_CLONE_FLAGS", checkout.clone_flags.clone()),
            ("GIT_FETCH_FLAGS", checkout.fetch_flags.clone()),
            ("NO_GIT_SUBMODULES", checkout.no_submodules.map(|it| it.to_string())),
            ("GIT_SUBMODULE_CLONE_CONFIG", checkout.submodule_clone_config.as_ref().map(|all| all.join(","))),
            ("GIT_MIRRORS_PATH", mirrors.path()),
            ("GIT_CLONE_MIRROR_FLAGS", mirrors.clone_flags.clone()),
            ("GIT_MIRRORS_LOCK_TIMEOUT", mirrors.lock_timeout.map(|it| it.to_string())),
            ("GIT_MIRRORS_SKIP_UPDATE", mirrors.skip_update.map(|it| it.to_string())),
        ];
        let env =
            settings.into_iter().filter_map(|(name, value)| Some(variable(&format!("BUILDKITE_{name}"), &value?)));
        let volume_mounts = Some(self.extra_volume_mounts.clone());
        Container { name: AGENT.into(), env: Some(env.collect()), volume_mounts, ..Container::default() }
    }

    fn checkout_container(&self, pod: &mut PodSpec) -> Container {
        let Checkout { git_mirrors: mirrors, git_credentials_secret: secret, env_from, .. } = &self.checkout;
        let (mut container, mut mounts) = (Container { name: CHECKOUT.into(), ..Container::default() }, Vec::new());
        let credentials =
            secret.clone().map(|it| Volume { name: CREDENTIALS.0.into(), secret: Some(it), ..Volume::default() });
        if credentials.is_some() {
            // Git's own helper would also try to write to the file, which is read-only.
            let helper = format!(
                "!f() {{ [ \"$1\" != get ] || git credential-store --file={}/.git-credentials get; }}; f",
                CREDENTIALS.1
            );
            container.env = Some(git_settings(&[("credential.helper", &helper)]));
            mounts.push(mount(CREDENTIALS.0, CREDENTIALS.1));
        }
        if let Some((volume, path)) = mirrors.volume.as_ref().zip(mirrors.path()) {
            mounts.push(mount(&volume.name, &path));
        }
        pod.volumes.get_or_insert_default().extend(credentials.into_iter().chain(mirrors.volume.clone()));
        self.share_with(&mut container, env_from, &[mounts, self.checkout.extra_volume_mounts.clone()].concat());
        container
    }
}

impl Mirrors {
    fn path(&self) -> Option<String> {
        self.path.clone().or(self.volume.as_ref().map(|_| MIRRORS.into()))
    }
}

/// The variables that give git these settings, and make it trust a checkout that another container's user owns.
pub fn git_settings(settings: &[(&str, &str)]) -> Vec<EnvVar> {
    let all = [("safe.directory", "*")].iter().chain(settings).enumerate().flat_map(|(index, (key, value))| {
        [variable(&format!("GIT_CONFIG_KEY_{index}"), key), variable(&format!("GIT_CONFIG_VALUE_{index}"), value)]
    });
    all.chain([variable("GIT_CONFIG_COUNT", &(settings.len() + 1).to_string())]).collect()
}

pub fn variable(name: &str, value: &str) -> EnvVar {
    EnvVar { name: name.into(), value: Some(literal(value)), value_from: None }
}

fn name_if_unnamed(container: &mut Container, name: String) {
    if container.name.is_empty() {
        container.name = name;
    }
}

fn as_sidecar(container: Container) -> Container {
    Container { restart_policy: Some("Always".into()), ..container }
}

/// A container with no command runs the step's own.
fn move_command_into_script(container: &mut Container, interposer: Interposer, of_step: &str) -> Result<(), String> {
    let (command, arguments) =
        (container.command.take().unwrap_or_default(), container.args.take().unwrap_or_default());
    if [AGENT, CHECKOUT].contains(&container.name.as_str()) {
        let refusal = format!("container {} must run Buildkite's agent; remove its command and args", container.name);
        return if command.is_empty() && arguments.is_empty() { Ok(()) } else { Err(refusal) };
    }
    let quoted = |words: &[String]| {
        shlex::try_join(words.iter().map(String::as_str))
            .map_err(|_| "a command has a NUL character; remove it".to_owned())
    };
    let script = match interposer {
        _ if command.is_empty() => of_step.into(),
        Interposer::Buildkite => format!("{} {}", command.join("\n"), quoted(&arguments)?).trim_end().into(),
        Interposer::Vector => quoted(&[command, arguments].concat())?,
        Interposer::Legacy => [command, arguments].concat().join(" "),
    };
    container.env.get_or_insert_default().push(variable("BUILDKITE_COMMAND", &script));
    Ok(())
}
