-- SQLite and PostgreSQL both run this file. A migration that has been released must never change.
-- Times are milliseconds since 1970, and days are days since then.

CREATE TABLE jobs (
    id TEXT NOT NULL PRIMARY KEY,
    namespace TEXT NOT NULL,
    pool TEXT NOT NULL,
    pod TEXT NOT NULL,
    node TEXT,
    name TEXT NOT NULL,
    repository TEXT,
    workflow TEXT,
    run BIGINT,
    attempt BIGINT,
    actor TEXT,
    git_ref TEXT,
    head_ref TEXT,
    run_url TEXT,
    queued_at BIGINT,
    started_at BIGINT,
    finished_at BIGINT NOT NULL,
    warm BIGINT,
    result TEXT NOT NULL,
    cause TEXT,
    interruption TEXT,
    exceeded_limit TEXT,
    reported_by TEXT NOT NULL,
    runner_version TEXT,
    image_digest TEXT,
    resources TEXT NOT NULL,
    cpu_millis BIGINT,
    throttled_millis BIGINT,
    peak_memory_bytes BIGINT,
    peak_disk_bytes BIGINT,
    starved BIGINT NOT NULL
);
CREATE INDEX jobs_by_time ON jobs (finished_at);
CREATE INDEX jobs_by_namespace ON jobs (namespace, finished_at);
CREATE INDEX jobs_by_repository ON jobs (lower(repository), finished_at);
CREATE INDEX jobs_by_run ON jobs (run);
CREATE INDEX jobs_by_pod ON jobs (pod);
CREATE INDEX starved_jobs ON jobs (finished_at) WHERE starved = 1;

CREATE TABLE logs (
    id TEXT NOT NULL PRIMARY KEY,
    namespace TEXT NOT NULL,
    finished_at BIGINT NOT NULL,
    text TEXT NOT NULL
);
CREATE INDEX logs_by_time ON logs (finished_at);

-- A row sums either one workflow's jobs, and has no term, or a pool's idle time in one leader's term.
CREATE TABLE days (
    day BIGINT NOT NULL,
    namespace TEXT NOT NULL,
    pool TEXT NOT NULL,
    repository TEXT NOT NULL,
    workflow TEXT NOT NULL,
    term TEXT NOT NULL,
    jobs DOUBLE PRECISION NOT NULL,
    failed_jobs DOUBLE PRECISION NOT NULL,
    measured_jobs DOUBLE PRECISION NOT NULL,
    job_seconds DOUBLE PRECISION NOT NULL,
    busy_cpu DOUBLE PRECISION NOT NULL,
    busy_memory DOUBLE PRECISION NOT NULL,
    busy_gpu DOUBLE PRECISION NOT NULL,
    used_cpu_seconds DOUBLE PRECISION NOT NULL,
    idle_seconds DOUBLE PRECISION NOT NULL,
    idle_cpu DOUBLE PRECISION NOT NULL,
    idle_memory DOUBLE PRECISION NOT NULL,
    idle_gpu DOUBLE PRECISION NOT NULL,
    peak_memory_bytes DOUBLE PRECISION NOT NULL,
    peak_cores DOUBLE PRECISION NOT NULL,
    PRIMARY KEY (day, namespace, pool, repository, workflow, term)
);
