import pytest

from engine_runner.storage.inventory import FileRecord, Holdings, Inventory, ModelRecord
from engine_runner.storage.settings_file import SettingsFile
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
