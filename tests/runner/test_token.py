import contextlib
import socket
import sys
import threading

import keyring
import keyring.backend
import keyring.backends.null
import pytest
from keyring.errors import KeyringLocked

from engine_runner.client import TrayError
from engine_runner.client import token as token_module
from engine_runner.client.token import ClientToken
from engine_runner.storage.secrets import token_hash, token_record
from engine_runner.system.paths import Paths


class MemoryKeyring(keyring.backend.KeyringBackend):
    priority = 0

    def __init__(self):
        self.entries = {}
        self.before_each_call = lambda: None

    def get_password(self, service, username):
        self.before_each_call()
        return self.entries.get(service)

    def set_password(self, service, username, password):
        self.before_each_call()
        self.entries[service] = password


@pytest.fixture
def vault(monkeypatch):
    backend = MemoryKeyring()
    monkeypatch.setattr(keyring.core, "_keyring_backend", backend)
    return backend


@pytest.fixture
def keeper():
    return ClientToken(Paths.current())


def test_the_token_is_in_the_keyring_and_in_no_file(vault, keeper):
    token = keeper.get()
    assert list(vault.entries.values()) == [token] == [keeper.get()]
    assert not any(token in f.read_text() for f in Paths.current().home.rglob("*") if f.is_file())


def test_each_home_has_its_own_entry(vault, keeper, tmp_path):
    assert keeper.get() != ClientToken(Paths.under(tmp_path)).get()
    assert len(vault.entries) == 2


@pytest.mark.parametrize("trouble", ["locked", "hanging"])
def test_a_locked_or_hanging_keyring_never_costs_the_token(vault, keeper, monkeypatch, trouble):
    token, released = keeper.get(), threading.Event()

    def refuse():
        if trouble == "hanging":
            released.wait(60)
        raise KeyringLocked("locked")

    vault.before_each_call = refuse
    with monkeypatch.context() as patch:
        patch.setattr(token_module, "_READ_SECONDS", 0.2)
        with pytest.raises(TrayError, match="Unlock"):
            keeper.get()
    released.set()
    vault.before_each_call = lambda: None
    assert keeper.get() == token


def test_a_session_without_the_keyring_does_not_replace_the_token(vault, keeper, monkeypatch):
    token = keeper.get()
    monkeypatch.setattr(keyring.core, "_keyring_backend", keyring.backends.fail.Keyring())
    with pytest.raises(TrayError, match="cannot reach"):
        keeper.get()
    assert token_record(Paths.current()).read().sha256 == token_hash(token)


def test_a_keyring_that_keeps_nothing_counts_as_none(keeper, monkeypatch):
    monkeypatch.setattr(keyring.core, "_keyring_backend", keyring.backends.null.Keyring())
    assert keeper.get() == keeper.get()
    assert "file" in keeper.location()


def test_a_rotation_cut_short_is_fixed(vault, keeper):
    keeper.get()
    (service,) = vault.entries
    vault.entries[service] = "nt-written-just-before-a-crash"
    assert token_hash(keeper.get()) == token_record(Paths.current()).read().sha256
    assert keeper.get() == "nt-written-just-before-a-crash"


def test_the_command_prints_the_token_alone_from_any_folder(app, tmp_path):
    for shadow in ("gui", "resources", "engine_runner"):
        (tmp_path / shadow).mkdir()
        (tmp_path / shadow / "__init__.py").write_text("raise SystemExit('a project of the user')")
    result = app.cli("token", cwd=tmp_path)
    assert (result.stdout, result.stderr) == ((app.paths.state / "token").read_text() + "\n", "")
    assert app.client.running()
    if sys.platform != "win32":
        for secret in (app.paths.state / "token", app.paths.run / "runner.json", app.paths.state):
            assert secret.stat().st_mode & 0o077 == 0


def test_rotation_refuses_the_old_token_and_leaves_the_engine_alone(serving, standin):
    with serving.http() as old:
        serving.cli("token", "--rotate")
        assert old.get("/v1/models").status_code == 401
    with serving.http() as new:
        assert new.get("/v1/models").status_code == 200
    assert len(standin.launches()) == 1


def test_a_stranger_on_the_gateways_port_gets_no_token(app):
    with contextlib.closing(socket.create_server(("127.0.0.1", app.port))):
        result = app.cli("token", check=False)
        assert (result.returncode, result.stdout) == (1, "")
        assert f"Port {app.port} is in use" in result.stderr
    assert app.cli("token").stdout.startswith("nt-")
