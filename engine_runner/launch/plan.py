"""Turns settings into launches on this machine, and learns from how they went."""

import contextlib
import threading
import time
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from engine_runner.families.base import LaunchPlan
from engine_runner.families.builds import file_stamp
from engine_runner.families.failures import diagnose
from engine_runner.families.spelling import Spelled
from engine_runner.launch.abilities import with_known_abilities
from engine_runner.launch.ascii import Invocation, calibrating_invocation, invocation
from engine_runner.launch.card_sets import Cards, as_setting, pooled
from engine_runner.launch.command import Command, LaunchValues, keep_conversations
from engine_runner.launch.crowding import CardHeld, Crowding, find_crowding
from engine_runner.launch.fit import fit_warnings, other_programs_on, without_our_engine
from engine_runner.launch.lessons import Learned, setup_key
from engine_runner.launch.notices import lowered_options, memory_advice, setup_notices, step_down_notice
from engine_runner.launch.resolve import Setup, Setups
from engine_runner.launch.sizing import Ram, under_windows
from engine_runner.launch.step_down import (
    MOST_REFUSALS,
    Conditions,
    Reduction,
    Subject,
    after_refusal,
    after_shortfall,
    reduced,
    when_memory_is_back,
)
from engine_runner.profiles import variables
from engine_runner.profiles.options import engine_environment
from engine_runner.protocol.errors import TrayError
from engine_runner.protocol.operation import Caller
from engine_runner.protocol.serving import Served
from engine_runner.protocol.snapshot import Notice, Snapshot
from engine_runner.storage.conversations import Store
from engine_runner.storage.settings import Settings
from engine_runner.system import nvml
from engine_runner.system.files import make_private_folder
from engine_runner.system.paths import Paths

_MEMORY_LEAVES_SECONDS = 1.0
"""The driver can go on counting an engine that has just ended, so a full card is looked at twice."""


@dataclass(frozen=True)
class Preview:
    setup: Setup
    spelled: Spelled
    lowered: tuple[str, ...]
    """The options that step-down has changed."""
    argv: tuple[str, ...]
    """With each file's full path, for people to read."""
    invocation: Invocation
    binding: dict[str, str]
    """What is added to the engine's environment."""
    notices: tuple[Notice, ...]
    store: Store | None
    key: str
    """The same for two launches of the same files and profile, however far either has stepped down."""


@dataclass(frozen=True, kw_only=True)
class _Draft:
    setup: Setup
    subject: Subject
    cards: Cards
    """Those that the engine is bound to."""
    holders: str
    key: str
    conditions: Conditions
    may_step_down: bool
    reduction: Reduction
    refusals: int
    """How many attempts of this start have gone before."""
    command: Command
    save_slots: bool
    may_pin: bool


@dataclass(frozen=True)
class _Attempt:
    plan: LaunchPlan
    preview: Preview
    draft: _Draft
    settings: Settings
    is_trial: bool


@dataclass(frozen=True)
class _NextTry:
    key: str
    reduction: Reduction
    refusals: int
    may_pin: bool
    """False once the KV capacity that saved conversations need has been refused."""


class Planner:
    """Every method may block."""

    def __init__(self, paths: Paths) -> None:
        self._paths = paths
        self.setups = Setups(paths)
        self._learned = Learned(paths)
        self._inspecting = threading.Lock()
        self._attempt: _Attempt | None = None
        self._next: _NextTry | None = None

    def expect(self, settings: Settings) -> Served:
        """What this set-up served last, else what its profile says. Raises TrayError if it cannot work."""
        setup = self._plain_setup(settings)
        served = self._learned.served(_served_key(setup, settings))
        return served or setup.served(setup.spell(setup.profile.options).options)

    def basis(self, settings: Settings) -> object:
        """Changes whenever a running engine is no longer the one that the settings describe."""
        files = [file_stamp(Path(name).expanduser()) for name in (settings.engine, settings.model) if name]
        # By its content: an edit can keep a small file's size and, within a tick of the clock, its time.
        profile = settings.profile and self.setups.profiles.content_of(settings.profile)
        return settings.engine, settings.model, settings.profile, settings.gpu, files, profile

    def stamp(self, settings: Settings) -> object:
        """Changes whenever `expect` could answer otherwise for the same settings."""
        own = (
            self._paths.state / name
            for name in ("launches.json", "builds.json", "inventory.json", "cards.json")
        )
        return self.basis(settings), list(map(file_stamp, own))

    def plan(self, settings: Settings, caller: Caller, port: int) -> LaunchPlan:
        """Raises CardHeld if the start must wait for another program, and TrayError if it cannot work."""
        variables.gateway_port(caller)
        pending, self._next = self._next, None
        draft = self._draft(settings, caller, pending)
        if _crowding_unknown_to_engine(draft):
            time.sleep(_MEMORY_LEAVES_SECONDS)
            draft = self._beside_other_programs(self._draft(settings, caller, pending))
        setup = draft.setup
        values = draft.command.prepare(port)
        preview = self._describe(draft, values, caller)
        run = preview.invocation
        if preview.store:
            make_private_folder(preview.store.folder)
        # Once the engine itself has said what fits, an estimate has nothing to add.
        options, free_ram = preview.spelled.options, draft.conditions.free_ram
        estimates = () if preview.lowered else fit_warnings(setup, options, free_ram, draft.holders)
        plan = LaunchPlan(
            argv=run.argv,
            environment=engine_environment(caller.environment()) | run.variables | preview.binding,
            folder=run.folder,
            port=port,
            key=values.key,
            expected=with_known_abilities(setup.served(options), options, setup.profile),
            family=setup.build.family,
            memory_advice=memory_advice(draft.subject, draft.may_step_down, draft.holders),
            stop=draft.command.stop_recipe(values),
            gpu_uuids=tuple(card.uuid for card in draft.cards if setup.build.uses_cuda),
            request_log=draft.command.request_log,
            notices=(*preview.notices, *estimates),
            store=preview.store,
            cache_file=setup.engine.parent / name if (name := options.get("prefix-cache-file")) else None,
            suspends="model-suspend" in options,
        )
        self._attempt = _Attempt(plan, preview, draft, settings, variables.is_trial(caller))
        return plan

    def preview(self, settings: Settings, caller: Caller, snapshot: Snapshot | None = None) -> Preview:
        """What `plan` would run, with placeholders for the port and the secrets. It prepares nothing.

        The memory of the snapshot's engine counts as free, since that engine ends before the next begins.
        """
        running = snapshot if snapshot and snapshot.engine_pid else None
        draft = self._draft(settings, caller, None, running)
        return self._describe(draft, draft.command.preview_values(), caller, is_next=True)

    @property
    def last_launch(self) -> Preview | None:
        return self._attempt.preview if self._attempt else None

    def step_down(self, plan: LaunchPlan, last_lines: Sequence[str]) -> bool:
        """After a failed start: whether the next plan will be a smaller one that is worth trying."""
        if self._attempt is None or self._attempt.plan is not plan:
            return False
        draft, refusal = self._attempt.draft, diagnose(last_lines)
        if refusal is None or refusal.signature.shrink is None:
            self.setups.builds.forget(draft.setup.engine)
            return False
        if plan.store and plan.store.pinned and refusal.signature.shrink == "context":
            self._next = _NextTry(draft.key, draft.reduction, draft.refusals + 1, may_pin=False)
            return True
        if not draft.may_step_down or draft.refusals + 1 >= MOST_REFUSALS:
            return False
        smaller = after_refusal(draft.subject, draft.reduction, refusal, draft.conditions)
        if smaller is None:
            return False
        before, after = (
            draft.setup.spell(reduced(draft.subject, each)) for each in (draft.reduction, smaller)
        )
        if after == before:  # the build lacks the option, or the user set it
            return False
        self._next = _NextTry(draft.key, smaller, draft.refusals + 1, draft.may_pin)
        return True

    def confirm(self, plan: LaunchPlan, served: Served) -> None:
        if self._attempt is None or self._attempt.plan is not plan or self._attempt.is_trial:
            return
        draft, settings = self._attempt.draft, self._attempt.settings
        if draft.may_step_down:
            reduction = draft.reduction
            is_reduced = reduction.tokens or reduction.host_halvings or reduction.no_suspend
            self._learned.remember_reduction(draft.key, reduction if is_reduced else None)
        # It may be that only the caller's variables made this start work.
        with contextlib.suppress(TrayError):
            self._learned.remember_served(_served_key(self._plain_setup(settings), settings), served)

    def card_holder(self, settings: Settings, caller: Caller, own: Collection[int]) -> str | None:
        """The program beside which the engine, as it last ran, does not fit. `own` are its processes."""
        with self._inspecting, contextlib.suppress(TrayError, OSError):
            setup = self.setups.resolve(settings, caller, nvml.read_gpus(), recheck=False)
            known = self._learned.reduction(setup_key(setup, as_setting(setup.cards) or None))
            options = reduced(Subject(setup.profile, setup.load), known or Reduction())
            crowding = find_crowding(setup, options, own)
            return crowding.program if crowding else None
        return None

    def forget(self) -> None:
        """Let the next start try the whole profile again."""
        self._next = None
        self._learned.forget()

    def _plain_setup(self, settings: Settings) -> Setup:
        """As the settings alone describe it. The card is left asleep, and the engine is asked once."""
        with self._inspecting:
            return self.setups.resolve(settings, variables.without_overrides(Caller.current()), recheck=False)

    def _draft(
        self, settings: Settings, caller: Caller, pending: _NextTry | None, running: Snapshot | None = None
    ) -> _Draft:
        engine_pid = running.engine_pid if running else None
        ram = Ram.now(engine_pid)
        with self._inspecting:
            gpus = without_our_engine(running.gpus) if running and running.gpus else nvml.read_gpus()
            setup = self.setups.resolve(settings, caller, gpus)
        # With `devices` of its own the profile picks several cards by number, and needs to see them all.
        cards = () if "devices" in setup.profile.written_options else setup.cards
        key = setup_key(setup, as_setting(cards) or None)
        setup = setup.with_cache_for(ram)
        subject, gpu = Subject(setup.profile, setup.load), pooled(cards)
        now = Conditions(time.time(), gpu.free_bytes if gpu else None, ram.free_bytes)
        may_step_down = settings.step_down and variables.allows_step_down(caller)
        reduction, refusals = Reduction(), 0
        if may_step_down and pending and pending.key == key:
            reduction, refusals = when_memory_is_back(subject, pending.reduction, now), pending.refusals
        elif may_step_down and (known := self._learned.reduction(key)):
            reduction = when_memory_is_back(subject, known, now)
        return _Draft(
            setup=setup,
            subject=subject,
            cards=cards,
            holders=other_programs_on(cards, engine_pid) if setup.build.uses_cuda else "",
            key=key,
            conditions=now,
            may_step_down=may_step_down,
            reduction=reduction,
            refusals=refusals,
            command=Command(self._paths, setup, reduced(subject, reduction)),
            save_slots=settings.save_slots,
            may_pin=pending.may_pin if pending and pending.key == key else True,
        )

    def _beside_other_programs(self, draft: _Draft) -> _Draft:
        """The draft, stepped down by the driver's figure if need be. Raises CardHeld if that cannot help."""
        crowding = _crowding_unknown_to_engine(draft)
        if crowding is None:
            return draft
        smaller = None
        if draft.may_step_down:
            smaller = after_shortfall(
                draft.subject, draft.reduction, crowding.shortfall_bytes, draft.conditions
            )
        if smaller is None:
            raise CardHeld(crowding.program)
        command = Command(self._paths, draft.setup, reduced(draft.subject, smaller))
        return replace(draft, reduction=smaller, command=command)

    def _describe(
        self, draft: _Draft, values: LaunchValues, caller: Caller, *, is_next: bool = False
    ) -> Preview:
        setup = draft.setup
        spelled, full = draft.command.spelled(values), setup.spell(setup.profile.options)
        lowered = lowered_options(full.options, spelled.options)
        argv = draft.command.argv(values)
        kept = keep_conversations(
            self._paths, setup, spelled.options, argv, save_slots=draft.save_slots, may_pin=draft.may_pin
        )
        told = [
            step_down_notice(full.options, spelled.options, draft.holders, is_next=is_next)
            if lowered
            else None,
            kept.warning,
            *setup_notices(setup, full, spelled.options),
            variables.unread_variables(setup.profile, caller),
        ]
        binding = {"CUDA_VISIBLE_DEVICES": as_setting(draft.cards)} if draft.cards else {}
        if "device-profile" in setup.build.flags:
            run = calibrating_invocation(self._paths, setup.build.family, kept.argv, caller.environment())
        else:
            run = invocation(self._paths, setup.build.family, kept.argv)
        notices = tuple(filter(None, told))
        return Preview(setup, spelled, lowered, kept.argv, run, binding, notices, kept.store, draft.key)


def _crowding_unknown_to_engine(draft: _Draft) -> Crowding | None:
    if not (under_windows() and draft.cards):
        return None
    return find_crowding(draft.setup, reduced(draft.subject, draft.reduction))


def _served_key(setup: Setup, settings: Settings) -> str:
    return setup_key(setup, settings.gpu, settings.step_down)
