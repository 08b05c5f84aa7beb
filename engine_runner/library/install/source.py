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


def lacking(name: str, missing: tuple[str, ...]) -> TrayError:
    return TrayError(
        Code.MISSING_PREREQUISITES,
        f"Building {name} needs what this machine lacks.",
        "Install what is listed, then run the command again.",
        missing,
    )


def build(pin: EnginePin, folder: Path, log: Path, work: Work) -> Path:
    """Gives the build folder, where the program stays. Run again, it compiles only what is left."""
    source = pin.source
    assert source
    if missing := missing_prerequisites(pin, work.caller):
        raise lacking(pin.name or pin.id, missing)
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
        _run(pin.id, phase, list(command), environment, checkout, log, work)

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


def _run(
    item: str,
    phase: str,
    command: list[str],
    environment: dict[str, str],
    folder: Path,
    log: Path,
    work: Work,
) -> None:
    work.report(Progress(item, phase))
    program = shutil.which(command[0], path=environment["PATH"]) or command[0]
    tree = host.spawn_tree([program, *command[1:]], environment, folder)
    lower_priority(tree.pid)
    last: deque[str] = deque(maxlen=15)
    with log.open("ab", buffering=0) as file, tree.output, work.ending(tree.kill):
        for line in tree.output:
            file.write(line)
            last.append(abridge(line.decode(errors="replace").rstrip()))
            if counted := _NINJA_STEP.match(last[-1]):
                work.report(Progress(item, phase, int(counted[1]), int(counted[2]), unit="steps"))
        code = tree.wait()
    if code != 0:
        raise TrayError(
            Code.BUILD_FAILED,
            f"{phase} failed for {item} (exit code {code}).",
            f"The whole output is in {log}. Put the cause right and run the command again.",
            tuple(last),
        )
