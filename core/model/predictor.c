#include "core/model/predictor.h"

#include "core/base/flush.h"
#include "core/net/differences.h"
#include "core/net/pass.h"

#include <stdlib.h>
#include <string.h>

enum { PASS_ROWS = 192 };

struct predictor {
    struct layout layout;
    struct arena arena;
    float *parameters;
    bool by_differences;
};

static void sum_first_weights(struct predictor *predictor, size_t inputs)
{
    const struct layout *layout = &predictor->layout;
    for (size_t p = 0; p < layout->panels[0].parts; p++) {
        struct matrix weights = panel_weights(layout_panel(layout, 0, p), predictor->parameters,
                                              (struct part){0, inputs});
        differences_sum_weights(layout->kernels, weights, weights.values);
    }
}

struct predictor *predictor_new(const struct network *network, size_t run_inputs,
                                enum kernel_choice choice, struct error *error)
{
    struct predictor *predictor = calloc(1, sizeof *predictor);
    if (!predictor) {
        (void)error_no_memory(error);
        return NULL;
    }
    layout_init(&predictor->layout, kernels_to_predict(choice), &network->shape);
    arena_take(&predictor->arena, predictor->layout.size, sizeof(float));
    if (!arena_allocate(&predictor->arena, error)) {
        free(predictor);
        return NULL;
    }
    predictor->parameters = arena_take(&predictor->arena, predictor->layout.size, sizeof(float));
    layout_import(&predictor->layout, network, predictor->parameters);
    predictor->by_differences = run_inputs > 0 && differences_suit(&predictor->layout);
    if (predictor->by_differences)
        sum_first_weights(predictor, run_inputs);
    return predictor;
}

void predictor_free(struct predictor *predictor)
{
    if (predictor)
        free(predictor->arena.allocation);
    free(predictor);
}

bool predictor_run(const struct predictor *predictor, const struct examples *examples,
                   float *outputs, struct error *error)
{
    const struct pass_plan plan = {
        .layout = &predictor->layout,
        .capacity = min_size(PASS_ROWS, examples->rows),
        .dense_width = examples->dense_width,
        .hot_count = examples->hot_count,
        .threads = 1,
        .by_differences = predictor->by_differences,
    };
    struct arena arena = {0};
    struct pass pass;
    pass_carve(&pass, &plan, &arena);
    if (!arena_allocate(&arena, error))
        return false;
    pass_carve(&pass, &plan, &arena);

    uint64_t mode = flush_to_zero_begin();
    const struct matrix answers = pass.values[predictor->layout.shape.layers];
    for (size_t first = 0; first < examples->rows; first += PASS_ROWS) {
        pass_load(
            &pass,
            (struct batch){examples, NULL, first, min_size(PASS_ROWS, examples->rows - first)},
            NULL);
        pass_forward(&pass, predictor->parameters);
        for (size_t row = 0; row < pass.count; row++)
            memcpy(outputs + (first + row) * answers.columns, matrix_row(answers, row),
                   answers.columns * sizeof *outputs);
    }
    flush_to_zero_end(mode);
    free(arena.allocation);
    return true;
}
