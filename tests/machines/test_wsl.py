"""WSL, against the stand-in for wsl.exe: from Linux, and from real Windows Python under Wine."""

import hashlib
import json
import os
import subprocess
import sys

import httpx
import pytest

from engine_runner.catalogue.script_install import script_layout
from engine_runner.flows.machines import connect_omp_there
from engine_runner.machines.reach import distributions
from engine_runner.protocol.machines import (
    AddMachine,
    FindScriptInstall,
    MachineSpec,
    StopScriptServer,
    UseMachine,
)
from engine_runner.protocol.operation import Caller
from engine_runner.setup.script_install import find_script_install
from tests.fake_nvml import FakeNvml
from tests.machines.standins.wsl import FakeWsl
from tests.standin import install_standin
from tests.support.ports import reserved_port
from tests.support.turns import CHAT, answer, failure
from tests.support.waiting import alive, wait_until

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the stand-in's Linux side needs Linux")

DISTRIBUTION = '-It\'s "Ubuntu" 24'
FROM_WINDOWS = """
import json, sys
from engine_runner.client import Client
from engine_runner.flows.machines import wsl_machine
from engine_runner.protocol.machines import ListDistributions, UseMachine
from engine_runner.protocol.setup import SurveySetup
from engine_runner.storage.settings_file import SettingsFile
client = Client("C:/tray")
SettingsFile(client.paths).change({"port": sys.argv[2]})
seen = {"distributions": [(each.name, each.version) for each in client.call(ListDistributions())]}
seen["obstacle"] = next(lane.obstacle for lane in client.call(SurveySetup()).lanes if lane.id == "wsl-4090")
client.call(UseMachine(wsl_machine(client, sys.argv[1])))
print(json.dumps(seen | {"model": client.start().model_id, "token": client.token()}))
"""
WITHOUT_WSL = """
from engine_runner.machines.reach.distributions import list_distributions
from engine_runner.protocol.operation import Caller
assert list_distributions(Caller.current(), look_inside=True) == ()
"""


@pytest.fixture
def wsl(tmp_path, login):
    fake = FakeWsl(tmp_path / "wsl", login, {DISTRIBUTION: 2, "Legacy": 1, "docker-desktop": 2})
    yield fake
    fake.close()


def script_install(login):
    """The script's layout, with the stand-in for its build and a small file for its model."""
    standin = install_standin((login.home / script_layout().engine).parent)
    model = login.home / script_layout().model
    model.parent.mkdir(parents=True)
    standin.model.replace(model)
    standin.model = model
    pin = {"id": "qwen3.8-27b-v2", "format": "ninfer-2", "url": "http://127.0.0.1:9/unused"}
    pin |= {"sha256": hashlib.sha256(model.read_bytes()).hexdigest(), "bytes": model.stat().st_size}
    login.app.paths.lanes.write_text(json.dumps({"models": [pin]}))
    return standin


def test_set_up_adopts_the_scripts_install_in_place(app, wsl, login, tmp_path):
    app.env.update(wsl.install_for_linux())
    standin = script_install(login)
    login.install(**FakeNvml(tmp_path / "card").env)
    for name, code in (("legacy", "wsl_version_1"), ("docker-desktop", "wsl_distribution_missing")):
        assert failure(app.client.call, AddMachine(MachineSpec(name="x", wsl=name))).code == code

    # The stand-in itself would show as Python in the process list, where a real build shows its own path.
    with subprocess.Popen([standin.executable, "600"], executable="sleep") as server:
        try:
            pid_file = login.home / script_layout().pid_file
            pid_file.parent.mkdir(parents=True)
            pid_file.write_text(f"{server.pid}\n")
            done = app.cli("setup", "--yes", "--lane", "wsl-4090")
            assert "ninfer-tray stop" in done.stdout
            assert f"process {server.pid}" in done.stderr
            assert server.poll() is None
            app.client.call(StopScriptServer())
            assert server.wait(30) is not None
        finally:
            server.kill()
    assert app.client.call(FindScriptInstall()).server_pid is None
    settings = app.client.settings()
    assert (settings.engine, settings.model) == (str(standin.executable), str(standin.model))
    assert {(c["distribution"], c["folder"]) for c in wsl.commands} == {(DISTRIBUTION, "~")}

    started = app.client.start()
    assert "Paris" in answer(app)
    assert wsl.sessions() == 1
    connect_omp_there(app.client, started.machine.name)
    assert f":{login.app.port}/v1" in (login.home / ".omp/agent/models.yml").read_text()

    app.client.call(UseMachine("local"))
    assert not alive(started.engine_pid)
    wait_until(lambda: wsl.sessions() == 0)


def test_nothing_waits_for_the_placeholder_to_give_up(app, wsl, monkeypatch):
    app.env.update(wsl.install_for_linux())
    app.client.call(AddMachine(MachineSpec(name="earlier", wsl=DISTRIBUTION)))
    for fault in ("absent", "outdated", "corrupted"):
        wsl.become_placeholder(fault)
        assert failure(app.client.call, UseMachine("earlier")).code == "wsl_unavailable"
        assert "wsl --install" in failure(app.client.call, AddMachine(MachineSpec(name="x", wsl="x"))).hint
        with monkeypatch.context() as patch:
            patch.setattr(distributions, "_LISTING_SECONDS", 600)
            assert distributions.list_distributions(Caller.current()) == ()
    offered = len(wsl.offers())
    app.cli("setup", "--yes", "--lane", "wsl-4090", check=False)
    assert len(wsl.offers()) > offered

    wsl.become_placeholder("silent")
    monkeypatch.setattr(distributions, "_LISTING_SECONDS", 0.5)
    assert distributions.list_distributions(Caller.current()) == ()
    wait_until(lambda: not any(map(alive, wsl.offers())))
    assert not wsl.waited_out()


def test_a_reused_process_id_is_not_taken_for_the_scripts_server(scratch_home):
    install_standin((scratch_home / script_layout().engine).parent)
    pid_file = scratch_home / script_layout().pid_file
    pid_file.parent.mkdir(parents=True)
    for content in (str(os.getpid()), "", "-1", "9" * 30):
        pid_file.write_text(content)
        assert find_script_install().server_pid is None


@pytest.mark.desktop(keyring=False, tray=False)
@pytest.mark.timeout(600)
def test_from_windows(wsl, login, standin, wine):
    # Below the ports that connections get, since the next one must be free too.
    variables, port = wsl.install_for_windows(wine), reserved_port()
    wsl.become_placeholder("absent")
    wine.python("-c", WITHOUT_WSL, env=variables)
    assert not wsl.offers()
    wsl.register(wine)  # as WSL leaves them when it is removed
    wine.python("-c", WITHOUT_WSL, env=variables)
    assert (len(wsl.offers()), wsl.waited_out()) == (1, False)

    wsl.become_placeholder(None)
    login.install()
    login.app.configure(standin.executable, standin.model, port=port)
    result = wine.python("-c", FROM_WINDOWS, DISTRIBUTION, str(port), env=variables, timeout=500)
    seen = json.loads(result.stdout)
    assert seen["distributions"] == [[DISTRIBUTION, 2], ["Legacy", 1]]
    assert "ninfer-tray machines add NAME --wsl" in seen["obstacle"]
    assert login.app.client.settings().port == port + 1

    body = {"model": seen["model"], "messages": [{"role": "user", "content": "The capital of France?"}]}
    headers = {"Authorization": f"Bearer {seen['token']}"}
    reply = httpx.post(
        f"http://127.0.0.1:{port}{CHAT}", json=body, headers=headers, trust_env=False, timeout=120
    )
    assert "Paris" in reply.text
    assert wsl.sessions() == 1

    wine.python("-m", "engine_runner", "--home", "C:/tray", "quit", env=variables)
    assert not alive(standin.launches()[0]["pid"])
    wait_until(lambda: wsl.sessions() == 0)
