/* Each row's contributions, as part of a reply of predictions. */
#pragma once

#include "server/json/schema.h"
#include "server/models/scan.h"

/* The members that they add to a JSON reply. */
extern const struct schema explanation_schema;

/* Refuses too much work. Borrows its arguments, and may add a warning. */
struct explanation *explanation_new(const struct served_model *model, const struct table *table,
                                    struct texts *warnings, struct error *error);
void explanation_free(struct explanation *explanation);

/* These add cells to a row of CSV. Rows come in order, each with the label that it was answered. */
void explanation_csv_header(const struct explanation *explanation, struct bytes *out);
bool explanation_csv_row(struct explanation *explanation, uint32_t label, struct bytes *out,
                         struct error *error);

/* Writes the next row's part of the JSON members. It closes the list that was open before the
 * first row, and leaves one open after the last. A regression has no labels. */
bool explanation_json_row(struct explanation *explanation, const uint32_t *labels,
                          struct bytes *out, struct error *error);

/* How many rows to explain in one piece of a reply, so that it notices when the client has left. */
size_t explanation_piece_rows(const struct explanation *explanation);
bool explanation_has_ended(const struct explanation *explanation);
