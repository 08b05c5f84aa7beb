"""Logging in to another machine: each failure by its name, names that stay arguments, and the install."""

import os
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest
from msgspec import structs

from engine_runner import __version__
from engine_runner.machines.reach import link
from engine_runner.machines.reach.install import install, own_requirements
from engine_runner.machines.reach.shells import shell_for
from engine_runner.protocol.errors import TrayError
from engine_runner.protocol.machines import MachineSpec
from engine_runner.protocol.operation import Caller
from tests.beds.fixtures import bed_or_skip
from tests.machines.far_side import Sshd


def shell(sshd, destination="desk", **fields):
    spec = MachineSpec(name="desk", ssh=destination, ssh_config=str(sshd.config), **fields)
    return shell_for(spec, Caller.current())


async def refusal(shell):
    with pytest.raises(TrayError) as raised:
        async with link.linked(shell, start=False):
            pass
    return raised.value.problem


async def test_each_failure_has_its_name(sshd, login, monkeypatch):
    expected = {
        "unknown": "host_key_unknown",
        "changed": "host_key_changed",
        "refused": "login_refused",
        "away": "machine_unreachable",
    }
    assert {host: (await refusal(shell(sshd, host))).code for host in expected} == expected
    assert not (sshd.folder / "empty").exists()

    missing = await refusal(shell(sshd, program=str(login.program)))
    assert (missing.code, "machines install desk" in missing.hint) == ("runner_missing", True)

    login.install()
    assert (await refusal(shell(sshd))).code == "runner_not_running"
    monkeypatch.setattr(link, "PROTOCOL_VERSION", link.PROTOCOL_VERSION + 1)
    mismatch = await refusal(shell(sshd))
    assert (mismatch.code, __version__ in mismatch.title) == ("version_mismatch", True)

    login.program.write_text("#!/bin/sh\necho 'Traceback (most recent call last):' >&2\nexit 1\n")
    assert (await refusal(shell(sshd))).code == "runner_broken"


async def test_odd_names_stay_arguments(sshd, login):
    witness = login.home / "witness"
    program = '-a dir/it\'s "$(touch witness)"; `touch witness`'
    login.install(login.home / program)
    home = str(login.home / "-x 'y' $HOME")
    result = await link.run_there(shell(sshd, program=program, home=home), ["config", "path"])
    assert result.output.strip() == str(Path(home, "settings.yaml"))

    for destination in (f"-oProxyCommand=touch '{witness}'", "no such \"user'@desk", "-V"):
        odd = shell(sshd, destination)
        assert odd.link_commands()[0][-3:-1] == ["--", destination]
        assert (await refusal(odd)).code in ("ssh_destination", "login_refused")
    assert not witness.exists()


@pytest.mark.everything
async def test_install_sends_this_installations_own_code(tmp_path, login):
    # pip there finds the libraries as installed, and has no index. It is not shown this project.
    libraries = tmp_path / "libraries"
    libraries.mkdir()
    for entry in Path(sysconfig.get_path("purelib")).iterdir():
        if not any(word in entry.name.lower() for word in ("ninfer", "engine_runner", "pip", "setuptools")):
            (libraries / entry.name).symlink_to(entry)
    python = tmp_path / "bin" / "python3"
    python.parent.mkdir()
    python.symlink_to(os.path.realpath(sys.executable))
    with bed_or_skip():
        path = f"{python.parent}:{os.defpath}"
        sshd = Sshd(tmp_path / "sshd", login, PYTHONPATH=libraries, PIP_NO_INDEX=1, PATH=path)
    progress = []
    try:
        program = await install(shell(sshd.start()), progress.append)
        found_by_name = await link.run_there(shell(sshd), ["--version"])
    finally:
        sshd.stop()
    assert Path(program).is_relative_to(login.home)
    assert login.program.resolve() == Path(program)
    assert found_by_name.output.strip() == f"ninfer-tray {__version__}"
    assert structs.astuple(progress[-1])[:4] == ("desk", "Installed", 4, 4)
    where = subprocess.check_output(
        [Path(program).with_name("python"), "-Ic", "import engine_runner; print(engine_runner.__file__)"]
    )
    assert Path(where.decode()).is_relative_to(login.home)
    assert not any(word in line.lower() for line in own_requirements() for word in ("ninfer", "pyside"))
