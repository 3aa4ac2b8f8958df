#include "core/model/decision.h"

#include "core/base/numbers.h"
#include "core/data/vocabulary.h"

#include <stdlib.h>

bool decision_open(struct decision *decision, size_t classes, uint32_t positive_class,
                   const double *class_weights, struct error *error)
{
    *decision = (struct decision){positive_class, 0.5, calloc(classes, sizeof(float))};
    if (!decision->log_weights)
        return error_no_memory(error);
    for (size_t i = 0; class_weights && i < classes; i++)
        decision->log_weights[i] = (float)log(class_weights[i]);
    if (class_weights && classes == 2)
        decision->threshold =
            class_weights[!positive_class] / (class_weights[0] + class_weights[1]);
    return true;
}

void decision_clear(struct decision *decision)
{
    free(decision->log_weights);
    decision->log_weights = nullptr;
}

size_t decision_label(const struct decision *decision, const float *logits, size_t classes)
{
    const float *added = decision->log_weights;
    if (!added)
        return argmax(logits, classes);
    size_t best = 0;
    for (size_t i = 1; i < classes; i++)
        if (logits[i] + added[i] > logits[best] + added[best])
            best = i;
    return best;
}

static void set_log_odds(struct decision *decision, double log_odds)
{
    decision->threshold = 1 / (1 + exp(-log_odds));
    decision->log_weights[decision->positive_class] = (float)-log_odds;
    decision->log_weights[!decision->positive_class] = 0;
}

void decision_set_threshold(struct decision *decision, double probability)
{
    set_log_odds(decision, log(probability / (1 - probability)));
    decision->threshold = probability;
}

struct ranked_row {
    double log_odds;
    bool positive;
};

/* How well a threshold serves the rule. Those that meet its goal score above 1, and the others by
 * how near they come. */
static double merit(struct threshold_rule rule, double hits, double answered, double positives)
{
    const double precision = hits / answered, recall = hits / positives;
    if (rule.goal == THRESHOLD_F1)
        return 1 + 2 * hits / (answered + positives);
    if (rule.goal == THRESHOLD_RECALL)
        return recall >= rule.least ? 1 + 1 / answered : recall;
    return precision >= rule.least ? 1 + recall : precision;
}

/* The threshold lies midway between two rows, so that rounding moves no row across it. */
static double cut_ranking(struct decision *decision, struct threshold_rule rule,
                          const struct ranked_row *ranked, size_t rows, size_t positives)
{
    double best = -1;
    for (size_t i = rows, hits = 0; i-- > 0;) {
        hits += ranked[i].positive;
        const double below = i ? ranked[i - 1].log_odds : ranked[0].log_odds - 2,
                     value = merit(rule, (double)hits, (double)(rows - i), (double)positives);
        if (below < ranked[i].log_odds && value > best) {
            best = value;
            set_log_odds(decision, (below + ranked[i].log_odds) / 2);
        }
    }
    return best;
}

bool decision_choose_threshold(struct decision *decision, struct threshold_rule rule,
                               const float *logits, const uint32_t *labels, size_t rows,
                               struct texts *warnings, struct error *error)
{
    if (rule.goal == THRESHOLD_FIXED)
        return true;
    struct ranked_row *ranked = calloc(rows + 1, sizeof *ranked);
    if (!ranked)
        return error_no_memory(error);
    const size_t positive = decision->positive_class;
    size_t count = 0, positives = 0;
    for (size_t row = 0; row < rows; row++) {
        const double log_odds = (double)logits[2 * row + positive] - logits[2 * row + !positive];
        if (!isfinite(log_odds))
            continue;
        ranked[count] = (struct ranked_row){log_odds, labels[row] == positive};
        positives += ranked[count++].positive;
    }
    qsort(ranked, count, sizeof *ranked, compare_numbers);
    const double best = positives ? cut_ranking(decision, rule, ranked, count, positives) : 0;
    free(ranked);
    if (!positives)
        return texts_add(warnings, "no validation row is of the positive class, so no `threshold` "
                                   "could be chosen; hold out more rows") ||
               error_no_memory(error);
    return best > 1 ||
           texts_add(warnings,
                     "no `threshold` gives a precision of %g on the validation rows; the model "
                     "uses the one that comes nearest, with %.3g",
                     rule.least, best) ||
           error_no_memory(error);
}

static void archive_decision(struct decision *decision, size_t classes, struct archive *archive)
{
    archive_prefix(archive, "decision.");
    ARCHIVE_VALUE(archive, "positive_class", decision->positive_class);
    ARCHIVE_VALUE(archive, "threshold", decision->threshold);
    archive_vector(archive, "log_weights", DTYPE_F32, decision->log_weights, classes,
                   sizeof(float));
}

void decision_write(const struct decision *decision, size_t classes, struct archive *archive)
{
    struct decision copy = *decision;
    if (copy.log_weights)
        archive_decision(&copy, classes, archive);
}

bool decision_read(struct decision *decision, size_t classes, struct archive *archive)
{
    *decision = DEFAULT_DECISION;
    archive_prefix(archive, "decision.");
    if (!archive_has(archive, "positive_class") || !archive_require(archive, classes >= 2))
        return true;
    if (!(decision->log_weights = calloc(classes, sizeof(float))))
        return false;
    archive_decision(decision, classes, archive);
    archive_require(archive, decision->positive_class <= 1 && decision->threshold >= 0 &&
                                 decision->threshold <= 1);
    for (size_t i = 0; i < classes; i++)
        archive_require(archive, decision->log_weights[i] < INFINITY);
    return true;
}
