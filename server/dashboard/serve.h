/* The dashboard's files, which are compiled in. They hold no data, so anyone may fetch them. */
#pragma once

#include "server/http/route.h"

extern const struct route dashboard_routes[];
