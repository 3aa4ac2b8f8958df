/* Saving a run, and restoring it. */
#include "core/train/run.h"
#include "core/train/run_state.h"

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
           is_within(at->blown_steps, 0, at->step) && is_within(at->stale_epochs, 0, at->epoch) &&
           is_within(at->plateau_epochs, 0, at->epoch) && is_within(at->cuts, 0, at->epoch) &&
           is_within(at->served.epoch, 0, at->epoch);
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
    ARCHIVE_VALUE(archive, "lowest_loss", at->lowest_loss);
    ARCHIVE_VALUE(archive, "stale_epochs", at->stale_epochs);
    ARCHIVE_VALUE(archive, "plateau_epochs", at->plateau_epochs);
    ARCHIVE_VALUE(archive, "cuts", at->cuts);
    archive_epoch(archive, "run.served.", &at->served);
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
            archive_prefix(archive, "folds.%zu.%s.", network_number - 1, names[tensor]);
        if (archive->out)
            pass_unpack(trainer->passes[0], trainer->tensors[tensor], network->parameters);
        network_archive_parameters(network, archive);
        if (!archive->out)
            pass_pack(trainer->passes[0], network->parameters, trainer->tensors[tensor]);
    }
}

static bool archive_run(struct archive *archive, struct run *run, struct error *error)
{
    struct network *network = network_new(&run->plan.architecture, error);
    if (!network)
        return false;
    archive_state(archive, &run->at);
    archive_trend(archive, &run->trend);
    if (run->plan.folds) {
        archive_prefix(archive, "run.interrupted.");
        archive_vector(archive, "taken", DTYPE_U8, run->at.taken, 1 + run->plan.folds, 1);
        ARCHIVE_VALUE(archive, "loss", run->at.pending.loss);
        ARCHIVE_VALUE(archive, "learning_rate", run->at.pending.learning_rate);
        ARCHIVE_VALUE(archive, "grad_norm", run->at.pending.grad_norm);
    }
    for (size_t i = 0; i <= run->plan.folds; i++)
        archive_tensors(archive, run->trainers[i], i, network);
    network_free(network);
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
    archive_require(archive, is_reachable(run, &run->at) &&
                                 is_within(run->trend.span_count, 0, TREND_SPANS) &&
                                 is_within(run->trend.span_epochs, 1, run->length.epochs));
    return archive_check(archive, "damaged_checkpoint", "checkpoint", error);
}
