#include "server/base/secret.h"

#include <glib.h>
#include <unistd.h>

static void digest(const void *data, size_t size, char hex[SECRET_SIZE])
{
    g_autofree char *text = g_compute_checksum_for_data(G_CHECKSUM_SHA256, data, size);
    g_strlcpy(hex, text, SECRET_SIZE);
}

bool secret_draw(char secret[SECRET_SIZE], struct error *error)
{
    unsigned char noise[32];
    if (getentropy(noise, sizeof noise) != 0)
        return error_set(error, ERROR_INTERNAL, "no_randomness", "can't draw a random token: %m");
    digest(noise, sizeof noise, secret);
    return true;
}

void secret_hash(const char *secret, char hash[SECRET_SIZE])
{
    digest(secret, strlen(secret), hash);
}
