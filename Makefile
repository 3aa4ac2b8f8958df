# `make run` and `make test` install what they need; plain `make` only builds.
# Each part of the tree adds its own rules in a *.mk file.

VERSION := 0.2.0
BUILD ?= build$(if $(SANITIZE),/$(SANITIZE))
PYTHON ?= /usr/bin/python3
PKG_CONFIG ?= pkg-config
CFLAGS ?= -O2 -g
JOBS := -j$(shell nproc)

BUILD_PACKAGES := binutils libc6-dev pkg-config libopenblas-pthread-dev libmicrohttpd-dev \
    libjansson-dev libsqlite3-dev libglib2.0-dev libcsv-dev zlib1g-dev libzip-dev libxxhash-dev
SERVER_MODULES := libmicrohttpd jansson sqlite3 glib-2.0 zlib libzip libxxhash

SANITIZE_asan := -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer
SANITIZE_tsan := -fsanitize=thread
WARNINGS := -Wall -Wextra -Wshadow -Wformat=2 -Wstrict-prototypes -Wmissing-prototypes -Wvla \
    $(if $(CI),-Werror)

# We read neither errno nor exception flags after arithmetic, and saying so lets loops vectorize.
# Some loops stay scalar, above all when instrumented, and clang need not warn of each.
VECTORIZE := -fno-math-errno -fno-trapping-math -fopenmp-simd -Wno-pass-failed

# Only a target that compiles asks this, so `make clean` and `make packages` need no compiler.
CC_IS_RECENT := $(shell $(CC) -dM -E - </dev/null 2>/dev/null | \
    awk '$$2 == "__GNUC__" && $$3 >= 16 || $$2 == "__clang_major__" && $$3 >= 22')
CHECKED_CC = $(if $(CC_IS_RECENT),$(CC),$(error descentd needs GCC 16 or later, and "$(CC)" is \
    not that: set CC, as docs/deploy.md shows))

# Other people's headers are system headers, so that only our own code can warn.
includes_of = $(patsubst -I%,-isystem %,$(shell $(PKG_CONFIG) --cflags $(1)))
SOURCE_FLAGS = -std=c23 -D_GNU_SOURCE -DDESCENT_VERSION='"$(VERSION)"' -I. -isystem $(BUILD) \
    $(call includes_of,openblas $(SERVER_MODULES)) $(CPPFLAGS) $(VECTORIZE) $(WARNINGS)
COMPILE = $(CHECKED_CC) $(SOURCE_FLAGS) -pthread -MMD -MP $(SANITIZE_$(SANITIZE)) $(CFLAGS)
LINK = $(CC) -pthread $(SANITIZE_$(SANITIZE)) $(CFLAGS) $(LDFLAGS)
CORE_LIBS = $(shell $(PKG_CONFIG) --libs openblas libxxhash) -lm
SERVER_LIBS = $(shell $(PKG_CONFIG) --libs $(SERVER_MODULES)) -lcsv $(CORE_LIBS)

# Prints a file's bytes as a C string. The checksum is for ccache, which does not follow #embed.
embed = printf '(const char *)(const unsigned char[]){ /* %s */\n\#embed "%s" suffix(,)\n0}' \
    "$$(cksum < $(1))" "$$(realpath $(1))"

# A part may add generated objects to SERVER_OBJECTS and generated headers to GENERATED.
SERVER_SOURCES := $(filter-out server/main.c,$(wildcard server/*.c server/*/*.c server/*/*/*.c))
SERVER_OBJECTS := $(SERVER_SOURCES:%.c=$(BUILD)/%.o)
GENERATED :=

.PHONY: all run clean
.DELETE_ON_ERROR:
.SECONDARY:
all: $(BUILD)/descentd

include $(wildcard core/*.mk schema/*.mk server/*.mk server/*/*.mk server/*/*/*.mk)

$(BUILD)/descentd: $(BUILD)/server/main.o $(BUILD)/libserver.a $(BUILD)/libdescent.a
	$(LINK) -o $@ $^ $(SERVER_LIBS)

$(BUILD)/libserver.a: $(SERVER_OBJECTS)
$(BUILD)/server/main.o $(SERVER_OBJECTS): | $(GENERATED)

$(BUILD)/%.a:
	@mkdir -p $(@D)
	$(RM) $@ && $(AR) rcs $@ $^

$(BUILD)/%.o: %.c
	@mkdir -p $(@D)
	$(COMPILE) -c -o $@ $<

run:
	@scripts/need-packages $(BUILD_PACKAGES)
	@$(MAKE) --silent $(JOBS) all
	@exec $(BUILD)/descentd --demo

clean:
	$(RM) -r build

include $(wildcard tests/*.mk tests/*/*.mk docker/*.mk packaging/*.mk docs/*.mk)
-include $(shell find $(addprefix $(BUILD)/,core server tests) -name '*.d' 2>/dev/null)
