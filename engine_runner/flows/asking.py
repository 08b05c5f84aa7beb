"""The app's own questions through the gateway, and the figures that the engine reported for them."""

import asyncio
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import httpx

from engine_runner.client import Client
from engine_runner.families.questions import answer_in, chat_request, no_reply, require_paris
from engine_runner.formats.json_values import decoded, field_at
from engine_runner.protocol.errors import cancelled, not_set_up
from engine_runner.protocol.history import OWN_CLIENT, HistoryFilter, ReadHistory, RequestRecord
from engine_runner.protocol.lifecycle import CheckGateway

_POLL_SECONDS = 0.05
PROMPT = "Name the capital of France, then describe it in three sentences."
_RECORD_PATIENCE_SECONDS = 30
_ANSWER_SECONDS = 1800
_TRIAL_TOKENS = 400


@dataclass
class Asker:
    """Every method blocks. Setting `cancel` drops the connection, which ends the engine's work too."""

    client: Client
    name: str = OWN_CLIENT
    cancel: threading.Event = field(default_factory=threading.Event)

    def __post_init__(self) -> None:
        self._headers = {"Authorization": f"Bearer {self.client.token()}", "User-Agent": self.name}
        self._endpoint = self.client.call(CheckGateway())

    def post(self, route: str, request: dict[str, Any], on_text: Callable[[str], None] | None = None) -> Any:
        """The decoded reply, unless it is streamed to `on_text`. Raises TrayError `no_reply` for none."""

        async def unless_cancelled() -> Any:
            posting = asyncio.create_task(self._post(route, request, on_text))
            try:
                while not (await asyncio.wait([posting], timeout=_POLL_SECONDS))[0]:
                    check_cancelled(self.cancel)
                return posting.result()
            except httpx.HTTPError as error:
                raise no_reply(str(error) or type(error).__name__) from error

        return asyncio.run(unless_cancelled())

    def timed(
        self, request: dict[str, Any], on_text: Callable[[str], None] | None = None
    ) -> tuple[Any, RequestRecord | None]:
        """A chat completion and its record, found by order, as another machine's clock may be off."""
        newest = ReadHistory(HistoryFilter(client=self.name), limit=1)
        before = self.client.call(newest, spawn=False).rows
        reply = self.post("/chat/completions", request, on_text)
        deadline = time.monotonic() + _RECORD_PATIENCE_SECONDS
        while (rows := self.client.call(newest, spawn=False).rows) == before and time.monotonic() < deadline:
            self.cancel.wait(_POLL_SECONDS)
            check_cancelled(self.cancel)
        return reply, rows[0] if rows and rows != before else None

    async def _post(self, route: str, request: dict[str, Any], on_text: Callable[[str], None] | None) -> Any:
        body = request | {"stream": True} if on_text else request
        async with (
            # Plain HTTP on loopback: loading certificates for each request would only cost time.
            httpx.AsyncClient(timeout=_ANSWER_SECONDS, trust_env=False, verify=False) as http,
            http.stream("POST", self._endpoint + route, json=body, headers=self._headers) as response,
        ):
            if on_text and response.is_success:
                async for line in response.aiter_lines():
                    event = decoded(line.removeprefix("data:").encode())
                    if error := field_at(event, "error", "message"):
                        raise no_reply(error)
                    if piece := field_at(event, "choices", 0, "delta", "content"):
                        on_text(piece)
                return None
            reply = decoded(await response.aread())
        if not response.is_success or reply is None:
            said = field_at(reply, "error", "message") or response.text
            raise no_reply(f"HTTP {response.status_code}: {said}")
        return reply


def check_cancelled(cancel: threading.Event) -> None:
    if cancel.is_set():
        raise cancelled()


@dataclass(frozen=True)
class FirstReply:
    prompt: str
    text: str
    decode_tok_s: float | None
    """None if the engine reported no timings."""


def first_reply(client: Client, prompt: str = PROMPT, max_tokens: int = 96) -> FirstReply:
    """The engine must be ready, and `prompt` must ask for the capital of France."""
    if (served := client.status().served) is None:
        raise not_set_up()
    asker = Asker(client)
    reply, record = asker.timed(chat_request(served, prompt, max_tokens=max_tokens))
    if not (text := answer_in(reply)):
        raise no_reply(reply)
    require_paris(served, text)
    return FirstReply(prompt, text, record.decode_tok_s if record else None)


def try_prompt(
    client: Client, prompt: str, on_text: Callable[[str], None], cancel: threading.Event
) -> RequestRecord | None:
    """Starts the engine if need be. The record has the engine's own figures for the reply."""
    if (served := client.start().served) is None:
        raise not_set_up()
    return Asker(client, cancel=cancel).timed(
        chat_request(served, prompt, max_tokens=_TRIAL_TOKENS), on_text
    )[1]
