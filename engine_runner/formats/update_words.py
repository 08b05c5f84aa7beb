"""The outcome of a check for a newer engine, as the window and the commands say it."""

from engine_runner.formats.units import format_bytes
from engine_runner.protocol.library import EngineUpdate

NOT_PINNED = "It is checked against its publisher's own hashes, and is not pinned by NInfer Tray."
_SOURCES = {"publisher": NOT_PINNED, "conda-forge": "It is checked against conda-forge's index."}


def describe_update(update: EngineUpdate) -> tuple[str, str]:
    """A title and its explanation."""
    if not update.source:
        return "This engine is your own.", "NInfer Tray does not know where its newer versions come from."
    if not update.available:
        pinned = " Newer ones come with a newer NInfer Tray." if update.source == "catalogue" else ""
        return "The engine is up to date.", f"You have {update.current}.{pinned}"
    size = {None: "", 0: " (already downloaded)"}.get(
        update.download_bytes, f" ({format_bytes(update.download_bytes)})"
    )
    return (
        f"Update available: {update.latest}{size}",
        f"{update.name}. You have {update.current}, and can roll back to it. "
        f"{_SOURCES.get(update.source, '')}".rstrip(),
    )
