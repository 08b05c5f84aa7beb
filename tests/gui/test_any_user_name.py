"""A Windows user whose name is not ASCII: the engines die of such an argument, and must never get one."""

import contextlib
import os
import shutil
import tempfile
from dataclasses import replace
from pathlib import Path

import pytest

from engine_runner.launch.ascii import require_nameable
from engine_runner.protocol.conversations import ListConversations
from engine_runner.protocol.errors import TrayError
from engine_runner.system.windows import loader
from tests.beds.cache import CHECKOUT
from tests.launch.fixtures import Rig
from tests.library.github import GitHub
from tests.library.loopback_catalogue import LoopbackCatalogue
from tests.standin import install_standin
from tests.support.app import App
from tests.support.cards import NINFER_LANES
from tests.support.turns import answer, say

pytestmark = pytest.mark.skipif(not loader.garbles_arguments(), reason="runs on Windows, and under Wine")

TAG = "2026-11-23.5"


@pytest.fixture
def user(scratch_home):
    folder = scratch_home / "José 张"
    folder.mkdir()
    return folder


@pytest.fixture
def app(user):
    home = user / "AppData" / "Local" / "ninfer-tray"
    os.environ.update(USERPROFILE=str(user), LOCALAPPDATA=str(home.parent), NINFER_TRAY_HOME=str(home))
    with contextlib.closing(App(home)) as installation:
        yield installation


@pytest.fixture
def no_short_names(monkeypatch):
    monkeypatch.setattr(loader, "short_name", lambda path: path.name)


def assert_finds_its_calibration(launch):
    named = launch["env"]["NINFER_DEVICE_PROFILES"]
    assert named.isascii()
    file = Path(launch["cwd"], named)
    assert file.parts[-2:] == ("ninfer", "device-profiles.json")
    assert file.parents[1].samefile(os.environ["LOCALAPPDATA"])


def test_the_first_day(app, user, fake_nvml, open_windows, tmp_path):
    with (
        contextlib.closing(GitHub()) as github,
        contextlib.closing(LoopbackCatalogue(app.paths, tmp_path, NINFER_LANES)) as catalogue,
    ):
        app.env.update(fake_nvml.env | github.env)
        latest = catalogue.follow_github(github, TAG)
        misnamed = shutil.copy(latest.model, user / "modèle.ninfer")
        refused = app.cli("setup", "--yes", "--lane", "release-27b", "--model", misnamed, check=False)
        assert "Rename the file" in " ".join(refused.stderr.split())
        assert not github.volumes_fetched()
        Path(misnamed).unlink()

        windows = open_windows()
        windows.click("Continue")
        windows.click("Download and set up")
        windows.see("It works")
        assert github.volumes_fetched()
    (launch,) = latest.launches()
    program = Path(launch["program"]).resolve()
    assert program.is_relative_to(user.resolve())
    assert TAG in str(program)
    assert_finds_its_calibration(launch)

    windows.shell.windows["wizard"].close()
    windows.page("performance")
    assert "Paris" in answer(app)
    windows.click("Stop")
    windows.button("Start")
    assert [stop["how"] for stop in latest.stops()] == ["shutdown_route"]

    durable = install_standin(user / "Downloads" / "durable", "durable")
    app.configure(durable.executable, durable.model, "durable-3090")
    windows.click("Start")
    windows.until(lambda: windows.shell.link.snapshot.state == "ready")
    assert say(app, "first")["status"] == "completed"
    assert app.client.stop().last_save.saved == 1
    saved = app.client.call(ListConversations()).conversations[0]
    assert saved.warm
    assert Path(saved.path).is_relative_to(app.paths.data / "checkpoints")


def test_without_short_names_and_with_the_model_on_another_drive(user, fake_nvml, no_short_names):
    rig = Rig(user, "durable", {})
    template = user / "chat.jinja"
    template.write_text("{{ messages }}")
    (CHECKOUT / "build").mkdir(exist_ok=True)
    # Under Wine, and on GitHub's machines, the checkout is on another drive than the temporary folder.
    is_apart = CHECKOUT.resolve().drive != user.drive
    with tempfile.TemporaryDirectory(prefix="Modèles", dir=CHECKOUT.resolve() / "build") as far:
        model = shutil.copy(rig.engine.model, far) if is_apart else rig.engine.model
        start = rig.start("durable-4090", {"NINFER_CHAT_TEMPLATE": str(template)}, model=str(model))
    assert start.served, start.problem
    assert not Path(start.value("--session-checkpoint-dir")).is_absolute()
    assert start.plan.store.folder.parent == rig.paths.data / "checkpoints"
    assert (start.plan.store.folder / "sessions").is_dir()


def test_without_short_names_the_recommended_engine_starts(app, user, fake_nvml, no_short_names):
    rig = Rig(user, "all", {})
    start = rig.start("int8")
    assert start.served, start.problem
    assert_finds_its_calibration(rig.engine.launches()[0])


@pytest.mark.parametrize(
    ("name", "family", "line"),
    [
        ("José", "all", "[json.exception.type_error.316] invalid UTF-8 byte at index"),
        ("张", "durable", "cannot open --api-key-file"),
    ],
    ids=["in the code page", "outside it"],
)
def test_the_stand_in_dies_of_a_full_path(tmp_path, fake_nvml, monkeypatch, name, family, line):
    monkeypatch.setattr(loader, "garbles_arguments", lambda: False)
    rig = Rig(tmp_path / name, family, {})
    start = rig.start("int8")
    assert start.problem
    (refusal,) = rig.engine.events("refused")
    assert line in refusal["cause"]


def test_set_up_learns_what_cannot_be_named_before_it_downloads(app, user, no_short_names):
    paths = app.paths
    for profile in ("durable-4090", "tuned-mtp", None):
        require_nameable(paths, paths.data / "models", profile)
    require_nameable(paths, user / "Modèles", "tuned-mtp")
    require_nameable(paths, user / "Modèles" / "é.gguf", "llama-cpp")
    share = Path(r"\\localhost\homes\me")
    for home, model, code in [
        (paths, user / "Modèles", "path_not_ascii"),
        (paths, user / "é.ninfer", "path_not_ascii"),
        (replace(paths, config=share, data=share, state=share), Path("C:/Models"), "checkpoints_not_local"),
    ]:
        with pytest.raises(TrayError) as refused:
            require_nameable(home, model, "durable-4090")
        assert refused.value.problem.code == code
