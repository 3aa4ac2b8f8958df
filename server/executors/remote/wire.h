/* What the daemon and a worker on another machine send each other, as archives. Both are of one
 * version, which a claim checks. Running out of memory sticks in `out`. */
#pragma once

#include "server/base/secret.h"
#include "server/store/datasets.h"
#include "server/store/queue.h"

/* The answer to a claim. The credential is the worker's token for this attempt. */
void wire_put_assignment(struct bytes *out, const struct assignment *assignment,
                         const char *credential);
/* Fills an empty assignment. Clear it whatever the outcome. */
bool wire_get_assignment(struct cursor in, struct assignment *assignment,
                         char credential[SECRET_SIZE], struct error *error);

void wire_put_report(struct bytes *out, const struct report *report);
/* Refuses a report that no attempt would send; its model is still to be checked. It borrows from
 * `in`. Clear it whatever the outcome. */
bool wire_get_report(struct cursor in, struct report *report, struct error *error);

/* A data set travels, and is cached, as its parts in order. Each is two archives, of its place and
 * of its bytes, so that a part's checksum is verified only when it is used. */
void wire_put_part(struct bytes *out, struct part_place place, struct cursor part);
/* Steps over the next part. False at the end, or with `in->failed` at damage. */
bool wire_next_part(struct cursor *in, struct part_place *place, struct cursor *archive);
/* The bytes in that archive, or a failed cursor. */
struct cursor wire_open_part(struct cursor archive);
