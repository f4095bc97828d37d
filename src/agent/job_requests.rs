//! How a job asks for its pod to be held, or chooses its Slack channel.

use std::{io, process::ExitCode, time::Duration};

use anyhow::Context;
use jiff::SignedDuration;
use paddock_protocol::{JobRequests, is_slack_channel, layout};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{UnixListener, UnixStream},
    sync::mpsc,
    time::timeout,
};

use crate::listener_state::Input;

const TIMEOUT: Duration = Duration::from_secs(5);
const MAX_BYTES: u64 = 1024;

pub fn seconds(text: &str) -> Result<u32, &'static str> {
    let length = text.trim().parse::<SignedDuration>().ok().filter(|length| !length.is_negative());
    Ok(length.ok_or("write it like 90s, 30m or 1h30m")?.as_secs().try_into().unwrap_or(u32::MAX))
}

pub fn channel(text: &str) -> Result<String, &'static str> {
    Some(text.trim().to_owned()).filter(|name| is_slack_channel(name)).ok_or("write its name, as in '#ci', or its id")
}

/// The agent's side of the socket. It serves one caller at a time, so a job can delay only its own requests.
pub fn listen(inputs: mpsc::Sender<Input>) -> io::Result<()> {
    let socket = UnixListener::bind(layout::REQUEST_SOCKET)?;
    tokio::spawn(async move {
        while let Ok((mut caller, _)) = socket.accept().await {
            let receive = async {
                let mut json = Vec::new();
                (&mut caller).take(MAX_BYTES).read_to_end(&mut json).await?;
                inputs.send(Input::Request(serde_json::from_slice(&json)?)).await?;
                anyhow::Ok(caller.write_u8(b'\n').await?)
            };
            // The caller learns of a failure from the missing answer.
            let _ = timeout(TIMEOUT, receive).await;
        }
    });
    Ok(())
}

/// The job's side of the socket. It sends `request` to the agent, and prints `said` on success.
pub async fn make(request: JobRequests, said: &str) -> anyhow::Result<ExitCode> {
    let tell = async {
        let mut agent = UnixStream::connect(layout::REQUEST_SOCKET).await?;
        agent.write_all(&serde_json::to_vec(&request)?).await?;
        agent.shutdown().await?;
        agent.read_u8().await
    };
    let told = timeout(TIMEOUT, tell).await.unwrap_or_else(|elapsed| Err(elapsed.into()));
    told.context("the pod's agent does not answer; run this in a job's step, and not in a container of Docker's")?;
    println!("{said}");
    Ok(ExitCode::SUCCESS)
}
