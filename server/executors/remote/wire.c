#include "server/executors/remote/wire.h"

#include "server/json/read.h"

#include <glib.h>

enum { MAX_WARNINGS = 16, MAX_TEXT_BYTES = 8192 };

/* Steps are many, so they are copied whole, as a matrix of steps x figures. */
enum { STEP_FIGURES = 3 };
static_assert(sizeof(struct step_record) == STEP_FIGURES * sizeof(float), "a row of floats");
static_assert((enum job_state) - 1 == UINT32_MAX, "a state is sent as a u32");

/* This and the other functions named archive_* write or read, as the archive does. */
static void archive_borrowed(struct archive *archive, const char *name, struct cursor *bytes)
{
    if (archive->out)
        archive_put(archive, name, DTYPE_U8, SHAPE(bytes->left), bytes->next);
    else
        *bytes = archive_get(archive, name, DTYPE_U8).data;
}

static void archive_bytes(struct archive *archive, const char *name, struct bytes *bytes)
{
    struct cursor data = cursor_of(bytes);
    archive_borrowed(archive, name, &data);
    if (!archive->out && data.left)
        bytes_put(bytes, data.next, data.left);
    archive_require(archive, !bytes->failed);
}

static char *copy_text(struct archive *archive, const char *text)
{
    return archive_require(archive, *text && strlen(text) <= MAX_TEXT_BYTES)
               ? g_utf8_make_valid(text, -1)
               : nullptr;
}

static void archive_optional_text(struct archive *archive, const char *name, char **text)
{
    if (archive->out && *text)
        archive_put_text(archive, name, *text);
    else if (!archive->out && archive_has(archive, name))
        *text = copy_text(archive, archive_get_text(archive, name));
}

static void archive_warnings(struct archive *archive, const char *name, struct texts *warnings)
{
    if (archive->out) {
        archive_put_texts(archive, name, warnings->items, warnings->count, sizeof *warnings->items);
        return;
    }
    struct stored_tensor stored = archive_get(archive, name, DTYPE_TEXT);
    archive_require(archive, stored.count <= MAX_WARNINGS);
    for (size_t i = 0; !archive->failed && i < stored.count; i++) {
        g_autofree char *warning = copy_text(archive, cursor_text(&stored.data));
        archive_require(archive, warning && texts_add(warnings, "%s", warning));
    }
}

/* It goes into replies as it is, so it must be an object. NULL is left out. */
static void archive_evaluation(struct archive *archive, const char *name, char **json)
{
    if (archive->out && *json)
        archive_put_text(archive, name, *json);
    if (archive->out || !archive_has(archive, name))
        return;
    const char *text = archive_get_text(archive, name);
    json_t *object = document_parse(text, strlen(text), DOCUMENT_MAX_DEPTH, &(struct error){});
    archive_require(archive, *text == '{' && object && (*json = strdup(text)));
    json_decref(object);
}

static void archive_scores(struct archive *archive, struct job_scores *scores)
{
    archive_evaluation(archive, "scores.metrics", &scores->metrics);
    if (!scores->metrics)
        return;
    archive_evaluation(archive, "scores.known_group_metrics", &scores->known_group_metrics);
    archive_vector(archive, "scores.figures", DTYPE_F64, scores->figures,
                   sizeof scores->figures / (sizeof(double)), sizeof(double));
    archive_warnings(archive, "scores.warnings", &scores->warnings);
    archive_bytes(archive, "scores.rows", &scores->rows);
}

static bool require_sound(struct archive *archive, bool sound, struct error *error)
{
    return archive_require(archive, sound) ||
           error_set(error, ERROR_UNREADABLE, "malformed_message",
                     "the message is not in the form that daemon and worker share");
}

static void archive_assignment(struct archive *archive, struct assignment *assignment,
                               char *credential)
{
    archive_word(archive, "job", assignment->job, ID_SIZE);
    archive_word(archive, "credential", credential, SECRET_SIZE);
    archive_word(archive, "dataset", assignment->digests[0], DIGEST_SIZE);
    archive_word(archive, "validation_dataset", assignment->digests[1], DIGEST_SIZE);
    ARCHIVE_VALUE(archive, "seconds", assignment->seconds);
    ARCHIVE_VALUE(archive, "checkpoint_seconds", assignment->checkpoint_seconds);
    ARCHIVE_VALUE(archive, "hold_epoch", assignment->hold_epoch);
    ARCHIVE_VALUE(archive, "kernel", assignment->kernel);
    ARCHIVE_VALUE(archive, "is_trial", assignment->is_trial);
    ARCHIVE_VALUE(archive, "after_crash", assignment->after_crash);
    archive_bytes(archive, "spec", &assignment->spec);
    archive_bytes(archive, "encoder", &assignment->encoder);
    archive_bytes(archive, "start_network", &assignment->start_network);
    archive_bytes(archive, "checkpoint", &assignment->checkpoint);
}

void wire_put_assignment(struct bytes *out, const struct assignment *assignment,
                         const char *credential)
{
    struct archive archive = archive_create(out);
    archive_assignment(&archive, (struct assignment *)assignment, (char *)credential);
    archive_finish(&archive);
}

bool wire_get_assignment(struct cursor in, struct assignment *assignment,
                         char credential[SECRET_SIZE], struct error *error)
{
    struct archive archive = archive_open(in);
    archive_assignment(&archive, assignment, credential);
    bool sound = *assignment->digests[0] && (uint64_t)assignment->kernel <= KERNEL_OPENBLAS;
    return require_sound(&archive, sound, error);
}

/* All but the steps. To read, `epochs` must have its size already. */
static void archive_report(struct archive *archive, struct report *report)
{
    archive_vector(archive, "next", DTYPE_U32, &report->next, 1, 0);
    ARCHIVE_VALUE(archive, "rows", report->rows);
    ARCHIVE_VALUE(archive, "batch_rows", report->batch_rows);
    ARCHIVE_VALUE(archive, "after_step", report->after_step);
    ARCHIVE_VALUE(archive, "after_epoch", report->after_epoch);
    ARCHIVE_VALUE(archive, "seconds_before", report->seconds_before);
    job_progress_archive(archive, &report->progress);
    struct epoch_record *epochs = (struct epoch_record *)report->epochs.data;
    const size_t count = report_epoch_count(report);
    ARCHIVE_MEMBERS(archive, "epochs.epoch", epochs, count, epoch);
    ARCHIVE_MEMBERS(archive, "epochs.step", epochs, count, step);
    ARCHIVE_MEMBERS(archive, "epochs.loss", epochs, count, loss);
    ARCHIVE_MEMBERS(archive, "epochs.learning_rate", epochs, count, learning_rate);
    ARCHIVE_MEMBERS(archive, "epochs.grad_norm", epochs, count, grad_norm);
    ARCHIVE_MEMBERS(archive, "epochs.validation_loss", epochs, count, validation_loss);
    ARCHIVE_MEMBERS(archive, "epochs.validation_metric", epochs, count, validation_metric);
    ARCHIVE_MEMBERS(archive, "epochs.dead_units", epochs, count, dead_units);
    archive_borrowed(archive, "checkpoint", &report->checkpoint);
    archive_borrowed(archive, "model", &report->model);
    archive_optional_text(archive, "diagnosis", &report->diagnosis);
    archive_optional_text(archive, "error_code", &report->error_code);
    archive_optional_text(archive, "error_detail", &report->error_detail);
    archive_warnings(archive, "warnings", &report->warnings);
    archive_scores(archive, &report->scores);
}

void wire_put_report(struct bytes *out, const struct report *report)
{
    struct archive archive = archive_create(out);
    archive_report(&archive, (struct report *)report);
    archive_put(&archive, "step_records", DTYPE_F32, SHAPE(report_step_count(report), STEP_FIGURES),
                report->steps.data);
    archive_finish(&archive);
}

static bool is_count(int64_t count)
{
    return count >= 0 && count <= INT64_C(1) << 53;
}

static bool is_json_list(const char *text)
{
    json_t *list = document_parse(text, strlen(text), DOCUMENT_MAX_DEPTH, &(struct error){});
    bool is_list = json_is_array(list);
    json_decref(list);
    return is_list;
}

/* A report that says why the attempt could not go on has no history or progress. */
static bool is_sound(const struct report *report)
{
    const struct job_progress *progress = &report->progress;
    bool has_history = report->steps.size || report->epochs.size;
    return is_count(report->after_step) && is_count(report->after_epoch) &&
           (!has_history || (report->batch_rows > 0 && report->rows >= report->batch_rows &&
                             is_count(report->rows))) &&
           progress->run.step == report->after_step + (int64_t)report_step_count(report) &&
           progress->run.epoch == report->after_epoch + (int64_t)report_epoch_count(report) &&
           is_count(progress->run.steps) && isfinite(progress->seconds) &&
           isfinite(report->seconds_before) &&
           (report->next == JOB_SUCCEEDED || report->checkpoint.left > 0) ==
               (report->model.left > 0) &&
           (!report->scores.metrics || report->model.left > 0) &&
           (report->next == JOB_FAILED || progress->run.status != RUN_DIVERGED) &&
           (report->next != JOB_FAILED || report->error_code) &&
           !report->error_code == !report->error_detail &&
           (!report->diagnosis || is_json_list(report->diagnosis));
}

bool wire_get_report(struct cursor in, struct report *report, struct error *error)
{
    struct archive archive = archive_open(in);
    *report = (struct report){};
    size_t epochs = archive_get(&archive, "epochs.epoch", DTYPE_I64).count;
    if (epochs && !bytes_extend(&report->epochs, epochs * sizeof(struct epoch_record)))
        return error_no_memory(error);
    archive_report(&archive, report);
    struct cursor steps = archive_get(&archive, "step_records", DTYPE_F32).data;
    if (archive_require(&archive, steps.left % sizeof(struct step_record) == 0) && steps.left)
        bytes_put(&report->steps, steps.next, steps.left);
    archive_require(&archive, !report->steps.failed);
    return require_sound(&archive, report->next < JOB_CANCELLED && is_sound(report), error);
}

/* In a stream, each archive follows its size as a u64. */
static struct archive begin_frame(struct bytes *out)
{
    BYTES_PUT(out, (uint64_t){});
    return archive_create(out);
}

static void end_frame(struct archive *archive)
{
    archive_finish(archive);
    uint64_t size = archive->out->size - archive->start;
    if (!archive->out->failed)
        memcpy(archive->out->data + archive->start - sizeof size, &size, sizeof size);
}

static struct cursor take_frame(struct cursor *in)
{
    uint64_t size;
    CURSOR_GET(in, size);
    const void *data = cursor_take(in, size, 1);
    return (struct cursor){data, data ? size : 0, false};
}

static void archive_place(struct archive *archive, struct part_place *place)
{
    ARCHIVE_VALUE(archive, "kind", place->kind);
    ARCHIVE_VALUE(archive, "position", place->position);
}

void wire_put_part(struct bytes *out, struct part_place place, struct cursor part)
{
    struct archive archive = begin_frame(out);
    archive_place(&archive, &place);
    end_frame(&archive);
    archive = begin_frame(out);
    archive_borrowed(&archive, "data", &part);
    end_frame(&archive);
}

bool wire_next_part(struct cursor *in, struct part_place *place, struct cursor *archive)
{
    if (!in->left)
        return false;
    struct archive head = archive_open(take_frame(in));
    archive_place(&head, place);
    *archive = take_frame(in);
    in->failed |= head.failed;
    return !in->failed;
}

struct cursor wire_open_part(struct cursor archive)
{
    struct archive opened = archive_open(archive);
    return archive_get(&opened, "data", DTYPE_U8).data;
}
