/* Preloaded into a daemon, this fails its Nth write to the database, and some after it.
 * FAIL_WRITES is "N COUNT ERRNO", and an ERRNO of 0 kills the daemon instead. The file FAIL_MARK is
 * created at the first failure. */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

static atomic_long calls;

static bool fails(void)
{
    char *rest = getenv("FAIL_WRITES");
    const char *mark = getenv("FAIL_MARK");
    if (!rest || !mark)
        return false;
    long first = strtol(rest, &rest, 10), count = strtol(rest, &rest, 10), call = ++calls;
    if (call < first || call >= first + count)
        return false;
    close(open(mark, O_CREAT | O_WRONLY, 0600));
    errno = (int)strtol(rest, nullptr, 10);
    if (!errno)
        raise(SIGKILL);
    return true;
}

#define REAL(name) ((typeof(&(name)))dlsym(RTLD_NEXT, #name))

/* SQLite writes and syncs through these alone. */
// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): glibc's are reserved
ssize_t pwrite64(int file, const void *data, size_t size, off64_t offset)
{
    return fails() ? -1 : REAL(pwrite64)(file, data, size, offset);
}

int fdatasync(int file)
{
    return fails() ? -1 : REAL(fdatasync)(file);
}

int fsync(int file)
{
    return fails() ? -1 : REAL(fsync)(file);
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
