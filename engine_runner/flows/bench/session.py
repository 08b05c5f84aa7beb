"""Sends the benchmark's requests through the gateway, and reads back the engine's own figures for them."""

import random
import secrets
import threading
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass
from typing import TypeVar

from engine_runner.client import Client, TrayError
from engine_runner.families.known import FAMILIES
from engine_runner.families.questions import answer_in, chat_request
from engine_runner.flows.asking import Asker, check_cancelled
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
class TurnPair:
    cold: RequestRecord
    """A prompt that the engine has never seen, answered in prose."""
    warm: RequestRecord
    """The next turn, answered in code."""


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
    def __init__(self, client: Client, served: Served, cancel: threading.Event) -> None:
        self._asker = Asker(client, BENCH_CLIENT, cancel)
        self._served = served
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

    def converse(self, depth: int, output_tokens: int, run: int) -> TurnPair:
        background = notes(round((depth - self._fixed_tokens) / self._tokens_per_character), seed=run)
        question = prose_prompt(_label(), background, output_tokens)
        answer, cold = self._ask([question], output_tokens)
        if len(background) > _WARM_UP_CHARACTERS[-1] and (cold.prompt_tokens or 0) > self._fixed_tokens:
            self._tokens_per_character = ((cold.prompt_tokens or 0) - self._fixed_tokens) / len(background)
        _, warm = self._ask([question, answer, code_prompt(output_tokens)], output_tokens)
        return TurnPair(cold, warm)

    def _ask(self, turns: list[str], output_tokens: int) -> tuple[str, RequestRecord]:
        check_cancelled(self._asker.cancel)
        request = chat_request(self._served, "", max_tokens=output_tokens)
        request["messages"] = [
            {"role": "assistant" if number % 2 else "user", "content": text}
            for number, text in enumerate(turns)
        ]
        try:
            reply, record = self._asker.timed(request | dict(FAMILIES[self._served.family].to_the_limit))
        except TrayError as error:
            if error.problem.code != Code.NO_REPLY:
                raise
            title = "The engine did not answer a request of the benchmark."
            raise TrayError(
                Code.BENCH_REQUEST_FAILED, title, error.problem.advice, error.problem.details
            ) from error
        if record is None or record.first_token_seconds is None:
            raise TrayError(
                Code.BENCH_NO_TIMINGS,
                "The engine answered, but reported no timings.",
                "Check that the profile does not lower the engine's log level.",
            )
        return answer_in(reply) or "…", record


def _label() -> str:
    return f"{secrets.randbelow(10**9):09d}"
