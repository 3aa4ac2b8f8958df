/* Tokens that nobody can guess. */
#pragma once

#include "core/base/error.h"

enum { SECRET_SIZE = 65 }; /* 256 bits in hexadecimal */

bool secret_draw(char secret[SECRET_SIZE], struct error *error);
/* What is stored in its place, so that a copy of the database opens no doors. */
void secret_hash(const char *secret, char hash[SECRET_SIZE]);
