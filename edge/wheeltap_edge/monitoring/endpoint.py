"""An agent's metrics and health over HTTP. It only reads what the agent last reported."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from wheeltap_edge.monitoring.metrics import MEDIA_TYPE, Metrics
from wheeltap_proto.address import Address
from wheeltap_proto.health import AgentHealth

_STALLED_SECONDS = 30  # an agent reports every few seconds
_CALLER_SECONDS = 5


class Monitor:
    def __init__(
        self,
        agent: str,
        health: Callable[[], AgentHealth],
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._agent = agent
        self._health = health
        self._clock = clock
        self._seen = health(), clock()

    def answer(self, path: str) -> tuple[HTTPStatus, bytes]:
        health = self._health()
        if health is not self._seen[0]:  # each report is a new object
            self._seen = health, self._clock()
        if self._clock() - self._seen[1] > _STALLED_SECONDS:
            return HTTPStatus.SERVICE_UNAVAILABLE, b"the agent's loop has stalled: restart it\n"
        if path == "/metrics":
            return HTTPStatus.OK, self._metrics(health)
        if path == "/readyz" and (problems := health.all_problems()):
            return HTTPStatus.SERVICE_UNAVAILABLE, "".join(f"{p}\n" for p in problems).encode()
        if path in ("/healthz", "/readyz"):
            return HTTPStatus.OK, b"ok\n"
        return HTTPStatus.NOT_FOUND, b"try /metrics, /healthz or /readyz\n"

    def _metrics(self, health: AgentHealth) -> bytes:
        metrics = Metrics()
        metrics.add_agent(self._agent, len(health.problems), health.undelivered)
        for a in health.assets:
            metrics.add_asset(a.status, len(a.problems), a, asset=a.asset, agent=a.agent)
        return metrics.to_bytes()


@contextmanager
def serving(address: Address, monitor: Monitor) -> Iterator[None]:
    class Handler(BaseHTTPRequestHandler):
        timeout = _CALLER_SECONDS

        def do_GET(self) -> None:
            status, body = monitor.answer(self.path.partition("?")[0])
            self.send_response(status)
            self.send_header("Content-Type", MEDIA_TYPE)
            self.send_header("Content-Length", str(len(body)))
            self.send_header("X-Content-Type-Options", "nosniff")
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, format: str, *args: object) -> None:
            pass

    server = ThreadingHTTPServer(address, Handler, bind_and_activate=False)
    server.socket.close()
    server.socket = address.listen("--metrics")  # knows IPv6, and explains a port that is taken
    threading.Thread(target=server.serve_forever, name="metrics", daemon=True).start()
    with server:
        try:
            yield
        finally:
            server.shutdown()
