/* A posted sweep, as far as the jobs that its first round would submit. */
#include "server/json/read.h"
#include "server/sweeps/comparison.h"
#include "server/sweeps/range_test.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static bool propose(struct sweep_spec *spec, GArray *proposals, struct error *error)
{
    if (sweep_kind(spec) == SWEEP_RANGE_TEST)
        return range_test_propose(spec, 7, proposals, error);
    return (sweep_kind(spec) == SWEEP_SEARCH ? search_propose
                                             : comparison_propose_first)(spec, proposals, error);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct error error = {};
    struct sweep_spec spec = {};
    json_t *document = document_parse((const char *)data, size, DOCUMENT_MAX_DEPTH, &error);
    g_autoptr(GArray) proposals = proposals_new();
    if (document && sweep_spec_read(&spec, document, &error) && propose(&spec, proposals, &error)) {
        g_assert(proposals->len > 0 && proposals->len <= SWEEP_MAX_TRIALS);
        const struct proposal *last =
            &g_array_index(proposals, struct proposal, proposals->len - 1);
        json_t *job = proposal_job(last, spec.job);
        g_assert(job);
        json_decref(job);
        (void)error_at(&error, "/optimizer/learning_rate", "is refused");
        proposal_locate_error(last, &error);
    }
    sweep_spec_clear(&spec);
    json_decref(document);
    return 0;
}
