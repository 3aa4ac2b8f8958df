#include "server/models/scan.h"

#include "core/base/numbers.h"

enum { BLOCK_VALUES = 1 << 17, MAX_BLOCK_ROWS = 1024 };

bool scan_open(struct table_scan *scan, const struct served_model *model, const struct table *table,
               bool with_targets, struct error *error)
{
    const struct encoder *encoder = model->trained.encoder;
    size_t outputs = encoder_outputs(encoder);
    size_t row_values = outputs + encoder->dense_width + encoder->hot_count + encoder->target_count;
    size_t rows = min_size(min_size(BLOCK_VALUES / row_values, MAX_BLOCK_ROWS), table->rows);
    rows = max_size(rows, 1);
    *scan = (struct table_scan){.model = model, .table = table, .block_rows = rows};
    if (!(scan->binding = binding_new(encoder, table, with_targets, error)))
        return false;
    if (!(scan->outputs = malloc(rows * row_values * sizeof(float))))
        return error_no_memory(error);

    struct encoded_rows *room = &scan->room;
    room->dense = scan->outputs + rows * outputs;
    room->targets = room->dense + rows * encoder->dense_width;
    room->labels = (uint32_t *)room->targets;
    room->hot = room->labels + rows * encoder->target_count;
    if (encoder->bag_count && !(room->bags = calloc(rows, encoder->bag_count * sizeof *room->bags)))
        return error_no_memory(error);
    scan->block = (struct examples){.dense_width = encoder->dense_width,
                                    .hot_count = encoder->hot_count,
                                    .dense = room->dense,
                                    .hot = room->hot,
                                    .labels = room->labels,
                                    .targets = room->targets,
                                    .bag_count = encoder->bag_count,
                                    .bags = room->bags};
    return true;
}

void scan_close(struct table_scan *scan)
{
    binding_free(scan->binding);
    free(scan->outputs);
    free(scan->room.bags);
    bag_store_clear(&scan->words);
}

bool scan_encode(struct table_scan *scan, struct error *error)
{
    size_t first = scan->rows_done, group = scan->table->group_rows;
    size_t left = min_size(scan->table->rows - first, group - first % group);
    scan->block.rows = min_size(left, scan->block_rows);
    scan->rows_done += scan->block.rows;
    bag_store_clear(&scan->words);
    scan->room.store = &scan->words;
    return binding_encode(scan->binding, first, scan->block.rows, &scan->room, error);
}

bool scan_advance(struct table_scan *scan, struct error *error)
{
    return scan_encode(scan, error) &&
           predictor_run(scan->model->predictor, &scan->block, scan->outputs, error);
}
