/* A job's history, several jobs' curves, and following a job as it runs. */
#include "server/api/jobs.h"
#include "server/api/routes.h"
#include "server/jobs/queue/queue.h"
#include "server/json/csv_cell.h"
#include "server/json/read.h"
#include "server/store/history.h"

#include <stdlib.h>
#include <string.h>

enum points_format { POINTS_JSON, POINTS_CSV };

/* Points. One table of columns serves JSON, CSV and the schema. */

enum point_column {
    COLUMN_X,
    COLUMN_STEP,
    COLUMN_EPOCH,
    COLUMN_LOSS,
    COLUMN_LEARNING_RATE,
    COLUMN_GRAD_NORM,
    COLUMN_LOSS_MIN,
    COLUMN_LOSS_MAX,
    COLUMN_SMOOTHED,
    COLUMN_VALIDATION_LOSS,
    COLUMN_ACCURACY,
    COLUMN_R2,
    COLUMN_COUNT,
};

static const struct member columns[COLUMN_COUNT + 1] = {
    [COLUMN_X] = {"x", MEMBER_NUMBER, .optional = true, .help = "The place on the chosen axis."},
    [COLUMN_STEP] = {"step", MEMBER_INTEGER, .help = "The last step that the point covers."},
    [COLUMN_EPOCH] = {"epoch", MEMBER_INTEGER, .help = "That step's epoch."},
    [COLUMN_LOSS] = {"loss", MEMBER_NUMBER, .help = "The mean training loss, without penalties."},
    [COLUMN_LEARNING_RATE] = {"learning_rate", MEMBER_NUMBER, .help = "Of the last step."},
    [COLUMN_GRAD_NORM] = {"grad_norm", MEMBER_NUMBER, .help = "The mean, before clipping."},
    [COLUMN_LOSS_MIN] = {"loss_min", MEMBER_NUMBER, .optional = true, .help = "Of a bucket."},
    [COLUMN_LOSS_MAX] = {"loss_max", MEMBER_NUMBER, .optional = true, .help = "Of a bucket."},
    [COLUMN_SMOOTHED] = {"smoothed", MEMBER_NUMBER, .optional = true,
                         .help = "The weighted average of the losses so far, if asked for."},
    [COLUMN_VALIDATION_LOSS] = {"validation_loss", MEMBER_NUMBER, .optional = true,
                                .help = "By epoch. Null without a validation set."},
    [COLUMN_ACCURACY] = {"validation_accuracy", MEMBER_NUMBER, .optional = true,
                         .help = "By epoch, for classification."},
    [COLUMN_R2] = {"validation_r2", MEMBER_NUMBER, .optional = true,
                   .help = "By epoch, for regression."},
};

static const struct schema point_schema = {"Point", .members = columns};

/* Figures that are stored as float32 are shown with a float's digits. A whole number has no
 * fraction in either form. */
enum number_form { FORM_ABSENT, FORM_FLOAT, FORM_DOUBLE };

struct point_writer {
    struct bytes *out;
    const struct job *job; /* whose points they are */
    enum points_format format;
    enum number_form forms[COLUMN_COUNT];
};

/* Bit t of `tasks` is set if the metric of task t gets a column. */
static struct point_writer point_writer_of(struct bytes *out, const struct job *job,
                                           enum points_format format,
                                           const struct curve_options *options, unsigned tasks)
{
    bool epochs = options->by == SERIES_EPOCHS, buckets = options->max_points != UNSET;
    enum number_form figure = epochs && !buckets ? FORM_DOUBLE : FORM_FLOAT;
    unsigned metrics = epochs ? tasks : 0;
    return (struct point_writer){
        out,
        job,
        format,
        {
            [COLUMN_X] = options->x != UNSET ? FORM_DOUBLE : FORM_ABSENT,
            [COLUMN_STEP] = FORM_DOUBLE,
            [COLUMN_EPOCH] = FORM_DOUBLE,
            [COLUMN_LOSS] = figure,
            [COLUMN_LEARNING_RATE] = figure,
            [COLUMN_GRAD_NORM] = figure,
            [COLUMN_LOSS_MIN] = buckets ? FORM_FLOAT : FORM_ABSENT,
            [COLUMN_LOSS_MAX] = buckets ? FORM_FLOAT : FORM_ABSENT,
            [COLUMN_SMOOTHED] = !isnan(options->smoothing) ? FORM_FLOAT : FORM_ABSENT,
            [COLUMN_VALIDATION_LOSS] = epochs ? FORM_DOUBLE : FORM_ABSENT,
            [COLUMN_ACCURACY] = metrics & 1U << TASK_CLASSIFICATION ? FORM_DOUBLE : FORM_ABSENT,
            [COLUMN_R2] = metrics & 1U << TASK_REGRESSION ? FORM_DOUBLE : FORM_ABSENT,
        }};
}

static void write_json(const struct point_writer *writer, const double values[COLUMN_COUNT])
{
    struct bytes *out = writer->out;
    emit_object(out, nullptr);
    for (size_t i = 0; i < COLUMN_COUNT; i++) {
        if (writer->forms[i] == FORM_FLOAT)
            emit_float(out, columns[i].name, (float)values[i]);
        else if (writer->forms[i] == FORM_DOUBLE)
            emit_number(out, columns[i].name, values[i]);
    }
    emit_object_end(out);
}

static void write_csv(const struct point_writer *writer, const double values[COLUMN_COUNT])
{
    struct bytes *out = writer->out;
    if (writer->forms[COLUMN_X]) {
        const struct job *job = writer->job;
        csv_cell_text(out, job->id);
        csv_cell_text(out, job->name ? job->name : "");
    }
    for (size_t i = 0; i < COLUMN_COUNT; i++) {
        if (writer->forms[i] == FORM_FLOAT)
            csv_cell_float(out, (float)values[i]);
        else if (writer->forms[i] == FORM_DOUBLE)
            csv_cell_number(out, values[i]);
    }
    csv_row_end(out);
}

/* With an `x`, rows start with the job's id and name. */
static void write_csv_header(const struct point_writer *writer)
{
    if (writer->forms[COLUMN_X]) {
        csv_cell_text(writer->out, "job");
        csv_cell_text(writer->out, "name");
    }
    for (size_t i = 0; i < COLUMN_COUNT; i++)
        if (writer->forms[i])
            csv_cell_text(writer->out, columns[i].name);
    csv_row_end(writer->out);
}

static void write_point(void *context, const struct point *point)
{
    const struct point_writer *writer = context;
    bool classifies = writer->job->task == TASK_CLASSIFICATION;
    const double values[COLUMN_COUNT] = {
        [COLUMN_X] = point->x,
        [COLUMN_STEP] = (double)point->step,
        [COLUMN_EPOCH] = (double)point->epoch,
        [COLUMN_LOSS] = point->loss,
        [COLUMN_LEARNING_RATE] = point->learning_rate,
        [COLUMN_GRAD_NORM] = point->grad_norm,
        [COLUMN_LOSS_MIN] = point->loss_min,
        [COLUMN_LOSS_MAX] = point->loss_max,
        [COLUMN_SMOOTHED] = point->smoothed,
        [COLUMN_VALIDATION_LOSS] = point->validation_loss,
        [COLUMN_ACCURACY] = classifies ? point->validation_metric : NAN,
        [COLUMN_R2] = classifies ? NAN : point->validation_metric,
    };
    (writer->format == POINTS_CSV ? write_csv : write_json)(writer, values);
}

/* A reply of one history or several curves. A long one is streamed. */

/* Up to the first, a reply is made whole and so gets an ETag. */
enum { MAX_WHOLE_POINTS = 100000, PIECE_POINTS = 8192 };

static const char *const axis_names[] = {"step", "epoch", "samples", "seconds", nullptr};

static const struct schema history_schema = {
    "History",
    MEMBERS({"points", MEMBER_OBJECT, .schema = &point_schema, .lists = 1},
            {"next_after", MEMBER_INTEGER, .nullable = true,
             .help = "The `after` of the next page; null when the range holds no more."})};

static const struct schema curve_schema = {
    "Curve",
    MEMBERS({"job", MEMBER_TEXT, .help = "The job's id."}, {"name", MEMBER_TEXT, .nullable = true},
            {"state", MEMBER_TEXT, .choices = job_state_names},
            {"points", MEMBER_OBJECT, .schema = &point_schema, .lists = 1})};

static const struct schema curves_schema = {
    "Curves", MEMBERS({"x", MEMBER_TEXT, .choices = axis_names},
                      {"curves", MEMBER_OBJECT, .schema = &curve_schema, .lists = 1,
                       .help = "In the order of the request."})};

struct history_query {
    struct curve_options options;
    int64_t format;
    struct texts jobs;
};

struct curves_reply {
    struct store *store;
    struct curve_options options;
    enum points_format format;
    unsigned tasks;
    size_t count, current;
    bool in_curve; /* the current one's start is written */
    struct job_curve {
        struct job job;
        struct curve_reader curve;
    } parts[];
};

static void curves_reply_free(void *state)
{
    struct curves_reply *reply = state;
    for (size_t i = 0; i < reply->count; i++)
        job_clear(&reply->parts[i].job);
    free(reply);
}

/* Jobs are read before their points, so one that shows as ended has all of them. */
static bool open_curves(struct curves_reply *reply, struct job_queue *queue,
                        const char *const *job_ids, int64_t *points, struct error *error)
{
    for (size_t i = 0; i < reply->count; i++) {
        if (!queue_get_job(queue, job_ids[i], &reply->parts[i].job, error))
            return false;
        reply->tasks |= 1U << reply->parts[i].job.task;
    }
    struct db *db = store_read(reply->store);
    for (struct job_curve *part = reply->parts; part < reply->parts + reply->count; part++) {
        part->curve = curve_open(db, part->job.key, &reply->options);
        *points += curve_points_left(&part->curve);
    }
    return store_read_end(db, true, error);
}

static void begin_json(const struct curves_reply *reply, const struct job *job, struct bytes *out)
{
    emit_object(out, nullptr);
    if (reply->options.x != UNSET) {
        if (reply->current == 0) {
            emit_text(out, "x", axis_names[reply->options.x]);
            emit_array(out, "curves");
            emit_object(out, nullptr);
        }
        emit_text(out, "job", job->id);
        emit_text(out, "name", job->name);
        emit_text(out, "state", job_state_names[job->state]);
    }
    emit_array(out, "points");
}

static void end_json(const struct curves_reply *reply, const struct curve_reader *curve,
                     struct bytes *out)
{
    emit_array_end(out);
    if (reply->options.x == UNSET) {
        emit_integer(out, "next_after", curve->has_more ? curve->end : UNSET);
    } else if (reply->current + 1 == reply->count) {
        emit_object_end(out);
        emit_array_end(out);
    }
    emit_object_end(out);
}

/* Writes up to PIECE_POINTS of the current curve, with whatever goes before and after them. */
static bool write_piece(struct curves_reply *reply, struct db *db, struct bytes *out,
                        struct error *error)
{
    struct job_curve *part = &reply->parts[reply->current];
    bool json = reply->format == POINTS_JSON;
    struct point_writer writer = point_writer_of(out, &part->job, reply->format, &reply->options,
                                                 json ? 1U << part->job.task : reply->tasks);
    if (!reply->in_curve && json)
        begin_json(reply, &part->job, out);
    else if (!reply->in_curve && reply->current == 0)
        write_csv_header(&writer);
    if (!curve_read(&part->curve, db, PIECE_POINTS, write_point, &writer, error))
        return false;
    reply->in_curve = curve_points_left(&part->curve) > 0;
    if (!reply->in_curve && json)
        end_json(reply, &part->curve, out);
    reply->current += !reply->in_curve;
    return true;
}

static bool stream_next(void *state, struct bytes *piece, bool *ended, struct error *error)
{
    struct curves_reply *reply = state;
    struct db *db = store_read(reply->store);
    bool ok = store_read_end(db, write_piece(reply, db, piece, error), error);
    *ended = reply->current == reply->count;
    /* The next piece starts in an empty buffer, which does not know that a comma is due. */
    if (!*ended && reply->format == POINTS_JSON)
        bytes_put(piece, ",", 1);
    return ok;
}

static bool reply_whole(struct curves_reply *reply, struct request *request, const char *type,
                        struct error *error)
{
    struct bytes out = {};
    struct db *db = store_read(reply->store);
    bool ok = true;
    while (ok && reply->current < reply->count)
        ok = write_piece(reply, db, &out, error);
    ok = store_read_end(db, ok, error) && reply_bytes(request, type, &out, error);
    free(out.data);
    return ok;
}

/* JSON is as curves_schema says if the options have an `x`, and else as history_schema does. */
static bool reply_curves(struct service *service, struct request *request,
                         const char *const *job_ids, size_t job_count, struct error *error)
{
    const struct history_query *query = request->query;
    struct curves_reply *reply = calloc(1, sizeof *reply + job_count * sizeof *reply->parts);
    if (!reply)
        return error_no_memory(error);
    *reply =
        (struct curves_reply){service->store, query->options, query->format, .count = job_count};

    int64_t points = 0;
    const char *type = query->format == POINTS_CSV ? MEDIA_CSV : MEDIA_JSON;
    bool ok = open_curves(reply, service->queue, job_ids, &points, error);
    if (ok && query->format == POINTS_CSV)
        reply_filename(request, "%s.csv", job_count == 1 ? job_ids[0] : "curves");
    if (ok && points > MAX_WHOLE_POINTS)
        return reply_stream(request, type, (struct stream){stream_next, curves_reply_free, reply});
    ok = ok && reply_whole(reply, request, type, error);
    curves_reply_free(reply);
    return ok;
}

enum { DEFAULT_LIMIT = 10000 };

#define AT(member) .offset = offsetof(struct history_query, member)

static const struct field common_fields[] = {
    {.name = "by",
     .help = "Whether the points are made of steps or of epochs.",
     .type = FIELD_CHOICE,
     AT(options.by),
     .choices = (const char *const[]){"step", "epoch", nullptr}},
    {.name = "after",
     .help = "The range starts after this step or epoch.",
     .type = FIELD_INTEGER,
     AT(options.after),
     .max = INFINITY},
    {.name = "until",
     .help = "The range ends with this step or epoch.",
     .type = FIELD_INTEGER,
     AT(options.until),
     .max = INFINITY,
     .optional = true},
    {.name = "smoothing",
     .help = "Adds `smoothed`, the losses' weighted average with this beta.",
     .type = FIELD_NUMBER,
     AT(options.smoothing),
     .max = 1,
     .below_max = true,
     .optional = true},
    {.name = "bias_correction",
     .help = "Takes the pull of its zero start out of `smoothed`.",
     .type = FIELD_FLAG,
     AT(options.bias_correction),
     .fallback = true},
    {.name = "format",
     .help = "The form of the reply.",
     .type = FIELD_CHOICE,
     AT(format),
     .choices = (const char *const[]){"json", "csv", nullptr}},
    {},
};

static const struct field history_fields[] = {
    {.type = FIELD_GROUP, .fields = common_fields},
    {.name = "limit",
     .help = "The most points in the reply. By default 10,000, and all of them for buckets or CSV.",
     .type = FIELD_INTEGER,
     AT(options.limit),
     .min = 1,
     .max = INFINITY,
     .optional = true},
    {.name = "max_points",
     .help = "Sums the whole range up in at most this many buckets.",
     .type = FIELD_INTEGER,
     AT(options.max_points),
     .min = 1,
     .max = 1e6,
     .optional = true},
    {},
};

static const struct field curves_fields[] = {
    {.name = "jobs",
     .help = "The jobs' ids, separated by commas.",
     .type = FIELD_TEXTS,
     AT(jobs),
     .max = 100,
     .required = true},
    {.name = "x",
     .help = "What each point's `x` counts.",
     .type = FIELD_CHOICE,
     AT(options.x),
     .choices = axis_names},
    {.name = "max_points",
     .help = "The most buckets in each curve.",
     .type = FIELD_INTEGER,
     AT(options.max_points),
     .min = 1,
     .max = 1e4,
     .fallback = 1000},
    {.type = FIELD_GROUP, .fields = common_fields},
    {},
};

static bool get_history(struct service *service, struct request *request, struct error *error)
{
    struct history_query *query = request->query;
    const char *id = request->id;
    query->options.x = UNSET;
    if (query->format == POINTS_JSON && query->options.max_points == UNSET)
        integer_default(&query->options.limit, DEFAULT_LIMIT);
    return reply_curves(service, request, &id, 1, error);
}

static bool get_curves(struct service *service, struct request *request, struct error *error)
{
    struct history_query *query = request->query;
    query->options.limit = UNSET;
    return reply_curves(service, request, (const char *const *)query->jobs.items, query->jobs.count,
                        error);
}

/* A job's progress as Server-Sent Events. An event's id is the last step that it covers. */

enum { INTERVAL_MS = 500, EVENT_POINTS = 10 };

static const struct field events_headers[] = {
    {.name = "Last-Event-ID",
     .help = "The id of the last event received. The stream goes on from there.",
     .type = FIELD_INTEGER,
     .max = INFINITY,
     .optional = true},
    {},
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
    struct point_writer writer = point_writer_of(out, job, POINTS_JSON, &options, 0);
    struct db *db = store_read(follower->service->store);
    struct curve_reader curve = curve_open(db, job->key, &options);
    emit_array(out, "points");
    bool ok = curve_read(&curve, db, EVENT_POINTS, write_point, &writer, error);
    emit_array_end(out);
    if (curve.end > follower->step)
        follower->step = curve.end;
    return store_read_end(db, ok, error);
}

static bool append_event(struct follower *follower, const struct job *job, const char *name,
                         struct bytes *piece, struct error *error)
{
    struct bytes data = {};
    emit_object(&data, nullptr);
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
    struct job job = {};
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

static bool get_events(struct service *service, struct request *request, struct error *error)
{
    struct follower start = {.service = service, .state = UNSET};
    const char *last_id = request_header(request, events_headers->name);
    if (last_id && *last_id &&
        !field_read_text(events_headers, &start.step, last_id, events_headers->name, error))
        return false;
    struct job job = {};
    if (!queue_get_job(service->queue, request->id, &job, error))
        return false;
    memcpy(start.job_id, job.id, ID_SIZE);
    job_clear(&job);
    struct follower *follower = g_memdup2(&start, sizeof start);
    return reply_events(request, follower->job_id, INTERVAL_MS,
                        (struct stream){next_events, g_free, follower});
}

const struct route history_routes[] = {
    {
        .method = "GET",
        .path = "/v1/jobs/{id}/history",
        .operation = "get_history",
        .summary = "Read a job's history",
        .description = "Every step or epoch, in pages or in buckets, also while the job runs.",
        .access = ACCESS_READ,
        .execution = EXECUTION_BLOCKING,
        QUERY(history_fields, struct history_query),
        .reply = &history_schema,
        .reply_types = MEDIA_TYPES(MEDIA_CSV),
        .handle = get_history,
    },
    {
        .method = "GET",
        .path = "/v1/curves",
        .operation = "get_curves",
        .summary = "Read several jobs' curves",
        .description = "Each job's history in buckets, against steps, epochs, samples or seconds.",
        .access = ACCESS_READ,
        .execution = EXECUTION_BLOCKING,
        QUERY(curves_fields, struct history_query),
        .reply = &curves_schema,
        .reply_types = MEDIA_TYPES(MEDIA_CSV),
        .handle = get_curves,
    },
    {
        .method = "GET",
        .path = "/v1/jobs/{id}/events",
        .operation = "get_events",
        .summary = "Follow a job",
        .description =
            "Server-Sent Events: `progress` as the job goes, then `end`. The data of each "
            "has the job's `id`, `state` and `progress`, and `points` that sum up the "
            "steps since the event before.",
        .access = ACCESS_READ,
        .headers = events_headers,
        .reply_types = MEDIA_TYPES(MEDIA_EVENTS),
        .handle = get_events,
    },
    {},
};
