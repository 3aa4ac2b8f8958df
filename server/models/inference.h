/* Running a model over a table for its predictions. */
#pragma once

#include "server/formats/dataset.h"
#include "server/models/model.h"

enum answer_format { ANSWER_JSON, ANSWER_CSV };

/* What a regression says of each target, in the order of a reply. */
enum answer_part { PART_PREDICTION, PART_LOWER, PART_UPPER, ANSWER_PARTS };
extern const char *const answer_part_names[ANSWER_PARTS];

/* In the data's units. A prediction needs no `level`. */
double answer_value(const struct model *model, enum answer_part part, size_t target, float output,
                    double level);

/* These name a model's answers: cells of a header row, and the member "classes" or "targets". */
void answer_csv_header(const struct encoder *encoder, bool with_bounds, struct bytes *out);
void answer_json_names(const struct encoder *encoder, struct bytes *out);

/* Predictions as JSON or CSV, written piece by piece so that a long reply is never held whole.
 * Holds the model. Takes the rows (one or more) and the warnings so far, even when it fails. */
struct prediction_answer *answer_new(struct served_model *model, struct dataset *rows,
                                     struct texts *warnings, enum answer_format format,
                                     struct error *error);
void answer_free(struct prediction_answer *answer);

/* Before the first piece, has it give intervals too, at a level that conformal_check allows. */
bool answer_add_bounds(struct prediction_answer *answer, double level, struct error *error);
/* Likewise each row's contributions. */
bool answer_explain(struct prediction_answer *answer, struct error *error);

/* CSV has no place for warnings, so its are all known from the start. JSON ends with its own. */
const struct texts *answer_warnings(const struct prediction_answer *answer);

/* If not, its first piece is all of it. */
bool answer_is_long(const struct prediction_answer *answer);
/* Appends the next piece, and sets `*ended` with the last. */
bool answer_next(struct prediction_answer *answer, struct bytes *piece, bool *ended,
                 struct error *error);
