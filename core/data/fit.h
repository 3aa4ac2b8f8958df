/* Fitting an encoder to a table's training rows. */
#pragma once

#include "core/data/split.h"

enum { MAX_CLASSES = 10000, MAX_BINS = 256 };

/* Places in a table, in the order in which the network takes or gives them. */
struct column_list {
    size_t *items;
    size_t count;
};

struct fit_request {
    enum task task;
    struct column_list inputs, targets;
    const bool *categorical; /* by place in the table: categories, whatever they hold */
    bool prune;              /* leave out ids, constants and free text, with a warning */
    struct encoding encoding;
    const struct split *split; /* whose training rows to fit to; NULL for all that have a target */
};

/* Text or two values are classes; so are a few whole numbers, which is only a guess. */
enum task task_of_target(const struct column *target, bool *guessed);

/* Classes come from all rows; everything else from the training rows alone. */
struct encoder *encoder_fit(const struct table *table, const struct fit_request *request,
                            struct texts *warnings, struct error *error);
