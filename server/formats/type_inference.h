/* Infers each column's type and format from the evidence of its cells. */
#pragma once

#include "server/formats/table_reader.h"

/* Revises the plans. True if some cell would now be read differently. */
bool infer_column_plans(struct table_reader *reader);

/* Call once the whole file has been read by the final plans. Refuses what is ambiguous or does not
 * fit its type, tells categories from free text, and notes each guess. */
bool check_columns(struct table_reader *reader, struct error *error);
