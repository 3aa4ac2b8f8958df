# `make reference` rewrites the files that are generated from the route and field tables, and
# `make check-reference` fails if they are stale.

REFERENCE_FILES := schema/openapi.json docs/reference.md
GENERATE_REFERENCE = DESCENTD_BINARY=$(abspath $(BUILD)/descentd) PYTHONPATH=tests \
    $(PYTHON) docs/generate.py

.PHONY: reference check-reference
reference: all
	$(GENERATE_REFERENCE) .

check-reference: all
	$(GENERATE_REFERENCE) $(BUILD)/reference
	@for file in $(REFERENCE_FILES); do diff -u $$file $(BUILD)/reference/$$file || \
	    { echo "$$file is stale: run 'make reference'" >&2; exit 1; }; done

.PHONY: lint-docs
lint-all: lint-docs
lint-docs:
	MYPYPATH=tests $(PYTHON) -m mypy --cache-dir $(BUILD)/mypy --strict --allow-untyped-calls \
	    --follow-imports silent docs/generate.py tests/harness/released_store.py
LINT_PACKAGES += mypy
