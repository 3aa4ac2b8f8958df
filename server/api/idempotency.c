#include "server/api/idempotency.h"

#include "core/base/bytes.h"
#include "server/jobs/resolve/fingerprint.h"
#include "server/service.h"

#include <glib.h>

enum { MAX_KEY_BYTES = 255 };

const struct field idempotency_headers[] = {
    {"Idempotency-Key",
     "Makes a retry safe: the same key and body give what they made the first time.", FIELD_TEXT,
     .min = 1, .max = MAX_KEY_BYTES, .optional = true},
    {0},
};

static int append(const char *text, size_t size, void *bytes)
{
    bytes_put(bytes, text, size);
    return 0;
}

bool idempotency_read(struct service *service, const struct request *request, const json_t *body,
                      struct idempotency *idempotency, char id[ID_SIZE], struct error *error)
{
    const char *key = request_header(request, idempotency_headers->name);
    *idempotency = (struct idempotency){.key = key};
    *id = '\0';
    if (!key)
        return true;
    if (!*key || strlen(key) > MAX_KEY_BYTES || !g_utf8_validate(key, -1, NULL))
        return error_set(error, ERROR_INVALID, "invalid_header",
                         "Idempotency-Key must be text of 1 to %d bytes", MAX_KEY_BYTES);
    struct bytes canonical = {0};
    bool dumped =
        json_dump_callback(body, append, &canonical, JSON_SORT_KEYS | JSON_ENCODE_ANY) == 0 &&
        !canonical.failed;
    fingerprint_of(canonical.data, canonical.size, idempotency->fingerprint);
    bytes_clear(&canonical);
    if (!dumped)
        return error_no_memory(error);
    struct db *db = store_read(service->store);
    return store_read_end(db, store_recall_key(db, idempotency, id, error), error);
}
