"""Every port outlives a client that gives up before it is accepted, and any other failed accept."""

import asyncio
import errno
import gc
import socket
import struct
import sys
import warnings

import psutil
import pytest

from engine_runner.client.transport import read_contact
from engine_runner.system import accepting, ports
from engine_runner.system.accepting import Acceptor


def connect_and_reset(port):
    with socket.create_connection(("127.0.0.1", port)) as client:
        linger = struct.pack("HH" if sys.platform == "win32" else "ii", 1, 0)
        client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, linger)


def test_the_gateway_and_the_control_port_outlive_clients_that_reset_unaccepted(serving):
    contact = read_contact(serving.paths)
    runner = psutil.Process(contact.pid)
    runner.suspend()  # as a busy computer does
    try:
        for port in (serving.port, contact.port) * 5:
            connect_and_reset(port)
    finally:
        runner.resume()
    for _ in range(2):
        with serving.http() as http:
            assert http.get("/v1/models").status_code == 200
        assert serving.status()["runner_pid"] == contact.pid
    log = (serving.paths.logs / "runner.log").read_text()
    assert "Traceback" not in log, log


async def test_a_lack_of_handles_is_reported_once_and_outlived(monkeypatch, caplog):
    taken = asyncio.Queue()
    failures = [OSError(errno.EMFILE, "Too many open files")] * 2 + [ConnectionAbortedError()]
    accept = accepting._accept

    async def fail_then_accept(listener):
        if failures:
            raise failures.pop()
        return await accept(listener)

    monkeypatch.setattr(accepting, "_accept", fail_then_accept)
    acceptor = Acceptor(ports.listen(0), taken.put)
    with socket.create_connection(("127.0.0.1", acceptor.port)) as client, await taken.get() as served:
        assert served.getpeername() == client.getsockname()
    await acceptor.close()
    assert caplog.messages == [f"Port {acceptor.port} cannot accept for now"]
    ports.listen(acceptor.port).close()


@pytest.mark.skipif(sys.platform == "win32", reason="there the system accepts, and asyncio cleans up")
async def test_a_connection_that_comes_as_the_port_closes_is_not_left_open(caplog):
    async def take(connection):
        connection.close()

    with warnings.catch_warnings(record=True) as unclosed:
        warnings.simplefilter("always", ResourceWarning)
        for loop_rounds in range(5):
            acceptor = Acceptor(ports.listen(0), take)
            await asyncio.sleep(0)
            with socket.create_connection(("127.0.0.1", acceptor.port)):
                for _ in range(loop_rounds):
                    await asyncio.sleep(0)
                await acceptor.close()
        gc.collect()
    assert ([str(warning.message) for warning in unclosed], caplog.messages) == ([], [])
