#include "server/store/series.h"

#include "core/base/archive.h"
#include "core/base/numbers.h"
#include "server/store/db.h"

#include <string.h>

static const int64_t spans[SERIES_LEVELS] = {1, 32, 512, 8192, 131072};

/* What a block's archive holds: a vector of each figure. */
struct block_tensor {
    const char *name;
    enum dtype dtype;
    size_t offset; /* in struct series_block */
};

/* The view `steps` finds these by their order and the lengths of their names. */
static const struct block_tensor record_tensors[] = {
    {"loss", DTYPE_F32, offsetof(struct series_block, loss)},
    {"learning_rate", DTYPE_F32, offsetof(struct series_block, learning_rate)},
    {"grad_norm", DTYPE_F32, offsetof(struct series_block, grad_norm)},
    {},
};

static const struct block_tensor summary_tensors[] = {
    {"loss_sum", DTYPE_F64, offsetof(struct series_block, loss_sum)},
    {"loss_min", DTYPE_F32, offsetof(struct series_block, loss_min)},
    {"loss_max", DTYPE_F32, offsetof(struct series_block, loss_max)},
    {"learning_rate", DTYPE_F32, offsetof(struct series_block, learning_rate)},
    {"grad_norm", DTYPE_F32, offsetof(struct series_block, grad_norm)},
    {},
};

static const struct block_tensor *tensors_of(int level)
{
    return level == 0 ? record_tensors : summary_tensors;
}

static int64_t block_entries(int level)
{
    return level == 0 ? SERIES_BLOCK_RECORDS : SERIES_BLOCK_SUMMARIES;
}

/* Gives the number of entries, or 0 if the archive is damaged. */
static int64_t unpack_block(struct series_block *block, int level, struct cursor stored)
{
    struct archive archive = archive_open(stored);
    size_t count = 0;
    for (const struct block_tensor *each = tensors_of(level); each->name; each++) {
        struct stored_tensor tensor = archive_get(&archive, each->name, each->dtype);
        count = each == tensors_of(level) ? tensor.count : count;
        if (!archive_require(&archive,
                             tensor.count == count && count <= (size_t)block_entries(level)))
            return 0;
        memcpy((char *)block + each->offset, tensor.data.next, tensor.data.left);
    }
    return (int64_t)count;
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
    bool found = db_next(series->db, row);
    block->count = found ? unpack_block(block, level, db_column_blob(row, 0)) : 0;
    block->first = number * block_entries(level);
    series->damaged |= found && !block->count;
    if (index >= block->first + block->count) {
        series->missing = true;
        memset(block, 0xff, sizeof *block); /* NaN in either width */
        block->first = number * block_entries(level);
        block->count = block_entries(level);
    }
    return block;
}

bool series_check(const struct series *series, struct error *error)
{
    return !series->damaged || error_set(error, ERROR_INTERNAL, "damaged_history",
                                         "the job's stored history is damaged");
}

const float *series_losses(struct series *series, int64_t from, int64_t to, int64_t *count)
{
    const struct series_block *block = load(series, 0, from);
    *count = (int64_t)min_size(to, block->first + block->count) - from;
    return block->loss + (from - block->first);
}

struct summary_accumulator {
    struct summary summary;
    double grad_norm_sum;
};

static void accumulate(struct summary_accumulator *sums, struct summary part, int64_t span)
{
    struct summary *total = &sums->summary;
    total->loss_sum += part.loss_sum;
    total->loss_min = part.loss_min < total->loss_min ? part.loss_min : total->loss_min;
    total->loss_max = part.loss_max > total->loss_max ? part.loss_max : total->loss_max;
    total->learning_rate = part.learning_rate;
    sums->grad_norm_sum += (double)part.grad_norm * (double)span;
}

static struct summary get_entry(const struct series_block *block, int level, int64_t i)
{
    if (level == 0)
        // NOLINTNEXTLINE(clang-analyzer-security.ArrayBound): a block starts at or before its entry
        return (struct summary){block->loss[i], block->loss[i], block->loss[i],
                                block->learning_rate[i], block->grad_norm[i]};
    return (struct summary){block->loss_sum[i], block->loss_min[i], block->loss_max[i],
                            block->learning_rate[i], block->grad_norm[i]};
}

static void accumulate_entries(struct series *series, int level, int64_t from, int64_t to,
                               struct summary_accumulator *result)
{
    struct summary_accumulator sums = *result; /* a local copy stays in registers */
    while (from < to) {
        const struct series_block *block = load(series, level, from);
        int64_t end = (int64_t)min_size(to - block->first, block->count);
        for (int64_t i = from - block->first; i < end; i++)
            accumulate(&sums, get_entry(block, level, i), spans[level]);
        from = block->first + end;
    }
    *result = sums;
}

/* Takes the whole spans from this level, and the ragged ends from those below. */
static void accumulate_range(struct series *series, int level, int64_t from, int64_t to,
                             struct summary_accumulator *sums)
{
    while (level > 0 && to - from < spans[level])
        level--;
    if (level == 0) {
        accumulate_entries(series, 0, from, to, sums);
        return;
    }
    int64_t first = (int64_t)divide_up(from, spans[level]), end = to / spans[level];
    accumulate_range(series, level - 1, from, first * spans[level], sums);
    accumulate_entries(series, level, first, end, sums);
    accumulate_range(series, level - 1, end * spans[level], to, sums);
}

static struct summary summarize(struct series *series, int top_level, int64_t from, int64_t to)
{
    struct summary_accumulator sums = {.summary = {.loss_min = INFINITY, .loss_max = -INFINITY}};
    accumulate_range(series, top_level, from, to, &sums);
    sums.summary.grad_norm = (float)(sums.grad_norm_sum / (double)(to - from));
    return sums.summary;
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
    struct bytes stored = {};
    struct archive archive = archive_create(&stored);
    for (const struct block_tensor *each = tensors_of(level); each->name; each++)
        archive_put(&archive, each->name, each->dtype, SHAPE(block->count),
                    (const char *)block + each->offset);
    archive_finish(&archive);
    db_require_memory(series->db, !stored.failed);
    db_run(series->db,
           "INSERT INTO history_blocks (job, series, span, block, entries) VALUES (?, ?, ?, ?, ?)"
           " ON CONFLICT DO UPDATE SET entries = excluded.entries",
           db_integer(series->job), db_integer(series->unit), db_integer(spans[level]),
           db_integer(block->first / block_entries(level)), db_blob(stored.data, stored.size));
    bytes_clear(&stored);
}

static void add_record(struct series_block *block, struct step_record record)
{
    block->loss[block->count] = record.loss;
    block->learning_rate[block->count] = record.learning_rate;
    block->grad_norm[block->count++] = record.grad_norm;
}

static void add_summary(struct series_block *block, struct summary summary)
{
    block->loss_sum[block->count] = summary.loss_sum;
    block->loss_min[block->count] = summary.loss_min;
    block->loss_max[block->count] = summary.loss_max;
    block->learning_rate[block->count] = summary.learning_rate;
    block->grad_norm[block->count++] = summary.grad_norm;
}

void series_append(struct series *series, int64_t from, const struct step_record *records,
                   size_t count)
{
    for (int level = 0; level < SERIES_LEVELS; level++) {
        int64_t span = spans[level], end = (from + (int64_t)count) / span;
        for (int64_t index = from / span; index < end;) {
            struct series_block *block = open_block(series, level, index);
            for (; index < end && block->count < block_entries(level); index++) {
                if (level == 0)
                    add_record(block, records[index - from]);
                else
                    add_summary(block,
                                summarize(series, level - 1, index * span, (index + 1) * span));
            }
            save_block(series, level);
        }
    }
}
