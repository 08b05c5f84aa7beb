"""What an open turn is doing, in the words that the window, the terminal and the agents all show."""

import math
import re

from engine_runner.protocol.history import OWN_CLIENT, ColdCause
from engine_runner.protocol.metrics import Activity, OpenRequest, PrefillProgress

_LONGEST_NAME = 40
_AGENTS = {
    "omp": "Oh My Pi",
    "pi": "Pi",
    "claude": "Claude Code",
    "codex": "Codex",
    "opencode": "OpenCode",
    "qwencode": "Qwen Code",
}
"""By the first word of their User-Agent."""
_WHY_COLD: dict[ColdCause, str] = {
    "new": "a new conversation",
    "restart": "the engine had restarted",
    "evicted": "other work took the cache",
    "cancelled": "a cancel emptied the cache",
    "system_changed": "the system prompt changed",
    "tools_changed": "the tools changed",
    "effort_changed": "the thinking level changed",
    "history_changed": "earlier messages were rewritten",
    "rebuilt": "the agent rebuilt the conversation",
    "resumed": "a resumed conversation",
    "unknown": "it was no longer in the cache",
}


def plain_name(name: str) -> str:
    """A name from outside, cut short and without any character that a terminal or a label would act on."""
    printable = "".join(character for character in name if character.isprintable())
    return printable if len(printable) <= _LONGEST_NAME else printable[: _LONGEST_NAME - 1] + "…"


def client_name(client: str) -> str:
    if client.startswith(OWN_CLIENT):
        return "NInfer Tray"
    first_word = re.split(r"[-_/]", client.lower())[0]
    return _AGENTS.get(first_word) or plain_name(client)


def project_name(folder: str | None, client: str) -> str:
    """The folder's last part, on any system. Work whose folder is not known goes by its client's name."""
    if folder is None:
        return client_name(client)
    last_part = re.split(r"[\\/]", folder.rstrip("\\/"))[-1]
    return plain_name(last_part or folder)


def why_cold(cause: ColdCause) -> str:
    """A few words, to stand after a colon or in brackets."""
    return _WHY_COLD[cause]


def name_of_blocker(waiter: OpenRequest, blocker: OpenRequest) -> str:
    """What to call the turn that another waits for."""
    if blocker.kind == "warm_up":
        return "a warm-up"
    if blocker.kind == "side" and blocker.project in (None, waiter.project):
        return f"a side request from {client_name(blocker.client)}"
    if blocker.name != waiter.name:
        return blocker.name
    return "a sub-agent" if blocker.kind == "sub_agent" else f"another turn in {blocker.name}"


def describe_open(request: OpenRequest, load_fraction: float | None = None) -> str:
    """The turn's sentence, without a full stop. `load_fraction` is how much of the model has been loaded."""
    match request.stage:
        case "loading":
            return f"Loading the model, {load_fraction:.0%}" if load_fraction else "Loading the model"
        case "waiting":
            return _describe_wait(request)
        case "reading" if request.kind == "warm_up":
            return f"Warming up: reading {_amount_to_read(request.reading)}"
        case "reading":
            cause = f" ({why_cold(request.cold_cause)})" if request.cold_cause else ""
            return f"Reading {_amount_to_read(request.reading)}{cause}"
        case "thinking":
            return "Thinking" + _tokens_so_far(request, request.thinking_tokens)
        case "answering":
            return "Answering" + _tokens_so_far(request, request.answer_tokens)


def _describe_wait(request: OpenRequest) -> str:
    match request.waiting_for:
        case "restore":
            return "Bringing the conversation back into the cache"
        case "warm_up":
            return "Waiting for a warm-up"
        case "other_model" if request.behind:
            return f"Waiting for {request.behind}, which uses another model"
        case "other_model":
            return "Waiting to switch models"
    return f"Waiting for {request.behind or 'the engine'}"


def _amount_to_read(progress: PrefillProgress | None) -> str:
    if progress is None or not progress.total_tokens:
        return "the prompt"
    if progress.done_tokens:
        amount = f"{_rounded(progress.done_tokens)} of {_rounded(progress.total_tokens)} tokens"
    else:
        amount = f"{'about ' if progress.estimated else ''}{_rounded(progress.total_tokens)} tokens"
    return amount if progress.seconds_left is None else f"{amount}, about {_time_left(progress.seconds_left)}"


def _time_left(seconds: float) -> str:
    return f"{max(1, math.ceil(seconds))} s" if seconds < 90 else f"{seconds / 60:.0f} min"


def _rounded(tokens: int) -> str:
    return f"{round(tokens, -2) if tokens >= 1000 else tokens:,}"


def _tokens_so_far(request: OpenRequest, tokens: int | None) -> str:
    if not tokens or tokens == 1:
        return ""
    return f", {'about ' if request.tokens_estimated else ''}{tokens:,} tokens"


def main_turn(activity: Activity) -> OpenRequest | None:
    """The open turn that a panel is about: the user's own work, and of that the oldest that is running.

    A title or the like takes that place only while there has been no other work.
    """
    has_had_work = activity.last_turn is not None and activity.last_turn.kind != "side"
    left_out = ("warm_up", "side") if has_had_work else ("warm_up",)
    turns = [each for each in activity.requests if each.kind not in left_out]
    return min(turns, key=lambda each: (each.kind == "side", each.is_waiting), default=None)


def context_in_use(activity: Activity) -> tuple[int | None, bool]:
    """The tokens of the main turn's conversation, or else of the last turn's, and whether that is a guess."""
    if turn := main_turn(activity):
        return turn.context_tokens, turn.context_estimated
    return activity.last_turn.context_tokens if activity.last_turn else activity.context_used_tokens, False
