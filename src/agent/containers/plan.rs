//! Turns a workflow's container into what a pod can do, or says why it cannot. Nothing here does I/O.

use std::{
    collections::BTreeSet,
    net::IpAddr,
    path::{Component, Path, PathBuf},
};

use anyhow::{Context, anyhow, bail, ensure};
use paddock_protocol::{HealthCheck, ImageConfig, ImageReference, layout, text::one_line};

use super::{
    input::{Container, Mount},
    launch::Launch,
    options::Options,
    wire::{Link, Port},
};

const LOOPBACK: &str = "127.0.0.1";

#[derive(Debug)]
pub struct Plan {
    pub image: ImageReference,
    /// `None` stands for the image's own.
    pub entrypoint: Option<String>,
    pub arguments: Vec<String>,
    /// The settings of the container's processes, without a command.
    pub launch: Launch,
    pub links: Vec<Link>,
    pub ports: Vec<Port>,
    /// The names that other containers can reach this one by, and those of its `--add-host`, each with an address.
    pub hosts: Vec<(String, String)>,
    pub health: HealthCheck,
    pub ignored_options: Vec<String>,
}

impl Plan {
    /// `work` is the work directory, as the runner sees it.
    pub fn of(container: &Container, work: &Path) -> anyhow::Result<Self> {
        ensure!(
            container.dockerfile.as_deref().unwrap_or_default().is_empty(),
            "it is built from a Dockerfile, and this pool has no Docker; publish its image and write `uses: docker://IMAGE`, or run the job in a pool that sets spec.docker"
        );
        let image = container.image.as_deref().unwrap_or_default().trim();
        let image = image.trim_start_matches("docker://").parse().map_err(anyhow::Error::msg)?;
        let options = Options::parse(container.create_options.as_deref().unwrap_or_default())?;
        let of_runner = container.system_mount_volumes.iter().flatten().filter_map(|mount| runners_link(mount, work));
        let of_user = container.user_mount_volumes.iter().flatten().chain(&options.mounts);
        let of_user: Vec<_> = of_user.map(|mount| users_link(mount, work)).collect::<anyhow::Result<_>>()?;
        let ports = container.port_mappings.iter().flatten().chain(&options.ports).map(|text| ports(text));
        let aliases = options.aliases.into_iter().map(|name| (name, LOOPBACK.into()));
        let is_set = |text: &String| !text.is_empty();
        Ok(Self {
            image,
            entrypoint: options.entrypoint.or(container.entry_point.clone()).filter(is_set),
            arguments: container.arguments(),
            launch: Launch {
                variables: container.variables().into_iter().chain(options.variables).collect(),
                directory: options.directory.or(container.working_directory.clone()).filter(is_set).map(Into::into),
                user: options.user,
                ..Launch::default()
            },
            links: of_runner.chain(of_user.into_iter().flatten()).collect(),
            ports: ports.collect::<anyhow::Result<Vec<_>>>()?.concat(),
            hosts: aliases.chain(options.hosts).collect(),
            health: options.health,
            ignored_options: options.ignored,
        })
    }

    /// The command as Docker would run it, in which an entrypoint of the workflow's also drops the image's arguments.
    pub fn launch_with(&self, config: &ImageConfig) -> Launch {
        let command = match &self.entrypoint {
            Some(entrypoint) => [std::slice::from_ref(entrypoint), &self.arguments].concat(),
            None if self.arguments.is_empty() => [&config.entrypoint[..], &config.cmd].concat(),
            None => [&config.entrypoint[..], &self.arguments].concat(),
        };
        Launch { command, ..self.launch.clone() }
    }
}

/// Where a container sees `source`, if that is in the work directory.
fn in_work(source: &str, work: &Path) -> Option<PathBuf> {
    let rest = Path::new(source).strip_prefix(work).or(Path::new(source).strip_prefix(layout::CONTAINER_WORK)).ok()?;
    rest.components().all(|part| part != Component::ParentDir).then(|| Path::new(layout::CONTAINER_WORK).join(rest))
}

/// The runner's other mounts are in the pod's spec, except for Docker's socket, which few jobs use.
fn runners_link(mount: &Mount, work: &Path) -> Option<Link> {
    let (path, to) = (PathBuf::from(&mount.target_volume_path), in_work(mount.source_volume_path.as_ref()?, work)?);
    (path != to).then_some(Link { path, to, is_named: false })
}

/// An anonymous volume needs no link, because nothing else can see it.
fn users_link(mount: &Mount, work: &Path) -> anyhow::Result<Option<Link>> {
    let Some(source) = mount.source_volume_path.as_deref().filter(|source| !source.is_empty()) else { return Ok(None) };
    let is_named = !source.contains('/') && !source.starts_with('.');
    let named = is_named.then(|| Path::new(layout::CONTAINER_WORK).join("_volumes").join(source));
    let to = named.or_else(|| in_work(source, work)).ok_or_else(|| {
        anyhow!(
            "it mounts {}, which is outside the workspace; remove that from the workflow, and mount a volume in the container named job of the pool's template, or run the job in a pool that sets spec.docker",
            one_line(source, 200)
        )
    })?;
    let path = PathBuf::from(&mount.target_volume_path);
    ensure!(path.is_absolute() && path.parent().is_some(), "a volume's path must be absolute, and below the root");
    Ok((path != to).then_some(Link { path, to, is_named }))
}

/// Reads `80`, `8080:80`, `127.0.0.1:8080:80`, `53/udp` or a range of ports.
fn ports(text: &str) -> anyhow::Result<Vec<Port>> {
    let range = |text: &str| {
        let (first, last) = text.split_once('-').unwrap_or((text, text));
        Some(first.parse::<u16>().ok()?..=last.parse().ok()?).filter(|range| (1..=256).contains(&range.len()))
    };
    let (numbers, protocol) = text.trim().split_once('/').unwrap_or((text.trim(), "tcp"));
    let mut parts = numbers.rsplit(':');
    let own = parts.next().unwrap_or_default();
    let host = parts.next().filter(|host| !matches!(*host, "" | "0")).unwrap_or(own);
    let (own, host) = range(own).zip(range(host)).context("its ports must be written like 5432 or 8080:80")?;
    let is_tcp = protocol == "tcp";
    ensure!(is_tcp || own == host, "only a TCP port can have another number on the host; use the container's own");
    Ok(own.zip(host).map(|(container, host)| Port { container, host, is_tcp }).collect())
}

/// The containers of a pod share one network, so no two of them can have one port.
pub fn check_ports<'a>(services: impl Iterator<Item = (&'a str, &'a Plan)>) -> anyhow::Result<()> {
    let mut taken: Vec<(&str, BTreeSet<(u16, bool)>)> = Vec::new();
    for (name, plan) in services {
        let own: BTreeSet<_> =
            plan.ports.iter().flat_map(|it| [(it.container, it.is_tcp), (it.host, it.is_tcp)]).collect();
        if let Some((other, (port, _))) =
            taken.iter().find_map(|(other, its)| Some((other, own.intersection(its).next()?)))
        {
            bail!(
                "services {other} and {name} both use port {port}, and the containers of a pod share one network; make one of them listen on another port"
            );
        }
        taken.push((name, own));
    }
    Ok(())
}

/// The lines for `/etc/hosts`. A name or an address that could break the file is left out.
pub fn host_lines<'a>(services: &[String], plans: impl Iterator<Item = &'a Plan>) -> String {
    let named = services.iter().map(|name| (name.clone(), LOOPBACK.to_owned()));
    let all: BTreeSet<_> = named.chain(plans.flat_map(|plan| plan.hosts.clone())).collect();
    let line = |(name, address): (String, String)| {
        let address: IpAddr = address.replace("host-gateway", LOOPBACK).parse().ok()?;
        let is_plain = !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c));
        is_plain.then(|| format!("{address}\t{name}\n"))
    };
    all.into_iter().filter_map(line).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::{Value, json};

    use super::*;

    fn plan(mut fields: Value) -> anyhow::Result<Plan> {
        fields["image"] = fields.get("image").cloned().unwrap_or("postgres".into());
        Plan::of(&serde_json::from_value(fields).unwrap(), Path::new("/home/runner/_work"))
    }

    fn mount(source: Option<&str>, target: &str) -> Value {
        json!({"sourceVolumePath": source, "targetVolumePath": target, "readOnly": false})
    }

    #[test]
    fn what_cannot_work_is_refused_with_its_cure() {
        for (fields, cure) in [
            (json!({"image": null, "dockerfile": "/a/Dockerfile"}), "uses: docker://IMAGE"),
            (json!({"image": "Not An Image"}), "write it like postgres:17"),
            (json!({"createOptions": "--user root --privileged"}), "--privileged asks for a privilege"),
            (json!({"createOptions": "--cap-add=NET_ADMIN"}), "spec.docker"),
            (json!({"createOptions": "--health-cmd 'pg_isready -q now' x"}), "double quotes"),
            (json!({"createOptions": "--health-interval soon"}), "such as 10s"),
            (json!({"createOptions": "-v /var/run/docker.sock:/var/run/docker.sock"}), "outside the workspace"),
            (json!({"userMountVolumes": [mount(Some("/home/runner/_work/../.ssh"), "/a")]}), "outside the workspace"),
            (json!({"userMountVolumes": [mount(Some("/home/runner/_workshop"), "/a")]}), "outside the workspace"),
            (json!({"portMappings": ["5353:53/udp"]}), "only a TCP port"),
            (json!({"portMappings": ["http"]}), "like 5432"),
        ] {
            let error = plan(fields).unwrap_err().to_string();
            assert!(error.contains(cure), "{error}");
        }
    }

    #[test]
    fn a_service_as_workflows_write_it() {
        let planned = plan(json!({
            "entryPoint": null, "entryPointArgs": [], "registry": null, "environmentVariables": {"A": "b", "C": null},
            "createOptions": "--health-cmd \"pg_isready -U app\"\n--health-interval 1m30s --shm-size 2g -e D=e --init --name pg\n",
            "portMappings": ["5432", "127.0.0.1:8080-8081:80-81", "53/udp"],
            "systemMountVolumes": [
                mount(Some("/var/run/docker.sock"), "/var/run/docker.sock"),
                mount(Some("/home/runner/_work"), "/__w"),
                mount(Some("/home/runner/_work/_temp/_github_home"), "/github/home"),
            ],
            "userMountVolumes": [mount(Some("data"), "/data"), mount(None, "/scratch")],
        }));
        insta::assert_debug_snapshot!(planned.unwrap());
    }

    #[test]
    fn the_workflows_command_replaces_the_images_as_in_docker() {
        let config = ImageConfig { entrypoint: vec!["start".into()], cmd: vec!["serve".into()], ..Default::default() };
        for (fields, expected) in [
            (json!({"entryPointArgs": [""]}), "start|serve"),
            (json!({"entryPointArgs": ["\"a", "b\""]}), "start|a b"),
            (json!({"createOptions": "--entrypoint other"}), "other"),
        ] {
            assert_eq!(plan(fields).unwrap().launch_with(&config).command.join("|"), expected);
        }
    }

    #[test]
    fn two_services_cannot_share_a_port_and_no_name_breaks_the_file_of_hosts() {
        let [a, b, c] = ["5432:5432", "5433:5432", "5432/udp"].map(|it| plan(json!({"portMappings": [it]})).unwrap());
        assert!(check_ports([("a", &a), ("c", &c)].into_iter()).is_ok());
        assert!(
            check_ports([("a", &a), ("b", &b)].into_iter())
                .unwrap_err()
                .to_string()
                .contains("a and b both use port 5432")
        );
        let more =
            plan(json!({"createOptions": "--add-host host.docker.internal:host-gateway --add-host a:b"})).unwrap();
        let lines = host_lines(&["db".into(), "x\n1.1.1.1 github.com".into()], [&more].into_iter());
        assert_eq!(lines, "127.0.0.1\tdb\n127.0.0.1\thost.docker.internal\n");
    }

    #[test]
    fn fuzz_hook_requests() {
        use super::super::input::Input;

        fuzz::each_input("hook_requests", |bytes| {
            let containers: Vec<Container> = match serde_json::from_slice(bytes) {
                Ok(Input::PrepareJob { args, .. }) => {
                    args.container.map(|it| *it).into_iter().chain(args.services.into_iter().flatten()).collect()
                }
                Ok(Input::RunContainerStep { args } | Input::RunScriptStep { args }) => vec![*args],
                Ok(Input::CleanupJob { .. }) | Err(_) => return false,
            };
            let work = Path::new("/home/runner/_work");
            let plans: Vec<Plan> = containers.iter().filter_map(|container| Plan::of(container, work).ok()).collect();
            for plan in &plans {
                assert_eq!(plan.image.to_string().parse().as_ref(), Ok(&plan.image));
                let leaves_work = |to: &Path| to.components().any(|part| part == Component::ParentDir);
                assert!(plan.links.iter().all(|it| it.to.starts_with(layout::CONTAINER_WORK) && !leaves_work(&it.to)));
                plan.launch_with(&ImageConfig::default());
            }
            let _ = check_ports(plans.iter().map(|plan| ("service", plan)));
            assert!(host_lines(&[], plans.iter()).lines().all(|line| line.split_whitespace().count() == 2));
            plans.len() == containers.len()
        });
    }

    proptest! {
        #[test]
        fn no_options_cause_a_panic(options in "(-v|-p|--health-retries|--health-timeout|--add-host|[ =:/\"\\\\a09-]){0,12}") {
            let _ = plan(json!({"createOptions": options}));
        }
    }
}
