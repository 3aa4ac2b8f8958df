#include "core/data/inspect.h"

bool advise_split(const struct table *table, const struct encoder *encoder, const bool *ignored,
                  struct split_advice *advice, struct texts *notes, struct error *error)
{
    (void)ignored, (void)notes;
    uint64_t *hashes = hash_rows(table, encoder, error);
    uint32_t *firsts = hashes ? first_equals(hashes, table->rows) : NULL;
    for (size_t row = 0; firsts && row < table->rows; row++)
        advice->has_copies |= firsts[row] != row;
    if (advice->kind == SPLIT_AUTO)
        advice->kind = advice->column == NO_COLUMN                          ? SPLIT_RANDOM
                       : table->columns[advice->column].type == COLUMN_DATE ? SPLIT_TIME
                                                                            : SPLIT_GROUP;
    advice->groups = table->rows;
    free(hashes);
    free(firsts);
    return firsts || (hashes && error_no_memory(error));
}
