//! Keeps the cache within its limits, and deletes what is old or abandoned.

use chrono::TimeDelta;
use futures::{StreamExt, TryStreamExt, stream};
use paddock_api::Time;
use paddock_core::cache::Limits;
use tokio::sync::Mutex;

use super::{
    blobs::Blobs,
    error::Failure,
    index::{Index, Removal},
};

const ABANDONED_AFTER: TimeDelta = TimeDelta::minutes(5);

/// The index and the objects, which every deletion must change together.
pub struct Storage {
    pub index: Index,
    pub blobs: Blobs,
    pub limits: Limits,
    /// Two uploads that made room at once would evict twice as much as is needed.
    pub making_room: Mutex<()>,
}

impl Storage {
    pub async fn remove(&self, id: &str, removal: Removal) -> Result<(), Failure> {
        if self.index.remove(id, removal).await? { self.blobs.delete(id).await } else { Ok(()) }
    }

    /// Evicts until the limits hold. Over the limit for all, the largest repository loses its entries first, so that a busy
    /// one cannot push out the others.
    pub async fn make_room(&self, repository_id: &str) -> Result<(), Failure> {
        let mut evicted = Vec::new();
        let outcome = self.evict(repository_id, &mut evicted).await;
        // A bucket may be slow, so other uploads do not wait for this, and a caller that hangs up does not stop it.
        let blobs = self.blobs.clone();
        let delete =
            async move { stream::iter(&evicted).map(Ok).try_for_each_concurrent(4, |id| blobs.delete(id)).await };
        tokio::spawn(delete).await.map_err(anyhow::Error::from)?.and(outcome)
    }

    /// Adds the entries whose objects are still to be deleted to `evicted`.
    async fn evict(&self, repository_id: &str, evicted: &mut Vec<String>) -> Result<(), Failure> {
        let (_alone, limits) = (self.making_room.lock().await, &self.limits);
        loop {
            let (candidates, why) = match self.index.used(repository_id).await? {
                [own, _] if limits.is_over(limits.repository_bytes, own) => {
                    (vec![repository_id.into()], "other uploads fill this repository's part of the cache")
                }
                [_, all] if limits.is_over(limits.bytes, all) => {
                    (self.index.largest_repositories().await?, "other uploads fill the cache")
                }
                _ if self.blobs.is_short_of_space() => {
                    (self.index.largest_repositories().await?, "the store's volume is full")
                }
                _ => return Ok(()),
            };
            let no_room = || Failure::NoRoom(format!("{why}; an administrator can give it more room"));
            let victim = self.first_to_go(candidates).await?.ok_or_else(no_room)?;
            if self.blobs.is_on_volume() {
                self.remove(&victim, Removal::Eviction).await?;
            } else if self.index.remove(&victim, Removal::Eviction).await? {
                evicted.push(victim);
            }
        }
    }

    async fn first_to_go(&self, repositories: Vec<String>) -> sqlx::Result<Option<String>> {
        for repository in repositories {
            if let Some(id) = self.index.least_used(&repository).await? {
                return Ok(Some(id));
            }
        }
        Ok(None)
    }

    pub async fn sweep(&self, now: Time) -> Result<(), Failure> {
        self.abandon_uploads(now - ABANDONED_AFTER).await?;
        let oldest = now - TimeDelta::days(self.limits.unused_days.into());
        while self.remove_all(self.index.unused_since(oldest).await?, Removal::Deletion).await? {}
        // A limit may have been lowered, or the records may have grown.
        match self.make_room("").await {
            Err(Failure::NoRoom(_)) => Ok(()),
            outcome => outcome,
        }
    }

    pub async fn abandon_uploads(&self, silent_since: Time) -> Result<(), Failure> {
        while self.remove_all(self.index.uploads_silent_since(silent_since).await?, Removal::OfUpload).await? {}
        Ok(())
    }

    /// Returns whether there were any.
    pub async fn remove_all(&self, ids: Vec<String>, removal: Removal) -> Result<bool, Failure> {
        for id in &ids {
            self.remove(id, removal).await?;
        }
        Ok(!ids.is_empty())
    }

    /// Deletes the objects that have no entry, which a crash or a restored database leaves.
    pub async fn collect_garbage(&self) -> Result<(), Failure> {
        let (mut entries, mut last) = (self.blobs.entries().await?, String::new());
        while let Some(id) = entries.try_next().await? {
            if id != last && !self.index.has(&id).await? {
                self.blobs.delete(&id).await?;
            }
            last = id;
        }
        Ok(())
    }
}
