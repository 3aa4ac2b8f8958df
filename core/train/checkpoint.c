/* Saving a run, and restoring it. */
#include "core/train/blend.h"
#include "core/train/run.h"

static bool is_within(int64_t value, int64_t low, int64_t high)
{
    return value >= low && value <= high;
}

static bool is_reachable(const struct run *run, const struct run_state *at)
{
    int64_t per_epoch = run->length.steps_per_epoch, rows = (int64_t)run->plan.train.rows;
    int64_t last_epoch = run->length.epochs - (at->status == RUN_GOING);
    return is_within(at->status, RUN_GOING, RUN_DIVERGED) && is_within(at->epoch, 0, last_epoch) &&
           is_within(at->step, at->epoch * per_epoch, (at->epoch + 1) * per_epoch) &&
           is_within(at->samples, 0, (at->epoch + 1) * rows) &&
           is_within(at->blown_steps, 0, at->step) && is_within(at->plateau_epochs, 0, at->epoch) &&
           is_within(at->cuts, 0, at->epoch) && is_within(at->served.epoch, 0, at->epoch);
}

/* These write or read, as the archive does. */

static void archive_epoch(struct archive *archive, const char *prefix, struct epoch_record *epoch)
{
    archive_prefix(archive, "%s", prefix);
    ARCHIVE_VALUE(archive, "epoch", epoch->epoch);
    ARCHIVE_VALUE(archive, "step", epoch->step);
    ARCHIVE_VALUE(archive, "loss", epoch->loss);
    ARCHIVE_VALUE(archive, "learning_rate", epoch->learning_rate);
    ARCHIVE_VALUE(archive, "grad_norm", epoch->grad_norm);
    ARCHIVE_VALUE(archive, "validation_loss", epoch->validation_loss);
    ARCHIVE_VALUE(archive, "validation_metric", epoch->validation_metric);
    ARCHIVE_VALUE(archive, "dead_units", epoch->dead_units);
}

static void archive_state(struct archive *archive, struct run_state *at)
{
    archive_prefix(archive, "run.");
    ARCHIVE_VALUE(archive, "status", at->status);
    ARCHIVE_VALUE(archive, "step", at->step);
    ARCHIVE_VALUE(archive, "epoch", at->epoch);
    ARCHIVE_VALUE(archive, "samples", at->samples);
    ARCHIVE_VALUE(archive, "recent_loss", at->recent_loss.value);
    ARCHIVE_VALUE(archive, "first_loss", at->first_loss);
    ARCHIVE_VALUE(archive, "loss_sum", at->loss_sum);
    ARCHIVE_VALUE(archive, "grad_norm_sum", at->grad_norm_sum);
    ARCHIVE_VALUE(archive, "last_rate", at->last_rate);
    ARCHIVE_VALUE(archive, "blown_steps", at->blown_steps);
    ARCHIVE_VALUE(archive, "plateau_epochs", at->plateau_epochs);
    ARCHIVE_VALUE(archive, "cuts", at->cuts);
    archive_epoch(archive, "run.served.", &at->served);
}

static void archive_recipes(struct archive *archive, struct run *run)
{
    struct run_recipe *recipes = run->recipes;
    const size_t count = run->recipe_count;
    archive_prefix(archive, "run.");
    ARCHIVE_MEMBERS(archive, "lowest_loss", recipes, count, lowest_loss);
    ARCHIVE_MEMBERS(archive, "stale_epochs", recipes, count, stale_epochs);
    if (count > 1) {
        ARCHIVE_MEMBERS(archive, "weight", recipes, count, weight);
        ARCHIVE_MEMBERS(archive, "stopped", recipes, count, stopped);
        archive_prefix(archive, "run.recipes.served.");
        ARCHIVE_MEMBERS(archive, "epoch", recipes, count, served.epoch);
        ARCHIVE_MEMBERS(archive, "loss", recipes, count, served.loss);
        ARCHIVE_MEMBERS(archive, "validation_loss", recipes, count, served.validation_loss);
    }
}

static bool has_sound_recipes(const struct run *run)
{
    bool sound = true;
    double total = 0;
    for (const struct run_recipe *each = run->recipes; each < run->recipes + run->recipe_count;
         each++) {
        sound &= is_within(each->stale_epochs, 0, run->at.epoch) &&
                 is_within(each->served.epoch, 0, run->at.epoch) && each->weight >= 0 &&
                 (!each->stopped || each->stale_epochs > 0);
        total += each->weight;
    }
    return sound && fabs(total - 1) < 1e-6;
}

static void archive_trend(struct archive *archive, struct trend *trend)
{
    archive_prefix(archive, "trend.");
    ARCHIVE_VALUE(archive, "span_epochs", trend->span_epochs);
    ARCHIVE_VALUE(archive, "span_count", trend->span_count);
    ARCHIVE_MEMBERS(archive, "spans.epochs", trend->spans, TREND_SPANS, epochs);
    ARCHIVE_MEMBERS(archive, "spans.loss", trend->spans, TREND_SPANS, loss);
    ARCHIVE_MEMBERS(archive, "spans.validation_loss", trend->spans, TREND_SPANS, validation_loss);
    ARCHIVE_MEMBERS(archive, "spans.learning_rate", trend->spans, TREND_SPANS, learning_rate);
    ARCHIVE_MEMBERS(archive, "spans.grad_norm", trend->spans, TREND_SPANS, grad_norm);
    ARCHIVE_MEMBERS(archive, "spans.rise", trend->spans, TREND_SPANS, rise);
    ARCHIVE_VALUE(archive, "peak_rate", trend->peak_rate);
    ARCHIVE_VALUE(archive, "dead_since", trend->dead_since);
    ARCHIVE_VALUE(archive, "dead_units", trend->dead_units);
    archive_epoch(archive, "trend.first.", &trend->first);
    archive_epoch(archive, "trend.last.", &trend->last);
}

static void archive_tensors(struct archive *archive, struct trainer *trainer, size_t network_number,
                            struct network *network)
{
    static const char *const names[] = {[TENSOR_WEIGHTS] = "weights",
                                        [TENSOR_FIRST_MOMENT] = "first_moment",
                                        [TENSOR_SECOND_MOMENT] = "second_moment",
                                        [TENSOR_AVERAGE] = "average",
                                        [TENSOR_BEST] = "best"};
    for (enum tensor tensor = 0; tensor < TENSOR_COUNT; tensor++) {
        if (!trainer->tensors[tensor])
            continue;
        if (network_number == 0)
            archive_prefix(archive, "%s.", names[tensor]);
        else
            archive_prefix(archive, "networks.%zu.%s.", network_number, names[tensor]);
        if (archive->out)
            pass_unpack(trainer->passes[0], trainer->tensors[tensor], network->parameters);
        network_archive_parameters(network, archive);
        if (!archive->out)
            pass_pack(trainer->passes[0], network->parameters, trainer->tensors[tensor]);
    }
}

static bool archive_run(struct archive *archive, struct run *run, struct error *error)
{
    struct run_network *networks = run->networks;
    const size_t count = run->network_count;
    archive_state(archive, &run->at);
    archive_recipes(archive, run);
    archive_trend(archive, &run->trend);
    if (count > 1) {
        archive_prefix(archive, "run.interrupted.");
        ARCHIVE_MEMBERS(archive, "outcome", networks, count, outcome);
        ARCHIVE_MEMBERS(archive, "loss", networks, count, record.loss);
        ARCHIVE_MEMBERS(archive, "grad_norm", networks, count, record.grad_norm);
    }
    for (size_t i = 0; i < count; i++) {
        struct network *unpacked = network_new(&networks[i].plan.architecture, error);
        if (!unpacked)
            return false;
        archive_tensors(archive, networks[i].trainer, i, unpacked);
        network_free(unpacked);
    }
    return true;
}

void run_save(const struct run *run, struct archive *archive)
{
    if (!archive_run(archive, (struct run *)run, &(struct error){}))
        archive->out->failed = true;
}

bool run_restore(struct run *run, struct archive *archive, struct error *error)
{
    if (!archive_run(archive, run, error))
        return false;
    run->at.recent_loss.count = run->at.step;
    archive_require(archive, is_reachable(run, &run->at) && has_sound_recipes(run) &&
                                 is_within(run->trend.span_count, 0, TREND_SPANS) &&
                                 is_within(run->trend.span_epochs, 1, run->length.epochs));
    if (!archive_check(archive, "damaged_checkpoint", "checkpoint", error))
        return false;
    blend_restore(run);
    return true;
}
