# The longhaul daemon and command line. docs/docker.md says how to use it.

# It needs Rust 1.95 and a C compiler, or else a finished /usr/local/bin/longhaul.
ARG BUILD_IMAGE=rust:1.95-bookworm
# It needs git, curl, CA certificates, and a C library no older than the build's.
ARG RUNTIME_IMAGE=buildpack-deps:bookworm-scm

FROM ${BUILD_IMAGE} AS build
WORKDIR /source
COPY . .
RUN test -x /usr/local/bin/longhaul \
    || SQLX_OFFLINE=true cargo install --locked --path . --root /usr/local

FROM ${RUNTIME_IMAGE}
RUN useradd --uid 7373 --user-group --create-home longhaul \
    && install -d -o longhaul -g longhaul -m 700 /var/lib/longhaul
COPY --from=build /usr/local/bin/longhaul /usr/local/bin/longhaul
ENV LONGHAUL_DATA_DIR=/var/lib/longhaul LONGHAUL_LISTEN=0.0.0.0:7373
USER 7373:7373
VOLUME /var/lib/longhaul
EXPOSE 7373
HEALTHCHECK --interval=5s --timeout=4s --start-period=1m \
    CMD ["curl", "--fail", "--silent", "--show-error", "--noproxy", "*", "http://127.0.0.1:7373/readyz"]
ENTRYPOINT ["longhaul"]
CMD ["serve"]
