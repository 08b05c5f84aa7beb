"""Connecting Oh My Pi and other clients, and checking that it works."""

from pathlib import Path
from typing import Literal

from msgspec import Struct

from engine_runner.protocol.operation import Operation

KeyForm = Literal["command", "variable"]
"""How a client gets the token: by running `ninfer-tray token`, or from an environment variable."""
ThinkingLevel = Literal["off", "low", "medium", "xhigh"]


class ConnectChoices(Struct, frozen=True, kw_only=True):
    local_only: bool = False
    stateful: bool | None = None
    """Stateful Responses. None follows the lane: on where sessions are durable."""
    key_form: KeyForm = "command"
    make_default: bool = True
    keep_warm: bool = False
    """Also turn off what the agent does that empties the cache. A first connect preselects it."""
    thinking: ThinkingLevel | None = None
    """None leaves the level as it is."""
    lean_tools: bool = False
    """Also turn off the tools that few people use, which shortens every prompt."""
    progress: bool = False
    """Also show inside the agent what a turn waits for. Oh My Pi always does."""


class FileChange(Struct, frozen=True):
    path: str
    diff: str
    """A unified diff with the user's own values hidden; empty when the file stays as it is."""
    before: str
    after: str
    """With `before`, the SHA-256 of the file's bytes. It is empty for a missing file."""


class InForce(Struct, frozen=True):
    """A setting that connect leaves as it is, and that sends some of the agent's requests elsewhere."""

    sentence: str
    """It names the file or the variable, the key, and what goes where."""
    overrules: bool = False
    """Even an ordinary turn that is meant for the local model does not reach it."""


class ConnectPreview(Struct, frozen=True, kw_only=True):
    folder: str
    choices: ConnectChoices
    files: tuple[FileChange, ...]
    warnings: tuple[str, ...] = ()
    in_force: tuple[InForce, ...] = ()
    suggest_local_only: bool = False
    """The user has no other provider, and this is not the starter."""
    stateful: bool = False
    stateful_available: bool = False
    keep_warm_costs: str = ""
    lean_tools_costs: str = ""
    """What `lean_tools` gains and loses. Empty where the agent has no such choice."""
    progress_shows: str = ""
    """What `progress` adds. Empty where the agent has no such choice."""
    thinking_available: bool = False

    @property
    def diff(self) -> str:
        return "".join(file.diff for file in self.files)


class ConnectOutcome(Struct, frozen=True, kw_only=True):
    changed: tuple[str, ...] = ()
    backups: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()


class ConnectionStatus(Struct, frozen=True, kw_only=True):
    state: Literal["not_connected", "connected", "drifted"]
    folder: str
    drift: tuple[str, ...] = ()
    """One sentence for each way in which the files differ from what the engine needs."""
    choices: ConnectChoices | None = None
    """What the last connect chose. None means that there is nothing to undo."""
    in_force: tuple[InForce, ...] = ()
    """Those that overrule us are also in `drift`."""

    @property
    def remarks(self) -> tuple[str, ...]:
        """Every sentence of `drift` and `in_force`, once."""
        return tuple(dict.fromkeys((*self.drift, *(each.sentence for each in self.in_force))))


class AgentEntry(Struct, frozen=True, kw_only=True):
    name: str
    title: str
    program: str | None
    """None if it is not installed."""
    connection: ConnectionStatus
    last_seen: float | None = None
    """When its latest request came, in seconds since the epoch."""


class FollowEngine(Operation[None], frozen=True):
    """Bring every connected Oh My Pi folder up to date now, and renew the notice about drift."""

    operation = "agents.follow"
    scope = "runner"


class CheckResult(Struct, frozen=True):
    name: str
    title: str
    status: Literal["pass", "fail", "skipped"]
    detail: str
    """The evidence, the cause, or the reason."""
    seconds: float = 0.0


class Receipt(Struct, frozen=True, kw_only=True):
    """A run of `check`. It holds no secret, and the home folder is written `~`."""

    version: int = 1
    checked_at: str
    passed: bool
    app_version: str
    omp_version: str | None
    system: str
    lane: str | None
    profile: str | None
    family: str
    model_id: str
    context_tokens: int
    stateful: bool
    results: tuple[CheckResult, ...]
    agent: str = "omp"


class ClientSettings(Struct, frozen=True, kw_only=True):
    id: str
    name: str
    where: str
    """Where the text goes."""
    text: str
    notes: tuple[str, ...]
    docs: str
    """The address of the client's own documentation."""


class AgentCommand(Struct, frozen=True):
    argv: tuple[str, ...]
    environment: dict[str, str]
    folder: Path
