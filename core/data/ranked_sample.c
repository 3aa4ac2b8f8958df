#include "core/data/ranked_sample.h"

#include "core/base/random.h"
#include "core/data/identity.h"

enum { MAX_SAMPLED_TARGETS = 3 };

enum column_use *column_uses(const struct table *table, const struct encoder *encoder,
                             struct error *error)
{
    struct column_index index = {};
    if (!column_index_open(&index, table, error))
        return nullptr;
    enum column_use *uses = calloc(table->column_count + 1, sizeof *uses);
    for (size_t i = 0; uses && i < encoder->column_count; i++) {
        const size_t place = column_index_find(&index, encoder->columns[i].key);
        if (place != NO_COLUMN)
            uses[place] = input_holds_numbers(&encoder->columns[i]) ? USE_NUMBER : USE_CATEGORY;
    }
    for (size_t i = 0; uses && i < encoder->target_count; i++) {
        const size_t place = column_index_find(&index, encoder->targets[i].key);
        if (place != NO_COLUMN)
            uses[place] = USE_TARGET;
    }
    column_index_close(&index);
    if (!uses)
        (void)error_no_memory(error);
    return uses;
}

static void list_columns(struct ranked_sample *sample, const enum column_use *uses, bool targets)
{
    for (size_t place = 0; place < sample->table->column_count; place++) {
        const struct column *column = &sample->table->columns[place];
        double *cells = sample->drawn.columns[place];
        if (cells && (uses[place] == USE_TARGET) == targets)
            sample->columns[sample->column_count++] =
                (struct ranked_column){column, place, uses[place] > USE_TARGET,
                                       column_holds_numbers(column), .cells = cells};
    }
}

/* Moves a row up, over one that is left out. */
static void move_row(struct ranked_sample *sample, size_t from, size_t to)
{
    for (size_t i = 0; to < from && i < sample->column_count; i++)
        sample->columns[i].cells[to] = sample->columns[i].cells[from];
}

static void thin_rows(struct ranked_sample *sample, size_t most)
{
    const double share = fmin(1, (double)most / (double)sample->drawn.rows);
    sample->share = share * (double)sample->drawn.rows / (double)sample->table->rows;
    for (size_t row = 0; row < sample->drawn.rows; row++) {
        bool kept = random_uniform(random_key(0, RANDOM_PROBE), row) < share;
        for (size_t i = 0; i < sample->target_count; i++)
            kept &= !isnan(sample->columns[i].cells[row]);
        if (kept)
            move_row(sample, row, sample->rows++);
    }
}

/* The cells of a column that lists no levels differ even where its texts are equal. */
static bool hash_texts(const struct ranked_sample *sample, struct ranked_column *column,
                       struct error *error)
{
    for (size_t row = 0; !column_is_readable(column->column) && row < sample->rows; row++) {
        if (isnan(column->cells[row]))
            continue;
        const char *text =
            sample->table->text_of(sample->table, column->place, column->cells[row], error);
        if (!text)
            return false;
        column->cells[row] = (double)(random_bits(hash_text(text), 0) >> 11);
    }
    return true;
}

bool ranked_sample_take(struct ranked_sample *sample, const struct table *table,
                        const enum column_use *uses, const bool *wanted, size_t rows,
                        struct error *error)
{
    *sample = (struct ranked_sample){
        table, .columns = calloc(table->column_count, sizeof *sample->columns)};
    bool *taken = calloc(table->column_count, sizeof *taken);
    bool ok = (taken && sample->columns) || error_no_memory(error);
    for (size_t i = 0, targets = 0; ok && i < table->column_count; i++)
        taken[i] = uses[i] == USE_TARGET ? targets++ < MAX_SAMPLED_TARGETS : wanted[i];
    ok = ok && sample_take(&sample->drawn, table, taken, error);
    free(taken);
    if (!ok)
        return false;
    list_columns(sample, uses, true);
    sample->target_count = sample->column_count;
    list_columns(sample, uses, false);
    thin_rows(sample, rows);
    for (size_t i = 0; ok && i < sample->column_count; i++)
        ok = hash_texts(sample, &sample->columns[i], error);
    return ok;
}

void ranked_sample_clear(struct ranked_sample *sample)
{
    for (size_t i = 0; i < sample->column_count; i++)
        column_unrank(&sample->columns[i]);
    free(sample->columns);
    sample_clear(&sample->drawn);
    *sample = (struct ranked_sample){};
}

bool ranked_sample_drop_copies(struct ranked_sample *sample)
{
    uint64_t *hashes = calloc(sample->rows + 1, sizeof *hashes);
    for (size_t i = 0; hashes && i < sample->column_count; i++) {
        struct ranked_column *column = &sample->columns[i];
        for (size_t row = 0; (column->is_input || i < sample->target_count) && row < sample->rows;
             row++)
            hashes[row] = random_bits(hashes[row], column->levels[row]);
        column_unrank(column);
    }
    uint32_t *firsts = hashes ? first_equals(hashes, sample->rows) : nullptr;
    size_t kept = 0;
    for (size_t row = 0; firsts && row < sample->rows; row++)
        if (firsts[row] == row)
            move_row(sample, row, kept++);
    sample->rows = kept;
    free(hashes);
    free(firsts);
    return firsts != nullptr;
}

bool column_rank(struct ranked_column *column, size_t rows)
{
    struct runs runs = {};
    column->order = calloc(rows + 1, sizeof *column->order);
    column->levels = calloc(rows + 1, sizeof *column->levels);
    column->ranks = calloc(rows + 1, sizeof *column->ranks);
    const bool ok =
        column->order && column->levels && column->ranks && runs_find(&runs, column->cells, rows);
    column->present = runs.rows;
    column->level_count = runs.count;
    column->commonest_rows = 0;
    for (size_t row = 0; ok && row < rows; row++) {
        column->levels[row] = (uint32_t)runs.count;
        column->ranks[row] = 0.5;
    }
    for (uint32_t level = 0; ok && level < runs.count; level++) {
        const struct run_of_value run = runs.items[level];
        for (size_t i = run.first; i < run.first + run.rows; i++) {
            const size_t row = runs.cells[i].row;
            column->order[i] = (uint32_t)row;
            column->levels[row] = level;
            column->ranks[row] = rank_of_run(&runs, &run);
        }
        if (run.rows > column->commonest_rows) {
            column->commonest_rows = run.rows;
            column->commonest = level;
        }
    }
    runs_clear(&runs);
    return ok;
}

void column_unrank(struct ranked_column *column)
{
    free(column->order);
    free(column->levels);
    free(column->ranks);
    column->order = column->levels = nullptr;
    column->ranks = nullptr;
}
