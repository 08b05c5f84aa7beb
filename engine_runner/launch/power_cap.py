"""A power limit that is always put back: the old one is written down before anything changes."""

import os
import subprocess
from pathlib import Path

from msgspec import Struct

from engine_runner.formats.document import Document
from engine_runner.protocol.codes import Code
from engine_runner.protocol.errors import TrayError
from engine_runner.system import nvml
from engine_runner.system.files import make_private_folder
from engine_runner.system.host import host
from engine_runner.system.processes import ends_within
from engine_runner.system.relaunch import worker_command


class _Lease(Struct, frozen=True):
    uuid: str
    earlier_watts: float
    capped_watts: float
    owner_pid: int


class _Record(Struct):
    lease: _Lease | None = None


class PowerCap:
    """Every method blocks."""

    def __init__(self, state_folder: Path) -> None:
        from filelock import FileLock

        self._folder = state_folder
        self._record = Document(state_folder / "power.json", _Record)
        self._lock = FileLock(state_folder / "power.lock")
        self._guard: subprocess.Popen[bytes] | None = None

    def apply(self, uuid: str, watts: float) -> None:
        """A cap only ever lowers the limit. Raises TrayError, with the limit as it was."""
        make_private_folder(self._folder)
        with self._lock:
            earlier = nvml.read_power_limit(uuid)
            if earlier is None:
                raise TrayError(
                    Code.POWER_LIMIT_UNKNOWN,
                    "The card does not report its power limit, so it could not be put back.",
                    "Under WSL, set it from Windows with nvidia-smi -pl.",
                )
            if earlier <= watts:
                return
            self._record.write(_Record(_Lease(uuid, earlier, watts, os.getpid())))
            try:
                self._post_guard()
                nvml.set_power_limit(uuid, watts)
            except (TrayError, OSError):
                self._release()
                raise
        if not _same(nvml.read_power_limit(uuid), watts):
            self.restore()
            raise TrayError(
                Code.POWER_LIMIT_REFUSED,
                "The driver took the new limit but did not apply it.",
                "`nvidia-smi -q -d POWER` shows what the card allows.",
            )

    def restore(self, owner_pid: int | None = None) -> None:
        """Put back what the record holds; with `owner_pid`, only that process's. A failure keeps it."""
        if self._record.read().lease is None:
            return
        with self._lock:
            lease = self._record.read().lease
            if lease is None or owner_pid not in (None, lease.owner_pid):
                return
            current = nvml.read_power_limit(lease.uuid)
            # Any other limit is newer than ours: a reboot's, or one that the user has set since.
            if current is None or _same(current, lease.capped_watts):
                nvml.set_power_limit(lease.uuid, lease.earlier_watts)
            self._release()

    def _post_guard(self) -> None:
        with Path(os.devnull).open("wb") as nowhere:
            command = worker_command(__name__, str(self._folder), str(os.getpid()))
            self._guard = host.spawn_detached(command, self._folder, nowhere)

    def _release(self) -> None:
        self._record.write(_Record())
        if guard := self._guard:
            self._guard = None
            guard.kill()
            guard.wait()


def _same(watts: float | None, other: float) -> bool:
    return watts is not None and abs(watts - other) < 0.5


def main(arguments: list[str]) -> int:
    """The guard: outlives the runner, so that the limit is put back even if that is killed."""
    folder, owner_pid = Path(arguments[0]), int(arguments[1])
    ends_within(owner_pid)
    try:
        PowerCap(folder).restore(owner_pid)
    except TrayError:
        return 1  # the record stays, and the next runner tries again
    return 0
