import os
import sys
from pathlib import Path

import pytest

from engine_runner.agents.omp.home import agent_folder, find_program
from engine_runner.protocol.errors import TrayError


@pytest.mark.parametrize(
    ("variables", "folder"),
    [
        ({}, ".omp/agent"),
        ({"PI_CONFIG_DIR": ".other"}, ".other/agent"),
        ({"PI_CODING_AGENT_DIR": "moved"}, "project/moved"),
        ({"PI_PROFILE": "old"}, ".omp/profiles/old/agent"),
        ({"OMP_PROFILE": "new", "PI_PROFILE": "old", "PI_CODING_AGENT_DIR": "x"}, ".omp/profiles/new/agent"),
        ({"OMP_PROFILE": "default", "PI_PROFILE": "old"}, ".omp/agent"),
        ({"XDG_CONFIG_HOME": "elsewhere"}, ".omp/agent"),
    ],
)
def test_the_folder_follows_the_variables(scratch_home, variables, folder):
    assert (
        agent_folder({**os.environ, **variables}, project=scratch_home / "project") == scratch_home / folder
    )


def test_a_dotenv_file_moves_the_folder_for_us_as_for_oh_my_pi(omp, scratch_home):
    (scratch_home / ".env").write_text(f"# mine\nexport OMP_CODING_AGENT_DIR='{scratch_home / 'my omp'}'\n")
    found = agent_folder(os.environ, project=omp.project)
    assert found == Path(omp.run("config", "path").stdout.strip()) == scratch_home / "my omp"


def test_a_profile_name_cannot_leave_the_folder():
    with pytest.raises(TrayError, match="cannot name an Oh My Pi profile"):
        agent_folder(os.environ, "../up")


def test_the_program_is_found_off_the_path_but_never_in_the_project(scratch_home, monkeypatch):
    def install(folder):
        folder.mkdir(parents=True)
        program = folder / ("omp.exe" if sys.platform == "win32" else "omp")
        program.touch(0o755)
        return program

    environment = {"HOME": str(scratch_home), "USERPROFILE": str(scratch_home), "PATH": f".{os.pathsep}"}
    monkeypatch.chdir(install(scratch_home / "project").parent)
    with pytest.raises(TrayError, match="omp install"):
        find_program(environment)
    program = install(scratch_home / ".bun" / "bin")
    assert find_program(environment) == program
