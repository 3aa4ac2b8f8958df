/* Every kernel's loss and gradient against plain loops in double precision, which are in turn held
 * to finite differences. */
#include "core/base/numbers.h"
#include "core/kernels/dispatch.h"
#include "core/model/model.h"
#include "tests/unit/core/trial.h"

#include <stdlib.h>
#include <string.h>

enum { WIDEST = 2400, DEEPEST = 4 };

struct reference {
    const struct trial *trial;
    double *parameters, *gradient;
    size_t count;
    double values[DEEPEST + 1][WIDEST], derivatives[DEEPEST + 1][WIDEST],
        deltas[DEEPEST + 1][WIDEST];
};

static void activate(enum layer_kind activation, double *value, double *derivative)
{
    double z = *value, s = 1 / (1 + exp(-z)), leak = z > 0 ? 1 : 0.01;
    *value = (double[]){fmax(z, 0), z * leak, tanh(z), s, z * s}[activation];
    *derivative = (double[]){z > 0, leak, 1 - tanh(z) * tanh(z), s * (1 - s),
                             s + z * s * (1 - s)}[activation];
}

static size_t offset_of(const struct reference *reference, size_t layer)
{
    return weights_of(reference->trial->start, layer) - reference->trial->start->parameters;
}

static void forward(struct reference *reference, size_t row)
{
    const struct trial *trial = reference->trial;
    const struct run_plan *plan = &trial->plan;
    const struct examples *rows = &plan->train;
    for (size_t i = 0; i < trial->widths[0]; i++)
        reference->values[0][i] =
            i < rows->dense_width ? rows->dense[row * rows->dense_width + i] : 0;
    for (size_t i = 0; i < rows->hot_count; i++) {
        if (rows->hot[row * rows->hot_count + i] != NO_HOT_INPUT)
            reference->values[0][rows->hot[row * rows->hot_count + i]] = 1;
    }
    for (size_t i = 0; i < rows->bag_count; i++) {
        const struct bag bag = rows->bags[row * rows->bag_count + i];
        for (size_t j = 0; j < bag.count; j++)
            reference->values[0][bag.items[j].input] = bag.items[j].value;
    }
    for (size_t l = 0; l < trial->depth; l++) {
        size_t in = trial->widths[l], out = trial->widths[l + 1];
        const double *weights = reference->parameters + offset_of(reference, l);
        for (size_t o = 0; o < out; o++) {
            double sum = weights[in * out + o];
            for (size_t i = 0; i < in; i++)
                sum += weights[o * in + i] * reference->values[l][i];
            reference->values[l + 1][o] = sum;
            if (l + 1 < trial->depth)
                activate(plan->training.model.activation, &reference->values[l + 1][o],
                         &reference->derivatives[l + 1][o]);
        }
    }
}

static double score(struct reference *reference, size_t row)
{
    const struct trial *trial = reference->trial;
    const struct run_plan *plan = &trial->plan;
    const struct examples *rows = &plan->train;
    size_t last = trial->depth, out = trial->widths[last];
    const double *z = reference->values[last];
    double share = (rows->weights ? rows->weights[row] : 1.0) / (double)rows->rows, total = 0;
    if (architecture_task(&plan->architecture) == TASK_REGRESSION) {
        for (size_t o = 0; o < out; o++) {
            double miss = z[o] - rows->targets[row * out + o];
            reference->deltas[last][o] = share * 2 * miss / (double)out;
            total += miss * miss;
        }
        return share * total / (double)out;
    }
    for (size_t o = 0; o < out; o++)
        total += exp(z[o]);
    for (size_t o = 0; o < out; o++)
        reference->deltas[last][o] = share * (exp(z[o]) / total - (o == rows->labels[row]));
    return share * (log(total) - z[rows->labels[row]]);
}

static void backward(struct reference *reference)
{
    const struct trial *trial = reference->trial;
    for (size_t l = trial->depth; l-- > 0;) {
        size_t in = trial->widths[l], out = trial->widths[l + 1], at = offset_of(reference, l);
        memset(reference->deltas[l], 0, in * sizeof(double));
        for (size_t o = 0; o < out; o++) {
            double delta = reference->deltas[l + 1][o];
            reference->gradient[at + in * out + o] += delta;
            for (size_t i = 0; i < in; i++) {
                reference->gradient[at + o * in + i] += delta * reference->values[l][i];
                reference->deltas[l][i] +=
                    delta * reference->parameters[at + o * in + i] * reference->derivatives[l][i];
            }
        }
    }
}

/* Returns the loss over all rows, and leaves its gradient. */
static double reference_run(struct reference *reference)
{
    double loss = 0;
    memset(reference->gradient, 0, reference->count * sizeof(double));
    for (size_t row = 0; row < reference->trial->plan.train.rows; row++) {
        forward(reference, row);
        loss += score(reference, row);
        backward(reference);
    }
    return loss;
}

static struct reference *reference_new(const struct trial *trial)
{
    struct reference *reference = calloc(1, sizeof *reference);
    reference->trial = trial;
    reference->count = trial->plan.architecture.parameter_count;
    reference->parameters = calloc(2 * reference->count, sizeof(double));
    reference->gradient = reference->parameters + reference->count;
    for (size_t i = 0; i < reference->count; i++)
        reference->parameters[i] = trial->start->parameters[i];
    return reference;
}

static void reference_free(struct reference *reference)
{
    free(reference->parameters);
    free(reference);
}

/* One full-batch step of sgd moves each weight by its gradient times the rate. */
constexpr double RATE = 1024;

static struct outcome step_once(struct trial *trial)
{
    struct training *training = &trial->plan.training;
    training->optimizer.kind = OPTIMIZER_SGD;
    training->optimizer.learning_rate = RATE;
    training->batch_size = BATCH_FULL;
    training->epochs = 1;
    return trial_finish(trial);
}

static double gradient_of(const struct trial *trial, const struct outcome *outcome, size_t index)
{
    return ((double)trial->start->parameters[index] - outcome->network->parameters[index]) / RATE;
}

/* The last row must be right, and the same alone as among the others. */
static void check_last_prediction(const struct trial *trial, const struct reference *reference)
{
    const struct run_plan *plan = &trial->plan;
    size_t last = trial->depth, out = trial->widths[last];
    struct error error = {};
    struct predictor *predictor = predictor_new(&trial->alone, &plan->train, plan->kernel, &error);
    float *outputs = calloc(plan->train.rows * out, sizeof *outputs);
    assert_true(predictor_run(predictor, &plan->train, outputs, &error));
    for (size_t o = 0; o < out; o++)
        assert_near(outputs[(plan->train.rows - 1) * out + o], reference->values[last][o], 2e-5);

    struct examples alone = plan->train;
    alone.dense += (alone.rows - 1) * alone.dense_width;
    alone.hot += (alone.rows - 1) * alone.hot_count;
    alone.bags += (alone.rows - 1) * alone.bag_count;
    alone.rows = 1;
    float answers[WIDEST];
    assert_true(predictor_run(predictor, &alone, answers, &error));
    assert_memory_equal(answers, outputs + (plan->train.rows - 1) * out, out * sizeof *answers);
    free(outputs);
    predictor_free(predictor);
}

static void check_step(struct trial *trial, const struct reference *reference, double loss,
                       double tolerance)
{
    struct outcome outcome = step_once(trial);
    double squares = 0, largest = 0;
    for (size_t i = 0; i < reference->count; i++) {
        squares += reference->gradient[i] * reference->gradient[i];
        largest = fmax(largest, fabs(reference->gradient[i]));
    }
    assert_near(outcome.steps[0].loss, loss, tolerance * fmax(loss, 0.1));
    assert_near(outcome.steps[0].grad_norm, sqrt(squares), tolerance * fmax(sqrt(squares), 0.1));
    for (size_t i = 0; i < reference->count; i++)
        assert_near(gradient_of(trial, &outcome, i), reference->gradient[i],
                    tolerance * fmax(largest, 0.1));
    outcome_clear(&outcome);
}

static void check_all_kernels(struct trial_size size)
{
    struct trial *trial = trial_new(size);
    struct reference *reference = reference_new(trial);
    double loss = reference_run(reference);
    for (enum kernel_choice kernel = KERNEL_AVX512; kernel <= KERNEL_OPENBLAS; kernel++) {
        if (!kernels_available(kernel))
            continue;
        trial->plan.kernel = kernel;
        trial->plan.training.precision = PRECISION_FP32;
        check_last_prediction(trial, reference);
        trial->plan.training.optimizer.clip_norm = NAN;
        check_step(trial, reference, loss, 2e-5);
        trial->plan.training.optimizer.clip_norm = 1e9; /* collects the whole gradient first */
        check_step(trial, reference, loss, 2e-5);
        /* Rounding may move a unit across ReLU's kink, so bf16 is held to smooth activations. */
        trial->plan.training.precision = PRECISION_BF16;
        if (size.activation >= LAYER_TANH)
            check_step(trial, reference, loss, 2e-2);
    }
    reference_free(reference);
    trial_free(trial);
}

static void test_widths_around_vectors_and_panels([[maybe_unused]] void **state)
{
    const int64_t widths[] = {1,  2,  3,  4,  5,  7,  8,  9,   15,  16,  17,  31,  32,
                              33, 47, 48, 49, 63, 64, 65, 127, 128, 129, 255, 256, 257};
    for (size_t i = 0; i < COUNT_OF(widths); i++) {
        check_all_kernels((struct trial_size){.rows = 19,
                                              .dense = widths[i],
                                              .hidden = {2, {widths[i], 21}},
                                              .outputs = 3,
                                              .activation = i % 5});
        check_all_kernels((struct trial_size){.rows = 18,
                                              .dense = 5,
                                              .hidden = {2, {70, widths[i]}},
                                              .outputs = widths[i],
                                              .task = i % 2,
                                              .activation = LAYER_TANH});
    }
}

static void test_batches_around_tiles_blocks_and_shards([[maybe_unused]] void **state)
{
    const size_t rows[] = {1,  2,  3,  4,  5,  6,   7,   8,   9,   15,  16,  17,  47,
                           48, 49, 63, 64, 65, 287, 288, 289, 503, 504, 505, 1300};
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        check_all_kernels((struct trial_size){.rows = rows[i],
                                              .dense = 11,
                                              .hidden = {2, {70, 20}},
                                              .outputs = 2,
                                              .activation = i % 2 ? LAYER_SILU : LAYER_RELU});
        check_all_kernels((struct trial_size){.rows = rows[i],
                                              .dense = 3,
                                              .hidden = {1, {9}},
                                              .outputs = 19,
                                              .weighted = true,
                                              .task = i % 2,
                                              .activation = LAYER_SIGMOID});
    }
}

static void test_large_networks_in_micro_batches_and_slices([[maybe_unused]] void **state)
{
    check_all_kernels((struct trial_size){
        .rows = 513, .dense = 300, .hidden = {1, {230}}, .outputs = 5, .activation = LAYER_TANH});
    for (int64_t depth = 1023; depth <= 1025; depth++)
        check_all_kernels((struct trial_size){
            .rows = 7, .dense = depth, .hidden = {2, {9, depth}}, .outputs = 6});
    check_all_kernels((struct trial_size){.rows = 17,
                                          .dense = 2101,
                                          .hidden = {2, {9, 2101}},
                                          .outputs = 6,
                                          .activation = LAYER_SILU});
}

static void test_one_hot_inputs_and_linear_models([[maybe_unused]] void **state)
{
    for (size_t rows = 1; rows < 200; rows += 66) {
        for (size_t dense = 0; dense < 6; dense += 5) {
            struct trial_size size = {.rows = rows,
                                      .dense = dense,
                                      .hot_columns = 3,
                                      .hot_levels = 4,
                                      .outputs = 2,
                                      .activation = LAYER_TANH};
            check_all_kernels(size);
            size.hidden = (struct integers){1, {81}};
            check_all_kernels(size);
            size.hot_levels = 750;
            size.hidden.items[0] = 17;
            check_all_kernels(size);
        }
    }
}

static void test_bags_of_words([[maybe_unused]] void **state)
{
    for (size_t rows = 1; rows < 200; rows += 66) {
        struct trial_size size = {
            .rows = rows, .text_columns = 2, .terms = 1100, .outputs = 2, .activation = LAYER_TANH};
        check_all_kernels(size);
        size.hidden = (struct integers){1, {17}};
        check_all_kernels(size);
        size.dense = size.hot_columns = size.hot_levels = size.terms = 5;
        size.hidden.items[0] = 81;
        check_all_kernels(size);
    }
}

/* Skipping zeros has a routine for each width, and two forms of the weights' gradient. */
static void test_sparse_gemms_of_every_width_and_depth([[maybe_unused]] void **state)
{
    for (int64_t width = 13; width < 300; width += 17) {
        check_all_kernels((struct trial_size){.rows = 50 + width % 5 * 26,
                                              .dense = 141 - width / 3,
                                              .hidden = {3, {width, 128, 330 - width}},
                                              .outputs = 70});
    }
}

static void test_binned_inputs([[maybe_unused]] void **state)
{
    const size_t inputs[] = {12, 63, 64, 65, 128, 129, 200, 401}, rows[] = {1, 8, 70, 400};
    for (size_t i = 0; i < COUNT_OF(inputs); i++) {
        check_all_kernels((struct trial_size){.rows = rows[i % COUNT_OF(rows)],
                                              .dense = inputs[i],
                                              .binned = true,
                                              .hot_columns = i % 3,
                                              .hot_levels = 4,
                                              .hidden = {1, {(int64_t)(150 - 19 * i)}},
                                              .outputs = 3,
                                              .activation = LAYER_TANH});
    }
}

static void test_narrow_layers_in_several_blocks([[maybe_unused]] void **state)
{
    for (size_t outputs = 1; outputs <= 9; outputs++) {
        struct trial_size size = {.rows = 3 * outputs - 2,
                                  .dense = 125 + outputs,
                                  .outputs = outputs,
                                  .task = TASK_REGRESSION,
                                  .activation = LAYER_SIGMOID};
        check_all_kernels(size);
        size.hidden = (struct integers){2, {(int64_t)outputs, 301}};
        check_all_kernels(size);
        size.hot_columns = 3;
        size.hot_levels = 700;
        check_all_kernels(size);
    }
}

static void test_gradients_match_finite_differences([[maybe_unused]] void **state)
{
    for (size_t i = 0; i < 10; i++) {
        struct trial *trial = trial_new((struct trial_size){.rows = 9,
                                                            .dense = 4,
                                                            .hidden = {2, {5, 6}},
                                                            .outputs = 3,
                                                            .task = i % 2,
                                                            .activation = i / 2,
                                                            .weighted = true});
        struct reference *reference = reference_new(trial);
        struct outcome outcome = step_once(trial);
        for (size_t p = 0; p < reference->count; p++) {
            reference->parameters[p] += 1e-6;
            double above = reference_run(reference);
            reference->parameters[p] -= 2e-6;
            double below = reference_run(reference);
            reference->parameters[p] += 1e-6;
            assert_near(gradient_of(trial, &outcome, p), (above - below) / 2e-6, 1e-5);
        }
        outcome_clear(&outcome);
        reference_free(reference);
        trial_free(trial);
    }
}

/* The first step's mask depends on the seed alone, so its loss is a function of the weights. */
static void test_dropout_has_the_gradient_of_its_own_loss([[maybe_unused]] void **state)
{
    struct trial *trial = trial_new((struct trial_size){
        .rows = 20, .dense = 3, .hidden = {2, {6, 5}}, .outputs = 2, .activation = LAYER_SILU});
    trial->plan.training.model.dropout = 0.4;
    struct outcome outcome = step_once(trial);
    for (size_t p = 0; p < trial->plan.architecture.parameter_count; p++) {
        float original = trial->start->parameters[p], losses[2];
        for (int side = 0; side < 2; side++) {
            trial->start->parameters[p] = original + (side ? -0.01F : 0.01F);
            struct outcome moved = step_once(trial);
            losses[side] = moved.steps[0].loss;
            outcome_clear(&moved);
        }
        trial->start->parameters[p] = original;
        assert_near(gradient_of(trial, &outcome, p), (losses[0] - losses[1]) / 0.02, 1e-4);
    }
    outcome_clear(&outcome);
    trial_free(trial);
}

static void test_dropout_drops_its_share_alike_on_every_kernel([[maybe_unused]] void **state)
{
    enum { SIDE = 256, UNITS = SIDE * SIDE };
    static float first[UNITS], values[UNITS];
    for (enum kernel_choice kernel = KERNEL_BASELINE;
         kernel >= KERNEL_AVX512 && kernels_available(kernel); kernel--) {
        for (size_t i = 0; i < UNITS; i++)
            values[i] = 1;
        layer_type_for(LAYER_RELU, kernels_to_predict(kernel)->isa)
            ->activate(&(struct activation_block){
                {values, SIDE, SIDE, SIDE}, values, .dropout = 0.25F, .key = 5});
        if (kernel == KERNEL_BASELINE)
            memcpy(first, values, sizeof first);
        assert_memory_equal(values, first, sizeof first);
    }
    double dropped = 0, sum = 0, beside = 0, below = 0;
    for (size_t i = 0; i < UNITS; i++) {
        dropped += first[i] == 0;
        sum += first[i];
        beside += first[i] == 0 && first[(i + 1) % UNITS] == 0;
        below += first[i] == 0 && first[(i + SIDE) % UNITS] == 0;
    }
    assert_near(dropped / UNITS, 0.25, 0.01);
    assert_near(sum / UNITS, 1, 0.01);
    assert_near(beside / UNITS, 0.0625, 0.005);
    assert_near(below / UNITS, 0.0625, 0.005);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_widths_around_vectors_and_panels),
        cmocka_unit_test(test_batches_around_tiles_blocks_and_shards),
        cmocka_unit_test(test_large_networks_in_micro_batches_and_slices),
        cmocka_unit_test(test_one_hot_inputs_and_linear_models),
        cmocka_unit_test(test_bags_of_words),
        cmocka_unit_test(test_sparse_gemms_of_every_width_and_depth),
        cmocka_unit_test(test_binned_inputs),
        cmocka_unit_test(test_narrow_layers_in_several_blocks),
        cmocka_unit_test(test_gradients_match_finite_differences),
        cmocka_unit_test(test_dropout_has_the_gradient_of_its_own_loss),
        cmocka_unit_test(test_dropout_drops_its_share_alike_on_every_kernel),
    };
    return cmocka_run_group_tests_name("gradient", tests, nullptr, nullptr);
}
