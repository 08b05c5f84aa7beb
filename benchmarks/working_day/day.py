"""What the user does, in Oh My Pi's own interface, since only that has typing and Esc."""

import contextlib
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmarks.working_day.engines import Script
from tests.agents.real_omp import Terminal
from tests.support.waiting import wait_until

THOUGHT_SECONDS = 20
_SILENT_SECONDS = 5
"""Of the thought. The user types during the rest."""
_PATIENCE_SECONDS = 400
_TODAY = "Etc/GMT+12"
_TOMORROW = "Etc/GMT-14"


def _call(tool: str, **arguments: object) -> dict[str, Any]:
    return {"reasoning": "Next step.", "call": [tool, {"i": "Working", **arguments}]}


def _reads(*numbers: int) -> list[dict[str, Any]]:
    return [_call("read", path=f"part{number}.py:1-100") for number in numbers]


_BEFORE_THE_ANSWER = {
    1: _reads(0, 1, 2),
    2: _reads(0, 1, 2),
    3: _reads(3),
    4: [_call("task", context="A review.", tasks=[{"task": "Do [the job]."}])],
}
SCRIPT: Script = {
    f"[step {number}]": [
        *_BEFORE_THE_ANSWER.get(number, ()),
        {"reasoning": "So.", "text": f"Answer{number}x"},
    ]
    for number in range(1, 13)
} | {
    "[the job]": [*_reads(4), _call("yield", data={"found": "nothing"})],
    "[step 5]": [
        {"reasoning": "At length.", "text": "Answer5x " + " ".join(f"word{n}" for n in range(5000))}
    ],
}


@dataclass(frozen=True)
class Wait:
    what: str
    began: float
    ended: float


def _wait_to_show(terminal: Any, word: str) -> None:
    try:
        wait_until(lambda: word.encode() in terminal.screen, timeout=_PATIENCE_SECONDS, pause=0.2)
    except AssertionError:
        raise AssertionError(f"{word} did not show: {bytes(terminal.screen[-3000:])!r}") from None
    terminal.screen.clear()


def _takes_keys(terminal: Any) -> bool:
    terminal.type("zq")
    time.sleep(2)
    terminal.type("\x15")  # empties the line
    return b"zq" in terminal.screen


class Day:
    def __init__(self, command: list[str], folder: Path, variables: dict[str, str]) -> None:
        self.waits: list[Wait] = []
        self._command = [*command, "--auto-approve", "--no-lsp"]
        self._folder = folder
        self._variables = variables

    def spend(self, sleep: Callable[[], object], restart: Callable[[], object]) -> None:
        with contextlib.ExitStack() as all_day, contextlib.ExitStack() as until_evening:
            parser = self._open("parser", all_day)
            self._say(parser, "the first prompt")
            shop = self._open("shop", until_evening)
            self._say(shop, "another project")
            self._say(parser, "back in the first")
            self._say(shop, "a sub-agent")
            self._say(parser, "a long answer")
            parser.type("\x1b")
            # On a busy machine Esc can be read together with the next keys, and swallow them.
            time.sleep(2)
            wait_until(lambda: _takes_keys(parser), timeout=_PATIENCE_SECONDS, pause=1)
            self._say(parser, "after Esc")
            self._say(shop, "the other again")
            sleep()
            self._say(parser, "after a sleep")
            restart()
            self._say(shop, "after a restart")
            until_evening.close()
            shop = self._open("shop", all_day, "--continue", zone=_TOMORROW)
            self._say(shop, "resumed on the next date")
            for terminal in (parser, shop):
                terminal.enter("/new")
                self._say(terminal, "a new session")

    def _open(self, name: str, lifetime: contextlib.ExitStack, *arguments: str, zone: str = _TODAY) -> Any:
        project = self._folder / name
        project.mkdir(exist_ok=True)
        (project / "AGENTS.md").write_text(f"This is the {name}. Keep its functions short.\n")
        for part in range(5):
            lines = (f"def {name}_{part}_{n}(value, other): return value * {n} + other\n" for n in range(100))
            (project / f"part{part}.py").write_text("".join(lines))
        variables = self._variables | {"TZ": zone}
        terminal = lifetime.enter_context(Terminal([*self._command, *arguments], project, variables))
        wait_until(lambda: len(terminal.screen) > 1000, timeout=_PATIENCE_SECONDS, pause=1)
        wait_until(lambda: _takes_keys(terminal), timeout=_PATIENCE_SECONDS, pause=1)
        return terminal

    def _say(self, terminal: Any, what: str) -> None:
        number = len(self.waits) + 1
        time.sleep(_SILENT_SECONDS)
        words = f"Please go on with [step {number}] of the".split()
        for word in words:
            terminal.type(f"{word} ")
            time.sleep((THOUGHT_SECONDS - _SILENT_SECONDS) / len(words))
        terminal.enter("work")
        began = time.time()
        _wait_to_show(terminal, f"Answer{number}x")
        self.waits.append(Wait(what, began, time.time()))
