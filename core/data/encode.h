/* Applying an encoder to a table, whose columns are found by key and may come in any order. */
#pragma once

#include "core/data/encoder.h"

/* An encoder tied to one table's columns and levels. It borrows both. One thread at a time. */
struct binding;

/* Fails, naming the column, if one is absent or has text where the encoder expects numbers. */
struct binding *binding_new(const struct encoder *encoder, const struct table *table,
                            bool with_targets, struct error *error);
void binding_free(struct binding *binding);

/* Room for encoded rows, laid out as in struct examples. Only the task's own kind of target is
 * written, and neither kind by a binding without targets. */
struct encoded_rows {
    float *dense; /* NULL leaves the numbers out */
    uint32_t *hot;
    uint32_t *labels; /* NOT_LISTED for a class that is missing or unknown */
    float *targets;   /* in scaled units; NaN if missing */
    /* Where in these arrays each row goes, with NOT_LISTED to skip it. NULL keeps the order. */
    const uint32_t *places;
    struct bag *bags;        /* NULL leaves the words out */
    struct bag_store *store; /* takes their items */
};

/* Encodes `count` rows from `first_row` on, which lie within one of the table's groups. */
bool binding_encode(struct binding *binding, size_t first_row, size_t count,
                    const struct encoded_rows *rows, struct error *error);

/* The same for the targets alone. */
bool binding_encode_targets(struct binding *binding, size_t first_row, size_t count,
                            const struct encoded_rows *rows, struct error *error);

/* If not, binding_warn has all that it needs before any row is encoded. */
bool binding_warns_of_cells(const struct binding *binding);
/* Warns of the columns that are blank throughout or written unlike training's, and of those in
 * which the rows encoded so far had levels that the encoder does not list or numbers far from
 * training's. False if memory ran out. */
bool binding_warn(const struct binding *binding, struct texts *warnings);
