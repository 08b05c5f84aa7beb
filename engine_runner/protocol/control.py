"""How a client finds the runner's control API and what both sides put on the wire."""

from msgspec import Struct

CONTACT_FILE = "runner.json"
PROOF_HEADER = "X-Runner-Proof"
PROTOCOL_HEADER = "X-Protocol-Version"
RELEASE_HEADER = "X-Release"
ALREADY_RUNNING = 75
"""The exit code of a background runner that found another one holding the lock."""


class Contact(Struct, frozen=True):
    """The owner-only runtime file."""

    pid: int
    port: int
    secret: str
    """What the client presents."""
    proof: str
    """What the runner answers with, so that a stranger on a dead runner's port is not believed."""
