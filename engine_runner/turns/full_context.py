"""Gets an agent past a full context where the error's words alone do not.

No error makes Codex compact: it stops, and every later turn fails too. It compacts only when a reply's usage
has reached its context. So it gets an empty reply whose usage is the engine's count of the prompt, marked as
not being the end of the turn. It then compacts, and goes on.

OpenCode compacts at each such error, for ever, even when what it keeps is too long. So after a few in a row,
any agent gets an error that it does not take for a full context.
"""

import re
from collections import Counter

import msgspec

from engine_runner.gateway.delivery import ReplyHead
from engine_runner.gateway.dialects import dialect_of, wordings
from engine_runner.protocol.request import RESPONSES, Request

_PROMPT_TOKENS = re.compile(rb"prompt is too long: (\d+) tokens")
_STREAM = ReplyHead(200, {"Content-Type": "text/event-stream"}, is_stream=True, length=None, engine_id=None)
_MOST_COMPACTIONS = 3
_MOST_SESSIONS = 256


class FullContexts:
    """Counts each agent's overflows since its session's last answer.

    A request for a summary has no tools. It is not counted, and gets the error so that it is cut down.
    """

    def __init__(self) -> None:
        self._in_a_row: Counter[tuple[str, str | None]] = Counter()

    def answered(self, request: Request) -> None:
        if session := _session_of(request):
            del self._in_a_row[session]

    def in_place_of(self, request: Request, head: ReplyHead, error: bytes) -> tuple[ReplyHead, bytes]:
        """What the client gets for the engine's reworded error, which is mostly that error itself."""
        too_long = _PROMPT_TOKENS.search(error)
        session = _session_of(request)
        if not (too_long and session):
            return head, error
        if len(self._in_a_row) > _MOST_SESSIONS:
            self._in_a_row.clear()
        self._in_a_row[session] += 1
        if self._in_a_row[session] > _MOST_COMPACTIONS:
            del self._in_a_row[session]
            return head, msgspec.json.encode({"type": "error", "error": wordings().still_full})
        is_first = self._in_a_row[session] == 1
        if is_first and request.route == RESPONSES and dialect_of(request.client).compacts_by_usage:
            return _STREAM, _empty_reply(int(too_long[1]))
        return head, error


def _session_of(request: Request) -> tuple[str, str | None] | None:
    prompt = request.prompt
    if prompt and prompt.has_tools and prompt.identity.agent:
        return prompt.identity.agent, prompt.identity.session
    return None


def _empty_reply(prompt_tokens: int) -> bytes:
    usage = {"input_tokens": prompt_tokens, "output_tokens": 0, "total_tokens": prompt_tokens}
    response = {"id": "resp_context_full", "status": "completed", "output": [], "usage": usage}
    event = {"type": "response.completed", "response": response | {"end_turn": False}}
    return b"event: response.completed\ndata: " + msgspec.json.encode(event) + b"\n\n"
