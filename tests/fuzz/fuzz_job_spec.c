/* Any document is refused, or resolves to a spec that resolves to itself and to the same encoder.
 */
#include "server/formats/dataset.h"
#include "server/jobs/attempt/plan.h"
#include "server/jobs/resolve/resolve.h"
#include "server/json/read.h"
#include "tests/unit/core/memory_table.h"

#include <assert.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static const struct memory_column columns[] = {
    {"x", COLUMN_NUMBER, .cells = (const double[]){1, -2.5, NAN, 4, 1e300, 6, 7, 0, 0}},
    {"w", COLUMN_NUMBER, .cells = (const double[]){1, 2, 1, 0, 1, 3, 1, 1, 2}},
    {"k", COLUMN_NUMBER, .cells = (const double[]){5, 5, 5, 5, 5, 5, 5, 5, 5}},
    {"d", COLUMN_DATE, .cells = (const double[]){0, 1e5, 2e6, 3e7, 4e8, NAN, 5e8, 6e8, 7e8}},
    {"t", COLUMN_TEXT, .cells = (const double[]){0, 1, 2, 3, 4, 5, 6, 7, 8}},
    {"y", COLUMN_CATEGORY, (const double[]){0, 1, 0, 1, 2, NAN, 0, 1, 0},
     (const char *const[]){"b", "a", "c", nullptr}},
    {},
};

static void encode(const struct new_job *job, const struct job_spec *spec,
                   const struct table *table)
{
    struct error error;
    struct job_plan plan;
    struct dataset dataset = {.table = *table};
    const struct assignment assignment = {
        .spec = {.data = (unsigned char *)job->spec, .size = strlen(job->spec)},
        .encoder = job->encoder,
        .start_network = job->start_network,
        .datasets = {&dataset, spec->validation.dataset ? &dataset : nullptr}};
    struct feature_cache *features = feature_cache_new();
    if (job_plan_open(&plan, features, &assignment, nullptr, &error)) {
        const struct architecture architecture = job_architecture(spec, plan.encoder);
        assert(plan.run.train.rows == job->rows.training &&
               architecture_equal(&plan.run.architecture, &architecture) &&
               architecture.parameter_count == job->parameters);
    }
    job_plan_close(&plan, features);
    feature_cache_free(features);
}

static bool resolve(const char *text, size_t size, const struct table *table, struct new_job *job)
{
    static const struct config config = {
        .max_parameters = 1 << 20, .max_steps = 1 << 30, .cores = 2};
    const struct resolver resolver = {.config = &config, .fits = fit_cache_new()};
    struct error error;
    struct job_spec spec = {};
    json_t *document = document_parse(text, size, DOCUMENT_MAX_DEPTH, &error);
    bool ok = document && job_spec_read(&spec, document, &error) && !spec.from_job &&
              job_resolve_spec(&resolver, &spec, table, spec.validation.dataset ? table : nullptr,
                               nullptr, job, &error);
    if (ok)
        encode(job, &spec, table);
    job_spec_clear(&spec);
    json_decref(document);
    fit_cache_free(resolver.fits);
    return ok;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct table *table = memory_table_new(columns, 9);
    struct new_job job = {}, again = {};
    if (resolve((const char *)data, size, table, &job)) {
        bool resolved = resolve(job.spec, strlen(job.spec), table, &again);
        assert(resolved && strcmp(job.spec, again.spec) == 0);
        assert(strcmp(job.footprint.features_key, again.footprint.features_key) == 0);
    }
    new_job_clear(&job);
    new_job_clear(&again);
    memory_table_free(table);
    return 0;
}
