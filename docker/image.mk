# `make image` builds the container image, with Docker if its engine answers and else with podman.

IMAGE ?= descentd:$(VERSION)
ENGINE ?= $(shell docker info >/dev/null 2>&1 && echo docker || echo podman)

# podman's own image format has no health check.
.PHONY: image
image:
	$(ENGINE) build $(if $(findstring podman,$(ENGINE)),--format docker) $(IMAGE_FLAGS) \
	    $(if $(BASE_IMAGE),--build-arg BASE_IMAGE=$(BASE_IMAGE)) \
	    $(if $(MICROMAMBA_IMAGE),--build-arg MICROMAMBA_IMAGE=$(MICROMAMBA_IMAGE)) \
	    --file docker/Dockerfile --tag $(IMAGE) .
