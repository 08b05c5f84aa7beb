"""Set-up and upgrades through a real runner."""

import json
import sys
from pathlib import Path

import pytest

from engine_runner.flows.setup import next_lane, recommend
from engine_runner.protocol.errors import TrayError
from engine_runner.protocol.library import (
    ListDownloads,
    ListEngines,
    PauseDownloads,
    RemoveEngine,
    RollBackEngine,
    UpgradeEngine,
)
from engine_runner.protocol.setup import ApplySetup, SetupChoice
from engine_runner.storage.settings_file import SettingsFile
from engine_runner.system.ports import listen
from tests.standin import install_standin, write_model
from tests.support.ports import reserved_port
from tests.support.terminal import converse
from tests.support.waiting import wait_until

RELEASE = SetupChoice(lane="release-27b")


def settings(app):
    return SettingsFile(app.paths).read()


def answered(app):
    question = {"model": "qwen3.8-27b", "messages": [{"role": "user", "content": "Say pong"}]}
    with app.http() as http:
        return http.post("/v1/chat/completions", json=question).is_success


def crash(app):
    app.kill_runner()
    wait_until(lambda: not app.client.running())


def failure(call):
    with pytest.raises(TrayError) as caught:
        call()
    return caught.value.problem


def test_own_files_by_relative_path(app, standin, scratch_home):
    port = reserved_port()
    own = ("--engine", standin.executable.name, "--model", standin.model.name)
    assert app.cli("setup", "--yes", *own[:2], check=False, cwd=standin.folder).returncode == 2
    unasked = app.cli("setup", *own, check=False, cwd=standin.folder)  # it is a build of August
    assert (unasked.returncode, settings(app).configured) == (1, False)
    assert "3.10 becomes 3.1" in unasked.stderr
    said = app.cli("setup", "--yes", *own, "--profile", "kit-3090", "--port", port, cwd=standin.folder).stdout
    chosen = settings(app)
    assert (chosen.lane, chosen.profile, chosen.port) == (None, "kit-3090", port)
    assert (chosen.engine, chosen.model) == (str(standin.executable), str(standin.model))
    assert str(app.paths.state / "token") in said
    assert app.client.token() not in said
    assert app.client.status().state == "stopped"
    assert not standin.launches()
    assert not (scratch_home / ".omp").exists()

    newer = write_model(standin.folder / "newer.ninfer", 3)
    with listen(0) as stranger:
        for choice, code in (
            (SetupChoice(model=str(newer)), "model_mismatch"),
            (SetupChoice(model="nowhere.ninfer"), "model_missing"),
            (SetupChoice(lane="durable"), "unknown_lane"),
            (SetupChoice(port=stranger.getsockname()[1]), "port_in_use"),
        ):
            assert failure(lambda choice=choice: app.client.run(ApplySetup(choice))).code == code
    app.client.run(ApplySetup(SetupChoice()))
    assert settings(app) == chosen


def test_a_lane_survives_a_wrong_hash_a_pause_and_a_crash_and_is_repaired(app, catalogue):
    advice = recommend(app.client)
    assert advice.lane.id == "release-27b"
    assert "1 MiB" in advice.question
    assert next_lane(advice.survey, {"release-27b"}).id != "release-27b"

    catalogue.spoil_hashes()
    assert failure(lambda: app.client.run(ApplySetup(RELEASE))).code == "download_mismatch"
    assert app.client.call(ListDownloads()) == ()
    catalogue.fix()
    catalogue.hold_midway()

    def begin():
        app.client.begin(ApplySetup(RELEASE))
        wait_until(lambda: any(d.state == "running" for d in app.client.call(ListDownloads())))

    begin()
    app.client.call(PauseDownloads())
    crash(app)
    assert [download.state for download in app.client.call(ListDownloads())] == ["paused"]
    assert "Setting up release-27b" in app.client.status().notices[0].title
    begin()
    wait_until(lambda: '"paused": false' in (app.paths.state / "downloads.json").read_text())
    crash(app)
    assert not settings(app).configured
    catalogue.fix()
    app.client.call(ListEngines())
    app.wait_for(lambda snapshot: snapshot.state == "stopped")
    chosen = settings(app)
    assert (chosen.lane, chosen.profile) == ("release-27b", "agent-dflash2")

    # A virus scanner takes the engine, from a folder where the user has also put a model.
    Path(chosen.engine).unlink()
    own = write_model(Path(chosen.engine).with_name("mine.ninfer"))
    catalogue.server.reset()
    app.client.run(ApplySetup(SetupChoice()))
    assert {request["target"] for request in catalogue.server.requests} == {"/release-27b-standin-1.tar.gz"}
    assert own.exists()
    assert Path(chosen.engine).exists()


def test_upgrades_count_only_once_they_have_answered(app, catalogue):
    first = catalogue.standins["release-27b"]
    old = app.client.run(ApplySetup(RELEASE)).selection
    app.client.start()
    assert not app.client.run(UpgradeEngine()).changed

    second = catalogue.publish("release-27b", 2)
    for fault in ({"fail": "abort"}, {"fail": None, "engine_fault": True}):
        second.configure(**fault)
        assert failure(lambda: app.client.run(UpgradeEngine())).code == "upgrade_failed"
        before = len(first.requests("/v1/chat/completions"))
        assert answered(app)
        assert len(first.requests("/v1/chat/completions")) == before + 1
        assert settings(app).engine == old.engine

    second.configure(engine_fault=False)
    assert "Upgraded" in app.cli("engines", "upgrade").stdout
    assert second.requests("/v1/chat/completions")[-1]["status"] == 200
    listed = json.loads(app.cli("engines", "list", "--json").stdout)
    assert [(engine["previous"], engine["in_use"]) for engine in listed] == [(True, False), (False, True)]
    assert failure(lambda: app.client.call(RemoveEngine(listed[1]["id"]))).code == "engine_in_use"

    assert app.client.run(RollBackEngine()).selection == old
    assert app.client.status().engine_pid in {
        pid for run in first.launches() for pid in run.values() if isinstance(pid, int)
    }
    own = write_model(Path(listed[1]["path"]).with_name("mine.ninfer"))
    assert app.client.call(RemoveEngine(listed[1]["id"])).kept == (str(own),)
    assert not Path(listed[1]["path"]).exists()
    assert failure(lambda: app.client.run(RollBackEngine())).code == "nothing_to_roll_back"


def test_a_crash_during_an_upgrade_ends_in_the_old_engine(app, standin, tmp_path):
    app.configure(standin.executable, standin.model)
    slow = install_standin(tmp_path / "slow", hang="load")
    app.client.begin(UpgradeEngine(str(slow.executable)))
    wait_until(slow.launches)
    crash(app)
    assert [engine.path for engine in app.client.call(ListEngines())] == [str(standin.executable)]

    slow.configure(hang=None)
    app.client.stop()
    assert app.client.run(UpgradeEngine(str(slow.executable))).changed
    assert app.client.status().state == "stopped"


@pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
def test_the_terminal_wizard_offers_the_next_lane_after_a_failed_start(app, catalogue):
    catalogue.standins["release-27b"].configure(fail="wrong_gpu")
    catalogue.publish("durable-4090", min_ram_gib=0)
    code, screen = converse(
        app.command("setup"),
        ("Which set-up", "nonsense"),
        ("Which set-up", "Release-27B"),
        ("Go ahead?", ""),
        ("Start the engine", ""),
        ("Try Remembers across restarts", ""),
        ("Start the engine", ""),
        ("Connect Oh My Pi?", "n"),
    )
    assert code == 0
    for fact in ("Graphics card: NVIDIA GeForce RTX 4090", "172,032 tokens", "Apache-2.0", "Paris"):
        assert fact in screen
    assert settings(app).lane == "durable-4090"
    fetched = [request for request in catalogue.server.requests if request["range"] != "bytes=0-0"]
    assert sum(request["target"].endswith(".ninfer") for request in fetched) == 1
    argv = catalogue.standins["durable-4090"].launches()[-1]["argv"]
    assert argv[argv.index("--deployment-profile") + 1] == "qwen38-4090-native-v0.8.0-beta.5"
