#include "server/sweeps/spec.h"

#include "server/json/read.h"

#define AT(member) .offset = offsetof(struct sweep_spec, member)
#define LIST_OF_VARIANTS                                                                           \
    "{\"type\": \"array\", \"minItems\": 1, \"items\": {\"type\": [\"string\", \"object\"]}}"

enum { MAX_NAME_BYTES = 256, MAX_SEEDS = 1000, DEFAULT_SAMPLES = 20, DEFAULT_PAIRED_SEEDS = 5 };

static const struct field halving_fields[] = {
    {"factor", "Each round keeps one point in this many, and trains it this many times as long.",
     FIELD_INTEGER, offsetof(struct halving, factor), .min = 2, .max = 100, .fallback = 4},
    {"rounds", "How many rounds there are. The last trains to the end.", FIELD_INTEGER,
     offsetof(struct halving, rounds), .min = 2, .max = 12, .fallback = 3},
    {},
};

static const struct field comparison_fields[] = {
    {"optimizers", "Names or objects. By default the job's own.", FIELD_CUSTOM,
     offsetof(struct comparison, optimizers), .optional = true, .schema = LIST_OF_VARIANTS},
    {"schedules", "Names or objects. By default the job's own.", FIELD_CUSTOM,
     offsetof(struct comparison, schedules), .optional = true, .schema = LIST_OF_VARIANTS},
    {"rates", "How many learning rates each contender may try.", FIELD_INTEGER,
     offsetof(struct comparison, rates), .min = 5, .max = 25, .fallback = 9},
    {"tuning_seeds", "How many seeds each rate is tried on.", FIELD_INTEGER,
     offsetof(struct comparison, tuning_seeds), .min = 1, .max = MAX_SEEDS, .fallback = 2},
    {"target_loss", "The loss to count steps and seconds to. By default one that all reach.",
     FIELD_NUMBER, offsetof(struct comparison, target_loss), .max = 1e30, .optional = true},
    {},
};

static const struct field range_test_fields[] = {
    {"min_rate", "The first rate. By default a thousandth of the optimizer's.", FIELD_NUMBER,
     offsetof(struct range_test, min_rate), .min = 1e-20, .max = 1e12, .optional = true},
    {"max_rate", "The last rate. By default a thousand times the optimizer's.", FIELD_NUMBER,
     offsetof(struct range_test, max_rate), .min = 1e-20, .max = 1e12, .optional = true},
    {"steps", "The test takes the fewest whole epochs that make this many steps.", FIELD_INTEGER,
     offsetof(struct range_test, steps), .min = 20, .max = 1e6, .fallback = 300},
    {},
};

const struct field sweep_fields[] = {
    {"name", "A name to know the sweep by.", FIELD_TEXT, AT(name), .max = MAX_NAME_BYTES,
     .optional = true},
    {"job", "What the trials have in common, as for a single job.", FIELD_CUSTOM, AT(job),
     .required = true, .schema = "{\"type\": \"object\"}"},
    {"grid", "Lists of values, by a field's path such as `optimizer.learning_rate`.", FIELD_CUSTOM,
     AT(grid), .optional = true,
     .schema = "{\"type\": \"object\", \"additionalProperties\": {\"type\": \"array\"}}"},
    {"random",
     "By a field's path: `choice` with a list, or `uniform`, `log_uniform` or `integer` with "
     "[low, high].",
     FIELD_CUSTOM, AT(random), .optional = true,
     .schema = "{\"type\": \"object\", \"additionalProperties\": {\"type\": \"object\"}}"},
    {"samples", "How many draws `random` makes; 20 by default.", FIELD_INTEGER, AT(samples),
     .min = 1, .max = SWEEP_MAX_TRIALS, .optional = true},
    {"seed", "Decides the draws of `random`; 0 by default.", FIELD_INTEGER, AT(seed),
     .max = 0x1p53 - 1, .optional = true},
    {"seeds", "Trials of each point, from the job's seed up: by default 1, and 5 in a comparison.",
     FIELD_INTEGER, AT(seeds), .min = 1, .max = MAX_SEEDS, .optional = true},
    {"rank_by",
     "A figure of `result.metrics`, or `metric` for accuracy or R². By default `loss`, unless "
     "a class is rare or the trials' losses don't tell them apart fairly.",
     FIELD_CHOICE, AT(rank_by), .choices = rank_by_names, .optional = true},
    {"halving", "Trains in rounds, and drops the worse points after each.", FIELD_SWITCH,
     AT(halving), .fields = halving_fields, .optional = true},
    {"compare", "Tunes the rate of each optimizer with each schedule, and compares the winners.",
     FIELD_SWITCH, AT(compare), .fields = comparison_fields, .optional = true},
    {"range_test", "Suggests a learning rate, from one short run in which the rate rises.",
     FIELD_SWITCH, AT(range_test), .fields = range_test_fields, .optional = true},
    {},
};

enum sweep_kind sweep_kind(const struct sweep_spec *spec)
{
    if (spec->compare.enabled == true)
        return SWEEP_COMPARISON;
    return spec->range_test.enabled == true ? SWEEP_RANGE_TEST : SWEEP_SEARCH;
}

static bool refuse_if(bool named, const char *pointer, const char *reason, struct error *error)
{
    return !named || error_at(error, pointer, "`%s` %s", pointer + 1, reason);
}

static bool check_combination(const struct sweep_spec *spec, struct error *error)
{
    const char *searches = "is for searches, and does not go with `compare` or `range_test`";
    const char *ranks = "does not go with `range_test`, which is a single run";
    bool other = sweep_kind(spec) != SWEEP_SEARCH, tests_range = spec->range_test.enabled == true;
    return refuse_if(!json_is_object(spec->job), "/job",
                     "must be an object with at least `dataset` and `target`", error) &&
           refuse_if(other && spec->grid, "/grid", searches, error) &&
           refuse_if(other && spec->random, "/random", searches, error) &&
           refuse_if(other && spec->halving.enabled == true, "/halving", searches, error) &&
           refuse_if(tests_range && spec->compare.enabled == true, "/compare", ranks, error) &&
           refuse_if(tests_range && spec->seeds > 1, "/seeds", ranks, error) &&
           refuse_if(spec->compare.enabled == true && spec->seeds == 1, "/seeds",
                     "must be at least 2 in a comparison, to measure chance", error) &&
           refuse_if(!spec->random && spec->samples != UNSET, "/samples",
                     "counts the draws of `random`, which is not named", error) &&
           refuse_if(!spec->random && spec->seed != UNSET, "/seed",
                     "decides the draws of `random`, which is not named; the trials' first seed "
                     "is `job.seed`",
                     error);
}

bool sweep_spec_read(struct sweep_spec *spec, json_t *document, struct error *error)
{
    fields_unset(sweep_fields, spec);
    if (!fields_read(sweep_fields, spec, document, "", error) || !check_combination(spec, error))
        return false;
    if (spec->random) {
        integer_default(&spec->samples, DEFAULT_SAMPLES);
        integer_default(&spec->seed, 0);
    }
    enum sweep_kind kind = sweep_kind(spec);
    integer_default(&spec->seeds, kind == SWEEP_COMPARISON ? DEFAULT_PAIRED_SEEDS : 1);
    return fields_default(sweep_fields, spec) || error_no_memory(error);
}

void sweep_spec_clear(struct sweep_spec *spec)
{
    fields_clear(sweep_fields, spec);
}

bool sweep_check_size(double trials, const char *pointer, struct error *error)
{
    return trials <= SWEEP_MAX_TRIALS ||
           error_at(error, pointer,
                    "the sweep would have %.15g trials, and the limit is %d; use fewer values or "
                    "seeds, or a `random` search",
                    trials, SWEEP_MAX_TRIALS);
}
