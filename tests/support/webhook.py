"""An HTTP server on loopback that keeps what is posted to it."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        status = self.server.statuses.pop(0) if self.server.statuses else 204
        self.server.requests.append((self.path, self.headers, body))
        if status == 204:
            self.server.accepted.append(json.loads(body))
        self.send_response(status)
        self.send_header("Location", "/elsewhere")
        self.end_headers()

    def log_message(self, *_):
        pass


@contextmanager
def receiver(*statuses, port=0, tls=None):
    """It answers with these statuses first, and then accepts."""
    with HTTPServer(("127.0.0.1", port), _Handler) as server:
        server.statuses, server.requests, server.accepted = list(statuses), [], []
        server.url = f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}/hook"
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
