"""What the supervisor and the monitor need to know about an engine, whatever its build."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from engine_runner.protocol.errors import Problem
from engine_runner.protocol.operation import Caller
from engine_runner.protocol.serving import LoadProgress, Served, StopRecipe
from engine_runner.protocol.snapshot import Notice
from engine_runner.storage.conversations import Store
from engine_runner.storage.settings import Settings


@dataclass(frozen=True)
class Listening:
    """The engine says that it serves. The supervisor still asks it."""


class Dialect(Protocol):
    """Pure knowledge of one family's output."""

    @property
    def probe_path(self) -> str:
        """A cheap GET route that needs the key and answers 200 only once the model is loaded."""

    def read_line(self, line: str) -> LoadProgress | Listening | Notice | None:
        """What a line of start-up output means."""

    def read_served(self, probe_body: bytes, expected: Served) -> Served:
        """Correct the expectation with what the ready engine reports."""

    def explain_exit(self, code: int, last_lines: Sequence[str], served: Served | None = None) -> Problem:
        """Why the engine ended, with the relevant lines as details. `served` is given if it was ready."""


@dataclass(frozen=True)
class LaunchPlan:
    argv: tuple[str, ...]
    environment: Mapping[str, str]
    """The engine's whole environment."""
    folder: Path
    port: int
    key: str
    expected: Served
    dialect: Dialect
    stop: StopRecipe
    gpu_uuid: str | None = None
    request_log: Path | None = None
    """Where NInfer appends its JSON lines; None on a build without that log."""
    notices: tuple[Notice, ...] = ()
    store: Store | None = None
    """Where conversations are saved; None if a restart is cold."""

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.port}"


class Planner(Protocol):
    """Turns settings into launches, and learns from how they went. Every method may block."""

    def expect(self, settings: Settings) -> Served:
        """What the next start should serve: what this set-up served last, else what its profile says.

        Cheap. Raises TrayError when the set-up cannot work.
        """

    def plan(self, settings: Settings, caller: Caller, port: int) -> LaunchPlan:
        """Raises TrayError when the set-up cannot work."""

    def step_down(self, plan: LaunchPlan, last_lines: Sequence[str]) -> bool:
        """After a failed start: whether the next plan will be a smaller one that is worth trying."""

    def confirm(self, plan: LaunchPlan, served: Served) -> None:
        """The engine is ready: remember what worked."""


class EngineWatcher(Protocol):
    """Follows each launch. Called on the event loop, except for `line`."""

    def launched(self, plan: LaunchPlan, pid: int) -> None: ...

    def line(self, text: str) -> None:
        """A line of the engine's output, on the thread that reads it."""

    def ready(self, served: Served) -> None: ...

    def exited(self) -> None: ...

    async def catch_up(self) -> None:
        """Read the last launch's remaining reports, before the next one empties their file."""

    def movements(self) -> int:
        """A count that rises whenever the engine reports progress on a request."""
