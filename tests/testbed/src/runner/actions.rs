//! Puts a job's JavaScript actions into `_work/_actions`.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, ensure};
use uuid::Uuid;

use super::{Service, container_hook::Paths};
use crate::github::actions::resolve;

/// The image has `@actions/cache` here, as one file.
const CLIENT: &str = "/opt/actions-cache.js";

pub fn directory(uses: &str, paths: &Paths) -> PathBuf {
    paths.work.join("_actions").join(uses.replace('@', "/"))
}

/// As the real runner does, it takes the archive from its archive cache if it is there. Returns a line for the job's log.
pub async fn fetch(uses: &str, github: &str, paths: &Paths) -> anyhow::Result<String> {
    let ((name, commit), into) = (resolve(uses).context("there is no such action")?, directory(uses, paths));
    fs::create_dir_all(&into)?;
    let cached = std::env::var_os("ACTIONS_RUNNER_ACTION_ARCHIVE_CACHE")
        .map(|cache| Path::new(&cache).join(name.replace('/', "_")).join(format!("{commit}.tar.gz")));
    let archive = into.join("archive.tar.gz");
    let source = match cached.filter(|file| file.is_file()) {
        Some(file) => fs::copy(file, &archive).map(|_| "the archive cache")?,
        None => {
            let bytes =
                Service::from_environment()?.download(&format!("{github}/{name}/archive/{commit}.tar.gz")).await?;
            fs::write(&archive, bytes).map(|()| "GitHub")?
        }
    };
    let unpacked =
        Command::new("tar").args(["--strip-components=1", "-xzf"]).arg(archive).current_dir(into).status()?;
    ensure!(unpacked.success(), "the archive of {uses} cannot be unpacked");
    Ok(format!("Download action repository '{uses}' (SHA:{commit}) from {source}\n"))
}

/// Returns the path of a new action that has this source.
pub fn write(source: &str, paths: &Paths) -> anyhow::Result<PathBuf> {
    let actions = paths.work.join("_actions");
    let (package, script) =
        (actions.join("node_modules/@actions/cache"), actions.join(format!("{}.js", Uuid::new_v4())));
    fs::create_dir_all(&package)?;
    if Path::new(CLIENT).exists() {
        fs::copy(CLIENT, package.join("index.js"))?;
    }
    Ok(fs::write(&script, source).map(|()| script)?)
}
