-- Jobs that were handed to a scheduler together, for one worker to run in turn.
CREATE TABLE bundles (
    key INTEGER PRIMARY KEY AUTOINCREMENT,
    ticket TEXT NOT NULL UNIQUE, -- the hash of what lets a worker claim these jobs
    handle TEXT, -- the scheduler's id; NULL while it is being handed over
    restart INTEGER NOT NULL DEFAULT 0, -- of the latest worker; earlier ones are stale
    progressed INTEGER NOT NULL DEFAULT 0, -- a checkpoint or a result has come from it
    between_jobs INTEGER NOT NULL DEFAULT 0, -- its worker has ended one, and is about to claim
    withdrawn INTEGER NOT NULL DEFAULT 0 -- the scheduler has been told to stop it
) STRICT;

CREATE TABLE bundle_jobs (
    job INTEGER PRIMARY KEY REFERENCES jobs (key) ON DELETE CASCADE,
    bundle INTEGER NOT NULL REFERENCES bundles (key) ON DELETE CASCADE,
    credential TEXT UNIQUE, -- the hash of the latest attempt's
    progress BLOB -- ahead of the checkpoint; only ever shown
) STRICT;

CREATE INDEX bundle_jobs_by_bundle ON bundle_jobs (bundle);

CREATE TRIGGER leave_bundle AFTER UPDATE OF state ON jobs
WHEN new.state NOT IN ('queued', 'running') BEGIN
    DELETE FROM bundle_jobs WHERE job = new.key;
END;
