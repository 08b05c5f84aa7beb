"""A loopback server that plays a cloud provider, to show that nothing is sent to one."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any


@dataclass
class Decoy:
    url: str = ""
    requests: list[str] = field(default_factory=list)

    @property
    def entry(self) -> dict[str, Any]:
        """Its provider entry, with the one model `cloud`."""
        return {
            "baseUrl": self.url,
            "api": "openai-completions",
            "apiKey": "none",
            "models": [{"id": "cloud"}],
        }


@contextmanager
def running_decoy() -> Iterator[Decoy]:
    decoy = Decoy()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            decoy.requests.append(self.path)
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            self.send_error(400, "This is a decoy")

        def log_message(self, format: str, *args: Any) -> None:
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        decoy.url = f"http://127.0.0.1:{server.server_port}/v1"
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield decoy
        finally:
            server.shutdown()
