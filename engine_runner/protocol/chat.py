"""The little of the chat completions API that the app uses to ask an engine something itself."""

from typing import Any

from msgspec import Struct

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
    if served.thinking and served.family == "llama.cpp":
        request["chat_template_kwargs"] = {"enable_thinking": False}
    elif served.thinking:
        request["reasoning_effort"] = "none"
    return request


def require_paris(served: Served, answer: str) -> None:
    """Asked for the capital of France, every NInfer model knows it. A tiny GGUF may not."""
    if served.family not in ("llama.cpp", "other") and "paris" not in answer.lower():
        raise TrayError(
            Code.WRONG_REPLY,
            "The engine answers, but could not name the capital of France.",
            "A card with too little free memory gives garbage. Close programs that use it, or pick a smaller "
            "context, and restart the engine.",
            (repr(answer[:300]),),
        )


class _Message(Struct):
    content: str | None = None
    reasoning_content: str | None = None


class _Choice(Struct):
    message: _Message


class Completion(Struct):
    choices: list[_Choice]

    @property
    def text(self) -> str:
        return "".join(c.message.content or c.message.reasoning_content or "" for c in self.choices).strip()
