"""Which options `bench --tune` tries, and when a gain counts. Measuring is the caller's."""

from collections.abc import Callable, Mapping, Sequence
from statistics import median

from msgspec import Struct, structs

from engine_runner.catalogue.resource import load_resource
from engine_runner.protocol.bench import Trial, TrialOptions

LEAST_GAIN = 0.03
CONFIRMING_ROUNDS = 2

Measurer = Callable[[str, TrialOptions], Trial]
"""Starts the engine afresh with the changed options, and gives the trial under that label."""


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
