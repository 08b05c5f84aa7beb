import os
import shutil
import subprocess
import tarfile
from pathlib import Path

import psutil
import pytest

from tests.packages.installed import USERS_OMP_MODELS, Installed, ThisComputer, package, succeeded
from tests.support.waiting import alive, wait_until

pytestmark = pytest.mark.timeout(1200)


@pytest.fixture
def computer(tmp_path, desktop):
    """A user with an awkward home, whose app keeps its files in the usual places."""
    home = tmp_path / "Zoë O'Brien $HOME"
    home.mkdir()
    del os.environ["NINFER_TRAY_HOME"]
    os.environ.update(desktop.env, HOME=str(home), LD_LIBRARY_PATH="/the/users/own")
    yield ThisComputer(home)
    for process in psutil.process_iter(["exe"]):
        if (process.info["exe"] or "").startswith(str(home)):
            process.kill()


@pytest.fixture
def bundle(tmp_path):
    with tarfile.open(package("*.tar.gz")) as archive:
        top = archive.next().name
    subprocess.run(["tar", "xf", package("*.tar.gz")], cwd=tmp_path, check=True)
    return tmp_path / top


def test_install_use_upgrade_and_uninstall(computer, bundle, desktop):
    local = computer.folder / ".local"
    folder, entry = local / "lib/ninfer-tray", local / "share/applications/ninfer-tray.desktop"
    succeeded(computer.run(bundle / "install.sh"))
    app = Installed(computer, local / "bin/ninfer-tray")
    app.check_commands()
    app.set_up()
    token, downloaded = app.token(), Path(app.download_model())
    app.connect_omp()
    app.cli("autostart", "enable")
    app.cli("quit")

    subprocess.run(["gio", "launch", entry], check=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    app.start_from_the_tray(desktop)
    assert app.answers(token)
    app.check_frozen(keyring="keyring.backends.SecretService")
    status = app.status()
    assert psutil.Process(status["engine_pid"]).environ()["LD_LIBRARY_PATH"] == "/the/users/own"
    assert not [
        each.path for each in psutil.Process(status["runner_pid"]).memory_maps() if "Qt6" in each.path
    ]
    desktop.open_tray_menu()
    desktop.press("p")
    desktop.wait_for_window("NInfer Tray")

    moved = Installed(
        computer, app.program, "second", {"NINFER_TRAY_HOME": str(computer.folder / "elsewhere")}
    )
    moved.set_up()
    moved.cli("start")
    moved.cli("autostart", "enable")
    runners = [status["runner_pid"], moved.status()["runner_pid"]]
    stale, kept_inside = folder / "ninfer-tray-lib/stale.so", folder / "models/mine.gguf"
    kept_inside.parent.mkdir()
    for path in (stale, kept_inside):
        path.write_text("x")
    succeeded(computer.run(bundle / "install.sh"))
    assert not any(map(alive, runners))
    assert [[stop["how"] for stop in each.engine.stops()] for each in (app, moved)] == [["SIGTERM"]] * 2
    wait_until(lambda: not desktop.tray_icons())
    assert not stale.exists()
    shutil.rmtree(bundle)
    app.cli("start")
    assert app.token() == token
    assert app.answers(token)

    succeeded(computer.run(folder / "uninstall.sh", "--yes"))
    assert len(app.engine.stops()) == 2
    assert [path for path in folder.rglob("*") if path.is_file()] == [kept_inside]
    assert not os.path.lexists(app.program)
    assert not entry.exists()
    assert not list((computer.folder / ".config/autostart").iterdir())
    assert app.omp_models.read_bytes() == USERS_OMP_MODELS
    assert downloaded.read_bytes() == app.engine.model.read_bytes()
    assert (computer.folder / ".config/ninfer-tray/settings.yaml").exists()


def test_refusals_change_nothing(computer, bundle):
    local = computer.folder / ".local"
    (local / "bin").mkdir(parents=True)
    (local / "bin/ninfer-tray").write_text("from pipx")
    assert "another installation" in computer.run(bundle / "install.sh").stderr
    assert (local / "bin/ninfer-tray").read_text() == "from pipx"

    succeeded(computer.run(bundle / "install.sh", "--prefix", "opt"))
    folder = computer.folder / "opt/lib/ninfer-tray"
    assert "--yes" in computer.run(folder / "uninstall.sh").stderr
    model = folder / "ninfer-tray-lib/mine.ninfer"
    model.write_text("x")
    assert "Move your models" in computer.run(bundle / "install.sh", "--prefix", "opt").stderr
    assert "Move your models" in computer.run(folder / "uninstall.sh", "--yes").stderr
    assert model.exists()
    succeeded(computer.run(computer.folder / "opt/bin/ninfer-tray", "--version"))
