/* A model's way through a table, in blocks that stay in the CPU's cache. */
#pragma once

#include "core/data/encode.h"
#include "server/models/model.h"

struct table_scan {
    const struct served_model *model;
    const struct table *table;
    struct binding *binding;
    size_t block_rows, rows_done;
    struct encoded_rows room;
    struct bag_store words;
    struct examples block; /* the rows that were encoded last */
    float *outputs;        /* the network's, for them */
};

/* Borrows the model and the table. Close the scan whatever the outcome. */
bool scan_open(struct table_scan *scan, const struct served_model *model, const struct table *table,
               bool with_targets, struct error *error);
void scan_close(struct table_scan *scan);

static inline bool scan_has_ended(const struct table_scan *scan)
{
    return scan->rows_done == scan->table->rows;
}

/* Fills `block` with the next rows, which lie within one of the table's groups. */
bool scan_encode(struct table_scan *scan, struct error *error);
/* Fills `outputs` too. */
bool scan_advance(struct table_scan *scan, struct error *error);
