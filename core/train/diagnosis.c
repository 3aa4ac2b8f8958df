#include "core/train/diagnosis.h"

#include <inttypes.h>
#include <stdio.h>

const char *const fault_names[] = {"rate_too_high", "dead_units", "plateau", "overfitting",
                                   nullptr};

enum { MIN_EPOCHS = 8 }; /* fewer show no trend */

enum { NARROW_UNITS = 4 }; /* a layer this narrow needs luck with its first weights */

/* Half of the units can be dead by chance, and leave enough. Most of them can't. */
constexpr double DEAD_SHARE = 0.5;
constexpr double MOSTLY_DEAD_SHARE = 0.75;
constexpr double LARGE_RATE = 0.02;

static bool is_symmetric(const struct network *network)
{
    struct parameter first = {};
    if (!architecture_next_parameter(&network->architecture, &first) || first.shape.dims[0] < 2)
        return false;
    const float *weights = network->parameters + first.offset;
    const size_t size = shape_size(first.shape), inputs = size / first.shape.dims[0];
    for (size_t i = inputs; i < size; i++)
        if (weights[i] != weights[i - inputs])
            return false;
    return true;
}

bool trend_start(struct trend *trend, const struct run_plan *plan, const struct network *start,
                 struct error *error)
{
    *trend = (struct trend){.training = &plan->training,
                            .starts_symmetric = start && is_symmetric(start),
                            .span_epochs = 1};
    return loss_baseline(&plan->architecture.loss, &plan->train,
                         architecture_outputs(&plan->architecture), &trend->baseline_loss, error);
}

static struct epoch_span span_join(struct epoch_span a, struct epoch_span b)
{
    return (struct epoch_span){.epochs = a.epochs + b.epochs,
                               .loss = a.loss + b.loss,
                               .validation_loss = a.validation_loss + b.validation_loss,
                               .learning_rate = a.learning_rate + b.learning_rate,
                               .grad_norm = a.grad_norm + b.grad_norm,
                               .rise = a.rise + b.rise};
}

static struct epoch_span *open_span(struct trend *trend)
{
    if (trend->span_count && trend->spans[trend->span_count - 1].epochs < trend->span_epochs)
        return &trend->spans[trend->span_count - 1];
    if (trend->span_count == TREND_SPANS) {
        trend->span_count /= 2;
        trend->span_epochs *= 2;
        for (int64_t i = 0; i < trend->span_count; i++)
            trend->spans[i] = span_join(trend->spans[2 * i], trend->spans[2 * i + 1]);
    }
    trend->spans[trend->span_count] = (struct epoch_span){};
    return &trend->spans[trend->span_count++];
}

void trend_add(struct trend *trend, const struct epoch_record *epoch)
{
    if (!trend->span_count)
        trend->first = trend->last = *epoch;
    struct epoch_span *span = open_span(trend);
    *span = span_join(*span, (struct epoch_span){.epochs = 1,
                                                 .loss = epoch->loss,
                                                 .validation_loss = epoch->validation_loss,
                                                 .learning_rate = epoch->learning_rate,
                                                 .grad_norm = epoch->grad_norm,
                                                 .rise = fmax(epoch->loss - trend->last.loss, 0)});
    trend->last = *epoch;
    trend->peak_rate = fmax(trend->peak_rate, epoch->learning_rate);
    if (isnan(epoch->dead_units))
        return;
    trend->dead_units = epoch->dead_units;
    if (epoch->dead_units < DEAD_SHARE)
        trend->dead_since = 0;
    else if (!trend->dead_since)
        trend->dead_since = epoch->epoch;
}

/* The means over the spans from `first` up to `end`. */
static struct epoch_span mean_over(const struct trend *trend, int64_t first, int64_t end)
{
    struct epoch_span sum = {};
    for (int64_t i = first; i < end; i++)
        sum = span_join(sum, trend->spans[i]);
    double count = (double)sum.epochs;
    return (struct epoch_span){.epochs = sum.epochs,
                               .loss = sum.loss / count,
                               .validation_loss = sum.validation_loss / count,
                               .learning_rate = sum.learning_rate / count,
                               .grad_norm = sum.grad_norm / count,
                               .rise = sum.rise / count};
}

/* The second half of the run, whole and in its two quarters. */
struct second_half {
    int64_t first_epoch;
    struct epoch_span whole, earlier, later;
};

static struct second_half recent_epochs(const struct trend *trend)
{
    int64_t end = trend->span_count, half = end / 2, quarter = (half + end) / 2;
    return (struct second_half){.first_epoch = half * trend->span_epochs + 1,
                                .whole = mean_over(trend, half, end),
                                .earlier = mean_over(trend, half, quarter),
                                .later = mean_over(trend, quarter, end)};
}

static bool is_solved(const struct trend *trend)
{
    return trend->last.loss <= BASELINE_SOLVED_SHARE * trend->baseline_loss;
}

static bool is_narrow(const struct trend *trend)
{
    const struct integers *hidden = &trend->training->model.hidden;
    for (int64_t i = 0; i < hidden->count; i++)
        if (hidden->items[i] <= NARROW_UNITS)
            return true;
    return false;
}

static bool is_linear(const struct model_settings *model)
{
    for (int64_t i = 0; i < model->recipes.count; i++)
        if (model->recipes.items[i].hidden.count)
            return false;
    return !model->hidden.count;
}

#define WRITE(text, ...) snprintf(text, sizeof(text), __VA_ARGS__)

static bool advise_lower_rate(const struct trend *trend, struct finding *finding)
{
    if (trend->span_count)
        WRITE(finding->advice, "Set optimizer.learning_rate to %.2g, a tenth of this run's.",
              trend->peak_rate / 10);
    else
        WRITE(finding->advice, "Divide optimizer.learning_rate by 100.");
    return true;
}

static bool find_high_rate(const struct trend *trend, enum run_status status,
                           struct finding *finding)
{
    if (status == RUN_DIVERGED) {
        finding->since_epoch = trend->last.epoch + 1;
        WRITE(finding->evidence, "The loss blew up in epoch %" PRId64 ".", finding->since_epoch);
        return advise_lower_rate(trend, finding);
    }
    if (trend->dead_since && trend->first.learning_rate > LARGE_RATE &&
        trend->first.loss > 2 * trend->baseline_loss) {
        finding->since_epoch = 1;
        WRITE(finding->evidence,
              "The first epoch's loss was %.4g, where ignoring the inputs would score %.4g, and "
              "%.0f%% of the units have died.",
              trend->first.loss, trend->baseline_loss, 100 * trend->dead_units);
        return advise_lower_rate(trend, finding);
    }
    /* A full batch's first loss comes before any update, so the harm shows as a rise, if at all. */
    const double usual_rate = optimizer_default_rate(&trend->training->optimizer);
    if (trend->dead_since && !is_solved(trend) && trend->peak_rate > LARGE_RATE &&
        (trend->spans[0].rise > trend->baseline_loss || trend->peak_rate >= 100 * usual_rate)) {
        finding->since_epoch = 1;
        WRITE(finding->evidence,
              "%.0f%% of the units have died at a rate of %.2g, where this optimizer's usual one "
              "is %.2g.",
              100 * trend->dead_units, trend->peak_rate, usual_rate);
        return advise_lower_rate(trend, finding);
    }
    if (trend->last.epoch < MIN_EPOCHS)
        return false;
    struct second_half recent = recent_epochs(trend);
    finding->since_epoch = recent.first_epoch;
    if (recent.whole.loss > 2 * fmax(trend->first.loss, trend->baseline_loss)) {
        WRITE(finding->evidence,
              "The loss has grown from %.4g in the first epoch to a mean of %.4g since epoch "
              "%" PRId64 ".",
              trend->first.loss, recent.whole.loss, recent.first_epoch);
        return advise_lower_rate(trend, finding);
    }
    /* Dropout and small batches shake any loss a little. That counts only where a large rate has
     * left the network worse than no network. */
    bool wrecked =
        recent.whole.loss > 1.02 * trend->baseline_loss && recent.whole.learning_rate > LARGE_RATE;
    double calm = wrecked ? 0.005 * recent.whole.loss
                          : fmax(0.1 * recent.whole.loss, 0.02 * trend->baseline_loss);
    if (recent.whole.rise <= calm)
        return false;
    WRITE(finding->evidence,
          "Since epoch %" PRId64 " the loss has swung around %.4g, climbing back by %.2g an epoch "
          "on average. Ignoring the inputs would score %.4g.",
          recent.first_epoch, recent.whole.loss, recent.whole.rise, trend->baseline_loss);
    return advise_lower_rate(trend, finding);
}

static bool is_unlearnt(const struct trend *trend, const struct second_half *recent)
{
    return recent->later.loss > BASELINE_UNLEARNT_SHARE * trend->baseline_loss;
}

static bool is_starved(const struct trend *trend, const struct second_half *recent)
{
    return recent->whole.learning_rate < 0.01 * trend->peak_rate;
}

/* Names the setting that is likeliest to hold the run on its plateau. False if none stands out. */
static bool advise_setting(const struct trend *trend, struct finding *finding)
{
    const struct optimizer *optimizer = &trend->training->optimizer;
    const struct second_half recent = recent_epochs(trend);
    const bool unlearnt = is_unlearnt(trend, &recent), linear = is_linear(&trend->training->model);
    const double low_rate = fmax(1e-3, optimizer_default_rate(optimizer) / 10);
    const double shrinking = optimizer->weight_decay * trend->peak_rate * (double)trend->last.step;
    if (trend->starts_symmetric && !linear)
        WRITE(finding->advice, "Start from random weights: the first layer's units all start "
                               "alike, so they learn alike or not at all.");
    else if (is_starved(trend, &recent))
        WRITE(finding->advice, "Set schedule to cosine: this one left under 1%% of the rate.");
    else if (unlearnt && recent.whole.learning_rate < low_rate)
        WRITE(finding->advice, "Set optimizer.learning_rate to %.2g.",
              fmax(10 * trend->peak_rate, low_rate));
    else if (unlearnt && linear)
        WRITE(finding->advice,
              "Give model.hidden a layer: no weighted sum of the inputs tells the target.");
    else if (is_narrow(trend))
        WRITE(finding->advice, "Widen model.hidden to 16 units or more: so narrow a layer often "
                               "sticks, depending on its first weights.");
    else if (unlearnt && trend->dead_since && (shrinking > 10 || optimizer->l2 > 0.01))
        WRITE(finding->advice,
              "Lower optimizer.%s, which shrinks the weights faster than they learn. "
              "If that changes nothing, the inputs may not tell the target.",
              shrinking > 10 ? "weight_decay" : "l2");
    else
        return false;
    return true;
}

static bool find_plateau(const struct trend *trend, enum run_status status, struct finding *finding)
{
    if (trend->last.epoch < MIN_EPOCHS || status == RUN_DIVERGED)
        return false;
    struct second_half recent = recent_epochs(trend);
    double change = fabs(recent.later.loss / recent.earlier.loss - 1);
    bool still = change < 0.001 && recent.whole.rise < 0.001 * recent.whole.loss &&
                 recent.whole.epochs >= 2 * MIN_EPOCHS;
    bool warming = recent.later.learning_rate > 1.01 * recent.earlier.learning_rate;
    if (warming || recent.later.loss <= BASELINE_SOLVED_SHARE * trend->baseline_loss ||
        change >= 0.01 ||
        !(is_unlearnt(trend, &recent) || is_starved(trend, &recent) || still ||
          (trend->dead_since && is_narrow(trend))))
        return false;
    finding->since_epoch = recent.first_epoch;
    WRITE(finding->evidence,
          "Since epoch %" PRId64 " the loss has stayed near %.4g (a change of %.2f%%), with a "
          "gradient norm of %.2g and a rate of %.2g. Ignoring the inputs would score %.4g.",
          recent.first_epoch, recent.whole.loss, 100 * change, recent.whole.grad_norm,
          recent.whole.learning_rate, trend->baseline_loss);
    if (!advise_setting(trend, finding))
        WRITE(finding->advice,
              "Ask for the job's curvature: at a saddle or on a flat stretch adam "
              "gets further, while a minimum needs a larger model or better columns.");
    return true;
}

static bool find_dead_units(const struct trend *trend, enum run_status status,
                            struct finding *finding)
{
    if (!trend->dead_since || status == RUN_DIVERGED || is_solved(trend))
        return false;
    /* On a plateau they are often a bystander, or the effect of its cause. */
    struct finding other;
    if (!find_high_rate(trend, status, &other) && find_plateau(trend, status, &other) &&
        (trend->dead_units < MOSTLY_DEAD_SHARE || advise_setting(trend, &other)))
        return false;
    finding->since_epoch = trend->dead_since;
    WRITE(finding->evidence,
          "%.0f%% of the ReLU units give 0 for every row of a sample, so they no longer learn.",
          100 * trend->dead_units);
    WRITE(finding->advice, "%s",
          is_narrow(trend) ? "Widen model.hidden to 16 units or more, so that it has some to spare."
                           : "Set model.activation to leaky_relu, whose units can recover.");
    return true;
}

static bool find_overfitting(const struct trend *trend, enum run_status status,
                             struct finding *finding)
{
    /* Early stopping serves the best epoch's weights, whatever came after. */
    if (trend->last.epoch < MIN_EPOCHS || status == RUN_DIVERGED ||
        trend->training->early_stopping.enabled || isnan(trend->last.validation_loss))
        return false;
    int64_t best = 0;
    for (int64_t i = 1; i < trend->span_count; i++)
        if (mean_over(trend, i, i + 1).validation_loss <
            mean_over(trend, best, best + 1).validation_loss)
            best = i;
    struct epoch_span then = mean_over(trend, best, best + 1), now = recent_epochs(trend).later;
    double harm = now.validation_loss - then.validation_loss;
    if (harm < fmax(0.25 * then.validation_loss, 0.05 * trend->baseline_loss) ||
        now.loss > 0.9 * then.loss || now.loss > now.validation_loss)
        return false;
    finding->since_epoch = best * trend->span_epochs + then.epochs;
    WRITE(finding->evidence,
          "Since epoch %" PRId64 " the validation loss has risen from %.4g to %.4g, while the "
          "training loss fell from %.4g to %.4g.",
          finding->since_epoch, then.validation_loss, now.validation_loss, then.loss, now.loss);
    WRITE(finding->advice, "Turn on early_stopping, which serves the best epoch's weights.");
    return true;
}

size_t trend_diagnose(const struct trend *trend, enum run_status status,
                      struct finding findings[FAULT_COUNT])
{
    static bool (*const finders[FAULT_COUNT])(const struct trend *, enum run_status,
                                              struct finding *) = {
        [FAULT_RATE_TOO_HIGH] = find_high_rate,
        [FAULT_DEAD_UNITS] = find_dead_units,
        [FAULT_PLATEAU] = find_plateau,
        [FAULT_OVERFITTING] = find_overfitting};
    size_t count = 0;
    for (enum fault fault = 0; fault < FAULT_COUNT; fault++) {
        /* A loss that swings in place has already been explained. */
        if (fault == FAULT_PLATEAU && count && findings[0].fault == FAULT_RATE_TOO_HIGH)
            continue;
        findings[count] = (struct finding){.fault = fault};
        count += finders[fault](trend, status, &findings[count]);
    }
    return count;
}
