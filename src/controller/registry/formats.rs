//! The parts of a registry's documents that lead to an image's configuration.

use std::{collections::BTreeMap, time::Duration};

use paddock_protocol::{Architecture, HealthCheck, ImageConfig};
use serde::{Deserialize, de::IgnoredAny};

pub const MANIFEST_TYPES: &str = "application/vnd.oci.image.index.v1+json, application/vnd.oci.image.manifest.v1+json, application/vnd.docker.distribution.manifest.list.v2+json, application/vnd.docker.distribution.manifest.v2+json";

/// An image's manifest, or an index of the manifests for several platforms.
#[derive(Deserialize)]
pub struct Manifest {
    pub config: Option<Descriptor>,
    #[serde(default)]
    manifests: Vec<Descriptor>,
}

#[derive(Deserialize)]
pub struct Descriptor {
    pub digest: String,
    platform: Option<Platform>,
}

#[derive(Deserialize)]
struct Platform {
    os: String,
    architecture: String,
}

impl Manifest {
    pub fn for_platform(self, architecture: Architecture) -> Option<Descriptor> {
        let wanted = match architecture {
            Architecture::X64 => "amd64",
            Architecture::Arm64 => "arm64",
            Architecture::Arm => "arm",
        };
        let fits = |platform: &Platform| platform.os == "linux" && platform.architecture == wanted;
        self.manifests.into_iter().find(|it| it.platform.as_ref().is_none_or(fits))
    }
}

#[derive(Deserialize)]
pub struct Token {
    pub token: Option<String>,
    pub access_token: Option<String>,
}

#[derive(Deserialize)]
pub struct ConfigFile {
    config: Option<Config>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Config {
    entrypoint: Option<Vec<String>>,
    cmd: Option<Vec<String>>,
    exposed_ports: Option<BTreeMap<String, IgnoredAny>>,
    healthcheck: Option<Healthcheck>,
}

/// Times are in nanoseconds, and zero stands for the default.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Healthcheck {
    test: Option<Vec<String>>,
    interval: u64,
    timeout: u64,
    start_period: u64,
    retries: u32,
}

impl From<ConfigFile> for ImageConfig {
    fn from(file: ConfigFile) -> Self {
        let config = file.config.unwrap_or_default();
        let health = config.healthcheck.unwrap_or_default();
        let time = |nanoseconds| (nanoseconds > 0).then(|| Duration::from_nanos(nanoseconds));
        let command = health.test.unwrap_or_default().split_first().map(|(kind, rest)| match kind.as_str() {
            "CMD" => rest.to_vec(),
            "CMD-SHELL" => HealthCheck::in_a_shell(&rest.join(" ")),
            _ => Vec::new(),
        });
        let ports = config.exposed_ports.unwrap_or_default().into_keys();
        Self {
            entrypoint: config.entrypoint.unwrap_or_default(),
            cmd: config.cmd.unwrap_or_default(),
            tcp_ports: ports.filter_map(|port| port.trim_end_matches("/tcp").parse().ok()).collect(),
            health: HealthCheck {
                command,
                interval: time(health.interval),
                timeout: time(health.timeout),
                start_period: time(health.start_period),
                retries: Some(health.retries).filter(|retries| *retries > 0),
            },
        }
    }
}
