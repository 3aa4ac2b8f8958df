/* Networks as version 0.1 stored them, for the store's migration and for descent_model_load. */
#pragma once

#include "core/model/network.h"

/* Steps over one, which other bytes may follow. */
struct network *legacy_network_read(struct cursor *cursor, struct error *error);
