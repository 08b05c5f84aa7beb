"""What an engine needs of the machine before it can be built or run."""

import ctypes.util
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterable
from pathlib import Path

from engine_runner.catalogue.lanes import version_key
from engine_runner.catalogue.pins import EnginePin, Prerequisite
from engine_runner.protocol.caller import Caller
from engine_runner.system.host import host


def _tool(name: str, program: str, apt: str, brew: str, winget: str) -> Prerequisite:
    commands = {"win32": f"winget install {winget}", "darwin": brew}
    return Prerequisite(
        name=name, program=program, install=commands.get(sys.platform, f"sudo apt-get install {apt}")
    )


_BUILD_TOOLS = (
    _tool("Git", "git", "git", "brew install git", "Git.Git"),
    _tool("CMake", "cmake", "cmake", "brew install cmake", "Kitware.CMake"),
    _tool("Ninja", "ninja", "ninja-build", "brew install ninja", "Ninja-build.Ninja"),
    _tool(
        "A C++ compiler",
        "cl" if sys.platform == "win32" else "c++",
        "build-essential",
        "xcode-select --install",
        "Microsoft.VisualStudio.2022.BuildTools",
    ),
)
_DOCKER = Prerequisite(
    name="Docker",
    program="docker",
    install="Docker Engine with the NVIDIA Container Toolkit or, for WSL, Docker Desktop",
)


def prerequisites_of(pin: EnginePin) -> list[Prerequisite]:
    named = {need.program for need in pin.needs}
    tools = [tool for tool in _BUILD_TOOLS if tool.program not in named] if pin.source else []
    return [*tools, *([_DOCKER] if pin.image else []), *pin.needs]


def with_tool_folders(needs: Iterable[Prerequisite], caller: Caller) -> dict[str, str]:
    environment = caller.environment()
    folders = [folder for need in needs for folder in need.folders]
    return environment | {"PATH": os.pathsep.join([*folders, environment.get("PATH", "")])}


def missing_prerequisites(pin: EnginePin, caller: Caller) -> tuple[str, ...]:
    """A line for each, with the command that installs it. Runs the tools to ask their versions."""
    needs = prerequisites_of(pin)
    environment = with_tool_folders(needs, caller)
    return tuple(
        f"{need.name}{f' {need.version} or newer' if need.version else ''}: {need.install}"
        for need in needs
        if not _present(need, environment)
    )


def _present(need: Prerequisite, environment: dict[str, str]) -> bool:
    if need.library:
        folders = environment.get("LD_LIBRARY_PATH", "").split(os.pathsep)
        return any(Path(folder, need.library).exists() for folder in folders if folder) or _known(
            need.library
        )
    if need.pkg_config:
        return _output(["pkg-config", "--exists", need.pkg_config], environment) is not None
    if need.program and need.version:
        stated = re.search(
            r"(?:version|release) (\d[\d.]*)", _output([need.program, "--version"], environment) or ""
        )
        return bool(stated and version_key(stated[1]) >= version_key(need.version))
    return not need.program or bool(shutil.which(need.program, path=environment["PATH"]))


def _known(library: str) -> bool:
    """Whether the system's loader lists it. Loading it to find out would keep it in the runner."""
    listed = _output(["ldconfig", "-p"], {"PATH": "/sbin:/usr/sbin:/usr/bin"})
    return library in listed.split() if listed else bool(ctypes.util.find_library(library))


def _output(command: list[str], environment: dict[str, str]) -> str | None:
    if not (program := shutil.which(command[0], path=environment["PATH"])):
        return None
    try:
        return subprocess.run(
            [program, *command[1:]],
            env=environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=30,
            check=True,
            creationflags=host.no_window,
        ).stdout
    except (OSError, subprocess.SubprocessError):
        return None
