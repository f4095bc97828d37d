//! The tables `cache_entries`, `cache_blocks` and `cache_totals`.

use std::collections::HashMap;

use paddock_api::Time;
use paddock_core::cache::{Grant, Limits, Used};
use paddock_protocol::cache::EntryName;
use serde_json::json;
use sqlx::{Row, any::AnyRow};

use super::blocks::Block;
use crate::{cache_listing::last_with_prefix, database::Database, statement::Statement};

/// This is Azure's limit.
const MOST_BLOCKS: i64 = 50_000;
/// An upload may have a few blocks, and one more for each time that it has this many bytes. Tiny blocks would take more
/// room than they count for.
const FREE_BLOCKS: i64 = 16;
const BYTES_FOR_A_BLOCK: i64 = 64 << 10;

pub struct Index(pub Database);

/// What a statement adds to a row of `cache_totals`.
#[derive(Default)]
struct Change {
    entries: i64,
    bytes: i64,
    hits: i64,
    misses: i64,
    evictions: i64,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Removal {
    Deletion,
    /// The entry goes to make room.
    Eviction,
    /// An entry that has been completed in the meantime stays.
    OfUpload,
}

impl Change {
    fn of(self, repository_id: &str, namespace: &str, repository: &str) -> Statement {
        let numbers = [self.entries, self.bytes, self.hits, self.misses, self.evictions].map(Into::into);
        Statement::with(
            "INSERT INTO cache_totals AS t (repository_id, namespace, repository, entries, bytes, hits, misses, evictions)
             VALUES ($1, $2, $3, $4, $5, $6, $7, $8) ON CONFLICT (repository_id, namespace) DO UPDATE
             SET repository = $3, entries = t.entries + $4, bytes = t.bytes + $5, hits = t.hits + $6,
                 misses = t.misses + $7, evictions = t.evictions + $8",
            [repository_id, namespace, repository].map(Into::into).into_iter().chain(numbers),
        )
    }

    fn by(self, grant: &Grant) -> Statement {
        self.of(&grant.repository.id, &grant.namespace, &grant.repository.name)
    }
}

impl Index {
    /// Returns the id and the key of the entry that has this key, or else of the newest whose key begins with it.
    pub async fn find(&self, place: [&str; 3], key: &str) -> sqlx::Result<Option<(String, String)>> {
        // A key sorts before all others that begin with it.
        const FIRST: &str = "SELECT id, name FROM cache_entries
            WHERE repository_id = $1 AND git_ref = $2 AND version = $3 AND name BETWEEN $4 AND $5 AND is_complete = 1
            ORDER BY name LIMIT 1";
        // A prefix that many keys have is found among the newest, and one that few have is a short range of keys.
        const AMONG_NEWEST: &str = "SELECT id, name FROM (SELECT id, name, is_complete, created_at FROM cache_entries
            WHERE repository_id = $1 AND git_ref = $2 AND version = $3 ORDER BY created_at DESC LIMIT 200) AS newest
            WHERE name BETWEEN $4 AND $5 AND is_complete = 1 ORDER BY created_at DESC LIMIT 1";
        // The sum keeps the database from going through every entry in the order of age.
        const IN_RANGE: &str = "SELECT id, name FROM cache_entries
            WHERE repository_id = $1 AND git_ref = $2 AND version = $3 AND name BETWEEN $4 AND $5 AND is_complete = 1
            ORDER BY created_at + 0 DESC LIMIT 1";
        let last = last_with_prefix(key);
        let ask = |text| {
            let statement = Statement::with(text, place.into_iter().chain([key, &last]).map(Into::into));
            async move {
                let row = statement.row(&self.0.lookups).await?;
                row.map(|row| sqlx::Result::<(String, String)>::Ok((row.try_get(0)?, row.try_get(1)?))).transpose()
            }
        };
        let first = ask(FIRST).await?;
        if first.as_ref().is_none_or(|(_, name)| name == key) {
            return Ok(first);
        }
        match ask(AMONG_NEWEST).await? {
            None => ask(IN_RANGE).await,
            found => Ok(found),
        }
    }

    pub async fn count_lookup(&self, grant: &Grant, hit: Option<&str>, now: Time) -> sqlx::Result<()> {
        let mut transaction = self.0.writer.begin().await?;
        if let Some(id) = hit {
            let text = "UPDATE cache_entries SET hits = hits + 1, used_at = $2 WHERE id = $1";
            Statement::with(text, [id.into(), now.into()]).execute(&mut *transaction).await?;
        }
        let change = Change { hits: hit.is_some().into(), misses: hit.is_none().into(), ..Change::default() };
        change.by(grant).execute(&mut *transaction).await?;
        transaction.commit().await
    }

    /// Returns the upload that has this name, if nothing has come for it since `time`.
    pub async fn stalled_upload(&self, place: [&str; 3], key: &str, time: Time) -> sqlx::Result<Vec<String>> {
        let text =
            "SELECT id FROM cache_entries WHERE repository_id = $1 AND git_ref = $2 AND version = $3 AND name = $4
            AND is_complete = 0 AND used_at + 0 < $5";
        self.ids(Statement::with(text, place.into_iter().chain([key]).map(Into::into).chain([time.into()]))).await
    }

    /// Returns whether the name was free.
    pub async fn reserve(
        &self,
        id: &str,
        grant: &Grant,
        git_ref: &str,
        name: &EntryName,
        now: Time,
    ) -> sqlx::Result<bool> {
        let Grant { namespace, pool, pod, repository, .. } = grant;
        let texts = [id, &repository.id, git_ref, &name.version, &name.key, namespace, pool, pod, &repository.name];
        let insert = Statement::with(
            "INSERT INTO cache_entries (id, repository_id, git_ref, version, name, namespace, pool, pod, repository,
                created_at, used_at, is_complete, bytes, hits)
             VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $10, 0, 0, 0) ON CONFLICT DO NOTHING",
            texts.map(Into::into).into_iter().chain([now.into()]),
        );
        let mut transaction = self.0.writer.begin().await?;
        let is_new = insert.execute(&mut *transaction).await? == 1;
        Change { entries: is_new.into(), ..Change::default() }.by(grant).execute(&mut *transaction).await?;
        transaction.commit().await.map(|()| is_new)
    }

    /// Counts more bytes for an upload. Returns how many it has now, or `None` if it is over.
    pub async fn grow(&self, id: &str, grant: &Grant, bytes: u64, now: Time) -> sqlx::Result<Option<u64>> {
        let text = "UPDATE cache_entries SET bytes = bytes + $2, used_at = $3 WHERE id = $1 AND is_complete = 0 RETURNING bytes";
        let (mut transaction, bytes) = (self.0.writer.begin().await?, bytes.cast_signed());
        let grown = Statement::with(text, [id.into(), bytes.into(), now.into()]).row(&mut *transaction).await?;
        let Some(row) = grown else { return Ok(None) };
        Change { bytes, ..Change::default() }.by(grant).execute(&mut *transaction).await?;
        transaction.commit().await?;
        row.try_get(0).map(|bytes: i64| Some(bytes.cast_unsigned()))
    }

    /// Returns whether the upload is still under way, and may have another block. A block that is sent again replaces the first.
    pub async fn add_block(&self, id: &str, name: &str, block: &Block) -> sqlx::Result<bool> {
        let text = "INSERT INTO cache_blocks (entry, name, id, bytes)
            SELECT id, $2, $3, $4 FROM cache_entries WHERE id = $1 AND is_complete = 0
            AND (SELECT count(*) FROM cache_blocks WHERE entry = $1) < $5 + bytes / $6
            ON CONFLICT (entry, name) DO UPDATE SET id = $3, bytes = $4";
        let values = [id.into(), name.into(), (&block.id).into(), block.bytes.cast_signed().into()];
        let values = values.into_iter().chain([FREE_BLOCKS.into(), BYTES_FOR_A_BLOCK.into()]);
        Ok(Statement::with(text, values).execute(&self.0.writer).await? == 1)
    }

    pub async fn blocks_sent(&self, id: &str) -> sqlx::Result<HashMap<String, Block>> {
        let text = "SELECT name, id, bytes FROM cache_blocks WHERE entry = $1 LIMIT $2";
        let rows = Statement::with(text, [id.into(), MOST_BLOCKS.into()]).rows(&self.0.lookups).await?;
        let read = |row: &AnyRow| {
            Ok((row.try_get(0)?, Block { id: row.try_get(1)?, bytes: row.try_get(2).map(i64::cast_unsigned)? }))
        };
        rows.iter().map(read).collect()
    }

    /// Returns whether the upload was still under way. Its order can be set only once, so what is checked is what is served.
    pub async fn set_order(&self, id: &str, blocks: &[Block]) -> sqlx::Result<bool> {
        let text = "UPDATE cache_entries SET blocks = $2 WHERE id = $1 AND blocks IS NULL";
        let values = [id.into(), (&json!(blocks).to_string()).into()];
        Ok(Statement::with(text, values).execute(&self.0.writer).await? == 1)
    }

    pub async fn blocks(&self, id: &str, is_complete: bool) -> sqlx::Result<Option<Vec<Block>>> {
        let text = "SELECT blocks FROM cache_entries WHERE id = $1 AND is_complete = $2 AND blocks IS NOT NULL";
        let row = Statement::with(text, [id.into(), i64::from(is_complete).into()]).row(&self.0.lookups).await?;
        row.map(|row| serde_json::from_str(&row.try_get::<String, _>(0)?).map_err(sqlx::Error::decode)).transpose()
    }

    /// Returns whether this pod had such an upload under way.
    pub async fn complete(&self, id: &str, pod: &str, now: Time) -> sqlx::Result<bool> {
        let text = "UPDATE cache_entries SET is_complete = 1, created_at = $3, used_at = $3
            WHERE id = $1 AND pod = $2 AND is_complete = 0";
        let mut transaction = self.0.writer.begin().await?;
        if Statement::with(text, [id.into(), pod.into(), now.into()]).execute(&mut *transaction).await? == 0 {
            return Ok(false);
        }
        forget_blocks(id).execute(&mut *transaction).await?;
        transaction.commit().await.map(|()| true)
    }

    /// Returns whether the entry's objects are now garbage.
    pub async fn remove(&self, id: &str, removal: Removal) -> sqlx::Result<bool> {
        let text = "DELETE FROM cache_entries WHERE id = $1 AND is_complete <= $2
            RETURNING repository_id, namespace, repository, bytes";
        let values = [id.into(), i64::from(removal != Removal::OfUpload).into()];
        let mut transaction = self.0.writer.begin().await?;
        let Some(row) = Statement::with(text, values).row(&mut *transaction).await? else {
            drop(transaction);
            return Ok(!self.has(id).await?);
        };
        let (bytes, evictions) = (-row.try_get::<i64, _>(3)?, (removal == Removal::Eviction).into());
        let [repository_id, namespace, repository] = [0, 1, 2].map(|column| row.try_get::<String, _>(column));
        let change = Change { entries: -1, bytes, evictions, ..Change::default() };
        change.of(&repository_id?, &namespace?, &repository?).execute(&mut *transaction).await?;
        forget_blocks(id).execute(&mut *transaction).await?;
        transaction.commit().await.map(|()| true)
    }

    pub async fn has(&self, id: &str) -> sqlx::Result<bool> {
        Ok(!self.ids(Statement::with("SELECT id FROM cache_entries WHERE id = $1", [id.into()])).await?.is_empty())
    }

    /// Returns what counts against the limits: for this repository, and for all.
    pub async fn used(&self, repository_id: &str) -> sqlx::Result<[Used; 2]> {
        let text = "SELECT CAST(coalesce(sum(CASE WHEN repository_id = $1 THEN total END), 0) AS BIGINT),
            CAST(coalesce(sum(CASE WHEN repository_id = $1 THEN uploading END), 0) AS BIGINT),
            CAST(coalesce(sum(total), 0) AS BIGINT), CAST(coalesce(sum(uploading), 0) AS BIGINT)
            FROM (SELECT repository_id, bytes + entries * $2 AS total, 0 AS uploading FROM cache_totals
                UNION ALL SELECT repository_id, 0, bytes + $2 FROM cache_entries WHERE is_complete = 0) AS parts";
        let values = [repository_id.into(), Limits::OVERHEAD.cast_signed().into()];
        let row = Statement::with(text, values).row(&self.0.lookups).await?.ok_or(sqlx::Error::RowNotFound)?;
        let number = |column: usize| row.try_get(column).map(i64::cast_unsigned);
        Ok([Used { total: number(0)?, uploading: number(1)? }, Used { total: number(2)?, uploading: number(3)? }])
    }

    pub async fn largest_repositories(&self) -> sqlx::Result<Vec<String>> {
        let text = "SELECT repository_id FROM cache_totals WHERE entries > 0 GROUP BY repository_id
            ORDER BY sum(bytes + entries * $1) DESC LIMIT 100";
        self.ids(Statement::with(text, [Limits::OVERHEAD.cast_signed().into()])).await
    }

    pub async fn least_used(&self, repository_id: &str) -> sqlx::Result<Option<String>> {
        let text = "SELECT id FROM cache_entries WHERE repository_id = $1 AND is_complete = 1 ORDER BY used_at LIMIT 1";
        Ok(self.ids(Statement::with(text, [repository_id.into()])).await?.pop())
    }

    /// Returns some of the entries that have not been used since `time`.
    pub async fn unused_since(&self, time: Time) -> sqlx::Result<Vec<String>> {
        self.ids(Statement::with("SELECT id FROM cache_entries WHERE used_at < $1 LIMIT 200", [time.into()])).await
    }

    /// Returns some of the uploads that have sent nothing since `time`.
    pub async fn uploads_silent_since(&self, time: Time) -> sqlx::Result<Vec<String>> {
        let text = "SELECT id FROM cache_entries WHERE is_complete = 0 AND used_at <= $1 LIMIT 200";
        self.ids(Statement::with(text, [time.into()])).await
    }

    async fn ids(&self, select: Statement) -> sqlx::Result<Vec<String>> {
        select.rows(&self.0.lookups).await?.iter().map(|row| row.try_get(0)).collect()
    }
}

fn forget_blocks(id: &str) -> Statement {
    Statement::with("DELETE FROM cache_blocks WHERE entry = $1", [id.into()])
}
