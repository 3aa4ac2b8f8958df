/* A node's copies of data sets, named by their content. */
#pragma once

#include "server/executors/remote/client.h"
#include "server/formats/dataset.h"

/* Opens the copy in `folder`, fetching it first if need be. Workers may share the folder. */
struct dataset *cache_open_dataset(const char *folder, const struct client *client,
                                   const char *digest, struct error *error);
