/* How much of the machine this process may use. */
#pragma once

#include <stdint.h>

struct machine {
    int64_t cpus, memory_bytes;
};

/* By CPU affinity, physical memory and the process's control groups. */
struct machine machine_measure(void);

/* Lowers `machine` to the tightest limits of the process's control groups, v1 or v2, and of their
 * ancestors. `root` is "/", or a folder that stands in for it. */
void machine_apply_cgroups(struct machine *machine, const char *root);
