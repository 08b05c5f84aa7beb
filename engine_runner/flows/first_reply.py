"""A real answer through the gateway, with the speed that the engine reported for it."""

import time
from collections.abc import Callable
from dataclasses import dataclass

import httpx
import msgspec

from engine_runner.client import Client, TrayError
from engine_runner.formats.text import abridge
from engine_runner.protocol.chat import Completion, chat_request, require_paris
from engine_runner.protocol.codes import Code
from engine_runner.protocol.history import HistoryFilter, ReadHistory, RequestRecord

_POLL_SECONDS = 0.05
PROMPT = "Name the capital of France, then describe it in three sentences."
_USER_AGENT = "ninfer-tray"
_RECORD_PATIENCE_SECONDS = 10


class OwnRequest:
    """Make it before sending. It goes by the history's order, as another machine's clock may be off."""

    def __init__(self, client: Client, user_agent: str) -> None:
        self._client = client
        self._newest = ReadHistory(HistoryFilter(client=user_agent), limit=1)
        self._before = client.call(self._newest, spawn=False).rows

    def record(
        self, patience_seconds: float, meanwhile: Callable[[], None] | None = None
    ) -> RequestRecord | None:
        """It reaches the history a moment after the answer, once the engine has logged its timings."""
        deadline = time.monotonic() + patience_seconds
        while (rows := self._client.call(self._newest, spawn=False).rows) == self._before:
            if time.monotonic() > deadline:
                return None
            time.sleep(_POLL_SECONDS)
            if meanwhile:
                meanwhile()
        return rows[0] if rows else None


@dataclass(frozen=True)
class FirstReply:
    prompt: str
    text: str
    decode_tok_s: float | None
    """None if the engine reported no timings."""


def first_reply(client: Client, prompt: str = PROMPT, max_tokens: int = 96) -> FirstReply:
    """The engine must be ready, and `prompt` must ask for the capital of France."""
    token, status = client.token(), client.status()
    if status.served is None:
        raise TrayError(Code.NOT_SET_UP, "There is no engine to ask.", "Run `ninfer-tray setup`.")
    own = OwnRequest(client, _USER_AGENT)
    try:
        response = httpx.post(
            f"{status.endpoint}/chat/completions",
            json=chat_request(status.served, prompt, max_tokens=max_tokens),
            headers={"Authorization": f"Bearer {token}", "User-Agent": _USER_AGENT},
            timeout=300,
            trust_env=False,
        )
        text = msgspec.json.decode(response.content, type=Completion).text if response.is_success else ""
        evidence = f"HTTP {response.status_code}: {abridge(response.text)}"
    except (httpx.HTTPError, msgspec.DecodeError) as error:
        text, evidence = "", str(error) or type(error).__name__
    if not text:
        raise TrayError(
            Code.NO_REPLY, "The engine started but gave no answer.", "See `ninfer-tray logs`.", (evidence,)
        )
    require_paris(status.served, text)
    record = own.record(_RECORD_PATIENCE_SECONDS)
    return FirstReply(prompt, text, record.decode_tok_s if record else None)
