#include "core/optim/schedule.h"

#include "core/base/numbers.h"

#include <inttypes.h>

/* clang-format off */
#define SETTING(member, kind) \
    .name = #member, .type = (kind), .offset = offsetof(struct schedule, member)
#define UNIT(value) \
    {SETTING(unit, FIELD_CHOICE), .choices = unit_names, .fallback = (value), \
     .help = "What the schedule and its warm-up count."}
#define SHARE(member, value, text) \
    {SETTING(member, FIELD_NUMBER), .above_min = true, .max = 1, .fallback = (value), \
     .help = (text)}
#define COUNT(member, value, text) \
    {SETTING(member, FIELD_INTEGER), .min = 1, .max = 1e12, .fallback = (value), .help = (text)}
#define MIN_FACTOR(value) \
    {SETTING(min_factor, FIELD_NUMBER), .max = 1, .fallback = (value), \
     .help = "The share of the rate left at the end."}
#define FACTOR SHARE(factor, 0.5, "Each cut multiplies the rate by this.")
/* clang-format on */

static const char *const unit_names[] = {"epoch", "step", nullptr};

const struct field schedule_fields[] = {
    {SETTING(warmup, FIELD_INTEGER), .max = 1e12,
     .help = "The rate rises in a line over this many units, and then the schedule starts."},
    {},
};

/* Where a run stands, with the warm-up taken off. */
struct schedule_position {
    double done, total;
    int64_t cuts;
};

/* Goes from `from` to `to` along half a cosine, as `progress` goes from 0 to 1. */
static double ease(double from, double to, double progress)
{
    return to + (from - to) * (1 + cos(M_PI * progress)) / 2;
}

static double constant([[maybe_unused]] const struct schedule *schedule,
                       [[maybe_unused]] struct schedule_position at)
{
    return 1;
}

static double inverse_time(const struct schedule *schedule, struct schedule_position at)
{
    return 1 / (1 + schedule->decay_rate * at.done);
}

static double exponential(const struct schedule *schedule, struct schedule_position at)
{
    return pow(schedule->rate, at.done);
}

static double inverse_sqrt(const struct schedule *schedule, struct schedule_position at)
{
    return schedule->k / sqrt(at.done + 1);
}

static double staircase(const struct schedule *schedule, struct schedule_position at)
{
    return pow(schedule->factor, floor(at.done / (double)schedule->every));
}

static double cosine(const struct schedule *schedule, struct schedule_position at)
{
    return ease(1, schedule->min_factor, at.done / at.total);
}

static double plateau(const struct schedule *schedule, struct schedule_position at)
{
    return pow(schedule->factor, (double)at.cuts);
}

static double linear(const struct schedule *schedule, struct schedule_position at)
{
    return 1 - (1 - schedule->min_factor) * at.done / at.total;
}

static double one_cycle(const struct schedule *schedule, struct schedule_position at)
{
    double peak = fmax(0, schedule->peak_at * at.total - 1), last = at.total - 1;
    if (at.done < peak)
        return ease(schedule->start_factor, 1, at.done / peak);
    return last > peak ? ease(1, schedule->min_factor, (at.done - peak) / (last - peak)) : 1;
}

static double cosine_restarts(const struct schedule *schedule, struct schedule_position at)
{
    double period = (double)schedule->period;
    while (schedule->period_growth > 1 && at.done >= period) {
        at.done -= period;
        period *= (double)schedule->period_growth;
    }
    return ease(1, schedule->min_factor, fmod(at.done, period) / period);
}

static double ramp(const struct schedule *schedule, struct schedule_position at)
{
    return pow(schedule->start_factor, 1 - (at.done + 1) / at.total);
}

static const struct schedule_type {
    struct field_variant variant; /* its first field is the unit */
    double (*factor)(const struct schedule *schedule, struct schedule_position at);
} schedules[] = {
    [SCHEDULE_CONSTANT] = {{"constant", "Keeps the rate.", FIELDS(UNIT(UNIT_EPOCH))}, constant},
    [SCHEDULE_INVERSE_TIME] = {{"inverse_time", "1 / (1 + decay_rate * n) after n units.",
                                FIELDS(UNIT(UNIT_EPOCH),
                                       {SETTING(decay_rate, FIELD_NUMBER), .max = 1e6,
                                        .fallback = 1, .help = "How fast the rate falls."})},
                               inverse_time},
    [SCHEDULE_EXPONENTIAL] = {{"exponential", "rate ^ n after n units.",
                               FIELDS(UNIT(UNIT_EPOCH),
                                      SHARE(rate, 0.95, "Each unit multiplies the rate by this."))},
                              exponential},
    [SCHEDULE_INVERSE_SQRT] = {{"inverse_sqrt", "k / sqrt(n + 1) after n units.",
                                FIELDS(UNIT(UNIT_EPOCH),
                                       {SETTING(k, FIELD_NUMBER), .above_min = true, .max = 1e6,
                                        .fallback = 1, .help = "Multiplies the whole schedule."})},
                               inverse_sqrt},
    [SCHEDULE_STAIRCASE] = {{"staircase", "Cuts the rate at fixed intervals.",
                             FIELDS(UNIT(UNIT_EPOCH), FACTOR,
                                    COUNT(every, 1, "Units between cuts."))},
                            staircase},
    [SCHEDULE_COSINE] = {{"cosine", "Falls along half a cosine over the run.",
                          FIELDS(UNIT(UNIT_STEP), MIN_FACTOR(0))},
                         cosine},
    [SCHEDULE_PLATEAU] = {{"plateau", "Cuts the rate when the watched loss stops falling.",
                           FIELDS(UNIT(UNIT_EPOCH), FACTOR,
                                  COUNT(patience, 5,
                                        "Epochs without a new lowest loss before a cut."))},
                          plateau},
    [SCHEDULE_LINEAR] = {{"linear", "Falls in a line over the run.",
                          FIELDS(UNIT(UNIT_STEP), MIN_FACTOR(0))},
                         linear},
    [SCHEDULE_ONE_CYCLE] =
        {{"one_cycle", "Rises to the rate and falls again, along cosines.",
          FIELDS(UNIT(UNIT_STEP), SHARE(start_factor, 0.04, "The share of the rate at the start."),
                 SHARE(peak_at, 0.3, "The share of the run that is spent rising."),
                 MIN_FACTOR(4e-6))},
         one_cycle},
    [SCHEDULE_COSINE_RESTARTS] =
        {{"cosine_restarts", "Falls along half a cosine, then starts again.",
          FIELDS(UNIT(UNIT_EPOCH), COUNT(period, 10, "Units until the first restart."),
                 COUNT(period_growth, 1, "Each period is this many times the last."),
                 MIN_FACTOR(0))},
         cosine_restarts},
    [SCHEDULE_RAMP] = {{"ramp", "Rises geometrically to the rate, as a range test does.",
                        FIELDS(UNIT(UNIT_STEP),
                               SHARE(start_factor, 0.01, "The share of the rate at the start."))},
                       ramp},
};

const struct field_variant *schedule_variant(size_t kind)
{
    return kind < COUNT_OF(schedules) ? &schedules[kind].variant : nullptr;
}

int64_t schedule_units(const struct schedule *schedule, struct run_length length)
{
    return length.epochs * (schedule->unit == UNIT_STEP ? length.steps_per_epoch : 1);
}

/* The factor that comes to about `whole` when applied `times` times. */
static double root(double whole, double times)
{
    return round((1 - significant(1 - pow(whole, 1 / times), 3)) * 1e14) / 1e14;
}

/* The fitted schedules end at about a tenth of the rate. */
void schedule_fit(struct schedule *schedule, struct run_length length)
{
    const int64_t kind = schedule->kind, warmup = schedule->warmup == UNSET ? 0 : schedule->warmup;
    integer_default(&schedule->unit, (int64_t)schedules[kind].variant.fields->fallback);
    const double units = fmax(1, (double)(schedule_units(schedule, length) - warmup));
    if (kind == SCHEDULE_INVERSE_TIME) {
        number_default(&schedule->decay_rate, significant(9 / units, 3));
    } else if (kind == SCHEDULE_EXPONENTIAL) {
        number_default(&schedule->rate, root(0.1, units));
    } else if (kind == SCHEDULE_INVERSE_SQRT) {
        /* It can't be stretched, so it starts higher the longer it falls. */
        number_default(&schedule->k, significant(fmin(5, fmax(1, sqrt(units) / 4)), 3));
    } else if (kind == SCHEDULE_STAIRCASE) {
        double stairs =
            isnan(schedule->factor) ? 4 : fmax(2, 1 + log(0.125) / log(schedule->factor));
        integer_default(&schedule->every, (int64_t)ceil(units / stairs));
        double cuts = fmax(1, floor((units - 1) / (double)schedule->every));
        number_default(&schedule->factor, fmax(0.5, root(0.125, cuts)));
    } else if (kind == SCHEDULE_PLATEAU) {
        integer_default(&schedule->patience, (int64_t)max_size(2, length.epochs / 12));
    } else if (kind == SCHEDULE_COSINE_RESTARTS) {
        double growth = schedule->period_growth == UNSET ? 1 : (double)schedule->period_growth;
        integer_default(&schedule->period, (int64_t)ceil(units / (1 + growth + growth * growth)));
    }
}

static int64_t units_done(const struct schedule *schedule, struct run_length length,
                          int64_t steps_done)
{
    return schedule->unit == UNIT_STEP ? steps_done : steps_done / length.steps_per_epoch;
}

bool schedule_is_warming_up(const struct schedule *schedule, struct run_length length,
                            int64_t steps_done)
{
    return units_done(schedule, length, steps_done) < schedule->warmup;
}

double schedule_factor(const struct schedule *schedule, struct run_length length,
                       int64_t steps_done, int64_t cuts)
{
    int64_t done = units_done(schedule, length, steps_done), warmup = schedule->warmup;
    if (done < warmup)
        return (double)(done + 1) / (double)warmup;
    struct schedule_position at = {(double)(done - warmup),
                                   (double)(schedule_units(schedule, length) - warmup), cuts};
    return schedules[schedule->kind].factor(schedule, at);
}

/* The share of the run that has under a hundredth of the highest rate before it. */
static double starved_share(const struct schedule *schedule, struct run_length length)
{
    enum { SAMPLES = 101 };
    double steps = (double)length.epochs * (double)length.steps_per_epoch;
    double highest = 0;
    int starved = 0;
    for (int i = 0; i < SAMPLES; i++) {
        double factor = schedule_factor(schedule, length, (int64_t)(steps * i / SAMPLES), 0);
        highest = fmax(highest, factor);
        starved += factor < highest / 100;
    }
    return (double)starved / SAMPLES;
}

bool schedule_check(const struct schedule *schedule, struct run_length length,
                    struct texts *warnings, struct error *error)
{
    int64_t units = schedule_units(schedule, length);
    if (schedule->warmup >= units)
        return error_at(error, "/schedule/warmup",
                        "warmup must be below the run's %" PRId64 " %ss, but is %" PRId64, units,
                        unit_names[schedule->unit], schedule->warmup);
    double starved = starved_share(schedule, length);
    if (starved > 0.5 &&
        !texts_add(warnings,
                   "The %s schedule leaves under 1%% of the learning rate for %.0f%% of the run. "
                   "Make it fall more slowly, or train for fewer epochs.",
                   schedules[schedule->kind].variant.name, 100 * starved))
        return error_no_memory(error);
    return true;
}
