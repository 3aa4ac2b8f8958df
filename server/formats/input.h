/* Reading rows to predict on, with a model's types and the formats of the file that it trained on.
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

/* Whether the text starts as JSON does, and so is no CSV file. */
bool json_rows_likely(struct span body);
/* {"rows": [{"column": value}]}. A cell that a row leaves out is missing, but a column that no row
 * has is an error that names it. Of the options, those about cells apply. */
struct dataset *json_rows_read(const struct input_form *form, struct span body,
                               const struct csv_options *options, size_t max_row_bytes,
                               struct texts *warnings, struct error *error);
