"""The real Hugging Face and conda-forge."""

import contextlib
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
from engine_runner.protocol.library import AddModel, CheckEngine
from tests.support.waiting import wait_until

pytestmark = pytest.mark.network

MIB = 2**20


class CountingProxy(socketserver.ThreadingTCPServer):
    """Tunnels to the hub and its download hosts, and counts the bytes that come back."""

    daemon_threads = True

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Tunnel)
        self.received, self.limit = 0, 0
        self.changed = threading.Condition()
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def allow(self, count):
        with self.changed:
            self.limit = count
            self.changed.notify_all()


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
            while piece := hub.recv(MIB):
                with self.server.changed:
                    self.server.changed.wait_for(lambda: self.server.received < self.server.limit)
                    self.server.received += len(piece)
                self.wfile.write(piece)

    def pass_up(self, hub):
        with contextlib.suppress(OSError):
            while piece := self.connection.recv(65536):
                hub.sendall(piece)


@pytest.mark.skipif("https" in urllib.request.getproxies(), reason="needs a direct route to the hub")
def test_a_real_download_that_is_killed_three_times(app, record_property):
    weights = next(model for model in built_in().models if model.convert).convert[-1]
    with CountingProxy() as proxy:
        app.env["HTTPS_PROXY"] = f"http://127.0.0.1:{proxy.server_address[1]}"
        for kill, mebibytes in enumerate((70, 140, 210)):
            proxy.allow(mebibytes * MIB)
            job = app.client.begin(AddModel(weights.url))
            wait_until(lambda: proxy.received >= proxy.limit, timeout=120)
            if kill == 1:
                app.kill_runner()
                wait_until(lambda: not app.client.running())
                continue
            psutil.Process(app.client.status().runner_pid).children()[-1].kill()
            with pytest.raises(TrayError, match="ended early"):
                app.client.wait(job.id, object)
        proxy.allow(2**40)
        model = app.client.run(AddModel(weights.url))
        proxy.shutdown()
    assert sha256_of(Path(model.path)) == weights.sha256
    again = proxy.received - weights.bytes
    record_property("mib_fetched_again", again / MIB)
    assert 0 <= again <= 64 * MIB  # for all three together, so for each of them too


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
