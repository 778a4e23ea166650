FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo install --locked --path . --root /installed

FROM debian:bookworm-slim
# nats-server is for a container that runs alone, curl for the health check, and tini reaps and passes signals on.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates curl nats-server tini \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --user-group --create-home toolgate \
    && install --directory --owner toolgate --group toolgate --mode 700 /data
COPY --from=build /installed/bin/toolgate /usr/local/bin/
USER 10001:10001
ENV TOOLGATE_DATA_DIR=/data TOOLGATE_LISTEN=0.0.0.0:7420 HF_HOME=/data/huggingface
VOLUME /data
EXPOSE 7420
HEALTHCHECK --interval=10s --timeout=5s --start-period=30s \
    CMD ["curl", "--fail", "--silent", "--show-error", "--noproxy", "*", "http://127.0.0.1:7420/readyz"]
ENTRYPOINT ["tini", "--", "toolgate"]
CMD ["serve"]
