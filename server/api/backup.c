#include "server/api/routes.h"
#include "server/http/reply.h"
#include "server/service.h"
#include "server/store/store.h"

#define MEDIA_SQLITE "application/vnd.sqlite3"

static bool get_backup(struct service *service, struct request *request, struct error *error)
{
    int copy = store_backup(service->store, error);
    if (copy < 0)
        return false;
    reply_filename(request, "descentd.db");
    return reply_file(request, MEDIA_SQLITE, copy, error);
}

const struct route backup_routes[] = {
    {"GET", "/v1/backup", "get_backup", "Download a consistent copy of all the data",
     "Jobs go on meanwhile. A daemon starts from the copy, saved as `descentd.db` in an empty data "
     "folder.",
     .execution = EXECUTION_UPLOAD, .reply_types = MEDIA_TYPES(MEDIA_SQLITE), .handle = get_backup},
    {0},
};
