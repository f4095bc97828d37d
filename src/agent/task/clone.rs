//! A task's init container: fetches one ref into the workspace.
//!
//! Git gets the password from a helper that serves the source's host alone, and its settings from
//! the environment, so neither appears in a URL, an argument or `.git/config`.

use std::{
    fs,
    io::Write,
    os::unix::fs::OpenOptionsExt,
    path::Path,
    process::{Command, ExitCode},
};

use anyhow::{Context, ensure};
use nix::sys::stat::{Mode, umask};
use paddock_protocol::{GitCredential, layout, text::one_line};

use super::mounted;
use crate::network;

#[derive(clap::Args)]
pub struct Settings {
    #[arg(long)]
    url: String,
    #[arg(long = "ref", default_value = "HEAD")]
    reference: String,
    /// How many commits to fetch; 0 fetches all
    #[arg(long)]
    depth: u16,
    #[arg(long)]
    submodules: bool,
    /// A file that the source must have
    #[arg(long)]
    script: Option<String>,
}

pub fn run(settings: &Settings) -> ExitCode {
    let credential = mounted(layout::GIT_CREDENTIAL);
    let Err(error) = clone(settings, credential.as_ref()) else { return ExitCode::SUCCESS };
    let message = match credential {
        Some(GitCredential::None { why }) => format!("{error:#}; it had no credential, because {why}"),
        _ => format!("{error:#}"),
    };
    eprintln!("paddock-agent: {message}");
    // The kubelet copies this file into the pod's status, from which it reaches the task's status.
    fs::write("/dev/termination-log", one_line(&message, 800)).unwrap_or_default();
    ExitCode::FAILURE
}

fn clone(settings: &Settings, credential: Option<&GitCredential>) -> anyhow::Result<()> {
    // The files must be writable by all, because the steps may run as other users.
    umask(Mode::empty());
    let variables = variables(credential)?;
    let git = |arguments: &[&str]| {
        let output =
            Command::new("git").args(arguments).envs(variables.clone()).current_dir(layout::WORKSPACE).output();
        let output = output.context("the image has no git; an administrator can name another with --git-image")?;
        let mut stderr = String::from_utf8_lossy(&output.stderr).into_owned();
        // Git quotes the server, which could echo the password. It is masked before the text is cut.
        if let Some(GitCredential::Password { password, .. }) = credential {
            stderr = stderr.replace(password, "***");
        }
        ensure!(output.status.success(), "git {} failed: {}", arguments[0], one_line(&stderr, 500));
        Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned())
    };
    let (reference, depth) = (settings.reference.as_str(), format!("--depth={}", settings.depth));
    let shallow: &[&str] = if settings.depth > 0 { &[&depth] } else { &["--tags"] };
    git(&["init", "--quiet"])?;
    git(&["remote", "add", "--", "origin", &settings.url])?;
    let wanted = match git(&[&["fetch", "--quiet"], shallow, &["--", "origin", reference]].concat()) {
        // No server lets git fetch an abbreviated commit hash, and some refuse a full one too.
        Err(_) if reference.len() >= 7 && reference.chars().all(|c| c.is_ascii_hexdigit()) => {
            git(&["fetch", "--quiet", "--tags", "origin"]).map(|_| reference)?
        }
        fetched => fetched.map(|_| "FETCH_HEAD")?,
    };
    git(&["checkout", "--quiet", "--detach", wanted, "--"])?;
    if settings.submodules {
        git(&["submodule", "--quiet", "update", "--init", "--recursive"])?;
    }
    if let Some(script) = &settings.script {
        let inside = Path::new(layout::WORKSPACE)
            .join(script)
            .canonicalize()
            .is_ok_and(|it| it.starts_with(layout::WORKSPACE) && it.is_file());
        ensure!(inside, "the source has no file {script:?} at {reference}; correct spec.script");
    }
    let commit = git(&["rev-parse", "HEAD"])?;
    println!("cloned {} at {commit}", settings.url);
    Ok(fs::write(layout::COMMIT, commit)?)
}

fn variables(credential: Option<&GitCredential>) -> anyhow::Result<Vec<(String, String)>> {
    let home = layout::CLONE_HOME;
    let mut config = vec![
        ("safe.directory".to_owned(), "*".to_owned()),
        ("http.lowSpeedLimit".into(), "1".into()),
        ("http.lowSpeedTime".into(), "60".into()),
    ];
    let mut ssh =
        "ssh -o BatchMode=yes -o StrictHostKeyChecking=yes -o ConnectTimeout=30 -o ServerAliveInterval=20".to_owned();
    match credential {
        Some(GitCredential::Password { origin, .. }) => {
            config.push((format!("credential.{origin}.helper"), format!("{} git-credential", layout::PROGRAM)))
        }
        Some(GitCredential::Ssh { key, known_hosts }) => {
            // ssh requires a key file that only its user can read, which a Secret volume cannot give to every uid.
            for (name, text) in [("key", key), ("hosts", known_hosts)] {
                fs::File::options()
                    .write(true)
                    .create(true)
                    .truncate(true)
                    .mode(0o600)
                    .open(format!("{home}/{name}"))?
                    .write_all(text.as_bytes())?;
            }
            ssh += &format!(" -i {home}/key -o IdentitiesOnly=yes -o UserKnownHostsFile={home}/hosts");
        }
        _ => {}
    }
    let fixed = [
        ("HOME", home),
        ("GIT_TERMINAL_PROMPT", "0"),
        ("GIT_ALLOW_PROTOCOL", "https:http:ssh:git"),
        ("GIT_SSH_COMMAND", &ssh),
        ("GIT_CONFIG_COUNT", &config.len().to_string()),
    ];
    let mut all = network::variables(&mounted(layout::TASK_NETWORK).unwrap_or_default(), &format!("{home}/ca.pem"))?;
    all.extend(fixed.map(|(name, value)| (name.into(), value.into())));
    for (index, (key, value)) in config.into_iter().enumerate() {
        all.extend([(format!("GIT_CONFIG_KEY_{index}"), key), (format!("GIT_CONFIG_VALUE_{index}"), value)]);
    }
    Ok(all)
}

pub fn answer_git(operation: &str) -> ExitCode {
    if let (Some(GitCredential::Password { username, password, .. }), "get") =
        (mounted(layout::GIT_CREDENTIAL), operation)
    {
        println!("username={username}\npassword={password}");
    }
    ExitCode::SUCCESS
}
