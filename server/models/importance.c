#include "server/models/importance.h"

#include "core/data/held_sample.h"
#include "server/json/emit.h"

static const char *const source_names[] = {"validation", "training", "dataset", nullptr};

static const struct schema column_schema = {
    "ColumnImportance",
    MEMBERS({"name", MEMBER_TEXT, .help = "Of a column that the model uses."},
            {"importance", MEMBER_NUMBER,
             .help = "How much worse `metric` gets when the column is shuffled."},
            {"interval", MEMBER_NUMBER, .lists = 1, .help = "Its 95% interval: low and high."})};

const struct schema importance_schema = {
    "Importance",
    MEMBERS(
        {"metric", MEMBER_TEXT,
         .help = "`log_loss` for classes, `r2` for the squared loss, and else `d2`."},
        {"measured_on", MEMBER_TEXT, .choices = source_names,
         .help = "Whose rows were scored. The model has learnt those of `training`."},
        {"rows", MEMBER_INTEGER, .help = "How many were scored."},
        {"repeats", MEMBER_INTEGER, .help = "How often each column was shuffled."},
        {"columns", MEMBER_OBJECT, .schema = &column_schema, .lists = 1, .help = "Greatest first."},
        {"warnings", MEMBER_TEXT, .lists = 1, .help = "Reasons to doubt the figures."})};

size_t importance_most_evaluations(size_t row_work)
{
    enum { LOG2_MAX_WORK = 36 }; /* rows times parameters: a few seconds */
    return ((size_t)1 << LOG2_MAX_WORK) / row_work;
}

static void emit_columns(struct bytes *out, const struct encoder *encoder,
                         const struct importance *columns)
{
    emit_array(out, "columns");
    for (const struct importance *each = columns; each < columns + encoder->column_count; each++) {
        emit_object(out, nullptr);
        emit_text(out, "name", encoder->columns[each->column].name);
        emit_number(out, "importance", each->value);
        emit_array(out, "interval");
        emit_number(out, nullptr, each->low);
        emit_number(out, nullptr, each->high);
        emit_array_end(out);
        emit_object_end(out);
    }
    emit_array_end(out);
}

char *importance_json(const struct importance_plan *plan, enum importance_source source,
                      struct error *error)
{
    const struct encoder *encoder = plan->encoder;
    g_autofree struct importance *columns = g_new(struct importance, encoder->column_count);
    if (!importance_measure(plan, columns, error))
        return nullptr;
    struct bytes out = {};
    emit_object(&out, nullptr);
    emit_text(&out, "metric", figure_types[importance_figure(plan->loss)].name);
    emit_text(&out, "measured_on", source_names[source]);
    emit_integer(&out, "rows", (int64_t)plan->rows);
    emit_integer(&out, "repeats", (int64_t)plan->repeats);
    emit_columns(&out, encoder, columns);
    emit_array(&out, "warnings");
    if (source == MEASURED_ON_TRAINING)
        emit_text(&out, nullptr,
                  "these are rows that the model learnt from, so a column that it memorised looks "
                  "important; name a data set of other rows with ?dataset=");
    emit_array_end(&out);
    emit_object_end(&out);
    char *json = emit_finish(&out);
    if (!json)
        (void)error_no_memory(error);
    return json;
}

static bool predict(const void *predictor, const struct examples *examples, float *outputs,
                    struct error *error)
{
    return predictor_run(predictor, examples, outputs, error);
}

char *model_importance(const struct served_model *model, const struct table *table,
                       struct holdout holdout, enum importance_source source,
                       const atomic_bool *stop, struct error *error)
{
    const struct encoder *encoder = model->trained.encoder;
    const size_t evaluations = importance_most_evaluations(model_row_work(&model->trained));
    struct held_sample sample = {};
    struct importance_plan plan = {encoder,         model_loss(&model->trained),
                                   &sample.rows,    SAMPLING_INDEPENDENT,
                                   .stop = stop,    predict,
                                   model->predictor};
    importance_afford(&plan, SIZE_MAX, evaluations);
    bool ok = (plan.rows >= SPLIT_BUCKETS ||
               error_set(error, ERROR_INVALID, "too_much_work",
                         "the model is too large to shuffle each of its %zu columns in %d rows",
                         encoder->column_count, SPLIT_BUCKETS)) &&
              held_sample_take(&sample, encoder, table, holdout, plan.rows, error) &&
              (sample.rows.examples.rows > 1 ||
               error_set(error, ERROR_INVALID, "too_few_rows",
                         "shuffling takes at least two rows with a target that the model knows"));
    importance_afford(&plan, sample.rows.examples.rows, evaluations);
    char *json = ok ? importance_json(&plan, source, error) : nullptr;
    free(sample.allocation);
    bag_store_clear(&sample.words);
    return json;
}
