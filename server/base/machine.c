#include "server/base/machine.h"

#include <glib.h>
#include <math.h>
#include <sched.h>
#include <unistd.h>

/* A file's first two numbers. "max", -1 and a missing file all mean no limit, and read as 0. */
struct cgroup_limit {
    double amount, period;
};

static struct cgroup_limit read_limit(const char *folder, const char *name)
{
    g_autofree char *path = g_build_filename(folder, name, nullptr);
    g_autofree char *text = nullptr;
    if (!g_file_get_contents(path, &text, nullptr, nullptr))
        return (struct cgroup_limit){};
    char *rest;
    double amount = fmax(strtod(text, &rest), 0);
    return (struct cgroup_limit){amount, strtod(rest, nullptr)};
}

static void lower(int64_t *value, double limit)
{
    if (limit > 0 && limit < (double)*value)
        *value = (int64_t)limit;
}

/* Rounds down: a thread for a fraction of a CPU would only get every thread throttled. */
static void lower_cpus(struct machine *machine, double quota, double period)
{
    if (quota > 0 && period > 0)
        lower(&machine->cpus, fmax(quota / period, 1));
}

static void apply_folder(struct machine *machine, const char *folder)
{
    struct cgroup_limit cpu = read_limit(folder, "cpu.max");
    lower_cpus(machine, cpu.amount, cpu.period);
    lower_cpus(machine, read_limit(folder, "cpu.cfs_quota_us").amount,
               read_limit(folder, "cpu.cfs_period_us").amount);
    lower(&machine->memory_bytes, read_limit(folder, "memory.max").amount);
    lower(&machine->memory_bytes, read_limit(folder, "memory.high").amount);
    lower(&machine->memory_bytes, read_limit(folder, "memory.limit_in_bytes").amount);
}

/* Walks up to the mount's top, which is the group itself where a container sees only its own. */
static void apply_group(struct machine *machine, const char *root, const char *mount,
                        const char *group)
{
    g_autofree char *path = g_strdup(group);
    for (char *end = path + strlen(path); end; end = strrchr(path, '/')) {
        *end = '\0';
        g_autofree char *folder = g_build_filename(root, "sys/fs/cgroup", mount, path, nullptr);
        apply_folder(machine, folder);
    }
}

void machine_apply_cgroups(struct machine *machine, const char *root)
{
    g_autofree char *path = g_build_filename(root, "proc/self/cgroup", nullptr);
    g_autofree char *text = nullptr;
    if (!g_file_get_contents(path, &text, nullptr, nullptr))
        return;
    g_auto(GStrv) lines = g_strsplit(text, "\n", -1);
    for (char **line = lines; *line; line++) {
        /* "number:controllers:group", with no controllers in v2. Each has a mount of its name. */
        g_auto(GStrv) parts = g_strsplit(*line, ":", 3);
        if (g_strv_length(parts) != 3)
            continue;
        g_auto(GStrv) controllers = g_strsplit(parts[1], ",", -1);
        if (!*controllers)
            apply_group(machine, root, "", parts[2]);
        for (char **controller = controllers; *controller; controller++)
            if (g_str_equal(*controller, "cpu") || g_str_equal(*controller, "memory"))
                apply_group(machine, root, *controller, parts[2]);
    }
}

struct machine machine_measure(void)
{
    struct machine machine = {
        .cpus = sysconf(_SC_NPROCESSORS_ONLN),
        .memory_bytes = (int64_t)sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE),
    };
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof allowed, &allowed) == 0)
        machine.cpus = CPU_COUNT(&allowed);
    machine_apply_cgroups(&machine, "/");
    return machine;
}
