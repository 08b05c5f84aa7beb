"""Starting the background runner."""

import os
import threading
import time
from collections.abc import Callable

from engine_runner.protocol.codes import Code
from engine_runner.protocol.control import ALREADY_RUNNING, NO_ROOM
from engine_runner.protocol.errors import TrayError
from engine_runner.system.files import make_private_folder
from engine_runner.system.host import host
from engine_runner.system.paths import Paths
from engine_runner.system.relaunch import app_command

_START_SECONDS = 60.0
_RESPAWN_SECONDS = 1.0


def spawn_runner(paths: Paths, answers: Callable[[], bool]) -> None:
    """Return once a runner answers, be it ours or one that another client started at the same moment."""
    for folder in (paths.state, paths.run, paths.logs):
        make_private_folder(folder)
    output = paths.logs / "runner-start.log"
    deadline = time.monotonic() + _START_SECONDS
    while time.monotonic() < deadline:
        with output.open("wb") as file:
            command = app_command(paths, "--worker", "engine_runner.runner.process", windowed=True)
            runner = host.spawn_detached(command, paths.run, file)
        threading.Thread(target=runner.wait, daemon=True, name="reap runner").start()
        while runner.returncode is None:
            if _poll(answers, 0.02):
                return
            if time.monotonic() > deadline:
                break
        if runner.returncode != ALREADY_RUNNING:
            break
        if _poll(answers, _RESPAWN_SECONDS):  # if not, the lock's holder may be on its way out
            return
    if runner.returncode == NO_ROOM:
        raise _no_room_to_start(paths)
    raise TrayError(
        Code.RUNNER_FAILED,
        "NInfer Tray's background service did not start.",
        f"See the logs in {paths.logs}.",
        tuple(output.read_text(errors="replace").splitlines()[-8:]),
    )


def _no_room_to_start(paths: Paths) -> TrayError:
    disk = next(filter(os.path.ismount, (paths.run, *paths.run.parents)), paths.run.anchor)
    return TrayError(
        Code.DISK_FULL,
        f"The disk at {disk} is full, so NInfer Tray cannot start.",
        "Delete a file there. One megabyte is enough, and the app can then remove models and conversations.",
    )


def _poll(answers: Callable[[], bool], seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    while not answers():
        if time.monotonic() >= deadline:
            return False
        time.sleep(0.02)
    return True
