import sys
import tarfile
import zipfile

import pytest
from uv import find_uv_bin

from tests.beds.cache import CHECKOUT, run_step
from tests.packages.installed import Installed, ThisComputer, package


def test_the_wheel_holds_the_three_packages_and_every_resource():
    names = set(zipfile.ZipFile(package("*.whl")).namelist())
    assert {name.split("/")[0] for name in names if ".dist-info" not in name} == {
        "engine_runner",
        "gui",
        "resources",
    }
    resources = [p for p in (CHECKOUT / "resources").rglob("*.*") if "__pycache__" not in p.parts]
    assert {path.relative_to(CHECKOUT).as_posix() for path in resources} <= names


def test_the_sdist_can_be_run_and_tested_and_holds_nothing_built():
    with tarfile.open(package("*.tar.gz")) as sdist:
        top = {name.split("/")[1] for name in sdist.getnames()}
    assert {"LICENSE", "run.py", "build_scripts", "tests", "docs"} <= top
    assert not [name for name in top if name.startswith((".venv", "dist")) or name == "build"]


@pytest.mark.timeout(900)
def test_the_wheel_serves_a_request_from_an_environment_of_its_own(tmp_path):
    scripts = tmp_path / "env" / ("Scripts" if sys.platform == "win32" else "bin")
    run_step(find_uv_bin(), "venv", "--python", sys.executable, "env", cwd=tmp_path)
    run_step(find_uv_bin(), "pip", "install", "--python", "env", package("*.whl"), cwd=tmp_path)
    app = Installed(ThisComputer(tmp_path), scripts / "ninfer-tray")
    app.check_commands()
    assert list(scripts.glob("ninfer-trayw*"))
    try:
        app.set_up()
        app.cli("start")
        assert app.answers(app.token())
    finally:
        app.cli("quit")
