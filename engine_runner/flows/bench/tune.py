"""Tries the profile's speed options on this machine.

A trial's options travel with one restart and are written nowhere, so nothing can leave them in the profile.
"""

import itertools
import json
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from statistics import harmonic_mean, median

import psutil
from msgspec import Struct, structs

from engine_runner.catalogue.resource import load_resource
from engine_runner.client import Client, Snapshot, TrayError
from engine_runner.families.known import FAMILIES
from engine_runner.flows.asking import check_cancelled
from engine_runner.flows.bench import EVICTION_WARNING, OVERLAP_NOTE, describe_setting, prepare
from engine_runner.flows.bench.session import Session, wait_unless_cancelled
from engine_runner.flows.tuning import unused_id
from engine_runner.profiles.variables import TRIAL_VARIABLE
from engine_runner.protocol.bench import BenchPlan, Trial, TrialOptions, TuneResult
from engine_runner.protocol.codes import Code
from engine_runner.protocol.lifecycle import PutEngineBack, RestartEngine
from engine_runner.protocol.operation import Caller, Progress, Report
from engine_runner.protocol.profiles import CopyProfile, ShowProfile, UseProfile
from engine_runner.protocol.serving import Served
from engine_runner.protocol.snapshot import EngineState

LEAST_GAIN = 0.03
CONFIRMING_ROUNDS = 2
Measurer = Callable[[str, TrialOptions], Trial]
"""Starts the engine afresh with the changed options, and gives the trial under that label."""
TUNE_WARNING = f"Tuning restarts the engine many times, and can take half an hour. {EVICTION_WARNING}"
TURN_PROMPT_TOKENS = 2000
TURN_OUTPUT_TOKENS = 500
_FEWEST_RUNS = 3
_NOT_THE_OPTIONS_FAULT = (Code.CANCELLED, Code.INTERRUPTED, Code.RUNNER_LOST, Code.RUNNER_NOT_RUNNING)


# Which options `bench --tune` tries, and when a gain counts. Measuring is the caller's.


class Axis(Struct, frozen=True, forbid_unknown_fields=True):
    option: str
    choices: tuple[TrialOptions | str | int | bool, ...]
    needs: str | None = None


def load_axes(engine: str) -> list[Axis]:
    return load_resource("tuning.yaml", dict[str, list[Axis]])[engine]


def candidates(axis: Axis, current: Mapping[str, object], cores: int) -> list[TrialOptions]:
    """The axis's choices that differ from the options in force."""
    if axis.needs and not _setting(current.get(axis.needs)):
        return []
    counts: dict[object, int] = {"cores": cores, "half-cores": max(1, cores // 2)}
    found: dict[str, TrialOptions] = {}
    for choice in axis.choices:
        options = choice if isinstance(choice, dict) else {axis.option: counts.get(choice, choice)}
        found.setdefault(_setting(options[axis.option]), options)
    return [options for value, options in found.items() if value != _setting(current.get(axis.option))]


def _setting(value: object) -> str:
    """As a profile states it; empty for an option that is off."""
    return "on" if value is True else "" if value in (None, False, "none") else str(value)


def gain(trial: Trial, over: Trial) -> float:
    return median(over.turn_seconds) / median(trial.turn_seconds) - 1


def beats(trial: Trial, other: Trial) -> bool:
    """Beyond the noise: its slowest run is faster than the other's fastest, and by enough to matter."""
    if not trial.turn_seconds:
        return False
    return max(trial.turn_seconds) < min(other.turn_seconds) and gain(trial, other) >= LEAST_GAIN


def search(
    axes: Sequence[Axis], profile: Mapping[str, object], cores: int, measure: Measurer
) -> tuple[tuple[Trial, ...], Trial | None]:
    """Every trial, the profile's own first, and the winner if there is one."""
    best = baseline = measure("The profile", {})
    trials = [baseline]
    for axis in axes:
        base = best.options
        for change in candidates(axis, {**profile, **base}, cores):
            trials.append(trial := measure(describe(base | change), base | change))
            if beats(trial, best):
                best = trial
    trials = [_compared(trial, baseline) for trial in trials]
    if best is baseline:
        return tuple(trials), None
    # The best of many can be luck, and a machine drifts. Only fresh runs, taken in turn, can confirm it.
    rounds = [
        (measure("The profile, again", {}), measure(f"{best.label}, again", best.options))
        for _ in range(CONFIRMING_ROUNDS)
    ]
    own, rival = (_pooled(side) for side in zip(*rounds, strict=True))
    rival = _compared(rival, own)
    return (*trials, own, rival), structs.replace(rival, label=best.label) if beats(rival, own) else None


def describe(options: TrialOptions) -> str:
    return ", ".join(f"{name} {_setting(value) or 'off'}" for name, value in options.items())


def _compared(trial: Trial, baseline: Trial) -> Trial:
    measured = trial.turn_seconds and trial is not baseline
    return structs.replace(trial, gain=round(gain(trial, baseline), 4)) if measured else trial


def _pooled(trials: Sequence[Trial]) -> Trial:
    if rejected := next((trial for trial in trials if trial.rejected), None):
        return rejected
    return structs.replace(
        trials[0],
        turn_seconds=tuple(seconds for trial in trials for seconds in trial.turn_seconds),
        decode_tok_s=median(trial.decode_tok_s or 0 for trial in trials),
        prefill_tok_s=median(trial.prefill_tok_s or 0 for trial in trials),
    )


def run_tune(
    client: Client,
    plan: BenchPlan | None = None,
    report: Report | None = None,
    cancel: threading.Event | None = None,
) -> TuneResult:
    """Blocks. However the trials end, the engine goes back to the user's profile and its earlier state."""
    plan, cancel, report = plan or BenchPlan(), cancel or threading.Event(), report or (lambda _: None)
    if plan.runs < _FEWEST_RUNS or len(plan.depths) > 1:
        raise TrayError(
            Code.BAD_BENCH_PLAN,
            f"Tuning needs at least {_FEWEST_RUNS} runs to tell a gain from noise, and takes one depth.",
            "Change or leave out --runs and --depth.",
        )
    before = client.status()
    report(Progress("Tuning", "starting the engine"))
    snapshot, served, plan = prepare(client, plan, cancel)
    plan = structs.replace(plan, depths=plan.depths[:2][-1:])
    details = client.call(ShowProfile())
    profile = {option.name: option.value for option in details.options}
    axes = load_axes(FAMILIES[served.family].kind)
    trials = _Trials(client, plan, served, report, cancel)
    with _put_back(client, before.state, report):
        tried, winner = search(axes, profile, psutil.cpu_count(logical=False) or 1, trials.measure)
    report(Progress("Tuning", "done", finished=True))
    return TuneResult(
        setting=describe_setting(client, snapshot, served),
        trials=tried,
        winner=winner,
        verdict=f"Faster by {winner.gain:.0%}: {winner.label}."
        if winner
        else "Nothing beat the profile by more than the noise, so it is best kept.",
        method=_method(plan),
        notes=(OVERLAP_NOTE,) if trials.overlapped else (),
    )


def save_winner(client: Client, result: TuneResult, use: bool) -> str:
    """Save the winning options as a new profile, and give its id. With `use`, the next start serves it."""
    source = result.setting.profile
    if result.winner is None or source is None:
        raise TrayError(Code.NOTHING_TO_SAVE, "No options beat the profile.", "Keep it as it is.")
    name = unused_id(client, f"{source[:30]}-tuned")
    client.call(
        CopyProfile(source, name, dict(result.winner.options), title=f"{source}, tuned on this machine")
    )
    if use:
        client.call(UseProfile(name))
    return name


@contextmanager
def _put_back(client: Client, state: EngineState, report: Report) -> Iterator[None]:
    try:
        yield
    finally:
        if client.status().state not in ("stopped", "unconfigured"):  # else the user stopped it, or quit
            report(Progress("Tuning", "going back to your profile"))
            client.call(PutEngineBack(state, anew=True), spawn=False)


class _Trials:
    def __init__(
        self, client: Client, plan: BenchPlan, served: Served, report: Report, cancel: threading.Event
    ) -> None:
        self.overlapped = False
        self._client = client
        self._plan = plan
        self._served = served
        self._report = report
        self._cancel = cancel
        self._numbers = itertools.count(1)

    def measure(self, label: str, options: TrialOptions) -> Trial:
        self._report(Progress("Tuning", f"trial {next(self._numbers)}: {label}"))
        try:
            snapshot = self._restart(options)
            if options and (snapshot.context_tokens or 0) < self._served.context_tokens:
                rejected = f"Serves only {snapshot.context_tokens:,} tokens of context."
                return Trial(label=label, options=options, rejected=rejected)
            return self._time(label, options, snapshot)
        except TrayError as error:
            if not options or error.problem.code in _NOT_THE_OPTIONS_FAULT:
                raise
            return Trial(label=label, options=options, rejected=error.problem.title)

    def _restart(self, options: TrialOptions) -> Snapshot:
        check_cancelled(self._cancel)
        if self._client.status().state == "stopped":
            raise TrayError(Code.INTERRUPTED, "The engine was stopped during the tuning.", "Run it again.")
        caller = Caller.current()
        if options:
            own = json.loads(caller.variables.get(TRIAL_VARIABLE) or "{}")
            caller = Caller(caller.variables | {TRIAL_VARIABLE: json.dumps(own | options)}, caller.folder)
        if problem := self._client.call(ShowProfile(caller=caller), spawn=False).profile.problem:
            raise TrayError.of(problem)  # options that this build or model lacks cost no restart
        return wait_unless_cancelled(
            lambda: self._client.call(RestartEngine(caller=caller), spawn=False), self._cancel
        )

    def _time(self, label: str, options: TrialOptions, snapshot: Snapshot) -> Trial:
        session = Session(self._client, self._served, self._cancel)
        session.warm_up()
        rates = []
        for run in range(self._plan.runs):
            turns = session.converse(self._plan.depths[0], self._plan.output_tokens or 0, run)
            self.overlapped |= turns.cold.overlapped or turns.warm.overlapped
            prose, code, prefill = turns.cold.decode_tok_s, turns.warm.decode_tok_s, turns.cold.prefill_tok_s
            if not (prose and code and prefill):
                raise TrayError(
                    Code.BENCH_NO_TIMINGS, "An answer was too short to time.", "Try another --depth."
                )
            rates.append((harmonic_mean([prose, code]), prefill))
        return Trial(
            label=label,
            options=options,
            turn_seconds=tuple(
                round(TURN_OUTPUT_TOKENS / decode + TURN_PROMPT_TOKENS / prefill, 4)
                for decode, prefill in rates
            ),
            decode_tok_s=median(decode for decode, _ in rates),
            prefill_tok_s=median(prefill for _, prefill in rates),
        )


def _method(plan: BenchPlan) -> str:
    return (
        f"Each trial is a fresh start and {plan.runs} runs of the benchmark at {plan.depths[0]:,} tokens, "
        f"with answers of up to {plan.output_tokens}. Turn is the time that the measured rates give for "
        f"reading {TURN_PROMPT_TOKENS:,} tokens and writing {TURN_OUTPUT_TOKENS}, as median and range. "
        f"Options win only if they serve the same context and, over {CONFIRMING_ROUNDS} more starts taken in "
        f"turn with the profile, every run of theirs is faster, by {LEAST_GAIN:.0%} or more at the median."
    )
