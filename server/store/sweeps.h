/* Sweeps as they are stored: points, and the trials that tie them to jobs. */
#pragma once

#include "core/model/figures.h"
#include "server/store/jobs.h"

enum sweep_kind { SWEEP_SEARCH, SWEEP_COMPARISON, SWEEP_RANGE_TEST };
/* The figures, and then `metric`: accuracy or R², as the task has it. */
enum rank_by {
    RANK_BY_LOSS = FIGURE_LOSS,
    RANK_BY_F1 = FIGURE_F1,
    RANK_BY_AVERAGE_PRECISION = FIGURE_AVERAGE_PRECISION,
    RANK_BY_METRIC = FIGURE_COUNT
};

/* In the order of the enums, ending with NULL. */
extern const char *const sweep_kind_names[], *const rank_by_names[];

enum figure rank_by_figure(enum rank_by rank_by, enum task task);

enum trial_outcome {
    TRIAL_PENDING,
    TRIAL_HELD, /* it reached the epoch at which its round ends */
    TRIAL_FINISHED,
    TRIAL_DIVERGED,
    TRIAL_LOST, /* cancelled, deleted, or failed in another way */
};

/* The figures are NaN until it has reported, and if it diverged or was lost. */
struct trial {
    int64_t job; /* its key, or 0 once deleted */
    char job_id[ID_SIZE];
    enum trial_outcome outcome;
    int64_t planned_epochs, epochs;
    /* The served model's; but in a sweep of 0.1.0 the best of any epoch, with no interval. */
    struct score score; /* what ranks it */
    double loss, metric;
    double lowest_loss, last_loss; /* of its history */
};

struct sweep_point {
    int64_t number; /* from 0, in the order of proposal */
    char *params;   /* as JSON */
    int64_t contender, stage;
    struct trial *trials; /* by seed */
    size_t trial_count;
};

/* A copy of a sweep at one moment. All zeros is empty. */
struct sweep {
    int64_t key;
    char id[ID_SIZE];
    char *name; /* may be NULL */
    enum sweep_kind kind;
    enum job_state state; /* never queued */
    enum rank_by rank_by;
    enum figure figure;    /* what that stands for; FIGURE_COUNT in a sweep of 0.1.0 */
    int64_t round, rounds; /* the first is 0 */
    int64_t created_ms, finished_ms;
    char *spec, *warnings;  /* as JSON */
    char *report;           /* of a comparison or range test that succeeded, as JSON */
    char best_job[ID_SIZE]; /* empty until it has ended */
    char error_code[32];    /* empty unless it failed */
    char *error_detail;
    int64_t trial_count, pending, steps;

    struct sweep_point *points;
    size_t point_count;
    struct trial *trials; /* of all the points */
};

void sweep_clear(struct sweep *sweep);

static inline bool sweep_predates_scores(const struct sweep *sweep)
{
    return sweep->figure == FIGURE_COUNT;
}

/* Whether a higher score is better. */
static inline bool sweep_maximizes(const struct sweep *sweep)
{
    return sweep->rank_by == RANK_BY_METRIC || figure_types[sweep->rank_by].higher_is_better;
}

/* One that is not there is ERROR_NOT_FOUND. */
bool store_get_sweep(struct db *db, const char *id, struct sweep *sweep, struct error *error);
/* The newest with a key below `before_key`, without its points. False if there is none. */
bool store_older_sweep(struct db *db, int64_t before_key, struct sweep *sweep);
bool store_unended_sweeps(struct db *db, struct texts *ids);

enum sweep_status {
    SWEEP_OVER,    /* ended, or not there */
    SWEEP_WAITING, /* for a trial, or to be resumed */
    SWEEP_DUE,     /* its round can be closed */
};

/* Quick, however many trials there are. */
enum sweep_status store_sweep_status(struct db *db, const char *id);

/* Where a job's watched loss first came down to a target. NaN if it never did. */
struct arrival {
    double steps, seconds;
};

struct arrival store_trial_arrival(struct db *db, int64_t job, double target_loss);

/* Sets the sweep's key. */
bool store_insert_sweep(struct db *db, struct sweep *sweep);
/* Of its trials, only the jobs and the planned epochs are read. */
bool store_insert_point(struct db *db, int64_t sweep, const struct sweep_point *point);
/* Stores its state, round, end, report and error. */
bool store_update_sweep(struct db *db, const struct sweep *sweep);
bool store_warn_of_sweep(struct db *db, int64_t sweep, const char *warning);
bool store_promote_point(struct db *db, int64_t sweep, int64_t point);
/* Moves a held trial's hold on, to the end if `hold_epoch` is 0, and makes it pending; or lost, if
 * its job has been cancelled or deleted. The job is still to be resumed. */
enum trial_outcome store_extend_trial(struct db *db, int64_t sweep, int64_t point, size_t position,
                                      int64_t hold_epoch);
/* Leaves its jobs. */
bool store_delete_sweep(struct db *db, int64_t sweep);
