"""What every operation has: a request struct with a name and a result type, a caller, and progress."""

import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, ClassVar, Generic, Literal, TypeVar, get_args

from msgspec import Raw, Struct, field

from engine_runner.protocol.errors import Problem

PROTOCOL_VERSION = 1
R = TypeVar("R")
_NAMES = frozenset(
    {"PATH", "PATHEXT", "LD_LIBRARY_PATH", "XDG_CACHE_HOME", "SSH_AUTH_SOCK", "GITHUB_API_URL"}
    | {"OLLAMA_MODELS", "LLAMA_CACHE"}
    | {"HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY", "SSL_CERT_FILE", "SSL_CERT_DIR"}
)
_PREFIXES = ("NINFER_", "HF_", "HUGGING", "CUDA", "DOCKER_")
ENTERED_HUB_TOKEN = "HF_TOKEN_ENTERED"
"""Carries a Hugging Face token that the user typed, so that a message can tell it from HF_TOKEN."""
JobState = Literal["running", "done", "failed", "cancelled"]


# An operation is a request struct, its result type and its name. One route serves them all.


class Operation(Struct, Generic[R], frozen=True):
    """A request whose reply is an `R`. Subclasses set `operation` and are `frozen=True`."""

    operation: ClassVar[str]
    scope: ClassVar[Literal["runner", "machine"]] = "machine"
    """Whom it is for: the runner that is asked, or the active machine, to whose runner it is passed on."""

    @classmethod
    def result_type(cls) -> Any:
        (result,) = get_args(cls.__orig_bases__[0])  # type: ignore[attr-defined]
        return result


# The caller's own context. The runner's environment is that of whoever happened to start it.


def belongs_to_caller(name: str) -> bool:
    upper = name.upper()
    return upper in _NAMES or upper.startswith(_PREFIXES)


class Caller(Struct, frozen=True):
    """The variables and the folder that an operation should use instead of the runner's."""

    variables: dict[str, str] = {}
    folder: str = ""

    @classmethod
    def current(cls) -> "Caller":
        try:
            folder = os.getcwd()  # noqa: PTH109
        except FileNotFoundError:
            folder = ""
        variables = {name: value for name, value in os.environ.items() if belongs_to_caller(name)}
        if sys.platform == "win32" and (qt := sys.modules.get("PySide6")) and "PATH" in variables:
            # Importing it put its folder first, where an engine would find Qt's C++ runtime.
            entries = variables["PATH"].split(os.pathsep)
            variables["PATH"] = os.pathsep.join(e for e in entries if Path(e) != Path(qt.__path__[0]))
        return cls(variables, folder)

    def with_hub_token(self, token: str) -> "Caller":
        return Caller(self.variables | {ENTERED_HUB_TOKEN: token}, self.folder)

    def environment(self) -> dict[str, str]:
        """A whole environment for a child process: this process's, with the caller's part swapped in."""
        own = {name: value for name, value in os.environ.items() if not belongs_to_caller(name)}
        return own | self.variables


class CallersOperation(Operation[R], frozen=True, kw_only=True):
    """One whose result depends on who asks, since it reads variables or relative paths."""

    caller: Caller = field(default_factory=Caller.current)


class LongOperation(CallersOperation[R], frozen=True):
    """An operation that runs as a job: it reports progress, can be cancelled and outlives its client."""

    doing: ClassVar[str]

    def job_title(self) -> str:
        return self.doing


class Progress(Struct, frozen=True):
    """Where one item of a job stands. A job keeps the latest `Progress` for each `item`."""

    item: str
    phase: str
    done: int | None = None
    total: int | None = None
    unit: Literal["bytes", "steps"] = "bytes"
    per_second: float | None = None
    seconds_left: float | None = None
    finished: bool = False


Report = Callable[[Progress], None]
"""How work tells its progress. The runner's is cheap and may be called from any thread."""


class Job(Struct, frozen=True):
    id: str
    operation: str
    title: str
    state: JobState = "running"
    progress: tuple[Progress, ...] = ()
    error: Problem | None = None


class JobResult(Operation[Raw], frozen=True):
    """Wait for a job to end and give its result, or raise its error."""

    operation = "job.result"
    id: str


class CancelJob(Operation[None], frozen=True):
    """Stop a job and wait until it has cleaned up."""

    operation = "job.cancel"
    id: str
