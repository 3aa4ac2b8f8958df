#include "server/jobs/attempt/scoring.h"

#include "core/base/numbers.h"
#include "core/train/calibration.h"
#include "server/json/emit.h"
#include "server/models/evaluation.h"
#include "server/models/importance.h"
#include "server/models/validation_rows.h"

enum { BLOCK_VALUES = 1 << 16, MAX_BLOCK_ROWS = 1024, MAX_CONFUSED_CLASSES = 100 };

struct run_scorer {
    struct run *run;
    const struct job_plan *plan;
    struct model *model;
    /* Without folds the served network itself answers, in fp32 as it will for users. */
    struct predictor *predictor;
    struct calibration calibration;
    size_t outputs, block_rows;
    float *block;
    size_t kept; /* validation rows */
    float *kept_outputs;
};

static bool predict(const struct run_scorer *scorer, const struct examples *examples,
                    struct range rows, float *outputs, struct error *error)
{
    if (!scorer->predictor) {
        run_predict(scorer->run, examples, rows, outputs);
        calibration_shift(&scorer->calibration, rows.count, scorer->outputs, outputs);
        return true;
    }
    struct examples some = encoder_examples(scorer->model->encoder, rows.count);
    some.dense = some.dense_width ? examples->dense + rows.first * some.dense_width : nullptr;
    some.hot = some.hot_count ? examples->hot + rows.first * some.hot_count : nullptr;
    some.bags = some.bag_count ? examples->bags + rows.first * some.bag_count : nullptr;
    return predictor_run(scorer->predictor, &some, outputs, error);
}

static bool choose_threshold(const struct run_scorer *scorer, struct texts *warnings,
                             struct error *error)
{
    const struct examples *validation = &scorer->plan->data->validation.examples;
    if (scorer->plan->threshold_rule.goal == THRESHOLD_FIXED)
        return true;
    g_autofree float *logits = g_try_new(float, validation->rows * scorer->outputs);
    return (logits || error_no_memory(error)) &&
           predict(scorer, validation, (struct range){0, validation->rows}, logits, error) &&
           decision_choose_threshold(&scorer->model->decision, scorer->plan->threshold_rule, logits,
                                     validation->labels, validation->rows, warnings, error);
}

static void add_block(const struct run_scorer *scorer, const struct held_out *held,
                      struct range rows, struct metrics *metrics)
{
    /* A validation data set is dealt as evaluating it would be, so that the intervals agree too. */
    uint8_t buckets[MAX_BLOCK_ROWS];
    for (size_t i = 0; i < rows.count; i++)
        buckets[i] = scorer->plan->has_validation_dataset
                         ? metrics_bucket(held->table_rows[rows.first + i])
                         : held->buckets[rows.first + i];
    struct truth truth = {rows.count, .buckets = buckets};
    if (held->truth)
        truth.targets = held->truth + rows.first * scorer->outputs;
    else
        truth.labels = held->examples.labels + rows.first;
    metrics_add(metrics, scorer->block, truth);
}

/* Also fills `kept_outputs`, if these are the validation rows. */
static bool add_rows(const struct run_scorer *scorer, const struct held_out *held,
                     struct metrics *metrics, struct error *error)
{
    const size_t total = held->examples.rows, width = scorer->outputs;
    const size_t kept = held == &scorer->plan->data->validation ? scorer->kept : 0;
    for (size_t first = 0, done = 0; first < total; first += scorer->block_rows) {
        const struct range rows = {first, min_size(scorer->block_rows, total - first)};
        if (!predict(scorer, &held->examples, rows, scorer->block, error))
            return false;
        add_block(scorer, held, rows, metrics);
        for (size_t row; done < kept && (row = even_sample(done, kept, total) - first) < rows.count;
             done++)
            memcpy(scorer->kept_outputs + done * width, scorer->block + row * width,
                   width * sizeof(float));
    }
    return true;
}

/* Both must hold: the gain is small, and it may be chance. A wide interval alone is no fault. */
static bool warn_of_no_gain(const struct evaluation *evaluation, struct texts *warnings)
{
    enum { MIN_ROWS = 10 };
    constexpr double SLIGHT = 0.01;
    constexpr double FAIR_AUC = 0.7;
    const struct score *figures = evaluation->scores.figures, *auc = &figures[FIGURE_AUC],
                       *log_loss = &figures[FIGURE_LOG_LOSS];
    if (evaluation->scores.rows < MIN_ROWS)
        return true;
    /* R² is the yardstick of the squared error alone. */
    const bool squared = model_loss(evaluation->model)->kind == LOSS_SQUARED;
    const struct score *gain = &figures[squared ? FIGURE_R2 : FIGURE_D2];
    g_autofree char *evidence = nullptr;
    if (gain->value < 1 - BASELINE_UNLEARNT_SHARE && !(gain->low > SLIGHT))
        evidence = g_strdup_printf("its %s is %.2f, and the %s's is 0", squared ? "R²" : "D²",
                                   gain->value, squared ? "mean" : "constant");
    else if (log_loss->value > BASELINE_UNLEARNT_SHARE * log_loss->baseline &&
             auc->value < FAIR_AUC && !(auc->low > auc->baseline + SLIGHT))
        evidence = g_strdup_printf("its AUC is %.2f, and chance gives 0.5", auc->value);
    return !evidence ||
           texts_add(warnings,
                     "On validation the model is no better than the best constant answer for "
                     "\"%.200s\": %s. If diagnosis finds no fault in training, it needs more "
                     "telling columns or more rows.",
                     evaluation->model->encoder->targets[0].name, evidence);
}

static bool warn_of_silent_classes(const struct evaluation *evaluation, struct texts *warnings)
{
    /* A class with fewer validation rows may well go unanswered by a good model. */
    enum { MIN_ROWS = 20, MIN_POSITIVE_ROWS = 3 };
    const struct model *model = evaluation->model;
    const struct texts *classes = &model->encoder->classes.names;
    const bool two = classes->count == 2;
    struct mention silent = {};
    for (size_t i = 0; i < classes->count; i++) {
        const struct class_counts counts = metrics_of_class(evaluation->metrics, i);
        const bool positive = two && i == model->decision.positive_class;
        if (!counts.predicted && counts.actual >= (positive ? MIN_POSITIVE_ROWS : MIN_ROWS))
            mention_add(&silent, classes->items[i]);
    }
    return !silent.count ||
           texts_add(warnings,
                     "On validation the model never predicts %s for \"%.200s\". To have it do so, "
                     "set %sclass_weights (such as \"balanced\").",
                     mention_text(&silent), model->encoder->targets[0].name,
                     two ? "threshold (such as \"f1\") or " : "");
}

static enum sampling sampling_of(const struct training_data *data)
{
    if (data->kind == SPLIT_TIME)
        return SAMPLING_TIME;
    if (!data->folds)
        return SAMPLING_INDEPENDENT;
    return data->kind == SPLIT_GROUP ? SAMPLING_GROUP_FOLDS : SAMPLING_FOLDS;
}

/* Fills what `scores` has of the validation rows, or of the known groups' rows. */
static bool score_rows(const struct run_scorer *scorer, const struct held_out *held,
                       struct job_scores *scores, struct error *error)
{
    const struct training_data *data = scorer->plan->data;
    struct metrics *metrics = metrics_new(scorer->model, held->examples.rows, error);
    struct evaluation evaluation = {scorer->model, .metrics = metrics};
    bool ok = metrics && add_rows(scorer, held, metrics, error);
    if (ok) {
        metrics_score(metrics, sampling_of(data), &evaluation.scores);
        if (scorer->outputs > MAX_CONFUSED_CLASSES)
            evaluation.scores.confusion = nullptr;
        struct bytes out = {};
        emit_evaluation(&out, &evaluation);
        char **json = held == &data->known ? &scores->known_group_metrics : &scores->metrics;
        ok = (*json = emit_finish(&out)) || error_no_memory(error);
    }
    if (ok && held == &data->validation) {
        memcpy(scores->figures, evaluation.scores.figures, sizeof scores->figures);
        ok = (warn_of_no_gain(&evaluation, &scores->warnings) &&
              warn_of_silent_classes(&evaluation, &scores->warnings)) ||
             error_no_memory(error);
    }
    texts_clear(&evaluation.warnings);
    metrics_free(metrics);
    return ok;
}

bool score_run(struct run *run, const struct job_plan *plan, struct model *model, size_t row_bytes,
               struct job_scores *scores, struct error *error)
{
    const struct training_data *data = plan->data;
    const size_t rows = data->validation.examples.rows, outputs = encoder_outputs(model->encoder);
    if (!rows)
        return true;
    struct run_scorer scorer = {
        run,
        plan,
        model,
        .outputs = outputs,
        .block_rows = min_size(divide_up(BLOCK_VALUES, outputs), MAX_BLOCK_ROWS),
        .kept = min_size(rows, divide_up(row_bytes, validation_row_bytes(model->encoder))),
    };
    scorer.block = g_try_new(float, scorer.block_rows *outputs);
    scorer.kept_outputs = g_try_new(float, scorer.kept *outputs);
    bool ok = ((scorer.block && scorer.kept_outputs) || error_no_memory(error)) &&
              (data->folds || (scorer.predictor = predictor_new(&model->ensemble, &data->train,
                                                                plan->run.kernel, error))) &&
              calibration_fit(&scorer.calibration, run, model->encoder, &model->ensemble, error) &&
              choose_threshold(&scorer, &scores->warnings, error) &&
              score_rows(&scorer, &data->validation, scores, error) &&
              (!data->known.examples.rows || score_rows(&scorer, &data->known, scores, error));
    if (ok && model->encoder->task == TASK_REGRESSION)
        ok =
            conformal_fit(&model->conformal, model->encoder,
                          (struct held_answers){rows, scorer.kept, data->validation.truth,
                                                scorer.kept_outputs, scorer.calibration.shrinkages},
                          error);
    if (ok)
        validation_rows_save(model->encoder, &data->validation, scorer.kept, scorer.kept_outputs,
                             &scores->rows);
    calibration_clear(&scorer.calibration);
    predictor_free(scorer.predictor);
    g_free(scorer.block);
    g_free(scorer.kept_outputs);
    return ok && (!scores->rows.failed || error_no_memory(error));
}

static bool predict_held_out(const void *run, const struct examples *examples, float *outputs,
                             [[maybe_unused]] struct error *error)
{
    run_predict((struct run *)run, examples, (struct range){0, examples->rows}, outputs);
    return true;
}

/* Learning from a row costs three times what answering it does. The networks of all folds but its
 * own have learnt it, and the served ones if they are others. */
static size_t affordable_evaluations(const struct run *run, const struct job_plan *plan,
                                     const struct model *model)
{
    enum { PERCENT = 2, SLIGHT_WORK = 1 << 27 };
    const size_t folds = max_size(1, plan->data->folds), bagged = run_is_bagged(run);
    const size_t trained = 3 * (size_t)run_progress(run).samples * (folds - bagged);
    const size_t work = divide_up(model_row_work(model), bagged ? folds : 1);
    return min_size(max_size(trained / 100 * PERCENT, SLIGHT_WORK / work),
                    importance_most_evaluations(work));
}

bool score_columns(struct run *run, const struct job_plan *plan, const struct model *model,
                   struct job_scores *scores, struct error *error)
{
    /* Without folds it can be measured later, on more rows. */
    enum { MIN_ROWS = 200, MIN_FOLD_ROWS = SPLIT_BUCKETS };
    const struct training_data *data = plan->data;
    const size_t rows = data->validation.examples.rows;
    if (rows < 2 || (plan->is_plain && !data->folds))
        return true;
    struct importance_plan importance = {
        model->encoder,    model_loss(model),           &data->validation,
        sampling_of(data), .predict = predict_held_out, .model = run};
    importance_afford(&importance, rows, affordable_evaluations(run, plan, model));
    return importance.rows < min_size(rows, data->folds ? MIN_FOLD_ROWS : MIN_ROWS) ||
           (scores->importance = importance_json(&importance, MEASURED_ON_VALIDATION, error));
}
