"""Installed as users install it, far from the checkout, the app runs the starter."""

import json
import os
import subprocess
import sys

import pytest

from tests.beds.cache import CHECKOUT, run_step

pytestmark = [pytest.mark.network, pytest.mark.timeout(900)]


@pytest.fixture
def install(app, tmp_path):
    """Gives a function that installs a requirement and returns the installed `ninfer-tray`."""
    # A user's own project, whose folders have the names of our packages.
    project = tmp_path / "project"
    for package in ("gui", "resources", "engine_runner"):
        (project / package).mkdir(parents=True)
        (project / package / "__init__.py").write_text("raise SystemExit('the wrong package')")
    scripts = tmp_path / "environment" / ("Scripts" if sys.platform == "win32" else "bin")

    def command(*arguments):
        env = {**os.environ, "PYTHONIOENCODING": "utf-8"}
        done = subprocess.run(
            [scripts / "ninfer-tray", *arguments],
            cwd=project,
            env=env,
            input="",
            capture_output=True,
            encoding="utf-8",
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def install(requirement):
        uv("venv", "--python", sys.executable, scripts.parent, cwd=tmp_path)
        uv("pip", "install", "--python", scripts.parent, requirement, cwd=tmp_path)
        run_step(scripts / "python", "-P", "-c", "import gui.app", cwd=project)
        return command

    return install


def uv(*arguments, cwd):
    run_step(sys.executable, "-m", "uv", *arguments, cwd=cwd)


def assert_the_starter_answers(ninfer_tray):
    assert "Paris" in ninfer_tray("quickstart")
    assert json.loads(ninfer_tray("status", "--json"))["state"] == "ready"
    ninfer_tray("quit")


def test_from_a_built_wheel_it_downloads_and_runs_the_starter(install, tmp_path):
    uv("build", "--python", sys.executable, "--out-dir", tmp_path / "dist", cwd=CHECKOUT)
    (wheel,) = (tmp_path / "dist").glob("*.whl")
    assert_the_starter_answers(install(wheel))


def test_from_a_git_url_it_runs_the_starter(install, llama_server, starter_model):
    if not (CHECKOUT / ".git").exists():
        pytest.skip("this is not a git checkout")
    ninfer_tray = install(f"git+{CHECKOUT.as_uri()}")
    ninfer_tray("setup", "--yes", "--lane", "starter", "--engine", llama_server, "--model", starter_model)
    assert_the_starter_answers(ninfer_tray)
