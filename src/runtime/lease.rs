//! Leader election. Every write is a compare-and-swap, and every deadline is by the local monotonic
//! clock, so the replicas' clocks need not agree.
//!
//! A leader steps down [`RENEW_DEADLINE`] after it *began* its last successful renewal. Another replica waits
//! [`DURATION`] after it *saw* that renewal. So the two never lead together.

use std::time::Duration;

use futures::StreamExt;
use k8s_openapi::{
    api::coordination::{v1 as coordination, v1::LeaseSpec},
    apimachinery::pkg::apis::meta::v1::ObjectMeta,
};
use kube::{
    Api, Client,
    api::PostParams,
    runtime::{WatchStreamExt, watcher::watch_object},
};
use paddock_api::{names::system::LEASE, time::to_kubernetes_micro};
use tokio::time::{Instant, sleep, sleep_until, timeout, timeout_at};
use tracing::warn;

use crate::{clock::Clock, write::is_conflict};

const DURATION: Duration = Duration::from_secs(15);
const RENEW_DEADLINE: Duration = Duration::from_secs(10);
const RENEW_EVERY: Duration = Duration::from_secs(2);

pub struct Lease {
    calls: Api<coordination::Lease>,
    watches: Api<coordination::Lease>,
    /// The identity is new in each process, so a restarted container does not mistake its old Lease for one it holds.
    identity: String,
    /// When the last successful renewal began.
    renewed: Option<Instant>,
    clock: Clock,
}

impl Lease {
    pub fn new(namespace: &str, replica: &str, client: Client, watch_client: Client, clock: Clock) -> Self {
        Self {
            calls: Api::namespaced(client, namespace),
            watches: Api::namespaced(watch_client, namespace),
            identity: format!("{replica}_{:08x}", fastrand::u32(..)),
            clock,
            renewed: None,
        }
    }

    /// Returns once this replica holds the Lease. The Lease is watched, so it is taken as soon as it is released.
    pub async fn acquire(&mut self) {
        let mut changes = watch_object(self.watches.clone(), LEASE).default_backoff().boxed();
        let (mut seen, mut try_at) = (None::<coordination::Lease>, Instant::now() + DURATION);
        loop {
            tokio::select! {
                Some(change) = changes.next() => match change {
                    Ok(lease) if lease.is_some() && lease == seen => {}
                    Ok(lease) => {
                        // The holder of a deleted Lease may not have noticed yet, so that Lease still counts as taken.
                        let rivals = |lease: &coordination::Lease| holder(lease).is_some_and(|holder| holder != self.identity);
                        let taken = lease.as_ref().or(seen.as_ref()).is_some_and(rivals);
                        try_at = Instant::now() + if taken { DURATION } else { Duration::ZERO };
                        seen = lease;
                    }
                    Err(error) => warn!("cannot watch the Lease: {error}"),
                },
                () = sleep_until(try_at) => match self.claim(seen.clone()).await {
                    Ok(()) => return,
                    Err(error) => {
                        if !is_conflict(&error) {
                            warn!("cannot take the Lease: {error}");
                        }
                        try_at = Instant::now() + RENEW_EVERY;
                    }
                },
            }
        }
    }

    /// Renews the Lease, and returns when this replica cannot be sure that it still holds it.
    pub async fn keep(&mut self) {
        while let Some(renewed) = self.renewed {
            let renew = async {
                sleep(RENEW_EVERY).await;
                match self.calls.get_opt(LEASE).await? {
                    Some(lease) if holder(&lease) != Some(&self.identity) => self.renewed = None,
                    lease => self.claim(lease).await?,
                }
                kube::Result::<()>::Ok(())
            };
            match timeout_at(renewed + RENEW_DEADLINE, renew).await {
                Ok(Ok(())) => {}
                Ok(Err(error)) => warn!("cannot renew the Lease: {error}"),
                Err(_) => self.renewed = None,
            }
        }
    }

    /// Releases the Lease if this replica holds it, so that another can lead at once. On failure the Lease expires.
    pub async fn release(&mut self) {
        let release = async {
            // A cancelled renewal can still reach the API server and cause a conflict, so the release is retried.
            loop {
                let Some(mut lease) =
                    self.calls.get_opt(LEASE).await?.filter(|lease| holder(lease) == Some(&self.identity))
                else {
                    return Ok(());
                };
                lease.spec.get_or_insert_default().holder_identity = None;
                match self.calls.replace(LEASE, &PostParams::default(), &lease).await {
                    Err(error) if is_conflict(&error) => {}
                    outcome => return outcome.map(drop),
                }
            }
        };
        if !matches!(timeout(Duration::from_secs(3), release).await, Ok(Ok(()))) {
            warn!("cannot release the Lease");
        }
    }

    /// Writes this replica as the holder. The write fails if the Lease has changed since `seen`.
    async fn claim(&mut self, seen: Option<coordination::Lease>) -> kube::Result<()> {
        let (began, now) = (Instant::now(), Some(to_kubernetes_micro(self.clock.now())));
        let exists = seen.is_some();
        let mut lease = seen.unwrap_or_else(|| coordination::Lease {
            metadata: ObjectMeta { name: Some(LEASE.into()), ..ObjectMeta::default() },
            spec: None,
        });
        let ours_already = holder(&lease) == Some(&self.identity);
        let before = lease.spec.take().unwrap_or_default();
        lease.spec = Some(LeaseSpec {
            holder_identity: Some(self.identity.clone()),
            lease_duration_seconds: DURATION.as_secs().try_into().ok(),
            acquire_time: if ours_already { before.acquire_time } else { now.clone() },
            renew_time: now,
            ..LeaseSpec::default()
        });
        match exists {
            true => self.calls.replace(LEASE, &PostParams::default(), &lease).await?,
            false => self.calls.create(&PostParams::default(), &lease).await?,
        };
        self.renewed = Some(began);
        Ok(())
    }
}

fn holder(lease: &coordination::Lease) -> Option<&str> {
    lease.spec.as_ref()?.holder_identity.as_deref().filter(|holder| !holder.is_empty())
}
