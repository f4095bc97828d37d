//! What the runner sends its container hook, and what it expects back. Any field may be null or absent.

use std::{collections::BTreeMap, path::PathBuf};

use serde::{Deserialize, Serialize};

use super::command_line;

pub type Variables = BTreeMap<String, String>;

#[derive(Deserialize)]
#[serde(tag = "command", rename_all = "snake_case", rename_all_fields = "camelCase")]
pub enum Input {
    PrepareJob { args: Job, response_file: PathBuf },
    RunScriptStep { args: Box<Container> },
    RunContainerStep { args: Box<Container> },
    CleanupJob { state: Option<State> },
}

#[derive(Deserialize)]
pub struct Job {
    pub container: Option<Box<Container>>,
    pub services: Option<Vec<Container>>,
}

/// A script step has the same fields as a container, apart from its image.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Container {
    pub image: Option<String>,
    pub dockerfile: Option<String>,
    pub entry_point: Option<String>,
    entry_point_args: Option<Vec<String>>,
    pub working_directory: Option<String>,
    pub create_options: Option<String>,
    environment_variables: Option<BTreeMap<String, Option<String>>>,
    pub prepend_path: Option<Vec<String>>,
    pub port_mappings: Option<Vec<String>>,
    pub system_mount_volumes: Option<Vec<Mount>>,
    pub user_mount_volumes: Option<Vec<Mount>>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Mount {
    pub source_volume_path: Option<String>,
    pub target_volume_path: String,
}

impl Container {
    /// The runner has cut a quoted command line at its spaces.
    pub fn arguments(&self) -> Vec<String> {
        command_line::split(&self.entry_point_args.as_deref().unwrap_or_default().join(" "))
    }

    pub fn variables(&self) -> Variables {
        let all = self.environment_variables.iter().flatten();
        all.map(|(name, value)| (name.clone(), value.clone().unwrap_or_default())).collect()
    }
}

/// The runner keeps this between calls.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct State {
    /// Each service's name, and the container that writes its log.
    pub services: Vec<(String, String)>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Prepared {
    pub state: State,
    pub is_alpine: bool,
    pub context: Context,
}

#[derive(Serialize)]
pub struct Context {
    pub container: Option<Started>,
    pub services: Vec<Started>,
}

#[derive(Serialize)]
pub struct Started {
    pub id: String,
    pub network: &'static str,
    /// The host's port for each of the container's.
    pub ports: BTreeMap<u16, String>,
}
