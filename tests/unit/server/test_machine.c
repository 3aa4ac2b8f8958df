#include "server/base/machine.h"

#include <ftw.h>
#include <glib.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>

#include <cmocka.h>

constexpr int64_t GIB = INT64_C(1) << 30;
#define GROUPS "sys/fs/cgroup/"

struct file {
    const char *path, *text;
};

static int remove_entry(const char *path, [[maybe_unused]] const struct stat *status,
                        [[maybe_unused]] int kind, [[maybe_unused]] struct FTW *place)
{
    return remove(path);
}

/* What these files leave of 64 CPUs and 256 GiB. */
static void expect(int64_t cpus, int64_t memory_bytes, const struct file *files)
{
    g_autofree char *root = g_dir_make_tmp(nullptr, nullptr);
    for (const struct file *file = files; file->path; file++) {
        g_autofree char *path = g_build_filename(root, file->path, nullptr);
        g_autofree char *folder = g_path_get_dirname(path);
        assert_int_equal(g_mkdir_with_parents(folder, 0700), 0);
        assert_true(g_file_set_contents(path, file->text, -1, nullptr));
    }
    struct machine machine = {.cpus = 64, .memory_bytes = 256 * GIB};
    machine_apply_cgroups(&machine, root);
    nftw(root, remove_entry, 8, FTW_DEPTH);
    assert_int_equal(machine.cpus, cpus);
    assert_int_equal(machine.memory_bytes, memory_bytes);
}

#define EXPECT(cpus, memory, ...) expect(cpus, memory, (const struct file[]){__VA_ARGS__, {}})

static void no_limit_leaves_the_host([[maybe_unused]] void **state)
{
    EXPECT(64, 256 * GIB, {"unrelated", ""});
    EXPECT(64, 256 * GIB, {"proc/self/cgroup", "0::/\n"}, {GROUPS "cpu.max", "max 100000\n"},
           {GROUPS "memory.max", "max\n"});
    EXPECT(64, 256 * GIB, {"proc/self/cgroup", "3:cpu,cpuacct:/\n2:memory:/\n"},
           {GROUPS "cpu/cpu.cfs_quota_us", "-1\n"}, {GROUPS "cpu/cpu.cfs_period_us", "100000\n"},
           {GROUPS "memory/memory.limit_in_bytes", "9223372036854771712\n"});
}

static void a_v2_container([[maybe_unused]] void **state)
{
    EXPECT(1, GIB, {"proc/self/cgroup", "0::/\n"}, {GROUPS "cpu.max", "100000 100000\n"},
           {GROUPS "memory.max", "1073741824\n"});
}

static void fractions_of_a_cpu_round_down_but_not_to_none([[maybe_unused]] void **state)
{
    EXPECT(2, 256 * GIB, {"proc/self/cgroup", "0::/\n"}, {GROUPS "cpu.max", "250000 100000\n"});
    EXPECT(1, 256 * GIB, {"proc/self/cgroup", "0::/\n"}, {GROUPS "cpu.max", "10000 100000\n"});
}

static void the_tightest_ancestor_counts([[maybe_unused]] void **state)
{
    EXPECT(4, GIB, {"proc/self/cgroup", "0::/a.slice/b.service\n"},
           {GROUPS "a.slice/cpu.max", "400000 100000\n"},
           {GROUPS "a.slice/b.service/cpu.max", "800000 100000\n"},
           {GROUPS "a.slice/b.service/memory.high", "1073741824\n"},
           {GROUPS "other.slice/cpu.max", "100000 100000\n"});
}

static void a_v1_container_sees_its_group_as_the_top([[maybe_unused]] void **state)
{
    EXPECT(3, 2 * GIB, {"proc/self/cgroup", "4:cpuacct,cpu:/docker/1\n2:memory:/docker/1\n0::/\n"},
           {GROUPS "cpu/cpu.cfs_quota_us", "150000\n"}, {GROUPS "cpu/cpu.cfs_period_us", "50000\n"},
           {GROUPS "memory/memory.limit_in_bytes", "2147483648\n"});
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(no_limit_leaves_the_host),
        cmocka_unit_test(a_v2_container),
        cmocka_unit_test(fractions_of_a_cpu_round_down_but_not_to_none),
        cmocka_unit_test(the_tightest_ancestor_counts),
        cmocka_unit_test(a_v1_container_sees_its_group_as_the_top),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
