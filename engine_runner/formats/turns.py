"""Why a turn was slow, cold, refused or spoiled, and what to do, in words."""

from collections import Counter

from engine_runner.formats.progress import why_cold
from engine_runner.formats.turn_time import TimePart, thinking_share, time_spent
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
        "The agent rewrote earlier messages, as it does when it shortens a long conversation.",
        "Connect with “Keep the cache warm”. A larger context makes that rarer.",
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
    "empty": (
        "The model gave an empty reply.",
        "Have the agent shorten the conversation, or begin a new one.",
    ),
    "tool_call_as_text": (
        "The model wrote a tool call as text.",
        "The app repairs whole calls. A newer engine, or a shorter conversation, has fewer of them.",
    ),
    "stream_error": ("The engine gave up in the middle of a reply.", "See the engine's log."),
}
_TOO_LONG = (
    "The prompt was longer than the context.",
    "Have the agent shorten the conversation, or choose a larger context.",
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
_SPOILED_IN_SHORT: dict[Spoiled, str] = {
    "loop": "went in circles",
    "output_limit": "used up its reply limit",
    "empty": "an empty reply",
    "tool_call_as_text": "a tool call came as text",
    "stream_error": "the engine gave up",
}
_ERRORS_IN_SHORT = {
    _TOO_LONG: "too long for the context",
    _CROWDED: "too many requests",
    _LOST: "the engine ended",
}
_PICTURE_LEFT_OUT = "A picture was left out, because the engine could not take it."
_REPAIRS_THAT_MATTER = {
    "picture": "A picture was left out, because this model reads only text.",
    "stray_picture": _PICTURE_LEFT_OUT,
    "odd_picture": _PICTURE_LEFT_OUT,
    "every_picture": _PICTURE_LEFT_OUT,
    "old_pictures": "The oldest pictures were left out, because there were more than the engine takes.",
    "document": "A document was left out, because the engine reads only text and pictures.",
    "unknown_part": "A part that the engine cannot read, such as sound, was left out.",
    "tool_call": "The app made a real tool call of the text.",
    "ask_again": "The app ended the reply, so that the agent would ask again.",
    "end_loop": "The app ended the reply, so that the agent would ask again.",
    "cold_restart": "The app restarted the engine, after several garbled replies in a row.",
}
"""The others only fit a request's shape to the engine. The history's `repairs` names them all."""
_NOTICEABLE_SECONDS = 2.0
_SLOW_SECONDS = 5.0
_NOTICEABLE_SHARE = 0.25


def explain_cold(cause: ColdCause, evicted_by: str | None) -> tuple[str, str]:
    what, remedy = _COLD[cause]
    return what.format(evicted_by=evicted_by or "another request"), remedy


def explain_spoiled(spoiled: Spoiled) -> tuple[str, str]:
    return _SPOILED[spoiled]


def turn_mark(record: RequestRecord) -> str:
    """A few words on a fault or a cold cache, for a table of figures."""
    if record.kind == "warm_up":
        return "warm-up"
    return _fault_in_short(record) or _cold_in_short(record)


def turn_kind(record: RequestRecord) -> str:
    return _KINDS.get(record.kind or "", "Turn")


def turn_title(record: RequestRecord) -> str:
    """What the turn did: the tools that it called, or else what kind of turn it was."""
    if tools := tools_in_words(record):
        return f"Sub-agent: {tools}" if record.kind == "sub_agent" else f"Called {tools}"
    if record.kind in _KINDS:
        return turn_kind(record)
    if record.spoiled in ("empty", "output_limit"):
        return "No answer"
    return {"done": "Answered", "cancelled": "Cancelled", "refused": "Refused"}.get(record.outcome, "Failed")


def tools_in_words(record: RequestRecord) -> str:
    calls = Counter(record.tools_called or ())
    return ", ".join(name if times == 1 else f"{name} ×{times}" for name, times in calls.items())


def turn_note(record: RequestRecord) -> str:
    """The one thing most worth knowing about it, in a few words: what went wrong, or why it was slow."""
    if fault := _fault_in_short(record):
        return fault
    parts = time_spent(record)
    if record.outcome == "cancelled":
        return _cancelled_in_short(parts)
    delay = max(filter(_is_delay, parts), key=lambda part: part.seconds, default=None)
    least = max(_NOTICEABLE_SECONDS, _NOTICEABLE_SHARE * (record.total_seconds or 0))
    if delay and (delay.seconds >= least or was_held_up(record)):
        return _delay_in_short(record, delay)
    share = thinking_share(record)
    return _cold_in_short(record) or (f"{share:.0%} thinking" if share else "")


def was_held_up(record: RequestRecord) -> bool:
    """Whether something other than its own reply made it slow."""
    before_reply = sum(part.seconds for part in time_spent(record) if _is_delay(part))
    return before_reply >= max(_SLOW_SECONDS, _NOTICEABLE_SHARE * (record.total_seconds or 0))


def _fault_in_short(record: RequestRecord) -> str:
    if record.spoiled:
        return _SPOILED_IN_SHORT[record.spoiled]
    if record.error_code is None or record.outcome == "cancelled":
        return ""
    explanation = _ERRORS.get(record.error_code, ("", ""))
    return _ERRORS_IN_SHORT.get(explanation) or record.error_code.replace("_", " ").replace(".", " ")


def _cold_in_short(record: RequestRecord) -> str:
    if record.cold_cause is None:
        return ""
    cause = why_cold(record.cold_cause)
    return cause if record.cold_cause in ("new", "resumed") else f"cold: {cause}"


def _cancelled_in_short(parts: list[TimePart]) -> str:
    headings = [part.heading for part in parts if part.kind != "other"]
    return f"while {headings[-1][0].lower()}{headings[-1][1:]}" if headings else ""


def _is_delay(part: TimePart) -> bool:
    return part.kind not in ("thinking", "answering", "writing", "other")


def _delay_in_short(record: RequestRecord, delay: TimePart) -> str:
    took = format_duration(delay.seconds)
    match delay.kind:
        case "waiting":
            return f"waited {took} for {record.waited_for or 'the engine'}"
        case "loading":
            return f"{took} to load the model"
        case "warming":
            return f"{took} to read it into the cache"
        case "interrupted":
            return f"lost {took} when the engine ended"
        case _:
            return f"read for {took}: {why_cold(record.cold_cause) if record.cold_cause else 'much new text'}"


def turn_findings(record: RequestRecord) -> list[tuple[str, str]]:
    """Each thing that is worth knowing about it, with what to do."""
    told = []
    if record.kind == "warm_up":
        told.append(
            ("The app read the conversation back into the cache, so that you would not wait for it.", "")
        )
    if record.spoiled:
        told.append(explain_spoiled(record.spoiled))
    elif code := record.error_code:
        told.append(_ERRORS.get(code, (f"It ended with the error {code}.", "See the engine's log.")))
    elif record.outcome == "cancelled" and record.kind != "warm_up":
        told.append(
            ("The agent stopped waiting for it.", "If you did not cancel it, raise the agent's timeout.")
        )
    told += filter(None, (_explain_delay(record, part) for part in time_spent(record)))
    if record.cold_cause:
        told.append(_explain_cold_turn(record, record.cold_cause))
    repairs = dict.fromkeys(_REPAIRS_THAT_MATTER.get(name) for name in record.repairs or ())
    return told + [(repair, "") for repair in repairs if repair]


def _explain_cold_turn(record: RequestRecord, cause: ColdCause) -> tuple[str, str]:
    what, remedy = explain_cold(cause, record.cold_detail)
    if cause == "new":
        return what, f"The engine had to read the whole prompt. {remedy}"
    cost = f", which cost {format_duration(record.lost_seconds)}" if record.lost_seconds else ""
    return f"It was cold. {what}", f"The engine had to read the conversation again{cost}. {remedy}"


def _explain_delay(record: RequestRecord, part: TimePart) -> tuple[str, str] | None:
    took = format_duration(part.seconds)
    if part.kind == "interrupted" and record.outcome == "done":
        return f"The engine ended under it after {took}, and the app sent it again.", ""
    if part.seconds < _NOTICEABLE_SECONDS:
        return None
    match part.kind:
        case "waiting" if record.waited_for or record.overlapped:
            return f"It waited {took} for {record.waited_for or 'another turn'}.", ""
        case "loading":
            return f"It waited {took} for the model to load.", ""
        case "warming":
            return f"It waited {took} while the app brought its conversation into the cache.", ""
    return None


def explain_turn(record: RequestRecord) -> list[str]:
    return [" ".join(finding).strip() for finding in turn_findings(record)]
