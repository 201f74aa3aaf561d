"""The cluster's Prometheus metrics, and their endpoint."""

import hmac
from collections import Counter
from collections.abc import Callable, Iterator
from socketserver import ThreadingTCPServer
from threading import Thread
from typing import Any

import prometheus_client as prometheus
from prometheus_client.core import GaugeMetricFamily

from outsole.cluster.ray_session import is_loopback
from outsole.cluster.settings import ClusterStatus
from outsole.engine.errors import ClusterError, InputError

TOKEN_VARIABLE = "OUTSOLE_METRICS_TOKEN"
STATES = ("pending", "refused", "loading", "serving", "silent", "leaving")
INDEX_GAUGES = {
    "version": "The version that is kept warm",
    "references": "References in that version",
    "copies": "Serving workers that hold the worst-kept shard",
}
WORKER_GAUGES = {"memory_bytes": "Shards in memory", "cache_bytes": "Copies of S3 files on the local disk"}


class _Server(ThreadingTCPServer):
    """Unlike Python's HTTP server, it does not look its own name up."""

    allow_reuse_address = daemon_threads = True


def _gauge(name: str, text: str, label: str, values: dict[str, float]) -> GaugeMetricFamily:
    gauge = GaugeMetricFamily(f"outsole_{name}", text, labels=[label])
    for key, value in values.items():
        gauge.add_metric([key], value)
    return gauge


class Metrics:
    def __init__(self, status: Callable[[], ClusterStatus]) -> None:
        self._status, self._registry = status, prometheus.CollectorRegistry()
        own: dict[str, Any] = {"namespace": "outsole", "registry": self._registry}
        self.searches = prometheus.Counter("searches", "Searches by how they ended", ["outcome"], **own)
        for outcome in ("answered", "failed", "refused"):
            self.searches.labels(outcome)
        buckets = (0.1, 0.25, 0.5, 1, 2, 4, 8, 15, 30, 60, 120)
        self.seconds = prometheus.Histogram("search_seconds", "From admission to the end", buckets=buckets, **own)
        self.failovers = prometheus.Counter("failovers", "Blocks of shards that a stand-in answered", **own)
        self.lost = prometheus.Counter("workers_lost", "Workers that died or fell silent, and were replaced", **own)
        self._registry.register(self)
        self._server: _Server | None = None
        self._address = ""
        self.token: str | None = None
        self.url: str | None = None

    def collect(self) -> Iterator[GaugeMetricFamily]:
        status = self._status()
        states = Counter(worker.state for worker in status.workers)
        yield GaugeMetricFamily("outsole_searches_running", "Searches under way", status.searches)
        yield GaugeMetricFamily("outsole_problems", "Problems that `cluster status` names", len(status.problems))
        yield _gauge("workers", "Workers by state", "state", {state: states[state] for state in STATES})
        for name, text in INDEX_GAUGES.items():
            yield _gauge(f"index_{name}", text, "index", {own.location: getattr(own, name) for own in status.indexes})
        for name, text in WORKER_GAUGES.items():
            yield _gauge(f"worker_{name}", text, "worker", {own.name: getattr(own, name) for own in status.workers})

    def _handler(self) -> type:
        metrics = self

        class Handler(prometheus.MetricsHandler):
            registry, timeout = self._registry, 10

            def do_GET(self) -> None:
                given = self.headers.get("Authorization", "").encode()
                if metrics.token and not hmac.compare_digest(given, f"Bearer {metrics.token}".encode()):
                    self.send_error(401)
                else:
                    super().do_GET()

        return Handler

    def listen(self, address: str, token: str | None) -> None:
        """At HOST:PORT, or nowhere. Without a `token`, the last one stays."""
        host, _, port = address.rpartition(":")
        if address and not (host and port.isdecimal() and int(port) < 1 << 16):
            raise InputError(f"The metrics' address is '{address}'. Give HOST:PORT, or '' for no metrics.")
        if address and not is_loopback(host) and not (token or self.token):
            raise InputError(f"Metrics at {address} would be open to the network. Set {TOKEN_VARIABLE} to a secret.")
        self.token = token or self.token
        if address == self._address:
            return
        if self._server:
            self._server.shutdown()
            self._server.server_close()
        self._server, self._address, self.url = None, "", None
        if address:
            try:
                self._server = _Server((host, int(port)), self._handler())
            except OSError as error:
                raise ClusterError(f"Metrics cannot be served at {address} ({error}). Give other --metrics.") from None
            Thread(target=self._server.serve_forever, name="outsole-metrics", daemon=True).start()
            self._address, self.url = address, f"http://{host}:{self._server.server_address[1]}/metrics"
