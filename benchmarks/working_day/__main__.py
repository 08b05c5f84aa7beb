"""A working day with real Oh My Pi: how many tokens the engine reads while the user waits.

The same day is spent on each engine with this app, with the bare engine, and with an earlier release if
--earlier names its ninfer-tray command. It counts tokens and not time, so all run side by side.
"""

import argparse
import contextlib
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from benchmarks.rig import COMMAND, MODEL, answers_at, process
from benchmarks.working_day.day import SCRIPT, Day
from benchmarks.working_day.engines import CONTEXT, Llama, StandIn
from engine_runner.system.paths import HOME_VARIABLE
from tests.beds.omp import Omp
from tests.support.ports import reserved_port
from tests.support.waiting import wait_until

_MOST_OVER_FLOOR = 1.1
_STAGGER_SECONDS = 4
_ENGINES: dict[str, Callable[[Path], Llama | StandIn]] = {
    "llama-server": partial(Llama, script=SCRIPT),
    "ninfer-all": partial(
        StandIn, script=SCRIPT, family="all", profile="agent-dflash2", bare="--preserve-thinking"
    ),
    "august": partial(
        StandIn, script=SCRIPT, family="august", profile="wsl-4090", bare="--preserve-thinking"
    ),
}


@dataclass(frozen=True)
class Step:
    what: str
    waited: int
    """The tokens read for the agent's requests, and for any warm-up that ended while the user waited."""
    floor: int
    """The tokens of those requests that no earlier one began with."""
    warming: int


def _spend_with_app(command: str, engine: Llama | StandIn, home: Path) -> Day:
    omp = Omp(home, home)
    variables = {
        **os.environ,
        **omp.env,
        HOME_VARIABLE: str(home / "app"),
        "PYTHON_KEYRING_BACKEND": "keyring.backends.fail.Keyring",
        "NINFER_OPTIONS": json.dumps(engine.options),
    }

    def run(*words: object) -> None:
        done = subprocess.run(
            [command, *map(str, words)], env=variables, cwd=home, capture_output=True, text=True
        )
        if done.returncode:
            raise RuntimeError(f"{words} failed: {done.stderr}")

    settings = {
        "port": reserved_port(),
        "engine": engine.executable,
        "model": engine.model,
        "profile": engine.profile,
    }
    try:
        for name, value in settings.items():
            run("config", "set", name, value)
        run("start")
        run("omp", "connect", "--yes", "--default", "--local-only")
        day = Day([str(omp.executable)], home, variables)
        day.spend(partial(run, "sleep"), partial(run, "restart"))
    finally:
        run("quit")
    return day


def _spend_bare(engine: Llama | StandIn, home: Path) -> Day:
    """Oh My Pi with its own defaults. In place of a sleep, the engine is stopped and started."""
    omp, port = Omp(home, home), reserved_port()
    model = {"id": MODEL, "reasoning": True, "input": ["text"], "contextWindow": CONTEXT, "maxTokens": 8192}
    provider = {"baseUrl": f"http://127.0.0.1:{port}/v1", "api": "openai-completions", "auth": "none"}
    omp.agent_folder.mkdir(parents=True)
    (omp.agent_folder / "models.yml").write_text(
        json.dumps({"providers": {"bare": {**provider, "models": [model]}}})
    )
    (omp.agent_folder / "config.yml").write_text(f"modelRoles: {{default: 'bare/{MODEL}:medium'}}")
    with contextlib.ExitStack() as running:

        def restart() -> None:
            running.close()
            running.enter_context(
                process(str(engine.executable), *engine.bare_arguments, "--port", str(port))
            )
            wait_until(lambda: answers_at(port, "/health"), timeout=200, pause=0.5)

        restart()
        day = Day([str(omp.executable)], home, {**os.environ, **omp.env})
        day.spend(restart, restart)
    return day


def _steps_of(engine_name: str, command: str | None, delay: float) -> list[Step]:
    time.sleep(delay)
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        engine, home = _ENGINES[engine_name](Path(scratch, "engine")), Path(scratch)
        day = _spend_with_app(command, engine, home) if command else _spend_bare(engine, home)
        reads, unseen = engine.reads(), engine.unseen()
    steps = []
    starts = [0, *(wait.began for wait in day.waits[1:]), float("inf")]
    for wait, start, end in zip(day.waits, starts, starts[1:], strict=False):
        own = [each for each in reads if start <= each.ended < end]
        waited = sum(
            each.tokens for each in own if not each.is_warm_up or wait.began <= each.ended <= wait.ended
        )
        floor = sum(count for when, count in unseen if start <= when < end)
        steps.append(Step(wait.what, waited, floor, sum(each.tokens for each in own if each.is_warm_up)))
    return steps


def _print_row(engine: str, arm: str, steps: list[Step]) -> bool:
    """Gives whether it is within the target."""
    waited, floor = sum(each.waited for each in steps), sum(each.floor for each in steps)
    again = sum(max(0, each.waited - each.floor) for each in steps)
    warming = sum(each.warming for each in steps)
    print(
        f"| {engine} | {arm} | {waited:,} | {floor:,} | {waited / floor:.2f} | {again:,} | {warming:,} |",
        flush=True,
    )
    print(
        f"{engine}, {arm}:", *(f"{each.what} {each.waited}/{each.floor};" for each in steps), file=sys.stderr
    )
    return waited <= _MOST_OVER_FLOOR * floor


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--engine", action="append", choices=list(_ENGINES), help="only this one")
    parser.add_argument("--earlier", help="the ninfer-tray command of an earlier release")
    parser.add_argument("--alone", action="store_true", help="only this app, with nothing to compare")
    options = parser.parse_args()
    arms: dict[str, str | None] = {"this app": COMMAND}
    if not options.alone:
        arms |= {"bare": None} | ({"earlier": options.earlier} if options.earlier else {})
    runs = [(engine, arm) for engine in options.engine or _ENGINES for arm in arms]
    print("| Engine | With | Read while waiting | Floor | Ratio | Over the floor | Warming |")
    print("|---|---|--:|--:|--:|--:|--:|")
    is_missed = False
    with ThreadPoolExecutor(len(runs)) as pool:
        days = [
            pool.submit(_steps_of, engine, arms[arm], at * _STAGGER_SECONDS)
            for at, (engine, arm) in enumerate(runs)
        ]
        for (engine, arm), day in zip(runs, days, strict=True):
            if failure := day.exception():
                print(f"{engine}, {arm}: failed: {failure!r}", file=sys.stderr, flush=True)
            holds = failure is None and _print_row(engine, arm, day.result())
            is_missed |= failure is not None or (arm == "this app" and engine != "august" and not holds)
    return int(is_missed)


if __name__ == "__main__":
    sys.exit(main())
