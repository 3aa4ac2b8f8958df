#include "server/store/legacy_jobs.h"

#include "core/model/legacy.h"
#include "core/model/model.h"

#include <glib.h>

enum { BLOB_START, BLOB_CHECKPOINT, BLOB_MODEL }; /* the kinds in job_blobs */
enum { OLD_TREND_SPANS = 32 };

/* Encoders. A count or a flag is a u32, and a text is its count of bytes and then those. */

static size_t take_count(struct cursor *in)
{
    uint32_t count;
    CURSOR_GET(in, count);
    return count;
}

/* Room for `count` items, each of which took at least 4 bytes. */
static void *take_room(struct cursor *in, size_t *count, size_t size)
{
    in->failed |= *count > in->left / 4;
    *count = in->failed ? 0 : *count;
    return g_malloc0_n(*count + 1, size);
}

static char *take_text(struct cursor *in)
{
    const size_t size = take_count(in);
    const char *text = cursor_take(in, size, 1);
    return text ? g_strndup(text, size) : g_strdup("");
}

/* The count; whether there are values; then each name, with its f64 if so. */
static void take_vocabulary(struct cursor *in, struct vocabulary *vocabulary)
{
    struct texts *names = &vocabulary->names;
    names->count = take_count(in);
    names->items = take_room(in, &names->count, sizeof *names->items);
    if (take_count(in))
        vocabulary->values = g_new0(double, names->count + 1);
    for (size_t i = 0; i < names->count; i++) {
        names->items[i] = take_text(in);
        if (vocabulary->values)
            CURSOR_GET(in, vocabulary->values[i]);
    }
}

static void take_input(struct cursor *in, struct input_column *column)
{
    column->name = take_text(in);
    column->key = take_text(in);
    column->type = (enum column_type)take_count(in);
    if (column->type == COLUMN_CATEGORY) {
        take_vocabulary(in, &column->levels);
        column->other_input = take_count(in) ? 0 : NO_HOT_INPUT;
        column->missing_input = take_count(in) ? 0 : NO_HOT_INPUT;
    } else {
        CURSOR_GET(in, column->fill);
        column->feature_count = take_count(in);
    }
}

static void take_encoder(struct cursor *in, struct encoder *encoder)
{
    const char *head = cursor_take(in, 8, 1);
    in->failed |= !head || memcmp(head, "DENC\1\0\0\0", 8) != 0;
    encoder->task = (enum task)take_count(in);
    encoder->encoding.scaling = (int64_t)take_count(in);
    encoder->encoding.scale_targets = (int64_t)take_count(in);
    encoder->encoding.bins = (int64_t)take_count(in);
    encoder->encoding.min_level_rows = (int64_t)take_count(in);
    encoder->column_count = take_count(in);
    encoder->columns = take_room(in, &encoder->column_count, sizeof *encoder->columns);
    for (size_t i = 0; i < encoder->column_count; i++)
        take_input(in, &encoder->columns[i]);
    encoder_lay_out(encoder);
    encoder->features = take_room(in, &encoder->dense_width, sizeof *encoder->features);
    for (size_t i = 0; i < encoder->dense_width; i++) {
        encoder->features[i].curve = (enum feature_curve)take_count(in);
        CURSOR_GET(in, encoder->features[i].center);
        CURSOR_GET(in, encoder->features[i].scale);
        CURSOR_GET(in, encoder->features[i].gain);
    }
    encoder->target_count = take_count(in);
    encoder->targets = take_room(in, &encoder->target_count, sizeof *encoder->targets);
    for (size_t i = 0; i < encoder->target_count; i++) {
        encoder->targets[i].name = take_text(in);
        encoder->targets[i].key = take_text(in);
        CURSOR_GET(in, encoder->targets[i].center);
        CURSOR_GET(in, encoder->targets[i].stddev);
    }
    take_vocabulary(in, &encoder->classes);
}

bool legacy_convert_encoder(struct db *db, int64_t key)
{
    struct encoder *encoder = g_new0(struct encoder, 1);
    struct bytes archive = {};
    sqlite3_stmt *row = db_query(db, "SELECT data FROM encoders WHERE key = ?", db_integer(key));
    struct cursor in = db_next(db, row) ? db_column_blob(row, 0) : (struct cursor){};
    take_encoder(&in, encoder);
    db_reset_statements(db);
    if (!in.failed)
        encoder_save(encoder, &archive);
    if (!in.failed && db_require_memory(db, !archive.failed))
        db_run(db, "UPDATE encoders SET data = ? WHERE key = ?",
               db_blob(archive.data, archive.size), db_integer(key));
    bytes_clear(&archive);
    encoder_free(encoder);
    return !in.failed;
}

/* Checkpoints */

/* Copies consecutive 8-byte numbers under the names in a list. An i64's name starts with #, and
 * one that is not kept is called -. */
static void copy_numbers(struct cursor *in, struct archive *archive, const char *prefix,
                         const char *list)
{
    g_auto(GStrv) names = g_strsplit(list, " ", 0);
    archive_prefix(archive, "%s", prefix);
    for (char **name = names; *name; name++) {
        const bool is_integer = **name == '#';
        const void *number = cursor_take(in, 1, 8);
        if (number && **name != '-')
            archive_put(archive, *name + is_integer, is_integer ? DTYPE_I64 : DTYPE_F64, SHAPE(1),
                        number);
    }
}

static void copy_epoch(struct cursor *in, struct archive *archive, const char *prefix)
{
    copy_numbers(
        in, archive, prefix,
        "#epoch #step loss learning_rate grad_norm validation_loss validation_metric dead_units");
}

static void copy_trend(struct cursor *in, struct archive *archive)
{
    static const char *const members[] = {"epochs",        "loss",      "validation_loss",
                                          "learning_rate", "grad_norm", "rise"};
    copy_numbers(in, archive, "trend.", "- - #span_epochs #span_count");
    const char *spans = cursor_take(in, OLD_TREND_SPANS * COUNT_OF(members), 8);
    archive_prefix(archive, "trend.spans.");
    for (size_t i = 0; spans && i < COUNT_OF(members); i++)
        archive_vector(archive, members[i], i == 0 ? DTYPE_I64 : DTYPE_F64, (char *)spans + 8 * i,
                       OLD_TREND_SPANS, 8 * COUNT_OF(members));
    copy_epoch(in, archive, "trend.first.");
    copy_epoch(in, archive, "trend.last.");
    copy_numbers(in, archive, "trend.", "peak_rate #dead_since dead_units");
}

static struct network *take_network(struct db *db, struct cursor *in)
{
    struct error error = {};
    struct network *network = legacy_network_read(in, &error);
    db_require_memory(db, error.kind != ERROR_NO_MEMORY);
    in->failed |= !network;
    return network;
}

/* u64 format; the run's state; u64 place of the served tensor; those tensors that the job's spec
 * calls for, each as a whole network; the trend; u64 platform. Returns the served network. */
static struct network *convert_checkpoint(struct db *db, int64_t job, struct cursor *in,
                                          struct bytes *out)
{
    static const char *const tensors[] = {"weights", "first_moment", "second_moment", "average",
                                          "best"};
    sqlite3_stmt *has = db_query(
        db,
        "SELECT 1, optimizer NOT IN ('sgd', 'rmsprop', 'adagrad'), optimizer NOT IN ('sgd', "
        "'momentum', 'lion'), json_extract(spec, '$.averaging') > 0, json_type(spec, "
        "'$.early_stopping') = 'object' FROM jobs JOIN job_specs ON job = key WHERE key = ? AND "
        "json_valid(spec)",
        db_integer(job));
    uint64_t format, served_place, place = 0;
    CURSOR_GET(in, format);
    in->failed |= format != 1 || !db_next(db, has);

    struct archive archive = archive_create(out);
    copy_numbers(in, &archive, "run.",
                 "#status #step #epoch #samples - recent_loss - first_loss loss_sum grad_norm_sum "
                 "last_rate #blown_steps lowest_loss #stale_epochs #plateau_epochs #cuts");
    copy_epoch(in, &archive, "run.served.");
    CURSOR_GET(in, served_place);
    struct network *served = nullptr;
    for (size_t i = 0; i < COUNT_OF(tensors) && !in->failed; i++) {
        struct network *network = sqlite3_column_int(has, (int)i) ? take_network(db, in) : nullptr;
        if (!network)
            continue;
        archive_prefix(&archive, "%s.", tensors[i]);
        network_archive_parameters(network, &archive);
        if (place++ == served_place)
            served = network;
        else
            network_free(network);
    }
    db_reset_statements(db);
    copy_trend(in, &archive);
    copy_numbers(in, &archive, "", "#platform");
    archive_finish(&archive);
    return served;
}

static bool put_model(struct db *db, int64_t job, struct network *network)
{
    struct bytes archive = {};
    struct error error = {};
    /* The data set is missing only from a damaged folder, which the rest must survive. */
    sqlite3_stmt *row = db_query(db,
                                 "SELECT data FROM jobs JOIN encoders ON encoders.key = encoder "
                                 "JOIN datasets ON datasets.id = dataset WHERE jobs.key = ?",
                                 db_integer(job));
    struct encoder *encoder =
        db_next(db, row) ? encoder_load(db_column_blob(row, 0), &error) : nullptr;
    db_reset_statements(db);
    if (encoder)
        model_save(&(struct model){encoder, network, DEFAULT_DECISION}, &archive);
    bool sound =
        db_require_memory(db, error.kind != ERROR_NO_MEMORY && !archive.failed) && encoder &&
        db_run(db, "REPLACE INTO models (job, dataset) SELECT key, dataset FROM jobs WHERE key = ?",
               db_integer(job)) &&
        db_put_chunks(db, "INSERT INTO model_parts VALUES (?, ?, ?)", db_inserted(db), archive.data,
                      archive.size);
    bytes_clear(&archive);
    encoder_free(encoder);
    return sound;
}

/* A damaged one is left as it is, and so fails the archive's checks. */
static bool convert_blob(struct db *db, int64_t job, int kind)
{
    struct bytes old = {}, converted = {};
    db_get_chunks(db,
                  db_query(db,
                           "SELECT data FROM job_blobs WHERE job = ? AND kind = ? ORDER BY part",
                           db_integer(job), db_integer(kind)),
                  &old);
    if (!old.data)
        return true;
    struct cursor in = cursor_of(&old);
    struct network *network = kind == BLOB_CHECKPOINT ? convert_checkpoint(db, job, &in, &converted)
                                                      : take_network(db, &in);
    bool sound = network && !in.failed && !in.left;
    bytes_clear(&old);
    if (sound && kind == BLOB_START)
        network_save(network, &converted);
    if (sound && db_require_memory(db, !converted.failed)) {
        g_autofree char *insert =
            g_strdup_printf("INSERT INTO job_blobs VALUES (?, %d, ?, ?)", kind);
        db_run(db, "DELETE FROM job_blobs WHERE job = ? AND kind = ?", db_integer(job),
               db_integer(kind));
        db_put_chunks(db, insert, job, converted.data, converted.size);
        sound = kind == BLOB_START || put_model(db, job, network);
    }
    bytes_clear(&converted);
    network_free(network);
    return sound;
}

bool legacy_convert_weights(struct db *db, int64_t job)
{
    bool sound = true;
    for (int kind = BLOB_START; kind <= BLOB_MODEL; kind++)
        sound &= convert_blob(db, job, kind);
    /* A cancelled job needed its checkpoint only to serve, and now has a model. */
    if (sound)
        db_run(db,
               "DELETE FROM job_blobs WHERE job = (SELECT key FROM jobs WHERE key = ? AND "
               "state = 'cancelled')",
               db_integer(job));
    return sound;
}
