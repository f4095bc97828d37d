//! The hook's client against the agent's server, with real processes.
//!
//! The server reaps every child of its process, so one test has all the cases, and no other test in the crate has children.

use std::{
    fs,
    path::Path,
    time::{Duration, Instant},
};

use tokio_util::sync::CancellationToken;

use super::{client::Client, files, init, launch::Launch, wire::Stream};
use crate::process::Children;

/// Runs a script, cancels it if it prints `cancel`, and returns its exit code, its output and its errors.
async fn run(client: &Client, directory: &Path, script: &str) -> (Result<u8, String>, String, String) {
    let command = ["sh", "-c", script].map(Into::into).into();
    let launch =
        Launch { command, directory: Some(directory.into()), prepend_path: vec!["/first".into()], ..Launch::default() };
    let (cancelled, mut output, mut errors) = (CancellationToken::new(), String::new(), String::new());
    let keep = |stream, data: &[u8]| {
        let text = if stream == Stream::Output { &mut output } else { &mut errors };
        text.push_str(&String::from_utf8_lossy(data));
        if text.ends_with("cancel\n") {
            cancelled.cancel();
        }
        Ok(())
    };
    (client.run(launch, &cancelled, keep).await.map_err(|error| error.to_string()), output, errors)
}

async fn until(what: &str, test: impl Fn() -> bool) {
    let since = Instant::now();
    while !test() {
        assert!(since.elapsed() < Duration::from_mins(1), "gave up waiting until {what}");
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
}

#[tokio::test]
async fn a_step_gets_its_output_and_its_code_and_leaves_nothing_when_cancelled() {
    let scratch = tempfile::tempdir().unwrap();
    let (directory, client) = (scratch.path(), Client(scratch.path().join("job.sock")));
    let socket = files::listen(&client.0).unwrap();
    tokio::spawn(init::serve(socket, "job", Children::adopt().unwrap()));

    let ran = run(&client, directory, "echo ${PATH%%:*}; echo trouble >/dev/stderr; exit 3").await;
    assert_eq!(ran, (Ok(3), "/first\n".into(), "trouble\n".into()));
    assert_eq!(run(&client, directory, "kill -9 $$").await.0, Ok(137));
    assert_eq!(run(&client, directory, "yes | head -c 5000000").await.1.len(), 5_000_000);
    assert!(run(&client, &directory.join("missing"), "true").await.0.unwrap_err().contains("does not exist"));

    let server = "(until [ -e go ]; do echo noise; sleep 0.01; done; echo last; touch survived) &";
    assert_eq!(run(&client, directory, server).await.0, Ok(0));
    fs::write(directory.join("go"), "").unwrap();
    until("the process that the step left has gone on", || directory.join("survived").exists()).await;

    let script = "trap 'echo cleaned; exit 9' INT; setsid sh -c 'echo $$ >pid; echo cancel; exec sleep 99' & wait";
    let (code, output, _) = run(&client, directory, script).await;
    assert_eq!((code, output.as_str()), (Ok(9), "cancel\ncleaned\n"));
    let command_line = format!("/proc/{}/cmdline", fs::read_to_string(directory.join("pid")).unwrap().trim());
    until("the detached process is dead", || fs::read(&command_line).unwrap_or_default().is_empty()).await;
}

#[tokio::test]
async fn a_connection_that_ends_without_an_exit_code_is_a_failure() {
    let scratch = tempfile::tempdir().unwrap();
    let client = Client(scratch.path().join("job.sock"));
    let socket = files::listen(&client.0).unwrap();
    tokio::spawn(async move {
        let mut hook = super::wire::Connection::new(socket.accept().await.unwrap().0);
        hook.message::<super::wire::Request>().await.unwrap();
        hook.send_data(Stream::Output, b"all tests passed\n").await.unwrap();
    });
    let (code, output, _) = run(&client, scratch.path(), "true").await;
    assert!(code.unwrap_err().contains("it has ended") && output == "all tests passed\n");
}
