/* The values are the mean of those against each background row. Against one, only the columns that
 * differ can matter, and the model is asked along a walk that starts at the background row and
 * switches one of those columns at each step. */
#include "core/model/shapley.h"

#include "core/base/arena.h"
#include "core/base/random.h"
#include "core/model/metrics.h"

#include <string.h>

enum { EXACT_COLUMNS = 6, EXACT_STEPS = 1 << EXACT_COLUMNS };
enum { BATCH_VALUES = 1 << 18, MAX_BATCH_ROWS = 192 };

struct shapley {
    const struct encoder *encoder;
    const struct predictor *predictor;
    const struct examples *background;
    size_t width, batch_rows;

    uint32_t *differing; /* columns */
    size_t differing_count;
    uint32_t *switches; /* for each step, an index into `differing` */
    size_t steps;
    bool *is_own;    /* by that index: the column now has the explained row's cell */
    double *answers; /* before the first step and after each, x width */

    struct row_buffer batch;
    float *outputs;
    double *probabilities, *base, *columns;
    struct arena arena;
};

static size_t most_steps(const struct encoder *encoder)
{
    const size_t columns = encoder->column_count;
    return columns <= EXACT_COLUMNS ? ((size_t)1 << columns) - 1
                                    : max_size(EXACT_STEPS, 2 * columns);
}

size_t shapley_evaluations(const struct encoder *encoder, size_t background_rows)
{
    return background_rows * (most_steps(encoder) + 1);
}

static void take_arrays(struct shapley *shapley)
{
    const struct encoder *encoder = shapley->encoder;
    const size_t columns = encoder->column_count, outputs = encoder_outputs(encoder),
                 answer_size = shapley->width * sizeof(double);
    struct arena *arena = &shapley->arena;
    shapley->differing = arena_take(arena, columns, sizeof *shapley->differing);
    shapley->switches = arena_take(arena, most_steps(encoder), sizeof *shapley->switches);
    shapley->is_own = arena_take(arena, columns, sizeof *shapley->is_own);
    shapley->answers = arena_take(arena, most_steps(encoder) + 1, answer_size);
    shapley->outputs = arena_take(arena, shapley->batch_rows, outputs * sizeof(float));
    shapley->probabilities = arena_take(arena, outputs, sizeof(double));
    shapley->base = arena_take(arena, 1, answer_size);
    shapley->columns = arena_take(arena, columns, answer_size);
}

struct shapley *shapley_new(const struct encoder *encoder, const struct predictor *predictor,
                            const struct examples *background, struct error *error)
{
    struct shapley *shapley = malloc(sizeof *shapley);
    if (!shapley) {
        (void)error_no_memory(error);
        return nullptr;
    }
    *shapley = (struct shapley){encoder, predictor, background, shapley_width(encoder),
                                .batch_rows =
                                    min_size(MAX_BATCH_ROWS, rows_holding(encoder, BATCH_VALUES))};
    take_arrays(shapley);
    if (!arena_allocate(&shapley->arena, error) ||
        !row_buffer_open(&shapley->batch, encoder, shapley->batch_rows, error)) {
        shapley_free(shapley);
        return nullptr;
    }
    take_arrays(shapley);
    return shapley;
}

void shapley_free(struct shapley *shapley)
{
    if (!shapley)
        return;
    row_buffer_clear(&shapley->batch);
    free(shapley->arena.allocation);
    free(shapley);
}

/* Few columns take a Gray code, which visits every subset. More are switched on in a random order
 * and then off in the same, which is the reverse order walked backward. Such a pair is exact for
 * all that two columns do together. */
static void plan_walk(struct shapley *shapley, uint64_t key)
{
    const size_t count = shapley->differing_count;
    if (count <= EXACT_COLUMNS) {
        shapley->steps = ((size_t)1 << count) - 1;
        for (size_t step = 0; step < shapley->steps; step++)
            shapley->switches[step] = (uint32_t)__builtin_ctzl(step + 1);
        return;
    }
    const size_t pairs = max_size(1, EXACT_STEPS / (2 * count));
    shapley->steps = pairs * 2 * count;
    for (size_t pair = 0; pair < pairs; pair++) {
        uint32_t *order = shapley->switches + pair * 2 * count;
        random_order(random_bits(key, pair), order, count);
        memcpy(order + count, order, count * sizeof *order);
    }
}

/* Answers the batch's first `count` rows, which are the walk's from `first` on. */
static bool answer_batch(struct shapley *shapley, size_t first, size_t count, size_t class,
                         struct error *error)
{
    const struct encoder *encoder = shapley->encoder;
    const size_t outputs = encoder_outputs(encoder);
    struct examples rows = shapley->batch.examples;
    rows.rows = count;
    if (!predictor_run(shapley->predictor, &rows, shapley->outputs, error))
        return false;
    for (size_t row = 0; row < count; row++) {
        const float *output = shapley->outputs + row * outputs;
        double *answer = shapley->answers + (first + row) * shapley->width;
        if (encoder->task == TASK_CLASSIFICATION) {
            metrics_softmax(output, outputs, shapley->probabilities);
            *answer = shapley->probabilities[class];
            continue;
        }
        for (size_t i = 0; i < outputs; i++)
            answer[i] = target_value(&encoder->targets[i], output[i]);
    }
    return true;
}

static bool walk(struct shapley *shapley, struct row_at own, struct row_at other, size_t class,
                 struct error *error)
{
    struct row_buffer *batch = &shapley->batch;
    memset(shapley->is_own, 0, shapley->differing_count * sizeof *shapley->is_own);
    row_buffer_set_row(batch, 0, other);
    for (size_t step = 0;; step++) {
        const size_t place = step % shapley->batch_rows, next = (place + 1) % shapley->batch_rows;
        if ((next == 0 || step == shapley->steps) &&
            !answer_batch(shapley, step - place, place + 1, class, error))
            return false;
        if (step == shapley->steps)
            return true;
        const size_t index = shapley->switches[step];
        shapley->is_own[index] = !shapley->is_own[index];
        if (next != place)
            row_buffer_set_row(batch, next, (struct row_at){&batch->examples, place});
        row_buffer_set_column(batch, next, shapley->encoder, shapley->differing[index],
                              shapley->is_own[index] ? own : other);
    }
}

/* Credits a column with a share of how the answer changed between two points of the walk. */
static void credit(const struct shapley *shapley, size_t index, size_t from, size_t to,
                   double share)
{
    const size_t width = shapley->width;
    double *column = shapley->columns + shapley->differing[index] * width;
    for (size_t i = 0; i < width; i++)
        column[i] += share / (double)shapley->background->rows *
                     (shapley->answers[to * width + i] - shapley->answers[from * width + i]);
}

static void credit_subsets(const struct shapley *shapley)
{
    const size_t count = shapley->differing_count;
    size_t step_of[EXACT_STEPS] = {};
    for (size_t step = 0; step <= shapley->steps; step++)
        step_of[step ^ step >> 1] = step;
    /* By a subset's size: the share of all orders in which just those columns precede another. */
    double shares[EXACT_COLUMNS] = {};
    for (size_t size = 0; size < count; size++)
        shares[size] =
            size ? shares[size - 1] * (double)size / (double)(count - size) : 1 / (double)count;
    for (size_t subset = 0; subset <= shapley->steps; subset++)
        for (size_t index = 0; index < count; index++)
            if (!(subset >> index & 1))
                credit(shapley, index, step_of[subset], step_of[subset | (size_t)1 << index],
                       shares[__builtin_popcountl(subset)]);
}

static void credit_orders(const struct shapley *shapley)
{
    const size_t count = shapley->differing_count;
    const double share = (double)count / (double)shapley->steps;
    for (size_t step = 0; step < shapley->steps; step++)
        credit(shapley, shapley->switches[step], step, step + 1, step / count % 2 ? -share : share);
}

bool shapley_explain(struct shapley *shapley, struct row_at row, size_t class,
                     struct contributions *contributions, struct error *error)
{
    const size_t columns = shapley->encoder->column_count, rows = shapley->background->rows;
    memset(shapley->base, 0, shapley->width * sizeof(double));
    memset(shapley->columns, 0, columns * shapley->width * sizeof(double));
    for (struct row_at other = {shapley->background, 0}; other.row < rows; other.row++) {
        shapley->differing_count = 0;
        for (size_t column = 0; column < columns; column++)
            if (column_differs(shapley->encoder, column, row, other))
                shapley->differing[shapley->differing_count++] = (uint32_t)column;
        plan_walk(shapley, random_bits(random_key(0, RANDOM_SHAPLEY), other.row));
        if (!walk(shapley, row, other, class, error))
            return false;
        (shapley->differing_count <= EXACT_COLUMNS ? credit_subsets : credit_orders)(shapley);
        for (size_t i = 0; i < shapley->width; i++)
            shapley->base[i] += shapley->answers[i] / (double)rows;
    }
    *contributions = (struct contributions){shapley->base, shapley->columns};
    return true;
}
