#include "core/data/table.h"

#include <string.h>

static int compare_keys(const void *left, const void *right)
{
    return strcmp((*(const struct column *const *)left)->key,
                  (*(const struct column *const *)right)->key);
}

bool column_index_open(struct column_index *index, const struct table *table, struct error *error)
{
    *index = (struct column_index){table, calloc(table->column_count + 1, sizeof *index->sorted)};
    if (!index->sorted)
        return error_no_memory(error);
    for (size_t i = 0; i < table->column_count; i++)
        index->sorted[i] = &table->columns[i];
    qsort(index->sorted, table->column_count, sizeof *index->sorted, compare_keys);
    return true;
}

void column_index_close(struct column_index *index)
{
    free(index->sorted);
    index->sorted = nullptr;
}

size_t column_index_find(const struct column_index *index, const char *key)
{
    const struct column *wanted = &(struct column){.key = (char *)key};
    const struct column **found =
        bsearch(&wanted, index->sorted, index->table->column_count, sizeof wanted, compare_keys);
    return found ? (size_t)(*found - index->table->columns) : NO_COLUMN;
}
