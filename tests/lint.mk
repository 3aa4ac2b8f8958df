# `make lint` checks format and lints every language; `make format` rewrites the C files.
# A part with its own linter adds a target to `lint-all`.

LINT_PACKAGES := clang-format-22 clang-tidy-22 flake8 mypy shellcheck git
tracked = $(wildcard $(shell git ls-files --cached --others --exclude-standard $(1)))
C_FILES = $(call tracked,'*.c' '*.h')
SHELL_FILES = $(shell git grep -lE '^\#!/(usr/)?bin/(env )?(ba)?sh')

.PHONY: lint lint-all lint-format lint-c lint-python lint-shell lint-structure format
lint:
	@scripts/need-packages $(BUILD_PACKAGES) $(TEST_PACKAGES) $(LINT_PACKAGES)
	@$(MAKE) --silent --keep-going $(JOBS) lint-all

lint-all: lint-format lint-c lint-python lint-shell lint-structure

lint-format:
	clang-format-22 --dry-run --Werror $(C_FILES)

# The analyzer does not know that C23's va_start starts a list.
lint-c: $(GENERATED)
	echo $(filter %.c,$(C_FILES)) | xargs -n 1 | \
	    xargs -P $$(nproc) -I {} clang-tidy-22 --quiet {} -- $(SOURCE_FLAGS) \
	        -Icore/public -fno-caret-diagnostics -D__builtin_c23_va_start=__builtin_va_start

lint-python:
	$(PYTHON) -m flake8 $(call tracked,'*.py')

lint-shell:
	shellcheck $(SHELL_FILES)

lint-structure:
	$(PYTHON) -m mypy --cache-dir $(BUILD)/mypy-scripts --strict scripts/check_structure.py
	$(PYTHON) -m pytest -q tests/scripts
	$(PYTHON) scripts/check_structure.py

format:
	clang-format-22 -i $(C_FILES)
