/* Listing jobs. */
#include "server/api/job_json.h"
#include "server/api/routes.h"
#include "server/http/page.h"
#include "server/http/reply.h"
#include "server/http/request.h"
#include "server/jobs/queue/queue.h"
#include "server/json/emit.h"
#include "server/service.h"

#include <string.h>

struct list_query {
    struct page page;
    int64_t state, sort;
    char *optimizer, *schedule, *dataset, *sweep, *name, *tag;
};

static const char *const sort_names[] = {[ORDER_NEWEST] = "-created_at",
                                         [ORDER_OLDEST] = "created_at",
                                         [ORDER_BEST] = "best",
                                         [ORDER_METRIC] = "-validation_metric",
                                         NULL};

/* clang-format off */
#define FILTER(member, text) \
    {#member, text, FIELD_TEXT, offsetof(struct list_query, member), .min = 1, .max = 2000, \
     .optional = true}
/* clang-format on */

static const struct field list_fields[] = {
    {"state", "Only jobs in this state.", FIELD_CHOICE, offsetof(struct list_query, state),
     .choices = job_state_names, .optional = true},
    FILTER(optimizer, "Only jobs with this optimizer."),
    FILTER(schedule, "Only jobs with this schedule."),
    FILTER(dataset, "Only jobs that train on this data set, by id or name."),
    FILTER(sweep, "Only this sweep's trials."),
    FILTER(name, "Only jobs with this in their name."),
    FILTER(tag, "Only jobs with this tag: `name`, `name:value` or `name=value`."),
    {"sort",
     "`best` is by validation loss, or by loss without validation. Jobs without a result come "
     "last.",
     FIELD_CHOICE, offsetof(struct list_query, sort), .choices = sort_names},
    {.type = FIELD_GROUP, .offset = offsetof(struct list_query, page), .fields = page_fields},
    {0},
};

struct listing {
    struct job_queue *queue;
    struct page_draft page;
    struct job_position last;
};

static void list_one(struct job *job, struct job_position position, void *context)
{
    struct listing *listing = context;
    if (page_admits(&listing->page)) {
        queue_add_live_progress(listing->queue, job);
        emit_job(&listing->page.out, job);
        listing->last = position;
    }
}

static struct job_filter filter_of(const struct list_query *query)
{
    char *separator = query->tag ? strchr(query->tag, '=') : NULL;
    if (query->tag && !separator)
        separator = strchr(query->tag, ':');
    if (separator)
        *separator = '\0';
    return (struct job_filter){query->state,    query->sort,    query->optimizer,
                               query->schedule, query->dataset, query->sweep,
                               query->name,     query->tag,     separator ? separator + 1 : NULL};
}

static bool list_jobs(struct service *service, struct request *request, struct error *error)
{
    const struct list_query *query = request_query(request);
    const struct job_filter filter = filter_of(query);
    struct listing listing = {.queue = service->queue, .page.room = query->page.limit};
    if (!page_position(&query->page, &listing.last, sizeof listing.last, error))
        return false;
    emit_object(&listing.page.out, NULL);
    emit_array(&listing.page.out, "jobs");
    struct db *db = store_read(service->store);
    store_list_jobs(db, &filter, listing.last, query->page.limit + 1, list_one, &listing);
    page_end(&listing.page.out, listing.page.overflows ? &listing.last : NULL, sizeof listing.last);
    return reply_json_if(store_read_end(db, true, error), request, &listing.page.out, error);
}

static const struct schema page_schema = {"JobPage",
                                          MEMBERS({"jobs", MEMBER_OBJECT, .schema = &job_schema,
                                                   .lists = 1, .help = "In the order of `sort`."},
                                                  PAGE_CURSOR_MEMBER)};

const struct route job_list_routes[] = {
    {"GET", "/v1/jobs", "list_jobs", "List jobs", .access = ACCESS_READ,
     .execution = EXECUTION_BLOCKING, QUERY(list_fields, struct list_query), .reply = &page_schema,
     .handle = list_jobs},
    {0},
};
