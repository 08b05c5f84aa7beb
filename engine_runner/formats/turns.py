"""Why a turn was slow, cold, refused or spoiled, and what to do, in words."""

from engine_runner.formats.units import format_duration
from engine_runner.protocol.codes import Code
from engine_runner.protocol.history import ColdCause, RequestRecord, Spoiled

_COLD: dict[ColdCause, tuple[str, str]] = {
    "new": ("It began a new conversation.", "The turns after it will be faster."),
    "restart": (
        "The engine had started again, with an empty cache.",
        "Let it sleep less often, or leave it a moment to warm up after a restart.",
    ),
    "evicted": (
        "The cache was taken by {evicted_by}.",
        "Connect with “Keep the cache warm”, and work in one conversation at a time.",
    ),
    "cancelled": (
        "The turn before it was cancelled, which empties this engine's cache.",
        "After a cancel the app reads the conversation back in, so a short wait helps.",
    ),
    "system_changed": (
        "The system prompt changed, as it does with new project rules or a new date.",
        "Change rules between conversations, not inside one.",
    ),
    "tools_changed": (
        "The list of tools changed.",
        "Add tools and MCP servers before you begin a conversation.",
    ),
    "effort_changed": ("The thinking level changed.", "Keep one level for a whole conversation."),
    "history_changed": (
        "The agent rewrote earlier messages, as it does when it compacts.",
        "Connect with “Keep the cache warm”. A larger context compacts less often.",
    ),
    "rebuilt": (
        "The agent sent the conversation back in another form, as some do when they resume.",
        "Leave the session open, if you will go on with it soon.",
    ),
    "resumed": (
        "The agent resumed a conversation that the engine did not have in this form.",
        "The turns after it will be faster.",
    ),
    "unknown": (
        "The engine no longer had it, and the app saw no cause.",
        "If that keeps happening, see the engine's log.",
    ),
}
_SPOILED: dict[Spoiled, tuple[str, str]] = {
    "loop": ("The model went in circles.", "Choose a lower thinking level, or a less compressed model."),
    "output_limit": (
        "The model used up its reply limit before it answered.",
        "Choose a lower thinking level.",
    ),
    "empty": ("The model gave an empty reply.", "Compact the conversation, or begin a new one."),
    "tool_call_as_text": (
        "The model wrote a tool call as text.",
        "The app repairs whole calls. A newer engine, or a shorter conversation, has fewer of them.",
    ),
    "stream_error": ("The engine gave up in the middle of a reply.", "See the engine's log."),
}
_TOO_LONG = (
    "The prompt was longer than the context.",
    "Compact the conversation, or choose a larger context.",
)
_CROWDED = ("More requests were open than the engine takes.", "Run fewer agents at once.")
_LOST = ("The engine ended while it answered.", "Send it again. The engine's log says why it ended.")
_ERRORS = {
    "context_length_exceeded": _TOO_LONG,
    "exceed_context_size_error": _TOO_LONG,
    "request_queue_timeout": _CROWDED,
    "server_overloaded": _CROWDED,
    "vision_disabled": (
        "It held an image, which this profile does not read.",
        "Choose one that reads images.",
    ),
    Code.TOO_MANY_REQUESTS: _CROWDED,
    Code.ENGINE_LOST: _LOST,
    Code.ENGINE_CRASHED: _LOST,
    Code.ENGINE_PAUSED: ("The engine was paused.", "Resume it, and send the turn again."),
    Code.ENGINE_STOPPED: ("The engine was stopped.", "Start it, or let it sleep, from which it wakes."),
    Code.MODEL_NOT_FOUND: ("It named a model that is not installed.", "Connect the agent again."),
    Code.SWITCH_FAILED: ("The model that it named did not start.", "See the engine's log."),
    Code.REQUEST_CANCELLED: ("You cancelled it.", ""),
    Code.REQUEST_TOO_LARGE: ("The request was too large.", "Send fewer or smaller images."),
}
_KINDS = {"side": "Side request", "sub_agent": "Sub-agent", "warm_up": "Warm-up"}


def explain_cold(cause: ColdCause, evicted_by: str | None) -> tuple[str, str]:
    what, remedy = _COLD[cause]
    return what.format(evicted_by=evicted_by or "another request"), remedy


def explain_spoiled(spoiled: Spoiled) -> tuple[str, str]:
    return _SPOILED[spoiled]


def turn_mark(record: RequestRecord) -> str:
    """A word or two for a table."""
    if record.kind == "warm_up":
        return "warm-up"
    fault = record.spoiled or record.error_code or (record.cold_cause and f"cold: {record.cold_cause}")
    return (fault or "").replace("_", " ")


def turn_kind(record: RequestRecord) -> str:
    return _KINDS.get(record.kind or "", "Turn")


def turn_findings(record: RequestRecord) -> list[tuple[str, str]]:
    """Each thing that is worth knowing about it, with what to do."""
    told = []
    if record.kind == "warm_up":
        told.append(
            ("The app read the conversation back into the cache, so that you would not wait for it.", "")
        )
    if record.cold_cause:
        what, remedy = explain_cold(record.cold_cause, record.cold_detail)
        cost = (
            f" Reading it again took {format_duration(record.lost_seconds)}." if record.lost_seconds else ""
        )
        told.append((f"It was cold. {what}{cost}", remedy))
    if (record.warming_seconds or 0) >= 1:
        waited = format_duration(record.warming_seconds)
        told.append((f"It waited {waited} while the app brought its conversation into the cache.", ""))
    if record.spoiled:
        told.append(explain_spoiled(record.spoiled))
    elif code := record.error_code:
        told.append(_ERRORS.get(code, (f"It ended with the error {code}.", "See the engine's log.")))
    elif record.outcome == "cancelled" and record.kind != "warm_up":
        told.append(
            ("The client stopped waiting for it.", "If you did not cancel it, raise the client's timeout.")
        )
    if record.repairs:
        told.append((f"Repairs: {', '.join(record.repairs)}.", ""))
    return told


def explain_turn(record: RequestRecord) -> list[str]:
    return [" ".join(finding).strip() for finding in turn_findings(record)]


def time_spent(record: RequestRecord) -> dict[str, float]:
    """Waiting is all that the engine did not count, so it includes a start or a wake."""
    reading, writing = record.prefill_seconds or 0, record.decode_seconds or 0
    waiting = max(record.queue_seconds or 0, (record.total_seconds or 0) - reading - writing)
    return {"Waiting": waiting, "Reading the prompt": reading, "Writing the reply": writing}
