"""The runner's whole visible state, which is also what `status --json` prints."""

from typing import Literal

from msgspec import Struct

from engine_runner.protocol.advice import Action, Advice, action_in
from engine_runner.protocol.errors import Problem
from engine_runner.protocol.machines import MachineStatus
from engine_runner.protocol.metrics import Activity, Gpu
from engine_runner.protocol.operation import Job
from engine_runner.protocol.serving import LoadProgress, Served

EngineState = Literal["unconfigured", "stopped", "starting", "ready", "sleeping", "stopping", "failed"]


class Notice(Struct, frozen=True):
    """Something the user should know. A newer notice with the same `code` replaces the older."""

    code: str
    title: str
    hint: str = ""
    level: Literal["info", "warning"] = "info"
    time: float | None = None
    """When the runner posted it, in seconds since the epoch."""
    action: Action | None = None
    """The hint's words and its command apart, if it has a command."""

    @classmethod
    def advising(
        cls, code: str, title: str, advice: Advice, level: Literal["info", "warning"] = "info"
    ) -> "Notice":
        return cls(code, title, str(advice), level, action=action_in(advice))

    @property
    def advice(self) -> Advice:
        """The hint with its action. Use it to pass the hint on, or to show it in the window."""
        return self.action or self.hint


UNNAMED_PROGRAM = "another program"


class Pause(Struct, frozen=True):
    """Why the engine is kept stopped. With neither field, it lasts until the user resumes."""

    until: float | None = None
    """In seconds since the epoch."""
    program: str | None = None
    """The listed program that is running, or the one that holds the card."""
    for_memory: bool = False
    """The engine is meant to serve, but does not fit beside `program`."""


class SaveReport(Struct, frozen=True, kw_only=True):
    """What became of the open conversations at a planned stop."""

    saved: int = 0
    unchanged: int = 0
    """Those that were on disk already."""
    refused: int = 0
    reasons: tuple[str, ...] = ()
    """The engine's words for the refusals, such as "quota"."""
    confirmed: bool = True
    """False when the engine should have left a report of its own, and did not."""


class Snapshot(Struct, frozen=True, kw_only=True):
    state: EngineState
    endpoint: str | None = None
    model_id: str | None = None
    context_tokens: int | None = None
    runner_pid: int | None = None
    engine_pid: int | None = None
    decode_tok_s: float | None = None
    prefill_tok_s: float | None = None
    gpus: tuple[Gpu, ...] = ()
    error: Problem | None = None

    machine: MachineStatus = MachineStatus()
    """The active machine, which all the engine's and the cards' fields describe."""
    lane: str | None = None
    profile: str | None = None
    thinking: str | None = None
    """The setting of that name."""
    served: Served | None = None
    """What the running engine serves; otherwise what the next start is expected to serve."""
    other_models: tuple[Served, ...] = ()
    """Those that a request can name to have them loaded."""
    gpu_uuid: str | None = None
    """The card that the running engine is bound to."""
    load: LoadProgress | None = None
    restarts: int = 0
    """Restarts after a crash since the user last started the engine."""
    open_requests: int = 0
    pause: Pause | None = None
    """Set while the state is `stopped`, or on its way there, to leave the GPU to something else."""
    waiting_for: str | None = None
    """The program that holds the card. The engine comes back by itself once that lets go."""
    on_processor: bool = False
    """The running engine does not use the card."""
    saving: bool = False
    """Conversations are being written to disk."""
    last_save: SaveReport | None = None
    """Of the last launch that ended; None if it crashed, or if its build saves nothing."""
    activity: Activity | None = None
    notices: tuple[Notice, ...] = ()
    jobs: tuple[Job, ...] = ()
    closing: bool = False
    """The runner was told to quit, so its going away is no failure."""
