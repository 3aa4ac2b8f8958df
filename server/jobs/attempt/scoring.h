/* Scoring the model that a run would serve, on the rows that it held out. */
#pragma once

#include "core/model/model.h"
#include "server/jobs/attempt/plan.h"

/* Fills empty scores, unless the job does not validate; clear them whatever the outcome. First sets
 * the threshold of the model, which is the run's, if the plan has it chosen on validation. At most
 * `row_bytes` of validation rows are kept. */
bool score_run(struct run *run, const struct job_plan *plan, struct model *model, size_t row_bytes,
               struct job_scores *scores, struct error *error);

/* Adds the importance of the columns to those scores, if a small share of the work that the run has
 * done pays for enough rows. */
bool score_columns(struct run *run, const struct job_plan *plan, const struct model *model,
                   struct job_scores *scores, struct error *error);
