#include "server/models/validation_rows.h"

#include "core/base/numbers.h"
#include "core/model/metrics.h"
#include "server/json/csv_cell.h"
#include "server/json/emit.h"

enum { PIECE_BYTES = 512 << 10 };

static bool classifies(const struct encoder *encoder)
{
    return encoder->task == TASK_CLASSIFICATION;
}

static size_t truth_bytes(const struct encoder *encoder)
{
    return classifies(encoder) ? sizeof(uint32_t) : encoder->target_count * sizeof(double);
}

size_t validation_row_bytes(const struct encoder *encoder)
{
    return sizeof(uint32_t) + 1 + truth_bytes(encoder) + encoder_outputs(encoder) * sizeof(float);
}

static void put_sample(char *room, const void *items, size_t item_size, size_t kept, size_t rows)
{
    for (size_t i = 0; room && i < kept; i++)
        memcpy(room + i * item_size, (const char *)items + even_sample(i, kept, rows) * item_size,
               item_size);
}

void validation_rows_save(const struct encoder *encoder, const struct held_out *rows, size_t kept,
                          const float *outputs, struct bytes *out)
{
    const size_t total = rows->examples.rows, truth = truth_bytes(encoder);
    struct archive archive = archive_create(out);
    ARCHIVE_VALUE(&archive, "total", (uint64_t){total});
    put_sample(archive_extend(&archive, "rows", DTYPE_U32, SHAPE(kept), kept * sizeof(uint32_t)),
               rows->table_rows, sizeof(uint32_t), kept, total);
    put_sample(archive_extend(&archive, "folds", DTYPE_U8, SHAPE(kept), kept), rows->examples.folds,
               1, kept, total);
    put_sample(archive_extend(&archive, "truth", classifies(encoder) ? DTYPE_U32 : DTYPE_F64,
                              SHAPE(kept, encoder->target_count), kept * truth),
               classifies(encoder) ? (const void *)rows->examples.labels : rows->truth, truth, kept,
               total);
    archive_put(&archive, "outputs", DTYPE_F32, SHAPE(kept, encoder_outputs(encoder)), outputs);
    archive_finish(&archive);
}

/* The tensors where they lie in the archive. */
struct stored_rows {
    uint64_t total;
    size_t kept;
    struct cursor rows, folds, truth, outputs;
};

static void read_item(struct cursor items, size_t index, void *item, size_t size)
{
    memcpy(item, items.next + index * size, size);
}

static uint32_t label_at(const struct stored_rows *stored, size_t index)
{
    uint32_t label;
    read_item(stored->truth, index, &label, sizeof label);
    return label;
}

static bool open_rows(struct stored_rows *stored, const struct encoder *encoder,
                      struct cursor bytes)
{
    const size_t outputs = encoder_outputs(encoder);
    struct archive archive = archive_open(bytes);
    ARCHIVE_VALUE(&archive, "total", stored->total);
    stored->rows = archive_get(&archive, "rows", DTYPE_U32).data;
    stored->folds = archive_get(&archive, "folds", DTYPE_U8).data;
    stored->truth =
        archive_get(&archive, "truth", classifies(encoder) ? DTYPE_U32 : DTYPE_F64).data;
    stored->outputs = archive_get(&archive, "outputs", DTYPE_F32).data;
    const size_t kept = stored->kept = stored->folds.left;
    archive_require(&archive, kept <= stored->total && stored->total <= UINT32_MAX &&
                                  stored->rows.left == kept * sizeof(uint32_t) &&
                                  stored->truth.left == kept * truth_bytes(encoder) &&
                                  stored->outputs.left == kept * outputs * sizeof(float));
    for (size_t i = 0; !archive.failed && classifies(encoder) && i < kept; i++)
        archive_require(&archive, label_at(stored, i) < outputs);
    return !archive.failed;
}

bool validation_rows_check(const struct encoder *encoder, struct cursor archive,
                           struct error *error)
{
    return open_rows(&(struct stored_rows){}, encoder, archive) ||
           error_set(error, ERROR_INVALID, "wrong_scores",
                     "the validation rows do not fit the job's targets");
}

static const struct schema row_schema = {
    "ValidationRow",
    MEMBERS({"row", MEMBER_INTEGER, .help = "Its number in its data set, from 1."},
            {"fold", MEMBER_INTEGER, .help = "From 1; always 1 without folds."},
            {"truth", MEMBER_ANY, .help = "A label, a number, or a number for each target."},
            {"prediction", MEMBER_ANY, .help = "The same, from a network that never learnt it."},
            {"probabilities", MEMBER_NUMBER, .lists = 1, .optional = true,
             .help = "One for each class."})};

const struct schema validation_rows_schema = {
    "ValidationRows",
    MEMBERS(
        {"total", MEMBER_INTEGER, .help = "The rows that validated. Fewer are an even sample."},
        {"classes", MEMBER_TEXT, .lists = 1, .optional = true, .help = "In sorted order."},
        {"targets", MEMBER_TEXT, .lists = 1, .optional = true, .help = "Of a regression."},
        {"rows", MEMBER_OBJECT, .schema = &row_schema, .lists = 1, .help = "By fold, then row."})};

struct validation_reply {
    struct served_model *model;
    struct bytes archive;
    struct stored_rows stored;
    enum answer_format format;
    size_t due, done;
    /* Room for one row. */
    float *outputs;
    double *numbers;
};

struct validation_reply *validation_reply_new(struct served_model *model, struct bytes *archive,
                                              enum answer_format format, size_t limit,
                                              struct error *error)
{
    const struct encoder *encoder = model->trained.encoder;
    struct validation_reply *reply = g_new(struct validation_reply, 1);
    *reply = (struct validation_reply){model_hold(model), *archive, .format = format,
                                       .outputs = g_new(float, encoder_outputs(encoder)),
                                       .numbers = g_new(double, encoder_outputs(encoder))};
    *archive = (struct bytes){};
    if (open_rows(&reply->stored, encoder, cursor_of(&reply->archive))) {
        reply->due = min_size(limit, reply->stored.kept);
        return reply;
    }
    validation_reply_free(reply);
    error_record(error, ERROR_INTERNAL, "damaged_scores", "",
                 "the stored validation rows are damaged");
    return nullptr;
}

void validation_reply_free(struct validation_reply *reply)
{
    model_release(reply->model);
    bytes_clear(&reply->archive);
    g_free(reply->outputs);
    g_free(reply->numbers);
    g_free(reply);
}

size_t validation_reply_total(const struct validation_reply *reply)
{
    return reply->stored.total;
}

static void start_reply(const struct validation_reply *reply, struct bytes *out)
{
    const struct encoder *encoder = reply->model->trained.encoder;
    if (reply->format == ANSWER_CSV) {
        csv_cell_text(out, "row");
        csv_cell_text(out, "fold");
        for (size_t i = 0; i < encoder->target_count; i++) {
            g_autofree char *name = g_strconcat("true_", encoder->targets[i].name, nullptr);
            csv_cell_text(out, name);
        }
        answer_csv_header(encoder, out);
        return;
    }
    emit_object(out, nullptr);
    emit_integer(out, "total", (int64_t)reply->stored.total);
    answer_json_names(encoder, out);
    emit_array(out, "rows");
}

static void write_label(const struct validation_reply *reply, const char *key, size_t label,
                        struct bytes *out)
{
    const char *name = reply->model->trained.encoder->classes.names.items[label];
    if (reply->format == ANSWER_CSV)
        csv_cell_text(out, name);
    else
        emit_text(out, key, name);
}

/* Writes `numbers`, with every digit that the scores were worked out from. */
static void write_numbers(const struct validation_reply *reply, const char *key, struct bytes *out)
{
    const struct encoder *encoder = reply->model->trained.encoder;
    const size_t count = encoder_outputs(encoder);
    const bool list = reply->format == ANSWER_JSON && (count > 1 || classifies(encoder));
    if (list)
        emit_array(out, key);
    for (size_t i = 0; i < count; i++)
        if (reply->format == ANSWER_CSV)
            csv_cell_number(out, reply->numbers[i]);
        else
            emit_number(out, list ? nullptr : key, reply->numbers[i]);
    if (list)
        emit_array_end(out);
}

static void write_answer(const struct validation_reply *reply, size_t index, struct bytes *out)
{
    const struct model *model = &reply->model->trained;
    const size_t count = encoder_outputs(model->encoder);
    read_item(reply->stored.outputs, index, reply->outputs, count * sizeof(float));
    if (classifies(model->encoder)) {
        write_label(reply, "truth", label_at(&reply->stored, index), out);
        write_label(reply, "prediction", decision_label(&model->decision, reply->outputs, count),
                    out);
        metrics_softmax(reply->outputs, count, reply->numbers);
        write_numbers(reply, "probabilities", out);
        return;
    }
    read_item(reply->stored.truth, index, reply->numbers, count * sizeof(double));
    write_numbers(reply, "truth", out);
    for (size_t i = 0; i < count; i++)
        reply->numbers[i] = target_value(&model->encoder->targets[i], reply->outputs[i]);
    write_numbers(reply, "prediction", out);
}

static void write_row(const struct validation_reply *reply, size_t index, struct bytes *out)
{
    uint32_t row;
    read_item(reply->stored.rows, index, &row, sizeof row);
    const int fold = reply->stored.folds.next[index];
    if (reply->format == ANSWER_CSV) {
        csv_cell_number(out, (double)row + 1);
        csv_cell_number(out, fold + 1);
        write_answer(reply, index, out);
        csv_row_end(out);
        return;
    }
    emit_object(out, nullptr);
    emit_integer(out, "row", (int64_t)row + 1);
    emit_integer(out, "fold", fold + 1);
    write_answer(reply, index, out);
    emit_object_end(out);
}

bool validation_reply_next(struct validation_reply *reply, struct bytes *piece, bool *ended,
                           struct error *error)
{
    if (!reply->done)
        start_reply(reply, piece);
    for (size_t enough = piece->size + PIECE_BYTES;
         reply->done < reply->due && piece->size < enough && !piece->failed; reply->done++)
        write_row(reply, even_sample(reply->done, reply->due, reply->stored.kept), piece);
    *ended = reply->done == reply->due;
    if (reply->format == ANSWER_JSON && *ended)
        bytes_put(piece, "]}", 2);
    else if (reply->format == ANSWER_JSON)
        bytes_put(piece, ",", 1); /* the next piece starts as a document does, without one */
    return !piece->failed || error_no_memory(error);
}
