"""What ninfer-all says, as it starts, of the file in which it saved its cache."""

import re

from engine_runner.protocol.codes import Code
from engine_runner.protocol.snapshot import Notice

_PARTLY = re.compile(r"prefix cache partly restored \| ([\d,]{1,12}) of ([\d,]{1,12}) snapshots")
_NOT_AT_ALL = re.compile(r"prefix cache not restored \| (.*)")
_NO_FILE_YET = "no saved prefix cache"
_TOO_SMALL = "The set-up keeps less cache in memory than it did when they were saved."
_REASONS = {
    "belongs to a different": "The engine, the model's file or its folder, or a cache option has changed.",
    "different Host geometry": "A cache option has changed.",
    "snapshots fits": _TOO_SMALL,
    "format version": "The file is damaged, or is from another version of the engine.",
    "damaged": "The file is damaged.",
}
_COST = "The next turn of each reads it again, and no text is lost."


def read_restore_line(line: str) -> Notice | None:
    """A notice if the line says that saved conversations were left out. None for any other line."""
    if kept := _PARTLY.search(line):
        title = f"The engine restored only {kept[1]} of the {kept[2]} parts of its saved conversations."
        return Notice(Code.CONVERSATIONS_COLD, title, f"{_TOO_SMALL} Some turns will be slower, once.")
    refused = _NOT_AT_ALL.search(line)
    if refused is None or refused[1].startswith(_NO_FILE_YET):
        return None
    reasons = (reason for words, reason in _REASONS.items() if words in refused[1])
    reason = next(reasons, "The engine's log says why.")
    return Notice(
        Code.CONVERSATIONS_COLD, "The engine did not restore its saved conversations.", f"{reason} {_COST}"
    )
