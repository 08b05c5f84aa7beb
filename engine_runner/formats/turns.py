"""Why a turn was cold or spoiled, and what to do, in words."""

from engine_runner.formats.units import format_duration
from engine_runner.protocol.history import ColdCause, RequestRecord, Spoiled
from engine_runner.protocol.metrics import OpenRequest

_COLD: dict[ColdCause, tuple[str, str]] = {
    "new": ("It began a new conversation.", "The turns after it will be faster."),
    "restart": (
        "The engine had started again, with an empty cache.",
        "Let it sleep less often, or leave it a moment to warm up after a restart.",
    ),
    "evicted": (
        "The cache was taken by {taker}.",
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


def explain_cold(cause: ColdCause, taker: str | None) -> tuple[str, str]:
    what, remedy = _COLD[cause]
    return what.format(taker=taker or "another request"), remedy


def explain_spoiled(spoiled: Spoiled) -> tuple[str, str]:
    return _SPOILED[spoiled]


def turn_mark(record: RequestRecord) -> str:
    """A word or two for a table."""
    if record.kind == "warm_up":
        return "warm-up"
    fault = record.spoiled or record.error_code or (record.cold_cause and f"cold: {record.cold_cause}")
    return (fault or "").replace("_", " ")


def explain_turn(record: RequestRecord) -> list[str]:
    """A paragraph for each thing that is worth knowing about it."""
    told = []
    if record.kind == "warm_up":
        told.append("The app read the conversation back into the cache, so that you would not wait for it.")
    if record.cold_cause:
        what, remedy = explain_cold(record.cold_cause, record.cold_detail)
        cost = (
            f" Reading it again took {format_duration(record.lost_seconds)}." if record.lost_seconds else ""
        )
        told.append(f"It was cold. {what}{cost} {remedy}")
    if record.spoiled:
        told.append(" ".join(explain_spoiled(record.spoiled)))
    if record.error_code and not record.spoiled:
        told.append(f"It ended with the error {record.error_code}.")
    if record.repairs:
        told.append(f"Repairs: {', '.join(record.repairs)}.")
    return told


def describe_open(request: OpenRequest) -> str:
    if request.kind == "warm_up":
        return "Warming the conversation up"
    if request.answering or request.thinking:
        return "Answering" if request.answering else "Thinking"
    cause = request.cold_cause
    return f"Reading it all. {explain_cold(cause, request.cold_detail)[0]}" if cause else "Reading the prompt"
