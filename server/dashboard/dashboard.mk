# Embeds the page and the packaged chart library as rows of serve.c's table, and lints the page.

BUILD_PACKAGES += libjs-dygraphs
DYGRAPHS ?= /usr/share/javascript/dygraphs
DASHBOARD := server/dashboard
ASSETS := $(sort $(wildcard $(addprefix $(DASHBOARD)/web/*.,html css js svg))) \
    $(DYGRAPHS)/dygraph.min.js
GENERATED += $(BUILD)/assets.inc

# The folder is a prerequisite so that a removed file is noticed.
$(BUILD)/assets.inc: $(ASSETS) $(DASHBOARD)/web
	@mkdir -p $(@D)
	for file in $(ASSETS); do \
	    echo "{\"$${file##*/}\", MEDIA_$${file##*.}, $$(wc -c < $$file)," && \
	    $(call embed,$$file) && echo '},' || exit; \
	done > $@

$(BUILD)/$(DASHBOARD)/serve.o: $(BUILD)/assets.inc

.PHONY: lint-dashboard
lint-all: lint-dashboard
lint-dashboard: $(DASHBOARD)/node_modules/.package-lock.json
	cd $(DASHBOARD) && npm run --silent lint

$(DASHBOARD)/node_modules/.package-lock.json: $(DASHBOARD)/package-lock.json
	cd $(DASHBOARD) && npm ci --loglevel error --ignore-scripts --no-audit --no-fund
