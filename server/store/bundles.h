/* Jobs that run on other machines. Secrets are stored, and given here, as their hashes. */
#pragma once

#include "server/store/queue.h"

enum { HANDLE_SIZE = 64 };

struct bundle {
    int64_t key;
    char handle[HANDLE_SIZE];
    bool of_sweep;
    bool needed; /* a job of it is still meant to run, or its worker is about to claim */
    bool progressed, withdrawn;
};

/* Bundles the first job in line that has no bundle, with its sweep's next trials up to `size` in
 * all. Leaves the key 0 if there is no such job. */
bool store_make_bundle(struct db *db, const char *ticket, int64_t size, struct bundle *bundle);
/* Stores its handle, and whether it is withdrawn. */
bool store_update_bundle(struct db *db, const struct bundle *bundle);
/* Appends a struct bundle for each. */
bool store_list_bundles(struct db *db, struct bytes *bundles);
bool store_has_unbundled_job(struct db *db);

/* Its jobs go back to the queue. With a `failure`, the job that it was running fails instead; or
 * all of them do, if it never got anywhere. Appends a struct claim for each job. */
bool store_dissolve_bundle(struct db *db, int64_t key, const struct error *failure,
                           struct bytes *jobs, struct error *error);
/* The same for every bundle, with no failure. */
bool store_dissolve_all_bundles(struct db *db, struct error *error);

/* A worker that asks for a job. */
struct bundle_worker {
    const char *ticket, *credential, *node;
    int64_t restart;
};

bool store_knows_ticket(struct db *db, const char *ticket);
/* Starts an attempt at the bundle's next job, taking back any that an earlier claim got. If none is
 * left, this ends the bundle and leaves the claim's job 0. */
bool store_claim_from_bundle(struct db *db, const struct bundle_worker *worker, struct claim *claim,
                             struct error *error);

/* False unless the credential is that of a job's running attempt. */
bool store_find_attempt(struct db *db, const char *credential, struct claim *claim);
/* store_report for such an attempt. `stop` says whether a user wants it to. */
bool store_remote_report(struct db *db, const struct claim *claim, const struct report *report,
                         bool *stop, struct error *error);

/* The key of the job's data set with that digest, or 0. */
int64_t store_job_dataset(struct db *db, int64_t job, const char *digest);
