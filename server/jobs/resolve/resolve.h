/* From a posted job to one that can be queued: every default is filled in, and the whole is checked
 * against its data and the daemon's limits. Nothing here writes to the store. */
#pragma once

#include "core/model/model.h"
#include "server/config.h"
#include "server/jobs/resolve/encoding.h"

/* Keeps the data sets open from one job to the next. Set the first four, and zero the rest. */
struct resolver {
    const struct config *config;
    struct store *store;
    struct fit_cache *fits;
    bool of_trials; /* a sweep's, which get one network unless they name more */
    struct open_dataset {
        char *reference;
        char id[ID_SIZE];
        struct dataset *dataset;
    } training, validation;
};

void resolver_clear(struct resolver *resolver);

/* Fills an empty job. Clear it afterwards, whatever the outcome. */
bool job_resolve(struct resolver *resolver, const json_t *document, struct new_job *job,
                 struct error *error);
/* The part of that which needs no store, but for a parent's rows. It resolves `spec` in place.
 * `validation` and `parent` are what spec.validation.dataset and spec.from_job name, or NULL. */
bool job_resolve_spec(const struct resolver *resolver, struct job_spec *spec,
                      const struct table *training, const struct table *validation,
                      const struct model *parent, struct new_job *job, struct error *error);

/* Refuses a job that would not fit the memory budget even alone. */
bool footprint_check(const struct footprint *footprint, const struct config *config,
                     struct error *error);
