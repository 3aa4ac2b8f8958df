#include "server/store/scores.h"

#include "server/json/emit.h"
#include "server/store/db.h"

void job_scores_clear(struct job_scores *scores)
{
    free(scores->metrics);
    free(scores->known_group_metrics);
    texts_clear(&scores->warnings);
    bytes_clear(&scores->rows);
    *scores = (struct job_scores){};
}

static void archive_jackknife(struct archive *archive, struct score *score)
{
    archive_vector(archive, "without", DTYPE_F64, score->without, SPLIT_BUCKETS, sizeof(double));
}

static void put_figure(struct db *db, int64_t job, const char *name, struct score score)
{
    struct bytes jackknife = {};
    struct archive archive = archive_create(&jackknife);
    archive_jackknife(&archive, &score);
    archive_finish(&archive);
    db_require_memory(db, !jackknife.failed);
    db_run(db, "INSERT INTO figures VALUES (?, ?, ?, ?, ?, ?, ?)", db_integer(job), db_text(name),
           db_real(score.value), db_real(score.low), db_real(score.high), db_real(score.baseline),
           db_blob(jackknife.data, jackknife.size));
    bytes_clear(&jackknife);
}

#define SUMMARY_OF(json)                                                                           \
    "json_remove(" json ", '$.classes', '$.confusion_matrix', '$.calibration', "                   \
    "'$.precision_recall', '$.targets')"

bool store_put_scores(struct db *db, int64_t job, const struct job_scores *scores)
{
    struct bytes list = {};
    emit_texts(&list, nullptr, &scores->warnings);
    g_autofree char *warnings = emit_finish(&list);
    db_require_memory(db, warnings);
    db_run(db,
           "INSERT INTO scores VALUES (?1, ?2, " SUMMARY_OF("?3") ", " SUMMARY_OF("?4") ", ?3, ?4)",
           db_integer(job), db_text(warnings), db_text(scores->metrics),
           db_text(scores->known_group_metrics));
    const enum task task = db_number(db, "SELECT task FROM jobs WHERE key = ?", db_integer(job));
    for (enum figure i = 0; i < FIGURE_COUNT; i++)
        if (task_has_figure(task, i))
            put_figure(db, job, figure_types[i].name, scores->figures[i]);
    return db_put_chunks(db, "INSERT INTO validation_parts VALUES (?, ?, ?)", job,
                         scores->rows.data, scores->rows.size);
}

void score_read(struct score *score, struct sqlite3_stmt *row, int first)
{
    *score =
        (struct score){db_column_real(row, first), db_column_real(row, first + 1),
                       db_column_real(row, first + 2), .baseline = db_column_real(row, first + 3)};
    struct archive archive = archive_open(db_column_blob(row, first + 4));
    archive_jackknife(&archive, score);
    for (size_t bucket = 0; archive.failed && bucket < SPLIT_BUCKETS; bucket++)
        score->without[bucket] = NAN;
}

bool store_get_validation_rows(struct db *db, const char *job_id, struct bytes *rows,
                               struct error *error)
{
    return db_get_chunks(db,
                         db_query(db,
                                  "SELECT data FROM validation_parts WHERE job = (SELECT key FROM "
                                  "jobs WHERE id = ?) ORDER BY part",
                                  db_text(job_id)),
                         rows) &&
           (rows->size ||
            error_set(error, ERROR_CONFLICT, "no_validation",
                      "the job kept no validation rows: it has none, or was trained by 0.1.0"));
}
