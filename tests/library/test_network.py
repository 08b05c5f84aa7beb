"""The real Hugging Face and conda-forge."""

import contextlib
import math
import socket
import socketserver
import threading
import urllib.request
from pathlib import Path

import psutil
import pytest

from engine_runner.catalogue.lanes import built_in
from engine_runner.download.disk import sha256_of
from engine_runner.flows.asking import first_reply
from engine_runner.protocol.errors import TrayError
from engine_runner.protocol.library import AddModel, CheckEngine, ListDownloads
from tests.support.waiting import alive, wait_until

pytestmark = [pytest.mark.network, pytest.mark.fresh_interpreter]

MIB = 2**20


class CountingProxy(socketserver.ThreadingTCPServer):
    """Tunnels to the hub and its download hosts, counts the bytes that come back, and stops at a limit."""

    daemon_threads = True

    def __init__(self, limit=math.inf):
        super().__init__(("127.0.0.1", 0), _Tunnel)
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        self.received, self.limit = 0, limit
        self._counting, self._closed = threading.Lock(), threading.Event()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def admit(self, count):
        """Past the limit a tunnel is silent until the proxy closes, as a hang-up would be retried."""
        with self._counting:
            if self.received < self.limit:
                self.received += count
                return True
        self._closed.wait()
        return False

    def server_close(self):
        self.shutdown()
        self._closed.set()
        super().server_close()


class _Tunnel(socketserver.StreamRequestHandler):
    def handle(self):
        host = self.rfile.readline().split()[1].decode().removesuffix(":443")
        while self.rfile.readline().strip():
            pass
        if not f".{host}".endswith((".huggingface.co", ".hf.co")):
            return
        with socket.create_connection((host, 443)) as hub, contextlib.suppress(OSError):
            self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            threading.Thread(target=self.pass_up, args=[hub], daemon=True).start()
            while (piece := hub.recv(MIB)) and self.server.admit(len(piece)):
                self.wfile.write(piece)

    def pass_up(self, hub):
        with contextlib.suppress(OSError):
            while piece := self.connection.recv(65536):
                hub.sendall(piece)


@pytest.mark.skipif("https" in urllib.request.getproxies(), reason="needs a direct route to the hub")
def test_a_real_download_that_is_killed_three_times(app, record_property):
    weights = next(model for model in built_in().models if model.convert).convert[-1]
    kept, lost = 0, []
    for victim in ("worker", "runner", "worker"):
        with CountingProxy(limit=70 * MIB) as proxy:
            app.env["HTTPS_PROXY"] = proxy.url
            job = app.client.begin(AddModel(weights.url))
            wait_until(lambda: proxy.received >= proxy.limit, timeout=120)
            worker = psutil.Process(app.client.status().runner_pid).children()[-1]
            if victim == "runner":
                app.kill_runner()
                wait_until(lambda worker=worker: not alive(worker.pid) and not app.client.running())
            else:
                worker.kill()
                with pytest.raises(TrayError, match="ended early"):
                    app.client.wait(job.id, object)
        (entry,) = app.client.call(ListDownloads())
        lost.append((kept + proxy.received - entry.bytes) / MIB)
        kept = entry.bytes
    record_property("mib_lost_to_each_kill", lost)
    # Most of it waits in the system's socket buffers, so it grows when the disk or the processor is busy.
    assert all(0 <= mebibytes <= 64 for mebibytes in lost), lost

    with CountingProxy() as proxy:
        app.env["HTTPS_PROXY"] = proxy.url
        model = app.client.run(AddModel(weights.url))
    assert sha256_of(Path(model.path)) == weights.sha256
    rest = weights.bytes - kept
    assert rest <= proxy.received <= rest * 1.05  # what is over is TLS and headers


def test_with_no_terminal_set_up_takes_the_starter_and_it_answers(app, fake_nvml):
    app.env.update(fake_nvml.env)
    result = app.cli("setup")
    assert "too small for real coding" in result.stderr
    status = app.client.status()
    assert (status.state, status.lane, status.profile) == ("stopped", "starter", "starter")
    update = app.client.run(CheckEngine())
    assert (update.source, update.available, update.latest) == ("conda-forge", False, update.current)
    app.client.start()
    assert "Paris" in first_reply(app.client, "What is the capital of France?", max_tokens=12).text
