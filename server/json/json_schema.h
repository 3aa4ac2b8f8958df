#pragma once

#include "server/json/schema.h"
