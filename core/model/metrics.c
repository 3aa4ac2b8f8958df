#include "core/model/metrics.h"

#include "core/base/numbers.h"
#include "core/base/random.h"
#include "core/base/variance.h"
#include "core/data/effects.h"

/* In the target's scaled units, whose squares don't overflow. */
struct target_sums {
    struct running_variance truth;
    double squares, distance;
    double residuals; /* with their signs; only by bucket */
};

struct row_sums {
    double rows, loss, brier;
};

struct metrics {
    const struct model *model;
    enum task task;
    size_t outputs, rows;

    /* These three are by bucket. */
    struct row_sums sums[SPLIT_BUCKETS];
    struct class_counts (*classes)[SPLIT_BUCKETS];
    struct target_sums (*targets)[SPLIT_BUCKETS];
    size_t *confusion;
    struct calibration_bin calibration[CALIBRATION_BINS];
    double *probabilities; /* room for one row's */

    /* For what no sum gives, a sample: one row from each stretch of `stride`. */
    size_t stride, room, kept;
    struct range scored; /* the outputs; two classes mirror each other, so only the positive one */
    float *values;       /* for each of those, `room` log probabilities or scaled targets */
    uint32_t *labels;
    uint8_t *buckets;
    uint64_t *ranked; /* 2 x room */
};

static size_t sample_stride(size_t outputs, size_t rows)
{
    return divide_up(max_size(rows, 1), METRICS_MAX_SCORES / outputs);
}

size_t metrics_bytes(size_t outputs, size_t max_rows)
{
    const size_t room = divide_up(max_rows, sample_stride(outputs, max_rows));
    const size_t confused = outputs <= METRICS_MAX_CONFUSION ? outputs * outputs : 0;
    return sizeof(struct metrics) + confused * sizeof(size_t) +
           outputs * sizeof(struct target_sums[SPLIT_BUCKETS]) +
           room * (outputs * sizeof(float) + sizeof(uint32_t) + 1 + 2 * sizeof(uint64_t));
}

static bool make_room(struct metrics *metrics)
{
    const size_t outputs = metrics->outputs, room = metrics->room;
    if (!(metrics->values = calloc(metrics->scored.count * room, sizeof *metrics->values)) ||
        !(metrics->buckets = calloc(room, sizeof *metrics->buckets)))
        return false;
    if (metrics->task == TASK_REGRESSION)
        return (metrics->targets = calloc(outputs, sizeof *metrics->targets));
    return (metrics->classes = calloc(outputs, sizeof *metrics->classes)) &&
           (metrics->probabilities = calloc(outputs, sizeof *metrics->probabilities)) &&
           (metrics->labels = calloc(room, sizeof *metrics->labels)) &&
           (metrics->ranked = calloc(2 * room, sizeof *metrics->ranked)) &&
           (outputs > METRICS_MAX_CONFUSION ||
            (metrics->confusion = calloc(outputs * outputs, sizeof *metrics->confusion)));
}

struct metrics *metrics_new(const struct model *model, size_t max_rows, struct error *error)
{
    struct metrics *metrics = calloc(1, sizeof *metrics);
    if (metrics) {
        metrics->model = model;
        metrics->task = model->encoder->task;
        metrics->outputs = encoder_outputs(model->encoder);
        metrics->stride = sample_stride(metrics->outputs, max_rows);
        metrics->room = divide_up(max_size(max_rows, 1), metrics->stride);
        metrics->scored = metrics->task == TASK_CLASSIFICATION && metrics->outputs == 2
                              ? (struct range){model->decision.positive_class, 1}
                              : (struct range){0, metrics->outputs};
        if (make_room(metrics))
            return metrics;
    }
    metrics_free(metrics);
    (void)error_no_memory(error);
    return nullptr;
}

void metrics_free(struct metrics *metrics)
{
    if (!metrics)
        return;
    free(metrics->classes);
    free(metrics->targets);
    free(metrics->confusion);
    free(metrics->probabilities);
    free(metrics->values);
    free(metrics->labels);
    free(metrics->buckets);
    free(metrics->ranked);
    free(metrics);
}

/* Gathering. */

/* The row's place in its stretch, turned by a random amount for each stretch. */
static size_t shuffled_place(size_t row, size_t stretch)
{
    return (row + random_bits(random_key(0, RANDOM_PROBE), row / stretch) % stretch) % stretch;
}

uint8_t metrics_bucket(size_t row)
{
    return (uint8_t)shuffled_place(row, SPLIT_BUCKETS);
}

static bool is_sampled(const struct metrics *metrics)
{
    return metrics->stride == 1 || shuffled_place(metrics->rows, metrics->stride) == 0;
}

static void calibrate(struct metrics *metrics, double probability, bool came_true)
{
    const double place = ceil(probability * CALIBRATION_BINS) - 1;
    struct calibration_bin *bin = &metrics->calibration[place > 0 ? (size_t)place : 0];
    bin->rows++;
    bin->expected += probability;
    bin->observed += came_true;
}

double metrics_softmax(const float *logits, size_t classes, double *probabilities)
{
    const size_t best = argmax(logits, classes);
    double rest = 0;
    for (size_t i = 0; i < classes; i++) {
        probabilities[i] = i == best ? 1 : exp((double)logits[i] - logits[best]);
        rest += i == best ? 0 : probabilities[i];
    }
    for (size_t i = 0; i < classes; i++)
        probabilities[i] /= 1 + rest;
    return -log1p(rest);
}

static void add_probabilities(struct metrics *metrics, const float *logits, uint32_t label,
                              uint8_t bucket)
{
    const size_t best = argmax(logits, metrics->outputs);
    const struct range scored = metrics->scored;
    const double peak = logits[best],
                 log_top = metrics_softmax(logits, metrics->outputs, metrics->probabilities);
    metrics->sums[bucket].loss += peak - logits[label] - log_top;
    for (size_t i = scored.first; i < scored.first + scored.count; i++) {
        const double miss = metrics->probabilities[i] - (i == label);
        metrics->sums[bucket].brier += miss * miss;
    }
    const size_t watched = scored.count == 1 ? scored.first : best;
    calibrate(metrics, metrics->probabilities[watched], watched == label);
    if (!is_sampled(metrics))
        return;
    /* Unlike probabilities, logarithms still rank rows of which the model is very sure. */
    for (size_t i = 0; i < scored.count; i++)
        metrics->values[i * metrics->room + metrics->kept] =
            (float)(logits[scored.first + i] - peak + log_top);
    metrics->labels[metrics->kept] = label;
    metrics->buckets[metrics->kept++] = bucket;
}

static bool add_class(struct metrics *metrics, const float *logits, uint32_t label, uint8_t bucket)
{
    const size_t classes = metrics->outputs;
    if (label >= classes)
        return false;
    const size_t answer = decision_label(&metrics->model->decision, logits, classes);
    metrics->classes[label][bucket].actual++;
    metrics->classes[answer][bucket].predicted++;
    metrics->classes[label][bucket].right += answer == label;
    if (metrics->confusion)
        metrics->confusion[label * classes + answer]++;
    add_probabilities(metrics, logits, label, bucket);
    return true;
}

static const struct loss *loss_of(const struct metrics *metrics)
{
    return model_loss(metrics->model);
}

/* One target's part of a row's loss. */
static double loss_of_output(const struct metrics *metrics, double output, double truth)
{
    const struct loss *loss = loss_of(metrics);
    return loss_type(loss->kind)->of_output(loss, output, truth).value / (double)metrics->outputs;
}

static bool add_targets(struct metrics *metrics, const float *outputs, const double *targets,
                        uint8_t bucket)
{
    for (size_t i = 0; i < metrics->outputs; i++)
        if (isnan(targets[i]))
            return false;
    const bool sampled = is_sampled(metrics);
    for (size_t i = 0; i < metrics->outputs; i++) {
        const struct target_column *column = &metrics->model->encoder->targets[i];
        const double truth = (targets[i] - column->center) / column->stddev;
        const double residual = (target_value(column, outputs[i]) - targets[i]) / column->stddev;
        struct target_sums *sums = &metrics->targets[i][bucket];
        variance_add(&sums->truth, truth, 1);
        sums->residuals += residual;
        sums->squares += residual * residual;
        sums->distance += fabs(residual);
        metrics->sums[bucket].loss +=
            loss_of_output(metrics, column->log_link ? outputs[i] : truth + residual, truth);
        if (sampled)
            metrics->values[i * metrics->room + metrics->kept] = (float)truth;
    }
    if (sampled)
        metrics->buckets[metrics->kept++] = bucket;
    return true;
}

void metrics_add(struct metrics *metrics, const float *outputs, struct truth truth)
{
    const size_t width = metrics->outputs;
    for (size_t row = 0; row < truth.rows; row++, outputs += width) {
        const uint8_t bucket = truth.buckets[row];
        const bool counts = metrics->task == TASK_REGRESSION
                                ? add_targets(metrics, outputs, truth.targets + row * width, bucket)
                                : add_class(metrics, outputs, truth.labels[row], bucket);
        metrics->sums[bucket].rows += counts;
        metrics->rows += counts;
    }
}

/* Scoring. Most figures are means over the outputs, so they are gathered as such. */

enum {
    BASELINE = SUBSETS,
    TRIALS
}; /* the constant answer's, and the mean of 1 / a share's trials */

struct figure_means {
    struct running_variance of[TRIALS + 1][FIGURE_COUNT];
};

static void mean_add(struct running_variance *mean, double value)
{
    variance_add(mean, value, !isnan(value));
}

static double mean_of(const struct running_variance *mean)
{
    return mean->weight > 0 ? mean->mean : NAN;
}

static struct row_sums row_sums_in(const struct row_sums *buckets, size_t subset)
{
    struct row_sums all = {};
    for (size_t bucket = 0; bucket < SPLIT_BUCKETS; bucket++) {
        const struct row_sums *one = &buckets[bucket];
        if (bucket != subset)
            all = (struct row_sums){all.rows + one->rows, all.loss + one->loss,
                                    all.brier + one->brier};
    }
    return all;
}

static double mean_loss(const struct row_sums *buckets, size_t subset)
{
    const struct row_sums sums = row_sums_in(buckets, subset);
    return sums.loss / sums.rows;
}

static struct class_counts class_counts_in(const struct metrics *metrics, size_t class,
                                           size_t subset)
{
    struct class_counts all = {};
    for (size_t bucket = 0; bucket < SPLIT_BUCKETS; bucket++) {
        const struct class_counts *one = &metrics->classes[class][bucket];
        if (bucket != subset)
            all = (struct class_counts){all.actual + one->actual, all.predicted + one->predicted,
                                        all.right + one->right};
    }
    return all;
}

struct class_counts metrics_of_class(const struct metrics *metrics, size_t class)
{
    return class_counts_in(metrics, class, ALL_ROWS);
}

static double ratio(size_t part, size_t whole)
{
    return (double)part / (double)max_size(whole, 1);
}

static void add_label_figures(struct running_variance *means, struct class_counts counts)
{
    if (!counts.actual && !counts.predicted)
        return;
    mean_add(&means[FIGURE_F1], ratio(2 * counts.right, counts.actual + counts.predicted));
    mean_add(&means[FIGURE_PRECISION], ratio(counts.right, counts.predicted));
    mean_add(&means[FIGURE_RECALL], ratio(counts.right, counts.actual));
}

static void add_trials(struct running_variance *means, struct class_counts counts, size_t rows)
{
    /* By chance, an AUC varies as a share does of three times the smaller side's rows. */
    const size_t side = min_size(counts.actual, rows - counts.actual);
    if (side)
        mean_add(&means[FIGURE_AUC], ratio(1, 3 * side));
    if (counts.actual)
        mean_add(&means[FIGURE_AVERAGE_PRECISION], ratio(1, counts.actual));
    if (!counts.actual && !counts.predicted)
        return;
    mean_add(&means[FIGURE_F1], ratio(1, counts.actual + counts.predicted));
    mean_add(&means[FIGURE_PRECISION], ratio(1, counts.predicted));
    mean_add(&means[FIGURE_RECALL], ratio(1, counts.actual));
}

static void score_class(struct metrics *metrics, size_t class, struct figure_means *means,
                        struct curves *curves)
{
    const float *values = metrics->values + (class - metrics->scored.first) * metrics->room;
    for (size_t row = 0; row < metrics->kept; row++)
        metrics->ranked[row] =
            ranked_row(values[row], metrics->labels[row] == class, metrics->buckets[row]);
    curves_trace(curves, metrics->ranked, metrics->kept);
    for (size_t subset = 0; subset < SUBSETS; subset++) {
        add_label_figures(means->of[subset], class_counts_in(metrics, class, subset));
        mean_add(&means->of[subset][FIGURE_AUC], curves->auc[subset]);
        mean_add(&means->of[subset][FIGURE_AVERAGE_PRECISION], curves->average_precision[subset]);
    }
    add_trials(means->of[TRIALS], metrics_of_class(metrics, class), metrics->rows);
}

static void score_constant_class(const struct metrics *metrics, struct running_variance *means)
{
    const size_t rows = metrics->rows;
    size_t commonest = 0, most = 0;
    double entropy = 0, brier = 0;
    for (size_t class = 0; class < metrics->outputs; class++) {
        const size_t actual = metrics_of_class(metrics, class).actual;
        entropy -= actual ? ratio(actual, rows) * log(ratio(actual, rows)) : 0;
        commonest = actual > most ? class : commonest;
        most = max_size(actual, most);
    }
    for (size_t i = 0; i < metrics->scored.count; i++) {
        const size_t class = metrics->scored.first + i;
        const size_t actual = metrics_of_class(metrics, class).actual;
        add_label_figures(means, class == commonest ? (struct class_counts){actual, rows, actual}
                                                    : (struct class_counts){.actual = actual});
        mean_add(&means[FIGURE_AUC], actual && actual < rows ? 0.5 : NAN);
        mean_add(&means[FIGURE_AVERAGE_PRECISION], actual ? ratio(actual, rows) : NAN);
        brier += ratio(actual, rows) * ratio(rows - actual, rows);
    }
    mean_add(&means[FIGURE_ACCURACY], ratio(most, rows));
    mean_add(&means[FIGURE_LOSS], entropy);
    mean_add(&means[FIGURE_LOG_LOSS], entropy);
    mean_add(&means[FIGURE_BRIER], brier);
}

static void score_classes(struct metrics *metrics, struct figure_means *means,
                          struct curves *curves)
{
    for (size_t subset = 0; subset < SUBSETS; subset++) {
        const struct row_sums sums = row_sums_in(metrics->sums, subset);
        size_t right = 0;
        for (size_t class = 0; class < metrics->outputs; class++)
            right += class_counts_in(metrics, class, subset).right;
        mean_add(&means->of[subset][FIGURE_ACCURACY], (double)right / sums.rows);
        mean_add(&means->of[subset][FIGURE_LOG_LOSS], sums.loss / sums.rows);
        mean_add(&means->of[subset][FIGURE_BRIER], sums.brier / sums.rows);
    }
    mean_add(&means->of[TRIALS][FIGURE_ACCURACY], ratio(1, metrics->rows));
    for (size_t i = 0; i < metrics->scored.count; i++)
        score_class(metrics, metrics->scored.first + i, means, curves);
    score_constant_class(metrics, means->of[BASELINE]);
}

static struct target_sums target_sums_in(const struct metrics *metrics, size_t target,
                                         size_t subset)
{
    struct target_sums all = {};
    for (size_t bucket = 0; bucket < SPLIT_BUCKETS; bucket++) {
        const struct target_sums *one = &metrics->targets[target][bucket];
        if (bucket == subset || one->truth.weight == 0)
            continue;
        if (all.truth.weight == 0) { /* copied, so that a constant keeps a variance of exactly 0 */
            all = *one;
            continue;
        }
        variance_add(&all.truth, one->truth.mean, one->truth.weight);
        all.truth.squares += one->truth.squares;
        all.squares += one->squares;
        all.distance += one->distance;
    }
    return all;
}

/* The share of the squared error that the buckets' mean residuals explain, for the target where it
 * is greatest. NaN if the buckets are too small to tell. */
static double bias_share(const struct metrics *metrics)
{
    double most = 0;
    for (size_t target = 0; target < metrics->outputs; target++) {
        struct anova anova = {.rows = metrics->rows};
        for (size_t bucket = 0; bucket < SPLIT_BUCKETS; bucket++) {
            const struct target_sums *one = &metrics->targets[target][bucket];
            anova.levels += one->truth.weight > 0;
            anova.total += one->squares;
            anova.within += one->squares - pow(one->residuals, 2) / fmax(one->truth.weight, 1);
        }
        if (anova.rows < 2 * anova.levels)
            return NAN;
        most = fmax(most, anova_share(anova));
    }
    return fmin(most, 1);
}

static struct target_metrics errors_of(const struct metrics *metrics, size_t target,
                                       struct target_sums sums)
{
    const double unit = metrics->model->encoder->targets[target].stddev, rows = sums.truth.weight;
    return (struct target_metrics){
        .rmse = unit * sqrt(sums.squares / rows),
        .mae = unit * sums.distance / rows,
        .r2 = sums.truth.squares > 0 ? 1 - sums.squares / sums.truth.squares : NAN};
}

struct target_metrics metrics_of_target(const struct metrics *metrics, size_t target)
{
    return errors_of(metrics, target, target_sums_in(metrics, target, ALL_ROWS));
}

/* The sums of always giving the answer that is best by the loss. Adds its part to `buckets`. */
static struct target_sums constant_sums(const struct metrics *metrics, size_t target,
                                        struct row_sums *buckets)
{
    const struct running_variance truth = target_sums_in(metrics, target, ALL_ROWS).truth;
    const float *values = metrics->values + target * metrics->room;
    const struct examples sample = {.rows = metrics->kept, .targets = values};
    const struct loss_type *type = loss_type(loss_of(metrics)->kind);
    double output = 0, distance = 0;
    type->best_constant(loss_of(metrics), &sample, 1, &output);
    const double answer = type->log_link ? exp(output) : output;
    for (size_t row = 0; row < sample.rows; row++) {
        distance += fabs(answer - values[row]);
        buckets[metrics->buckets[row]].loss += loss_of_output(metrics, output, values[row]);
    }
    /* From the sample's own mean, so that answering that has an R² of exactly 0. */
    const double bias = answer - targets_mean((struct target_values){&sample, 0, 1});
    return (struct target_sums){truth, truth.squares + truth.weight * bias * bias,
                                .distance = distance * truth.weight / (double)sample.rows};
}

static void score_targets(const struct metrics *metrics, struct figure_means *means)
{
    constexpr double LEAST_LOSS = 1e-30; /* below it, the targets are constant */
    const double count = (double)metrics->outputs;
    struct row_sums constant[SPLIT_BUCKETS] = {};
    for (size_t subset = 0; subset <= BASELINE; subset++) {
        struct target_metrics all = {};
        for (size_t i = 0; i < metrics->outputs; i++) {
            const struct target_metrics one =
                errors_of(metrics, i,
                          subset == BASELINE ? constant_sums(metrics, i, constant)
                                             : target_sums_in(metrics, i, subset));
            all.rmse = hypot(all.rmse, one.rmse / sqrt(count));
            all.mae += one.mae / count;
            all.r2 += one.r2 / count;
        }
        mean_add(&means->of[subset][FIGURE_RMSE], all.rmse);
        mean_add(&means->of[subset][FIGURE_MAE], all.mae);
        mean_add(&means->of[subset][FIGURE_R2], all.r2);
    }
    for (size_t row = 0; row < metrics->kept; row++)
        constant[metrics->buckets[row]].rows++;
    for (size_t subset = 0; subset <= BASELINE; subset++) {
        const double baseline = mean_loss(constant, subset);
        const double loss = subset == BASELINE ? baseline : mean_loss(metrics->sums, subset);
        mean_add(&means->of[subset][FIGURE_D2], baseline > LEAST_LOSS ? 1 - loss / baseline : NAN);
    }
    mean_add(&means->of[BASELINE][FIGURE_LOSS], mean_loss(constant, ALL_ROWS));
}

void metrics_score(struct metrics *metrics, enum sampling sampling, struct scores *scores)
{
    *scores = (struct scores){metrics->rows, metrics->kept, .confusion = metrics->confusion};
    memcpy(scores->calibration, metrics->calibration, sizeof scores->calibration);
    struct figure_means means = {};
    for (size_t subset = 0; subset < SUBSETS; subset++)
        mean_add(&means.of[subset][FIGURE_LOSS], mean_loss(metrics->sums, subset));
    if (metrics->task == TASK_REGRESSION)
        score_targets(metrics, &means);
    else
        score_classes(metrics, &means, &scores->curves);

    const double bias =
        sampling == SAMPLING_TIME && metrics->task == TASK_REGRESSION ? bias_share(metrics) : NAN;
    for (enum figure figure = 0; figure < FIGURE_COUNT; figure++) {
        struct score *score = &scores->figures[figure];
        score->value = mean_of(&means.of[ALL_ROWS][figure]);
        score->baseline = mean_of(&means.of[BASELINE][figure]);
        for (size_t bucket = 0; bucket < SPLIT_BUCKETS; bucket++)
            score->without[bucket] =
                metrics->sums[bucket].rows > 0 ? mean_of(&means.of[bucket][figure]) : NAN;
        /* A mean of k shares is as steady as one of k times their trials' harmonic mean. */
        const struct running_variance *inverse = &means.of[TRIALS][figure];
        score_set_interval(score, figure, sampling, inverse->weight / mean_of(inverse));
        score_allow_for_bias(score, figure, bias);
    }
}
