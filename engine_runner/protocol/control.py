"""How a client, or another machine's runner, finds a runner, and what both put on the wire."""

import hashlib

from msgspec import Struct

from engine_runner.protocol.errors import Problem
from engine_runner.protocol.machines import CommandResult
from engine_runner.protocol.operation import Caller

CONTACT_FILE = "runner.json"
PROOF_HEADER = "X-Runner-Proof"
PROTOCOL_HEADER = "X-Protocol-Version"
RELEASE_HEADER = "X-Release"
ALREADY_RUNNING = 75
"""The exit code of a background runner that found another one holding the lock."""
NO_ROOM = 74
"""The exit code of a background runner that could not start on a full disk, where no log can say so."""
LINK_ARGUMENTS = ("--worker", "engine_runner.client.link")
MARK = b"NINFER-TRAY "
"""Begins each line that is meant for us. A login shell may print anything before it."""


class Contact(Struct, frozen=True):
    """The owner-only runtime file."""

    pid: int
    port: int
    secret: str
    """What the client presents."""
    proof: str
    """What the runner answers with, so that a stranger on a dead runner's port is not believed."""


# How one runner greets another machine's. Every release must read these, to be able to name a mismatch.


class Opening(Struct, frozen=True, kw_only=True):
    """The first line on the link's input."""

    protocol: int
    home: str | None = None
    start: bool = True
    """Start the runner if it is not running."""
    run: tuple[str, ...] | None = None
    """Run this command instead of linking."""


class Greeting(Struct, frozen=True, kw_only=True):
    """The answer. With a `contact`, connections to that runner's control port follow."""

    protocol: int
    version: str
    problem: Problem | None = None
    contact: Contact | None = None
    caller: Caller = Caller()
    """The login's own variables and folder, for operations that are passed on."""
    result: CommandResult | None = None


def runner_id(proof: str) -> str:
    return hashlib.sha256(proof.encode()).hexdigest()[:12]
