"""Sends the benchmark's requests through the gateway, and reads back the engine's own figures for them."""

import asyncio
import random
import secrets
import threading
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any, TypeVar

import httpx
import msgspec

from engine_runner.client import Client, TrayError
from engine_runner.flows.first_reply import OwnRequest
from engine_runner.formats.text import abridge
from engine_runner.protocol.chat import Completion, chat_request
from engine_runner.protocol.codes import Code
from engine_runner.protocol.history import BENCH_CLIENT, RequestRecord
from engine_runner.protocol.serving import Served

_SUBJECTS = ("The scheduler", "A worker", "The cache", "Each client", "The index", "A replica", "The parser")
_VERBS = ("retries", "rejects", "compacts", "signs", "splits", "measures", "forwards", "expires", "sorts")
_OBJECTS = ("stale entries", "large uploads", "the journal", "open leases", "daily reports", "failed jobs")
_WHEN = ("after a restart", "under heavy load", "once an hour", "when the disk fills", "before each release")
_WARM_UP_CHARACTERS = (100, 700)
_WARM_UP_TOKENS = 8
_POLL_SECONDS = 0.05
_RECORD_PATIENCE_SECONDS = 30
T = TypeVar("T")


# The benchmark's prompts. The text is made up and varied, since a repeated sentence flatters drafting.


def notes(characters: int, seed: int) -> str:
    """Notes on an imaginary system: the same for the same seed, so that runs can be compared."""
    dice = random.Random(seed)
    lines, length = [], 0
    while length < characters:
        words = " ".join(dice.choice(part) for part in (_SUBJECTS, _VERBS, _OBJECTS, _WHEN))
        lines.append(f"{words}, at most {dice.randint(2, 99)} times.")
        length += len(lines[-1]) + 1
    return "\n".join(lines)


def prose_prompt(label: str, background: str, output_tokens: int) -> str:
    """`label` comes first and is new each time, so that no cache holds any of what follows."""
    return (
        f"{label}\n{background}\n\nWrite an essay for a general reader on why systems like this one fail, "
        f"and how teams learn from it. {_length(output_tokens)}"
    )


def code_prompt(output_tokens: int) -> str:
    return (
        "Now write a Python module with a thread-safe job queue that has priorities, retries and leases, "
        f"followed by its tests. Give only code. {_length(output_tokens)}"
    )


def _length(output_tokens: int) -> str:
    return f"Go on for at least {2 * output_tokens} tokens."


@dataclass(frozen=True)
class Conversation:
    cold: RequestRecord
    """A prompt that the engine has never seen, answered in prose."""
    warm: RequestRecord
    """The next turn, answered in code."""


def check_cancelled(cancel: threading.Event) -> None:
    if cancel.is_set():
        raise TrayError(Code.CANCELLED, "The benchmark was stopped before it finished.", "Run it again.")


def wait_unless_cancelled(work: Callable[[], T], cancel: threading.Event) -> T:
    """Run a call that cannot be interrupted. On a cancel it is left to finish by itself."""
    check_cancelled(cancel)
    result: Future[T] = Future()

    def run() -> None:
        try:
            result.set_result(work())
        except Exception as error:
            result.set_exception(error)

    thread = threading.Thread(target=run, daemon=True, name="bench")
    thread.start()
    thread.join(1)  # so that the runner has this call before any that undoes it
    while thread.is_alive():
        check_cancelled(cancel)
        thread.join(_POLL_SECONDS)
    return result.result()


class Session:
    def __init__(self, client: Client, endpoint: str | None, served: Served, cancel: threading.Event) -> None:
        self._client = client
        self._url = f"{endpoint}/chat/completions"
        self._served = served
        self._cancel = cancel
        self._headers = {"Authorization": f"Bearer {client.token()}", "User-Agent": BENCH_CLIENT}
        self._tokens_per_character = 0.25
        self._fixed_tokens = 0.0

    def warm_up(self) -> None:
        """Two short requests, which also show how many characters make a token for this model."""
        points = []
        for characters in _WARM_UP_CHARACTERS:
            background = notes(characters, seed=0)
            _, record = self._ask([prose_prompt(_label(), background, _WARM_UP_TOKENS)], _WARM_UP_TOKENS)
            points.append((len(background), record.prompt_tokens or 0))
        (short, few), (long, many) = points
        if many > few:
            self._tokens_per_character = (many - few) / (long - short)
            self._fixed_tokens = few - short * self._tokens_per_character

    def converse(self, depth: int, output_tokens: int, run: int) -> Conversation:
        background = notes(round((depth - self._fixed_tokens) / self._tokens_per_character), seed=run)
        question = prose_prompt(_label(), background, output_tokens)
        answer, cold = self._ask([question], output_tokens)
        if len(background) > _WARM_UP_CHARACTERS[-1] and (cold.prompt_tokens or 0) > self._fixed_tokens:
            self._tokens_per_character = ((cold.prompt_tokens or 0) - self._fixed_tokens) / len(background)
        _, warm = self._ask([question, answer, code_prompt(output_tokens)], output_tokens)
        return Conversation(cold, warm)

    def _ask(self, turns: list[str], output_tokens: int) -> tuple[str, RequestRecord]:
        check_cancelled(self._cancel)
        request = chat_request(self._served, "", max_tokens=output_tokens)
        request["messages"] = [
            {"role": "assistant" if number % 2 else "user", "content": text}
            for number, text in enumerate(turns)
        ]
        if self._served.family == "llama.cpp":
            request["ignore_eos"] = True
        own = OwnRequest(self._client, BENCH_CLIENT)
        return asyncio.run(self._post(request)), self._await_record(own)

    async def _post(self, request: dict[str, Any]) -> str:
        """Asynchronous so that a cancel can drop the connection, which ends the engine's work too."""
        # Plain HTTP on loopback: loading certificates for each request would only cost time.
        async with httpx.AsyncClient(timeout=None, trust_env=False, verify=False) as http:
            posting = asyncio.ensure_future(http.post(self._url, json=request, headers=self._headers))
            try:
                while not (await asyncio.wait([posting], timeout=_POLL_SECONDS))[0]:
                    check_cancelled(self._cancel)
                response = posting.result()
                if response.is_success:
                    return msgspec.json.decode(response.content, type=Completion).text or "…"
                evidence = f"HTTP {response.status_code}: {abridge(response.text)}"
            except (httpx.HTTPError, msgspec.DecodeError) as error:
                evidence = str(error) or type(error).__name__
            finally:
                posting.cancel()
                await asyncio.gather(posting, return_exceptions=True)
        raise TrayError(
            Code.BENCH_REQUEST_FAILED,
            "The engine did not answer a request of the benchmark.",
            "See `ninfer-tray status` and `ninfer-tray logs`.",
            (evidence,),
        )

    def _await_record(self, own: OwnRequest) -> RequestRecord:
        record = own.record(_RECORD_PATIENCE_SECONDS, lambda: check_cancelled(self._cancel))
        if record is None or record.first_token_seconds is None:
            raise TrayError(
                Code.BENCH_NO_TIMINGS,
                "The engine answered, but reported no timings.",
                "Check that the profile does not lower the engine's log level.",
            )
        return record


def _label() -> str:
    return f"{secrets.randbelow(10**9):09d}"
