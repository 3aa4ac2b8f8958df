/* What workers on other machines call. They hold a bundle's ticket or an attempt's credential, and
 * never the daemon's token. */
#include "server/api/routes.h"
#include "server/executors/remote/wire.h"
#include "server/jobs/attempt/plan.h"
#include "server/jobs/queue/queue.h"
#include "server/store/bundles.h"

/* Many workers share the one writer, and Slurm takes a minute to replace a node in any case. */
enum { REMOTE_CHECKPOINT_SPACING = 10 };

static void hash_bearer(const struct request *request, char hash[SECRET_SIZE])
{
    const char *bearer = request_bearer(request);
    secret_hash(bearer ? bearer : "", hash);
}

static bool refuse_stale(struct error *error)
{
    return error_set(error, ERROR_CONFLICT, "stale_attempt",
                     "this token is not that of any work under way");
}

static bool holds_ticket(struct service *service, const struct request *request)
{
    char ticket[SECRET_SIZE];
    hash_bearer(request, ticket);
    struct db *db = store_read(service->store);
    return store_read_end(db, store_knows_ticket(db, ticket), &(struct error){});
}

static bool find_attempt(struct db *db, const struct request *request, struct claim *claim,
                         struct error *error)
{
    char credential[SECRET_SIZE];
    hash_bearer(request, credential);
    return store_find_attempt(db, credential, claim) || refuse_stale(error);
}

static bool holds_credential(struct service *service, const struct request *request)
{
    struct error ignored;
    struct db *db = store_read(service->store);
    return store_read_end(db, find_attempt(db, request, &(struct claim){}, &ignored), &ignored);
}

struct claim_query {
    char *version, *node;
    int64_t restart;
};

static const struct field claim_fields[] = {
    {"version", "The worker's, which must be the daemon's.", FIELD_TEXT,
     offsetof(struct claim_query, version), .max = 64, .required = true},
    {"node", "The name that the job shows.", FIELD_TEXT, offsetof(struct claim_query, node),
     .max = 255, .required = true},
    {"restart", "How often the scheduler has started the bundle again.", FIELD_INTEGER,
     offsetof(struct claim_query, restart), .max = 1e9},
    {},
};

struct work_claim {
    struct bundle_worker worker;
    struct claim claim;
};

static bool write_claim(struct db *db, void *context, struct error *error)
{
    struct work_claim *claiming = context;
    return store_claim_from_bundle(db, &claiming->worker, &claiming->claim, error);
}

static bool put_assignment(struct job_queue *queue, const struct claim *claim,
                           const char *credential, struct bytes *out, struct error *error)
{
    struct assignment assignment = {};
    bool ok = queue_read_assignment(queue, claim, &assignment, error);
    assignment.checkpoint_seconds *= REMOTE_CHECKPOINT_SPACING;
    if (ok)
        wire_put_assignment(out, &assignment, credential);
    assignment_clear(&assignment);
    return ok;
}

static bool claim_work(struct service *service, struct request *request, struct error *error)
{
    const struct claim_query *query = request->query;
    if (!g_str_equal(query->version, DESCENT_VERSION))
        return error_set(error, ERROR_INVALID, "wrong_version",
                         "the worker is version %s, and the daemon " DESCENT_VERSION,
                         query->version);
    char credential[SECRET_SIZE], credential_hash[SECRET_SIZE], ticket_hash[SECRET_SIZE];
    if (!secret_draw(credential, error))
        return false;
    hash_bearer(request, ticket_hash);
    secret_hash(credential, credential_hash);
    struct work_claim claiming = {
        .worker = {ticket_hash, credential_hash, query->node, query->restart}};
    struct bytes out = {};
    if (!store_write(service->store, write_claim, &claiming, error) ||
        (claiming.claim.job &&
         !put_assignment(service->queue, &claiming.claim, credential, &out, error)))
        return false;
    if (claiming.claim.job)
        queue_announce(service->queue, &claiming.claim);
    else
        queue_wake(service->queue); /* there is room for another bundle */
    return reply_bytes(request, MEDIA_BINARY, &out, error);
}

struct download {
    struct store *store;
    int64_t job, dataset;
    char digest[DIGEST_SIZE];
    struct part_place place;
};

static bool next_part(void *state, struct bytes *piece, bool *ended, struct error *error)
{
    struct download *download = state;
    struct db *db = store_read(download->store);
    struct cursor part;
    *ended = !store_next_part(db, download->dataset, &download->place, &part);
    if (!*ended)
        wire_put_part(piece, download->place, part);
    /* A data set that is deleted meanwhile must not be cached as if it were whole. */
    return store_read_end(
        db, store_job_dataset(db, download->job, download->digest) || refuse_stale(error), error);
}

static bool get_work_dataset(struct service *service, struct request *request, struct error *error)
{
    struct claim claim = {};
    struct download download = {.store = service->store, .place = {.kind = -1}};
    struct db *db = store_read(service->store);
    bool ok =
        find_attempt(db, request, &claim, error) &&
        ((download.dataset = store_job_dataset(db, claim.job, request->id)) ||
         error_set(error, ERROR_NOT_FOUND, "dataset_not_found", "the job has no such data set"));
    download.job = claim.job;
    g_strlcpy(download.digest, request->id, sizeof download.digest);
    return store_read_end(db, ok, error) &&
           reply_stream(request, MEDIA_BINARY,
                        (struct stream){next_part, g_free, g_memdup2(&download, sizeof download)});
}

struct delivery {
    const struct request *request;
    struct report report;
    struct claim claim;
    bool stop;
};

static bool write_report(struct db *db, void *context, struct error *error)
{
    struct delivery *delivery = context;
    return find_attempt(db, delivery->request, &delivery->claim, error) &&
           store_remote_report(db, &delivery->claim, &delivery->report, &delivery->stop, error);
}

/* Ahead of the write, which every other would wait for. */
static bool check_model(struct store *store, const struct request *request,
                        const struct report *report, struct error *error)
{
    struct claim claim;
    struct assignment definition = {};
    struct db *db = store_read(store);
    bool ok = find_attempt(db, request, &claim, error) &&
              store_get_definition(db, claim.id, &definition, error);
    ok = store_read_end(db, ok, error) && job_check_model(&definition, report, error);
    assignment_clear(&definition);
    return ok;
}

static bool take_report(struct service *service, struct request *request, struct error *error)
{
    const struct body *body = &request->body;
    struct delivery delivery = {.request = request};
    const struct report *report = &delivery.report;
    bool ok = wire_get_report((struct cursor){(const unsigned char *)body->data, body->size, false},
                              &delivery.report, error) &&
              (!report->model.left || check_model(service->store, request, report, error)) &&
              (report_is_durable(report) ? store_write : store_write_unsynced)(
                  service->store, write_report, &delivery, error);
    if (ok && report->next != JOB_RUNNING)
        queue_announce(service->queue, &delivery.claim);
    report_clear(&delivery.report);
    if (!ok)
        return false;
    struct bytes out = {};
    emit_object(&out, nullptr);
    emit_flag(&out, "stop", delivery.stop);
    emit_object_end(&out);
    return reply_json(request, &out, error);
}

static const struct schema receipt_schema = {
    "ReportReceipt", MEMBERS({"stop", MEMBER_FLAG, .help = "The job is to checkpoint and stop."})};

#define INTERNAL                                                                                   \
    "For descentd's own workers, with their own tokens. It may change with any release."

const struct route work_routes[] = {
    {"POST", "/v1/work/claim", "claim_work", "Claim a bundle's next job", INTERNAL,
     .admits = holds_ticket, .execution = EXECUTION_BLOCKING,
     QUERY(claim_fields, struct claim_query), .reply_types = MEDIA_TYPES(MEDIA_BINARY),
     .handle = claim_work},
    {"GET", "/v1/work/datasets/{id}", "get_work_dataset", "Fetch a claimed job's data set",
     INTERNAL, .admits = holds_credential, .execution = EXECUTION_BLOCKING,
     .reply_types = MEDIA_TYPES(MEDIA_BINARY), .handle = get_work_dataset},
    {"POST", "/v1/work/report", "take_report", "Report on a claimed job", INTERNAL,
     .admits = holds_credential, .execution = EXECUTION_BLOCKING, .body_kind = BODY_LARGE,
     .body_types = MEDIA_TYPES(MEDIA_BINARY), .reply = &receipt_schema, .handle = take_report},
    {},
};
