# `make test-deploy` builds and runs the image and the package, validates the manifests, and runs
# the core's tests for AArch64. It needs root, podman and micromamba.

DEPLOY_PACKAGES := podman buildah runc catatonit mmdebstrap systemd git man-db clang-22
VALIDATORS := docker-compose kubernetes-server kubernetes-client etcd

.PHONY: test-deploy test-aarch64
test-deploy: test-aarch64
	@scripts/need-packages $(BUILD_PACKAGES) $(TEST_PACKAGES) $(DEPLOY_PACKAGES)
	set -e; validators=$$(scripts/need-conda validators $(VALIDATORS)); \
	    VALIDATORS=$$validators/bin MAKEFLAGS= $(PYTHON) -m pytest -q tests/deploy

ARM_ROOT := $(abspath build/aarch64-root)
ARM_LIBRARIES := $(addprefix $(ARM_ROOT)/usr/lib/aarch64-linux-gnu,/ /openblas-pthread)
APT_SOURCES = $(wildcard /etc/apt/sources.list /etc/apt/sources.list.d/debian.sources)

# Debian's cross GCC is too old to compile with, and gives Clang its linker and start-up files.
test-aarch64:
	@scripts/need-packages pkg-config mmdebstrap qemu-user clang-22 gcc-aarch64-linux-gnu \
	    libc6-dev-arm64-cross
	@test -d $(ARM_ROOT)/usr || { mkdir -p build && mmdebstrap --quiet --variant=extract \
	    --architectures=arm64 --include=libopenblas-pthread-dev,libxxhash-dev,libcmocka-dev \
	    '' $(ARM_ROOT) $(APT_SOURCES); }
	@PKG_CONFIG_SYSROOT_DIR=$(ARM_ROOT) \
	    PKG_CONFIG_LIBDIR=$$(printf %s/pkgconfig: $(ARM_LIBRARIES)) \
	    $(MAKE) --silent $(JOBS) BUILD=build/aarch64 SERVER_MODULES= \
	    CC='clang-22 --target=aarch64-linux-gnu' CPPFLAGS='-idirafter $(ARM_ROOT)/usr/include' \
	    LDFLAGS='$(foreach folder,$(ARM_LIBRARIES),-L$(folder) -Xlinker -rpath=$(folder)) \
	        -Xlinker --disable-new-dtags' \
	    RUN_TEST='env -u OPENBLAS_CORETYPE qemu-aarch64 -cpu cortex-a72 -L /usr/aarch64-linux-gnu' \
	    test-core
