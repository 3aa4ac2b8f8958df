/* Decides each column's type and habits from the evidence of its cells. */
#pragma once

#include "server/formats/column_reader.h"

/* Revises the plans. True if some cell would now be read differently. */
bool guess_plans(struct reading *reading);

/* Sums of evidence, for guess.c and verdict.c. */
struct tally {
    size_t numbers, dates, words; /* a number with a unit that the plan rejects is a word */
};

struct tally tally_of(const struct column_reader *column);
/* Whether so many cells of a type outweigh the others, which then count as missing. */
bool outweighs(size_t fitting, size_t others);
/* The mark or the order that the column's own cells show, or 0. */
char decimal_shown(const struct evidence *evidence);
char date_order_shown(const struct evidence *evidence);
