"""What an engine needs of the machine before it can be built or run."""

import ctypes.util
import os
import re
import shutil
import sys
from collections.abc import Iterable
from pathlib import Path

from msgspec import structs

from engine_runner.catalogue.lanes import version_key
from engine_runner.catalogue.pins import EnginePin, Prerequisite
from engine_runner.protocol.operation import Caller
from engine_runner.system.commands import run_command
from engine_runner.system.windows.loader import dll_version, find_dll

CUDA_DRIVERS = {12: 528 if sys.platform == "win32" else 525, 13: 580}
"""The oldest driver that runs what each major version of the toolkit builds."""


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


def missing_prerequisites(
    pin: EnginePin, caller: Caller, *, driver: str | None = None, program: str | None = None
) -> tuple[str, ...]:
    """A line for each, with the command that installs it. Runs the tools to ask their versions.

    `program` is the engine, if it is installed.
    """
    needs = prerequisites_of(pin)
    environment = with_tool_folders(needs, caller)
    missing = [
        f"{need.name}{f' {need.version} or newer' if need.version else ''}: {need.install}"
        for need in needs
        if not _present(need, environment, program)
    ]
    if driver and any(need.program == "nvcc" for need in needs):
        toolkit = _version_of("nvcc", environment)
        least = CUDA_DRIVERS.get(toolkit[0], 0) if toolkit else 0
        if version_key(driver) < (least,):
            missing.append(
                f"NVIDIA driver {least} or newer, to run what CUDA Toolkit {toolkit[0]} builds: "
                "https://www.nvidia.com/drivers"
            )
    return tuple(missing)


def without_checks(pin: EnginePin) -> EnginePin:
    """For a user who knows better. A build still looks for its tools in the same folders."""
    unchecked = (Prerequisite(name=n.name, install=n.install, folders=n.folders) for n in pin.needs)
    return structs.replace(pin, needs=tuple(unchecked))


def _present(need: Prerequisite, environment: dict[str, str], program: str | None) -> bool:
    if need.library and need.library.lower().endswith(".dll"):
        dll = find_dll(need.library, program, environment)
        version = dll_version(dll) if dll else None
        return bool(dll) and (not version or version >= version_key(need.version or ""))
    if need.library:
        folders = environment.get("LD_LIBRARY_PATH", "").split(os.pathsep)
        return any(Path(folder, need.library).exists() for folder in folders if folder) or _known(
            need.library
        )
    if need.pkg_config:
        return _output(["pkg-config", "--exists", need.pkg_config], environment) is not None
    if need.program and need.version:
        return _version_of(need.program, environment) >= version_key(need.version)
    return not need.program or bool(shutil.which(need.program, path=environment["PATH"]))


def _version_of(program: str, environment: dict[str, str]) -> tuple[int, ...]:
    """Empty if it is not there."""
    stated = re.search(r"(?:version|release) (\d[\d.]*)", _output([program, "--version"], environment) or "")
    return version_key(stated[1]) if stated else ()


def _known(library: str) -> bool:
    """Whether the system's loader lists it. Loading it to find out would keep it in the runner."""
    listed = _output(["ldconfig", "-p"], {"PATH": "/sbin:/usr/sbin:/usr/bin"})
    return library in listed.split() if listed else bool(ctypes.util.find_library(library))


def _output(command: list[str], environment: dict[str, str]) -> str | None:
    if not (program := shutil.which(command[0], path=environment["PATH"])):
        return None
    done = run_command([program, *command[1:]], environment, seconds=30)
    return None if done.returncode else done.stdout
