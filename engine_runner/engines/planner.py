"""Turns settings into launches on this machine, and learns from how they went."""

import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass

from engine_runner.engines import notices, overrides
from engine_runner.engines.cards import who_holds
from engine_runner.engines.command import Command
from engine_runner.engines.contract import LaunchPlan
from engine_runner.engines.diagnosis import diagnose
from engine_runner.engines.dialects import LlamaDialect, NinferDialect
from engine_runner.engines.fit import fit_warnings
from engine_runner.engines.guard import engine_environment
from engine_runner.engines.learned import Learned, setup_key
from engine_runner.engines.setups import Setup, Setups
from engine_runner.engines.step_down import (
    MOST_REFUSALS,
    Conditions,
    Reduction,
    Subject,
    after_refusal,
    reduced,
    when_memory_is_back,
)
from engine_runner.protocol.caller import Caller
from engine_runner.protocol.errors import TrayError
from engine_runner.protocol.serving import Served
from engine_runner.storage.settings import Settings
from engine_runner.system import nvml
from engine_runner.system.paths import Paths


@dataclass(frozen=True)
class _Attempt:
    plan: LaunchPlan
    settings: Settings
    setup: Setup
    key: str
    reduction: Reduction
    conditions: Conditions
    refusals: int
    may_step_down: bool
    is_trial: bool


@dataclass(frozen=True)
class _NextTry:
    key: str
    reduction: Reduction
    refusals: int


class LocalPlanner:
    """A `contract.Planner`."""

    def __init__(self, paths: Paths) -> None:
        self._paths = paths
        self._setups = Setups(paths)
        self._learned = Learned(paths)
        self._inspecting = threading.Lock()
        self._attempt: _Attempt | None = None
        self._next: _NextTry | None = None

    def expect(self, settings: Settings) -> Served:
        """Raises TrayError when the set-up cannot work."""
        setup = self._plain_setup(settings)
        served = self._learned.served(setup_key(setup, settings.gpu, settings.step_down))
        return served or setup.served(setup.spell(setup.profile.options).options)

    def plan(self, settings: Settings, caller: Caller, port: int) -> LaunchPlan:
        overrides.gateway_port(caller)
        with self._inspecting:
            setup = self._setups.resolve(settings, caller, nvml.read_gpus())
        # With `devices` the profile picks several cards by number, and needs to see them all.
        gpu = None if "devices" in setup.profile.options else setup.gpu
        key, subject = setup_key(setup, gpu and gpu.uuid), Subject(setup.profile, setup.load)
        now = Conditions(time.time(), gpu.free_bytes if gpu else None, _free_ram())
        may_step_down = settings.step_down and overrides.allows_step_down(caller)
        reduction, refusals = self._reduction(key, subject, now) if may_step_down else (Reduction(), 0)

        command = Command(self._paths, setup, reduced(subject, reduction))
        values = command.prepare(port)
        spelled = command.spelled(values)
        holders = who_holds(gpu, nvml.read_processes(gpu.uuid)) if gpu and setup.build.uses_cuda else ""
        full = Command(self._paths, setup, setup.profile.options).spelled(values)
        stepped_down = notices.step_down_notice(full.options, spelled.options, holders)
        told = [
            stepped_down,
            *notices.setup_notices(setup, full),
            overrides.unread_variables(setup.profile, caller),
            # Once the engine itself has said what fits, an estimate has nothing to add.
            *([] if stepped_down else fit_warnings(setup, spelled.options, now.free_ram, holders)),
        ]
        dialect = LlamaDialect if setup.profile.engine == "llama.cpp" else NinferDialect
        binding = {"CUDA_VISIBLE_DEVICES": gpu.uuid} if gpu else {}
        plan = LaunchPlan(
            argv=command.argv(values),
            environment=engine_environment(caller.environment()) | binding,
            folder=setup.engine.parent,
            port=port,
            key=values.key,
            expected=setup.served(spelled.options),
            dialect=dialect(notices.memory_advice(subject, may_step_down, holders)),
            stop=command.stop_recipe(values),
            gpu_uuid=gpu.uuid if gpu and setup.build.uses_cuda else None,
            request_log=command.request_log,
            notices=tuple(filter(None, told)),
        )
        trial = overrides.is_trial(caller)
        self._attempt = _Attempt(plan, settings, setup, key, reduction, now, refusals, may_step_down, trial)
        return plan

    def step_down(self, plan: LaunchPlan, last_lines: Sequence[str]) -> bool:
        if (attempt := self._attempt) is None or attempt.plan is not plan:
            return False
        setup, refusal = attempt.setup, diagnose(last_lines)
        if refusal is None or refusal.signature.shrink is None:
            self._setups.builds.forget(setup.engine)
            return False
        if not attempt.may_step_down or attempt.refusals + 1 >= MOST_REFUSALS:
            return False
        subject = Subject(setup.profile, setup.load)
        smaller = after_refusal(subject, attempt.reduction, refusal, attempt.conditions)
        if smaller is None:
            return False
        before, after = (
            setup.spell(reduced(subject, each)).arguments for each in (attempt.reduction, smaller)
        )
        if after == before:  # the build lacks the option, or the user set it
            return False
        self._next = _NextTry(attempt.key, smaller, attempt.refusals + 1)
        return True

    def confirm(self, plan: LaunchPlan, served: Served) -> None:
        if (attempt := self._attempt) is None or attempt.plan is not plan or attempt.is_trial:
            return
        if attempt.may_step_down:
            reduction = attempt.reduction
            is_reduced = reduction.tokens or reduction.host_halvings
            self._learned.remember_reduction(attempt.key, reduction if is_reduced else None)
        settings = attempt.settings
        try:
            plain = self._plain_setup(settings)
        except TrayError:
            return  # only the caller's variables made this start work
        self._learned.remember_served(setup_key(plain, settings.gpu, settings.step_down), served)

    def forget(self) -> None:
        """Let the next start try the whole profile again."""
        self._next = None
        self._learned.forget()

    def _plain_setup(self, settings: Settings) -> Setup:
        """As the settings alone describe it. The card is left asleep, and the engine is asked once."""
        with self._inspecting:
            return self._setups.resolve(
                settings, overrides.without_overrides(Caller.current()), recheck=False
            )

    def _reduction(self, key: str, subject: Subject, now: Conditions) -> tuple[Reduction, int]:
        pending, self._next = self._next, None
        if pending and pending.key == key:
            return when_memory_is_back(subject, pending.reduction, now), pending.refusals
        known = self._learned.reduction(key)
        return when_memory_is_back(subject, known, now) if known else Reduction(), 0


def _free_ram() -> int:
    import psutil

    return psutil.virtual_memory().available
