"""Operations on the runner and its engine."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from engine_runner.protocol.operation import CallersOperation, Operation
from engine_runner.protocol.snapshot import EngineState, Snapshot

LONGEST_PAUSE_SECONDS = 7 * 86400


class GetStatus(Operation[Snapshot], frozen=True):
    operation = "status"


class StartEngine(CallersOperation[Snapshot], frozen=True):
    operation = "engine.start"


class StopEngine(Operation[Snapshot], frozen=True):
    operation = "engine.stop"
    force: bool = False


class RestartEngine(CallersOperation[Snapshot], frozen=True):
    operation = "engine.restart"
    force: bool = False
    cold: bool = False
    """Restore and warm nothing."""


class CancelRequest(Operation[None], frozen=True):
    operation = "request.cancel"
    number: int


class AnswerNow(Operation[None], frozen=True):
    """Have every reply that is thinking go on to its answer, on a build that can."""

    operation = "request.answer_now"


class SleepEngine(Operation[Snapshot], frozen=True):
    operation = "engine.sleep"
    force: bool = False
    only_if_stopped: bool = False
    """Have a stopped engine serve on demand, and leave one alone that runs, has failed or is paused."""


class PauseEngine(Operation[Snapshot], frozen=True):
    """Free the GPU and refuse requests, for a time or until resumed. Running turns get a short while."""

    operation = "engine.pause"
    seconds: Annotated[float, Meta(gt=0, le=LONGEST_PAUSE_SECONDS)] | None = None
    force: bool = False


class ListPrograms(Operation[tuple[str, ...]], frozen=True):
    """The names of the running programs, to pause for. The likeliest come first."""

    operation = "programs.list"


class ResumeEngine(Operation[Snapshot], frozen=True):
    """End a pause: the engine is ready, asleep or stopped again, as it was before."""

    operation = "engine.resume"


class PutEngineBack(CallersOperation[Snapshot], frozen=True):
    """Leave the engine ready, asleep or stopped, as some work found it."""

    operation = "engine.put_back"
    state: EngineState
    anew: bool = False
    """The work started it with other options."""


class Quit(Operation[None], frozen=True):
    """Stop the engine without waiting for running turns, then end the runner."""

    operation = "quit"
    scope = "runner"


class LogPage(Struct, frozen=True):
    lines: tuple[str, ...]
    cursor: str
    """Pass it back to get what has been written since."""


LogSource = Literal["engine", "runner"]


class ReadLog(Operation[LogPage], frozen=True):
    """The lines after `cursor`, or without one the last `limit` lines."""

    operation = "log.read"
    source: LogSource = "engine"
    cursor: str | None = None
    limit: int = 200


class ChangeSettings(Operation[None], frozen=True):
    """Set the named settings; None puts one back to its default."""

    operation = "settings.change"
    values: dict[str, Any]


class DismissNotice(Operation[None], frozen=True):
    operation = "notice.dismiss"
    code: str


class CheckGateway(Operation[str], frozen=True):
    """Take up the stored token, and give the clients' endpoint if this runner holds its port."""

    operation = "gateway.check"
    scope = "runner"


class ComputerFacts(Struct, frozen=True):
    system: str
    release: str
    processor: str


class DescribeComputer(Operation[ComputerFacts], frozen=True):
    """The one on which the active machine's engine runs."""

    operation = "computer.describe"


class Ping(Operation[None], frozen=True):
    operation = "ping"
    scope = "runner"
