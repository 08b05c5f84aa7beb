"""Keyrings that are missing or hang, as under WSL. See docs/development/field-failures.md."""

import threading

import httpx
import keyring

from tests.runner.test_token import MemoryKeyring
from tests.support.waiting import alive


def test_with_no_keyring_set_up_says_where_the_token_is_and_still_demands_it(app, standin):
    done = app.cli("setup", "--yes", "--engine", standin.executable, "--model", standin.model)
    assert "file that only you can read" in " ".join((done.stdout + done.stderr).split())
    url = f"{app.client.start().endpoint}/models"
    assert httpx.get(url, trust_env=False).status_code == 401
    assert httpx.get(url, headers={"x-api-key": app.client.token()}, trust_env=False).status_code == 200


def test_while_the_keyring_hangs_the_tray_starts_and_quits_and_the_token_stays(app, windows, monkeypatch):
    backend, asked, released = MemoryKeyring(), threading.Event(), threading.Event()
    monkeypatch.setattr(keyring.core, "_keyring_backend", backend)
    token, runner = app.client.token(), windows.shell.link.snapshot.runner_pid
    backend.before_each_call = lambda: (asked.set(), released.wait())
    try:
        windows.page("clients")
        windows.click("Copy token")
        windows.until(asked.is_set)
        windows.pick("Start")
        windows.until(lambda: "Ready" in windows.icon.toolTip())
        windows.pick("Quit")
        windows.until(lambda: windows.quits)
    finally:
        released.set()
        # A real tray's thread ends with its process. This one goes on and starts a runner, for `app` to end.
        for thread in threading.enumerate():
            if thread.name == "token":
                thread.join()
    assert not alive(runner)
    assert list(backend.entries.values()) == [token]
