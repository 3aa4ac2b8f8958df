/* The bytes are JSON rows to predict on, for a model with a column of each type. */
#include "server/formats/input.h"
#include "tests/fuzz/upload.h"

static const char training_file[] = "n,c,d\n1.5,red,2020-01-02\n2,red,2020-03-04\n,blue,\n";

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static struct input_form *form;
    static struct encoder encoder;
    struct error error = {};
    if (!form)
        form = form_of(read_upload(upload_read_csv, span_of(training_file), &no_csv_options),
                       SIZE_MAX, &encoder);
    struct span body = {(const char *)data, size};
    struct texts warnings = {};
    struct dataset *rows = json_rows_read(form, body, &no_csv_options, 200, &warnings, &error);
    if (rows) {
        g_assert_true(json_rows_likely(body));
        check_cells(rows);
    } else {
        g_assert_true(error.kind && error.kind < ERROR_NO_MEMORY);
    }
    dataset_free(rows);
    texts_clear(&warnings);
    return 0;
}
