"""Which profiles fit the memory that is free. It informs and warns; it never blocks a start."""

import dataclasses
from collections.abc import Iterator, Mapping

from msgspec import structs

from engine_runner.catalogue.builds import typical_build, vocabulary
from engine_runner.formats.units import format_bytes
from engine_runner.launch.card_sets import Cards, choose_cards, pooled
from engine_runner.launch.cards import who_holds
from engine_runner.launch.resolve import Setup, Setups, suits_weights
from engine_runner.launch.sizing import Ram, ordinary_room, placed, under_windows, with_pinnable_cache
from engine_runner.launch.step_down import Reduction, Subject, reduced, within
from engine_runner.profiles.edits import with_values
from engine_runner.profiles.estimate import (
    MIB,
    Estimate,
    Workload,
    estimate,
    estimate_gguf,
    memory_model,
    model_key,
    pool_tokens,
    workload_of,
)
from engine_runner.profiles.options import Options, number
from engine_runner.profiles.profile import Profile
from engine_runner.profiles.rules import check_rules
from engine_runner.protocol.codes import Code
from engine_runner.protocol.errors import TrayError
from engine_runner.protocol.metrics import Gpu
from engine_runner.protocol.profiles import LEAST_CONTEXT, EstimateFit, Fit, FitReport, Verdict
from engine_runner.protocol.snapshot import Notice, Snapshot
from engine_runner.storage.settings import Settings
from engine_runner.system import nvml
from engine_runner.system.processes import process_tree

TOLERANCE_BYTES = 512 * MIB
"""How far the published measurements of the same card disagree with each other."""
_STEP_TOKENS = 1024
_AMPLE_SHARE = 0.75


@dataclasses.dataclass(frozen=True)
class Forecast:
    """How a profile would do here, with the build and the model that it was published for."""

    now: Fit
    ordinarily: Fit
    """Beside an ordinary desktop, whatever holds the card just now."""
    concurrency: int
    card_count: int


def forecast(profile: Profile, cards: Cards, ram: Ram, *, windows: bool) -> Forecast:
    base, load = profile.base, workload_of(profile)
    can_split = bool(base and typical_build(base.families[0], base.build).splits)
    profile, used = placed(profile, load, cards, windows=windows, can_split=can_split)
    profile = with_pinnable_cache(profile, load, ram)
    now = fit_as_published(profile, _free_bytes(used), ram.free_bytes)
    return Forecast(
        now=now,
        ordinarily=fit_as_published(profile, ordinary_room(used, windows=windows), None),
        concurrency=now.step_down_concurrency
        or number(profile.options, vocabulary(profile.engine).concurrency, 1),
        card_count=len(used),
    )


def _free_bytes(cards: Cards) -> int | None:
    return together.free_bytes if (together := pooled(cards)) else None


def fit_as_published(profile: Profile, free_vram: int | None, free_ram: int | None) -> Fit:
    return _fit_ninfer(profile, profile.options, workload_of(profile), free_vram, free_ram)


def fit_setup(setup: Setup, options: Options, free_vram: int | None, free_ram: int | None) -> Fit:
    """`options` are those that the engine gets."""
    if setup.model.format == "gguf":
        needs = estimate_gguf(options, setup.model) if setup.build.uses_cuda else None
        return _judge(setup.profile, options, needs, setup.model.context_tokens or 0, free_vram, free_ram)
    return _fit_ninfer(setup.profile, options, setup.load, free_vram, free_ram)


def fit_warnings(setup: Setup, options: Options, free_ram: int | None, holders: str) -> Iterator[Notice]:
    fit = fit_setup(setup, options, setup.gpu.free_bytes if setup.gpu else None, free_ram)
    if fit.verdict in ("steps_down", "too_large") and "devices" not in setup.profile.written_options:
        if not setup.build.family.needs_card:
            outcome = (
                f"{setup.build.family.title} will run part of the model on the processor, which is slower."
            )
        elif fit.verdict == "steps_down":
            outcome = f"It should fit with {fit.kept_in_words}."
        else:
            outcome = "Too little may be left for a useful context."
        yield Notice(
            Code.VRAM_ESTIMATE,
            f"This profile needs about {format_bytes(fit.vram_bytes)} of VRAM, "
            f"and {format_bytes(fit.free_vram_bytes)} is free.",
            f"{outcome} {holders}".strip(),
            "warning",
        )
    if fit.ram_fits is False:
        yield Notice(
            Code.RAM_ESTIMATE,
            f"This profile pins about {format_bytes(fit.pinned_ram_bytes)} of RAM, "
            f"and {format_bytes(free_ram)} is free.",
            "Close other programs, or make the host cache smaller in a copy of the profile.",
            "warning",
        )


def _fit_ninfer(
    profile: Profile, options: Options, load: Workload | None, free_vram: int | None, free_ram: int | None
) -> Fit:
    needs = estimate(options, load) if load else None
    fit = _judge(profile, options, needs, memory_model().native_context, free_vram, free_ram)
    if needs is None or free_vram is None or needs.vram_bytes <= free_vram:
        return fit
    subject = Subject(profile, load)
    # Step-down reckons with the profile's options, of which this build may lack some.
    whole = (load and estimate(profile.options, load)) or needs
    budget = whole.vram_bytes - (needs.vram_bytes - free_vram)
    if not subject.full_tokens or (reduction := within(subject, budget, Reduction())) is None:
        return fit
    smaller_options = reduced(subject, reduction)
    smaller = (load and estimate(smaller_options, load)) or whole
    return structs.replace(
        fit,
        verdict="steps_down",
        step_down_context_tokens=number(smaller_options, "max-context") or None,
        step_down_vram_bytes=needs.vram_bytes - (whole.vram_bytes - smaller.vram_bytes),
        step_down_concurrency=reduction.concurrency,
    )


def _judge(
    profile: Profile,
    options: Options,
    needs: Estimate | None,
    native: int,
    free_vram: int | None,
    free_ram: int | None,
) -> Fit:
    context = number(options, vocabulary(profile.engine).context) or None
    if needs is None:
        return Fit(
            profile=profile.id,
            verdict="unknown",
            context_tokens=context,
            native_context_tokens=native or None,
            free_vram_bytes=free_vram,
            free_ram_bytes=free_ram,
        )
    largest = None
    verdict: Verdict = "unknown"
    if free_vram is not None:
        spare = free_vram - needs.vram_bytes
        tokens = pool_tokens(options) if vocabulary(profile.engine).kv_pool else context or native
        largest = max(0, int(tokens + spare / needs.bytes_per_token)) // _STEP_TOKENS * _STEP_TOKENS
        largest = min(largest, native or largest)
        if spare >= 0:
            verdict = "fits" if spare >= TOLERANCE_BYTES else "tight"
        else:
            verdict = "steps_down" if largest >= LEAST_CONTEXT else "too_large"
    return Fit(
        profile=profile.id,
        verdict=verdict,
        context_tokens=context,
        largest_context_tokens=largest,
        native_context_tokens=native or None,
        vram_bytes=needs.vram_bytes,
        weights_bytes=needs.weights_bytes,
        runtime_bytes=needs.runtime_bytes,
        spare_state_bytes=needs.spare_state_bytes,
        overhead_bytes=needs.overhead_bytes,
        free_vram_bytes=free_vram,
        pinned_ram_bytes=needs.pinned_bytes,
        free_ram_bytes=free_ram,
        ram_fits=None if free_ram is None else needs.pinned_bytes <= free_ram,
    )


def fit_report(setups: Setups, settings: Settings, request: EstimateFit, snapshot: Snapshot) -> FitReport:
    """Blocks. The lane is left for the caller: it is the one that set-up recommends."""
    chosen = choose_cards(snapshot.gpus, settings.gpu, request.caller.variables.get("CUDA_VISIBLE_DEVICES"))
    cards, ram = without_our_engine(chosen), Ram.now(snapshot.engine_pid)
    gpu = pooled(cards)
    fits: dict[str, Fit] = {}
    suited = []
    for profile in _asked_for(setups, settings, request):
        if setup := _setup_for(setups, settings, profile, request):
            fits[profile.id] = fit_of_a_restart(setup, cards, ram)
            if is_made_for(setup, gpu):
                suited.append(profile.id)
        else:
            fits[profile.id] = forecast(profile, cards, ram, windows=under_windows()).now
    return FitReport(
        gpu_uuid=gpu.uuid if gpu else None,
        gpu_name=gpu.name if gpu else None,
        free_vram_bytes=_free_bytes(cards),
        free_ram_bytes=ram.free_bytes,
        holders=other_programs_on(cards, snapshot.engine_pid),
        fits=tuple(fits.values()),
        best_profile=None if request.id else best_fit({name: fits[name] for name in suited}),
    )


def fit_of_a_restart(setup: Setup, cards: Cards, ram: Ram) -> Fit:
    """The whole profile's fit on the chosen cards, which are given as they would be without our engine."""
    unsized = dataclasses.replace(setup, profile=setup.profile.changed({}))
    setup = unsized.placed_on(cards).with_cache_for(ram)
    return fit_setup(
        setup, setup.spell(setup.profile.options).options, _free_bytes(setup.cards), ram.free_bytes
    )


def without_our_engine(cards: Cards) -> Cards:
    """The cards as a restart would find them."""
    return tuple(
        structs.replace(card, free_bytes=card.free_bytes + card.engine_bytes, used_bytes=card.other_bytes)
        if card.engine_bytes and card.free_bytes is not None
        else card
        for card in cards
    )


def other_programs_on(cards: Cards, engine_pid: int | None) -> str:
    """Sentences on who holds these cards, which are given as they would be without our engine. Blocks.

    Nothing is said of a card on which a running engine's share is not known.
    """
    ours = process_tree(engine_pid) if engine_pid else frozenset()
    sentences = (
        who_holds(card, [each for each in nvml.read_processes(card.uuid) or () if each.pid not in ours])
        for card in cards
        if not engine_pid or card.engine_bytes is not None
    )
    return " ".join(filter(None, sentences))


def best_fit(fits: Mapping[str, Fit]) -> str | None:
    """The first, in order of preference, to keep most of its context; else the one that keeps most."""
    kept = {name: fit.kept_tokens for name, fit in fits.items()}
    usable = [name for name in fits if kept[name] >= LEAST_CONTEXT]
    usable = [name for name in usable if fits[name].ram_fits is not False] or usable
    ample = (name for name in usable if kept[name] >= _AMPLE_SHARE * (fits[name].context_tokens or 0))
    return next(ample, None) or max(usable, key=kept.__getitem__, default=None)


def _asked_for(setups: Setups, settings: Settings, request: EstimateFit) -> list[Profile]:
    if request.id or request.options:
        if (profile_id := request.id or settings.profile) is None:
            raise TrayError(Code.UNCONFIGURED, "No profile is in use yet.", "Name the one to change.")
        profile = with_values(setups.profiles.get(profile_id), request.options, request.caller)
        check_rules(profile)
        return [profile]
    profiles = []
    for profile_id in setups.profiles.ids():
        try:
            profiles.append(setups.profiles.get(profile_id))
        except (TrayError, OSError):
            continue  # `profiles list` says what is wrong with it
    return profiles


def _setup_for(setups: Setups, settings: Settings, profile: Profile, request: EstimateFit) -> Setup | None:
    """The profile on the user's own engine and model, if it can run there."""
    try:
        setup = setups.resolve(structs.replace(settings, profile=profile.id), request.caller, recheck=False)
        setup = dataclasses.replace(
            setup, profile=with_values(setup.profile, request.options, request.caller)
        )
        setup.check()
    except TrayError:
        return None
    return setup


def is_made_for(setup: Setup, gpu: Gpu | None) -> bool:
    if (base := setup.profile.base) is None:
        return True
    card = not base.cards or any(card in ((gpu and gpu.name) or "") for card in base.cards)
    is_its_model = base.model == model_key(setup.model) and suits_weights(base, setup.model)
    return card and is_its_model and setup.build.family.name in base.families
