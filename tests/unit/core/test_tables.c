/* Every row in the tables of layers and of losses, on every instruction set: its gradient against
 * finite differences of its loss, and its Hessian against those of its gradient. */
#include "core/base/numbers.h"
#include "core/base/random.h"
#include "core/train/hessian.h"
#include "tests/unit/core/trial.h"

#include <stdlib.h>

enum {
    ROWS = 6,
    INPUTS = 4,
    LEVELS = 2,
    TERMS = 3,
    OUTPUTS = 3,
    MAX_PARAMETERS = 256,
    MAX_PACKED = 4096
};
constexpr float STEP = 1.F / 512;

struct point {
    double loss;
    float gradient[MAX_PARAMETERS];
};

/* As a training step finds them. The dropout's mask is the same each time. */
static struct point measure(const struct network *network, const struct examples *examples,
                            enum pass_mode mode, enum kernel_choice kernel)
{
    struct error error;
    const struct pass_options options = {mode, kernels_to_predict(kernel),
                                         .dense_width = examples->dense_width,
                                         .hot_count = examples->hot_count};
    struct pass *pass = pass_new(&network->architecture, &options, &error);
    struct arena arena = {};
    pass_allocate(pass, ROWS, 1, &arena);
    assert_true(arena_allocate(&arena, &error) && pass->packed_size <= MAX_PACKED);
    pass_allocate(pass, ROWS, 1, &arena);

    float packed[MAX_PACKED] = {}, gradient[MAX_PACKED];
    pass_pack(pass, network->parameters, packed);
    pass->work.training = true;
    pass_forward(pass, packed, (struct batch){examples, nullptr, 0, ROWS});
    struct point point = {.loss = pass_loss(pass, 1.F / ROWS) / ROWS};
    const struct accumulator into = {options.kernels, gradient, false};
    pass_backward(pass, packed, &(struct gradient_sink){accumulate_gradient, &into});
    pass_unpack(pass, gradient, point.gradient);
    free(arena.allocation);
    pass_free(pass);
    return point;
}

/* At a kink, any slope between those on its two sides will do. */
static void assert_slope(double slope, double below, double at, double above)
{
    assert_near(slope, (above - below) / (2 * STEP),
                3e-4 + fabs(above - 2 * at + below) / (2 * STEP));
}

static void check_derivatives(struct network *network, const struct examples *examples,
                              enum pass_mode mode, enum kernel_choice kernel)
{
    const size_t count = network->architecture.parameter_count;
    const struct point at = measure(network, examples, mode, kernel);
    struct hessian *hessian =
        hessian_new(network, (struct batch){examples, nullptr, 0, ROWS}, kernel, &(struct error){});
    double steepest = 0;
    for (size_t p = 0; p < count; p++) {
        const float original = network->parameters[p];
        network->parameters[p] = original - STEP;
        const struct point below = measure(network, examples, mode, kernel);
        network->parameters[p] = original + STEP;
        const struct point above = measure(network, examples, mode, kernel);
        network->parameters[p] = original;
        assert_slope(at.gradient[p], below.loss, at.loss, above.loss);
        steepest = fmax(steepest, fabsf(at.gradient[p]));

        double direction[MAX_PARAMETERS] = {}, column[MAX_PARAMETERS] = {};
        direction[p] = 1;
        hessian_multiply(hessian, direction, column);
        for (size_t q = 0; mode == PASS_CURVATURE && q < count; q++)
            assert_slope(column[q], below.gradient[q], at.gradient[q], above.gradient[q]);
    }
    assert_true(steepest > 0.01);
    hessian_free(hessian);
}

/* A setting without a default is a little above its least. */
static void set_defaults(const struct field *fields, void *base)
{
    fields_unset(fields, base);
    fields_default(fields, base);
    for (const struct field *field = fields; field && field->type; field++)
        if (field->type == FIELD_INTEGER)
            integer_default(field_place(field, base), (int64_t)field->min + 4);
}

static struct trial *rows_for(struct loss *loss, struct layer first)
{
    set_defaults(loss_type(loss->kind)->variant.fields, loss);
    struct trial *trial = trial_new((struct trial_size){.rows = ROWS,
                                                        .dense = INPUTS,
                                                        .hot_columns = (size_t)first.categories,
                                                        .text_columns = (size_t)first.texts,
                                                        .terms = TERMS,
                                                        .hot_levels = LEVELS,
                                                        .outputs = OUTPUTS,
                                                        .task = loss_type(loss->kind)->task,
                                                        .weighted = true});
    for (size_t i = 0; loss_has_log_link(loss) && i < (size_t)ROWS * OUTPUTS; i++)
        trial->targets[i] = fmaxf(0, trial->targets[i] + 0.5F);
    return trial;
}

/* Before a last dense layer. `kinds` ends with LAYER_KINDS. */
static void check_after(struct layer first, const enum layer_kind *kinds, enum loss_kind loss)
{
    struct architecture architecture = {
        .input = SHAPE(INPUTS + first.categories * LEVELS + first.terms), .loss.kind = loss};
    struct trial *trial = rows_for(&architecture.loss, first);
    architecture_add(&architecture, first);
    for (; *kinds != LAYER_KINDS; kinds++) {
        struct layer layer = {.kind = *kinds};
        set_defaults(layer_type(*kinds)->variant.fields, &layer);
        architecture_add(&architecture, layer);
    }
    architecture_add(&architecture, (struct layer){LAYER_DENSE, .units = OUTPUTS});
    assert_true(architecture.parameter_count <= MAX_PARAMETERS);

    struct network *network = network_new(&architecture, &(struct error){});
    for (size_t i = 0; i < architecture.parameter_count; i++)
        network->parameters[i] = (float)(1.4 * (random_uniform(1, i) - 0.5));
    for (enum kernel_choice kernel = KERNEL_AVX512; kernel <= KERNEL_BASELINE; kernel++) {
        if (!kernels_available(kernel))
            continue;
        check_derivatives(network, &trial->plan.train, PASS_TRAIN, kernel);
        check_derivatives(network, &trial->plan.train, PASS_CURVATURE, kernel);
    }
    network_free(network);
    trial_free(trial);
}

static void check_network(const enum layer_kind *kinds, enum loss_kind loss)
{
    check_after((struct layer){LAYER_DENSE, .units = 7}, kinds, loss);
}

/* It can only come first. Vectors of 4 have a loop of their own. */
static void test_the_embedding([[maybe_unused]] void **state)
{
    const struct layer layers[] = {
        {LAYER_EMBEDDING, 4, .bins = 5, .numbers = INPUTS, .quantiles = 2, .categories = 2},
        {LAYER_EMBEDDING, 8, .bins = 3, .numbers = INPUTS, .quantiles = 2, .categories = 1},
        {LAYER_EMBEDDING, 4, .bins = 1, .numbers = INPUTS, .quantiles = INPUTS},
        {LAYER_EMBEDDING, 4, .numbers = INPUTS, .quantiles = 1, .categories = 2},
        {LAYER_EMBEDDING, 4, .numbers = INPUTS},
        {LAYER_EMBEDDING, 4, .bins = 2, .numbers = INPUTS, .quantiles = 1, .categories = 1,
         .term_gain = 0.5, .texts = 2, .terms = 2L * TERMS},
        {LAYER_EMBEDDING, 8, .numbers = INPUTS, .term_gain = 2, .texts = 1, .terms = TERMS},
    };
    for (size_t i = 0; i < COUNT_OF(layers); i++) {
        check_after(layers[i], (enum layer_kind[]){LAYER_KINDS}, LOSS_SQUARED);
        check_after(layers[i],
                    (enum layer_kind[]){LAYER_DROPOUT, LAYER_DENSE, LAYER_TANH, LAYER_KINDS},
                    LOSS_CROSS_ENTROPY);
    }
}

/* Alone and before dropout, which a dense layer may fuse, and after it, which none does. */
static void test_every_layer([[maybe_unused]] void **state)
{
    for (enum layer_kind kind = 0; kind < LAYER_KINDS; kind++) {
        if (kind == LAYER_EMBEDDING)
            continue;
        check_network((enum layer_kind[]){kind, LAYER_KINDS}, LOSS_SQUARED);
        check_network((enum layer_kind[]){kind, LAYER_DROPOUT, LAYER_KINDS}, LOSS_CROSS_ENTROPY);
        check_network((enum layer_kind[]){LAYER_DROPOUT, kind, LAYER_KINDS}, LOSS_SQUARED);
    }
}

static void test_every_loss([[maybe_unused]] void **state)
{
    for (enum loss_kind kind = 0; kind < LOSS_KINDS; kind++)
        check_network((enum layer_kind[]){LAYER_TANH, LAYER_KINDS}, kind);
}

/* A network that has only biases answers with a constant. */
static void test_the_best_constant_of_every_loss_is_its_minimum([[maybe_unused]] void **state)
{
    for (enum loss_kind kind = 0; kind < LOSS_KINDS; kind++) {
        struct architecture architecture = {.input = SHAPE(INPUTS), .loss.kind = kind};
        struct trial *trial = rows_for(&architecture.loss, (struct layer){});
        for (size_t row = 0; row < ROWS; row++) {
            trial->labels[row] = row % OUTPUTS;
            trial->targets[row * OUTPUTS] *= (float)(row * row);
            trial->weights[row] = row < ROWS / 3 ? 2 : 0.5F;
        }
        architecture_add(&architecture, (struct layer){LAYER_DENSE, .units = OUTPUTS});
        struct network *network = network_new(&architecture, &(struct error){});
        double constant[OUTPUTS] = {};
        double loss = loss_type(kind)->best_constant(&architecture.loss, &trial->plan.train,
                                                     OUTPUTS, constant);
        for (size_t i = 0; i < OUTPUTS; i++)
            biases_of(network, 0)[i] = (float)constant[i];

        const struct point at = measure(network, &trial->plan.train, PASS_TRAIN, KERNEL_AUTO);
        assert_near(loss, at.loss, 1e-5);
        for (size_t i = 0; i < OUTPUTS; i++) {
            if (!loss_type(kind)->kink)
                assert_near(at.gradient[INPUTS * OUTPUTS + i], 0, 1e-4);
            for (int side = -1; side <= 1; side += 2) {
                biases_of(network, 0)[i] = (float)constant[i] + (float)side * STEP;
                assert_true(measure(network, &trial->plan.train, PASS_TRAIN, KERNEL_AUTO).loss >
                            at.loss - 1e-6);
            }
            biases_of(network, 0)[i] = (float)constant[i];
        }
        network_free(network);
        trial_free(trial);
    }
}

/* The winner's probability rounds to 1 in a float, and yet its curvature is p (1 - p). */
static void test_the_hessian_of_a_confident_softmax_is_symmetric([[maybe_unused]] void **state)
{
    float logits[] = {20, 0}, product[2];
    const struct loss_batch batch = {.outputs = {logits, 1, 2, 2},
                                     .examples = &(struct examples){.rows = 1},
                                     .rows = (uint32_t[]){0},
                                     .scale = 1,
                                     .gradient = product};
    loss_type(LOSS_CROSS_ENTROPY)->multiply_hessian(&batch, (float[]){1, 0});
    assert_near(product[0] / exp(-20), 1, 1e-4);
    assert_near(product[1] / exp(-20), -1, 1e-4);
}

static void test_an_input_whose_size_wraps_around_is_refused([[maybe_unused]] void **state)
{
    struct architecture architecture = {.input = SHAPE(SIZE_MAX / 2 + 3, 2)};
    architecture_add(&architecture, (struct layer){LAYER_DENSE, .units = OUTPUTS});
    assert_false(architecture_check(&architecture, &(struct error){}));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_every_layer),
        cmocka_unit_test(test_the_embedding),
        cmocka_unit_test(test_every_loss),
        cmocka_unit_test(test_the_best_constant_of_every_loss_is_its_minimum),
        cmocka_unit_test(test_the_hessian_of_a_confident_softmax_is_symmetric),
        cmocka_unit_test(test_an_input_whose_size_wraps_around_is_refused),
    };
    return cmocka_run_group_tests_name("tables", tests, nullptr, nullptr);
}
