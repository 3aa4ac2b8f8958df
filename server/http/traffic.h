#pragma once

#include "server/http/metrics.h"
