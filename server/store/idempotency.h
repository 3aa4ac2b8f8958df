/* Idempotency keys: a request that is sent again gives what it made the first time. */
#pragma once

#include "server/store/stamp.h"
#include "server/store/store.h"

struct idempotency {
    const char *key; /* NULL if the request has none */
    char fingerprint[FINGERPRINT_SIZE];
};

/* Gives the id of what the key made, or "". Fails if the key came with another request. */
bool store_recall_key(struct db *db, const struct idempotency *request, char id[ID_SIZE],
                      struct error *error);
bool store_remember_key(struct db *db, const struct idempotency *request, const char *id);
