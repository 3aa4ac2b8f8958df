#include "server/executors/remote/wire.h"

#include "server/json/read.h"

#include <glib.h>

enum { MAX_WARNINGS = 16, MAX_TEXT_BYTES = 8192 };

/* Steps are many, so they are copied whole, as a matrix of steps x figures. */
enum { STEP_FIGURES = 3 };
_Static_assert(sizeof(struct step_record) == STEP_FIGURES * sizeof(float), "a row of floats");

static void put_bytes(struct archive *archive, const char *name, struct cursor bytes)
{
    archive_put(archive, name, DTYPE_U8, SHAPE(bytes.left), bytes.next);
}

/* The copy is aligned, as the archive's bytes are not. */
static void copy_tensor(struct archive *archive, const char *name, enum dtype dtype,
                        struct bytes *copy)
{
    struct cursor data = archive_get(archive, name, dtype).data;
    if (data.left)
        bytes_put(copy, data.next, data.left);
    archive_require(archive, !copy->failed);
}

static bool is_word(const char *text, size_t size)
{
    size_t length = strnlen(text, size);
    return length < size && strspn(text, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "_") == length;
}

/* Such words go into paths and headers. */
static void get_word(struct archive *archive, const char *name, char *word, size_t size)
{
    const char *text = archive_get_text(archive, name);
    if (archive_require(archive, is_word(text, size)))
        g_strlcpy(word, text, size);
}

static char *copy_text(struct archive *archive, const char *text)
{
    return archive_require(archive, *text && strlen(text) <= MAX_TEXT_BYTES)
               ? g_utf8_make_valid(text, -1)
               : NULL;
}

static void put_optional_text(struct archive *archive, const char *name, const char *text)
{
    if (text)
        archive_put_text(archive, name, text);
}

static char *get_optional_text(struct archive *archive, const char *name)
{
    return archive_has(archive, name) ? copy_text(archive, archive_get_text(archive, name)) : NULL;
}

static bool require_sound(struct archive *archive, bool sound, struct error *error)
{
    return archive_require(archive, sound) ||
           error_set(error, ERROR_UNREADABLE, "malformed_message",
                     "the message is not in the form that daemon and worker share");
}

/* This and the other functions named archive_* write or read, as the archive does. */
static void archive_settings(struct archive *archive, struct assignment *assignment)
{
    ARCHIVE_VALUE(archive, "seconds", assignment->seconds);
    ARCHIVE_VALUE(archive, "checkpoint_seconds", assignment->checkpoint_seconds);
    ARCHIVE_VALUE(archive, "hold_epoch", assignment->hold_epoch);
    ARCHIVE_VALUE(archive, "kernel", assignment->kernel);
    ARCHIVE_VALUE(archive, "after_crash", assignment->after_crash);
}

void wire_put_assignment(struct bytes *out, const struct assignment *assignment,
                         const char *credential)
{
    struct archive archive = archive_create(out);
    archive_put_text(&archive, "job", assignment->job);
    archive_put_text(&archive, "credential", credential);
    archive_put_text(&archive, "dataset", assignment->digests[0]);
    archive_put_text(&archive, "validation_dataset", assignment->digests[1]);
    archive_settings(&archive, (struct assignment *)assignment);
    put_bytes(&archive, "spec", cursor_of(&assignment->spec));
    put_bytes(&archive, "encoder", cursor_of(&assignment->encoder));
    put_bytes(&archive, "start_network", cursor_of(&assignment->start_network));
    put_bytes(&archive, "checkpoint", cursor_of(&assignment->checkpoint));
    archive_finish(&archive);
}

bool wire_get_assignment(struct cursor in, struct assignment *assignment,
                         char credential[SECRET_SIZE], struct error *error)
{
    struct archive archive = archive_open(in);
    get_word(&archive, "job", assignment->job, ID_SIZE);
    get_word(&archive, "credential", credential, SECRET_SIZE);
    get_word(&archive, "dataset", assignment->digests[0], DIGEST_SIZE);
    get_word(&archive, "validation_dataset", assignment->digests[1], DIGEST_SIZE);
    archive_settings(&archive, assignment);
    copy_tensor(&archive, "spec", DTYPE_U8, &assignment->spec);
    copy_tensor(&archive, "encoder", DTYPE_U8, &assignment->encoder);
    copy_tensor(&archive, "start_network", DTYPE_U8, &assignment->start_network);
    copy_tensor(&archive, "checkpoint", DTYPE_U8, &assignment->checkpoint);
    return require_sound(&archive,
                         *assignment->digests[0] && (uint64_t)assignment->kernel <= KERNEL_OPENBLAS,
                         error);
}

static void archive_position(struct archive *archive, struct report *report)
{
    ARCHIVE_VALUE(archive, "rows", report->rows);
    ARCHIVE_VALUE(archive, "batch_rows", report->batch_rows);
    ARCHIVE_VALUE(archive, "after_step", report->after_step);
    ARCHIVE_VALUE(archive, "after_epoch", report->after_epoch);
    ARCHIVE_VALUE(archive, "seconds_before", report->seconds_before);
}

static void archive_epochs(struct archive *archive, const struct report *report)
{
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
}

void wire_put_report(struct bytes *out, const struct report *report)
{
    struct archive archive = archive_create(out);
    struct report copy = *report; /* archive_* take no constants */
    ARCHIVE_VALUE(&archive, "next", (uint32_t){report->next});
    archive_position(&archive, &copy);
    job_progress_archive(&archive, &copy.progress);
    archive_put(&archive, "step_records", DTYPE_F32, SHAPE(report_step_count(report), STEP_FIGURES),
                report->steps.data);
    archive_epochs(&archive, report);
    put_bytes(&archive, "checkpoint", report->checkpoint);
    put_bytes(&archive, "model", report->model);
    archive_put_texts(&archive, "warnings", report->warnings.items, report->warnings.count,
                      sizeof *report->warnings.items);
    put_optional_text(&archive, "diagnosis", report->diagnosis);
    put_optional_text(&archive, "error_code", report->error_code);
    put_optional_text(&archive, "error_detail", report->error_detail);
    archive_finish(&archive);
}

static bool is_count(int64_t count)
{
    return count >= 0 && count <= INT64_C(1) << 53;
}

static bool is_json_list(const char *text)
{
    json_t *list = document_parse(text, strlen(text), DOCUMENT_MAX_DEPTH, &(struct error){0});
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
           isfinite(report->seconds_before) && is_word(progress->kernel, sizeof progress->kernel) &&
           is_word(progress->precision, sizeof progress->precision) &&
           (report->next == JOB_SUCCEEDED || report->checkpoint.left > 0) ==
               (report->model.left > 0) &&
           (report->next != JOB_SUCCEEDED || progress->run.status != RUN_DIVERGED) &&
           (report->next != JOB_FAILED || report->error_code) &&
           !report->error_code == !report->error_detail &&
           (!report->diagnosis || is_json_list(report->diagnosis));
}

static void get_history(struct archive *archive, struct report *report)
{
    copy_tensor(archive, "step_records", DTYPE_F32, &report->steps);
    archive_require(archive, report->steps.size % sizeof(struct step_record) == 0);
    size_t epochs = archive_get(archive, "epochs.epoch", DTYPE_I64).count;
    if (archive_require(archive, !epochs || bytes_extend(&report->epochs,
                                                         epochs * sizeof(struct epoch_record))))
        archive_epochs(archive, report);
}

static void get_warnings(struct archive *archive, struct texts *warnings)
{
    struct stored_tensor texts = archive_get(archive, "warnings", DTYPE_TEXT);
    archive_require(archive, texts.count <= MAX_WARNINGS);
    for (size_t i = 0; !archive->failed && i < texts.count; i++) {
        g_autofree char *warning = copy_text(archive, cursor_text(&texts.data));
        archive_require(archive, warning && texts_add(warnings, "%s", warning));
    }
}

bool wire_get_report(struct cursor in, struct report *report, struct error *error)
{
    struct archive archive = archive_open(in);
    uint32_t next;
    ARCHIVE_VALUE(&archive, "next", next);
    *report = (struct report){.next = (enum job_state)next};
    archive_position(&archive, report);
    job_progress_archive(&archive, &report->progress);
    get_history(&archive, report);
    report->checkpoint = archive_get(&archive, "checkpoint", DTYPE_U8).data;
    report->model = archive_get(&archive, "model", DTYPE_U8).data;
    get_warnings(&archive, &report->warnings);
    report->diagnosis = get_optional_text(&archive, "diagnosis");
    report->error_code = get_optional_text(&archive, "error_code");
    report->error_detail = get_optional_text(&archive, "error_detail");
    return require_sound(&archive, next < JOB_CANCELLED && is_sound(report), error);
}

/* In a stream, each archive follows its size as a u64. */
static struct archive begin_frame(struct bytes *out)
{
    BYTES_PUT(out, (uint64_t){0});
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
    put_bytes(&archive, "data", part);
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
