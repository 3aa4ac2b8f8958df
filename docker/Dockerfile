# Build from the top of the tree: `make image`.
ARG BASE_IMAGE=docker.io/library/debian:bookworm-slim
ARG MICROMAMBA_IMAGE=docker.io/mambaorg/micromamba:2

FROM ${MICROMAMBA_IMAGE} AS micromamba

FROM ${BASE_IMAGE} AS build
RUN apt-get update && apt-get install -y --no-install-recommends ca-certificates make
# This Debian has no GCC 16, so the compiler alone comes from conda-forge.
COPY --from=micromamba /bin/micromamba /usr/local/bin/
WORKDIR /source
COPY . .
RUN make packages && gcc=$(scripts/need-gcc) && make -j"$(nproc)" CC="$gcc" && \
    docker/assemble-root build/descentd /image

FROM scratch
LABEL org.opencontainers.image.title="descentd" \
      org.opencontainers.image.description="A neural-network training service"
COPY --from=build /image /
# OpenBLAS would otherwise start an idle thread for each of the host's CPUs.
ENV DESCENTD_LISTEN=0.0.0.0:8470 DESCENTD_DATA_DIR=/data OPENBLAS_NUM_THREADS=1
USER 65532:65532
VOLUME /data
EXPOSE 8470
HEALTHCHECK --interval=10s --timeout=5s CMD ["/usr/bin/descentd", "--health-check"]
ENTRYPOINT ["/usr/bin/descentd"]
