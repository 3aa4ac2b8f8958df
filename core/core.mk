# libdescent. The files of core/kernels/simd/ are compiled once for each instruction set.

TARGET := $(shell $(CC) -dumpmachine 2>/dev/null || true)
INSTRUCTION_SETS := baseline $(if $(findstring x86_64,$(TARGET)),avx2 avx512)
FLAGS_avx2 := -mavx2 -mfma -mbmi -mpopcnt
FLAGS_avx512 := -mavx512f -mavx512dq -mavx512bw -mavx512vl -mavx512bf16 $(FLAGS_avx2)

CORE_SOURCES := $(wildcard core/*.c core/*/*.c)
SIMD_SOURCES := $(wildcard core/kernels/simd/*.c)
CORE_OBJECTS := $(CORE_SOURCES:%.c=$(BUILD)/%.o) \
    $(foreach set,$(INSTRUCTION_SETS),$(SIMD_SOURCES:%.c=$(BUILD)/%.$(set).o))
CORE_FLAGS := -fPIC -fvisibility=hidden

$(BUILD)/libdescent.a: $(CORE_OBJECTS)
$(CORE_OBJECTS): COMPILE += $(CORE_FLAGS)

# Checking every access of the unrolled tiles takes minutes to compile. They are checked for bounds
# alone, and give the fuzzer no paths worth finding.
SIMD_FLAGS := -ffp-contract=fast $(if $(SANITIZE),-fno-sanitize=undefined) \
    $(if $(filter fuzz,$(SANITIZE)),-fno-sanitize=all)

define simd_rule
$$(BUILD)/%.$(1).o: %.c
	@mkdir -p $$(@D)
	$$(COMPILE) $$(FLAGS_$(1)) $$(SIMD_FLAGS) -c -o $$@ $$<
endef
$(foreach set,$(INSTRUCTION_SETS),$(eval $(call simd_rule,$(set))))
