/* The scores of a job's model on its validation rows. Storing another model drops them. */
#pragma once

#include "core/model/figures.h"
#include "server/store/store.h"

/* All zeros is empty, as for a job that does not validate. */
struct job_scores {
    char *metrics, *known_group_metrics; /* evaluations as JSON; the second may be NULL */
    struct score figures[FIGURE_COUNT];  /* those of `metrics` */
    struct texts warnings;               /* that hold for this model, and may not for the next */
    char *importance;                    /* of the columns, as JSON; may be NULL */
    struct bytes rows;                   /* validation_rows_save's */
};

void job_scores_clear(struct job_scores *scores);

/* Call it after store_put_model. */
bool store_put_scores(struct db *db, int64_t job, const struct job_scores *scores);

struct sqlite3_stmt;
/* Reads the columns of `figures` from `value` on, which start at `first` in the row. Without a
 * sound jackknife, `without` is all NaN. */
void score_read(struct score *score, struct sqlite3_stmt *row, int first);

/* Sets `*json`, to free, if the job stored its importance. */
bool store_get_importance(struct db *db, const char *job_id, char **json);

/* Appends the job's `rows`. A job without any is a conflict. */
bool store_get_validation_rows(struct db *db, const char *job_id, struct bytes *rows,
                               struct error *error);
