#include "server/service.h"

#include "server/base/clock.h"
#include "server/base/log.h"
#include "server/executors/local.h"
#include "server/jobs/resolve/encoding.h"
#include "server/store/datasets.h"
#include "server/sweeps/sweeps.h"

#include <glib.h>
#include <sys/stat.h>

static const double CHECKPOINT_GRACE_SECONDS = 1.4;

static bool make_data_folder(const char *folder, struct error *error)
{
    umask(S_IRWXG | S_IRWXO); /* a folder that exists already may be open to others */
    return g_mkdir_with_parents(folder, S_IRWXU) == 0 ||
           bad_setting(error, "can't create the data folder %s: %m; choose another --data-dir",
                       folder);
}

bool service_open(struct service *service, const struct config *config, struct error *error)
{
    *service = (struct service){.config = config};
    if (!make_data_folder(config->data_dir, error) || !(service->wakeups = wakeups_new(error)) ||
        !(service->store = store_open(config->data_dir, error)))
        return false;
    if (!store_sweep_datasets(service->store, true, error))
        log_warning("can't clear away unfinished uploads: %s", error->detail);
    service->models = model_cache_new(service->store, (enum kernel_choice)config->kernel);
    service->fits = fit_cache_new();
    service->features = feature_cache_new();
    service->queue = queue_new(config, service->store, service->wakeups, service->models, error);
    if (!service->queue || (config->executor == EXECUTOR_LOCAL &&
                            !(service->local = local_start(config, service->store, service->queue,
                                                           service->features, error))))
        return false;
    const struct sweep_context context = {config, service->store, service->wakeups, service->queue,
                                          service->fits};
    return (service->sweeps = sweeps_start(&context, error));
}

bool service_stop(struct service *service)
{
    service->stopping = true;
    sweeps_stop(service->sweeps);
    queue_close(service->queue);
    return local_stop(service->local, clock_seconds() + CHECKPOINT_GRACE_SECONDS);
}

void service_close(struct service *service)
{
    sweeps_stop(service->sweeps);
    local_free(service->local);
    queue_free(service->queue);
    feature_cache_free(service->features);
    fit_cache_free(service->fits);
    model_cache_free(service->models);
    store_close(service->store);
    wakeups_free(service->wakeups);
    sweeps_free(service->sweeps);
}
