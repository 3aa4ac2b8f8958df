/* The API: each resource's file exports a table of routes. The includes are what handlers use. */
#pragma once

#include "server/http/reply.h"
#include "server/json/emit.h"
#include "server/service.h"

extern const struct route dataset_routes[], job_routes[], sweep_routes[], history_routes[],
    model_routes[], importance_routes[], backup_routes[], work_routes[], operation_routes[];

/* All of the tables, with those of /openapi.json and the dashboard, ending with NULL. */
extern const struct route *const route_tables[];
