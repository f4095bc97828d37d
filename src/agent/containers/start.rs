//! Has the gateway start a container, and waits for it.

use std::time::Duration;

use anyhow::{Context, bail};
use paddock_protocol::{Architecture, ContainerAnswer, ContainerCall, ImageConfig, Slot, StartContainer};
use tokio::time::{Instant, sleep};

use super::{
    client::Client,
    files,
    plan::Plan,
    relay,
    wire::{Reply, Request},
};
use crate::workflow_commands;

/// The kubelet tries a failed pull again after 10 s.
const TIME_TO_PULL_AGAIN: Duration = Duration::from_secs(25);
/// The kubelet may have begun to start the container just before the pod was deleted.
const TIME_AFTER_DELETION: Duration = Duration::from_secs(3);
const SOCKET_POLL: Duration = Duration::from_millis(10);

/// The next number that no container of this job has. The gateway refuses one that is past the limit.
pub fn next_number() -> u8 {
    (1..u8::MAX).find(|number| files::claim(&Slot::Agent(*number).container_name(), "taken")).unwrap_or(u8::MAX)
}

/// Starts a container whose process 1 is the agent, and returns whether its image is Alpine.
pub async fn with_agent(slot: Slot, plan: &Plan, title: &str) -> anyhow::Result<bool> {
    let (client, began) = (Client::of(slot), Instant::now());
    let request = StartContainer { slot, image: plan.image.clone(), arguments: Vec::new(), variables: [].into() };
    // The socket shows the container's start sooner than the pod's status does.
    let listening = async {
        while !client.is_listening().await {
            sleep(SOCKET_POLL).await;
        }
    };
    tokio::select! {
        () = listening => {}
        failed = follow(ContainerCall::Start(request), ContainerCall::State(slot), |_| false) => drop(failed?),
    }
    let prepare =
        Request::Prepare { links: plan.links.clone(), ports: plan.ports.clone(), launch: plan.launch.clone() };
    let Reply::Prepared { is_alpine, warnings } = client.ask(&prepare).await? else { bail!("it was not prepared") };
    let ignored = plan
        .ignored_options
        .iter()
        .map(|flag| format!("its option {flag} is ignored, because the pool's template decides that"));
    warnings.into_iter().chain(ignored).for_each(|warning| workflow_commands::warning(&format!("{title}: {warning}")));
    println!("Started {title} from {} in {} ms.", plan.image, began.elapsed().as_millis());
    Ok(is_alpine)
}

/// Starts a container that runs its image's own entrypoint.
pub async fn with_entrypoint(number: u8, plan: &Plan) -> anyhow::Result<()> {
    let (slot, variables) = (Slot::Entrypoint(number), plan.launch.variables.clone());
    let request = StartContainer { slot, image: plan.image.clone(), arguments: plan.arguments.clone(), variables };
    let is_running = |answer: &ContainerAnswer| *answer == ContainerAnswer::Running;
    follow(ContainerCall::Start(request), ContainerCall::State(slot), is_running).await.map(drop)
}

/// The configuration of a started container's image, or why it is not known. A plan with an entrypoint needs none.
pub async fn image_config(slot: Slot, plan: &Plan) -> anyhow::Result<Result<ImageConfig, String>> {
    if plan.entrypoint.is_some() {
        return Ok(Ok(ImageConfig::default()));
    }
    let call = ContainerCall::Config(slot, Architecture::named(std::env::consts::ARCH));
    let is_final =
        |answer: &ContainerAnswer| matches!(answer, ContainerAnswer::Config(_) | ContainerAnswer::NoConfig(_));
    Ok(match follow(call.clone(), call, is_final).await? {
        ContainerAnswer::Config(config) => Ok(config),
        ContainerAnswer::NoConfig(why) => Err(why),
        other => bail!("the gateway answered {other:?}"),
    })
}

/// Makes the `first` call, and then repeats the other until its answer is final. A pull has no time limit but the job's.
async fn follow(
    first: ContainerCall,
    then: ContainerCall,
    is_final: impl Fn(&ContainerAnswer) -> bool,
) -> anyhow::Result<ContainerAnswer> {
    let (began, mut failing_since, mut answer) = (Instant::now(), None, relay::call(first).await?);
    loop {
        match answer {
            _ if is_final(&answer) => return Ok(answer),
            ContainerAnswer::Failed(why) => bail!(why),
            ContainerAnswer::PullFailing(why)
                if failing_since.is_some_and(|since: Instant| since.elapsed() > TIME_TO_PULL_AGAIN) =>
            {
                bail!(why)
            }
            ContainerAnswer::PullFailing(_) if failing_since.is_none() => failing_since = Some(Instant::now()),
            ContainerAnswer::Terminating => {
                sleep(TIME_AFTER_DELETION).await;
                let cause =
                    "the runner's pod was deleted, and Kubernetes starts no container in such a pod; run the job again";
                relay::report_missed_container().await.context(cause)?;
                bail!(cause)
            }
            _ => sleep((began.elapsed() / 10).clamp(Duration::from_millis(100), Duration::from_secs(2))).await,
        }
        answer = relay::call(then.clone()).await?;
    }
}
