"""Ways to drive the real Oh My Pi, and to see what reached the engine."""

import contextlib
import json
import os
import re
import subprocess
import threading

from engine_runner.agents.omp.launch import read_turn
from engine_runner.system.processes import kill_tree
from tests.support.waiting import wait_until

QUICK = ("--no-session", "--no-tools", "--no-skills", "--no-rules", "--no-lsp")
GENERATING = ("/v1/chat/completions", "/v1/responses")
_CONTROLS = re.compile(r"\x1b(\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b]*(\x07|\x1b\\))")
_WHERE_IS_THE_CURSOR = b"\x1b[6n"


def turn_of(done):
    return read_turn(done.returncode, done.stdout, done.stderr)


def generations(standin):
    """Oh My Pi's requests, without the app's own."""
    return [
        r
        for r in standin.requests()
        if r["path"] in GENERATING and "omp" in r["headers"].get("user-agent", "")
    ]


class Conversation:
    """One Oh My Pi process that stays open between turns."""

    def __init__(self, command, folder, environment=None):
        self.events = []
        pipe = subprocess.PIPE
        self._process = subprocess.Popen(
            [*command, "--mode", "rpc"],
            cwd=folder,
            env=environment,
            stdin=pipe,
            stdout=pipe,
            encoding="utf-8",
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._process.kill()
        self._process.communicate()

    def command(self, name, **fields):
        print(json.dumps({"type": name, **fields}), file=self._process.stdin, flush=True)
        answer = next(
            event for line in self._process.stdout if (event := json.loads(line)).get("command") == name
        )
        assert answer["success"], answer
        return answer.get("data")

    @property
    def model(self):
        return self.command("get_state")["model"]

    def say(self, message):
        print(json.dumps({"type": "prompt", "message": message}), file=self._process.stdin, flush=True)
        events = []
        for line in self._process.stdout:
            events.append(line)
            self.events.append(event := json.loads(line))
            if event["type"] == "agent_end" and event.get("isTerminal", True):
                return read_turn(0, "".join(events), "")
        raise AssertionError(f"Oh My Pi ended: {events[-3:]}")


class Terminal:
    """An agent's terminal interface, in a pseudo-terminal."""

    def __init__(self, command, folder, environment):
        import termios  # Windows has none

        self._keyboard, terminal = os.openpty()
        # In a terminal of no stated size, the welcome leaves no room for the conversation.
        termios.tcsetwinsize(terminal, (60, 120))
        self.screen = bytearray()
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), terminal)
        self._process = subprocess.Popen(command, cwd=folder, env={**environment, "TERM": "xterm"}, **streams)
        os.close(terminal)
        self._reader = threading.Thread(target=self._read_screen, daemon=True)
        self._reader.start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        kill_tree(self._process.pid)
        self._process.wait()
        self._reader.join(10)
        os.close(self._keyboard)

    def _read_screen(self):
        with contextlib.suppress(OSError):
            while chunk := os.read(self._keyboard, 65536):
                self.screen += chunk
                if _WHERE_IS_THE_CURSOR in chunk:
                    self.type("\x1b[1;1R")

    @property
    def pid(self):
        return self._process.pid

    @property
    def text(self):
        """All that it has drawn, without the colours and the moves of the cursor."""
        return _CONTROLS.sub("", bytes(self.screen).decode(errors="replace"))

    def wait_to_show(self, pattern):
        """Gives the match. An agent may move the cursor in place of a space, so spaces are optional."""
        try:
            return wait_until(lambda: re.search(pattern.replace(" ", " ?"), self.text), pause=0.2)[0]
        except AssertionError:
            raise AssertionError(f"{pattern} did not show: {self.text[-3000:]}") from None

    def wait_for(self, text):
        wait_until(lambda: text.encode() in self.screen)

    def type(self, keys):
        os.write(self._keyboard, keys.encode())

    def enter(self, line):
        """As a paste, so that no list of completions takes the Enter key."""
        self.type(f"\x1b[200~{line}\x1b[201~\r")
