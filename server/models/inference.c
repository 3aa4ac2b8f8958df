#include "server/models/inference.h"

#include "core/base/numbers.h"
#include "server/json/csv_cell.h"
#include "server/json/emit.h"
#include "server/models/explanation.h"

#include <float.h>

enum { PIECE_BYTES = 512 << 10, SHORT_OUTPUTS = 1 << 12, MAX_HELD_OUTPUTS = 1 << 25 };

const char *const answer_part_names[] = {"prediction", "lower", "upper"};

struct prediction_answer {
    struct served_model *model;
    struct dataset *rows;
    struct texts warnings;
    enum answer_format format;
    struct table_scan scan;
    struct explanation *explanation; /* may be NULL */
    size_t overflows;                /* rows whose outputs were not finite */
    /* Commas depend on the byte before, so each piece leaves its last to the next. */
    unsigned char held_back;
    /* JSON gives the predictions as they come, and then all the lower and all the upper bounds. */
    double level; /* 0 without intervals */
    float *held_outputs;
    size_t bounds_due, bounds_done;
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

bool answer_explain(struct prediction_answer *answer, struct error *error)
{
    answer->explanation =
        explanation_new(answer->model, &answer->rows->table, &answer->warnings, error);
    if (answer->explanation && answer->format == ANSWER_CSV)
        answer->scan.block_rows =
            min_size(answer->scan.block_rows, explanation_piece_rows(answer->explanation));
    return answer->explanation;
}

void answer_free(struct prediction_answer *answer)
{
    explanation_free(answer->explanation);
    scan_close(&answer->scan);
    g_free(answer->held_outputs);
    texts_clear(&answer->warnings);
    dataset_free(answer->rows);
    model_release(answer->model);
    free(answer);
}

const struct texts *answer_warnings(const struct prediction_answer *answer)
{
    return &answer->warnings;
}

bool answer_add_bounds(struct prediction_answer *answer, double level, struct error *error)
{
    const size_t rows = answer->rows->table.rows;
    const size_t outputs = rows * answer->model->trained.encoder->target_count;
    answer->level = level;
    if (answer->format == ANSWER_CSV)
        return true;
    if (outputs > MAX_HELD_OUTPUTS)
        return error_set(error, ERROR_TOO_LARGE, "too_many_rows",
                         "JSON gives intervals for up to %d rows times targets; send fewer rows, "
                         "or ask for format=csv",
                         MAX_HELD_OUTPUTS);
    answer->bounds_due = 2 * rows;
    return (answer->held_outputs = g_try_new(float, outputs)) || error_no_memory(error);
}

double answer_value(const struct model *model, enum answer_part part, size_t target, float output,
                    double level)
{
    if (part == PART_PREDICTION)
        return target_value(&model->encoder->targets[target], output);
    const struct bounds bounds =
        conformal_bounds(&model->conformal, model->encoder, target, output, level);
    return part == PART_LOWER ? bounds.lower : bounds.upper;
}

static void name_bounds(const struct encoder *encoder, struct bytes *out)
{
    const char *key = encoder->targets[0].key;
    const bool plain = encoder->target_count == 1 &&
                       !g_str_equal(key, answer_part_names[PART_LOWER]) &&
                       !g_str_equal(key, answer_part_names[PART_UPPER]);
    for (enum answer_part part = PART_LOWER; part < ANSWER_PARTS; part++)
        for (size_t i = 0; i < encoder->target_count; i++) {
            g_autofree char *name =
                g_strconcat(answer_part_names[part], "_", encoder->targets[i].name, nullptr);
            csv_cell_text(out, plain ? answer_part_names[part] : name);
        }
}

void answer_csv_header(const struct encoder *encoder, bool with_bounds, struct bytes *out)
{
    for (size_t i = 0; i < encoder->target_count; i++)
        csv_cell_text(out, encoder->targets[i].name);
    if (with_bounds)
        name_bounds(encoder, out);
    for (size_t i = 0; i < encoder->classes.names.count; i++) {
        g_autofree char *name =
            g_strconcat("probability_", encoder->classes.names.items[i], nullptr);
        csv_cell_text(out, name);
    }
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

static void start_reply(const struct prediction_answer *answer, struct bytes *out)
{
    const struct encoder *encoder = answer->model->trained.encoder;
    if (answer->format == ANSWER_CSV) {
        answer_csv_header(encoder, answer->level > 0, out);
        if (answer->explanation)
            explanation_csv_header(answer->explanation, out);
        csv_row_end(out);
        return;
    }
    emit_object(out, nullptr);
    answer_json_names(encoder, out);
    emit_array(out, encoder->task == TASK_CLASSIFICATION ? "probabilities" : "predictions");
}

/* Turns the logits into probabilities. Returns the label, or NOT_LISTED if they are not finite. */
static uint32_t write_class(struct prediction_answer *answer, size_t row, float *outputs,
                            struct bytes *out)
{
    const struct texts *classes = &answer->model->trained.encoder->classes.names;
    size_t label = decision_label(&answer->model->trained.decision, outputs, classes->count);
    loss_type(ensemble_architecture(&answer->model->trained.ensemble)->loss.kind)
        ->link(outputs, classes->count);
    bool finite = isfinite(outputs[0]);
    if (answer->format == ANSWER_JSON) {
        answer->labels[row] = finite ? label : NOT_LISTED;
        emit_floats(out, nullptr, outputs, classes->count);
        return answer->labels[row];
    }
    csv_cell_text(out, finite ? classes->items[label] : "");
    for (size_t i = 0; i < classes->count; i++)
        csv_cell_float(out, outputs[i]);
    return finite ? label : NOT_LISTED;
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

/* False if it is not finite. */
static bool write_part(const struct prediction_answer *answer, enum answer_part part,
                       const float *outputs, struct bytes *out)
{
    const struct encoder *encoder = answer->model->trained.encoder;
    bool list = answer->format == ANSWER_JSON && encoder->target_count > 1, finite = true;
    if (list)
        emit_array(out, nullptr);
    for (size_t i = 0; i < encoder->target_count; i++) {
        const struct target_column *target = &encoder->targets[i];
        double value = answer_value(&answer->model->trained, part, i, outputs[i], answer->level);
        finite = finite && isfinite(value);
        write_number(answer->format, target, value, out);
    }
    if (list)
        emit_array_end(out);
    return finite;
}

static bool write_targets(const struct prediction_answer *answer, const float *outputs,
                          struct bytes *out)
{
    const bool finite = write_part(answer, PART_PREDICTION, outputs, out);
    if (answer->format == ANSWER_CSV && answer->level > 0) {
        write_part(answer, PART_LOWER, outputs, out);
        write_part(answer, PART_UPPER, outputs, out);
    }
    return finite;
}

static bool write_block(struct prediction_answer *answer, struct bytes *out, struct error *error)
{
    const struct encoder *encoder = answer->model->trained.encoder;
    size_t first = answer->scan.rows_done;
    if (!scan_advance(&answer->scan, error))
        return false;
    if (answer->held_outputs)
        memcpy(answer->held_outputs + first * encoder->target_count, answer->scan.outputs,
               answer->scan.block.rows * encoder->target_count * sizeof(float));
    for (size_t i = 0; i < answer->scan.block.rows; i++) {
        float *outputs = answer->scan.outputs + i * encoder_outputs(encoder);
        const bool classifies = encoder->task == TASK_CLASSIFICATION;
        const uint32_t label = classifies ? write_class(answer, first + i, outputs, out) : 0;
        answer->overflows +=
            classifies ? label == NOT_LISTED : !write_targets(answer, outputs, out);
        if (answer->format == ANSWER_JSON)
            continue;
        if (answer->explanation && !explanation_csv_row(answer->explanation, label, out, error))
            return false;
        csv_row_end(out);
    }
    return true;
}

static void write_bound(struct prediction_answer *answer, struct bytes *out)
{
    const size_t rows = answer->rows->table.rows, row = answer->bounds_done % rows;
    const enum answer_part part = answer->bounds_done++ < rows ? PART_LOWER : PART_UPPER;
    if (row == 0) {
        emit_array_end(out);
        emit_array(out, answer_part_names[part]);
    }
    write_part(answer, part,
               answer->held_outputs + row * answer->model->trained.encoder->target_count, out);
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

/* JSON gives contributions last, a piece's worth at a time. Clears `*ended` if more are due. */
static bool write_contributions(struct prediction_answer *answer, struct bytes *out, bool *ended,
                                struct error *error)
{
    struct explanation *explanation = answer->explanation;
    const size_t enough = out->size + PIECE_BYTES;
    for (size_t rows = explanation_piece_rows(explanation);
         rows > 0 && out->size < enough && !explanation_has_ended(explanation); rows--)
        if (!explanation_json_row(explanation, answer->labels_due ? answer->labels : nullptr, out,
                                  error))
            return false;
    *ended = explanation_has_ended(explanation);
    return true;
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
    return answer->explanation ||
           answer->rows->table.rows * encoder_outputs(answer->model->trained.encoder) >
               SHORT_OUTPUTS;
}

bool answer_next(struct prediction_answer *answer, struct bytes *piece, bool *ended,
                 struct error *error)
{
    size_t enough = answer_is_long(answer) ? PIECE_BYTES : SIZE_MAX;
    if (answer->held_back)
        BYTES_PUT(piece, answer->held_back);
    else
        start_reply(answer, piece);
    for (bool more = true; more && !scan_has_ended(&answer->scan);) {
        if (!write_block(answer, piece, error))
            return false;
        more = piece->size < enough && !(answer->explanation && answer->format == ANSWER_CSV);
    }
    while (piece->size < enough && answer->labels_done < answer->labels_due)
        write_label(answer, piece);
    while (piece->size < enough && answer->bounds_done < answer->bounds_due)
        write_bound(answer, piece);

    *ended = scan_has_ended(&answer->scan) && answer->labels_done == answer->labels_due &&
             answer->bounds_done == answer->bounds_due;
    if (*ended && answer->format == ANSWER_JSON && answer->explanation &&
        !write_contributions(answer, piece, ended, error))
        return false;
    if (*ended && answer->format == ANSWER_JSON && !end_json(answer, piece, error))
        return false;
    if (piece->failed)
        return error_no_memory(error);
    if (!*ended)
        answer->held_back = piece->data[--piece->size];
    return true;
}
