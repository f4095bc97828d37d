//! Turns a command that prepares the container and then starts the runner into a `setupCommand`.

use std::sync::LazyLock;

use paddock_protocol::layout;
use regex::{Captures, Regex};

use super::pod::Pod;
use crate::cli::import::draft::Draft;

const INIT_PROGRAMS: [&str; 6] = ["dumb-init", "tini", "tini-static", "catatonit", "env", "--"];
const SHELLS: [&str; 5] = ["sh", "bash", "dash", "ash", "zsh"];

/// The program that starts the runner.
#[derive(Clone, Copy, PartialEq)]
pub enum Launcher<'a> {
    RunScript,
    /// The entrypoint of ARC's older images, with the script that takes its place.
    Entrypoint(&'a str),
}

/// A shell script's call of a program, as a command of its own.
static CALL: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(concat!(
        r"(?m)(?<before>(?:^|[;&|{(]|\b(?:then|else)\s)\s*)(?<variables>(?:\w+=\S*\s+)*)",
        r"(?:(?:exec|(?:\S*/)?(?:dumb-init|tini|bash|sh)|--)\s+)*",
        r#"["']?(?<folder>[^\s"';&|]*/)?(?<file>run|startup|entrypoint(?:-dind(?:-rootless)?)?)\.sh["']?(?:\s+"\$@")?"#,
    ))
    .expect("it is fixed")
});
static STAYS_IN_THE_SHELL: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?m)(?:^|[;&|]|\bthen)\s*(ulimit|umask|unset|trap)\s|(config\.sh)").expect("it is fixed")
});
static STARTS_DOCKERD: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?m)^[^#\n]*(\bdockerd\b|\bdocker start\b|\bstart docker\b)").expect("it is fixed"));
static CHANGES_FOLDER: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\bcd\s+(/[\w./-]+)").expect("it is fixed"));
static REFERENCE: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\$\$|\$\((\w+)\)").expect("it is fixed"));

fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

pub fn export() -> String {
    format!("exec {} export", layout::PROGRAM)
}

/// Returns whether the runner has a command. One that cannot be converted stays, and is a fault.
pub fn convert(pod: &mut Pod, launcher: Launcher, draft: &mut Draft) -> bool {
    let words = pod.runner.command.iter().chain(&pod.runner.args).flatten();
    let argv: Vec<String> = words.skip_while(|word| INIT_PROGRAMS.contains(&file_name(word))).cloned().collect();
    if argv.is_empty() {
        (pod.runner.command, pod.runner.args) = (None, None);
        return false;
    }
    let is_flag = |word: &String| word.starts_with('-') && word.contains('c') && !word.starts_with("--");
    let flag = argv.iter().position(is_flag).filter(|_| SHELLS.contains(&file_name(&argv[0])));
    let (shell, script) = match flag
        .map(|flag| argv.split_at(flag + 1 + usize::from(argv.get(flag + 1).is_some_and(|it| it == "--"))))
    {
        Some((shell, [script])) => (shell.to_vec(), expanded(script, pod)),
        _ => (vec!["sh".into(), "-ec".into()], shlex::try_join(argv.iter().map(String::as_str)).unwrap_or_default()),
    };
    match setup_script(&script, pod, launcher, draft) {
        Ok(setup) => {
            (pod.runner.command, pod.runner.args) = (None, None);
            draft.set("setupCommand", setup.map(|script| [shell, vec![script]].concat()));
        }
        Err(why) => draft.fault(format!(
            "the runner's command {why}. Paddock starts the runner itself, so move the preparation to setupCommand, end that with {} export, and remove the command. A program that runs the job somewhere else cannot be moved",
            layout::PROGRAM
        )),
    }
    true
}

/// The kubelet expands `$(NAME)` and `$$` in a command, and nothing does in a `setupCommand`.
fn expanded(script: &str, pod: &Pod) -> String {
    let replace = |found: &Captures| match found.get(1).map(|name| name.as_str()) {
        None => "$".into(),
        Some(name) if pod.runner.env.iter().flatten().any(|variable| variable.name == name) => format!("${{{name}}}"),
        Some(_) => found[0].to_owned(),
    };
    REFERENCE.replace_all(script, replace).into()
}

/// Returns `None` if the script only starts the runner.
fn setup_script(script: &str, pod: &mut Pod, launcher: Launcher, draft: &mut Draft) -> Result<Option<String>, String> {
    let is_the_launcher = |call: &Captures| (&call["file"] == "run") == (launcher == Launcher::RunScript);
    let mut calls = CALL.captures_iter(script).filter(is_the_launcher);
    let (Some(call), None) = (calls.next(), calls.next()) else {
        return Err("does not simply end by starting the runner, so what it does is not known".into());
    };
    let whole = call.get_match().range();
    let (before, after) = (&script[..whole.start + call["before"].len()], &script[whole.end..]);
    let words_after = after.lines().flat_map(|line| line.split('#').next().unwrap_or_default().split([' ', '\t', ';']));
    if words_after.into_iter().any(|word| !matches!(word, "" | "fi" | "}" | ")")) {
        return Err("passes the runner arguments or goes on after it; ACTIONS_RUNNER_HOOK_JOB_COMPLETED can run a script after the job".into());
    }
    if let Some(word) = STAYS_IN_THE_SHELL.captures(before).and_then(|found| found.get(1).or(found.get(2))) {
        return Err(format!("uses {}, whose effect would not reach the runner", word.as_str()));
    }
    let mut steps = Vec::new();
    match launcher {
        Launcher::Entrypoint(script) => steps.push(script.to_owned()),
        Launcher::RunScript => {
            let changed_to = CHANGES_FOLDER.captures_iter(before).last().and_then(|found| found.get(1));
            let folder =
                call.name("folder").filter(|it| it.as_str().starts_with('/')).or(changed_to).map(|it| it.as_str());
            let folder = folder.or(pod.runner.working_dir.as_deref()).map(|folder| folder.trim_end_matches('/'));
            draft.set("runnerDirectory", folder.filter(|folder| !matches!(*folder, "" | "/home/runner")));
        }
    }
    if before.trim().is_empty() && call["variables"].is_empty() {
        return Ok(steps.pop().map(|script| format!("{script}\n{}", export())));
    }
    // The agent would wait for this dockerd before the script has started it.
    if STARTS_DOCKERD.is_match(before)
        && pod.others().all(|it| it.name != "dind")
        && pod.unset(layout::DOCKER_WAIT_VARIABLE).is_some()
    {
        steps.push("until docker version >/dev/null 2>&1; do sleep 1; done".into());
    }
    steps.push(format!("{}{}", &call["variables"], export()));
    draft.note("the runner's command has become setupCommand, which runs before the runner registers and hands its variables on");
    let replacement = if let [only] = &steps[..] { only.clone() } else { format!("{{ {}; }}", steps.join("\n")) };
    Ok(Some(format!("{before}{replacement}{after}")))
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::core::v1::Container;

    use super::*;
    use crate::cli::import::arc::pod::variable;

    #[test]
    fn a_command_is_converted_only_if_the_same_things_happen() {
        const X: &str = "exec /paddock/paddock-agent export";
        for (command, expected) in [
            ("[/home/runner/run.sh]", String::new()),
            ("[dumb-init, --, bash, /opt/runner/run.sh]", "runnerDirectory /opt/runner".into()),
            ("[bash, -c, 'exec ./run.sh']", String::new()),
            (
                "[bash, -lc, --, 'cd /r && A=$(B)$(date)$$ && C=d ./run.sh # go']",
                format!("runnerDirectory /r setupCommand bash -lc -- cd /r && A=${{B}}$(date)$ && C=d {X} # go"),
            ),
            ("[sh, -c, 'if a; then ./run.sh; fi']", format!("setupCommand sh -c if a; then {X}; fi")),
            (
                "[sh, -c, 'dockerd & /home/runner/run.sh']",
                format!(
                    "setupCommand sh -c dockerd & {{ until docker version >/dev/null 2>&1; do sleep 1; done\n{X}; }}"
                ),
            ),
            ("[sh, -c, 'sudo ./run.sh']", "fault".into()),
            ("[sh, -c, './run.sh; upload-logs']", "fault".into()),
            ("[sh, -c, './run.sh --once']", "fault".into()),
            ("[sh, -c, 'ulimit -n 9; ./run.sh']", "fault".into()),
            ("[sh, -c, './my-run.sh']", "fault".into()),
            ("[/entrypoint.sh]", "fault".into()),
            ("[--size=large]", "fault".into()),
        ] {
            let env = Some(vec![variable("B", ""), variable(layout::DOCKER_WAIT_VARIABLE, "9")]);
            let mut pod = Pod {
                runner: Container { args: serde_saphyr::from_str(command).unwrap(), env, ..Container::default() },
                ..Pod::default()
            };
            let mut draft = Draft::new(String::new(), "a", None);
            convert(&mut pod, Launcher::RunScript, &mut draft);
            let words = |value: &serde_json::Value| {
                serde_json::from_value::<Vec<String>>(value.clone())
                    .map_or_else(|_| value.as_str().unwrap().into(), |all| all.join(" "))
            };
            let set =
                draft.spec.iter().map(|(key, value)| format!("{key} {}", words(value))).collect::<Vec<_>>().join(" ");
            assert_eq!(if pod.runner.args.is_some() { "fault" } else { &set }, expected, "{command}");
        }
    }
}
