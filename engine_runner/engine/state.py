"""The engine's state, as a pure function of what happened. What is wanted is kept apart from what is."""

from dataclasses import dataclass, replace
from typing import Literal

from engine_runner.protocol.codes import Code
from engine_runner.protocol.errors import Problem
from engine_runner.protocol.snapshot import EngineState, Pause

CRASH_LIMIT = 5
"""This many failures in a row are a crash loop."""
STABLE_SECONDS = 120.0
"""An engine that served this long has left its earlier failures behind."""
FIRST_BACKOFF_SECONDS = 0.5
DRAIN_SECONDS = 1800.0
"""How long a planned stop waits for running requests. The watchdog ends the wait for a hung one."""
PAUSE_DRAIN_SECONDS = 20.0
"""A game is waiting for the memory."""
TRIES_AFTER_WAKING = 3
WAKING_BACKOFF_SECONDS = 5.0
"""The driver can need a while after the machine has slept."""

Want = Literal["stopped", "serving", "sleeping"]
Phase = Literal[
    "down", "loading", "ready", "draining", "ending", "dying", "backoff", "suspending", "suspended"
]
"""A `suspended` engine has given the card back, and keeps its conversations in RAM. It wakes by `loading`.
An `ending` engine was told to stop. A `dying` one was not, and its remains are being cleared away."""


@dataclass(frozen=True)
class State:
    want: Want = "stopped"
    phase: Phase = "down"
    launch: int = 0
    """The number of the latest launch."""
    leases: int = 0
    """How many requests a planned stop would wait for."""
    ready_at: float | None = None
    failures: int = 0
    first_cause: Problem | None = None
    restarts: int = 0
    error: Problem | None = None
    used_at: float = 0
    """When the last generation ended, or else when the engine became ready."""
    pause: Pause | None = None
    after_pause: Want = "stopped"
    suspends: bool = False
    """The present launch can be suspended, and nothing has asked for its end."""
    woke: bool = False
    """The machine has slept, and no engine has shown since that the card still works."""
    starts_cold: bool = False
    """The user asked for a cold restart: the present launch saves nothing, and the next restores nothing."""

    @property
    def wanted(self) -> bool:
        """Whether the user expects requests to be served, now or after the pause."""
        return (self.after_pause if self.pause else self.want) != "stopped"

    @property
    def name(self) -> EngineState:
        if self.phase in ("down", "suspended"):
            return "failed" if self.error else "sleeping" if self.want == "sleeping" else "stopped"
        if self.phase in ("loading", "dying", "backoff"):
            return "starting"
        return "ready" if self.phase == "ready" else "stopping"


@dataclass(frozen=True)
class Asked:
    want: Want
    anew: bool = False
    """End the present launch even if serving is wanted: a restart."""
    force: bool = False
    """Do not wait for running requests."""
    cold: bool = False
    """With `anew`: discard the saved conversations too."""


@dataclass(frozen=True)
class WakePutOff:
    """A suspended engine was to wake, but another program holds the card. It stays suspended, in a pause."""

    launch: int
    pause: Pause


@dataclass(frozen=True)
class CacheRejected:
    """What the launch holds must not be used or saved: it is garbled, or the user has deleted it.

    The launch ends. What is wanted stays as it is, so another begins only if the engine is meant to serve.
    """

    launch: int
    saved_since: float
    """What it saved from this time on goes too. In seconds since the epoch."""


@dataclass(frozen=True)
class Leased:
    change: Literal[1, -1]
    used: bool = False
    """It was for a generation. Listing models keeps no engine awake."""
    answered: bool = False


@dataclass(frozen=True)
class Paused:
    pause: Pause
    force: bool = False


@dataclass(frozen=True)
class Resumed:
    pass


@dataclass(frozen=True)
class Woke:
    """The machine has woken from sleep."""


@dataclass(frozen=True)
class Died:
    """The engine can serve no more. `Exited` follows, once nothing of it is left."""

    launch: int


@dataclass(frozen=True)
class BecameReady:
    launch: int
    suspends: bool = False


@dataclass(frozen=True)
class Suspended:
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


LaunchEvent = BecameReady | Suspended | WakePutOff | CacheRejected | Died | Exited | TimerRang
"""These name their launch, so that one which comes late is dropped."""
Event = Asked | Leased | Paused | Resumed | Woke | LaunchEvent


@dataclass(frozen=True)
class Begin:
    launch: int


@dataclass(frozen=True)
class End:
    launch: int


@dataclass(frozen=True)
class Suspend:
    launch: int


@dataclass(frozen=True)
class Wake:
    launch: int


@dataclass(frozen=True)
class DiscardCache:
    launch: int
    saved_since: float


@dataclass(frozen=True)
class SetTimer:
    seconds: float
    event: TimerRang


Effect = Begin | End | Suspend | Wake | DiscardCache | SetTimer
Step = tuple[State, list[Effect]]


def step(state: State, event: Event, now: float) -> Step:
    """The state after an event, and what the supervisor must do about it."""
    if isinstance(event, Asked):
        return _asked(state, event)
    if isinstance(event, Leased):
        return _leased(state, event, now)
    if isinstance(event, Paused):
        return _paused(state, event)
    if isinstance(event, Resumed):
        return _asked(state, Asked(state.after_pause)) if state.pause else (state, [])
    if isinstance(event, Woke):
        return replace(state, woke=state.want != "stopped", failures=0, first_cause=None), []
    return _launch_event(state, event, now) if event.launch == state.launch else (state, [])


def _launch_event(state: State, event: LaunchEvent, now: float) -> Step:
    if isinstance(event, CacheRejected):
        return _cache_rejected(state, event)
    if isinstance(event, Exited):
        return _exited(state, event, now)
    if isinstance(event, BecameReady) and state.phase == "loading":
        ready = replace(state, phase="ready", ready_at=now, used_at=now, suspends=event.suspends)
        return replace(ready, woke=False, starts_cold=False), []
    if isinstance(event, Suspended) and state.phase == "suspending":
        return _wake(state) if state.want == "serving" else (replace(state, phase="suspended"), [])
    if isinstance(event, WakePutOff) and state.phase == "loading":
        return _paused(replace(state, phase="suspended", suspends=True), Paused(event.pause))
    if isinstance(event, Died) and state.phase in ("ready", "draining"):
        return replace(state, phase="dying" if state.phase == "ready" else "ending"), []
    if isinstance(event, TimerRang) and event.phase == state.phase:
        return _launch(state) if state.phase == "backoff" else _end(state)
    return state, []


def idle_seconds(state: State, now: float) -> float:
    """How long a ready engine has had nothing to generate."""
    return now - state.used_at if state.phase == "ready" and not state.leases else 0


def _leased(state: State, leased: Leased, now: float) -> Step:
    state = replace(state, leases=state.leases + leased.change, used_at=now if leased.used else state.used_at)
    if leased.answered and state.phase == "ready":
        state = replace(state, failures=0, first_cause=None, woke=False)  # whatever crashes it is no loop
    return _end(state) if state.phase == "draining" and not state.leases else (state, [])


def _paused(state: State, paused: Paused) -> Step:
    after_pause = state.after_pause if state.pause else state.want
    state, effects = _asked(state, Asked("stopped", force=paused.force), may_suspend=True)
    if state.phase == "draining":
        effects = [SetTimer(PAUSE_DRAIN_SECONDS, TimerRang(state.launch, "draining"))]
    return replace(state, pause=paused.pause, after_pause=after_pause), effects


def _asked(state: State, asked: Asked, *, may_suspend: bool = False) -> Step:
    carry_on = asked.want == "serving" and not asked.anew
    if carry_on and state.want == "serving":
        return state, []
    woke = state.woke and asked.want != "stopped" and not asked.anew
    state = replace(
        state, want=asked.want, error=None, failures=0, first_cause=None, restarts=0, pause=None, woke=woke
    )
    if asked.anew:
        state = replace(state, starts_cold=asked.cold)
    if asked.anew or (asked.want == "stopped" and not may_suspend):
        state = replace(state, suspends=False)
    return _leave_launch(state, force=asked.force)


def _cache_rejected(state: State, rejected: CacheRejected) -> Step:
    if state.phase in ("down", "backoff"):
        return state, []
    state, effects = _leave_launch(replace(state, suspends=False), force=False)
    return state, [DiscardCache(rejected.launch, rejected.saved_since), *effects]


def _leave_launch(state: State, *, force: bool) -> Step:
    """Take the next step from the present launch towards what is wanted. Only `force` cuts a request off."""
    if state.phase in ("down", "backoff"):
        return _settle(state)
    if state.phase in ("suspending", "suspended"):
        if not state.suspends:
            return _end(state)
        return _wake(state) if (state.phase, state.want) == ("suspended", "serving") else (state, [])
    if state.phase in ("ending", "dying"):
        return replace(state, phase="ending"), []
    if state.phase == "loading" or force or not state.leases:
        return _end(state)
    if state.phase == "draining":
        return state, []
    return replace(state, phase="draining"), [SetTimer(DRAIN_SECONDS, TimerRang(state.launch, "draining"))]


def _exited(state: State, exited: Exited, now: float) -> Step:
    if state.phase in ("down", "backoff"):
        return state, []
    if (
        state.phase in ("draining", "ending", "suspending", "suspended")
        or exited.stepped_down
        or exited.cause is None
    ):
        return _settle(state)
    if state.ready_at is None and state.woke:
        return _failed_after_waking(state, exited.cause)
    if state.ready_at is None and not state.failures:
        return _fail(state, exited.cause)  # it never worked, so trying again would only repeat it
    if state.ready_at is not None and now - state.ready_at >= STABLE_SECONDS:
        state = replace(state, failures=0, first_cause=None)
    first = state.first_cause or exited.cause
    failures = state.failures + 1
    if failures >= CRASH_LIMIT:
        title = f"The engine failed {failures} times in a row. First cause: {first.title}"
        return _fail(state, Problem.advising(Code.CRASH_LOOP, title, first.advice, first.details))
    state = replace(state, phase="backoff", failures=failures, first_cause=first, restarts=state.restarts + 1)
    delay = FIRST_BACKOFF_SECONDS * 2 ** (failures - 1)
    return state, [SetTimer(delay, TimerRang(state.launch, "backoff"))]


def _failed_after_waking(state: State, cause: Problem) -> Step:
    failures = state.failures + 1
    if failures >= TRIES_AFTER_WAKING:
        title = f"The engine could not start after the machine woke from sleep. {cause.title}"
        return _fail(state, Problem.advising(Code.FAILED_AFTER_WAKING, title, cause.advice, cause.details))
    timer = SetTimer(WAKING_BACKOFF_SECONDS * failures, TimerRang(state.launch, "backoff"))
    return replace(state, phase="backoff", failures=failures), [timer]


def _settle(state: State) -> Step:
    """Go where the user wants to be, now that no process is left."""
    return (
        _launch(state) if state.want == "serving" else (replace(state, phase="down", starts_cold=False), [])
    )


def _launch(state: State) -> Step:
    number = state.launch + 1
    return replace(state, phase="loading", launch=number, ready_at=None, suspends=False), [Begin(number)]


def _wake(state: State) -> Step:
    return replace(state, phase="loading", suspends=False), [Wake(state.launch)]


def _end(state: State) -> Step:
    """Free the card: by suspending the launch where that is possible, and else by ending it."""
    if state.suspends and state.phase in ("ready", "draining") and not state.leases:
        return replace(state, phase="suspending"), [Suspend(state.launch)]
    return replace(state, phase="ending"), [End(state.launch)]


def _fail(state: State, cause: Problem) -> Step:
    return replace(state, want="stopped", phase="down", error=cause, woke=False, starts_cold=False), []
