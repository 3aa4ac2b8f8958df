# Embeds the migrations, in the order of their numbers, as the items of a C array of strings.

MIGRATIONS := $(sort $(wildcard schema/*.sql))
GENERATED += $(BUILD)/migrations.inc

$(BUILD)/migrations.inc: $(MIGRATIONS)
	@mkdir -p $(@D)
	for file in $^; do $(call embed,$$file) && echo , || exit; done > $@

$(BUILD)/server/store/migrate.o: $(BUILD)/migrations.inc
