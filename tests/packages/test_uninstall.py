import re
import sys
import zipfile
from pathlib import Path

import pytest

import engine_runner
from engine_runner.flows import uninstall
from engine_runner.protocol.library import InstallEngine
from engine_runner.storage.inventory import FileRecord, Holdings, Inventory, ModelRecord
from engine_runner.storage.settings_file import SettingsFile
from tests.standin import install_standin
from tests.support.turns import say
from tests.support.waiting import alive


@pytest.fixture
def models(app):
    """One that the app downloaded, and one of the user's own inside the app's folder."""
    paths = {"downloaded": app.paths.data / "models/a/a.gguf", "own": app.paths.data / "models/own.gguf"}
    records = {}
    for name, path in paths.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(name)
        files = (FileRecord.of(path, "0" * 64),)
        records[name] = ModelRecord(id=name, files=files, source="", downloaded=name != "own", pinned=False)
    Inventory(app.paths).write(Holdings(models=records))
    return paths


def test_it_quits_and_undoes_but_keeps_models_and_settings(app, standin, models, scratch_home):
    app.configure(standin.executable, standin.model)
    omp_models = scratch_home / ".omp/agent/models.yml"
    omp_models.parent.mkdir(parents=True)
    omp_models.write_bytes(b"# mine\nproviders: {}\n")
    app.cli("omp", "connect", "--key", "variable")
    connected, runner = omp_models.read_bytes(), app.client.status().runner_pid

    omp_models.write_bytes(connected + b"broken: [\n")
    assert "--keep-omp" in app.cli("uninstall", "--yes", "--delete-settings", check=False).stderr
    omp_models.write_bytes(connected)

    app.cli("uninstall", "--yes")
    assert not alive(runner)
    assert omp_models.read_bytes() == b"# mine\nproviders: {}\n"
    assert all(path.exists() for path in models.values())
    assert SettingsFile(app.paths).read().configured


def test_it_deletes_only_when_asked_and_only_its_own(app, models):
    notes = app.paths.config / "notes.txt"
    notes.write_text("mine")
    everything = ("uninstall", "--delete-models", "--delete-settings")
    assert "--yes" in app.cli(*everything, check=False).stderr
    assert models["downloaded"].exists()

    app.cli(*everything, "--yes")
    assert {path for path in app.paths.home.rglob("*") if path.is_file()} == {notes, models["own"]}


USERS_OWN = (
    *("notes.txt", "lanes.yaml", "imported-lanes/mine.yaml", "data/history.sqlite.bak", "data/omp/todo.md"),
    *("profiles/work.yaml", "profiles/firefox/prefs.js", "data/slots/monday.bin", "data/models/own.gguf"),
    *("data/checkpoints/epoch-3.pt", "data/checkpoints/0123456789abcdef/weights.pt", "data/engines/v8.txt"),
    *("state/terraform.tfstate", "state/power.json", "state/logs/other.log", "state/run/job.pid"),
)


def test_a_used_home_that_is_shared_ends_with_exactly_the_users_files(app, tmp_path):
    home, engine = app.paths.home, install_standin(tmp_path / "durable", "durable")
    app.configure(engine.executable, engine.model, "durable-3090")
    app.client.start()
    say(app, "a conversation")
    app.cli("omp", "connect")
    app.cli("profiles", "copy", "wsl-4090", "mine")
    with zipfile.ZipFile(tmp_path / "release.zip", "w") as archive:
        for name in (
            "ninfer-serve.exe" if sys.platform == "win32" else "ninfer-serve",
            "lib/cuda.so",
            "README",
        ):
            archive.writestr(name, name)
    installed = Path(app.client.run(InstallEngine(str(tmp_path / "release.zip"))).path)
    app.client.quit()
    assert list(home.glob("data/checkpoints/*/sessions/*/current"))
    (app.paths.state / ".resume.json.0a1b2c3d.tmp").write_text("{")
    own = {*(home / name for name in USERS_OWN), installed.with_name("start.sh")}
    for path in own:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text('{"title": "mine"}')

    said = app.cli("uninstall", "--yes", "--delete-models", "--delete-settings").stdout
    assert {path for path in home.rglob("*") if path.is_file()} == own
    assert all(any(path.iterdir()) for path in home.rglob("*") if path.is_dir())
    listed = {Path(path) for path in re.findall(r"Kept your own \w+ (.+)", said)}
    assert listed == own - {home / "profiles/firefox/prefs.js"} | {home / "profiles/firefox"}


@pytest.mark.skipif(sys.platform == "win32", reason="links need a privilege")
def test_links_lead_to_nothing_of_the_users_and_anothers_settings_stay(app, tmp_path):
    disk = tmp_path / "disk"
    session = disk / ("a" * 16) / "sessions" / ("b" * 64)
    session.mkdir(parents=True)
    for path in (session / "current", disk / "photo.jpg"):
        path.touch()
    (session / "link").symlink_to(disk)
    app.paths.data.mkdir()
    (app.paths.data / "checkpoints").symlink_to(disk)
    app.paths.settings.write_text("database: postgres\n")
    uninstall.delete_own_files(app.paths)
    assert not (session / "current").exists()
    assert (app.paths.data / "checkpoints/photo.jpg").exists()
    assert app.paths.settings.exists()


def test_every_file_that_the_source_names_is_known_to_uninstall():
    known = {
        "state": uninstall.IN_STATE,
        "data": (*uninstall.IN_DATA, "models", "engines"),
        "config": (*uninstall.IN_CONFIG, "lanes.yaml"),
    }
    for inner in ("logs", "run"):
        known[inner] = [each.partition("/")[2] for each in known["state"] if each.startswith(f"{inner}/")]
    root = Path(engine_runner.__file__).parents[1]
    source = "".join(
        path.read_text("utf-8") for top in ("engine_runner", "gui") for path in (root / top).rglob("*.py")
    )
    named = set(re.findall(r'paths\.(state|data|config|logs|run)\)? / "([^"/]+)"', source))
    assert len(named) > 25
    assert [
        name for folder, name in named if not any(re.fullmatch(p.split("/")[0], name) for p in known[folder])
    ] == []
