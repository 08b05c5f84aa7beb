"""A second provider and a proxy on loopback, which keep every byte that reaches them."""

import socketserver
import threading
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

_REFUSAL = b"HTTP/1.1 400 Bad Request\r\nContent-Length: 0\r\nConnection: close\r\n\r\n"


@dataclass
class Listener:
    origin: str = ""
    received: bytearray = field(default_factory=bytearray)

    @property
    def url(self):
        """Its base URL as a provider."""
        return f"{self.origin}/v1"

    @property
    def variables(self):
        """The environment that makes it the proxy."""
        names = ("HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy")
        return dict.fromkeys(names, self.origin)


@contextmanager
def listening():
    """It answers 400 to anything, CONNECT included, and passes nothing on."""
    listener = Listener()

    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            self.request.settimeout(0.3)
            with suppress(OSError):
                while chunk := self.request.recv(65536):
                    listener.received += chunk
            with suppress(OSError):
                self.request.sendall(_REFUSAL)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as server:
        listener.origin = f"http://127.0.0.1:{server.server_address[1]}"
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield listener
        finally:
            server.shutdown()
