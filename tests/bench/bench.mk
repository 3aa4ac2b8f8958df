# `make bench` runs every benchmark beside its peers; `make bench BENCH=service` runs one.

BENCH ?= $(patsubst tests/bench/bench_%.py,%,$(wildcard tests/bench/bench_*.py))
BENCH_PACKAGES += wrk dataset-fashion-mnist $(BROWSER_PACKAGES)
PEER_PACKAGES += python=3.12 pytorch-cpu jax optax scikit-learn pandas rdata
# The folder of an environment that has the peers; by default one is made from conda-forge.
PEERS ?= $$(scripts/need-conda peers $(PEER_PACKAGES))
TREES ?= $$(scripts/need-conda trees python=3.12 catboost lightgbm pandas scikit-learn)

# The dashboard has no peer, and is driven from the system's Python, as in its tests.
.PHONY: bench
bench:
	@scripts/need-packages $(BUILD_PACKAGES) $(BENCH_PACKAGES)
	@$(MAKE) --silent $(JOBS) all
	@set -e; for name in $(BENCH); do \
	    case $$name in \
	        dashboard) python=$(PYTHON) ;; \
	        quality | large) python=$(TREES)/bin/python ;; \
	        *) python=$(PEERS)/bin/python ;; \
	    esac; \
	    DESCENTD_BINARY=$(abspath $(BUILD)/descentd) PYTHONPATH=tests \
	        $$python tests/bench/bench_$$name.py; \
	done
