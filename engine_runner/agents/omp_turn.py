"""One turn of `omp -p --mode json`, and what its events say."""

import contextlib
import json
import subprocess
import tempfile
import threading
import time
from dataclasses import dataclass
from typing import Any

from engine_runner.agents.omp_launch import Launch
from engine_runner.formats.text import abridge
from engine_runner.protocol.errors import TrayError
from engine_runner.system.host import host

_POLL_SECONDS = 0.1


@dataclass(frozen=True)
class Turn:
    exit_code: int
    text: str
    """Everything that the model said."""
    providers: frozenset[str]
    tool_results: str
    prompt_tokens: int
    error: str


def read_turn(exit_code: int, events: str, complaints: str) -> Turn:
    messages = []
    for line in events.split("\n"):
        with contextlib.suppress(ValueError, LookupError, TypeError):
            event = json.loads(line)
            if event["type"] == "message_end":
                messages.append(dict(event["message"]))
    replies = [message for message in messages if message.get("role") == "assistant"]
    last = replies[-1] if replies else {}
    usage = last.get("usage") or {}
    return Turn(
        exit_code,
        text=_text_of(replies),
        providers=frozenset(str(reply.get("provider")) for reply in replies),
        tool_results=_text_of([message for message in messages if message.get("role") == "toolResult"]),
        prompt_tokens=usage.get("input", 0) + usage.get("cacheRead", 0),
        error=last.get("errorMessage") or (_cause_in(complaints) if exit_code else ""),
    )


def run_turn(launch: Launch, seconds: float, cancel: threading.Event) -> Turn:
    """Raises TrayError when it takes too long or is cancelled."""
    with tempfile.TemporaryFile() as events, tempfile.TemporaryFile() as complaints:
        process = subprocess.Popen(
            launch.command,
            env=launch.environment,
            cwd=launch.folder,
            stdin=subprocess.DEVNULL,
            stdout=events,
            stderr=complaints,
            creationflags=host.no_window,
        )
        deadline = time.monotonic() + seconds
        try:
            while process.poll() is None:
                if cancel.wait(_POLL_SECONDS):
                    raise TrayError("cancelled", "It was stopped before it finished.", "Run it again.")
                if time.monotonic() > deadline:
                    raise TrayError(
                        "omp_timeout",
                        f"Oh My Pi had not finished after {seconds:.0f} s.",
                        "See `ninfer-tray logs`.",
                    )
        finally:
            _end(process)
        events.seek(0)
        complaints.seek(0)
        return read_turn(
            process.returncode, *(file.read().decode(errors="replace") for file in (events, complaints))
        )


def _end(process: subprocess.Popen[bytes]) -> None:
    if process.poll() is None:
        import psutil

        with contextlib.suppress(psutil.Error):
            for child in psutil.Process(process.pid).children(recursive=True):  # a launcher's real program
                child.kill()
        process.kill()
    process.wait()


def _text_of(messages: list[dict[str, Any]]) -> str:
    parts = (part for message in messages for part in message.get("content") or () if isinstance(part, dict))
    return "\n".join(str(part.get("text", "")) for part in parts if part.get("type") == "text").strip()


def _cause_in(complaints: str) -> str:
    """A crash prints source lines and a stack around the one line that says why."""
    lines = [line.strip() for line in complaints.splitlines() if line.strip()]
    causes = [line for line in lines if line.lower().startswith("error")]
    return abridge(causes[0] if causes else " ".join(lines[-2:]))
