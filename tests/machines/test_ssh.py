"""Another machine's runner through a real sshd."""

import json

import pytest

from engine_runner.protocol.history import ExportHistory, ReadHistory
from engine_runner.protocol.lifecycle import ChangeSettings
from engine_runner.protocol.machines import AddMachine, MachineSpec, RunOnMachine, UseMachine
from engine_runner.protocol.setup import ApplySetup, SetupChoice
from tests.agents.real_omp import QUICK
from tests.fake_nvml import FakeNvml
from tests.standin import install_standin
from tests.support.ports import reserved_port
from tests.support.turns import CHAT, answer, ask, cut_short, failure, question
from tests.support.waiting import alive, wait_until


def use_desk(app, sshd):
    app.client.call(AddMachine(MachineSpec(name="desk", ssh="desk", ssh_config=str(sshd.config))))
    app.client.call(UseMachine("desk"))


@pytest.mark.everything
def test_real_engine_and_oh_my_pi_from_the_first_tray(app, login, sshd, llama_server, starter_model, omp):
    app.env.update(omp.env, NINFER_OPTIONS='{"threads": 1}')
    login.install()
    login.app.configure(llama_server, starter_model, profile="starter")
    app.cli("machines", "add", "desk", "--ssh", "desk", "--ssh-config", sshd.config)
    assert "Using desk: Stopped" in app.cli("machines", "use", "desk").stdout

    assert f"127.0.0.1:{app.port}" in app.cli("start").stdout
    engine = app.client.status().engine_pid
    app.cli("omp", "connect")
    turn = omp.run("-p", *QUICK, "--system-prompt", "Be brief.", "The capital of France?", env=app.env)
    assert turn.stdout.strip()
    wait_until(lambda: "omp" in login.app.client.call(ReadHistory()).clients)

    endless = question(app, "Count upwards.", stream=True, max_tokens=1500, ignore_eos=True)
    with app.http() as http, http.stream("POST", CHAT, json=endless) as reply:
        lines = reply.iter_lines()
        app.wait_for(lambda snapshot: snapshot.decode_tok_s)
        sshd.cut()
        error = cut_short(lines)
    assert error["code"] == "connection_lost"
    assert "desk" in error["message"]
    assert answer(app)
    assert app.client.status().engine_pid == engine

    app.cli("stop")
    assert not alive(engine)


@pytest.mark.everything
def test_both_machines_work_at_once_and_quit_leaves_the_engine(app, login, sshd, standin, tmp_path):
    card = FakeNvml(tmp_path / "card")
    login.install(**card.env)
    own = install_standin(tmp_path / "own")
    app.configure(own.executable, own.model)
    own_engine = app.client.start().engine_pid
    use_desk(app, sshd)
    assert not alive(own_engine)
    assert app.client.status().state == "unconfigured"
    assert ask(app).json()["error"]["code"] == "not_set_up"

    # Set-up is that machine's, but for the port.
    app.port, seen = reserved_port(), []
    choice = SetupChoice(engine=str(standin.executable), model=str(standin.model), port=app.port)
    assert app.client.run(ApplySetup(choice), seen.append).selection.profile == "agent-august"
    assert seen[-1].state == "done"
    app.client.call(ChangeSettings({"step-down": False}))
    here, there = app.client.settings(), login.app.client.settings()
    assert (here.port, there.port) == (app.port, login.app.port)
    assert (here.step_down, there.step_down) == (False, False)

    app.env.update(NINFER_OPTIONS='{"draft-tokens": 2}', CUDA_DEVICE_ORDER="this computer's")
    started = app.client.start()
    (launch,) = standin.launches()
    assert launch["argv"][launch["argv"].index("--draft-tokens") + 1] == "2"
    assert "this computer's" not in launch["env"].values()
    assert started.endpoint == f"http://127.0.0.1:{app.port}/v1"
    assert started.runner_pid != login.app.client.status().runner_pid
    assert [gpu.uuid for gpu in started.gpus] == [card.uuid()]
    with app.client.subscribe(watching=True) as snapshots:
        card.change(used_bytes=7 * 2**30)
        assert any(snapshot.gpus[0].used_bytes == 7 * 2**30 for snapshot in snapshots)
    assert "listening" in app.cli("logs").stdout

    assert app.client.token() != login.app.client.token()
    assert "Paris" in answer(app)
    assert "Paris" in answer(login.app)
    assert app.client.token() not in json.dumps(standin.requests())
    wait_until(lambda: app.client.call(ReadHistory()).total >= 2)
    assert app.client.call(ExportHistory(str(tmp_path / "history.csv"))) >= 2

    # Out of reach, a turn fails rather than go to the engine that is set up here.
    sshd.stop()
    lost = app.wait_for(lambda snapshot: snapshot.machine.connection == "lost")
    assert (lost.state, lost.model_id, lost.gpus) == ("failed", started.model_id, ())
    refusal = ask(app)
    assert (refusal.status_code, refusal.json()["error"]["code"]) == (409, "machine_unreachable")
    assert len(own.launches()) == 1
    sshd.start()
    app.wait_for(lambda snapshot: snapshot.state == "ready")  # with nobody asking for it

    app.client.quit()
    assert login.app.client.status().engine_pid == started.engine_pid
    assert "Paris" in answer(login.app)
    assert app.client.status().machine.connection == "closed"
    assert failure(app.client.stop).code == "machine_closed"
    assert "Paris" in answer(app)  # `token` starts a runner, which takes up the same machine

    # A Quit over there stands until somebody here asks for the engine.
    assert app.client.call(RunOnMachine("desk", ("quit",))).code == 0
    app.wait_for(lambda snapshot: snapshot.error and snapshot.error.code == "runner_not_running")
    assert app.client.start().state == "ready"


def test_a_machine_that_leads_back_here_is_refused(app, login, sshd):
    login.install(NINFER_TRAY_HOME=app.paths.home)
    with pytest.raises(Exception, match="leads back to this NInfer Tray"):
        use_desk(app, sshd)
    assert app.client.status().machine.name == "local"
