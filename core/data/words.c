#include "core/data/words.h"

#include <math.h>
#include <string.h>

int compare_terms(const void *left, const void *right)
{
    const uint32_t a = *(const uint32_t *)left, b = *(const uint32_t *)right;
    return (a > b) - (a < b);
}

static void keep_distinct(struct bytes *hashes)
{
    uint32_t *items = hashes_in(hashes);
    size_t distinct = 0;
    if (hashes->size)
        qsort(items, hash_count(hashes), sizeof *items, compare_terms);
    for (size_t i = 0; i < hash_count(hashes); i++)
        if (!distinct || items[i] != items[distinct - 1])
            items[distinct++] = items[i];
    hashes->size = distinct * sizeof *items;
}

bool text_terms(const struct table *table, const char *text, struct bytes *hashes,
                struct error *error)
{
    hashes->size = 0;
    table->hash_terms(text, hashes);
    keep_distinct(hashes);
    return !hashes->failed || error_no_memory(error);
}

bool cell_terms(const struct table *table, size_t column, double cell, struct bytes *hashes,
                struct error *error)
{
    const char *text = isnan(cell) ? "" : table->text_of(table, column, cell, error);
    return text && text_terms(table, text, hashes, error);
}

static void archive_lexicon(struct archive *archive, struct lexicon *lexicon)
{
    ARCHIVE_MEMBERS(archive, "hashes", lexicon->terms, lexicon->count, hash);
    ARCHIVE_MEMBERS(archive, "weights", lexicon->terms, lexicon->count, weight);
    ARCHIVE_VALUE(archive, "mean_terms", lexicon->mean_terms);
}

void lexicon_write(const struct lexicon *lexicon, struct archive *archive)
{
    archive_lexicon(archive, (struct lexicon *)lexicon);
}

bool lexicon_read(struct lexicon *lexicon, struct archive *archive)
{
    const size_t count = archive_get(archive, "hashes", DTYPE_U32).count;
    const struct term *terms = lexicon->terms = calloc(count + 1, sizeof *terms);
    if (!terms)
        return false;
    lexicon->count = count;
    archive_lexicon(archive, lexicon);
    for (size_t i = 0; i < count; i++)
        archive_require(archive,
                        isnormal(terms[i].weight) && (!i || terms[i - 1].hash < terms[i].hash));
    archive_require(archive, lexicon->mean_terms >= 0 && lexicon->mean_terms <= MAX_WIDTH);
    return true;
}

/* Encoding */

enum { FIRST_CHUNK_ITEMS = 1 << 8, LARGEST_CHUNK_ITEMS = 1 << 17 };

struct bag_chunk {
    struct bag_chunk *previous;
    size_t used, capacity;
    struct bag_item items[];
};

void bag_store_clear(struct bag_store *store)
{
    for (struct bag_chunk *chunk; (chunk = store->last); free(chunk))
        store->last = chunk->previous;
}

struct bag_item *bag_store_take(struct bag_store *store, size_t count)
{
    struct bag_chunk *chunk = store->last;
    if (!chunk || chunk->used + count > chunk->capacity) {
        const size_t capacity = max_size(
            count, chunk ? min_size(2 * chunk->capacity, LARGEST_CHUNK_ITEMS) : FIRST_CHUNK_ITEMS);
        if (!(chunk = malloc(sizeof *chunk + capacity * sizeof *chunk->items)))
            return nullptr;
        *chunk = (struct bag_chunk){store->last, 0, capacity};
        store->last = chunk;
    }
    chunk->used += count;
    return chunk->items + chunk->used - count;
}

/* The last term at or below the hash, or else the first. It has no branch to mispredict. */
static const struct term *nearest_term(const struct lexicon *lexicon, uint32_t hash)
{
    const struct term *term = lexicon->terms;
    for (size_t count = lexicon->count; count > 1; count -= count / 2)
        term += term[count / 2].hash <= hash ? count / 2 : 0;
    return term;
}

bool lexicon_encode(const struct lexicon *lexicon, uint32_t first_input, struct bytes *hashes,
                    struct bag_store *store, struct bag *bag)
{
    uint32_t *places = hashes_in(hashes);
    size_t count = 0;
    double squares = 0;
    for (size_t i = 0; lexicon->count && i < hash_count(hashes); i++) {
        const struct term *term = nearest_term(lexicon, places[i]);
        if (term->hash != places[i])
            continue;
        places[count++] = (uint32_t)(term - lexicon->terms);
        squares += (double)term->weight * term->weight;
    }
    struct bag_item *items = bag_store_take(store, count);
    for (size_t i = 0; items && i < count; i++)
        items[i] = (struct bag_item){first_input + places[i],
                                     (float)(lexicon->terms[places[i]].weight / sqrt(squares))};
    *bag = (struct bag){items, count};
    return items != nullptr;
}
