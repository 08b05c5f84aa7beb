"""Real Oh My Pi on the August stand-in: what is read twice, and how many spoiled turns are finished."""

import contextlib
import json
import os
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from benchmarks.rig import MODEL, process, scratch_app, serve_standin
from benchmarks.table import Row, run_parts
from engine_runner.protocol.lifecycle import ChangeSettings
from engine_runner.protocol.request import CHAT
from engine_runner.system.ports import free_port
from tests.agents.real_omp import Conversation
from tests.beds.omp import Omp
from tests.standin import install_standin
from tests.support.spoiled import finished, spoiled_turns
from tests.support.waiting import wait_until

THOUGHT_SECONDS = float(os.environ.get("THOUGHT_SECONDS", 20))
_SPEEDS = {"prefill_tok_s": 2200 * 20 / THOUGHT_SECONDS, "decode_tok_s": 140}
"""A real engine read 30,000 tokens in 13.7 s, and wrote 138 a second."""
_QUIET_SECONDS = 1.2
_FILES = 12
_PUBLISHED = (
    "--max-context 114688 --kv-capacity 114688 --max-concurrency 1 --max-pending-requests 16 "
    "--pending-timeout-ms 600000 --prefill-chunk 512 --kv-dtype int8 --spec mtp --draft-tokens 3 "
    "--lm-head-draft --no-cuda-graph"
)
"""As pojans/ninfer-4090-setup starts the engine. `_bare` has its config for Oh My Pi."""


def _call(tool: str, **arguments: object) -> dict[str, Any]:
    return {"reasoning": "Next step.", "call": [tool, {"i": "Working", **arguments}]}


def _reads(*numbers: int) -> list[dict[str, Any]]:
    return [_call("read", path=f"part{number}.py:1-250") for number in numbers]


_DONE = {"reasoning": "That is all.", "text": "Done."}
_SCRIPT = {
    "[explore]": [*_reads(*range(_FILES - 4)), _DONE],
    "[again]": [*_reads(0, 1), _DONE],
    "[plan]": [
        _call("todo", op="init", items=["Change the parser", "Test it"]),
        _call("todo", op="done"),
        _DONE,
    ],
    "[delegate]": [
        _call("task", context="A review.", tasks=[{"task": f"Do [job {name}]."} for name in "ab"]),
        _DONE,
    ],
    "[job a]": [*_reads(8, 9), _call("yield", data={"found": "nothing"})],
    "[job b]": [*_reads(10, 11), _call("yield", data={"found": "nothing"})],
    "[essay]": [{"reasoning": "At length.", "text": " ".join(f"word{n}" for n in range(3000))}],
}


class _Terminal:
    """Oh My Pi's own interface, since only that has recaps, Esc and /btw."""

    def __init__(self, keyboard: int, standin: Any) -> None:
        self._keyboard, self._standin = keyboard, standin
        self.marks: list[tuple[float, str]] = []

    def press(self, keys: str) -> None:
        os.write(self._keyboard, keys.encode())
        time.sleep(0.3)

    def send(self, text: str) -> None:
        self.marks.append((time.time(), text))
        before = len(self._asked())
        self.press(text)
        self.press("\r")
        wait_until(lambda: len(self._asked()) > before, pause=0.2)

    def say(self, text: str) -> None:
        self.send(text)
        wait_until(self._is_quiet, timeout=20 * THOUGHT_SECONDS, pause=0.3)

    def _asked(self) -> list[dict[str, Any]]:
        return [each for each in self._standin.requests() if "omp" in each["headers"].get("user-agent", "")]

    def _is_quiet(self) -> bool:
        ends = [each["time"] for each in self._standin.events("done") if each["limit"] > 1]
        taken = (each for each in self._standin.requests(CHAT) if each["status"] in (None, 200))
        started = sum(each["body"].get("max_tokens") != 1 for each in taken)
        return len(ends) >= started > 0 and time.time() - max(ends) > _QUIET_SECONDS

    def interrupt_the_answer(self) -> None:
        wait_until(
            lambda: sum(each["time"] > self.marks[-1][0] for each in self._standin.commits()) > 60, 300
        )
        self.press("\x1b")
        self._standin.configure(script={})  # or a restart would begin it again


@contextlib.contextmanager
def _terminal(command: list[str], omp: Any, variables: dict[str, str], standin: Any) -> Iterator[_Terminal]:
    for number in range(_FILES):
        lines = (f"def part_{number}_{n}(value, other): return value * {n} + other\n" for n in range(250))
        (omp.project / f"part{number}.py").write_text("".join(lines))
    overlay = Path(omp.env["PI_CONFIG_FILES"])
    recap = {"recap": {"idleSeconds": round(THOUGHT_SECONDS * 1.5)}}  # in place of four minutes
    overlay.write_text(json.dumps(json.loads(overlay.read_text()) | recap))
    if sys.platform == "win32":
        raise RuntimeError("This needs a POSIX terminal.")
    keyboard, screen = os.openpty()

    def discard_screen() -> None:
        with contextlib.suppress(OSError):
            while os.read(keyboard, 65536):
                pass

    threading.Thread(target=discard_screen, daemon=True).start()
    environment = variables | omp.env | {"TERM": "xterm"}
    with subprocess.Popen(
        [*command, "--auto-approve", "--no-lsp"],
        cwd=omp.project,
        env=environment,
        stdin=screen,
        stdout=screen,
        stderr=screen,
    ) as child:
        try:
            time.sleep(8)  # it takes no keys while it starts
            yield _Terminal(keyboard, standin)
        finally:
            child.kill()


def _work(terminal: _Terminal, restart: Any) -> None:
    def think(times: float = 1) -> None:
        time.sleep(THOUGHT_SECONDS * times)

    terminal.say("Look through the parser [explore]")
    terminal.say("Read the first two once more [again]")
    think()
    terminal.say("What did you find in them")
    think(2.5)
    terminal.say("Make a list of what to do [plan]")
    think()
    terminal.say("Have two helpers review it [delegate]")
    think()
    terminal.send("Explain all of it [essay]")
    terminal.interrupt_the_answer()
    think()
    terminal.say("Shorter please")
    terminal.say("/btw what is a parser")
    terminal.press("\x1b")
    think()
    terminal.say("Go on with the work")
    restart()
    think()
    terminal.say("Are you still there")
    terminal.say("/compact")
    think()
    terminal.say("Carry on from the summary")


def _count(standin: Any, terminal: _Terminal) -> tuple[int, int]:
    """The tokens read a second time for a request that the user waited for, and those read in warm-ups."""
    seen, twice, warming = set[int](), 0, 0
    for done in standin.events("done"):
        again = min(done["read"], sum(tokens for piece, tokens in done["pieces"] if piece in seen))
        seen.update(piece for piece, _ in done["pieces"])
        if done["limit"] == 1:
            warming += done["read"]
        else:
            twice += again
        if "SHOW_REQUESTS" in os.environ:
            step = [text for when, text in terminal.marks if when < done["time"]][-1]
            print(
                f"{step[:30]:30} prompt {done['prompt']:6} limit {done['limit']:5} again {again:6}",
                file=sys.stderr,
            )
    return twice, warming


def _bare(home: Path, variables: dict[str, str]) -> tuple[int, int]:
    standin, omp, port = (
        install_standin(home / "standin", script=_SCRIPT, **_SPEEDS),
        Omp(home, home),
        free_port(),
    )
    model = {"id": MODEL, "reasoning": True, "input": ["text"], "tokenizer": "qwen3"}
    provider = {"baseUrl": f"http://127.0.0.1:{port}/v1", "api": "openai-completions", "auth": "none"}
    provider["models"] = [model | {"contextWindow": 114688, "maxTokens": 8192}]  # type: ignore[assignment]
    omp.agent_folder.mkdir(parents=True)
    (omp.agent_folder / "models.yml").write_text(json.dumps({"providers": {"llama.cpp": provider}}))
    (omp.agent_folder / "config.yml").write_text(f"modelRoles: {{default: 'llama.cpp/{MODEL}:xhigh'}}")
    overlay = Path(omp.env["PI_CONFIG_FILES"])
    overlay.write_text(overlay.read_text().replace('"llama.cpp", ', ""))
    argv = (str(standin.executable), str(standin.model), "--port", str(port), *_PUBLISHED.split())
    with contextlib.ExitStack() as engine:

        def restart() -> None:
            engine.close()
            engine.enter_context(process(*argv))

        restart()
        with _terminal(
            [str(omp.executable)],
            omp,
            variables | {"LLAMA_CPP_BASE_URL": f"http://127.0.0.1:{port}"},
            standin,
        ) as terminal:
            _work(terminal, restart)
    return _count(standin, terminal)


def working_conversation() -> Iterator[Row]:
    with scratch_app() as app, ThreadPoolExecutor() as pool:
        bare = pool.submit(_bare, app.paths.home / "bare", dict(os.environ))
        omp = Omp(app.paths.home / "user", app.paths.home / "user")
        standin = serve_standin(app, profile="agent-august", script=_SCRIPT, **_SPEEDS)  # type: ignore[arg-type]
        with _terminal(app.command("omp", "run", "--"), omp, dict(os.environ), standin) as terminal:
            _work(terminal, app.client.restart)
        (theirs, _), (ours, warming) = bare.result(), _count(standin, terminal)
    yield Row(
        "Tokens read a second time while the user waits",
        f"{ours:,} ({ours / theirs:.1%}), and {warming:,} in warm-ups",
        f"the published config on the bare engine: {theirs:,}",
        "10% of that",
        ours <= theirs / 10,
    )


def spoiled() -> Iterator[Row]:
    turns, counts = spoiled_turns(100), []
    script = {cue: replies for cue, (*_, replies) in turns.items()}
    for off in ((), ("tool_call", "end_loop")):
        with scratch_app() as app:
            omp = Omp(app.paths.home, app.paths.home)
            os.environ.update(omp.env)
            serve_standin(app, script=script, decode_tok_s=100_000)
            app.client.call(ChangeSettings({"repairs_off": off}))
            command = app.command("omp", "run", "--", "--no-session", "--auto-approve", "--no-lsp")
            with Conversation(command, omp.project) as conversation:
                counts.append(sum(finished(conversation, omp.project, turns)))
    yield Row(
        "Spoiled turns finished, of 100", str(counts[0]), f"repairs off: {counts[1]}", "90", counts[0] >= 90
    )


if __name__ == "__main__":
    sys.exit(run_parts(__doc__, working_conversation, spoiled))
