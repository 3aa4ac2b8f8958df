/* The encoder as it is stored with a job. What encoder_lay_out can work out is left out. */
#include "core/data/encoder.h"
#include "core/data/examples.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { BLOB_MAGIC = 0x434e4544 /* "DENC" */, BLOB_VERSION = 1 };

static void put_count(struct bytes *bytes, size_t count)
{
    uint32_t narrow = (uint32_t)count;
    BYTES_PUT(bytes, narrow);
}

static void put_text(struct bytes *bytes, const char *text)
{
    put_count(bytes, strlen(text));
    bytes_put(bytes, text, strlen(text));
}

static void put_vocabulary(struct bytes *bytes, const struct vocabulary *vocabulary)
{
    put_count(bytes, vocabulary->names.count);
    put_count(bytes, vocabulary->values != NULL);
    for (size_t i = 0; i < vocabulary->names.count; i++) {
        put_text(bytes, vocabulary->names.items[i]);
        if (vocabulary->values)
            BYTES_PUT(bytes, vocabulary->values[i]);
    }
}

static void put_column(struct bytes *bytes, const struct input_column *column)
{
    put_text(bytes, column->name);
    put_text(bytes, column->key);
    put_count(bytes, column->type);
    if (column->type == COLUMN_CATEGORY) {
        put_vocabulary(bytes, &column->levels);
        put_count(bytes, column->other_input != NO_HOT_INPUT);
        put_count(bytes, column->missing_input != NO_HOT_INPUT);
    } else {
        BYTES_PUT(bytes, column->fill);
        put_count(bytes, column->feature_count);
    }
}

void encoder_save(const struct encoder *encoder, struct bytes *bytes)
{
    put_count(bytes, BLOB_MAGIC);
    put_count(bytes, BLOB_VERSION);
    put_count(bytes, encoder->task);
    put_count(bytes, encoder->encoding.scaling);
    put_count(bytes, encoder->encoding.scale_targets);
    put_count(bytes, encoder->encoding.bins);
    put_count(bytes, encoder->encoding.min_level_rows);
    put_count(bytes, encoder->column_count);
    for (size_t i = 0; i < encoder->column_count; i++)
        put_column(bytes, &encoder->columns[i]);
    for (size_t i = 0; i < encoder->dense_width; i++) {
        put_count(bytes, encoder->features[i].curve);
        BYTES_PUT(bytes, encoder->features[i].center);
        BYTES_PUT(bytes, encoder->features[i].scale);
        BYTES_PUT(bytes, encoder->features[i].gain);
    }
    put_count(bytes, encoder->target_count);
    for (size_t i = 0; i < encoder->target_count; i++) {
        put_text(bytes, encoder->targets[i].name);
        put_text(bytes, encoder->targets[i].key);
        BYTES_PUT(bytes, encoder->targets[i].center);
        BYTES_PUT(bytes, encoder->targets[i].stddev);
    }
    put_vocabulary(bytes, &encoder->classes);
}

/* Reading goes on harmlessly after either kind of failure, which is looked at once, at the end. */
struct reader {
    struct cursor *cursor;
    bool out_of_memory;
};

static void require(struct reader *reader, bool condition)
{
    reader->cursor->failed |= !condition;
}

static void *allocated(struct reader *reader, void *memory)
{
    reader->out_of_memory |= !memory;
    require(reader, memory);
    return memory;
}

static size_t get_at_most(struct reader *reader, size_t most)
{
    uint32_t count = 0;
    CURSOR_GET(reader->cursor, count);
    require(reader, count <= most);
    return reader->cursor->failed ? 0 : count;
}

/* Each item takes at least 4 bytes, which bounds what a damaged count can make us allocate. */
static size_t get_count(struct reader *reader)
{
    return get_at_most(reader, reader->cursor->left / 4);
}

static double get_number(struct reader *reader)
{
    double number = 0;
    CURSOR_GET(reader->cursor, number);
    require(reader, isfinite(number));
    return number;
}

static char *get_text(struct reader *reader)
{
    size_t size = get_at_most(reader, reader->cursor->left);
    const char *text = cursor_take(reader->cursor, size, 1);
    require(reader, text && !memchr(text, 0, size));
    return text ? allocated(reader, strndup(text, size)) : NULL;
}

/* Room for `*count` items, or none and a count of 0. */
static void *get_room(struct reader *reader, size_t *count, size_t item_size)
{
    void *room = reader->cursor->failed ? NULL : allocated(reader, calloc(*count + 1, item_size));
    *count = room ? *count : 0;
    return room;
}

static void get_vocabulary(struct reader *reader, struct vocabulary *vocabulary)
{
    size_t count = get_count(reader);
    double *values = get_at_most(reader, 1) ? get_room(reader, &count, sizeof *values) : NULL;
    char **names = get_room(reader, &count, sizeof *names);
    *vocabulary = (struct vocabulary){{names, count}, values};
    for (size_t i = 0; i < count && !reader->cursor->failed; i++) {
        names[i] = get_text(reader);
        if (values)
            values[i] = get_number(reader);
        if (i && names[i] && names[i - 1])
            require(reader,
                    values ? values[i - 1] < values[i] : strcmp(names[i - 1], names[i]) < 0);
    }
}

static void get_column(struct reader *reader, struct input_column *column)
{
    column->name = get_text(reader);
    column->key = get_text(reader);
    column->type = get_at_most(reader, COLUMN_DATE);
    if (column->type == COLUMN_CATEGORY) {
        get_vocabulary(reader, &column->levels);
        column->other_input = get_at_most(reader, 1) ? 0 : NO_HOT_INPUT;
        column->missing_input = get_at_most(reader, 1) ? 0 : NO_HOT_INPUT;
    } else {
        column->fill = get_number(reader);
        column->feature_count = get_count(reader);
        require(reader, column->feature_count);
    }
}

static void get_inputs(struct reader *reader, struct encoder *encoder)
{
    encoder->column_count = get_count(reader);
    encoder->columns = get_room(reader, &encoder->column_count, sizeof *encoder->columns);
    for (size_t i = 0; i < encoder->column_count; i++)
        get_column(reader, &encoder->columns[i]);
    encoder_lay_out(encoder);
    require(reader, encoder->inputs && encoder->inputs <= NETWORK_MAX_WIDTH &&
                        encoder->dense_width <= reader->cursor->left / 4);
    encoder->features = get_room(reader, &encoder->dense_width, sizeof *encoder->features);
    for (size_t i = 0; i < encoder->dense_width; i++) {
        encoder->features[i].curve = get_at_most(reader, CURVE_COUNT - 1);
        encoder->features[i].center = get_number(reader);
        encoder->features[i].scale = get_number(reader);
        encoder->features[i].gain = get_number(reader);
    }
}

static void get_targets(struct reader *reader, struct encoder *encoder)
{
    encoder->target_count = get_count(reader);
    encoder->targets = get_room(reader, &encoder->target_count, sizeof *encoder->targets);
    for (size_t i = 0; i < encoder->target_count; i++) {
        encoder->targets[i].name = get_text(reader);
        encoder->targets[i].key = get_text(reader);
        encoder->targets[i].center = get_number(reader);
        encoder->targets[i].stddev = get_number(reader);
        require(reader, encoder->targets[i].stddev > 0);
    }
    get_vocabulary(reader, &encoder->classes);
    require(reader, encoder_outputs(encoder) &&
                        (encoder->task == TASK_REGRESSION || encoder->target_count == 1));
}

struct encoder *encoder_load(struct cursor *cursor, struct error *error)
{
    struct reader reader = {cursor, false};
    struct encoder *encoder = allocated(&reader, calloc(1, sizeof *encoder));
    require(&reader, get_at_most(&reader, UINT32_MAX) == BLOB_MAGIC);
    require(&reader, get_at_most(&reader, UINT32_MAX) == BLOB_VERSION);
    if (encoder) {
        encoder->task = get_at_most(&reader, TASK_REGRESSION);
        encoder->encoding.scaling = (int64_t)get_at_most(&reader, SCALING_NONE);
        encoder->encoding.scale_targets = (int64_t)get_at_most(&reader, 1);
        encoder->encoding.bins = (int64_t)get_at_most(&reader, UINT32_MAX);
        encoder->encoding.min_level_rows = (int64_t)get_at_most(&reader, UINT32_MAX);
        get_inputs(&reader, encoder);
        get_targets(&reader, encoder);
    }
    if (!cursor->failed)
        return encoder;
    encoder_free(encoder);
    if (reader.out_of_memory)
        (void)error_no_memory(error);
    else
        (void)error_set(error, ERROR_INTERNAL, "damaged_encoder",
                        "the stored encoder is damaged, or comes from a newer version");
    return NULL;
}
