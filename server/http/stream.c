/* Replies that are made while they are sent: downloads and Server-Sent Events. */
#include "server/http/exchange.h"

#include "server/base/clock.h"
#include "server/base/log.h"
#include "server/http/connections.h"

#include <stdlib.h>
#include <string.h>

enum { BLOCK_SIZE = 32 << 10 };

struct outflow {
    struct request *request;
    struct stream stream;
    struct bytes piece;
    size_t sent; /* of the piece */
    bool ended, failed;
    double interval; /* between looks for events; 0 for a download */
    bool due;        /* it is time for such a look */
    double heartbeat_at;
};

static void make_piece(void *context)
{
    struct outflow *flow = context;
    struct error error = {0};
    flow->piece.size = flow->sent = 0;
    flow->failed = !flow->stream.next(flow->stream.state, &flow->piece, &flow->ended, &error) ||
                   (flow->piece.failed && !error_no_memory(&error));
    if (flow->failed)
        log_warning("%s was cut short: %s", flow->request->match.route->path, error.detail);
}

static void look_for_events(struct outflow *flow)
{
    static const char heartbeat[] = ":\n\n";
    struct request *request = flow->request;
    request->waiter.mark = wakeups_mark(request->server->service->wakeups);
    make_piece(flow);
    double now = clock_seconds();
    if (!flow->piece.size && now >= flow->heartbeat_at)
        bytes_put(&flow->piece, heartbeat, strlen(heartbeat));
    if (flow->piece.size)
        flow->heartbeat_at = now + HEARTBEAT_SECONDS;
}

/* Streams tick together, so that hundreds of them cost each thread one waking. */
static double next_tick(const struct outflow *flow)
{
    return (floor(clock_seconds() / flow->interval) + 1) * flow->interval;
}

/* Returns 0 only once the connection is suspended: otherwise libmicrohttpd would spin. */
static ssize_t read_outflow(void *context, uint64_t position G_GNUC_UNUSED, char *buffer,
                            size_t room)
{
    struct outflow *flow = context;
    connection_mark_active(flow->request->connection);
    if (flow->due) {
        flow->due = false;
        look_for_events(flow);
    }
    if (flow->failed)
        return MHD_CONTENT_READER_END_WITH_ERROR;
    size_t size = MIN(room, flow->piece.size - flow->sent);
    if (size) {
        memcpy(buffer, flow->piece.data + flow->sent, size);
        flow->sent += size;
        return (ssize_t)size;
    }
    if (flow->ended)
        return MHD_CONTENT_READER_END_OF_STREAM;
    if (flow->interval == 0)
        return suspend_for_task(flow->request, EXECUTION_HEAVY, make_piece, flow)
                   ? 0
                   : MHD_CONTENT_READER_END_WITH_ERROR;
    flow->due = true;
    return suspend_until(flow->request, next_tick(flow)) ? 0 : MHD_CONTENT_READER_END_OF_STREAM;
}

static void free_outflow(void *context)
{
    struct outflow *flow = context;
    flow->stream.release(flow->stream.state);
    free(flow->piece.data);
    g_free(flow);
}

static bool start_outflow(struct request *request, const char *type, struct stream stream,
                          double interval)
{
    struct outflow *flow = g_new(struct outflow, 1);
    *flow = (struct outflow){
        .request = request, .stream = stream, .interval = interval, .due = interval > 0};
    request->reply.type = type;
    request->reply.response = MHD_create_response_from_callback(MHD_SIZE_UNKNOWN, BLOCK_SIZE,
                                                                read_outflow, flow, free_outflow);
    if (request->reply.response)
        return true;
    free_outflow(flow);
    return error_no_memory(&request->error);
}

bool reply_stream(struct request *request, const char *type, struct stream stream)
{
    return start_outflow(request, type, stream, 0);
}

bool reply_events(struct request *request, const char *topic, unsigned interval_ms,
                  struct stream stream)
{
    reply_header(request, "X-Accel-Buffering", "no"); /* or nginx holds events back */
    return start_outflow(request, MEDIA_EVENTS, stream, interval_ms / 1e3) &&
           suspend_reserve(request, topic);
}

void event_append(struct bytes *piece, const char *name, int64_t id, const void *data, size_t size)
{
    g_autofree char *head = g_strdup_printf("event: %s\nid: %" PRId64 "\ndata: ", name, id);
    bytes_put(piece, head, strlen(head));
    bytes_put(piece, data, size);
    bytes_put(piece, "\n\n", 2);
}
