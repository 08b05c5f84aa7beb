"""Progress and outcomes in words, for the terminal and the window alike."""

import time
from collections.abc import Sequence

from engine_runner.formats.units import counted, format_bytes, format_duration
from engine_runner.protocol.library import EngineUpdate, ModelOffer
from engine_runner.protocol.operation import Progress
from engine_runner.protocol.snapshot import Pause, SaveReport, Snapshot

NOT_PINNED = "It is checked against its publisher's own hashes, and is not pinned by NInfer Tray."
_SOURCES = {"publisher": NOT_PINNED, "conda-forge": "It is checked against conda-forge's index."}


def fraction_done(progress: Progress) -> float | None:
    if progress.finished:
        return 1.0
    return min(1.0, progress.done / progress.total) if progress.total and progress.done is not None else None


def describe_progress(progress: Progress) -> str:
    parts = [progress.phase]
    if progress.done is not None and not progress.finished:
        amount = format_bytes if progress.unit == "bytes" else str
        parts.append(amount(progress.done) + (f" of {amount(progress.total)}" if progress.total else ""))
        if progress.per_second and progress.unit == "bytes":
            parts.append(f"{format_bytes(progress.per_second)}/s")
        if progress.seconds_left is not None and progress.seconds_left >= 1:
            parts.append(f"{format_duration(progress.seconds_left)} left")
    return ", ".join(parts)


def describe_state(snapshot: Snapshot) -> str:
    """The state with its detail, such as the load phase."""
    if snapshot.state == "starting" and snapshot.load:
        fraction = snapshot.load.fraction
        phase = snapshot.load.phase[:1].upper() + snapshot.load.phase[1:]
        return phase + ("" if fraction is None else f" ({fraction:.0%})")
    count = snapshot.open_requests
    if snapshot.state == "stopping" and count:
        return f"Stopping after {counted(count, 'request')}"
    if snapshot.state == "stopping" and snapshot.saving:
        return "Saving conversations"
    if snapshot.state == "stopped" and snapshot.pause:
        return f"Paused {describe_pause(snapshot.pause)}"
    if snapshot.state == "failed" and snapshot.waiting_for:
        return f"Waiting for {snapshot.waiting_for} to free the card"
    if snapshot.state == "ready":
        where = ", on the processor" if snapshot.on_processor and snapshot.gpus else ""
        return (f"Serving {counted(count, 'request')}" if count else "Ready") + where
    return "Not set up" if snapshot.state == "unconfigured" else snapshot.state.capitalize()


def describe_pause(pause: Pause) -> str:
    """How long it lasts, in words that follow "paused"."""
    if pause.program:
        return f"while {pause.program} {'holds the card' if pause.for_memory else 'runs'}"
    if pause.until is None:
        return "until resumed"
    is_today = time.localtime(pause.until)[:3] == time.localtime()[:3]
    return time.strftime("until %H:%M" if is_today else "until %Y-%m-%d %H:%M", time.localtime(pause.until))


def describe_save(report: SaveReport) -> str:
    """Empty if there was nothing to save."""
    if not (report.saved or report.unchanged or report.refused):
        return ""
    counts = [f"{report.saved} saved"]
    if report.unchanged:
        counts.append(f"{report.unchanged} on disk already")
    counts.append(f"{report.refused} refused" + (f" ({'; '.join(report.reasons)})" if report.reasons else ""))
    doubt = "" if report.confirmed else " The engine left no report of its own stop."
    return f"Conversations: {', '.join(counts)}.{doubt}"


def describe_cut_requests(count: int) -> str:
    if count == 1:
        return "A request is being answered, and quitting cuts it off."
    return f"{count} requests are being answered, and quitting cuts them off."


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


CHANGES_FILES = (
    "With Codex, or any agent on the Responses API, this engine can change what the agent writes to a file: "
    "3.10 becomes 3.1, and indents go."
)


def describe_offer(offer: ModelOffer) -> str:
    licence = offer.licence or "licence on its Hugging Face page"
    facts = (format_bytes(offer.download_bytes), licence, offer.gated and "needs a token")
    return " · ".join(fact for fact in facts if fact)


def overall_progress(items: Sequence[Progress], expected_bytes: int = 0) -> tuple[str, float | None]:
    """One line and one share for a whole job. `expected_bytes` covers the downloads that have not begun."""
    moving = [item for item in items if item.phase == "Downloading" and not item.finished]
    if not moving:
        current = next((item for item in reversed(items) if not item.finished), None)
        return (describe_progress(current), fraction_done(current)) if current else ("Preparing", None)
    sized = [item for item in items if item.unit == "bytes"]
    done = sum((item.done if item in moving else item.total) or 0 for item in sized)
    total = max(expected_bytes, sum(item.total or 0 for item in sized))
    speed = sum(item.per_second or 0 for item in moving)
    left = (total - done) / speed if speed else None
    whole = Progress("", "Downloading", done, total or None, per_second=speed, seconds_left=left)
    return describe_progress(whole), fraction_done(whole)
