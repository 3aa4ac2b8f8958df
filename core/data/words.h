/* Free text as inputs. A term is a word or a pair of neighbouring words, known by its hash. Each
 * term that a cell has counts once, weighted by how rare it is. */
#pragma once

#include "core/base/archive.h"
#include "core/data/examples.h"
#include "core/data/table.h"

/* Of all a model's text columns together. Every step updates each term's weights. */
enum { MAX_TERMS_OF_MODEL = 1 << 15 };
enum { MAX_TEXT_COLUMNS = 64 };

/* The terms of one column that have inputs. All zeros is empty. */
struct lexicon {
    size_t count;
    struct term {
        uint32_t hash; /* they are sorted by it */
        float weight;
    } *terms;
    double mean_terms; /* in a training row */
};

/* For qsort: orders terms, or their hashes. */
int compare_terms(const void *left, const void *right);

void lexicon_write(const struct lexicon *lexicon, struct archive *archive);
/* False if memory ran out. Any other failure is left in the archive. */
bool lexicon_read(struct lexicon *lexicon, struct archive *archive);

/* These replace `hashes` by the distinct terms of a text or a cell, in rising order. */
bool text_terms(const struct table *table, const char *text, struct bytes *hashes,
                struct error *error);
bool cell_terms(const struct table *table, size_t column, double cell, struct bytes *hashes,
                struct error *error);

static inline uint32_t *hashes_in(const struct bytes *hashes)
{
    return (uint32_t *)(void *)hashes->data;
}

static inline size_t hash_count(const struct bytes *hashes)
{
    return hashes->size / sizeof(uint32_t);
}

/* Holds the items of many bags, and never moves them. All zeros is empty. */
struct bag_store {
    struct bag_chunk *last;
};

/* NULL if memory ran out. */
struct bag_item *bag_store_take(struct bag_store *store, size_t count);
void bag_store_clear(struct bag_store *store);

/* The bag for what cell_terms gave, of length 1 unless it is empty. Uses up the hashes. False if
 * memory ran out. */
bool lexicon_encode(const struct lexicon *lexicon, uint32_t first_input, struct bytes *hashes,
                    struct bag_store *store, struct bag *bag);
