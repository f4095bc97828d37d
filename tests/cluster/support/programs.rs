//! Runs the testbed's programs.

use std::{
    path::{Path, PathBuf},
    process::Stdio,
};

use tokio::{io::AsyncWriteExt, process::Command};

use super::DEADLINE;

pub fn checkout() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

/// Where `make up` has put the testbed's commands and its kustomization.
pub fn home() -> PathBuf {
    checkout().join(format!(".testbed{}", testbed::suffix()))
}

pub fn words(command: &str) -> Vec<&str> {
    command.split_whitespace().collect()
}

/// Gives standard output, then standard error, which is where warnings go.
pub async fn kubectl(namespace: &str, arguments: &[&str], input: &str) -> Result<String, String> {
    program("kubectl", &[&["--namespace", namespace], arguments].concat(), input).await.into_result()
}

#[derive(Debug)]
pub struct Ran {
    pub code: i32,
    pub out: String,
    pub err: String,
}

impl Ran {
    pub fn into_result(self) -> Result<String, String> {
        if self.code == 0 { Ok(self.out + &self.err) } else { Err(self.out + &self.err) }
    }
}

/// Runs a program with `.testbed/bin` first in `PATH`.
pub async fn program(name: &str, arguments: &[&str], input: &str) -> Ran {
    let mut command = Command::new(name);
    command.env("PATH", format!("{}:{}", home().join("bin").display(), std::env::var("PATH").unwrap()));
    command.env("TESTBED", testbed::TESTBED.with_borrow(String::clone));
    command.args(arguments).current_dir(checkout()).kill_on_drop(true);
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    // It may end without reading.
    let _ = child.stdin.take().unwrap().write_all(input.as_bytes()).await;
    let Ok(Ok(output)) = tokio::time::timeout(DEADLINE, child.wait_with_output()).await else {
        return Ran { code: -1, out: String::new(), err: format!("{name} did not end") };
    };
    let [out, err] = [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    Ran { code: output.status.code().unwrap_or(-1), out, err }
}
