//! Finds, saves and reads entries, as a grant allows.

use std::{ops::Range, sync::Arc, time::Duration};

use axum::body::Bytes;
use chrono::TimeDelta;
use futures::{Stream, StreamExt, TryStreamExt, stream};
use paddock_core::cache::{Grant, Limits};
use paddock_protocol::{
    cache::{EntryName, Finish, LONGEST_KEY, Lookup, MOST_KEYS},
    usage::mebibytes,
};
use paddock_runtime::{Clock, shares::FairSemaphore};
use tokio::{
    io::{AsyncRead, AsyncReadExt},
    time::{sleep, timeout},
};

use super::{
    blobs::Blobs,
    blocks::{self, Block, OBJECT_BYTES},
    error::Failure,
    eviction::Storage,
    index::{Index, Removal},
};
use crate::database::Database;

/// Uploads share this many buffers of one object each, which bounds their memory.
const BUFFERS: usize = 12;
const TO_FILL_A_BUFFER: Duration = Duration::from_secs(10);
/// An upload that has sent nothing for this long loses its name to the next job that asks for it.
const STALLED_AFTER: TimeDelta = TimeDelta::seconds(30);
/// A download opens this many objects ahead, so that it does not wait for a bucket to answer.
const READ_AHEAD: usize = 3;
/// An index of PostgreSQL's takes rows of 2,700 bytes at most.
const LONGEST_VERSION: usize = 128;
const BETWEEN_SWEEPS: Duration = Duration::from_mins(1);
const BETWEEN_COLLECTIONS: Duration = Duration::from_hours(24);

pub struct Cache {
    pub(super) storage: Storage,
    pub(super) clock: Clock,
    buffers: FairSemaphore,
}

impl Cache {
    pub async fn open(database: Database, blobs: Blobs, limits: Limits, clock: Clock) -> Arc<Self> {
        let storage = Storage { index: Index(database), blobs, limits, making_room: Default::default() };
        // A volume has one replica, so every upload has ended with the process before this one.
        if storage.blobs.is_on_volume() {
            storage.abandon_uploads(clock.now()).await.unwrap_or_else(|failure| failure.log());
        }
        Arc::new(Self { storage, clock, buffers: FairSemaphore::new(BUFFERS) })
    }

    pub fn limits(&self) -> Limits {
        self.storage.limits
    }

    pub async fn keep_tidy(self: Arc<Self>) {
        let sweep = async {
            loop {
                self.storage.sweep(self.clock.now()).await.unwrap_or_else(|failure| failure.log());
                sleep(BETWEEN_SWEEPS).await;
            }
        };
        let collect = async {
            loop {
                self.storage.collect_garbage().await.unwrap_or_else(|failure| failure.log());
                sleep(BETWEEN_COLLECTIONS).await;
            }
        };
        tokio::join!(sweep, collect);
    }

    pub async fn delete(&self, ids: Vec<String>) -> Result<(), Failure> {
        self.storage.remove_all(ids, Removal::Deletion).await.map(drop)
    }

    /// Returns the id and the key of the entry to restore. As at GitHub, any match in one ref wins over the next ref.
    pub(super) async fn look_up(&self, grant: &Grant, lookup: &Lookup) -> Result<Option<(String, String)>, Failure> {
        let (Lookup { keys, version }, index, mut found) = (lookup, &self.storage.index, None);
        check(keys, version)?;
        'search: for git_ref in &grant.reads {
            for key in keys {
                found = index.find([&grant.repository.id, git_ref, version], key).await?;
                if found.is_some() {
                    break 'search;
                }
            }
        }
        // A database that is full can still be read.
        let counted = index.count_lookup(grant, found.as_ref().map(|(id, _)| id.as_str()), self.clock.now()).await;
        counted.unwrap_or_else(|error| Failure::from(error).log());
        Ok(found)
    }

    /// Returns the new upload's id, or `None` if the name is taken.
    pub(super) async fn begin(
        &self,
        grant: &Grant,
        git_ref: &str,
        name: &EntryName,
    ) -> Result<Option<String>, Failure> {
        check(std::slice::from_ref(&name.key), &name.version)?;
        let (storage, id, now) = (&self.storage, blocks::new_id(), self.clock.now());
        let place = [&grant.repository.id, git_ref, &name.version];
        let stalled = storage.index.stalled_upload(place, &name.key, now - STALLED_AFTER).await?;
        storage.remove_all(stalled, Removal::OfUpload).await?;
        if !storage.index.reserve(&id, grant, git_ref, name, now).await? {
            return Ok(None);
        }
        self.or_abandon(&id, storage.make_room(&grant.repository.id).await).await.map(|()| Some(id))
    }

    /// Stores one block. A block with no name is the whole entry.
    pub(super) async fn write(
        &self,
        grant: &Grant,
        id: &str,
        name: Option<&str>,
        body: impl AsyncRead + Unpin,
    ) -> Result<(), Failure> {
        let (index, written) = (&self.storage.index, self.write_objects(grant, id, body).await);
        let listed = async {
            let is_under_way = match name {
                Some(name) => index.add_block(id, name, &written?).await?,
                None => index.set_order(id, &[written?]).await?,
            };
            is_under_way.then_some(()).ok_or(Failure::Gone)
        };
        self.or_abandon(id, listed.await).await
    }

    async fn write_objects(&self, grant: &Grant, id: &str, mut body: impl AsyncRead + Unpin) -> Result<Block, Failure> {
        let (storage, mut block) = (&self.storage, Block { id: blocks::new_id(), bytes: 0 });
        loop {
            let _permit = self.buffers.acquire(&grant.namespace).await;
            let mut buffer = Vec::with_capacity(OBJECT_BYTES as usize);
            let filled = timeout(TO_FILL_A_BUFFER, (&mut body).take(OBJECT_BYTES).read_to_end(&mut buffer)).await;
            let Ok(Ok(length)) = filled.map(|read| read.map(|length| length as u64)) else {
                return Err(Failure::Malformed("the upload has stopped before its end".into()));
            };
            if length == 0 && block.bytes > 0 {
                return Ok(block);
            }
            let bytes = storage.index.grow(id, grant, length, self.clock.now()).await?.ok_or(Failure::Gone)?;
            if bytes > storage.limits.largest_entry() {
                let largest = mebibytes(storage.limits.largest_entry());
                return Err(Failure::NoRoom(format!(
                    "an entry may have at most {largest}; cache fewer files, or have an administrator give the cache more room"
                )));
            }
            storage.make_room(&grant.repository.id).await?;
            storage.blobs.write(id, &block.object_at(block.bytes), buffer).await?;
            block.bytes += length;
            if length < OBJECT_BYTES {
                return Ok(block);
            }
        }
    }

    pub(super) async fn set_order(&self, id: &str, names: &[String]) -> Result<(), Failure> {
        let ordered = async {
            let mut sent = self.storage.index.blocks_sent(id).await?;
            let blocks: Option<Vec<Block>> = names.iter().map(|name| sent.remove(name)).collect();
            let blocks =
                blocks.ok_or(Failure::Malformed("the list has a block that was not sent, or one twice".into()))?;
            self.storage.index.set_order(id, &blocks).await?.then_some(()).ok_or(Failure::Gone)
        };
        self.or_abandon(id, ordered.await).await
    }

    pub(super) async fn finish(&self, grant: &Grant, Finish { id, bytes }: &Finish) -> Result<(), Failure> {
        let index = &self.storage.index;
        let stored = blocks::size(&index.blocks(id, false).await?.ok_or(Failure::Gone)?);
        if stored != *bytes {
            return Err(Failure::Malformed(format!("the upload has {stored} bytes, and should have {bytes}")));
        }
        index.complete(id, &grant.pod, self.clock.now()).await?.then_some(()).ok_or(Failure::Gone)?;
        self.storage.make_room(&grant.repository.id).await.unwrap_or_else(|failure| failure.log());
        Ok(())
    }

    /// An upload that has failed frees its name and its room at once.
    async fn or_abandon(&self, id: &str, outcome: Result<(), Failure>) -> Result<(), Failure> {
        if outcome.is_err() {
            self.storage.remove(id, Removal::OfUpload).await.unwrap_or_else(|failure| failure.log());
        }
        outcome
    }

    pub(super) async fn blocks(&self, id: &str) -> Result<Vec<Block>, Failure> {
        self.storage.index.blocks(id, true).await?.ok_or(Failure::Gone)
    }

    /// An entry that has lost an object is deleted, so that the job which failed to restore it can save it again.
    pub(super) fn read(
        self: Arc<Self>,
        id: String,
        blocks: Vec<Block>,
        range: Range<u64>,
    ) -> impl Stream<Item = Result<Bytes, Failure>> {
        let open = move |piece| {
            let (cache, id) = (self.clone(), id.clone());
            async move {
                let opened = cache.storage.blobs.read(&id, piece).await;
                if matches!(opened, Err(Failure::Gone)) {
                    cache.storage.remove(&id, Removal::Deletion).await?;
                }
                opened
            }
        };
        stream::iter(blocks::pieces(blocks, range))
            .map(open)
            .buffered(READ_AHEAD)
            .try_flatten()
            .inspect_err(Failure::log)
    }
}

fn check(keys: &[String], version: &str) -> Result<(), Failure> {
    let is_key = |key: &String| (1..=LONGEST_KEY).contains(&key.encode_utf16().count()) && !key.contains('\0');
    if keys.len() <= MOST_KEYS && keys.iter().all(is_key) && version.len() <= LONGEST_VERSION {
        return Ok(());
    }
    Err(Failure::Malformed(format!("give at most ten keys, each of 1 to {LONGEST_KEY} characters")))
}
