#include "server/http/exchange.h"

#include "server/base/clock.h"

const char *request_id(const struct request *request)
{
    return request->id;
}

void *request_query(const struct request *request)
{
    return request->query;
}

const char *request_header(const struct request *request, const char *name)
{
    return MHD_lookup_connection_value(request->connection, MHD_HEADER_KIND, name);
}

const struct body *request_body(const struct request *request)
{
    return &request->intake.spool.body;
}

enum access request_access(const struct request *request)
{
    return guard_access(&request->server->guard, request);
}

bool request_needs_token(const struct request *request)
{
    return request->server->guard.token != NULL;
}

bool request_defer(struct request *request, enum execution execution)
{
    if (request->execution != EXECUTION_INLINE)
        return false;
    request->execution = execution;
    request->step = STEP_HANDLE;
    return true;
}

bool request_park(struct request *request, const char *topic, double seconds)
{
    double deadline = request->arrival + seconds;
    if (!(clock_seconds() < deadline) || request->server->stopping)
        return false;
    if (suspend_reserve(request, topic)) {
        request->waiter.deadline = deadline;
        request->step = STEP_PARK;
    }
    return true;
}

const char *request_bearer(const struct request *request)
{
    static const char scheme[] = "Bearer ";
    const char *header = request_header(request, "Authorization");
    if (!header || g_ascii_strncasecmp(header, scheme, strlen(scheme)) != 0)
        return NULL;
    header += strlen(scheme);
    return header + strspn(header, " ");
}
