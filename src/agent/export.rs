//! `paddock-agent export`: a setup command hands its environment variables on to the runner.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    io::ErrorKind,
    os::unix::fs::OpenOptionsExt,
    process::ExitCode,
};

use anyhow::Context;
use paddock_protocol::layout;

type Environment = BTreeMap<String, String>;

/// A shell sets these for itself.
const OF_THE_SHELL: [&str; 4] = ["_", "PWD", "OLDPWD", "SHLVL"];

fn own() -> Environment {
    std::env::vars_os().filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok())).collect()
}

/// The setup command's side.
pub fn save() -> anyhow::Result<ExitCode> {
    let file = File::options().write(true).create(true).truncate(true).mode(0o600).open(layout::EXPORTED);
    serde_json::to_writer(file.with_context(|| format!("cannot write {}", layout::EXPORTED))?, &own())?;
    Ok(ExitCode::SUCCESS)
}

/// Returns the variables that the setup command has set. It started with the container's own and those `given`.
pub fn take(given: &[(String, String)]) -> anyhow::Result<Vec<(String, String)>> {
    let cannot_read = || format!("cannot read {}", layout::EXPORTED);
    let saved = match fs::read(layout::EXPORTED) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
        bytes => serde_json::from_slice(&bytes.with_context(cannot_read)?).with_context(cannot_read)?,
    };
    fs::remove_file(layout::EXPORTED)?;
    Ok(changes(&own().into_iter().chain(given.iter().cloned()).collect(), saved))
}

fn changes(before: &Environment, mut after: Environment) -> Vec<(String, String)> {
    let is_new = |(name, value): &(String, String)| before.get(name) != Some(value);
    // A step must still find `paddock-agent`.
    if let Some(path) = after.get_mut("PATH").filter(|path| path.split(':').all(|it| it != layout::DIRECTORY)) {
        *path = format!("{path}:{}", layout::DIRECTORY);
    }
    after.into_iter().filter(is_new).filter(|(name, _)| !OF_THE_SHELL.contains(&name.as_str())).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_the_command_has_set_is_handed_on() {
        let of = |all: &[(&str, &str)]| all.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect();
        let after = of(&[("KEPT", "a"), ("NEW", "two\nlines"), ("PATH", "/opt:/bin"), ("SHLVL", "1")]);
        let changed: Environment = changes(&of(&[("KEPT", "a"), ("PATH", "/bin")]), after).into_iter().collect();
        assert_eq!(changed, of(&[("NEW", "two\nlines"), ("PATH", "/opt:/bin:/paddock")]));
    }
}
