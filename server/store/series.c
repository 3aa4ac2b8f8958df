#include "server/store/series.h"

#include "core/base/numbers.h"
#include "server/store/db.h"

#include <string.h>

_Static_assert(sizeof(struct step_record) == 12 && sizeof(struct summary) == 24, "as stored");

static const int64_t spans[SERIES_LEVELS] = {1, 32, 512, 8192, 131072};

static size_t entry_size(int level)
{
    return level == 0 ? sizeof(struct step_record) : sizeof(struct summary);
}

static int64_t block_entries(int level)
{
    return (int64_t)(SERIES_BLOCK_BYTES / entry_size(level));
}

/* Makes the level's cached block the one that holds entry `index`. */
static struct series_block *load(struct series *series, int level, int64_t index)
{
    struct series_block *block = &series->cache[level];
    if (index >= block->first && index < block->first + block->count)
        return block;
    int64_t number = index / block_entries(level);
    sqlite3_stmt *row = db_query(series->db,
                                 "SELECT entries FROM history_blocks"
                                 " WHERE job = ? AND series = ? AND span = ? AND block = ?",
                                 db_integer(series->job), db_integer(series->unit),
                                 db_integer(spans[level]), db_integer(number));
    struct cursor stored = db_next(series->db, row) ? db_column_blob(row, 0) : (struct cursor){0};
    size_t size = min_size(stored.left, SERIES_BLOCK_BYTES);
    block->first = number * block_entries(level);
    block->count = (int64_t)(size / entry_size(level));
    cursor_get(&stored, block->records, size);
    if (index >= block->first + block->count) {
        series->missing = true;
        block->count = block_entries(level);
        memset(block->records, 0xff, SERIES_BLOCK_BYTES);
    }
    return block;
}

const struct step_record *series_records(struct series *series, int64_t from, int64_t to,
                                         int64_t *count)
{
    const struct series_block *block = load(series, 0, from);
    *count = (int64_t)min_size(to, block->first + block->count) - from;
    return block->records + (from - block->first);
}

struct tally {
    struct summary summary;
    double grad_norm_sum;
};

static void tally_add(struct tally *tally, struct summary part, int64_t span)
{
    struct summary *total = &tally->summary;
    total->loss_sum += part.loss_sum;
    total->loss_min = part.loss_min < total->loss_min ? part.loss_min : total->loss_min;
    total->loss_max = part.loss_max > total->loss_max ? part.loss_max : total->loss_max;
    total->learning_rate = part.learning_rate;
    tally->grad_norm_sum += (double)part.grad_norm * (double)span;
}

static struct summary summary_of(struct step_record record)
{
    return (struct summary){record.loss, record.loss, record.loss, record.learning_rate,
                            record.grad_norm};
}

static void tally_entries(struct series *series, int level, int64_t from, int64_t to,
                          struct tally *result)
{
    struct tally tally = *result; /* a local copy stays in registers */
    while (from < to) {
        const struct series_block *block = load(series, level, from);
        int64_t end = (int64_t)min_size(to - block->first, block->count);
        for (int64_t i = from - block->first; i < end; i++)
            tally_add(&tally, level ? block->summaries[i] : summary_of(block->records[i]),
                      spans[level]);
        from = block->first + end;
    }
    *result = tally;
}

/* Takes the whole spans from this level, and the ragged ends from those below. */
static void tally_range(struct series *series, int level, int64_t from, int64_t to,
                        struct tally *tally)
{
    while (level > 0 && to - from < spans[level])
        level--;
    if (level == 0) {
        tally_entries(series, 0, from, to, tally);
        return;
    }
    int64_t first = (int64_t)divide_up(from, spans[level]), end = to / spans[level];
    tally_range(series, level - 1, from, first * spans[level], tally);
    tally_entries(series, level, first, end, tally);
    tally_range(series, level - 1, end * spans[level], to, tally);
}

static struct summary summarize(struct series *series, int top_level, int64_t from, int64_t to)
{
    struct tally tally = {.summary = {.loss_min = INFINITY, .loss_max = -INFINITY}};
    tally_range(series, top_level, from, to, &tally);
    tally.summary.grad_norm = (float)(tally.grad_norm_sum / (double)(to - from));
    return tally.summary;
}

struct summary series_summary(struct series *series, int64_t from, int64_t to)
{
    return summarize(series, SERIES_LEVELS - 1, from, to);
}

int64_t series_span(int64_t at_most)
{
    int level = SERIES_LEVELS - 1;
    while (level > 0 && spans[level] > at_most)
        level--;
    return spans[level];
}

/* The block in which entry `index` is next to be written, with the entries before it. */
static struct series_block *open_block(struct series *series, int level, int64_t index)
{
    struct series_block *block = &series->cache[level];
    int64_t kept = index % block_entries(level);
    if (kept > 0)
        load(series, level, index - 1);
    block->first = index - kept;
    block->count = kept;
    return block;
}

static void save_block(struct series *series, int level)
{
    const struct series_block *block = &series->cache[level];
    db_run(series->db,
           "INSERT INTO history_blocks (job, series, span, block, entries) VALUES (?, ?, ?, ?, ?)"
           " ON CONFLICT DO UPDATE SET entries = excluded.entries",
           db_integer(series->job), db_integer(series->unit), db_integer(spans[level]),
           db_integer(block->first / block_entries(level)),
           db_blob(block->records, block->count * entry_size(level)));
}

void series_append(struct series *series, int64_t from, const struct step_record *records,
                   size_t count)
{
    for (int level = 0; level < SERIES_LEVELS; level++) {
        int64_t span = spans[level], end = (from + (int64_t)count) / span;
        for (int64_t index = from / span; index < end;) {
            struct series_block *block = open_block(series, level, index);
            for (; index < end && block->count < block_entries(level); index++, block->count++) {
                if (level == 0)
                    block->records[block->count] = records[index - from];
                else
                    block->summaries[block->count] =
                        summarize(series, level - 1, index * span, (index + 1) * span);
            }
            save_block(series, level);
        }
    }
}
