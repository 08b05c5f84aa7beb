"""A server that somebody else started, with a key of its own."""

import contextlib
import subprocess

import httpx

from tests.support.ports import reserved_port
from tests.support.waiting import wait_until

KEY = "their-own-key-5b1f"


@contextlib.contextmanager
def their_server(*command, port=None):
    port = port or reserved_port()
    arguments = [*command, "--host", "127.0.0.1", "--port", str(port), "--api-key", KEY]
    with subprocess.Popen(arguments, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        server.port, server.url = port, f"http://127.0.0.1:{port}"

        def healthy():
            assert server.poll() is None
            with contextlib.suppress(httpx.TransportError):
                return httpx.get(f"{server.url}/health", trust_env=False, verify=False).status_code == 200

        try:
            wait_until(healthy, 120)
            yield server
        finally:
            server.kill()
