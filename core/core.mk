# libdescent.

TARGET := $(shell $(CC) -dumpmachine 2>/dev/null || true)
INSTRUCTION_SETS := baseline $(if $(findstring x86_64,$(TARGET)),avx2 avx512)
FLAGS_avx2 := -mavx2 -mfma -mbmi -mpopcnt
FLAGS_avx512 := -mavx512f -mavx512dq -mavx512bw -mavx512vl -mavx512bf16 $(FLAGS_avx2)

# These are compiled once for each instruction set: kernels, and every type of layer and of loss.
KERNEL_SOURCES := core/kernels/gemm.c core/kernels/matrix.c core/optim/update.c
SIMD_SOURCES := $(KERNEL_SOURCES) \
    $(filter-out %/layer.c %/loss.c,$(wildcard core/layers/*.c core/losses/*.c))
CORE_SOURCES := $(filter-out $(SIMD_SOURCES),$(wildcard core/*/*.c))
CORE_OBJECTS := $(CORE_SOURCES:%.c=$(BUILD)/%.o) \
    $(foreach set,$(INSTRUCTION_SETS),$(SIMD_SOURCES:%.c=$(BUILD)/%.$(set).o))
CORE_FLAGS := -fPIC -fvisibility=hidden

$(BUILD)/libdescent.a: $(CORE_OBJECTS)
$(CORE_OBJECTS): COMPILE += $(CORE_FLAGS)

# Checking every access of the unrolled tiles takes minutes to compile. They are checked for bounds
# alone, and give the fuzzer no paths worth finding.
UNCHECKED := $(if $(SANITIZE),-fno-sanitize=undefined) \
    $(if $(filter fuzz,$(SANITIZE)),-fno-sanitize=all)
# Left to itself, GCC does not fuse the multiply-adds of some running sums. A row would then round
# differently in tiles of different shapes.
FUSED := -ffp-contract=fast $(if $(filter __GNUC__,$(CC_IS_RECENT)),--param avoid-fma-max-bits=0)
SIMD_FLAGS = $(FUSED) $(if $(filter $(KERNEL_SOURCES),$<),$(UNCHECKED))

define simd_rule
$$(BUILD)/%.$(1).o: %.c
	@mkdir -p $$(@D)
	$$(COMPILE) $$(FLAGS_$(1)) $$(SIMD_FLAGS) -c -o $$@ $$<
endef
$(foreach set,$(INSTRUCTION_SETS),$(eval $(call simd_rule,$(set))))
