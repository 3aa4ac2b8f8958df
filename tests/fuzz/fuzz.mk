# `make fuzz` runs libFuzzer on each reader of outside bytes. Findings land in build/fuzz/.

FUZZ_SECONDS ?= 600
FUZZ_ALL := $(patsubst tests/fuzz/fuzz_%.c,%,$(wildcard tests/fuzz/fuzz_*.c))
FUZZ_TARGETS ?= $(FUZZ_ALL)
SANITIZE_fuzz := $(SANITIZE_asan) -fsanitize=fuzzer-no-link

.PHONY: fuzz
fuzz:
	@scripts/need-packages $(BUILD_PACKAGES) clang-22 libclang-rt-22-dev
	@$(MAKE) --silent CC=clang-22 CFLAGS='-O1 -g' SANITIZE=fuzz $(FUZZ_TARGETS:%=fuzz-%)

fuzz-%: $(BUILD)/fuzz_%
	@mkdir -p $(BUILD)/corpus/$*
	$< -max_total_time=$(FUZZ_SECONDS) -timeout=60 -verbosity=0 -print_final_stats=1 \
	    -artifact_prefix=$(BUILD)/$*- $(BUILD)/corpus/$* $(wildcard tests/fuzz/seeds/$*)

$(FUZZ_ALL:%=$(BUILD)/fuzz_%): $(BUILD)/%: $(BUILD)/tests/fuzz/%.o $(BUILD)/libsupport.a \
    $(BUILD)/libserver.a $(BUILD)/libdescent.a
	$(LINK) -fsanitize=fuzzer -o $@ $^ -lcmocka $(SERVER_LIBS)
