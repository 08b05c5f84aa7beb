"""The decisions and the multiplexer, with no other process."""

import contextlib
import os
import random
import socket
import threading

import pytest

from engine_runner.machines.base import retry_delay
from engine_runner.machines.probe import Counters, names_on
from engine_runner.machines.reach.distributions import read_listing
from engine_runner.machines.specs import checked_key, checked_spec, travels_in_clear
from engine_runner.monitor.tracker import Tracker
from engine_runner.protocol.errors import Problem
from engine_runner.protocol.machines import MachineSpec
from engine_runner.storage.machines import ServerKey
from engine_runner.system import ports
from engine_runner.system.multiplex import Multiplexer
from engine_runner.system.paths import Paths
from tests.support.turns import failure


@pytest.mark.parametrize(
    ("typed", "root"),
    [
        (" HTTP://Box:8080/V1/ ", "http://box:8080"),
        ("box:8080", "http://box:8080"),
        ("https://example.org/llm/v1/chat/completions", "https://example.org/llm"),
        ("http://[::1]:8080/v1", "http://[::1]:8080"),
    ],
)
def test_addresses_as_people_copy_them(typed, root):
    assert checked_spec(MachineSpec(name="box", url=typed)).url == root


@pytest.mark.parametrize(
    "fields",
    [
        {},
        {"name": "Local", "ssh": "x"},
        {"name": "../x", "ssh": "x"},
        {"ssh": "a\nb"},
        {"ssh": "x", "wsl": "y"},
        {"ssh": "x", "model": "m"},
        {"ssh": "x", "program": "C:\\a&b\\ninfer-tray.exe"},
        {"url": "ftp://x"},
        {"url": "http://x:99999"},
        {"url": "http://user:secret@x"},
        {"url": "https://x", "ssh": "y"},
        {"url": "http://x", "context_tokens": 0},
    ],
)
def test_bad_descriptions_are_refused(fields):
    problem = failure(checked_spec, MachineSpec(**{"name": "box", **fields}))
    assert problem.code == "invalid_machine"
    assert "secret" not in problem.title


def test_keys_and_where_they_may_travel():
    spec = MachineSpec(name="box", url="http://x")
    assert {failure(checked_key, key, spec).code for key in ("", "\n", "a\nb", "é", "k" * 5000)} == {
        "invalid_key"
    }
    urls = (
        "http://127.0.0.2",
        "http://localhost:1",
        "http://[::1]",
        "https://x",
        "http://127.0.0.1.example.org",
    )
    assert [url for url in urls if travels_in_clear(url)] == ["http://127.0.0.1.example.org"]


def test_a_key_goes_in_the_keyring_and_only_to_its_own_server(tmp_path, monkeypatch):
    kept = {}
    monkeypatch.setattr("keyring.set_password", lambda service, name, key: kept.update({name: key}))
    monkeypatch.setattr("keyring.get_password", lambda service, name: kept.get(name))
    monkeypatch.setattr("keyring.delete_password", lambda service, name: kept.pop(name))
    paths = Paths.under(tmp_path)
    key, other = (ServerKey(paths, MachineSpec(name="box", url=url)) for url in ("http://a", "http://b"))
    assert (key.write("secret", "keyring"), key.require("keyring")) == ("keyring", "secret")
    assert not any(tmp_path.iterdir())
    assert failure(other.require, "keyring").code == "server_key_missing"
    key.delete("keyring")
    assert kept == {}


def test_back_off_doubles_resets_and_never_repeats_a_refused_login():
    lost, delays = Problem("machine_unreachable", "", ""), [None]
    for _ in range(7):
        delays.append(retry_delay(lost, delays[-1], 0, 30))
    assert delays[1:] == [1, 2, 4, 8, 16, 30, 30]
    assert retry_delay(lost, 30, 600, 30) == 1
    assert retry_delay(Problem("login_refused", "", ""), None, 0, 30) is None


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16", "utf-8-sig"])
def test_distributions_in_any_language(encoding):
    listing = (
        "  NOM               ÉTAT                    VERSION\r\n"
        "  docker-desktop    Arrêté                  2\r\n"
        "* Ubuntu-24.04      En cours d'exécution    2\r\n"
        "  Old one           Arrêté                  1\r\n"
    )
    found = [(each.name, each.version, each.default) for each in read_listing(listing.encode(encoding))]
    assert found == [("Ubuntu-24.04", 2, True), ("Old one", 1, False)]


def test_a_rate_from_vllms_counters():
    def page(tokens):
        lines = [
            f'vllm:generation_tokens_total{{engine="{n}",model_name="a}} b"}} {tokens:e}' for n in (0, 1)
        ]
        return "\n".join(
            ["# HELP vllm:generation_tokens_total 5", *lines, "vllm:num_requests_running 2.0"]
        ).encode()

    counters, tracker = Counters(names_on(page(0))), Tracker(4)
    for step in range(6):
        tracker.feed(*counters.read(page(1000 + 20 * step), step / 2))
    assert tracker.read(2.5).decode_tok_s == 80
    assert names_on(b"<html>") is None


@contextlib.contextmanager
def link(silence_seconds=20.0, answering=True):
    """Gives the near end, and a function that makes a connection through it as (near, far) sockets."""
    (near_in, far_out), (far_in, near_out) = (
        (os.fdopen(reading, "rb"), os.fdopen(writing, "wb")) for reading, writing in (os.pipe(), os.pipe())
    )
    with ports.listen(0) as server:
        server.settimeout(30)
        near = Multiplexer(near_in, near_out, silence_seconds=silence_seconds)
        far = Multiplexer(far_in, far_out, lambda: socket.create_connection(server.getsockname()))
        for end in (near, far)[: 1 + answering]:
            threading.Thread(target=end.run, daemon=True).start()

        def connect():
            outer = socket.create_connection(server.getsockname(), 30)
            near.carry(server.accept()[0])
            return outer, server.accept()[0] if answering else None

        try:
            yield near, connect
        finally:
            for each in (near, far, near_out, far_out, near_in, far_in):
                each.close()


def test_a_slow_reader_holds_up_no_other_connection_and_loses_nothing():
    content = random.Random(1).randbytes(24 * 2**20)
    with link() as (near, connect):
        (slow, source), (quick, echo) = connect(), connect()
        with slow, source, quick, echo:
            sender = threading.Thread(target=lambda: (source.sendall(content), source.close()))
            sender.start()
            for _ in range(50):
                quick.sendall(b"?")
                echo.sendall(echo.recv(1))
                assert quick.recv(1) == b"?"
            with slow.makefile("rb") as received:
                assert received.read() == content
            sender.join()
            near.close()
            assert quick.recv(1) == b""


def test_a_silent_link_cuts_its_connections():
    with link(silence_seconds=0.3, answering=False) as (_, connect), connect()[0] as waiting:
        assert waiting.recv(1) == b""
