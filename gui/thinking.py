"""The levels of thinking in everyday words, for the tray and the window alike."""

from engine_runner.protocol.snapshot import Snapshot

LEVELS: dict[str, str | None] = {
    "None": "off",
    "A little": "low",
    "Medium": "medium",
    "A lot": "xhigh",
    "Leave it to the engine": None,
}


def why_no_level(snapshot: Snapshot) -> str:
    """Why the setting would change nothing; empty if it applies."""
    served = snapshot.served
    if not snapshot.machine.capabilities.supervises:
        return "The server that you attached decides this for itself."
    if served and not served.thinking:
        return "This model and profile answer without thinking first."
    return ""
