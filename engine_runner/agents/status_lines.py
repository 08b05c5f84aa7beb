"""The status line of Claude Code and Qwen Code.

These agents run a command every second, and show what it prints. To start this app that often would cost a
tenth of a core. So the runner keeps each session's line in a small file, and the command is a script that
prints that file with the shell's own means.
"""

import contextlib
import re
from collections.abc import Mapping
from pathlib import Path

from engine_runner.protocol.metrics import Activity, OpenRequest
from engine_runner.system.files import make_private_folder

_SESSIONS_KEPT = 32
_SESSION_ID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
"""Both agents' ids look so. Anything else that a client sends must not become a file's name."""


def lines_folder(state_folder: Path) -> Path:
    return state_folder / "status-lines"


class StatusLines:
    """What each session's line says. After a turn it keeps that turn's speed."""

    def __init__(self) -> None:
        self._speeds: dict[str, float | None] = {}
        """The most recently seen session is last."""
        self._sessions: dict[str | None, str] = {}
        """By the history's name for each conversation."""

    def after(self, activity: Activity | None, clients: tuple[str, ...]) -> dict[str, str]:
        """The lines by session. `clients` is how the names of the agents that show one begin."""
        activity = activity or Activity()
        last = activity.last_turn
        if last and last.decode_tok_s and (session := self._sessions.get(last.conversation)):
            self._speeds[session] = last.decode_tok_s
        lines = {}
        # The user's own turn is looked at last, so that it wins over a title or a summary.
        for turn in sorted(activity.requests, key=lambda each: each.kind == "main"):
            is_shown = turn.client.lower().startswith(clients)
            if is_shown and turn.session and _SESSION_ID.fullmatch(turn.session):
                lines[turn.session] = self._line_of(turn, turn.session)
        return {session: _speed_in_words(speed) for session, speed in self._speeds.items()} | lines

    def _line_of(self, turn: OpenRequest, session: str) -> str:
        speed = turn.tok_s if turn.stage in ("thinking", "answering") else None
        earlier_speed = self._speeds.pop(session, None)
        self._speeds[session] = speed or earlier_speed
        self._sessions[turn.conversation] = session
        if len(self._sessions) > _SESSIONS_KEPT:
            self._speeds = dict(list(self._speeds.items())[-_SESSIONS_KEPT // 2 :])
            self._sessions = {name: each for name, each in self._sessions.items() if each in self._speeds}
        return f"{turn.sentence}, {_speed_in_words(speed)}" if speed else turn.sentence


def _speed_in_words(tok_s: float | None) -> str:
    return f"{tok_s:.{1 if tok_s < 10 else 0}f} tok/s" if tok_s else ""


def write_lines(folder: Path, lines: Mapping[str, str], written: Mapping[str, str]) -> None:
    """Make the folder hold `lines`, given that it holds `written`. Blocks.

    A line that is lost to a reader's lock or a full disk is soon outdated anyway, and so is no error.
    """
    with contextlib.suppress(OSError):
        if lines:
            make_private_folder(folder)
        for stale in [file for file in folder.iterdir() if file.name not in lines]:
            stale.unlink()
    for session, line in lines.items():
        if written.get(session) != line:
            with contextlib.suppress(OSError):
                (folder / session).write_bytes(line.encode())
