#include "core/model/importance.h"

#include "core/base/arena.h"
#include "core/base/random.h"
#include "core/base/variance.h"
#include "core/data/row_buffer.h"
#include "core/model/metrics.h"

#include <assert.h>

enum { MAX_ROWS = 20000, MAX_VALUES = 1 << 24, MAX_REPEATS = 10 };
enum { BLOCK_VALUES = 1 << 17, MAX_BLOCK_ROWS = 384 };

void importance_afford(struct importance_plan *plan, size_t available, size_t evaluations)
{
    const size_t columns = plan->encoder->column_count;
    const size_t most = min_size(MAX_ROWS, rows_holding(plan->encoder, MAX_VALUES));
    plan->rows = min_size(min_size(available, most), evaluations / (columns + 1));
    plan->repeats = plan->rows ? min_size(min_size(MAX_REPEATS, MAX_ROWS / plan->rows),
                                          (evaluations / plan->rows - 1) / columns)
                               : 0;
}

struct shuffler {
    const struct importance_plan *plan;
    struct range folds[MAX_FOLDS]; /* of the held-out rows */
    double *target_weights;        /* by which losses become shares of R² or D² */
    double *probabilities;
    double (*rises)[SPLIT_BUCKETS]; /* by column: sums over the rows of each bucket */
    size_t bucket_rows[SPLIT_BUCKETS];

    /* The rows at hand. */
    struct row_buffer block;
    uint32_t *rows;
    uint8_t *block_folds;
    float *outputs;
    double *losses; /* with no column shuffled */
};

static void take_arrays(struct shuffler *shuffler, size_t rows, struct arena *arena)
{
    const struct encoder *encoder = shuffler->plan->encoder;
    const size_t outputs = encoder_outputs(encoder);
    shuffler->target_weights = arena_take(arena, outputs, sizeof(double));
    shuffler->probabilities = arena_take(arena, outputs, sizeof(double));
    shuffler->rises = arena_take(arena, encoder->column_count, sizeof *shuffler->rises);
    shuffler->rows = arena_take(arena, rows, sizeof *shuffler->rows);
    shuffler->block_folds = arena_take(arena, rows, sizeof *shuffler->block_folds);
    shuffler->outputs = arena_take(arena, rows, outputs * sizeof(float));
    shuffler->losses = arena_take(arena, rows, sizeof *shuffler->losses);
}

static void find_folds(struct shuffler *shuffler)
{
    const struct examples *examples = &shuffler->plan->held_out->examples;
    for (size_t row = 0; row < examples->rows; row++) {
        struct range *fold = &shuffler->folds[examples->folds[row]];
        *fold = (struct range){row - fold->count, fold->count + 1};
    }
}

/* As in the scores, R² is the mean of the targets' own, while D² pools them. */
static bool weigh_targets(const struct shuffler *shuffler, struct error *error)
{
    const struct importance_plan *plan = shuffler->plan;
    const size_t targets = plan->encoder->target_count;
    struct examples examples = plan->held_out->examples;
    examples.weights = nullptr;
    double baseline = 0;
    if (!loss_baseline(plan->loss, &examples, targets, &baseline, error))
        return false;
    for (size_t i = 0; i < targets; i++) {
        if (importance_figure(plan->loss) == FIGURE_R2) {
            struct running_variance variance = {};
            for (size_t row = 0; row < examples.rows; row++)
                variance_add(&variance, examples.targets[row * targets + i], 1);
            baseline = variance.squares / variance.weight;
        }
        shuffler->target_weights[i] = baseline > 0 ? 1 / baseline / (double)targets : 0;
    }
    return true;
}

/* Of the block's `index`th row, by the latest outputs. */
static double loss_of(const struct shuffler *shuffler, size_t index)
{
    const struct encoder *encoder = shuffler->plan->encoder;
    const struct held_out *held = shuffler->plan->held_out;
    const size_t count = encoder_outputs(encoder), row = shuffler->rows[index];
    const float *outputs = shuffler->outputs + index * count;
    if (encoder->task == TASK_CLASSIFICATION)
        return (double)outputs[argmax(outputs, count)] - outputs[held->examples.labels[row]] -
               metrics_softmax(outputs, count, shuffler->probabilities);
    const struct loss *loss = shuffler->plan->loss;
    double sum = 0;
    for (size_t i = 0; i < count; i++) {
        const struct target_column *target = &encoder->targets[i];
        const double output =
            target->log_link ? outputs[i]
                             : (target_value(target, outputs[i]) - target->center) / target->stddev;
        sum += shuffler->target_weights[i] *
               loss_type(loss->kind)
                   ->of_output(loss, output, held->examples.targets[row * count + i])
                   .value;
    }
    return sum;
}

/* Another row of the same fold. The networks that answer have learnt those of other folds, and
 * would know such a row by its id. */
static size_t donor_of(const struct shuffler *shuffler, size_t row, size_t repeat)
{
    const struct range fold = shuffler->folds[shuffler->plan->held_out->examples.folds[row]];
    if (fold.count < 2)
        return row;
    const uint64_t key = random_bits(random_key(0, RANDOM_IMPORTANCE), 1 + repeat);
    return fold.first +
           (row - fold.first + 1 + random_bits(key, row) % (fold.count - 1)) % fold.count;
}

static bool predict_block(const struct shuffler *shuffler, struct error *error)
{
    const struct importance_plan *plan = shuffler->plan;
    if (plan->stop && *plan->stop)
        return error_set(error, ERROR_BUSY, "stopping", "the daemon is stopping; ask again");
    return plan->predict(plan->model, &shuffler->block.examples, shuffler->outputs, error);
}

static bool shuffle_column(struct shuffler *shuffler, size_t column, struct error *error)
{
    const struct importance_plan *plan = shuffler->plan;
    const struct examples *examples = &plan->held_out->examples;
    const size_t count = shuffler->block.examples.rows;
    for (size_t repeat = 0; repeat < plan->repeats; repeat++) {
        for (size_t i = 0; i < count; i++)
            row_buffer_set_column(
                &shuffler->block, i, plan->encoder, column,
                (struct row_at){examples, donor_of(shuffler, shuffler->rows[i], repeat)});
        if (!predict_block(shuffler, error))
            return false;
        for (size_t i = 0; i < count; i++)
            shuffler->rises[column][plan->held_out->buckets[shuffler->rows[i]]] +=
                (loss_of(shuffler, i) - shuffler->losses[i]) / (double)plan->repeats;
    }
    for (size_t i = 0; i < count; i++)
        row_buffer_set_column(&shuffler->block, i, plan->encoder, column,
                              (struct row_at){examples, shuffler->rows[i]});
    return true;
}

/* `sample` is a range of the rows that are scored. */
static bool shuffle_block(struct shuffler *shuffler, struct range sample, struct error *error)
{
    const struct importance_plan *plan = shuffler->plan;
    const struct examples *examples = &plan->held_out->examples;
    const uint64_t key = random_bits(random_key(0, RANDOM_IMPORTANCE), 0);
    assert(plan->rows > 0 && examples->rows >= plan->rows);
    shuffler->block.examples.rows = sample.count;
    shuffler->block.examples.folds = shuffler->block_folds;
    for (size_t i = 0; i < sample.count; i++) {
        const size_t row = random_stratified(key, sample.first + i, plan->rows, examples->rows);
        shuffler->rows[i] = (uint32_t)row;
        shuffler->block_folds[i] = examples->folds[row];
        shuffler->bucket_rows[plan->held_out->buckets[row]]++;
        row_buffer_set_row(&shuffler->block, i, (struct row_at){examples, row});
    }
    bool ok = predict_block(shuffler, error);
    for (size_t i = 0; ok && i < sample.count; i++)
        shuffler->losses[i] = loss_of(shuffler, i);
    for (size_t column = 0; ok && column < plan->encoder->column_count; column++)
        ok = shuffle_column(shuffler, column, error);
    return ok;
}

static struct importance sum_up(const struct shuffler *shuffler, size_t column)
{
    const double *rises = shuffler->rises[column];
    const size_t rows = shuffler->plan->rows;
    double sum = 0;
    for (size_t bucket = 0; bucket < SPLIT_BUCKETS; bucket++)
        sum += rises[bucket];
    struct score score = {.value = sum / (double)rows};
    for (size_t bucket = 0; bucket < SPLIT_BUCKETS; bucket++) {
        const size_t own = shuffler->bucket_rows[bucket];
        score.without[bucket] =
            own && own < rows ? (sum - rises[bucket]) / (double)(rows - own) : NAN;
    }
    score_set_difference_interval(&score, shuffler->plan->sampling);
    return (struct importance){column, score.value, score.low, score.high};
}

static int greatest_first(const void *left, const void *right)
{
    const struct importance *a = left, *b = right;
    const double x = fmax(a->value, -INFINITY), y = fmax(b->value, -INFINITY); /* NaN is last */
    return x != y ? (x < y) - (x > y) : (a->column > b->column) - (a->column < b->column);
}

bool importance_measure(const struct importance_plan *plan, struct importance *columns,
                        struct error *error)
{
    const struct encoder *encoder = plan->encoder;
    const size_t block_rows =
        min_size(min_size(MAX_BLOCK_ROWS, divide_up(BLOCK_VALUES, encoder_outputs(encoder))),
                 rows_holding(encoder, BLOCK_VALUES));
    struct shuffler shuffler = {.plan = plan};
    struct arena arena = {};
    take_arrays(&shuffler, block_rows, &arena);
    bool ok = arena_allocate(&arena, error) &&
              row_buffer_open(&shuffler.block, encoder, block_rows, error);
    if (ok) {
        take_arrays(&shuffler, block_rows, &arena);
        find_folds(&shuffler);
        ok = encoder->task == TASK_CLASSIFICATION || weigh_targets(&shuffler, error);
    }
    for (size_t first = 0; ok && first < plan->rows; first += block_rows)
        ok = shuffle_block(&shuffler,
                           (struct range){first, min_size(block_rows, plan->rows - first)}, error);
    for (size_t column = 0; ok && column < encoder->column_count; column++)
        columns[column] = sum_up(&shuffler, column);
    if (ok)
        qsort(columns, encoder->column_count, sizeof *columns, greatest_first);
    row_buffer_clear(&shuffler.block);
    free(arena.allocation);
    return ok;
}
