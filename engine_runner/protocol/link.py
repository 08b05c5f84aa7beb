"""How one runner greets another machine's. Every release must read these, to be able to name a mismatch."""

import hashlib

from msgspec import Struct

from engine_runner.protocol.control import Contact
from engine_runner.protocol.errors import Problem
from engine_runner.protocol.machines import CommandResult
from engine_runner.protocol.operation import Caller

LINK_ARGUMENTS = ("--worker", "engine_runner.client.link")
MARK = b"NINFER-TRAY "
"""Begins each line that is meant for us. A login shell may print anything before it."""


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
