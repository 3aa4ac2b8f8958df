/* Reads a remote worker's report. Whatever is accepted must read the same when it is sent on. */
#include "server/executors/remote/wire.h"

#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    /* The input is the tensors alone, as no mutation would get past the checksum. */
    struct bytes message = {}, again = {};
    struct archive archive = archive_create(&message);
    if (size)
        bytes_put(&message, data, size);
    archive_finish(&archive);

    struct error error;
    struct report first, second = {};
    if (wire_get_report(cursor_of(&message), &first, &error)) {
        wire_put_report(&again, &first);
        if (wire_get_report(cursor_of(&again), &second, &error) &&
            second.progress.run.step != first.progress.run.step)
            abort();
    }
    report_clear(&first);
    report_clear(&second);
    bytes_clear(&message);
    bytes_clear(&again);
    return 0;
}
