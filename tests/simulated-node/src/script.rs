//! The little of a shell that a played job has. With no container, a real one would run on the user's machine.

use std::time::Duration;

use tokio::sync::watch;

use crate::pod::Wanted;

const NOT_FOUND: u8 = 127;

#[derive(Debug, PartialEq)]
enum Step {
    Echo(String),
    Sleep(Duration),
    AwaitFile(String),
    Exit(u8),
}

/// The error is the first command that is not understood.
fn parse(script: &str) -> Result<Vec<Step>, &str> {
    let (mut commands, mut steps) = (script.split([';', '\n']).map(str::trim), Vec::new());
    while let Some(command) = commands.next() {
        let words: Vec<&str> = command.split_whitespace().collect();
        let step = match words[..] {
            _ if command.contains(['$', '`', '>', '<', '|', '&', '"', '\'']) => None,
            [] | ["true"] => continue,
            ["false"] => Some(Step::Exit(1)),
            ["exit", code] => code.parse().ok().map(Step::Exit),
            ["echo", ..] => Some(Step::Echo(words[1..].join(" "))),
            ["sleep", seconds] => {
                seconds.parse().ok().and_then(|it| Duration::try_from_secs_f64(it).ok()).map(Step::Sleep)
            }
            ["until", "[", "-e", file, "]"] => {
                let only_sleeps = commands.next().is_some_and(|body| body.starts_with("do sleep "));
                (only_sleeps && commands.next() == Some("done")).then(|| Step::AwaitFile(file.into()))
            }
            _ => None,
        };
        steps.push(step.ok_or(command)?);
    }
    Ok(steps)
}

/// Returns the exit code.
pub async fn run(script: &str, log: &mut String, mut pod: watch::Receiver<Wanted>) -> u8 {
    let steps = parse(script).unwrap_or_else(|command| {
        let complaint =
            format!("the simulated node cannot run `{command}`; it knows echo, sleep, exit, true and false");
        vec![Step::Echo(complaint), Step::Exit(NOT_FOUND)]
    });
    for step in steps {
        match step {
            Step::Echo(text) => log.extend([&text, "\n"]),
            Step::Sleep(length) => tokio::time::sleep(length).await,
            Step::AwaitFile(file) => drop(pod.wait_for(|pod| pod.touched.as_ref() == Some(&file)).await),
            Step::Exit(code) => return code,
        }
    }
    0
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_not_understood_is_refused_and_never_skipped() {
        let known = "sleep 0.5; until [ -e /tmp/go ]; do sleep 1; done\r\necho a  b; true; exit 3";
        let steps = [
            Step::Sleep(Duration::from_millis(500)),
            Step::AwaitFile("/tmp/go".into()),
            Step::Echo("a b".into()),
            Step::Exit(3),
        ];
        assert_eq!(parse(known), Ok(steps.into()));
        for command in ["make", "echo $HOME", "echo a > b", "sleep -1", "exit 256", "until [ -e x ]"] {
            assert_eq!(parse(&format!("true; {command}; do rm x; done")), Err(command));
        }
    }
}
