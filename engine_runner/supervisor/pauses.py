"""When a pause begins and ends by itself."""

from engine_runner.protocol.snapshot import Pause


def next_pause(
    pause: Pause | None, *, wanted: bool, running: frozenset[str], before: frozenset[str], now: float
) -> Pause | None:
    """`running` are the listed programs that run now, and `before` those that ran at the last look.

    Only a program's start begins a pause, so a user who resumes during a game is not overruled.
    """
    if pause is None:
        started = running - before
        return Pause(program=min(started)) if wanted and started else None
    if pause.program in running:
        return pause
    if pause.program is None and (pause.until is None or now < pause.until):
        return pause
    return Pause(program=min(running)) if running else None
