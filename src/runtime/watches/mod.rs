//! From watch events to caches and wake-ups. Every replica does this, so a new leader starts warm.

mod children;
mod pools;
mod quotas;
mod secrets;
mod settings;

use std::{fmt::Debug, sync::Arc};

use futures::StreamExt;
use kube::{
    Api, Client, Resource,
    runtime::{
        WatchStreamExt,
        reflector::store::Writer,
        watcher::{self, Event, watcher},
    },
};
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use tokio::{sync::oneshot, task::JoinSet};
use tracing::warn;

use self::{
    children::{on_namesake, on_pod},
    pools::on_pool,
    quotas::on_quota,
    secrets::on_secret,
};
use super::{
    Context, Reach,
    lean::{self, PAGE},
    pauses,
};
use crate::api::{
    RunnerPool,
    names::{label, system},
};

const PAGE_OF_NAMES: u32 = 50;

type Duties = JoinSet<anyhow::Result<()>>;

/// Starts the watches, and returns when each has had its first list.
pub async fn start(context: &Arc<Context>, mut pools: Writer<RunnerPool>, client: &Client, duties: &mut Duties) {
    // Several watches may feed the store, so none may relist it. It starts out complete and empty.
    pools.apply_watcher_event(&Event::InitDone);
    let (pools, context) = (Arc::new(Mutex::new(pools)), || context.clone());
    let all = || watcher::Config::default().page_size(PAGE);
    let (ours, named) = (|| all().labels(label::POOL), |name| all().fields(&format!("metadata.name={name}")));

    let home = Reach::Namespace(context().options.namespace.clone());
    let mut listed = vec![
        follow(
            duties,
            home.api(client),
            named(system::POLICY_CONFIG_MAP),
            settings::on_change(context(), settings::policy),
        ),
        follow(duties, home.api(client), named(system::PAUSES_CONFIG_MAP), pauses::on_change(context())),
        follow(
            duties,
            home.api(client),
            named(system::GITHUB_WEBHOOK_SECRET),
            settings::on_change(context(), settings::delivery_secrets),
        ),
        follow(
            duties,
            home.api(client),
            named(system::SLACK_SECRET),
            settings::on_change(context(), settings::slack_tokens),
        ),
        follow(duties, home.api(client), named(system::PROXY_SECRET), settings::on_change(context(), settings::proxy)),
        follow(
            duties,
            home.api(client),
            named(system::TRUST_CONFIG_MAP),
            settings::on_change(context(), settings::trust),
        ),
    ];
    let mut reaches = Reach::of(&context().options.namespaces);
    // Pools come first, because only the Deployments and budgets of pools that exist are kept.
    for reach in &reaches {
        listed.push(follow(
            duties,
            reach.api(client),
            all(),
            lean::feeding(on_pool(context(), reach.clone(), pools.clone())),
        ));
    }
    futures::future::join_all(listed.drain(..)).await;

    // Names only, and none is kept: the contents of Secrets are read when they are needed.
    let names = || all().page_size(PAGE_OF_NAMES);
    for reach in &reaches {
        let deployments = on_namesake(context(), reach.clone(), |context| &context.deployments);
        let budgets = on_namesake(context(), reach.clone(), |context| &context.budgets);
        listed.extend([
            follow(duties, reach.api(client), ours(), lean::feeding(on_pod(context(), reach.clone()))),
            follow(duties, reach.api(client), ours(), lean::feeding(deployments)),
            follow(duties, reach.api(client), ours(), lean::feeding(budgets)),
            follow(duties, reach.api(client), names(), lean::feeding(on_quota(context()))),
        ]);
    }
    // Shared credentials are at home.
    reaches.extend(Some(home).filter(|_| !reaches.contains(&Reach::Cluster)));
    listed.extend(
        reaches.iter().map(|reach| follow(duties, reach.api(client), names(), lean::feeding(on_secret(context())))),
    );
    futures::future::join_all(listed).await;
}

fn follow<K>(
    duties: &mut Duties,
    api: Api<K>,
    config: watcher::Config,
    mut handle: impl FnMut(Event<K>) + Send + 'static,
) -> oneshot::Receiver<()>
where
    K: Resource<DynamicType = ()> + Clone + DeserializeOwned + Debug + Send + 'static,
{
    let (tell, listed) = oneshot::channel();
    duties.spawn(async move {
        let (mut events, mut tell) = (watcher(api, config).default_backoff().boxed(), Some(tell));
        while let Some(event) = events.next().await {
            match event {
                Ok(event) => {
                    let complete = matches!(event, Event::InitDone);
                    handle(event);
                    tell.take_if(|_| complete).map(|tell| tell.send(()));
                }
                Err(error) => warn!(kind = %K::kind(&()), "the watch failed and will resume: {error}"),
            }
        }
        Ok(())
    });
    listed
}
