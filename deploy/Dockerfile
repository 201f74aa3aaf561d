# From the project's root: docker build -f deploy/Dockerfile -t outsole:0.1.0 .
FROM python:3.11-slim-bookworm

# KubeRay's health checks need wget, and the agent of ray[default].
# hadolint ignore=DL3008
RUN apt-get update && apt-get install -y --no-install-recommends wget && rm -rf /var/lib/apt/lists/*
COPY pyproject.toml README.md LICENSE /src/
COPY engine /src/engine
COPY index_builder /src/index_builder
COPY cluster /src/cluster
COPY outsole /src/outsole
RUN pip install --no-cache-dir /src "ray[default]==2.61.*" && rm -r /src
COPY deploy/ray-node /usr/local/bin/

# Without this file in its home, a head asks cloud metadata addresses where it runs.
RUN useradd --create-home --uid 1000 outsole && echo '{}' >/home/outsole/ray_bootstrap_config.yaml
USER 1000
WORKDIR /home/outsole
ENV HOME=/home/outsole \
    RAY_AUTH_MODE=token \
    RAY_USAGE_STATS_ENABLED=0 \
    RAY_USAGE_STATS_REPORT_URL=disabled \
    RAY_worker_niceness=0
CMD ["outsole", "--help"]
