//! Passes the hook's calls to the gateway. Only process 1 has the secret that the gateway asks for.

use std::{io, path::Path, time::Duration};

use anyhow::{Context, ensure};
use futures::{StreamExt, stream};
use paddock_protocol::{ContainerAnswer, ContainerCall, MAX_CONTAINER_CALL};
use serde::{Deserialize, Serialize};
use tokio::{net::UnixStream, sync::mpsc, time::timeout};

use super::{files, wire::Connection};
use crate::{gateway::GatewayClient, listener_state::Input};

/// A job waits this long for a controller that is down.
const GATEWAY_TIMEOUT: Duration = Duration::from_mins(15);
const AT_ONCE: usize = 8;

#[derive(Serialize, Deserialize)]
enum Message {
    Call(ContainerCall),
    /// The hook has given up on a container because the pod is terminating, which is no fault of the job's.
    Missed,
}

pub fn listen(gateway: GatewayClient, inputs: mpsc::Sender<Input>) -> io::Result<()> {
    let socket = files::listen(Path::new(files::RELAY_SOCKET))?;
    let callers = stream::poll_fn(move |context| socket.poll_accept(context).map(Some));
    tokio::spawn(callers.for_each_concurrent(AT_ONCE, move |caller| {
        let (gateway, inputs) = (gateway.clone(), inputs.clone());
        // The hook learns of a failure from the missing answer.
        async move { drop(async { answer(Connection::new(caller?.0), &gateway, &inputs).await }.await) }
    }));
    Ok(())
}

async fn answer(mut hook: Connection, gateway: &GatewayClient, inputs: &mpsc::Sender<Input>) -> anyhow::Result<()> {
    let answer = match hook.message().await? {
        Message::Missed => inputs.send(Input::MissedContainer).await.map(|()| ContainerAnswer::Terminating)?,
        Message::Call(call) => tokio::select! {
            answer = gateway.containers(&call) => answer,
            () = hook.closed() => return Ok(()),
        },
    };
    Ok(hook.send(&answer).await?)
}

pub(super) async fn call(call: ContainerCall) -> anyhow::Result<ContainerAnswer> {
    let is_small = serde_json::to_vec(&call)?.len() <= MAX_CONTAINER_CALL;
    ensure!(is_small, "its variables are larger than {} KiB; pass large values in files", MAX_CONTAINER_CALL >> 10);
    let answer = timeout(GATEWAY_TIMEOUT, send(&Message::Call(call))).await;
    answer.ok().context("Paddock's controller has not answered for 15 minutes; see the log of the runner's pod")?
}

pub(super) async fn report_missed_container() -> anyhow::Result<()> {
    send(&Message::Missed).await.map(drop)
}

async fn send(message: &Message) -> anyhow::Result<ContainerAnswer> {
    let exchange = async {
        let mut agent = Connection::new(UnixStream::connect(files::RELAY_SOCKET).await?);
        agent.send(message).await?;
        agent.message().await
    };
    exchange.await.context("the pod's agent does not answer")
}
