/* A job's trained model, loaded and ready to answer. It never changes, so threads may share it. */
#pragma once

#include "core/data/encoder.h"
#include "server/service.h"
#include "server/store/stamp.h"

#include <stdatomic.h>

struct served_model {
    char job_id[ID_SIZE];
    struct encoder *encoder;
    struct network *network;
    struct predictor *predictor;
    struct dataset *training; /* its description alone, which outlives the data set */
    struct input_form *form;  /* reads new rows as the training file was read */
    size_t bytes;             /* roughly what all this takes */
    atomic_size_t holders;
};

/* Reads it from the store, with one holder. */
struct served_model *served_model_load(struct service *service, const char *job_id,
                                       struct error *error);
struct served_model *model_hold(struct served_model *model);
/* The last holder frees it. Takes NULL. */
void model_release(struct served_model *model);
