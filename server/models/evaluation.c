#include "server/models/evaluation.h"

#include "core/model/metrics.h"
#include "server/json/emit.h"
#include "server/models/scan.h"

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
