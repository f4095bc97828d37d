//! `paddock version`: the version of this program, and the image that the controller runs.

use k8s_openapi::api::apps::v1::Deployment;
use paddock_api::names::system;

use super::{
    cluster::{Flags, explain},
    outcome::{Outcome, say},
};

/// A cluster that is missing or closed to the user is no failure, because the first line is what most people want.
pub async fn run(flags: &Flags) -> Outcome {
    say!("paddock {}", env!("CARGO_PKG_VERSION"));
    match controller_image(flags).await {
        Ok(image) => say!("controller {image}"),
        Err(error) => anstream::eprintln!("paddock: the controller's version is unknown: {}", explain(&error)),
    }
    Outcome::Good
}

async fn controller_image(flags: &Flags) -> anyhow::Result<String> {
    let cluster = flags.connect().await?;
    let live = cluster.api::<Deployment>(&cluster.controller_namespace).get(system::DEPLOYMENT).await?;
    Ok(live.spec.and_then(|it| it.template.spec?.containers.into_iter().next()?.image).unwrap_or_default())
}
