#include "server/jobs/resolve/lineage.h"

#include "core/model/fine_tune.h"
#include "server/store/datasets.h"
#include "server/store/queue.h"

struct ancestor {
    struct assignment definition;
    json_t *document;
    struct job_spec spec;
    struct job_data data;
    struct dataset *dataset;  /* only a description, if it was deleted */
    const struct table *rows; /* NULL if they are gone */
};

/* Whether a table is very likely a deleted one, uploaded again. */
static bool is_described_by(const struct table *table, const struct table *description)
{
    bool same =
        table->rows == description->rows && table->column_count == description->column_count;
    for (size_t i = 0; same && i < table->column_count; i++) {
        const struct column *a = &table->columns[i], *b = &description->columns[i];
        same = strcmp(a->key, b->key) == 0 && a->type == b->type && a->missing == b->missing &&
               a->levels.count == b->levels.count && !(a->min < b->min || a->min > b->min) &&
               !(a->max < b->max || a->max > b->max);
    }
    return same;
}

static bool open_rows(struct ancestor *ancestor, struct store *store, const struct table *own,
                      struct error *error)
{
    if ((ancestor->dataset = store_open_dataset(store, ancestor->spec.dataset, nullptr, error)))
        ancestor->rows = &ancestor->dataset->table;
    else if (error->kind == ERROR_NOT_FOUND &&
             (ancestor->dataset = store_open_description(store, ancestor->spec.dataset, error)) &&
             is_described_by(own, &ancestor->dataset->table))
        ancestor->rows = own;
    return ancestor->dataset != nullptr;
}

/* Close it whatever the outcome. */
static bool ancestor_open(struct ancestor *ancestor, struct store *store, const char *id,
                          const struct table *own, struct error *error)
{
    struct db *db = store_read(store);
    return store_read_end(db, store_get_definition(db, id, &ancestor->definition, error), error) &&
           (ancestor->document =
                job_spec_parse(&ancestor->spec, &ancestor->definition.spec, error)) &&
           job_data_open(&ancestor->data, &ancestor->spec, &ancestor->definition.encoder, error) &&
           open_rows(ancestor, store, own, error);
}

static void ancestor_close(struct ancestor *ancestor)
{
    dataset_free(ancestor->dataset);
    job_data_close(&ancestor->data);
    job_spec_clear(&ancestor->spec);
    json_decref(ancestor->document);
    assignment_clear(&ancestor->definition);
}

static bool add_training_rows(struct bytes *learnt, const struct ancestor *ancestor,
                              struct error *error)
{
    const struct data_source *source = &ancestor->data.source;
    struct split split;
    uint64_t *hashes = nullptr;
    bool ok = split_table(&split, source->encoder, ancestor->rows, source->holdout, error) &&
              (hashes = hash_rows(ancestor->rows, source->encoder, error));
    for (size_t row = 0; ok && row < ancestor->rows->rows; row++)
        if (split_trains(&split, row))
            BYTES_PUT(learnt, hashes[row]);
    split_clear(&split);
    free(hashes);
    return ok;
}

static bool warn_of_unknown_rows(const char *id, struct texts *warnings, struct error *error)
{
    return texts_add(warnings,
                     "the rows that %s learnt from have been deleted, so they can't be kept out of "
                     "validation; if this data set has any of them, score the model on a newer one",
                     id) ||
           error_no_memory(error);
}

/* A job that 0.1.0 stored has no record of its own ancestors' rows, so they are asked in turn. */
static bool add_learnt_rows(struct bytes *learnt, const struct ancestor *parent,
                            const char *parent_id, struct store *store, const struct table *own,
                            struct texts *warnings, struct error *error)
{
    const struct row_set inherited = parent->data.source.holdout.learnt;
    bytes_put(learnt, inherited.hashes, inherited.count * sizeof *inherited.hashes);
    bool ok = parent->rows ? add_training_rows(learnt, parent, error)
                           : warn_of_unknown_rows(parent_id, warnings, error);
    const char *id = parent->spec.from_job;
    if (!ok || !id || inherited.count)
        return ok;
    struct ancestor next = {};
    ok = ancestor_open(&next, store, id, own, error)
             ? add_learnt_rows(learnt, &next, id, store, own, warnings, error)
             : error->kind == ERROR_NOT_FOUND && warn_of_unknown_rows(id, warnings, error);
    ancestor_close(&next);
    return ok;
}

static bool add_categories(struct encoder *encoder, const struct table *table,
                           struct texts *warnings, struct error *error)
{
    struct mention grown = {};
    return encoder_add_levels(encoder, table, &grown, error) &&
           (!grown.count ||
            texts_add(warnings, "the model gains inputs for new categories in %s",
                      mention_text(&grown)) ||
            error_no_memory(error));
}

bool lineage_save(struct store *store, const struct job_spec *spec, const struct table *table,
                  struct bytes *out, struct texts *warnings, struct error *error)
{
    struct ancestor parent = {};
    struct bytes learnt = {};
    bool ok = ancestor_open(&parent, store, spec->from_job, table, error) &&
              add_learnt_rows(&learnt, &parent, spec->from_job, store, table, warnings, error) &&
              (!learnt.failed || error_no_memory(error));
    const int64_t has_new_rows = ok && strcmp(parent.spec.dataset, spec->dataset) != 0;
    ok = ok && (!has_new_rows || add_categories(parent.data.encoder, table, warnings, error));
    if (ok) {
        const struct row_set rows =
            row_set_of((uint64_t *)learnt.data, learnt.size / sizeof(uint64_t));
        struct archive archive = archive_create(out);
        encoder_write(parent.data.encoder, &archive);
        archive_prefix(&archive, "lineage.");
        archive_put(&archive, "learnt_rows", DTYPE_I64, SHAPE(rows.count), rows.hashes);
        archive_put(&archive, "has_new_rows", DTYPE_I64, SHAPE(1), &has_new_rows);
        archive_finish(&archive);
    }
    bytes_clear(&learnt);
    ancestor_close(&parent);
    return ok;
}
