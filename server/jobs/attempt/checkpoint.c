#include "server/jobs/attempt/checkpoint.h"

#include <glib.h>
#include <inttypes.h>
#include <link.h>
#include <xxhash.h>

/* The linker's notes hold the build's id. The program itself is listed first. */
static int hash_notes(struct dl_phdr_info *program, size_t size, void *hash)
{
    (void)size;
    for (const ElfW(Phdr) *part = program->dlpi_phdr;
         part < program->dlpi_phdr + program->dlpi_phnum; part++) {
        if (part->p_type == PT_NOTE)
            *(uint64_t *)hash = XXH3_64bits_withSeed((void *)(program->dlpi_addr + part->p_vaddr),
                                                     part->p_memsz, *(uint64_t *)hash);
    }
    return 1;
}

static uint64_t platform_of(const struct run *run)
{
    g_autofree char *kernels = g_strjoin(" ", run_kernel(run), precision_names[run_precision(run)],
                                         kernels_openblas_core(), NULL);
    uint64_t hash = XXH3_64bits(kernels, strlen(kernels));
    dl_iterate_phdr(hash_notes, &hash);
    return hash;
}

void checkpoint_save(const struct run *run, const struct trend *trend, struct bytes *bytes)
{
    uint64_t platform = platform_of(run);
    run_save(run, bytes);
    BYTES_PUT(bytes, *trend);
    BYTES_PUT(bytes, platform);
}

bool checkpoint_restore(struct run *run, struct trend *trend, const struct bytes *bytes,
                        struct texts *warnings, struct error *error)
{
    struct cursor cursor = {bytes->data, bytes->size, false};
    uint64_t platform;
    if (!run_restore(run, &cursor, error))
        return false;
    CURSOR_GET(&cursor, *trend);
    CURSOR_GET(&cursor, platform);
    if (cursor.failed || trend->span_count < 0 || trend->span_count > TREND_SPANS ||
        trend->span_epochs < 1)
        return error_set(error, ERROR_INTERNAL, "damaged_checkpoint", "the checkpoint is damaged");
    return platform == platform_of(run) ||
           texts_add(warnings,
                     "From step %" PRId64 " the job ran on another build or type of CPU, so it may "
                     "differ in rounding from an unbroken run.",
                     run_progress(run).step + 1) ||
           error_no_memory(error);
}
