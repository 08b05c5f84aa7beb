"""A build of one commit with CMake and Ninja."""

import os
import re
import shutil
from collections import deque
from pathlib import Path

import psutil

from engine_runner.catalogue.pins import EnginePin
from engine_runner.download.work import Work, lower_priority
from engine_runner.formats.text import abridge
from engine_runner.library.prerequisites import missing_prerequisites, prerequisites_of, with_tool_folders
from engine_runner.protocol.codes import Code
from engine_runner.protocol.errors import TrayError
from engine_runner.protocol.operation import Progress
from engine_runner.system.host import host

_NINJA_STEP = re.compile(r"\[(\d+)/(\d+)\]")
_BYTES_A_COMPILER = 3 * 2**30
"""What one nvcc can take. More jobs than RAM allows end in the out-of-memory killer."""


def build(pin: EnginePin, folder: Path, log: Path, work: Work) -> Path:
    """Gives the build folder, where the program stays. Run again, it compiles only what is left."""
    source = pin.source
    assert source
    if missing := missing_prerequisites(pin, work.caller):
        title = f"Building {pin.name or pin.id} needs what this machine lacks."
        hint = "Install what is listed, then run the command again."
        raise TrayError(Code.MISSING_PREREQUISITES, title, hint, missing)
    checkout, output = folder / "source", folder / "build"
    work.on_download(folder)
    checkout.mkdir(parents=True, exist_ok=True)
    log.parent.mkdir(parents=True, exist_ok=True)
    log.write_bytes(b"")
    environment = {
        name: value
        for name, value in with_tool_folders(prerequisites_of(pin), work.caller).items()
        if name not in ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")  # they would name another checkout
    } | {"GIT_TERMINAL_PROMPT": "0", "NINJA_STATUS": "[%f/%t] "}

    def step(phase: str, *command: str) -> None:
        work.report(Progress(pin.id, phase))
        program = shutil.which(command[0], path=environment["PATH"]) or command[0]
        tree, last = host.spawn_tree([program, *command[1:]], environment, checkout), deque[str](maxlen=15)
        lower_priority(tree.pid)

        def note(line: str) -> None:
            file.write(f"{line}\n".encode())
            last.append(abridge(line))
            if counted := _NINJA_STEP.match(line):
                work.report(Progress(pin.id, phase, int(counted[1]), int(counted[2]), unit="steps"))

        with log.open("ab", buffering=0) as file:
            if code := work.follow(tree, note):
                title = f"{phase} failed for {pin.id} (exit code {code})."
                hint = f"The whole output is in {log}. Put the cause right and run the command again."
                raise TrayError(Code.BUILD_FAILED, title, hint, tuple(last))

    fetched, fetching = folder / f"fetched-{source.commit}", "Fetching the source"
    if not fetched.exists():
        shutil.rmtree(checkout / ".git", ignore_errors=True)  # a fetch that was stopped leaves locks
        step(fetching, "git", "init", "--quiet")
        step(fetching, "git", "fetch", "--depth=1", "--", source.repository, source.commit)
        step(fetching, "git", "checkout", "--quiet", "--force", "--detach", source.commit)
        step(fetching, "git", "config", "remote.origin.url", source.repository)
        step(fetching, "git", "submodule", "update", "--init", "--recursive", "--depth=1")
        fetched.touch()
    step("Configuring", "cmake", "-S.", f"-B{output}", "-GNinja", "-DCMAKE_BUILD_TYPE=Release", *source.cmake)
    jobs = max(1, min(os.cpu_count() or 1, psutil.virtual_memory().total // _BYTES_A_COMPILER))
    target = ["--target", source.target] if source.target else []
    step("Compiling", "cmake", "--build", str(output), "--parallel", str(jobs), *target)
    work.report(Progress(pin.id, "Built", 1, 1, unit="steps", finished=True))
    return output
