#include "server/api/events.h"

#include "server/api/job_json.h"
#include "server/api/points.h"
#include "server/http/reply.h"
#include "server/http/request.h"
#include "server/jobs/queue/queue.h"
#include "server/json/emit.h"
#include "server/json/read.h"
#include "server/service.h"

#include <stdlib.h>
#include <string.h>

enum { INTERVAL_MS = 500, EVENT_POINTS = 10 };

const struct field events_headers[] = {
    {.name = "Last-Event-ID",
     .help = "The id of the last event received. The stream goes on from there.",
     .type = FIELD_INTEGER,
     .max = INFINITY,
     .optional = true},
    {0},
};

struct follower {
    struct service *service;
    char job_id[ID_SIZE];
    int64_t step;  /* that its points have reached */
    int64_t state; /* that it was last told, or UNSET */
};

static bool emit_new_points(struct follower *follower, const struct job *job, struct bytes *out,
                            struct error *error)
{
    struct curve_options options = {.by = SERIES_STEPS,
                                    .after = follower->step,
                                    .until = UNSET,
                                    .limit = UNSET,
                                    .max_points = EVENT_POINTS,
                                    .smoothing = NAN,
                                    .x = UNSET};
    struct points_writer writer = {.out = out, .format = POINTS_JSON, .job = job};
    struct db *db = store_read(follower->service->store);
    struct curve_reader curve = curve_open(db, job->key, &options);
    emit_array(out, "points");
    bool ok = points_write(&writer, &curve, db, EVENT_POINTS, error);
    emit_array_end(out);
    if (curve.end > follower->step)
        follower->step = curve.end;
    return store_read_end(db, ok, error);
}

static bool append_event(struct follower *follower, const struct job *job, const char *name,
                         struct bytes *piece, struct error *error)
{
    struct bytes data = {0};
    emit_object(&data, NULL);
    emit_text(&data, "id", job->id);
    emit_text(&data, "state", job_state_names[job->state]);
    emit_job_progress(&data, job);
    bool ok = emit_new_points(follower, job, &data, error);
    emit_object_end(&data);
    ok = ok && (!data.failed || error_no_memory(error));
    if (ok)
        event_append(piece, name, follower->step, data.data, data.size);
    free(data.data);
    return ok;
}

static bool next_events(void *state, struct bytes *piece, bool *ended, struct error *error)
{
    struct follower *follower = state;
    struct job job = {0};
    if (!queue_get_job(follower->service->queue, follower->job_id, &job, error)) {
        *ended = error->kind == ERROR_NOT_FOUND;
        return *ended;
    }
    bool has_news = job.state != follower->state || job.progress.run.step > follower->step;
    follower->state = job.state;
    *ended = job_has_ended(job.state);
    bool ok = (!has_news || append_event(follower, &job, "progress", piece, error)) &&
              (!*ended || append_event(follower, &job, "end", piece, error));
    job_clear(&job);
    return ok;
}

bool events_handle(struct service *service, struct request *request, struct error *error)
{
    struct follower start = {.service = service, .state = UNSET};
    const char *last_id = request_header(request, events_headers->name);
    if (last_id && *last_id &&
        !field_read_text(events_headers, &start.step, last_id, events_headers->name, error))
        return false;
    struct job job = {0};
    if (!queue_get_job(service->queue, request_id(request), &job, error))
        return false;
    memcpy(start.job_id, job.id, ID_SIZE);
    job_clear(&job);

    struct follower *follower = malloc(sizeof *follower);
    if (!follower)
        return error_no_memory(error);
    *follower = start;
    return reply_events(request, follower->job_id, INTERVAL_MS,
                        (struct stream){next_events, free, follower});
}
