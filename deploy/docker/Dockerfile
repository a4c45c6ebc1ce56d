# From the repository's root:
#   docker build -f deploy/docker/Dockerfile --target edge -t wheeltap-edge .
#   docker build -f deploy/docker/Dockerfile --target server -t wheeltap-server .

FROM python:3.11-slim-bookworm AS base
ENV PIP_NO_CACHE_DIR=1 PIP_ROOT_USER_ACTION=ignore ORT_DISABLE_TELEMETRY=1
RUN useradd --uid 10001 --user-group --create-home wheeltap \
    && install -d -o wheeltap -g wheeltap -m 700 /data

FROM base AS wheel
WORKDIR /source
COPY pyproject.toml README.md constraints.txt ./
COPY proto proto
COPY edge edge
COPY server server
RUN pip wheel --no-deps --wheel-dir /wheel . && cp constraints.txt /wheel

FROM base AS edge
RUN --mount=from=wheel,source=/wheel,target=/wheel pip install /wheel/wheeltap-*.whl
USER 10001:10001
ENV WHEELTAP_STATE=/data
VOLUME /data
ENTRYPOINT ["wheeltap-edge"]
CMD ["run"]

# It is also the image of Ray's nodes, which must have the server's own release.
FROM base AS server
RUN apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends tshark \
    && rm -rf /var/lib/apt/lists
RUN --mount=from=wheel,source=/wheel,target=/wheel \
    pip install --constraint /wheel/constraints.txt "$(echo /wheel/wheeltap-*.whl)[server]"
USER 10001:10001
# Without this file, a Ray node asks the clouds' metadata servers where it runs.
RUN echo '{}' >~/ray_bootstrap_config.yaml
ENV WHEELTAP_DATA=/data WHEELTAP_LISTEN=0.0.0.0:7461 WHEELTAP_CONSOLE=0.0.0.0:7460
VOLUME /data
EXPOSE 7460 7461
ENTRYPOINT ["wheeltap"]
CMD ["serve"]
