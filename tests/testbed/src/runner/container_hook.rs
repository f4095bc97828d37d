//! The requests that the runner makes of a container hook, with their oddities: services have no names, and arguments
//! are a quoted command line cut at its spaces.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use serde_json::{Value, json};

use crate::workflow::{Container, Step, Workflow};

pub type Variables = BTreeMap<String, String>;

pub struct Paths {
    pub work: PathBuf,
    pub workspace: PathBuf,
    pub temp: PathBuf,
    pub externals: PathBuf,
}

/// Directories of the runner's, each with its path in a container. The first that fits is used for a translation.
struct Mounts(Vec<(PathBuf, &'static str)>);

impl Mounts {
    fn with_github(paths: &Paths, others: impl IntoIterator<Item = (PathBuf, &'static str)>) -> Self {
        let github = [("_github_home", "/github/home"), ("_github_workflow", "/github/workflow")];
        Self(github.into_iter().map(|(name, to)| (paths.temp.join(name), to)).chain(others).collect())
    }

    fn of_job(paths: &Paths) -> Self {
        Self::with_github(paths, [(paths.work.clone(), "/__w"), (paths.externals.clone(), "/__e")])
    }

    fn of_action(paths: &Paths) -> Self {
        let commands = (paths.temp.join("_runner_file_commands"), "/github/file_commands");
        let others =
            [commands, (paths.temp.clone(), "/github/runner_temp"), (paths.workspace.clone(), "/github/workspace")];
        Self::with_github(paths, others)
    }

    fn translate(&self, text: &str) -> String {
        let translated = self.0.iter().find_map(|(from, to)| {
            let rest = text.strip_prefix(from.to_str()?).filter(|rest| rest.is_empty() || rest.starts_with('/'))?;
            Some(format!("{to}{rest}"))
        });
        translated.unwrap_or_else(|| text.into())
    }

    fn path(&self, path: &Path) -> String {
        self.translate(&path.to_string_lossy())
    }

    fn variables(&self, variables: &Variables) -> Variables {
        variables.iter().map(|(name, value)| (name.clone(), self.translate(value))).collect()
    }

    fn listed(&self) -> Value {
        let socket = "/var/run/docker.sock";
        self.0.iter().map(|(from, to)| mount(from.to_str(), to)).chain([mount(Some(socket), socket)]).collect()
    }
}

fn mount(source: Option<&str>, target: &str) -> Value {
    json!({"sourceVolumePath": source, "targetVolumePath": target, "readOnly": false})
}

fn cut(line: &str) -> Vec<&str> {
    line.split(' ').map(str::trim).collect()
}

fn container(given: &Container, paths: &Paths) -> Value {
    let volume = |text: &String| {
        let text = text.replace("${{ github.workspace }}", &paths.workspace.to_string_lossy());
        text.split_once(':').map_or_else(|| mount(None, &text), |(source, target)| mount(Some(source), target))
    };
    let mut variables = given.env.clone();
    variables.extend([("CI", "true"), ("GITHUB_ACTIONS", "true")].map(|(name, value)| (name.into(), value.into())));
    json!({
        "image": given.image, "dockerfile": null, "entryPoint": null, "entryPointArgs": [], "workingDirectory": null,
        "createOptions": given.options, "registry": null, "environmentVariables": variables, "portMappings": given.ports,
        "systemMountVolumes": [], "userMountVolumes": given.volumes.iter().map(volume).collect::<Value>(),
    })
}

pub fn prepare_job(workflow: &Workflow, paths: &Paths) -> Value {
    let own = workflow.container.as_ref().map(|given| {
        let (mut own, mounts) = (container(given, paths), Mounts::of_job(paths));
        (own["entryPoint"], own["entryPointArgs"]) = (json!("tail"), json!(cut(r#""-f" "/dev/null""#)));
        (own["systemMountVolumes"], own["workingDirectory"]) = (mounts.listed(), json!(mounts.path(&paths.workspace)));
        own["environmentVariables"]["HOME"] = json!("/github/home");
        own
    });
    json!({"container": own, "services": workflow.services.values().map(|it| container(it, paths)).collect::<Value>()})
}

/// `command` has the runner's own paths. `path` lists the directories that steps have added, oldest first.
pub fn run_script_step(command: &[String], variables: &Variables, path: &[String], paths: &Paths) -> Value {
    let mounts = Mounts::of_job(paths);
    let words: Vec<String> = command.iter().map(|word| mounts.translate(word)).collect();
    let newest_first: Vec<String> = path.iter().rev().map(|directory| mounts.translate(directory)).collect();
    json!({
        "entryPoint": words[0], "entryPointArgs": cut(&words[1..].join(" ")), "environmentVariables": mounts.variables(variables),
        "prependPath": newest_first, "workingDirectory": mounts.path(&paths.workspace),
    })
}

pub fn run_container_step(step: &Step, uses: &str, variables: &Variables, paths: &Paths) -> Value {
    let (mounts, image) = (Mounts::of_action(paths), uses.strip_prefix("docker://"));
    let mut variables = mounts.variables(variables);
    variables.extend(step.with.iter().map(|(name, value)| (format!("INPUT_{}", name.to_uppercase()), value.clone())));
    variables.insert("HOME".into(), "/github/home".into());
    json!({
        "image": image, "dockerfile": image.is_none().then(|| paths.workspace.join(uses)), "entryPoint": step.with.get("entrypoint"),
        "entryPointArgs": step.with.get("args").map(|line| cut(line)).unwrap_or_default(), "workingDirectory": "/github/workspace",
        "createOptions": null, "registry": null, "environmentVariables": variables, "portMappings": [],
        "systemMountVolumes": mounts.listed(), "userMountVolumes": [],
    })
}

/// The real runner fails the job, or throws an exception, on each of these.
pub fn check_answer(answer: &Value, workflow: &Workflow) -> Result<(), &'static str> {
    let services = answer["context"]["services"].as_array().map(Vec::as_slice).unwrap_or_default();
    if workflow.container.is_some() && !answer["isAlpine"].is_boolean() {
        return Err("The property 'isAlpine' is required but was not found in the response file.");
    }
    let is_whole =
        |service: &Value| service["ports"].as_object().is_some_and(|ports| ports.values().all(Value::is_string));
    let are_whole = services.len() == workflow.services.len() && services.iter().all(is_whole);
    are_whole.then_some(()).ok_or("Object reference not set to an instance of an object.")
}
