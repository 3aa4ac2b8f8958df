/* Reading rows to predict on, with a model's types and the habits of the file that it trained on.
 *
 * The result's table has the needed columns alone, in the training table's order and with its
 * names. A level that the model has is spelled as it is there, and any other as it came.
 * Number columns list no levels. Free the result with dataset_free, before the form. */
#pragma once

#include "core/data/encoder.h"
#include "server/formats/dataset.h"
#include "server/formats/options.h"
#include "server/formats/text.h"

/* Made once for a model, and then used by any number of threads. */
struct input_form;

/* Both must outlive the form. The cells of `training` are never read. */
struct input_form *input_form_new(const struct dataset *training, const struct encoder *encoder,
                                  struct error *error);
void input_form_free(struct input_form *form);

/* CSV in any dialect, gzipped or not. Columns are matched by name, or by
 * position if there is no header; an absent one is an error that names it. */
struct dataset *input_read_csv(const struct input_form *form, const void *data, size_t size,
                               const struct csv_options *options, const struct read_limits *limits,
                               struct texts *warnings, struct error *error);

/* Rows that come cell by cell, as from JSON: set cells in any order, end the row, and so on. A cell
 * that is not set is missing, but a column that no row sets is an error that names it. */
struct input_rows;

/* `expected_rows` only sizes the buffers. Of the options, those about cells apply. */
struct input_rows *input_rows_new(const struct input_form *form, const struct csv_options *options,
                                  size_t expected_rows, struct error *error);
/* The column that a name stands for, or INPUT_IGNORED if the model has no use for it. */
#define INPUT_IGNORED SIZE_MAX
size_t input_form_find(const struct input_form *form, struct span name);
/* NaN is a missing cell, for null. Give true and false as text. */
bool input_rows_number(struct input_rows *rows, size_t column, double value, struct error *error);
bool input_rows_text(struct input_rows *rows, size_t column, struct span text, struct error *error);
bool input_rows_end_row(struct input_rows *rows, struct error *error);
/* Call after the last row. If the rows showed other habits than the training file's, it forgets
 * them and sets `*again`: give them all once more. */
bool input_rows_revise(struct input_rows *rows, bool *again, struct error *error);
struct dataset *input_rows_finish(struct input_rows *rows, struct texts *warnings,
                                  struct error *error);
void input_rows_free(struct input_rows *rows);
