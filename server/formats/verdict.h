/* Judges the guesses about a file, once all of it has been read by the final plans. */
#pragma once

#include "server/formats/column_reader.h"
#include "server/formats/notes.h"

/* Refuses what is ambiguous or does not fit its type, tells categories from free text, and notes
 * each guess. */
bool verdict_reach(struct reading *reading, struct notes *notes, struct error *error);
