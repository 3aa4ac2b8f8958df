-- What a job would serve now. It commits with each checkpoint and with success, and needs neither
-- the checkpoint nor the job's row of `encoders`. Kind 2 of `job_blobs` is no longer written.
CREATE TABLE models (
    key INTEGER PRIMARY KEY,
    job INTEGER UNIQUE REFERENCES jobs (key) ON DELETE CASCADE,
    dataset TEXT NOT NULL REFERENCES datasets (id), -- whose description says how to read new rows
    summary TEXT -- its members and recipes, as JSON; NULL if 0.1.0 trained it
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

-- The figure that `rank_by` stands for. It is NULL in a sweep of 0.1.0, which goes on ranking by
-- the best epochs, in `sweep_trials.loss` and `metric`.
ALTER TABLE sweeps ADD COLUMN figure TEXT;

-- Of the trial's served model: the loss, the accuracy or R², and the sweep's row of `figures`.
ALTER TABLE sweep_trials ADD COLUMN served_loss REAL;
ALTER TABLE sweep_trials ADD COLUMN served_metric REAL;
ALTER TABLE sweep_trials ADD COLUMN value REAL;
ALTER TABLE sweep_trials ADD COLUMN low REAL;
ALTER TABLE sweep_trials ADD COLUMN high REAL;
ALTER TABLE sweep_trials ADD COLUMN baseline REAL;
ALTER TABLE sweep_trials ADD COLUMN jackknife BLOB;

-- A trial without validation has only its training loss.
CREATE TRIGGER trial_is_scored AFTER UPDATE OF outcome ON sweep_trials
WHEN new.outcome != 'pending' BEGIN
    UPDATE sweep_trials SET
        (served_loss, served_metric, value, low, high, baseline, jackknife) = (
            SELECT iif(ranked.job IS NULL, jobs.loss, loss.value), metric.value,
                   iif(ranked.job IS NULL, jobs.loss, ranked.value),
                   ranked.low, ranked.high, ranked.baseline, ranked.jackknife
            FROM jobs
            LEFT JOIN figures AS ranked ON ranked.job = jobs.key
                AND ranked.name = (SELECT figure FROM sweeps WHERE key = new.sweep)
            LEFT JOIN figures AS loss ON loss.job = jobs.key AND loss.name = 'loss'
            LEFT JOIN figures AS metric ON metric.job = jobs.key
                AND metric.name IN ('accuracy', 'r2')
            WHERE jobs.key = new.job AND new.outcome IN ('held', 'finished')
                AND (ranked.job NOT NULL OR coalesce(validation_loss, validation_metric) IS NULL))
    WHERE sweep = new.sweep AND point = new.point AND position = new.position;
END;
