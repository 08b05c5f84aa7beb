"""The record of past requests. It holds counts and times, never a prompt or an answer."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from engine_runner.protocol.operation import Operation

MAX_PAGE_ROWS = 1000

OWN_CLIENT = "ninfer-tray"
"""How the name of each client that is the app itself begins."""
WARM_CLIENT = "ninfer-tray-warm"
BENCH_CLIENT = "ninfer-tray-bench"
"""The client name of `bench`, whose requests are slow on purpose and so raise no insight."""

RequestOutcome = Literal["done", "cancelled", "refused", "failed"]
"""Answered whole, dropped by the client, turned away with an error, or cut short by the engine."""

RequestKind = Literal["main", "side", "sub_agent", "warm_up"]
"""A turn of the user's conversation; a title, a summary or the like; a sub-agent's turn; or the app's own."""
ColdCause = Literal[
    "new", "restart", "evicted", "cancelled", "system_changed", "tools_changed", "effort_changed",
    "history_changed", "rebuilt", "resumed", "unknown",
]  # fmt: skip
Spoiled = Literal["loop", "output_limit", "empty", "tool_call_as_text", "stream_error"]

SortKey = Literal[
    "time",
    "client",
    "outcome",
    "prompt_tokens",
    "cached_tokens",
    "output_tokens",
    "queue_seconds",
    "prefill_seconds",
    "decode_seconds",
    "first_token_seconds",
    "total_seconds",
    "prefill_tok_s",
    "decode_tok_s",
    "draft_acceptance",
]
"""Each is also the name of a `RequestRecord` field."""

ExportFormat = Literal["csv", "json"]

_Count = Annotated[int, Meta(ge=0, le=2**53)]


class RequestRecord(Struct, frozen=True, kw_only=True):
    id: int = 0
    time: float
    """When it arrived, in seconds since the epoch."""
    client: str
    """From the User-Agent header, so it is the client's own text."""
    outcome: RequestOutcome
    status: int | None = None
    route: str = ""
    model_id: str | None = None
    profile: str | None = None
    prompt_tokens: int | None = None
    """The whole prompt, cached tokens included."""
    cached_tokens: int | None = None
    output_tokens: int | None = None
    queue_seconds: float | None = None
    prefill_seconds: float | None = None
    decode_seconds: float | None = None
    first_token_seconds: float | None = None
    total_seconds: float | None = None
    prefill_tok_s: float | None = None
    decode_tok_s: float | None = None
    draft_acceptance: float | None = None
    overlapped: bool = False
    """Another request was open at the same time."""
    shared_bytes: int | None = None
    """The engine's shared GPU memory at the time, on Windows."""
    conversation: str | None = None
    """An opaque id."""
    kind: RequestKind | None = None
    cold_cause: ColdCause | None = None
    cold_detail: str | None = None
    """What took the cache."""
    lost_seconds: float | None = None
    """Spent on reading again what the engine had read before."""
    saved_seconds: float | None = None
    """What reading the cached tokens would have taken."""
    spoiled: Spoiled | None = None
    """Set also when it was repaired."""
    repairs: tuple[str, ...] | None = None
    error_code: str | None = None
    energy_wh: float | None = None
    """What the card drew while it ran."""
    project: str | None = None
    """The agent's working folder, as the agent spells it."""
    warming_seconds: float | None = None
    """How long it waited for the app's own work on the cache. That is no part of `queue_seconds`."""
    loading_seconds: float | None = None
    """The part of `queue_seconds` in which the model was being loaded."""
    waited_for: str | None = None
    """What to call the turn that it waited for longest, which is usually the name of a project."""
    interrupted_seconds: float | None = None
    """Lost because the engine crashed, hung or was ended under it."""
    thinking_seconds: float | None = None
    """The part of `decode_seconds` that was thinking."""
    thinking_tokens: int | None = None
    """The part of `output_tokens` that was thinking. It is an estimate, unless the reply states it."""
    tools_called: tuple[str, ...] | None = None
    """The name of each call's tool, without its arguments."""

    @property
    def context_tokens(self) -> int | None:
        return None if self.prompt_tokens is None else self.prompt_tokens + (self.output_tokens or 0)


class HistoryFilter(Struct, frozen=True, kw_only=True):
    client: str | None = None
    """Any part of the client's name, in any case."""
    outcome: RequestOutcome | None = None
    since: float | None = None
    until: float | None = None


class RecordPage(Struct, frozen=True):
    rows: tuple[RequestRecord, ...]
    total: int
    """How many requests pass the filter."""
    clients: tuple[str, ...]
    """The clients in the whole history, to offer as filters."""


class DayTotal(Struct, frozen=True, kw_only=True):
    day: str
    """The local date, as YYYY-MM-DD."""
    requests: int
    unfinished: int
    """Requests with any outcome but `done`."""
    prompt_tokens: int
    cached_tokens: int
    output_tokens: int
    prefill_seconds: float
    decode_seconds: float
    decode_tok_s: float | None
    saved_seconds: float = 0
    lost_seconds: float = 0
    energy_wh: float = 0


class ReadHistory(Operation[RecordPage], frozen=True):
    """One page. Unknown values sort last in both directions."""

    operation = "history.read"
    filter: HistoryFilter = HistoryFilter()
    sort: SortKey = "time"
    descending: bool = True
    offset: _Count = 0
    limit: Annotated[int, Meta(ge=1, le=MAX_PAGE_ROWS)] = 200


class Happening(Struct, frozen=True):
    """Something that befell the engine, and explains the turns around it."""

    time: float
    kind: Literal["start", "sleep", "pause", "stop", "crash", "failure", "step_down", "switch"]
    """Only older releases noted each `start`."""
    title: str
    hint: str = ""


class ReadHappenings(Operation[tuple[Happening, ...]], frozen=True):
    """Newest first."""

    operation = "history.happenings"
    since: float = 0
    limit: Annotated[int, Meta(ge=1, le=MAX_PAGE_ROWS)] = 200
    until: float | None = None


class ReadDailyTotals(Operation[tuple[DayTotal, ...]], frozen=True):
    """The latest days that had a request, newest first. Totals outlive the requests that they count."""

    operation = "history.days"
    limit: _Count = 30


class ClearHistory(Operation[int], frozen=True):
    """Erase every request and total. Gives the number of requests erased."""

    operation = "history.clear"


class ExportHistory(Operation[int], frozen=True):
    """Write the requests that pass the filter to an absolute path, oldest first. Gives their number."""

    operation = "history.export"
    path: str
    format: ExportFormat = "csv"
    filter: HistoryFilter = HistoryFilter()
