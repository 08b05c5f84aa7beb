"""What befell the engine between two snapshots."""

from collections.abc import Iterator

from engine_runner.formats.wording import describe_state
from engine_runner.protocol.advice import words_of
from engine_runner.protocol.codes import Code
from engine_runner.protocol.history import Happening
from engine_runner.protocol.serving import Served
from engine_runner.protocol.snapshot import Snapshot


def happenings_between(
    before: Snapshot, after: Snapshot, now: float, last_served: Served | None
) -> Iterator[Happening]:
    """`last_served` is that of the launch before the one that `after` may show."""
    if after.notices is not before.notices:
        for notice in after.notices:
            if notice.code == Code.STEPPED_DOWN and notice not in before.notices:
                yield Happening(now, "step_down", notice.title, words_of(notice.advice))
    if after.restarts > before.restarts:
        cause = next(
            (words_of(each.advice) for each in after.notices if each.code == Code.ENGINE_CRASHED), ""
        )
        yield Happening(now, "crash", "The engine crashed and was restarted.", cause)
    if (before.state, before.pause) == (after.state, after.pause):
        return
    was_up = before.state in ("starting", "ready", "stopping")
    if after.state == "ready":
        yield from _switch(last_served, after.served, now)
    elif after.state == "failed" and after.error:
        yield Happening(now, "failure", after.error.title, words_of(after.error.advice))
    elif after.state == "stopped" and after.pause:
        yield Happening(now, "pause", f"{describe_state(after)}.")
    elif after.state == "sleeping" and was_up:
        yield Happening(now, "sleep", "The engine went to sleep.")
    elif after.state == "stopped" and was_up:
        yield Happening(now, "stop", "The engine was stopped.")


def _switch(old: Served | None, new: Served | None, now: float) -> Iterator[Happening]:
    if old and new and (old.model_id, old.model_name) != (new.model_id, new.model_name):
        hint = f"{old.model_name} was loaded before."
        yield Happening(now, "switch", f"Switched to {new.model_name}.", hint)
