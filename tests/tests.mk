# `make test` runs both suites; SANITIZE=asan or SANITIZE=tsan runs them on an instrumented build.

TEST_PACKAGES := libcmocka-dev python3-pytest python3-pytest-xdist python3-numpy \
    python3-hypothesis python3-jsonschema python3-sklearn \
    sqlite3 curl openssl mount dataset-fashion-mnist

# tests/unit/core/ links libdescent alone. Files not named test_* are shared by the tests.
UNIT_SOURCES := $(wildcard tests/unit/*/test_*.c)
UNIT_SUPPORT := $(filter-out $(UNIT_SOURCES),$(wildcard tests/unit/core/*.c))
UNIT_TESTS := $(UNIT_SOURCES:%.c=$(BUILD)/%)
CORE_TESTS := $(filter $(BUILD)/tests/unit/core/%,$(UNIT_TESTS))

.PHONY: test test-core test-unit test-api
test:
	@scripts/need-packages $(BUILD_PACKAGES) $(TEST_PACKAGES)
	@$(MAKE) --silent $(JOBS) all $(UNIT_TESTS)
	@$(MAKE) --silent test-unit test-api

test-core: $(CORE_TESTS)
test-unit: $(UNIT_TESTS)
test-core test-unit:
	@set -e; for test in $^; do $(RUN_TEST) $$test; done

test-api: all
	DESCENTD_BINARY=$(abspath $(BUILD)/descentd) $(PYTHON) -m pytest -q -n auto tests/api

$(BUILD)/libsupport.a: $(UNIT_SUPPORT:%.c=$(BUILD)/%.o)

$(CORE_TESTS): %: %.o $(BUILD)/libsupport.a $(BUILD)/libdescent.a
	$(LINK) -o $@ $^ -lcmocka $(CORE_LIBS)

$(filter $(BUILD)/tests/unit/server/%,$(UNIT_TESTS)): %: %.o $(BUILD)/libsupport.a \
    $(BUILD)/libserver.a $(BUILD)/libdescent.a
	$(LINK) -o $@ $^ -lcmocka $(SERVER_LIBS)

.PHONY: soak
soak:
	@scripts/need-packages $(BUILD_PACKAGES) $(TEST_PACKAGES)
	@$(MAKE) --silent $(JOBS) all
	SOAK=1 DESCENTD_BINARY=$(abspath $(BUILD)/descentd) $(PYTHON) -m pytest -q -n auto \
	    tests/api/test_recovery.py tests/api/test_store.py tests/api/test_migration.py
