/* Reads an uploaded file into the parts and the description of a data set. */
#pragma once

#include "server/formats/dataset.h"
#include "server/formats/options.h"

struct upload {
    struct span file;
    const struct csv_options *options;
    const struct read_limits *limits;
    const struct part_sink *sink;

    struct bytes description; /* these two are the caller's to free, whatever happens */
    struct texts warnings;
};

bool upload_read_csv(struct upload *upload, struct error *error);

bool upload_is_zip(const struct upload *upload);
bool upload_read_npz(struct upload *upload, struct error *error);
