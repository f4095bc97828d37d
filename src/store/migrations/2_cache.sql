-- The text /* bytewise */ becomes a collation in PostgreSQL, so that the keys with one prefix are a range.

ALTER TABLE jobs ADD COLUMN cache TEXT;

-- An upload is a row too, so that its name is reserved and its bytes count.
CREATE TABLE cache_entries (
    id TEXT NOT NULL PRIMARY KEY,
    repository_id TEXT NOT NULL,
    git_ref TEXT NOT NULL,
    version TEXT NOT NULL,
    name TEXT /* bytewise */ NOT NULL,
    is_complete BIGINT NOT NULL,
    namespace TEXT NOT NULL,
    pool TEXT NOT NULL,
    pod TEXT NOT NULL,
    repository TEXT NOT NULL,
    bytes BIGINT NOT NULL,
    hits BIGINT NOT NULL,
    created_at BIGINT NOT NULL,
    used_at BIGINT NOT NULL,
    -- The blocks in their order, as JSON.
    blocks TEXT,
    UNIQUE (repository_id, git_ref, version, name)
);
-- A lookup by prefix reads this index alone.
CREATE INDEX cache_entries_by_key ON cache_entries (repository_id, git_ref, version, name, is_complete, created_at, id);
CREATE INDEX cache_entries_by_age ON cache_entries (repository_id, git_ref, version, created_at);
CREATE INDEX cache_entries_by_repository ON cache_entries (repository_id, used_at);
CREATE INDEX cache_entries_by_use ON cache_entries (used_at);
CREATE INDEX cache_uploads ON cache_entries (used_at) WHERE is_complete = 0;

-- The blocks that an upload has sent, until it says in which order they go.
CREATE TABLE cache_blocks (
    entry TEXT NOT NULL,
    name TEXT NOT NULL,
    id TEXT NOT NULL,
    bytes BIGINT NOT NULL,
    PRIMARY KEY (entry, name)
);

-- Each change of cache_entries changes this table in the same transaction, so no limit needs a sum over the entries.
CREATE TABLE cache_totals (
    repository_id TEXT NOT NULL,
    namespace TEXT NOT NULL,
    repository TEXT NOT NULL,
    entries BIGINT NOT NULL,
    bytes BIGINT NOT NULL,
    hits BIGINT NOT NULL,
    misses BIGINT NOT NULL,
    evictions BIGINT NOT NULL,
    PRIMARY KEY (repository_id, namespace)
);
