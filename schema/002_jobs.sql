-- Fitted encoders, which the trials of a sweep share.
CREATE TABLE encoders (
    key INTEGER PRIMARY KEY,
    fingerprint TEXT NOT NULL UNIQUE,
    data BLOB NOT NULL
) STRICT;

-- Also the queue. A job's progress and result here are those of its last checkpoint.
CREATE TABLE jobs (
    key INTEGER PRIMARY KEY AUTOINCREMENT,
    id TEXT NOT NULL UNIQUE,
    name TEXT,
    state TEXT NOT NULL DEFAULT 'queued',
    wanted TEXT, -- the state that a running job has been asked to stop in
    created_ms INTEGER NOT NULL,
    started_ms INTEGER,
    finished_ms INTEGER,

    dataset TEXT NOT NULL,
    validation_dataset TEXT,
    encoder INTEGER NOT NULL REFERENCES encoders (key),
    task INTEGER NOT NULL,
    optimizer TEXT NOT NULL,
    schedule TEXT NOT NULL,

    priority INTEGER NOT NULL,
    sweep TEXT, -- each sweep, and the single jobs together, take turns
    turn INTEGER NOT NULL,
    hold_epoch INTEGER, -- it pauses after this epoch
    run_bytes INTEGER NOT NULL,
    feature_bytes INTEGER NOT NULL,
    features_key TEXT NOT NULL,

    attempt INTEGER NOT NULL DEFAULT 0, -- only the latest may write
    crashes INTEGER NOT NULL DEFAULT 0, -- since it last made progress
    lone_crashes INTEGER NOT NULL DEFAULT 0, -- those in which no other job was running
    kernel TEXT,
    precision TEXT,
    node TEXT, -- where it last ran, if not in the daemon

    status INTEGER NOT NULL DEFAULT 0, -- 0 going, 1 finished, 2 stopped early, 3 diverged
    step INTEGER NOT NULL DEFAULT 0,
    steps INTEGER NOT NULL,
    epoch INTEGER NOT NULL DEFAULT 0,
    epochs INTEGER NOT NULL,
    samples INTEGER NOT NULL DEFAULT 0,
    seconds REAL NOT NULL DEFAULT 0,
    recent_loss REAL,
    best_epoch INTEGER NOT NULL DEFAULT 0, -- whose weights are served; the next three are its own
    loss REAL,
    validation_loss REAL,
    validation_metric REAL,

    warnings TEXT NOT NULL, -- JSON
    diagnosis TEXT NOT NULL DEFAULT '[]', -- JSON
    error_code TEXT,
    error_detail TEXT
) STRICT;

CREATE INDEX jobs_in_line ON jobs (priority DESC, turn) WHERE state = 'queued';
CREATE INDEX jobs_in_turns ON jobs (sweep, priority, turn) WHERE state = 'queued';
CREATE INDEX jobs_by_state ON jobs (state);
CREATE INDEX jobs_by_dataset ON jobs (dataset);
CREATE INDEX jobs_by_encoder ON jobs (encoder);
CREATE INDEX jobs_by_optimizer ON jobs (optimizer);
CREATE INDEX jobs_by_schedule ON jobs (schedule);
CREATE INDEX jobs_by_sweep ON jobs (sweep) WHERE sweep NOT NULL;
-- 9e999 is infinity, which puts jobs without a result last.
CREATE INDEX jobs_by_best ON jobs (coalesce(validation_loss, loss, 9e999));
CREATE INDEX jobs_by_metric ON jobs (coalesce(-validation_metric, 9e999));

CREATE TRIGGER drop_unused_encoder AFTER DELETE ON jobs BEGIN
    DELETE FROM encoders
    WHERE key = old.encoder AND NOT EXISTS (SELECT 1 FROM jobs WHERE encoder = old.encoder);
END;

-- Apart from `jobs`, whose rows are rewritten at every checkpoint.
CREATE TABLE job_specs (
    job INTEGER PRIMARY KEY REFERENCES jobs (key) ON DELETE CASCADE,
    spec TEXT NOT NULL -- JSON, resolved
) STRICT;

CREATE TABLE job_tags (
    job INTEGER NOT NULL REFERENCES jobs (key) ON DELETE CASCADE,
    name TEXT NOT NULL,
    value TEXT NOT NULL,
    PRIMARY KEY (job, name)
) STRICT, WITHOUT ROWID;

CREATE INDEX job_tags_by_name ON job_tags (name, value);

-- Kind 0 is the starting weights, 1 the last checkpoint, and 2 the model of a job that succeeded.
CREATE TABLE job_blobs (
    job INTEGER NOT NULL REFERENCES jobs (key) ON DELETE CASCADE,
    kind INTEGER NOT NULL,
    part INTEGER NOT NULL,
    data BLOB NOT NULL,
    UNIQUE (job, kind, part)
) STRICT;

-- A key lasts as long as what its request made.
CREATE TABLE idempotency_keys (
    name TEXT PRIMARY KEY,
    fingerprint TEXT NOT NULL, -- of the request
    resource TEXT NOT NULL UNIQUE
) STRICT, WITHOUT ROWID;

CREATE TRIGGER drop_job_idempotency_key AFTER DELETE ON jobs BEGIN
    DELETE FROM idempotency_keys WHERE resource = old.id;
END;

CREATE VIEW job_overview AS
SELECT id, name, state, dataset, sweep, optimizer, schedule,
       json_extract(spec, '$.optimizer.learning_rate') AS learning_rate,
       strftime('%Y-%m-%dT%H:%M:%fZ', created_ms / 1000.0, 'unixepoch') AS created_at,
       step, epoch, seconds, nullif(best_epoch, 0) AS best_epoch, loss, validation_loss,
       validation_metric, error_code, spec
FROM jobs JOIN job_specs ON job = key;
