"""Which profiles fit the memory that is free now, and which of them is best."""

import dataclasses
from collections.abc import Mapping

from msgspec import structs

from engine_runner.catalogue.profiles import published_profiles
from engine_runner.engines.cards import choose_gpu, who_holds
from engine_runner.engines.estimate import model_key
from engine_runner.engines.fit import fit_as_published, fit_setup
from engine_runner.engines.profile import Profile
from engine_runner.engines.profile_edits import with_values
from engine_runner.engines.rules import LEAST_CONTEXT, check_rules
from engine_runner.engines.setups import Setup, Setups
from engine_runner.protocol.errors import TrayError
from engine_runner.protocol.metrics import Gpu
from engine_runner.protocol.profiles import EstimateFit, Fit, FitReport
from engine_runner.protocol.snapshot import Snapshot
from engine_runner.storage.settings import Settings
from engine_runner.system import nvml

_AMPLE_SHARE = 0.75


def fit_report(setups: Setups, settings: Settings, request: EstimateFit, snapshot: Snapshot) -> FitReport:
    """Blocks. The lane is left for the caller: it is the one that set-up recommends."""
    gpu = choose_gpu(snapshot.gpus, settings.gpu, request.caller.variables.get("CUDA_VISIBLE_DEVICES"))
    gpu, free_ram, engine_pids = without_engine(gpu, snapshot.engine_pid)
    free_vram = gpu.free_bytes if gpu else None
    fits: dict[str, Fit] = {}
    suited = []
    for profile in _asked_for(setups, settings, request):
        if setup := _setup_for(setups, settings, profile, request):
            fits[profile.id] = fit_setup(
                setup, setup.spell(setup.profile.options).options, free_vram, free_ram
            )
            suited += [profile.id] * _is_made_for(setup, gpu)
        else:
            fits[profile.id] = fit_as_published(profile, free_vram, free_ram)
    processes = nvml.read_processes(gpu.uuid) if gpu else None
    return FitReport(
        gpu_uuid=gpu.uuid if gpu else None,
        gpu_name=gpu.name if gpu else None,
        free_vram_bytes=free_vram,
        free_ram_bytes=free_ram,
        holders=who_holds(gpu, [process for process in processes or () if process.pid not in engine_pids]),
        fits=tuple(fits.values()),
        best_profile=None if request.id else best_fit({name: fits[name] for name in suited}),
    )


def without_engine(gpu: Gpu | None, engine_pid: int | None) -> tuple[Gpu | None, int, set[int]]:
    """The card and the free RAM as a restart would find them, and the running engine's processes."""
    import psutil

    free_ram, pids = psutil.virtual_memory().available, set()
    if engine_pid is None:
        return gpu, free_ram, set()
    try:
        engine = psutil.Process(engine_pid)
        for process in (engine, *engine.children(recursive=True)):
            pids.add(process.pid)
            free_ram += process.memory_info().rss
    except psutil.Error:
        pass  # it has just ended
    if gpu and gpu.engine_bytes and gpu.free_bytes is not None:
        gpu = structs.replace(gpu, free_bytes=gpu.free_bytes + gpu.engine_bytes, used_bytes=gpu.other_bytes)
    return gpu, min(free_ram, psutil.virtual_memory().total), pids


def lane_fit(profile: str | None, report: FitReport) -> Fit | None:
    """The fit of a lane's profile with its published model."""
    if (published := published_profiles().get(profile or "")) is None:
        return None
    return fit_as_published(Profile.built_in(published), report.free_vram_bytes, report.free_ram_bytes)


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
            raise TrayError("unconfigured", "No profile is in use yet.", "Name the one to change.")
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


def _is_made_for(setup: Setup, gpu: Gpu | None) -> bool:
    if (base := setup.profile.base) is None:
        return True
    card = not base.cards or any(card in ((gpu and gpu.name) or "") for card in base.cards)
    return card and base.model == model_key(setup.model) and setup.build.family in base.families
