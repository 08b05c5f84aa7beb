"""Where one launch keeps its conversations, and what they depend on."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

from engine_runner.protocol.conversations import Keeping

Identity = dict[str, str]
"""Everything that must be the same for a saved conversation to be resumed."""

CAPACITY = "kv-capacity"
AUTOMATIC = "auto"
"""A capacity that the engine will choose, with no saved conversation to hold it to."""
RELEASED = "smaller"
"""A capacity that the engine will choose, because the one that the conversations need does not fit."""


@dataclass(frozen=True)
class Store:
    kind: Keeping
    folder: Path
    identity: Identity
    pinned: bool = False
    """The profile leaves the KV capacity to the engine, and the saved conversations' is passed instead."""
    report: Path | None = None
    """Where the engine writes what it saved as it stopped."""

    @property
    def tag(self) -> str:
        """Short for the identity. llama.cpp cannot tell another model's slot file, so its name does."""
        return hashlib.sha256(ascii(sorted(self.identity.items())).encode()).hexdigest()[:12]


def differences(saved: Identity, now: Identity) -> tuple[str, ...]:
    if saved.get("engine") != now.get("engine"):
        return ("engine",)  # which may have other options altogether
    names = dict.fromkeys([*saved, *now])
    if now.get(CAPACITY) == AUTOMATIC:
        del names[CAPACITY]
    return tuple(name for name in names if saved.get(name) != now.get(name))
