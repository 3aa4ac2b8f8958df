/* Takes a connection off its thread while its request works or waits elsewhere. */
#include "server/http/exchange.h"

#include "server/http/connections.h"

/* Counts first and checks second, so that server_stop, which does the opposite, misses none. */
static bool suspend(struct request *request)
{
    struct server *server = request->server;
    server->suspended++;
    if (server->stopping) {
        server->suspended--;
        return false;
    }
    connection_mark_busy(request->connection);
    MHD_suspend_connection(request->connection);
    return true;
}

static void resume(void *context)
{
    struct request *request = context;
    struct server *server = request->server;
    MHD_resume_connection(request->connection); /* the request may be gone after this */
    server->suspended--;
}

bool suspend_for_task(struct request *request, enum execution execution, void (*run)(void *),
                      void *context)
{
    if (!suspend(request))
        return false;
    request->task = (struct task){.run = run, .context = context, .done = resume, .owner = request};
    pool_submit(request->server->pools[execution], &request->task);
    return true;
}

bool suspend_until(struct request *request, double deadline)
{
    if (!suspend(request))
        return false;
    request->waiter.topic = request->topic;
    request->waiter.deadline = deadline;
    request->waiter.wake = resume;
    request->waiter.context = request;
    wakeups_wait(request->server->service->wakeups, &request->waiter);
    return true;
}

bool suspend_reserve(struct request *request, const char *topic)
{
    g_free(request->topic);
    request->topic = g_strdup(topic);
    if (request->counts_as_waiting)
        return true;
    request->counts_as_waiting = true;
    /* Waiting connections are never evicted, so they must leave room for the rest. */
    int64_t limit = request->server->max_connections * 3 / 4;
    return ++request->server->waiting <= limit ||
           error_set(&request->error, ERROR_BUSY, "too_many_waiting",
                     "%" PRId64 " long polls and event streams are open already; try again soon, "
                     "or raise the daemon's --max-connections",
                     limit);
}
