#include "tests/unit/core/memory_table.h"

#include <assert.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

/* Small and odd, so that every test crosses groups and ends in a short one. */
enum { GROUP_ROWS = 7 };

static bool read_cells(const struct table *table, size_t column, size_t first_row, size_t count,
                       double *cells, [[maybe_unused]] struct error *error)
{
    assert(first_row % GROUP_ROWS + count <= GROUP_ROWS && first_row + count <= table->rows);
    const struct memory_column *columns = table->source;
    memcpy(cells, columns[column].cells + first_row, count * sizeof *cells);
    return true;
}

static const char *text_of(const struct table *table, size_t column, double cell,
                           struct error *error)
{
    (void)error;
    const struct texts *levels = &table->columns[column].levels;
    return cell < (double)levels->count ? levels->items[(size_t)cell] : "";
}

static struct column describe(const struct memory_column *source, size_t rows)
{
    struct column column = {.name = (char *)source->name,
                            .key = (char *)source->name,
                            .type = source->type,
                            .whole = true,
                            .min = INFINITY,
                            .max = -INFINITY};
    for (size_t i = 0; i < rows; i++) {
        double cell = source->cells[i];
        column.missing += isnan(cell) != 0;
        column.whole = column.whole && (isnan(cell) || cell == floor(cell));
        column.min = fmin(column.min, cell);
        column.max = fmax(column.max, cell);
    }
    column.levels.items = (char **)source->levels;
    while (source->levels && source->levels[column.levels.count])
        column.levels.count++;
    return column;
}

struct table *memory_table_new(const struct memory_column *columns, size_t rows)
{
    size_t count = 0;
    while (columns[count].name)
        count++;
    struct table *table = malloc(sizeof *table + count * sizeof(struct column));
    if (!table)
        abort();
    *table = (struct table){.rows = rows,
                            .column_count = count,
                            .columns = (struct column *)(table + 1),
                            .group_rows = GROUP_ROWS,
                            .read = read_cells,
                            .text_of = text_of,
                            .source = (void *)columns};
    for (size_t i = 0; i < count; i++)
        table->columns[i] = describe(&columns[i], rows);
    return table;
}

void memory_table_free(struct table *table)
{
    free(table);
}
