# An image for `harness.image`, for when llmd cannot carry itself into the load pods: from a Mac, or to
# another architecture. It must hold the same version as the llmd that starts the run.
#
#   docker build --platform linux/amd64 -t REGISTRY/llmd:0.1.0 .
FROM docker.io/library/rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo install --locked --path . --root /usr/local

# The load Job needs sh, sleep and date besides llmd, and copies go faster with tar.
FROM docker.io/library/debian:bookworm-slim
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /usr/local/bin/llmd /usr/local/bin/
USER 65532:65532
ENTRYPOINT ["llmd"]
