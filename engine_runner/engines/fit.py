"""A profile's estimate against the memory that is free. It informs and warns; it never blocks a start."""

from msgspec import structs

from engine_runner.catalogue.builds import vocabulary
from engine_runner.catalogue.memory import memory_model
from engine_runner.catalogue.profiles import published_profiles
from engine_runner.engines.estimate import (
    MIB,
    Estimate,
    Workload,
    estimate,
    estimate_gguf,
    pool_tokens,
    workload_of,
)
from engine_runner.engines.options import Options, number
from engine_runner.engines.profile import Profile
from engine_runner.engines.rules import LEAST_CONTEXT
from engine_runner.engines.setups import Setup
from engine_runner.engines.step_down import Reduction, Subject, reduced, within
from engine_runner.formats.units import format_bytes
from engine_runner.protocol.metrics import Gpu
from engine_runner.protocol.profiles import Fit, Verdict
from engine_runner.protocol.snapshot import Notice

TOLERANCE_BYTES = 512 * MIB
"""How far the published measurements of the same card disagree with each other."""

_STEP_TOKENS = 1024


def fit_profile(profile_id: str, gpu: Gpu | None, free_ram: int | None) -> Fit:
    """A built-in profile with the build and the model that it was published for."""
    return fit_as_published(
        Profile.built_in(published_profiles()[profile_id]), gpu.free_bytes if gpu else None, free_ram
    )


def fit_as_published(profile: Profile, free_vram: int | None, free_ram: int | None) -> Fit:
    return _fit_ninfer(profile, profile.options, workload_of(profile), free_vram, free_ram)


def fit_setup(setup: Setup, options: Options, free_vram: int | None, free_ram: int | None) -> Fit:
    """`options` are those that the engine gets."""
    if setup.profile.engine == "llama.cpp":
        needs = estimate_gguf(options, setup.model) if setup.build.uses_cuda else None
        return _judge(setup.profile, options, needs, setup.model.context_tokens or 0, free_vram, free_ram)
    return _fit_ninfer(setup.profile, options, setup.load, free_vram, free_ram)


def fit_warnings(setup: Setup, options: Options, free_ram: int | None, holders: str) -> list[Notice]:
    fit = fit_setup(setup, options, setup.gpu.free_bytes if setup.gpu else None, free_ram)
    notices = []
    if fit.verdict in ("steps_down", "too_large") and "devices" not in options:
        if setup.profile.engine == "llama.cpp":
            outcome = "llama.cpp will run part of the model on the processor, which is slower."
        elif fit.verdict == "steps_down":
            outcome = f"It should fit with {fit.kept_in_words}."
        else:
            outcome = "Too little may be left for a useful context."
        notices.append(
            Notice(
                "vram_estimate",
                f"{fit.profile} needs about {format_bytes(fit.vram_bytes)} of VRAM, "
                f"and {format_bytes(fit.free_vram_bytes)} is free.",
                f"{outcome} {holders}".strip(),
                "warning",
            )
        )
    if fit.ram_fits is False:
        notices.append(
            Notice(
                "ram_estimate",
                f"{fit.profile} pins about {format_bytes(fit.pinned_ram_bytes)} of RAM, "
                f"and {format_bytes(free_ram)} is free.",
                "Close other programs, or make the host cache smaller in a copy of the profile.",
                "warning",
            )
        )
    return notices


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
    return structs.replace(
        fit,
        verdict="steps_down",
        step_down_context_tokens=number(reduced(subject, reduction), "max-context") or None,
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
            free_vram_bytes=free_vram,
            free_ram_bytes=free_ram,
        )
    largest = None
    verdict: Verdict = "unknown"
    if free_vram is not None:
        spare = free_vram - needs.vram_bytes
        tokens = pool_tokens(options) if profile.engine == "ninfer" else context or native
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
