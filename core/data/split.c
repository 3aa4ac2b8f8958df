/* Rows that must stay on one side, as copies and groups must, form a cluster. Its first row leads
 * it: that row is given a fold, and the others follow. */
#include "core/data/split.h"

#include "core/base/random.h"
#include "core/data/encode.h"
#include "core/data/near_copies.h"
#include "core/data/sample.h"

constexpr double KNOWN_SHARE_OF_FOLDS = 0.25;

struct row_splitter {
    struct split *split;
    const struct table *table;
    const struct holdout *holdout;
    uint64_t key;
    size_t stratum_count;
    uint32_t *strata;    /* each row's class, 0 for regression, or NOT_LISTED without a target */
    uint32_t *leaders;   /* each row's */
    uint32_t *originals; /* each row's first copy; NULL unless copies are joined */
    bool *learnt;        /* by leader */
};

static bool read_strata(struct row_splitter *splitter, const struct encoder *encoder,
                        struct error *error)
{
    const struct table *table = splitter->table;
    const size_t width = encoder->target_count;
    struct binding *binding = binding_new(encoder, table, true, error);
    struct encoded_rows rows = {.targets = group_buffer(table, width * sizeof(float))};
    bool ok = binding && (rows.targets || error_no_memory(error));
    for (struct range g = group_at(table, 0); ok && g.count; g = group_after(table, g)) {
        rows.labels = splitter->strata + g.first;
        ok = binding_encode_targets(binding, g.first, g.count, &rows, error);
        for (size_t i = 0; ok && encoder->task == TASK_REGRESSION && i < g.count * width; i++)
            if (isnan(rows.targets[i]))
                rows.labels[i / width] = NOT_LISTED;
    }
    binding_free(binding);
    free(rows.targets);
    return ok;
}

static bool is_used(const struct row_splitter *splitter, size_t row)
{
    return splitter->strata[row] != NOT_LISTED;
}

static uint32_t leader_of(uint32_t *leaders, size_t row)
{
    while (leaders[row] != row)
        row = leaders[row] = leaders[leaders[row]];
    return (uint32_t)row;
}

/* Joins the clusters of rows with equal hashes, and returns each row's first equal, to free. The
 * hashes of unused rows are overwritten, so that none leads. */
static uint32_t *join_equals(struct row_splitter *splitter, uint64_t *hashes,
                             uint32_t *(*find_firsts)(const uint64_t *, size_t))
{
    const size_t rows = splitter->table->rows;
    for (size_t row = 0; row < rows; row++)
        if (!is_used(splitter, row))
            hashes[row] = random_bits(0, row);
    uint32_t *firsts = find_firsts(hashes, rows);
    for (size_t row = 0; firsts && row < rows; row++) {
        const uint32_t a = leader_of(splitter->leaders, row),
                       b = leader_of(splitter->leaders, firsts[row]);
        splitter->leaders[max_size(a, b)] = (uint32_t)min_size(a, b);
    }
    return firsts;
}

/* The holdout's column, whose cells `cells` gets for every row. */
static bool read_column(const struct row_splitter *splitter, size_t *column, double *cells,
                        struct error *error)
{
    const struct table *table = splitter->table;
    for (*column = 0; *column < table->column_count &&
                      strcmp(table->columns[*column].key, splitter->holdout->key) != 0;)
        ++*column;
    bool ok = *column < table->column_count ||
              error_at(error, "/validation/column", "the data set has no column \"%.200s\"",
                       splitter->holdout->key);
    for (struct range g = group_at(table, 0); ok && g.count; g = group_after(table, g))
        ok = table->read(table, *column, g.first, g.count, cells + g.first, error);
    return ok;
}

/* A row that lacks its group is one of its own. */
static bool join_groups(struct row_splitter *splitter, struct error *error)
{
    const size_t rows = splitter->table->rows;
    uint64_t *hashes = calloc(rows + 1, sizeof *hashes);
    double *cells = calloc(rows + 1, sizeof *cells);
    uint32_t *firsts = nullptr;
    size_t column = 0;
    bool ok = ((hashes && cells) || error_no_memory(error)) &&
              read_column(splitter, &column, cells, error) &&
              hash_column(splitter->table, column, hashes, error);
    for (size_t row = 0; ok && row < rows; row++)
        if (isnan(cells[row]))
            hashes[row] = random_bits(1, row);
    ok = ok && ((firsts = join_equals(splitter, hashes, first_equals)) || error_no_memory(error));
    free(hashes);
    free(cells);
    free(firsts);
    return ok;
}

static bool join_copies(struct row_splitter *splitter, const struct encoder *encoder,
                        struct error *error)
{
    uint64_t *hashes = hash_inputs(splitter->table, encoder, error);
    const bool ok =
        hashes && ((splitter->originals = join_equals(splitter, hashes, first_copies)) ||
                   error_no_memory(error));
    free(hashes);
    return ok;
}

static bool join_near_copies(struct row_splitter *splitter, const struct encoder *encoder,
                             struct error *error)
{
    const double width = splitter->holdout->copy_width;
    bool ok = true;
    for (size_t grid = 0; ok && width > 0 && grid < COPY_GRIDS; grid++) {
        uint64_t *hashes = hash_grid_cells(splitter->table, encoder, width, grid, error);
        uint32_t *firsts = hashes ? join_equals(splitter, hashes, first_copies) : nullptr;
        ok = hashes && (firsts || error_no_memory(error));
        free(hashes);
        free(firsts);
    }
    return ok;
}

static bool find_clusters(struct row_splitter *splitter, const struct encoder *encoder,
                          struct error *error)
{
    const struct holdout *holdout = splitter->holdout;
    const size_t rows = splitter->table->rows;
    for (size_t row = 0; row < rows; row++)
        splitter->leaders[row] = (uint32_t)row;
    uint64_t *hashes = nullptr;
    bool ok = (holdout->kind != SPLIT_GROUP || join_groups(splitter, error)) &&
              (!holdout->joins_copies || join_copies(splitter, encoder, error)) &&
              join_near_copies(splitter, encoder, error) &&
              (!holdout->learnt.count || (hashes = hash_rows(splitter->table, encoder, error)));
    for (size_t row = 0; ok && row < rows; row++) {
        splitter->leaders[row] = leader_of(splitter->leaders, row);
        if (hashes && is_used(splitter, row) && row_set_has(holdout->learnt, hashes[row]))
            splitter->learnt[splitter->leaders[row]] = true;
    }
    free(hashes);
    return ok;
}

static bool leads(const struct row_splitter *splitter, size_t row)
{
    return is_used(splitter, row) && splitter->leaders[row] == row;
}

static bool may_validate(const struct row_splitter *splitter, size_t row)
{
    return leads(splitter, row) && !splitter->learnt[row];
}

/* Rounds up, but not for the error in a product such as 100 x 0.07. */
static size_t share_of(size_t count, double fraction)
{
    return (size_t)ceil((double)count * fraction * (1 - 1e-12));
}

/* For each stratum, its clusters as `wanted`, and those that may validate as `left`. */
static struct sampler *count_clusters(const struct row_splitter *splitter)
{
    struct sampler *counts = calloc(splitter->stratum_count, sizeof *counts);
    for (size_t row = 0; counts && row < splitter->table->rows; row++) {
        if (!leads(splitter, row))
            continue;
        counts[splitter->strata[row]].wanted++;
        counts[splitter->strata[row]].left += may_validate(splitter, row);
    }
    return counts;
}

/* Of each stratum's clusters that may validate, keeps half for training. Otherwise a few new rows
 * among many learnt ones would all go to make up the fraction. */
static void spare_new_rows(struct sampler *samplers, size_t count)
{
    for (size_t i = 0, seen = 0, taken = 0; i < count; i++) {
        seen += samplers[i].left;
        samplers[i].wanted = min_size(samplers[i].wanted,
                                      min_size(seen / 2 - taken, divide_up(samplers[i].left, 2)));
        taken += samplers[i].wanted;
    }
}

/* Rounding is carried from class to class, so that many small classes still add up to the share. */
static bool hold_out_fraction(struct row_splitter *splitter)
{
    const double fraction = splitter->holdout->fraction;
    struct sampler *samplers = count_clusters(splitter);
    bool any_learnt = false;
    for (size_t i = 0, seen = 0, taken = 0; samplers && i < splitter->stratum_count; i++) {
        const size_t count = samplers[i].wanted, spare = fraction < 1 && count ? count - 1 : count;
        any_learnt |= samplers[i].left < count;
        seen += count;
        samplers[i].wanted =
            min_size(min_size(share_of(seen, fraction) - taken, share_of(count, fraction)),
                     min_size(spare, samplers[i].left));
        taken += samplers[i].wanted;
    }
    if (any_learnt && splitter->holdout->has_new_rows)
        spare_new_rows(samplers, splitter->stratum_count);
    for (size_t row = 0; samplers && row < splitter->table->rows; row++)
        if (may_validate(splitter, row) &&
            sampler_takes(&samplers[splitter->strata[row]], splitter->key, row))
            splitter->split->folds[row] = 0;
    free(samplers);
    return samplers != nullptr;
}

/* Deals each class's clusters round the folds, in the `order`, from where the last class ended. */
static bool deal_folds(struct row_splitter *splitter, const uint32_t *order)
{
    struct sampler *counts = count_clusters(splitter);
    for (size_t i = 0, before = 0; counts && i < splitter->stratum_count; i++) {
        before += counts[i].left;
        counts[i].left = before;
    }
    for (size_t i = 0; counts && i < splitter->table->rows; i++) {
        const size_t row = order[i];
        if (may_validate(splitter, row) && counts[splitter->strata[row]].wanted > 1)
            splitter->split->folds[row] =
                (uint8_t)(--counts[splitter->strata[row]].left % splitter->holdout->folds);
    }
    free(counts);
    return counts != nullptr;
}

static bool hold_out_at_random(struct row_splitter *splitter)
{
    struct split *split = splitter->split;
    const size_t rows = splitter->table->rows;
    if (!splitter->holdout->folds && splitter->holdout->fraction == 0)
        return true;
    uint32_t *order = calloc(rows + 1, sizeof *order);
    if (!order)
        return false;
    random_order(random_bits(splitter->key, UINT64_MAX - 1), order, rows);
    bool ok = splitter->holdout->folds ? deal_folds(splitter, order) : hold_out_fraction(splitter);
    /* Held-out clusters take the buckets in turn, and so do the others, for their known rows. */
    size_t dealt[2] = {};
    for (size_t i = 0; i < rows; i++)
        if (leads(splitter, order[i]))
            split->buckets[order[i]] =
                (uint8_t)(dealt[split->folds[order[i]] == NO_FOLD]++ % SPLIT_BUCKETS);
    free(order);
    return ok;
}

/* The latest share, or with k folds all but the first of k + 1 equal stretches. Rows of one time
 * stay together, so the earliest always train. */
static void cut_by_time(struct row_splitter *splitter, const double *times, double *sorted)
{
    const size_t folds = splitter->holdout->folds, rows = splitter->table->rows;
    size_t count = 0;
    for (size_t row = 0; row < rows; row++)
        if (leads(splitter, row) && !isnan(times[row]))
            sorted[count++] = times[row];
    qsort(sorted, count, sizeof *sorted, compare_numbers);
    const size_t held =
        folds ? count * folds / (folds + 1) : share_of(count, splitter->holdout->fraction);
    if (!held)
        return;
    const size_t first = max_size(1, sorted_place(sorted, count, sorted[count - held]));
    for (size_t row = 0; first < count && row < rows; row++) {
        if (!may_validate(splitter, row) || isnan(times[row]))
            continue;
        const size_t rank = sorted_place(sorted, count, times[row]);
        if (rank < first)
            continue;
        splitter->split->folds[row] = (uint8_t)((rank - first) * folds / (count - first));
        splitter->split->buckets[row] = (uint8_t)((rank - first) * SPLIT_BUCKETS / (count - first));
    }
}

static bool hold_out_latest(struct row_splitter *splitter, struct error *error)
{
    const size_t rows = splitter->table->rows;
    double *times = calloc(2 * rows + 1, sizeof *times);
    for (size_t row = 0; times && row < rows; row++)
        times[row] = (double)row;
    bool ok = (times || error_no_memory(error)) &&
              (!splitter->holdout->key || read_column(splitter, &(size_t){}, times, error));
    if (ok)
        cut_by_time(splitter, times, times + rows);
    free(times);
    return ok;
}

/* A group's leader always stays, so that the group is known. Copies go together. */
static uint8_t known_fold_of(const struct row_splitter *splitter, size_t row)
{
    const struct holdout *holdout = splitter->holdout;
    const size_t original = splitter->originals ? splitter->originals[row] : row,
                 fold = splitter->split->folds[row];
    const uint64_t key = random_bits(splitter->key, UINT64_MAX - 2);
    if (!holdout->scores_known || original == splitter->leaders[row] ||
        splitter->learnt[splitter->leaders[row]] ||
        random_uniform(key, original) >=
            (holdout->folds ? KNOWN_SHARE_OF_FOLDS : holdout->fraction))
        return NO_FOLD;
    if (!holdout->folds)
        return fold == NO_FOLD ? 0 : NO_FOLD;
    return (uint8_t)((fold + 1 + random_bits(key, original) % (holdout->folds - 1)) %
                     holdout->folds);
}

static void follow_leaders(struct row_splitter *splitter)
{
    struct split *split = splitter->split;
    for (size_t row = 0; row < splitter->table->rows; row++) {
        const size_t leader = splitter->leaders[row];
        if (!is_used(splitter, row)) {
            split->folds[row] = UNUSED_ROW;
            split->unused_rows++;
            continue;
        }
        split->folds[row] = split->folds[leader];
        split->buckets[row] = split->buckets[leader];
        split->known_folds[row] = known_fold_of(splitter, row);
        split->class_rows[splitter->strata[row]]++;
        split->training_rows += split_trains(split, row);
        split->validation_rows += split->folds[row] != NO_FOLD;
        split->known_rows += split->known_folds[row] != NO_FOLD;
        split->learnt_rows += splitter->learnt[leader];
    }
}

bool split_table(struct split *split, const struct encoder *encoder, const struct table *table,
                 struct holdout holdout, struct error *error)
{
    const size_t rows = table->rows + 1;
    struct row_splitter splitter = {
        split,
        table,
        &holdout,
        random_key(holdout.seed, RANDOM_SPLIT),
        .stratum_count = encoder->task == TASK_REGRESSION ? 1 : encoder->classes.names.count,
        .strata = calloc(rows, sizeof *splitter.strata),
        .leaders = calloc(rows, sizeof *splitter.leaders),
        .learnt = calloc(rows, sizeof *splitter.learnt),
    };
    *split =
        (struct split){malloc(rows),
                       malloc(rows),
                       calloc(rows, 1),
                       holdout_networks(&holdout),
                       holdout.kind == SPLIT_TIME,
                       .class_rows = calloc(splitter.stratum_count, sizeof *split->class_rows)};
    bool ok = (splitter.strata && splitter.leaders && splitter.learnt && split->folds &&
               split->known_folds && split->buckets && split->class_rows) ||
              error_no_memory(error);
    if (ok) {
        memset(split->folds, NO_FOLD, rows);
        memset(split->known_folds, NO_FOLD, rows);
    }
    ok = ok && read_strata(&splitter, encoder, error) && find_clusters(&splitter, encoder, error) &&
         (split->by_time ? hold_out_latest(&splitter, error)
                         : hold_out_at_random(&splitter) || error_no_memory(error));
    if (ok)
        follow_leaders(&splitter);
    free(splitter.strata);
    free(splitter.leaders);
    free(splitter.originals);
    free(splitter.learnt);
    return ok;
}

void split_clear(struct split *split)
{
    free(split->folds);
    free(split->known_folds);
    free(split->buckets);
    free(split->class_rows);
    *split = (struct split){};
}

bool split_require_training(const struct split *split, struct error *error)
{
    return split->training_rows ||
           error_at(error, "/target", "no row has a target that the model can train on");
}
