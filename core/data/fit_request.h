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
    bool prune;              /* leave out ids, constants and useless text, and find codes */
    bool cleans;             /* find sentinels, words, and targets that are never negative */
    bool log_link;           /* of the loss */
    struct encoding encoding;
    const struct split *split; /* whose training rows to fit to; NULL for all that have a target */
    const bool *text;          /* by place in the table: to read as words; may be NULL */
};

static inline bool request_names_text(const struct fit_request *request, size_t place)
{
    return request->text && request->text[place];
}
