"""The engine's state, as a pure function of what happened. What is wanted is kept apart from what is."""

from dataclasses import dataclass, replace
from typing import Literal

from engine_runner.protocol.errors import Problem
from engine_runner.protocol.snapshot import EngineState

CRASH_LIMIT = 5
"""This many failures in a row are a crash loop."""
STABLE_SECONDS = 120.0
"""An engine that served this long has left its earlier failures behind."""
FIRST_BACKOFF_SECONDS = 0.5
DRAIN_SECONDS = 300.0
"""How long a planned stop waits for running requests."""

Want = Literal["stopped", "serving", "sleeping"]
Phase = Literal["down", "loading", "ready", "draining", "ending", "backoff"]


@dataclass(frozen=True)
class State:
    want: Want = "stopped"
    phase: Phase = "down"
    launch: int = 0
    leases: int = 0
    ready_at: float | None = None
    failures: int = 0
    first_cause: Problem | None = None
    restarts: int = 0
    error: Problem | None = None

    @property
    def name(self) -> EngineState:
        if self.phase == "down":
            return "failed" if self.error else "sleeping" if self.want == "sleeping" else "stopped"
        if self.phase in ("loading", "backoff"):
            return "starting"
        return "ready" if self.phase == "ready" else "stopping"


@dataclass(frozen=True)
class Asked:
    want: Want
    anew: bool = False
    """End the present launch even if serving is wanted: a restart."""
    force: bool = False
    """Do not wait for running requests."""


@dataclass(frozen=True)
class Leased:
    change: Literal[1, -1]


@dataclass(frozen=True)
class BecameReady:
    launch: int


@dataclass(frozen=True)
class Exited:
    launch: int
    cause: Problem | None
    """None when the engine was told to end."""
    stepped_down: bool = False


@dataclass(frozen=True)
class TimerRang:
    launch: int
    phase: Phase


Event = Asked | Leased | BecameReady | Exited | TimerRang


@dataclass(frozen=True)
class Launch:
    launch: int


@dataclass(frozen=True)
class End:
    launch: int


@dataclass(frozen=True)
class SetTimer:
    seconds: float
    event: TimerRang


Effect = Launch | End | SetTimer
Step = tuple[State, list[Effect]]


def step(state: State, event: Event, now: float) -> Step:
    if isinstance(event, Asked):
        return _asked(state, event)
    if isinstance(event, Leased):
        state = replace(state, leases=state.leases + event.change)
        return _end(state) if state.phase == "draining" and not state.leases else (state, [])
    if event.launch != state.launch:
        return state, []
    if isinstance(event, Exited):
        return _exited(state, event, now)
    if isinstance(event, BecameReady) and state.phase == "loading":
        return replace(state, phase="ready", ready_at=now), []
    if isinstance(event, TimerRang) and event.phase == state.phase:
        return _launch(state) if state.phase == "backoff" else _end(state)
    return state, []


def _asked(state: State, asked: Asked) -> Step:
    carry_on = asked.want == "serving" and not asked.anew
    if carry_on and state.want == "serving":
        return state, []
    state = replace(state, want=asked.want, error=None, failures=0, first_cause=None, restarts=0)
    if state.phase in ("down", "backoff"):
        return _settle(state)
    if state.phase == "ending":
        return state, []
    if state.phase == "loading" or asked.force or not state.leases:
        return _end(state)
    if state.phase == "draining":
        return state, []
    return replace(state, phase="draining"), [SetTimer(DRAIN_SECONDS, TimerRang(state.launch, "draining"))]


def _exited(state: State, exited: Exited, now: float) -> Step:
    if state.phase in ("down", "backoff"):
        return state, []
    if state.phase in ("draining", "ending") or exited.stepped_down or exited.cause is None:
        return _settle(state)
    if state.ready_at is None and not state.failures:
        return _fail(state, exited.cause)  # it never worked, so trying again would only repeat it
    if state.ready_at is not None and now - state.ready_at >= STABLE_SECONDS:
        state = replace(state, failures=0, first_cause=None)
    first = state.first_cause or exited.cause
    failures = state.failures + 1
    if failures >= CRASH_LIMIT:
        title = f"The engine failed {failures} times in a row. First cause: {first.title}"
        return _fail(state, Problem("crash_loop", title, first.hint, first.details))
    state = replace(state, phase="backoff", failures=failures, first_cause=first, restarts=state.restarts + 1)
    delay = FIRST_BACKOFF_SECONDS * 2 ** (failures - 1)
    return state, [SetTimer(delay, TimerRang(state.launch, "backoff"))]


def _settle(state: State) -> Step:
    """No process is left: go where the user wants to be."""
    return _launch(state) if state.want == "serving" else (replace(state, phase="down"), [])


def _launch(state: State) -> Step:
    number = state.launch + 1
    return replace(state, phase="loading", launch=number, ready_at=None), [Launch(number)]


def _end(state: State) -> Step:
    return replace(state, phase="ending"), [End(state.launch)]


def _fail(state: State, cause: Problem) -> Step:
    return replace(state, want="stopped", phase="down", error=cause), []
