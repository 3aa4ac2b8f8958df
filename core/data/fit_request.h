/* What a job asks of an encoder, which both guessing and fitting follow. */
#pragma once

#include "core/data/split.h"

/* Places in a table, in the order in which the network takes or gives them. */
struct column_list {
    size_t *items;
    size_t count;
};

struct fit_request {
    enum task task;
    struct column_list inputs, targets;
    const bool *categorical; /* by place in the table: categories, whatever they hold */
    bool prune;              /* leave out ids, constants and free text, and find codes */
    bool cleans;             /* find sentinels, and targets that are never negative */
    bool log_link;           /* of the loss */
    struct encoding encoding;
    const struct split *split; /* whose training rows to fit to; NULL for all that have a target */
};
