#include "server/models/explanation.h"

#include "core/model/shapley.h"
#include "server/json/csv_cell.h"
#include "server/json/emit.h"

/* Work is the rows that go through the model, times the parameters that answer one. */
enum { LOG2_MAX_WORK = 40, LOG2_PIECE_WORK = 33 };
enum { MIN_PARAMETERS = 1 << 13 }; /* a smaller model costs as much in overheads */
enum { MAX_ROW_CONTRIBUTIONS = 1 << 20 };

const struct schema explanation_schema = {MEMBERS(
    {"contributions", MEMBER_OBJECT, .lists = 1, .optional = true,
     .help = "With `explain`: for each row, what each column adds to its answer, by name. With "
             "several targets each is a list."},
    {"base", MEMBER_ANY, .lists = 1, .optional = true,
     .help = "For each row, the average answer that its contributions add to."},
    {"explained_classes", MEMBER_TEXT, .lists = 1, .optional = true,
     .help = "For each row, whose probability is explained: of two classes the positive, and of "
             "more the predicted."})};

struct explanation {
    const struct model *model;
    struct table_scan scan; /* its own, since JSON explains after all the answers */
    struct shapley *shapley;
    size_t row_work, rows_done;
    struct row_buffer made_up;
    double *bases; /* by class, or by target */
};

static bool classifies(const struct explanation *explanation)
{
    return explanation->model->encoder->task == TASK_CLASSIFICATION;
}

static bool check_work(const struct explanation *explanation, size_t rows, struct error *error)
{
    const struct encoder *encoder = explanation->model->encoder;
    const size_t most = ((size_t)1 << LOG2_MAX_WORK) / explanation->row_work;
    if (!most || encoder->column_count * shapley_width(encoder) > MAX_ROW_CONTRIBUTIONS)
        return error_set(error, ERROR_INVALID, "too_much_work",
                         "the model has too many columns, targets or parameters to be explained");
    return rows <= most ||
           error_set(error, ERROR_TOO_LARGE, "too_many_rows",
                     "this model explains at most %zu rows in one request, and there are %zu; "
                     "send them in parts",
                     most, rows);
}

static bool set_up(struct explanation *explanation, const struct served_model *model,
                   const struct table *table, struct texts *warnings, struct error *error)
{
    const struct encoder *encoder = model->trained.encoder;
    const struct examples *background = &model->trained.background.examples;
    if (!background->rows) {
        background = &explanation->made_up.examples;
        if (!background_make_up(&explanation->made_up, encoder, error))
            return false;
        if (!texts_add(warnings, "a model from 0.1.0 kept no training rows, so contributions are "
                                 "against one row of typical numbers and no categories"))
            return error_no_memory(error);
    }
    explanation->row_work = shapley_evaluations(encoder, background->rows) *
                            max_size(MIN_PARAMETERS, model_row_work(&model->trained));
    return check_work(explanation, table->rows, error) &&
           scan_open(&explanation->scan, model, table, false, error) &&
           (explanation->shapley = shapley_new(encoder, model->predictor, background, error));
}

struct explanation *explanation_new(const struct served_model *model, const struct table *table,
                                    struct texts *warnings, struct error *error)
{
    struct explanation *explanation = g_new0(struct explanation, 1);
    explanation->model = &model->trained;
    explanation->bases = g_new(double, encoder_outputs(model->trained.encoder));
    if (set_up(explanation, model, table, warnings, error))
        return explanation;
    explanation_free(explanation);
    return nullptr;
}

void explanation_free(struct explanation *explanation)
{
    if (!explanation)
        return;
    shapley_free(explanation->shapley);
    scan_close(&explanation->scan);
    row_buffer_clear(&explanation->made_up);
    g_free(explanation->bases);
    g_free(explanation);
}

size_t explanation_piece_rows(const struct explanation *explanation)
{
    return divide_up((size_t)1 << LOG2_PIECE_WORK, explanation->row_work);
}

bool explanation_has_ended(const struct explanation *explanation)
{
    return explanation->rows_done == explanation->scan.table->rows;
}

/* 0 for a regression. A row whose outputs overflowed has no label. */
static size_t explained_class(const struct explanation *explanation, uint32_t label)
{
    const struct model *model = explanation->model;
    if (model->encoder->classes.names.count == 2)
        return model->decision.positive_class;
    return label == NOT_LISTED ? 0 : label;
}

static bool explain_next(struct explanation *explanation, size_t class,
                         struct contributions *contributions, struct error *error)
{
    struct table_scan *scan = &explanation->scan;
    if (explanation->rows_done == scan->rows_done && !scan_encode(scan, error))
        return false;
    const size_t row = explanation->rows_done++ + scan->block.rows - scan->rows_done;
    return shapley_explain(explanation->shapley, (struct row_at){&scan->block, row}, class,
                           contributions, error);
}

/* One cell for each target, which is named only if there are several. */
static void write_titles(const struct encoder *encoder, const char *word, const char *column,
                         struct bytes *out)
{
    const bool several = shapley_width(encoder) > 1;
    for (size_t i = 0; i < shapley_width(encoder); i++) {
        g_autofree char *title =
            g_strconcat(word, several ? "_" : "", several ? encoder->targets[i].name : "",
                        column ? "_" : "", column, nullptr);
        csv_cell_text(out, title);
    }
}

void explanation_csv_header(const struct explanation *explanation, struct bytes *out)
{
    const struct encoder *encoder = explanation->model->encoder;
    if (classifies(explanation))
        csv_cell_text(out, "explained_class");
    write_titles(encoder, "base", nullptr, out);
    for (size_t i = 0; i < encoder->column_count; i++)
        write_titles(encoder, "contribution", encoder->columns[i].name, out);
}

bool explanation_csv_row(struct explanation *explanation, uint32_t label, struct bytes *out,
                         struct error *error)
{
    const struct encoder *encoder = explanation->model->encoder;
    const size_t class = explained_class(explanation, label), width = shapley_width(encoder);
    struct contributions found;
    if (!explain_next(explanation, class, &found, error))
        return false;
    if (classifies(explanation))
        csv_cell_text(out, encoder->classes.names.items[class]);
    for (size_t i = 0; i < width; i++)
        csv_cell_number(out, found.base[i]);
    for (size_t i = 0; i < encoder->column_count * width; i++)
        csv_cell_number(out, found.columns[i]);
    return true;
}

static void emit_by_target(struct bytes *out, const char *key, const double *values, size_t width)
{
    if (width > 1)
        emit_array(out, key);
    for (size_t i = 0; i < width; i++)
        emit_number(out, width > 1 ? nullptr : key, values[i]);
    if (width > 1)
        emit_array_end(out);
}

static void end_json(const struct explanation *explanation, const uint32_t *labels,
                     struct bytes *out)
{
    const struct encoder *encoder = explanation->model->encoder;
    const size_t rows = explanation->rows_done;
    emit_array_end(out);
    emit_array(out, "base");
    for (size_t row = 0; row < rows; row++)
        emit_by_target(out, nullptr,
                       explanation->bases +
                           (labels ? explained_class(explanation, labels[row]) : 0),
                       shapley_width(encoder));
    if (!labels)
        return;
    emit_array_end(out);
    emit_array(out, "explained_classes");
    for (size_t row = 0; row < rows; row++)
        emit_text(out, nullptr,
                  encoder->classes.names.items[explained_class(explanation, labels[row])]);
}

bool explanation_json_row(struct explanation *explanation, const uint32_t *labels,
                          struct bytes *out, struct error *error)
{
    const struct encoder *encoder = explanation->model->encoder;
    const size_t row = explanation->rows_done, width = shapley_width(encoder);
    const size_t class = labels ? explained_class(explanation, labels[row]) : 0;
    struct contributions found;
    if (!explain_next(explanation, class, &found, error))
        return false;
    memcpy(explanation->bases + class, found.base, width * sizeof(double));
    if (row == 0) {
        emit_array_end(out);
        emit_array(out, "contributions");
    }
    emit_object(out, nullptr);
    for (size_t i = 0; i < encoder->column_count; i++)
        emit_by_target(out, encoder->columns[i].name, found.columns + i * width, width);
    emit_object_end(out);
    if (explanation_has_ended(explanation))
        end_json(explanation, labels, out);
    return true;
}
