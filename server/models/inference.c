#include "server/models/inference.h"

#include "core/base/numbers.h"
#include "server/json/csv_cell.h"
#include "server/json/emit.h"
#include "server/models/scan.h"

#include <float.h>

enum { PIECE_BYTES = 512 << 10, SHORT_OUTPUTS = 1 << 12 };

struct prediction_answer {
    struct served_model *model;
    struct dataset *rows;
    struct texts warnings;
    enum answer_format format;
    struct table_scan scan;
    size_t overflows; /* rows whose outputs were not finite */
    /* Commas depend on the byte before, so each piece leaves its last to the next. */
    unsigned char held_back;
    /* JSON gives the probabilities as they come, and the labels afterwards. */
    size_t labels_due, labels_done;
    uint32_t labels[];
};

static bool warn_ahead(struct prediction_answer *answer, struct error *error)
{
    if (!binding_warns_of_cells(answer->scan.binding))
        return binding_warn(answer->scan.binding, &answer->warnings) || error_no_memory(error);
    struct table_scan scan;
    bool ok = scan_open(&scan, answer->model, &answer->rows->table, false, error);
    scan.room.dense = nullptr; /* no warning needs the features */
    while (ok && !scan_has_ended(&scan))
        ok = scan_encode(&scan, error);
    ok = ok && (binding_warn(scan.binding, &answer->warnings) || error_no_memory(error));
    scan_close(&scan);
    return ok;
}

struct prediction_answer *answer_new(struct served_model *model, struct dataset *rows,
                                     struct texts *warnings, enum answer_format format,
                                     struct error *error)
{
    bool labels_later =
        format == ANSWER_JSON && model->trained.encoder->task == TASK_CLASSIFICATION;
    size_t labels = labels_later ? rows->table.rows : 0;
    struct prediction_answer *answer = malloc(sizeof *answer + labels * sizeof *answer->labels);
    if (!answer) {
        dataset_free(rows);
        texts_clear(warnings);
        (void)error_no_memory(error);
        return nullptr;
    }
    *answer = (struct prediction_answer){.model = model_hold(model),
                                         .rows = rows,
                                         .warnings = *warnings,
                                         .format = format,
                                         .labels_due = labels};
    *warnings = (struct texts){};
    if (scan_open(&answer->scan, model, &rows->table, false, error) &&
        (format == ANSWER_JSON || warn_ahead(answer, error)))
        return answer;
    answer_free(answer);
    return nullptr;
}

void answer_free(struct prediction_answer *answer)
{
    scan_close(&answer->scan);
    texts_clear(&answer->warnings);
    dataset_free(answer->rows);
    model_release(answer->model);
    free(answer);
}

const struct texts *answer_warnings(const struct prediction_answer *answer)
{
    return &answer->warnings;
}

void answer_csv_header(const struct encoder *encoder, struct bytes *out)
{
    for (size_t i = 0; i < encoder->target_count; i++)
        csv_cell_text(out, encoder->targets[i].name);
    for (size_t i = 0; i < encoder->classes.names.count; i++) {
        g_autofree char *name =
            g_strconcat("probability_", encoder->classes.names.items[i], nullptr);
        csv_cell_text(out, name);
    }
    csv_row_end(out);
}

void answer_json_names(const struct encoder *encoder, struct bytes *out)
{
    if (encoder->task == TASK_CLASSIFICATION) {
        emit_texts(out, "classes", &encoder->classes.names);
        return;
    }
    emit_array(out, "targets");
    for (size_t i = 0; i < encoder->target_count; i++)
        emit_text(out, nullptr, encoder->targets[i].name);
    emit_array_end(out);
}

static void start_json(const struct encoder *encoder, struct bytes *out)
{
    emit_object(out, nullptr);
    answer_json_names(encoder, out);
    emit_array(out, encoder->task == TASK_CLASSIFICATION ? "probabilities" : "predictions");
}

/* Turns the logits into probabilities. False if they are not finite, as for write_targets. */
static bool write_class(struct prediction_answer *answer, size_t row, float *outputs,
                        struct bytes *out)
{
    const struct texts *classes = &answer->model->trained.encoder->classes.names;
    size_t label = decision_label(&answer->model->trained.decision, outputs, classes->count);
    loss_type(answer->model->trained.network->architecture.loss.kind)
        ->link(outputs, classes->count);
    bool finite = isfinite(outputs[0]);
    if (answer->format == ANSWER_JSON) {
        answer->labels[row] = finite ? label : NOT_LISTED;
        emit_floats(out, nullptr, outputs, classes->count);
        return finite;
    }
    csv_cell_text(out, finite ? classes->items[label] : "");
    for (size_t i = 0; i < classes->count; i++)
        csv_cell_float(out, outputs[i]);
    csv_row_end(out);
    return finite;
}

/* A float's digits are all that the network gives, unless the target lies far from zero. */
static void write_number(enum answer_format format, const struct target_column *target,
                         double value, struct bytes *out)
{
    bool brief = fabs(target->center) <= 16 * target->stddev && fabs(value) <= FLT_MAX &&
                 fabs(value) >= FLT_MIN;
    if (format == ANSWER_CSV && brief)
        csv_cell_float(out, (float)value);
    else if (format == ANSWER_CSV)
        csv_cell_number(out, value);
    else if (brief)
        emit_float(out, nullptr, (float)value);
    else
        emit_number(out, nullptr, value);
}

static bool write_targets(const struct prediction_answer *answer, const float *outputs,
                          struct bytes *out)
{
    const struct encoder *encoder = answer->model->trained.encoder;
    bool list = answer->format == ANSWER_JSON && encoder->target_count > 1, finite = true;
    if (list)
        emit_array(out, nullptr);
    for (size_t i = 0; i < encoder->target_count; i++) {
        const struct target_column *target = &encoder->targets[i];
        double value = target_value(target, outputs[i]);
        finite = finite && isfinite(value);
        write_number(answer->format, target, value, out);
    }
    if (list)
        emit_array_end(out);
    if (answer->format == ANSWER_CSV)
        csv_row_end(out);
    return finite;
}

static bool write_block(struct prediction_answer *answer, struct bytes *out, struct error *error)
{
    const struct encoder *encoder = answer->model->trained.encoder;
    size_t first = answer->scan.rows_done;
    if (!scan_advance(&answer->scan, error))
        return false;
    for (size_t i = 0; i < answer->scan.block.rows; i++) {
        float *outputs = answer->scan.outputs + i * encoder_outputs(encoder);
        answer->overflows += encoder->task == TASK_CLASSIFICATION
                                 ? !write_class(answer, first + i, outputs, out)
                                 : !write_targets(answer, outputs, out);
    }
    return true;
}

static void write_label(struct prediction_answer *answer, struct bytes *out)
{
    if (!answer->labels_done) {
        emit_array_end(out);
        emit_array(out, "predictions");
    }
    uint32_t label = answer->labels[answer->labels_done++];
    char *const *names = answer->model->trained.encoder->classes.names.items;
    emit_text(out, nullptr, label == NOT_LISTED ? nullptr : names[label]);
}

static bool end_json(struct prediction_answer *answer, struct bytes *out, struct error *error)
{
    if (!binding_warn(answer->scan.binding, &answer->warnings) ||
        (answer->overflows &&
         !texts_add(&answer->warnings,
                    "no prediction for %zu of the rows: their numbers are too far beyond those "
                    "that the model trained on",
                    answer->overflows)))
        return error_no_memory(error);
    emit_array_end(out);
    emit_texts(out, "warnings", &answer->warnings);
    emit_object_end(out);
    return true;
}

bool answer_is_long(const struct prediction_answer *answer)
{
    return answer->rows->table.rows * encoder_outputs(answer->model->trained.encoder) >
           SHORT_OUTPUTS;
}

bool answer_next(struct prediction_answer *answer, struct bytes *piece, bool *ended,
                 struct error *error)
{
    size_t enough = answer_is_long(answer) ? PIECE_BYTES : SIZE_MAX;
    if (answer->held_back)
        BYTES_PUT(piece, answer->held_back);
    else
        (answer->format == ANSWER_CSV ? answer_csv_header
                                      : start_json)(answer->model->trained.encoder, piece);
    while (piece->size < enough && !scan_has_ended(&answer->scan))
        if (!write_block(answer, piece, error))
            return false;
    while (piece->size < enough && answer->labels_done < answer->labels_due)
        write_label(answer, piece);

    *ended = scan_has_ended(&answer->scan) && answer->labels_done == answer->labels_due;
    if (*ended && answer->format == ANSWER_JSON && !end_json(answer, piece, error))
        return false;
    if (piece->failed)
        return error_no_memory(error);
    if (!*ended)
        answer->held_back = piece->data[--piece->size];
    return true;
}
