#include "server/executors/remote/client.h"

#include <curl/curl.h>
#include <glib.h>

enum { CONNECT_SECONDS = 10, SILENT_SECONDS = 120 };

struct client_transfer {
    CURL *curl;
    struct bytes *reply;
    FILE *file;
};

void client_init(void)
{
    curl_global_init(CURL_GLOBAL_DEFAULT);
}

static long status_of(CURL *curl)
{
    long status = 0;
    curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);
    return status;
}

static size_t receive(char *data, size_t size, size_t count, void *context)
{
    struct client_transfer *transfer = context;
    if (transfer->file && status_of(transfer->curl) / 100 == 2)
        return fwrite(data, size, count, transfer->file);
    bytes_put(transfer->reply, data, count);
    return transfer->reply->failed ? 0 : count;
}

static bool check_outcome(const struct client_transfer *transfer, CURLcode outcome, const char *url,
                          struct error *error)
{
    long status = status_of(transfer->curl);
    if (outcome == CURLE_OK && status / 100 == 2)
        return true;
    if (status < 300) {
        bool passes = outcome != CURLE_WRITE_ERROR && outcome != CURLE_PEER_FAILED_VERIFICATION;
        return error_set(error, passes ? ERROR_BUSY : ERROR_INTERNAL, "unreachable",
                         "can't reach %s: %s", url, curl_easy_strerror(outcome));
    }
    json_t *problem =
        json_loadb((const char *)transfer->reply->data, transfer->reply->size, 0, nullptr);
    const char *detail = json_string_value(json_object_get(problem, "detail"));
    enum error_kind kind = status == 401 || status == 409 ? ERROR_CONFLICT : ERROR_INTERNAL;
    error_record(error, status >= 500 || status == 429 ? ERROR_BUSY : kind, "refused", "",
                 "%s answered %ld: %s", url, status, detail ? detail : "");
    json_decref(problem);
    return false;
}

bool client_send(const struct client *client, const char *path, const struct bytes *body,
                 struct bytes *reply, FILE *file, struct error *error)
{
    g_autofree char *url = g_strconcat(client->url, path, nullptr);
    bytes_clear(reply);
    CURL *curl = curl_easy_init();
    if (!curl)
        return error_no_memory(error);
    struct client_transfer transfer = {curl, reply, file};
    curl_easy_setopt(curl, CURLOPT_URL, url);
    curl_easy_setopt(curl, CURLOPT_PROXY, ""); /* a cluster's proxy is for the outside world */
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, (long)CONNECT_SECONDS);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, (long)SILENT_SECONDS);
    curl_easy_setopt(curl, CURLOPT_SSL_VERIFYPEER, (long)!client->local);
    curl_easy_setopt(curl, CURLOPT_SSL_VERIFYHOST, client->local ? 0L : 2L);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, receive);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, &transfer);
    if (client->authority)
        curl_easy_setopt(curl, CURLOPT_CAINFO, client->authority);
    if (client->token) {
        curl_easy_setopt(curl, CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
        curl_easy_setopt(curl, CURLOPT_XOAUTH2_BEARER, client->token);
    }
    if (body) {
        curl_easy_setopt(curl, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)body->size);
        curl_easy_setopt(curl, CURLOPT_POSTFIELDS, body->size ? (const char *)body->data : "");
    }
    bool ok = check_outcome(&transfer, curl_easy_perform(curl), url, error);
    curl_easy_cleanup(curl);
    return reply->failed ? error_no_memory(error) : ok;
}

json_t *client_call(const struct client *client, const char *path, const char *body,
                    struct error *error)
{
    struct bytes request = {.data = (unsigned char *)body, .size = body ? strlen(body) : 0};
    struct bytes reply = {};
    json_t *json = nullptr;
    if (client_send(client, path, body ? &request : nullptr, &reply, nullptr, error) &&
        !(json = json_loadb((const char *)reply.data, reply.size, 0, nullptr)))
        error_record(error, ERROR_INTERNAL, "unreachable", "", "what answers at %s is not descentd",
                     client->url);
    bytes_clear(&reply);
    return json;
}
