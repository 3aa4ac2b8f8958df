#pragma once

#include "server/http/reply.h"
