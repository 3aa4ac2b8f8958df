/* Restores a checkpoint and trains on from it. The input is laid over a real checkpoint, and its
 * first byte may cut that short, and the checksum is then made right. */
#include "core/base/numbers.h"
#include "tests/unit/core/trial.h"

#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct trial *trial = trial_new((struct trial_size){
        .rows = 6, .validation_rows = 2, .dense = 2, .hidden = {1, {3}}, .outputs = 2});
    struct training *training = &trial->plan.training;
    training->schedule.kind = SCHEDULE_PLATEAU;
    training->early_stopping.enabled = true;
    training->averaging = 0.9;
    training->batch_size = 4;
    struct run *run = trial_start(trial);

    struct bytes checkpoint = {};
    struct archive writer = archive_create(&checkpoint);
    run_save(run, &writer);
    for (size_t i = 1; i < min_size(size, checkpoint.size + 1); i++)
        checkpoint.data[i - 1] ^= data[i];
    if (size > 0 && data[0] < 128)
        checkpoint.size = checkpoint.size * data[0] / 128;
    archive_finish(&writer);

    struct error error = {};
    if (trial_restore(run, cursor_of(&checkpoint))) {
        struct step_record steps[5];
        struct epoch_record epochs[3];
        run_advance(run, &(struct run_slice){.max_steps = COUNT_OF(steps),
                                             .steps = steps,
                                             .max_epochs = COUNT_OF(epochs),
                                             .epochs = epochs});
        network_free(run_network(run, &error));
    }
    free(checkpoint.data);
    run_free(run);
    trial_free(trial);
    return 0;
}
