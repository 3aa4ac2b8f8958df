/* The first byte picks options. The rest is uploaded, and its second half is then read as rows to
 * predict on. */
#include "server/formats/input.h"
#include "tests/fuzz/upload.h"

static struct csv_options options_for(uint8_t bits)
{
    static char *missing[] = {"-999"};
    struct csv_options options = no_csv_options;
    options.header = bits & 1 ? bits >> 7 : UNSET;
    options.skip_rows = bits & 2 ? 1 : UNSET;
    options.units_row = options.total_row = bits & 4 ? 1 : UNSET;
    options.charset = bits & 8 ? "utf-16" : nullptr;
    options.date_format = bits & 16 ? "%y%m%d %z" : nullptr;
    options.missing = (struct texts){missing, bits >> 5 & 1};
    options.decimal = bits & 64 ? "comma" : nullptr;
    return options;
}

static void read_input(const struct dataset *training, struct span file)
{
    struct encoder encoder;
    struct error error = {};
    struct texts warnings = {};
    struct input_form *form = form_of(training, 1, &encoder);
    struct dataset *input =
        input_read_csv(form, file.text, file.size, &no_csv_options, &limits, &warnings, &error);
    if (input)
        check_cells(input);
    dataset_free(input);
    input_form_free(form);
    texts_clear(&warnings);
    g_free(encoder.columns);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (!size)
        return 0;
    struct csv_options options = options_for(*data);
    struct span file = {(const char *)data + 1, size - 1};
    struct dataset *dataset = read_upload(upload_read_csv, file, &options);
    if (dataset) {
        read_input(dataset, file);
        read_input(dataset, (struct span){file.text + file.size / 2, file.size - file.size / 2});
    }
    dataset_free(dataset);
    return 0;
}
