"""A link on loopback that can be cut or frozen."""

import socket
import threading
import time
from contextlib import suppress


class Relay:
    def __init__(self, target_port):
        self._target = ("127.0.0.1", target_port)
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._sockets = []
        self.port = self._listener.getsockname()[1]
        self.is_cut = False
        self.is_frozen = False
        self.bytes_left = float("inf")  # towards the dialler; then the link is cut

    def cut(self):
        self.is_cut = True
        while self._sockets:
            with suppress(OSError), self._sockets.pop() as link:
                link.shutdown(socket.SHUT_RDWR)

    def mend(self):
        self.is_cut, self.is_frozen, self.bytes_left = False, False, float("inf")

    def _accept(self):
        with suppress(OSError):
            while near := self._listener.accept()[0]:
                try:
                    far = socket.create_connection(self._target)
                except OSError:
                    near.close()
                    continue
                self._sockets += [near, far]
                for arguments in ((near, far, False), (far, near, True)):
                    threading.Thread(target=self._copy, args=arguments, daemon=True).start()

    def _copy(self, source, sink, is_counted):
        with suppress(OSError):
            while (data := source.recv(4096)) and not self.is_cut:
                while self.is_frozen:
                    time.sleep(0.05)
                self.bytes_left -= len(data) * is_counted
                if self.bytes_left < 0:
                    self.cut()
                sink.sendall(data)
        for link in (source, sink):
            with suppress(OSError):
                link.shutdown(socket.SHUT_RDWR)

    def __enter__(self):
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *_):
        self.is_frozen = False
        self.cut()
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()
