#include "core/base/cpu.h"

#ifdef __x86_64__
#include <pmmintrin.h>

uint64_t flush_to_zero_begin(void)
{
    unsigned mode = _mm_getcsr();
    _mm_setcsr(mode | _MM_FLUSH_ZERO_ON | _MM_DENORMALS_ZERO_ON);
    return mode;
}

void flush_to_zero_end(uint64_t mode)
{
    _mm_setcsr((unsigned)mode);
}
#else
#include <fpu_control.h>

enum { FPCR_FLUSH_TO_ZERO = 1 << 24 };

uint64_t flush_to_zero_begin(void)
{
    fpu_control_t mode;
    _FPU_GETCW(mode);
    _FPU_SETCW(mode | FPCR_FLUSH_TO_ZERO);
    return mode;
}

void flush_to_zero_end(uint64_t mode)
{
    _FPU_SETCW((fpu_control_t)mode);
}
#endif
