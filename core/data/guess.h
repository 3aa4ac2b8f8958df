/* What a column stands for, where its type does not say: missing cells, ids, codes or words. */
#pragma once

#include "core/data/fit_request.h"
#include "core/data/prose.h"

struct column_guess {
    struct sentinels sentinels;
    bool is_id;   /* it tells rows apart, and nothing more */
    bool is_code; /* its values repeat, and their order means nothing */
    struct text_guess text;
};

/* Fills in `guesses`, which are by place in the table and start as zeros, for the request's inputs
 * and targets. They come from all rows, so that every split of a table reads it the same way. */
bool guess_columns(const struct table *table, const struct fit_request *request,
                   struct column_guess *guesses, struct error *error);
