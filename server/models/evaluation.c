#include "server/models/evaluation.h"

#include "server/json/emit.h"
#include "server/models/scan.h"

/* clang-format off */
#define FIGURE_MEMBERS(...) \
    {"loss", MEMBER_NUMBER, "As in training, with every row weighing the same.", __VA_ARGS__}, \
    {"accuracy", MEMBER_NUMBER, "The share of right labels.", __VA_ARGS__}, \
    {"log_loss", MEMBER_NUMBER, "Mean cross-entropy, in nats.", __VA_ARGS__}, \
    {"auc", MEMBER_NUMBER, \
     "Area under the ROC curve; above two classes, the mean of each against the rest.", \
     __VA_ARGS__}, \
    {"f1", MEMBER_NUMBER, "Of the positive class; above two, the mean over the classes.", \
     __VA_ARGS__}, \
    {"precision", MEMBER_NUMBER, "The share of its answers that are right; a mean as `f1` is.", \
     __VA_ARGS__}, \
    {"recall", MEMBER_NUMBER, "The share of its rows that are found; a mean as `f1` is.", \
     __VA_ARGS__}, \
    {"average_precision", MEMBER_NUMBER, "Precision over all thresholds; a mean as `f1` is.", \
     __VA_ARGS__}, \
    {"brier", MEMBER_NUMBER, \
     "Mean squared error of its probability; above two classes, the sum over them.", __VA_ARGS__}, \
    {"rmse", MEMBER_NUMBER, "Over all the targets.", __VA_ARGS__}, \
    {"mae", MEMBER_NUMBER, "The mean over the targets.", __VA_ARGS__}, \
    {"r2", MEMBER_NUMBER, "The mean over the targets.", __VA_ARGS__}
/* clang-format on */

static const struct schema baseline_schema = {"Baseline",
                                              MEMBERS(FIGURE_MEMBERS(.optional = true))};
static const struct schema intervals_schema = {
    "Intervals", MEMBERS(FIGURE_MEMBERS(.lists = 1, .optional = true, .nullable = true))};

static const struct schema target_schema = {
    "TargetMetrics",
    MEMBERS({"name", MEMBER_TEXT, .help = "The target column."},
            {"rmse", MEMBER_NUMBER, .help = "Root mean squared error, in its units."},
            {"mae", MEMBER_NUMBER, .help = "Mean absolute error, in its units."},
            {"r2", MEMBER_NUMBER, .help = "The share of its variance that is explained."})};

static const struct schema bin_schema = {
    "CalibrationBin",
    MEMBERS({"low", MEMBER_NUMBER, .help = "It has the rows with a probability above this,"},
            {"high", MEMBER_NUMBER, .help = "and up to this."},
            {"rows", MEMBER_INTEGER, .help = "How many those are."},
            {"probability", MEMBER_NUMBER, .help = "Their mean probability."},
            {"observed", MEMBER_NUMBER, .help = "The share of them that are of the class."})};

static const struct schema point_schema = {
    "PrecisionRecall",
    MEMBERS({"threshold", MEMBER_NUMBER, .help = "The lowest probability taken as positive."},
            {"precision", MEMBER_NUMBER, .help = "At that threshold."},
            {"recall", MEMBER_NUMBER, .help = "At that threshold."})};

const struct schema evaluation_schema = {
    "Evaluation",
    MEMBERS(
        {"rows", MEMBER_INTEGER, .help = "The rows that were scored."},
        FIGURE_MEMBERS(.optional = true),
        {"intervals", MEMBER_OBJECT, .schema = &intervals_schema,
         .help = "Each figure's 95% interval, as [low, high]; null if the rows give none."},
        {"baseline", MEMBER_OBJECT, .schema = &baseline_schema,
         .help = "The figures of the best constant answer on these rows."},
        {"positive_class", MEMBER_TEXT, .optional = true, .nullable = true,
         .help = "Null above two classes."},
        {"threshold", MEMBER_NUMBER, .optional = true,
         .help = "The probability above which that class is answered."},
        {"classes", MEMBER_TEXT, .lists = 1, .optional = true, .help = "In sorted order."},
        {"confusion_matrix", MEMBER_INTEGER, .lists = 2, .optional = true, .nullable = true,
         .help = "Counts by true class, then by predicted class. Null above 1,000 classes, or 100 "
                 "in a job's result."},
        {"calibration", MEMBER_OBJECT, .schema = &bin_schema, .lists = 1, .optional = true,
         .help = "Of the positive class, or else the likeliest: the tenths that have rows."},
        {"precision_recall", MEMBER_OBJECT, .schema = &point_schema, .lists = 1, .optional = true,
         .nullable = true, .help = "Up to 100 points, by rising recall. Null above two classes."},
        {"targets", MEMBER_OBJECT, .schema = &target_schema, .lists = 1, .optional = true,
         .help = "Each target's own figures."},
        {"warnings", MEMBER_TEXT, .lists = 1, .help = "Rows left out, and levels never seen."})};

static void emit_interval(struct bytes *out, const char *name, const struct score *score)
{
    if (!isfinite(score->low) || !isfinite(score->high)) {
        emit_null(out, name);
        return;
    }
    emit_array(out, name);
    emit_number(out, nullptr, score->low);
    emit_number(out, nullptr, score->high);
    emit_array_end(out);
}

static void emit_figures(struct bytes *out, enum task task, const struct score *figures)
{
    for (enum figure i = 0; i < FIGURE_COUNT; i++)
        if (task_has_figure(task, i))
            emit_number(out, figure_types[i].name, figures[i].value);
    emit_object(out, "intervals");
    for (enum figure i = 0; i < FIGURE_COUNT; i++)
        if (task_has_figure(task, i))
            emit_interval(out, figure_types[i].name, &figures[i]);
    emit_object_end(out);
    emit_object(out, "baseline");
    for (enum figure i = 0; i < FIGURE_COUNT; i++)
        if (task_has_figure(task, i))
            emit_number(out, figure_types[i].name, figures[i].baseline);
    emit_object_end(out);
}

static void emit_confusion(struct bytes *out, const size_t *counts, size_t classes)
{
    emit_array(out, "confusion_matrix");
    for (size_t actual = 0; actual < classes; actual++) {
        emit_array(out, nullptr);
        for (size_t predicted = 0; predicted < classes; predicted++)
            emit_integer(out, nullptr, counts[actual * classes + predicted]);
        emit_array_end(out);
    }
    emit_array_end(out);
}

static void emit_calibration(struct bytes *out, const struct calibration_bin *bins)
{
    emit_array(out, "calibration");
    for (size_t i = 0; i < CALIBRATION_BINS; i++) {
        if (!bins[i].rows)
            continue;
        emit_object(out, nullptr);
        emit_number(out, "low", (double)i / CALIBRATION_BINS);
        emit_number(out, "high", (double)(i + 1) / CALIBRATION_BINS);
        emit_integer(out, "rows", bins[i].rows);
        emit_number(out, "probability", bins[i].expected / (double)bins[i].rows);
        emit_number(out, "observed", bins[i].observed / (double)bins[i].rows);
        emit_object_end(out);
    }
    emit_array_end(out);
}

static void emit_precision_recall(struct bytes *out, const struct curves *curves)
{
    emit_array(out, "precision_recall");
    for (size_t i = 0; i < curves->point_count; i++) {
        emit_object(out, nullptr);
        emit_float(out, "threshold", (float)curves->points[i].threshold);
        emit_float(out, "precision", (float)curves->points[i].precision);
        emit_float(out, "recall", (float)curves->points[i].recall);
        emit_object_end(out);
    }
    emit_array_end(out);
}

static void emit_classes(struct bytes *out, const struct model *model, const struct scores *scores)
{
    const struct texts *classes = &model->encoder->classes.names;
    const bool two = classes->count == 2;
    emit_text(out, "positive_class",
              two ? classes->items[model->decision.positive_class] : nullptr);
    emit_number(out, "threshold", two ? model->decision.threshold : NAN);
    emit_texts(out, "classes", classes);
    if (scores->confusion)
        emit_confusion(out, scores->confusion, classes->count);
    else
        emit_null(out, "confusion_matrix");
    emit_calibration(out, scores->calibration);
    if (two)
        emit_precision_recall(out, &scores->curves);
    else
        emit_null(out, "precision_recall");
}

static void emit_targets(struct bytes *out, const struct encoder *encoder,
                         const struct metrics *metrics)
{
    emit_array(out, "targets");
    for (size_t i = 0; i < encoder->target_count; i++) {
        const struct target_metrics found = metrics_of_target(metrics, i);
        emit_object(out, nullptr);
        emit_text(out, "name", encoder->targets[i].name);
        emit_number(out, "rmse", found.rmse);
        emit_number(out, "mae", found.mae);
        emit_number(out, "r2", found.r2);
        emit_object_end(out);
    }
    emit_array_end(out);
}

void emit_evaluation(struct bytes *out, struct evaluation *evaluation)
{
    const struct encoder *encoder = evaluation->model->encoder;
    const struct scores *scores = &evaluation->scores;
    const bool classifies = encoder->task == TASK_CLASSIFICATION;
    if (scores->sampled_rows < scores->rows)
        out->failed |=
            !texts_add(&evaluation->warnings, "%s are from a sample of %zu rows",
                       classifies ? "auc and average_precision" : "the baseline's mae and loss",
                       scores->sampled_rows);
    emit_object(out, nullptr);
    emit_integer(out, "rows", scores->rows);
    emit_figures(out, encoder->task, scores->figures);
    if (classifies)
        emit_classes(out, evaluation->model, scores);
    else
        emit_targets(out, encoder, evaluation->metrics);
    emit_texts(out, "warnings", &evaluation->warnings);
    emit_object_end(out);
}

/* Scoring a table. */

struct table_scorer {
    struct table_scan scan;
    struct metrics *metrics;
    struct column_index columns;
    /* Room for a block. */
    double *cells, *targets;
    uint8_t *buckets;
};

/* The encoded targets have only a float's digits. */
static bool read_targets(const struct table_scorer *scorer, size_t first, struct error *error)
{
    const struct table_scan *scan = &scorer->scan;
    const struct encoder *encoder = scan->model->trained.encoder;
    const size_t count = encoder->target_count;
    for (size_t i = 0; encoder->task == TASK_REGRESSION && i < count; i++) {
        const size_t column = column_index_find(&scorer->columns, encoder->targets[i].key);
        if (!scan->table->read(scan->table, column, first, scan->block.rows, scorer->cells, error))
            return false;
        for (size_t row = 0; row < scan->block.rows; row++)
            scorer->targets[row * count + i] =
                isnan(scan->block.targets[row * count + i]) ? NAN : scorer->cells[row];
    }
    return true;
}

static bool score_block(struct table_scorer *scorer, struct error *error)
{
    struct table_scan *scan = &scorer->scan;
    const size_t first = scan->rows_done;
    if (!scan_advance(scan, error) || !read_targets(scorer, first, error))
        return false;
    for (size_t row = 0; row < scan->block.rows; row++)
        scorer->buckets[row] = metrics_bucket(first + row);
    metrics_add(
        scorer->metrics, scan->outputs,
        (struct truth){scan->block.rows, scan->block.labels, scorer->targets, scorer->buckets});
    return true;
}

static bool emit_table_scores(const struct table_scorer *scorer, struct bytes *out,
                              struct error *error)
{
    const struct table_scan *scan = &scorer->scan;
    struct evaluation evaluation = {&scan->model->trained, .metrics = scorer->metrics};
    metrics_score(scorer->metrics, SAMPLING_INDEPENDENT, &evaluation.scores);
    const char *fault = evaluation.model->encoder->task == TASK_CLASSIFICATION
                            ? "is missing or is a class that the model never saw"
                            : "is missing";
    const size_t left_out = scan->table->rows - evaluation.scores.rows;
    if (!evaluation.scores.rows)
        return error_at(error, "/dataset", "no row can be scored: in each, the target %s", fault);
    if (left_out)
        out->failed |= !texts_add(&evaluation.warnings, "left out %zu of %zu rows, whose target %s",
                                  left_out, scan->table->rows, fault);
    out->failed |= !binding_warn(scan->binding, &evaluation.warnings);
    emit_evaluation(out, &evaluation);
    texts_clear(&evaluation.warnings);
    return true;
}

bool model_evaluate(const struct served_model *model, const struct table *table,
                    const atomic_bool *stop, struct bytes *out, struct error *error)
{
    struct table_scorer scorer = {};
    bool ok = scan_open(&scorer.scan, model, table, true, error) &&
              column_index_open(&scorer.columns, table, error) &&
              (scorer.metrics = metrics_new(&model->trained, table->rows, error));
    const size_t rows = scorer.scan.block_rows;
    scorer.cells = g_new(double, rows);
    scorer.targets = g_new(double, rows * model->trained.encoder->target_count);
    scorer.buckets = g_new(uint8_t, rows);
    while (ok && !scan_has_ended(&scorer.scan))
        ok = *stop ? error_set(error, ERROR_BUSY, "stopping", "the daemon is stopping; ask again")
                   : score_block(&scorer, error);
    ok = ok && emit_table_scores(&scorer, out, error);
    g_free(scorer.cells);
    g_free(scorer.targets);
    g_free(scorer.buckets);
    metrics_free(scorer.metrics);
    column_index_close(&scorer.columns);
    scan_close(&scorer.scan);
    return ok;
}
