/* What the daemon and a worker on another machine send each other. Both are the same release, which
 * a claim checks, so structs go as they lie in memory. */
#pragma once

#include "server/base/secret.h"
#include "server/jobs/assignment.h"
#include "server/store/bundles.h"
#include "server/store/datasets.h"

/* The answer to a claim. */
struct grant {
    char job[ID_SIZE];
    char credential[SECRET_SIZE];
    char digests[2][DIGEST_SIZE];
};

void wire_put_grant(struct bytes *out, const struct grant *grant,
                    const struct assignment *assignment);
/* Clear the assignment whatever the outcome. */
bool wire_get_grant(struct cursor in, struct grant *grant, struct assignment *assignment,
                    struct error *error);

/* A report that owns what it does not borrow from the bytes that it was read from. */
struct received_report {
    struct report report;
    struct bytes steps, epochs;
    struct texts warnings;
    char *diagnosis, *error_code, *error_detail;
};

void wire_put_report(struct bytes *out, const struct report *report);
/* Refuses a report that no attempt would send. Clear it whatever the outcome. */
bool wire_get_report(struct cursor in, struct received_report *received, struct error *error);
void received_report_clear(struct received_report *received);

/* A data set travels, and is cached, as its parts in order. */
void wire_put_part(struct bytes *out, struct part_place place, struct cursor part);
bool wire_get_part(struct cursor *in, struct part_place *place, struct cursor *part);
