/* What uploading a data set shares with predicting from a file. */
#pragma once

#include "server/config.h"
#include "server/formats/upload.h"

struct read_limits read_limits_of(const struct config *config);
