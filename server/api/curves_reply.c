#include "server/api/curves_reply.h"

#include "server/http/reply.h"
#include "server/jobs/queue/queue.h"
#include "server/json/emit.h"
#include "server/service.h"

#include <stdlib.h>

/* Up to the first, a reply is made whole and so gets an ETag. */
enum { MAX_WHOLE_POINTS = 100000, PIECE_POINTS = 8192 };

const char *const axis_names[] = {"step", "epoch", "samples", "seconds", NULL};

const struct schema history_schema = {
    "History",
    MEMBERS({"points", MEMBER_OBJECT, .schema = &point_schema, .lists = 1},
            {"next_after", MEMBER_INTEGER, .nullable = true,
             .help = "The `after` of the next page; null when the range holds no more."})};

static const struct schema curve_schema = {
    "Curve",
    MEMBERS({"job", MEMBER_TEXT, .help = "The job's id."}, {"name", MEMBER_TEXT, .nullable = true},
            {"state", MEMBER_TEXT, .choices = job_state_names},
            {"points", MEMBER_OBJECT, .schema = &point_schema, .lists = 1})};

const struct schema curves_schema = {"Curves",
                                     MEMBERS({"x", MEMBER_TEXT, .choices = axis_names},
                                             {"curves", MEMBER_OBJECT, .schema = &curve_schema,
                                              .lists = 1, .help = "In the order of the request."})};

struct answer {
    struct store *store;
    struct curve_options options;
    enum points_format format;
    unsigned tasks;
    size_t count, current;
    bool in_curve; /* the current one's start is written */
    struct part {
        struct job job;
        struct curve_reader curve;
    } parts[];
};

static void answer_free(void *state)
{
    struct answer *answer = state;
    for (size_t i = 0; i < answer->count; i++)
        job_clear(&answer->parts[i].job);
    free(answer);
}

/* Jobs are read before their points, so one that shows as ended has all of them. */
static bool open_curves(struct answer *answer, struct job_queue *queue, const char *const *job_ids,
                        int64_t *points, struct error *error)
{
    for (size_t i = 0; i < answer->count; i++) {
        if (!queue_get_job(queue, job_ids[i], &answer->parts[i].job, error))
            return false;
        answer->tasks |= 1U << answer->parts[i].job.task;
    }
    struct db *db = store_read(answer->store);
    for (struct part *part = answer->parts; part < answer->parts + answer->count; part++) {
        part->curve = curve_open(db, part->job.key, &answer->options);
        *points += curve_points_left(&part->curve);
    }
    return store_read_end(db, true, error);
}

static void begin_json(const struct answer *answer, const struct job *job, struct bytes *out)
{
    emit_object(out, NULL);
    if (answer->options.x != UNSET) {
        if (answer->current == 0) {
            emit_text(out, "x", axis_names[answer->options.x]);
            emit_array(out, "curves");
            emit_object(out, NULL);
        }
        emit_text(out, "job", job->id);
        emit_text(out, "name", job->name);
        emit_text(out, "state", job_state_names[job->state]);
    }
    emit_array(out, "points");
}

static void end_json(const struct answer *answer, const struct curve_reader *curve,
                     struct bytes *out)
{
    emit_array_end(out);
    if (answer->options.x == UNSET) {
        emit_integer(out, "next_after", curve->has_more ? curve->end : UNSET);
    } else if (answer->current + 1 == answer->count) {
        emit_object_end(out);
        emit_array_end(out);
    }
    emit_object_end(out);
}

/* Writes up to PIECE_POINTS of the current curve, with whatever goes before and after them. */
static bool write_piece(struct answer *answer, struct db *db, struct bytes *out,
                        struct error *error)
{
    struct part *part = &answer->parts[answer->current];
    bool json = answer->format == POINTS_JSON;
    struct points_writer writer = {.out = out,
                                   .format = answer->format,
                                   .tasks = json ? 1U << part->job.task : answer->tasks,
                                   .job = &part->job};
    if (!answer->in_curve && json)
        begin_json(answer, &part->job, out);
    else if (!answer->in_curve && answer->current == 0)
        points_write_header(&writer, &answer->options);
    if (!points_write(&writer, &part->curve, db, PIECE_POINTS, error))
        return false;
    answer->in_curve = curve_points_left(&part->curve) > 0;
    if (!answer->in_curve && json)
        end_json(answer, &part->curve, out);
    answer->current += !answer->in_curve;
    return true;
}

static bool stream_next(void *state, struct bytes *piece, bool *ended, struct error *error)
{
    struct answer *answer = state;
    struct db *db = store_read(answer->store);
    bool ok = store_read_end(db, write_piece(answer, db, piece, error), error);
    *ended = answer->current == answer->count;
    /* The next piece starts in an empty buffer, which does not know that a comma is due. */
    if (!*ended && answer->format == POINTS_JSON)
        bytes_put(piece, ",", 1);
    return ok;
}

static bool reply_whole(struct answer *answer, struct request *request, const char *type,
                        struct error *error)
{
    struct bytes out = {0};
    struct db *db = store_read(answer->store);
    bool ok = true;
    while (ok && answer->current < answer->count)
        ok = write_piece(answer, db, &out, error);
    ok = store_read_end(db, ok, error) && reply_bytes(request, type, &out, error);
    free(out.data);
    return ok;
}

bool curves_reply(struct service *service, struct request *request, const char *const *job_ids,
                  size_t job_count, const struct curve_options *options, enum points_format format,
                  struct error *error)
{
    struct answer *answer = calloc(1, sizeof *answer + job_count * sizeof *answer->parts);
    if (!answer)
        return error_no_memory(error);
    *answer = (struct answer){service->store, *options, format, .count = job_count};

    int64_t points = 0;
    const char *type = format == POINTS_CSV ? MEDIA_CSV : MEDIA_JSON;
    bool ok = open_curves(answer, service->queue, job_ids, &points, error);
    if (ok && format == POINTS_CSV)
        reply_filename(request, "%s.csv", job_count == 1 ? job_ids[0] : "curves");
    if (ok && points > MAX_WHOLE_POINTS)
        return reply_stream(request, type, (struct stream){stream_next, answer_free, answer});
    ok = ok && reply_whole(answer, request, type, error);
    answer_free(answer);
    return ok;
}
