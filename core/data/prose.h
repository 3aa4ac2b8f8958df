/* Whether a column of text is worth reading as words, from a sample of its rows. */
#pragma once

#include "core/data/table.h"

struct text_guess {
    bool is_prose; /* most cells have several words, as ids and e-mail addresses have not */
    bool tells;    /* and those predict the outcomes */
};

/* `count` lists of a number for each of the sample's rows, or NaN to pass over the row. */
struct outcomes {
    double *values;
    size_t count, rows;
};

/* Takes from the outcomes what another column's cells explain. False if memory ran out. */
bool explain_outcomes(const struct outcomes *outcomes, const double *cells);

bool guess_text(struct text_guess *guess, const struct table *table, size_t column,
                const double *cells, const struct outcomes *outcomes, struct error *error);
