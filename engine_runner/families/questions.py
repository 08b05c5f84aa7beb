"""The little of the chat completions API that the app uses to ask an engine something itself."""

from typing import Any

from engine_runner.families.known import FAMILIES
from engine_runner.formats.json_values import field_at
from engine_runner.formats.text import abridge
from engine_runner.protocol.advice import SEE_LOG
from engine_runner.protocol.codes import Code
from engine_runner.protocol.errors import TrayError
from engine_runner.protocol.serving import Served


def chat_request(served: Served, prompt: str, *, max_tokens: int) -> dict[str, Any]:
    """A repeatable request that spends no tokens on thinking."""
    request: dict[str, Any] = {
        "model": served.model_id,
        "messages": [{"role": "user", "content": prompt}],
        "max_tokens": max_tokens,
        "temperature": 0,
    }
    return request | dict(FAMILIES[served.family].without_thinking) if served.thinking else request


def require_paris(served: Served, answer: str) -> None:
    if FAMILIES[served.family].knows_facts and "paris" not in answer.lower():
        raise TrayError(
            Code.WRONG_REPLY,
            "The engine answers, but could not name the capital of France.",
            "A card with too little free memory gives garbage. Close programs that use it, or pick a smaller "
            "context, and restart the engine.",
            (repr(answer[:300]),),
        )


def answer_in(reply: Any) -> str:
    """Empty if the decoded reply holds none."""
    message = field_at(reply, "choices", 0, "message")
    return str(field_at(message, "content") or field_at(message, "reasoning_content") or "").strip()


def no_reply(evidence: object) -> TrayError:
    title = "The engine started but gave no answer."
    return TrayError(Code.NO_REPLY, title, SEE_LOG, (abridge(str(evidence)),))
