"""Ways to drive the real Oh My Pi, and to see what reached the engine."""

import json
import subprocess

from engine_runner.agents.omp.launch import read_turn

QUICK = ("--no-session", "--no-tools", "--no-skills", "--no-rules", "--no-lsp")
GENERATING = ("/v1/chat/completions", "/v1/responses")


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

    def __init__(self, command, folder):
        pipe = subprocess.PIPE
        self._process = subprocess.Popen(
            [*command, "--mode", "rpc"], cwd=folder, stdin=pipe, stdout=pipe, encoding="utf-8"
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

    def say(self, message):
        print(json.dumps({"type": "prompt", "message": message}), file=self._process.stdin, flush=True)
        events = []
        for line in self._process.stdout:
            events.append(line)
            if (event := json.loads(line))["type"] == "agent_end" and event.get("isTerminal", True):
                return read_turn(0, "".join(events), "")
        raise AssertionError(f"Oh My Pi ended: {events[-3:]}")
