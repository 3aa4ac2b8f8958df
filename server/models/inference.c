#include "server/models/inference.h"

#include "core/base/numbers.h"
#include "core/data/encode.h"
#include "core/model/metrics.h"
#include "server/json/csv_cell.h"
#include "server/json/emit.h"

#include <float.h>

enum { BLOCK_VALUES = 1 << 17, MAX_BLOCK_ROWS = 1024 };
enum { PIECE_BYTES = 512 << 10, SHORT_OUTPUTS = 1 << 12 };

/* A model's way through a table, in blocks that stay in the CPU's cache. */
struct table_scan {
    const struct served_model *model;
    const struct table *table;
    struct binding *binding;
    size_t block_rows, rows_done;
    struct encoded_rows room;
    struct examples block; /* the rows that were encoded last */
    float *outputs;        /* the network's, for them */
};

/* Borrows the model and the table. Close the scan whatever the outcome. */
static bool scan_open(struct table_scan *scan, const struct served_model *model,
                      const struct table *table, bool with_targets, struct error *error)
{
    const struct encoder *encoder = model->trained.encoder;
    size_t outputs = encoder_outputs(encoder);
    size_t row_values = outputs + encoder->dense_width + encoder->hot_count + encoder->target_count;
    size_t rows = min_size(min_size(BLOCK_VALUES / row_values, MAX_BLOCK_ROWS), table->rows);
    rows = max_size(rows, 1);
    *scan = (struct table_scan){.model = model, .table = table, .block_rows = rows};
    if (!(scan->binding = binding_new(encoder, table, with_targets, error)))
        return false;
    if (!(scan->outputs = malloc(rows * row_values * sizeof(float))))
        return error_no_memory(error);

    struct encoded_rows *room = &scan->room;
    room->dense = scan->outputs + rows * outputs;
    room->targets = room->dense + rows * encoder->dense_width;
    room->labels = (uint32_t *)room->targets;
    room->hot = room->labels + rows * encoder->target_count;
    scan->block = (struct examples){.dense_width = encoder->dense_width,
                                    .hot_count = encoder->hot_count,
                                    .dense = room->dense,
                                    .hot = room->hot,
                                    .labels = room->labels,
                                    .targets = room->targets};
    return true;
}

static void scan_close(struct table_scan *scan)
{
    binding_free(scan->binding);
    free(scan->outputs);
}

static bool scan_has_ended(const struct table_scan *scan)
{
    return scan->rows_done == scan->table->rows;
}

/* Fills `block` with the next rows. */
static bool scan_encode(struct table_scan *scan, struct error *error)
{
    size_t first = scan->rows_done, group = scan->table->group_rows;
    size_t left = min_size(scan->table->rows - first, group - first % group);
    scan->block.rows = min_size(left, scan->block_rows);
    scan->rows_done += scan->block.rows;
    return binding_encode(scan->binding, first, scan->block.rows, &scan->room, error);
}

/* Fills `outputs` too. */
static bool scan_advance(struct table_scan *scan, struct error *error)
{
    return scan_encode(scan, error) &&
           predictor_run(scan->model->predictor, &scan->block, scan->outputs, error);
}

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
    if (!answer->model->trained.encoder->hot_count)
        return true;
    struct table_scan scan;
    bool ok = scan_open(&scan, answer->model, &answer->rows->table, false, error);
    scan.room.dense = NULL; /* only categories give warnings */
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
        return NULL;
    }
    *answer = (struct prediction_answer){.model = model_hold(model),
                                         .rows = rows,
                                         .warnings = *warnings,
                                         .format = format,
                                         .labels_due = labels};
    *warnings = (struct texts){0};
    if ((format == ANSWER_JSON || warn_ahead(answer, error)) &&
        scan_open(&answer->scan, model, &rows->table, false, error))
        return answer;
    answer_free(answer);
    return NULL;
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

static void start_csv(const struct encoder *encoder, struct bytes *out)
{
    for (size_t i = 0; i < encoder->target_count; i++)
        csv_cell_text(out, encoder->targets[i].name);
    for (size_t i = 0; i < encoder->classes.names.count; i++) {
        g_autofree char *name = g_strconcat("probability_", encoder->classes.names.items[i], NULL);
        csv_cell_text(out, name);
    }
    csv_row_end(out);
}

static void start_json(const struct encoder *encoder, struct bytes *out)
{
    emit_object(out, NULL);
    if (encoder->task == TASK_CLASSIFICATION) {
        emit_texts(out, "classes", &encoder->classes.names);
        emit_array(out, "probabilities");
        return;
    }
    emit_array(out, "targets");
    for (size_t i = 0; i < encoder->target_count; i++)
        emit_text(out, NULL, encoder->targets[i].name);
    emit_array_end(out);
    emit_array(out, "predictions");
}

/* Turns the logits into probabilities. False if they are not finite, as for write_targets. */
static bool write_class(struct prediction_answer *answer, size_t row, float *outputs,
                        struct bytes *out)
{
    const struct texts *classes = &answer->model->trained.encoder->classes.names;
    size_t label = argmax(outputs, classes->count);
    loss_type(answer->model->trained.network->architecture.loss.kind)
        ->link(outputs, classes->count);
    bool finite = isfinite(outputs[0]);
    if (answer->format == ANSWER_JSON) {
        answer->labels[row] = finite ? label : NOT_LISTED;
        emit_floats(out, NULL, outputs, classes->count);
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
        emit_float(out, NULL, (float)value);
    else
        emit_number(out, NULL, value);
}

static bool write_targets(const struct prediction_answer *answer, const float *outputs,
                          struct bytes *out)
{
    const struct encoder *encoder = answer->model->trained.encoder;
    bool list = answer->format == ANSWER_JSON && encoder->target_count > 1, finite = true;
    if (list)
        emit_array(out, NULL);
    for (size_t i = 0; i < encoder->target_count; i++) {
        const struct target_column *target = &encoder->targets[i];
        double value = outputs[i] * target->stddev + target->center;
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
    emit_text(out, NULL, label == NOT_LISTED ? NULL : names[label]);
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
        (answer->format == ANSWER_CSV ? start_csv : start_json)(answer->model->trained.encoder,
                                                                piece);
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

static const struct schema target_schema = {
    "TargetMetrics",
    MEMBERS({"name", MEMBER_TEXT, .help = "The target column."},
            {"rmse", MEMBER_NUMBER, .help = "Root mean squared error, in its units."},
            {"mae", MEMBER_NUMBER, .help = "Mean absolute error, in its units."},
            {"r2", MEMBER_NUMBER, .help = "The share of its variance that is explained."})};

const struct schema evaluation_schema = {
    "Evaluation",
    MEMBERS(
        {"rows", MEMBER_INTEGER, .help = "The rows that were scored."},
        {"loss", MEMBER_NUMBER, .help = "As in training, with every row weighing the same."},
        {"accuracy", MEMBER_NUMBER, .optional = true, .help = "The share of right labels."},
        {"log_loss", MEMBER_NUMBER, .optional = true, .help = "Mean cross-entropy, in nats."},
        {"auc", MEMBER_NUMBER, .optional = true,
         .help = "Area under the ROC curve; above two classes, the mean of each against the rest."},
        {"f1", MEMBER_NUMBER, .optional = true,
         .help = "Of the second of two classes; above two, the mean over the classes."},
        {"classes", MEMBER_TEXT, .lists = 1, .optional = true, .help = "In sorted order."},
        {"confusion_matrix", MEMBER_INTEGER, .lists = 2, .optional = true, .nullable = true,
         .help = "Counts by true class, then by predicted class. Null above 1,000 classes."},
        {"rmse", MEMBER_NUMBER, .optional = true, .help = "Over all the targets."},
        {"mae", MEMBER_NUMBER, .optional = true, .help = "The mean over the targets."},
        {"r2", MEMBER_NUMBER, .optional = true, .help = "The mean over the targets."},
        {"targets", MEMBER_OBJECT, .schema = &target_schema, .lists = 1, .optional = true,
         .help = "Each target's own figures."},
        {"warnings", MEMBER_TEXT, .lists = 1, .help = "Rows left out, and levels never seen."})};

static void emit_confusion(struct bytes *out, const size_t *counts, size_t classes)
{
    emit_array(out, "confusion_matrix");
    for (size_t actual = 0; actual < classes; actual++) {
        emit_array(out, NULL);
        for (size_t predicted = 0; predicted < classes; predicted++)
            emit_integer(out, NULL, counts[actual * classes + predicted]);
        emit_array_end(out);
    }
    emit_array_end(out);
}

static void emit_classes(struct bytes *out, const struct texts *classes, struct metrics *metrics,
                         struct texts *warnings)
{
    struct class_metrics found = metrics_of_classes(metrics);
    emit_number(out, "accuracy", found.accuracy);
    emit_number(out, "log_loss", metrics_loss(metrics));
    emit_number(out, "auc", found.auc);
    emit_number(out, "f1", found.f1);
    emit_texts(out, "classes", classes);
    if (found.confusion)
        emit_confusion(out, found.confusion, classes->count);
    else
        emit_null(out, "confusion_matrix");
    if (found.auc_rows < metrics_rows(metrics))
        out->failed |= !texts_add(warnings, "auc is from a sample of %zu rows", found.auc_rows);
}

static void emit_errors(struct bytes *out, struct target_metrics found)
{
    emit_number(out, "rmse", found.rmse);
    emit_number(out, "mae", found.mae);
    emit_number(out, "r2", found.r2);
}

static void emit_targets(struct bytes *out, const struct encoder *encoder,
                         const struct metrics *metrics)
{
    double count = (double)encoder->target_count;
    struct target_metrics all = {0};
    for (size_t i = 0; i < encoder->target_count; i++) {
        struct target_metrics one = metrics_of_target(metrics, i, encoder->targets[i].stddev);
        all.rmse = hypot(all.rmse, one.rmse / sqrt(count));
        all.mae += one.mae / count;
        all.r2 += one.r2 / count;
    }
    emit_errors(out, all);
    emit_array(out, "targets");
    for (size_t i = 0; i < encoder->target_count; i++) {
        emit_object(out, NULL);
        emit_text(out, "name", encoder->targets[i].name);
        emit_errors(out, metrics_of_target(metrics, i, encoder->targets[i].stddev));
        emit_object_end(out);
    }
    emit_array_end(out);
}

static bool emit_evaluation(const struct table_scan *scan, struct metrics *metrics,
                            struct bytes *out, struct error *error)
{
    const struct encoder *encoder = scan->model->trained.encoder;
    bool classes = encoder->task == TASK_CLASSIFICATION;
    const char *fault =
        classes ? "is missing or is a class that the model never saw" : "is missing";
    size_t rows = metrics_rows(metrics), left_out = scan->table->rows - rows;
    if (!rows)
        return error_at(error, "/dataset", "no row can be scored: in each, the target %s", fault);
    struct texts warnings = {0};
    if (left_out)
        out->failed |= !texts_add(&warnings, "left out %zu of %zu rows, whose target %s", left_out,
                                  scan->table->rows, fault);
    out->failed |= !binding_warn(scan->binding, &warnings);

    emit_object(out, NULL);
    emit_integer(out, "rows", rows);
    emit_number(out, "loss", metrics_loss(metrics));
    if (classes)
        emit_classes(out, &encoder->classes.names, metrics, &warnings);
    else
        emit_targets(out, encoder, metrics);
    emit_texts(out, "warnings", &warnings);
    emit_object_end(out);
    texts_clear(&warnings);
    return true;
}

bool model_evaluate(const struct served_model *model, const struct table *table,
                    const atomic_bool *stop, struct bytes *out, struct error *error)
{
    struct metrics *metrics =
        metrics_new(&model->trained.network->architecture, table->rows, error);
    if (!metrics)
        return false;
    struct table_scan scan;
    bool ok = scan_open(&scan, model, table, true, error);
    while (ok && !scan_has_ended(&scan)) {
        if (*stop)
            ok = error_set(error, ERROR_BUSY, "stopping", "the daemon is stopping; ask again");
        else if ((ok = scan_advance(&scan, error)))
            metrics_add(metrics, scan.outputs, &scan.block);
    }
    ok = ok && emit_evaluation(&scan, metrics, out, error);
    scan_close(&scan);
    metrics_free(metrics);
    return ok;
}
