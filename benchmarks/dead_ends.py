"""Whether real agents get past a picture, a PDF, a full context, a crash and a changed mode.

Each cell is one session of the agent by its plain command, in a scratch home. Name agents, cases or engines
to run only those. Run it offline: `python build_scripts/offline.py python -m benchmarks.dead_ends`.
"""

import argparse
import itertools
import os
import sys
import tempfile
from pathlib import Path
from typing import Any
from unittest import mock

from benchmarks.rig import scratch_app
from tests.agents import mishaps
from tests.agents.sessions import HABITS, LlamaEngine, Session, StandinEngine
from tests.beds.puppet import STRICT_TEMPLATE

_ENGINES = ("stand-in", "llama-server")
_ON_BOTH = ("picture_off", "picture_on", "document", "overflow", "crash", "changed_mode")
_ON_THE_STAND_IN = ("crash_in_answer", "loop", "switch", "pause")
_KEPT_VARIABLES = ("PATH", "LANG", "SYSTEMROOT", "PYTHONPATH", "TRAY_TEST_BEDS", "TRAY_TEST_OFFLINE")
"""Any other could lead an agent to the user's own files or keys."""


def main() -> int:
    groups = (_ENGINES, (*_ON_BOTH, *_ON_THE_STAND_IN), tuple(HABITS))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="*", help=f"any of: {' '.join(itertools.chain(*groups))}")
    parser.add_argument("--template", type=Path, default=STRICT_TEMPLATE, help="for llama-server")
    parser.add_argument("--verbose", action="store_true", help="also print what the agent printed")
    arguments = parser.parse_args()
    if unknown := set(arguments.only).difference(*groups):
        parser.error(f"no such agent, case or engine: {', '.join(unknown)}")
    chosen = ([name for name in group if name in arguments.only] or group for group in groups)
    print(
        "| Engine | Case | Agent | The turn | The next | Requests | Errors | Repairs |\n" + "|---" * 8 + "|"
    )
    passed = [
        run_cell(engine, case, agent, arguments)
        for engine, case, agent in itertools.product(*chosen)
        if engine == "stand-in" or case in _ON_BOTH
    ]
    return int(not all(passed))


def run_cell(engine_name: str, case: str, agent: str, arguments: argparse.Namespace) -> bool:
    """Prints one row, and tells whether the turn finished or the next one worked."""
    kept = {name: os.environ[name] for name in _KEPT_VARIABLES if name in os.environ}
    with tempfile.TemporaryDirectory() as scratch, mock.patch.dict(os.environ, kept, clear=True):
        folder = Path(scratch)
        (folder / "home").mkdir()
        with scratch_app(HOME=str(folder / "home"), USERPROFILE=str(folder / "home")) as app:
            engine: Any = (
                StandinEngine(app, folder / "engine")
                if engine_name == "stand-in"
                else LlamaEngine(app, folder / "engine", arguments.template)
            )
            session = Session(app, agent, engine, folder)
            turn = getattr(mishaps, case)(session)
            following = session.say(mishaps.QUESTION)
            works = "Paris" in following.output
            sequel = ("works" if works else "FAILS") + (
                "" if following.finished else f", exit {following.code}"
            )
            ending = "finished" if turn.finished else f"exit {turn.code}"
            if case.startswith("picture") and engine.saw_a_picture():
                ending += ", seen"
            cells = (
                engine_name,
                case,
                agent,
                ending,
                sequel,
                *_told_by_history(session),
            )
            print(f"| {' | '.join(cells)} |", flush=True)
            for each in (turn, following) if arguments.verbose else ():
                print(f"    {each.output[-400:]!r}", flush=True)
            return works


def _told_by_history(session: Any) -> tuple[str, str, str]:
    rows = session.history()
    errors = [row.error_code for row in rows if row.error_code]
    repairs = dict.fromkeys(name for row in rows for name in row.repairs or ())
    return str(len(rows)), " ".join(errors), " ".join(repairs)


if __name__ == "__main__":
    sys.exit(main())
