#include "core/model/ensemble.h"

#include "core/base/cpu.h"

#include <float.h>
#include <stdlib.h>
#include <string.h>

enum { PREDICT_ROWS = 192 }; /* at a time */

static double to_log_scale(double knee, double target)
{
    return knee * log(fmax(1e-3, 1 + target / knee));
}

/* The logarithm would reach minus infinity a little below the lowest target. */
struct log_scale log_scale_fit(const struct examples *examples)
{
    double lowest = 0, highest = 0, squares = 0;
    for (size_t row = 0; row < examples->rows; row++) {
        const double target = examples->targets[row];
        lowest = fmin(lowest, target);
        highest = fmax(highest, target);
        squares += target * target;
    }
    const double knee = 1e-9 + 0.01 * sqrt(squares / (double)examples->rows) - 1.2 * lowest;
    return (struct log_scale){knee, to_log_scale(knee, highest)};
}

void log_scale_apply(struct log_scale scale, const struct examples *examples, float *targets)
{
    for (size_t row = 0; row < examples->rows; row++)
        targets[row] = (float)to_log_scale(scale.knee, examples->targets[row]);
}

static float from_log_scale(struct log_scale scale, float output)
{
    const double bounded = fmin(output, scale.highest);
    return (float)(scale.knee * expm1(bounded / scale.knee) + (output - bounded));
}

void ensemble_add_outputs(const struct pass *pass, size_t members, struct log_scale scale,
                          double weight, float *sums)
{
    const struct matrix outputs = pass_outputs(pass);
    const bool as_probabilities = averages_probabilities(pass->architecture, members);
    for (size_t row = 0; row < outputs.rows; row++, sums += outputs.columns) {
        float *values = matrix_row(outputs, row);
        if (as_probabilities)
            pass->loss_type->link(values, outputs.columns);
        for (size_t i = 0; i < outputs.columns; i++)
            sums[i] += (float)weight * (scale.knee ? from_log_scale(scale, values[i]) : values[i]);
    }
}

void probabilities_to_logits(const float *probabilities, size_t count, float *logits)
{
    for (size_t i = 0; i < count; i++)
        logits[i] = logf(probabilities[i] < FLT_MIN ? FLT_MIN : probabilities[i]);
}

void ensemble_clear(struct ensemble *ensemble)
{
    for (size_t i = 0; i < ensemble->count; i++)
        network_free(ensemble->members[i].network);
    *ensemble = (struct ensemble){};
}

size_t ensemble_parameters(const struct ensemble *ensemble)
{
    size_t count = 0;
    for (size_t i = 0; i < ensemble->count; i++)
        count += ensemble->members[i].network->architecture.parameter_count;
    return count;
}

size_t ensemble_heaviest(const struct ensemble *ensemble)
{
    size_t heaviest = 0;
    for (size_t i = 1; i < ensemble->count; i++)
        if (ensemble->members[i].weight > ensemble->members[heaviest].weight)
            heaviest = i;
    return heaviest;
}

bool ensemble_shift(struct ensemble *ensemble, size_t output, float shift)
{
    const struct ensemble_member *end = ensemble->members + ensemble->count;
    double weight = 0;
    for (const struct ensemble_member *member = ensemble->members; member < end; member++)
        weight += member->log_scale.knee ? 0 : member->weight;
    for (const struct ensemble_member *member = ensemble->members; member < end; member++) {
        const struct architecture *architecture = &member->network->architecture;
        const size_t biases = architecture->parameter_count - architecture_outputs(architecture);
        if (!member->log_scale.knee)
            member->network->parameters[biases + output] += (float)(shift / weight);
    }
    return weight > 0;
}

/* Writes or reads, as the archive does. */
static void archive_members(struct archive *archive, struct ensemble *ensemble, size_t count)
{
    archive_prefix(archive, "ensemble.");
    ARCHIVE_VALUE(archive, "bag", ensemble->bag);
    ARCHIVE_MEMBERS(archive, "weight", ensemble->members, count, weight);
    ARCHIVE_MEMBERS(archive, "log_scale.knee", ensemble->members, count, log_scale.knee);
    ARCHIVE_MEMBERS(archive, "log_scale.highest", ensemble->members, count, log_scale.highest);
    ARCHIVE_MEMBERS(archive, "recipe", ensemble->members, count, recipe);
}

void ensemble_write(const struct ensemble *ensemble, struct archive *archive)
{
    if (ensemble->count > 1 || ensemble->members->log_scale.knee || ensemble->members->recipe)
        archive_members(archive, (struct ensemble *)ensemble, ensemble->count);
    for (size_t i = 0; i < ensemble->count; i++)
        network_write(ensemble->members[i].network, i, archive);
}

static bool is_sound(const struct ensemble *ensemble, size_t index)
{
    const struct ensemble_member *member = &ensemble->members[index];
    const struct architecture *own = &member->network->architecture,
                              *first = ensemble_architecture(ensemble);
    return architecture_equal(own, &(member - index % ensemble->bag)->network->architecture) &&
           shape_equal(own->input, first->input) && own->loss.kind == first->loss.kind &&
           architecture_outputs(own) == architecture_outputs(first) && member->weight > 0 &&
           member->weight <= 1 && member->log_scale.knee >= 0 &&
           (!member->log_scale.knee || architecture_task(own) == TASK_REGRESSION) &&
           isfinite(member->log_scale.knee + member->log_scale.highest);
}

bool ensemble_read(struct ensemble *ensemble, struct archive *archive, struct error *error)
{
    size_t count = 1;
    *ensemble = ensemble_of(nullptr);
    archive_prefix(archive, "ensemble.");
    if (archive_has(archive, "weight")) {
        count = min_size(archive_get(archive, "weight", DTYPE_F64).count, MAX_MEMBERS);
        archive_members(archive, ensemble, count);
    }
    archive_require(archive, count > 0 && ensemble->bag > 0 && count % ensemble->bag == 0);
    double total = 0;
    for (; ensemble->bag > 0 && ensemble->count < count; ensemble->count++) {
        struct ensemble_member *member = &ensemble->members[ensemble->count];
        if (!(member->network = network_read(archive, ensemble->count, error)))
            return false;
        archive_require(archive, is_sound(ensemble, ensemble->count));
        total += member->weight;
    }
    archive_require(archive, fabs(total - 1) < 1e-6);
    return archive_check(archive, "damaged_model", "network", error);
}

void ensemble_save(const struct ensemble *ensemble, struct bytes *out)
{
    struct archive archive = archive_create(out);
    ensemble_write(ensemble, &archive);
    archive_finish(&archive);
}

bool ensemble_load(struct ensemble *ensemble, struct cursor bytes, struct error *error)
{
    struct archive archive = archive_open(bytes);
    return ensemble_read(ensemble, &archive, error);
}

struct predictor {
    struct ensemble ensemble;
    struct pass_options options;
    struct arena arenas[MAX_MEMBERS];
    float *packed[MAX_MEMBERS];
};

static bool pack_member(struct predictor *predictor, size_t index, struct error *error)
{
    const struct network *network = predictor->ensemble.members[index].network;
    struct arena *arena = &predictor->arenas[index];
    struct pass *pass = pass_new(&network->architecture, &predictor->options, error);
    if (pass)
        arena_take(arena, pass->packed_size, sizeof(float));
    const bool ok = pass && arena_allocate(arena, error);
    if (ok) {
        predictor->packed[index] = arena_take(arena, pass->packed_size, sizeof(float));
        pass_pack(pass, network->parameters, predictor->packed[index]);
    }
    pass_free(pass);
    return ok;
}

struct predictor *predictor_new(const struct ensemble *ensemble, const struct examples *like,
                                enum kernel_choice choice, struct error *error)
{
    struct predictor *predictor = calloc(1, sizeof *predictor);
    bool ok = predictor || error_no_memory(error);
    if (ok) {
        predictor->ensemble = *ensemble;
        predictor->options =
            (struct pass_options){PASS_PREDICT, kernels_to_predict(choice), like->dense_width,
                                  like->hot_count, .binned = like->binned};
    }
    for (size_t i = 0; ok && i < ensemble->count; i++)
        ok = pack_member(predictor, i, error);
    if (ok)
        return predictor;
    predictor_free(predictor);
    return nullptr;
}

void predictor_free(struct predictor *predictor)
{
    for (size_t i = 0; predictor && i < predictor->ensemble.count; i++)
        free(predictor->arenas[i].allocation);
    free(predictor);
}

/* Adds the outputs of the members that share a recipe, and so can share a pass. */
static bool add_bag(const struct predictor *predictor, size_t first_member,
                    const struct examples *examples, float *outputs, struct error *error)
{
    const struct ensemble_member *members = predictor->ensemble.members;
    struct pass *pass =
        pass_new(&members[first_member].network->architecture, &predictor->options, error);
    if (!pass)
        return false;
    const size_t rows = min_size(PREDICT_ROWS, examples->rows);
    struct arena arena = {};
    pass_allocate(pass, rows, 1, &arena);
    bool ok = arena_allocate(&arena, error);
    if (ok)
        pass_allocate(pass, rows, 1, &arena);

    for (size_t i = first_member; ok && i < first_member + predictor->ensemble.bag; i++) {
        for (size_t first = 0; first < examples->rows; first += rows) {
            pass_forward(
                pass, predictor->packed[i],
                (struct batch){examples, nullptr, first, min_size(rows, examples->rows - first)});
            ensemble_add_outputs(pass, predictor->ensemble.count, members[i].log_scale,
                                 members[i].weight, outputs + first * pass_outputs(pass).columns);
        }
    }
    free(arena.allocation);
    pass_free(pass);
    return ok;
}

bool predictor_run(const struct predictor *predictor, const struct examples *examples,
                   float *outputs, struct error *error)
{
    const struct ensemble *ensemble = &predictor->ensemble;
    const size_t values = examples->rows * architecture_outputs(ensemble_architecture(ensemble));
    if (values)
        memset(outputs, 0, values * sizeof *outputs);
    bool ok = true;
    uint64_t mode = flush_to_zero_begin();
    for (size_t first = 0; ok && first < ensemble->count; first += ensemble->bag)
        ok = add_bag(predictor, first, examples, outputs, error);
    if (averages_probabilities(ensemble_architecture(ensemble), ensemble->count))
        probabilities_to_logits(outputs, values, outputs);
    flush_to_zero_end(mode);
    return ok;
}
