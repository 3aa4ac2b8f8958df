-- What a job would serve now. It commits with each checkpoint and with success, and needs neither
-- the checkpoint nor the job's row of `encoders`. Kind 2 of `job_blobs` is no longer written.
CREATE TABLE models (
    key INTEGER PRIMARY KEY,
    job INTEGER UNIQUE REFERENCES jobs (key) ON DELETE CASCADE,
    dataset TEXT NOT NULL REFERENCES datasets (id) -- whose description says how to read new rows
) STRICT;

CREATE INDEX models_by_dataset ON models (dataset);

-- In order, the parts are one archive of the encoder and the network (core/model/model.h).
CREATE TABLE model_parts (
    model INTEGER NOT NULL REFERENCES models (key) ON DELETE CASCADE,
    part INTEGER NOT NULL,
    data BLOB NOT NULL,
    UNIQUE (model, part)
) STRICT;

-- Workers of an earlier version can't report to this one. Without their bundles they are turned
-- away, and their jobs are handed out again. From here on, `bundle_jobs.progress` is an archive.
DELETE FROM bundle_jobs;
DELETE FROM bundles;

-- A job that has ended never trains again, and one that failed has nothing to serve.
CREATE TRIGGER drop_ended_job_blobs AFTER UPDATE OF state ON jobs
WHEN new.state IN ('succeeded', 'failed', 'cancelled') BEGIN
    DELETE FROM job_blobs WHERE job = new.key;
    DELETE FROM models WHERE job = new.key AND new.state = 'failed';
END;

-- The scores of a job's model on its validation rows. They come and go with the model.
CREATE TABLE scores (
    job INTEGER PRIMARY KEY REFERENCES models (job) ON DELETE CASCADE,
    -- All are JSON. Lists of jobs read only the first three, so those lie first.
    warnings TEXT NOT NULL,
    summary TEXT NOT NULL, -- `metrics` without its lists
    known_group_summary TEXT,
    metrics TEXT NOT NULL,
    known_group_metrics TEXT,
    importance TEXT -- of the columns, if the run measured it
) STRICT;

-- Each scalar figure of `metrics` again, for ranking and comparing jobs.
CREATE TABLE figures (
    job INTEGER NOT NULL REFERENCES scores (job) ON DELETE CASCADE,
    name TEXT NOT NULL,
    value REAL,
    low REAL,
    high REAL,
    baseline REAL,
    jackknife BLOB NOT NULL, -- an archive: the figure without each bucket of rows
    PRIMARY KEY (job, name)
) STRICT, WITHOUT ROWID;

-- In order, the parts are one archive (server/models/validation_rows.h).
CREATE TABLE validation_parts (
    job INTEGER NOT NULL REFERENCES scores (job) ON DELETE CASCADE,
    part INTEGER NOT NULL,
    data BLOB NOT NULL,
    UNIQUE (job, part)
) STRICT;
