"""The memory model against the published measurements."""

from dataclasses import replace

import pytest

from engine_runner.catalogue.builds import typical_build
from engine_runner.launch.fit import best_fit, fit_as_published
from engine_runner.profiles.estimate import estimate, workload_of
from engine_runner.profiles.options import read_changes
from engine_runner.profiles.profile import Profile, published_profiles
from engine_runner.protocol.metrics import Gpu

MIB, GIB = 2**20, 2**30
DRIVER_RESERVE = 385 * MIB
RTX_3090, RTX_4090 = 24_576 * MIB, 24_564 * MIB
DFLASH2 = {"spec": "dflash2", "draft_tokens": 5}
WARLAXZ_LIGHTER_BY = 20_437_521_664 - 18_982_458_624


def fit_profile(name, gpu, free_ram):
    return fit_as_published(Profile.built_in(published_profiles()[name]), gpu and gpu.free_bytes, free_ram)


def changed(base, **values):
    return Profile.built_in(published_profiles()[base]).changed(read_changes("ninfer", values))


def needs(base, family="r3090", lighter_by=0, extra=(), **values):
    profile = replace(changed(base, **values), extra=extra)
    load = replace(workload_of(profile, None, typical_build(family)), weights_offset_bytes=-lighter_by)
    return estimate(profile.options, load)


def starts(card, desktop_gib, base, **values):
    return needs(base, **values).vram_bytes <= card - DRIVER_RESERVE - desktop_gib * GIB


def test_the_calculators_figure_exactly():
    assert needs("int8", max_context=262_144, spec="none").runtime_bytes == 9_197_389_568


@pytest.mark.parametrize(
    ("values", "reported_gib"),
    [
        ({"max_context": 172_032}, 6.31),
        ({"max_context": 262_144, "kv_dtype": "rk4v4-e8"}, 5.08),
        ({"max_context": 262_144, "kv_dtype": "rk4v4-e8", "vision": True}, 5.41),
        ({"max_context": 262_144, "kv_dtype": "rk2v4-e8"}, 4.01),
    ],
)
def test_reported_reservations(values, reported_gib):
    found = needs("int8", **values)
    assert found.runtime_bytes + found.spare_state_bytes == pytest.approx(reported_gib * GIB, rel=0.01)
    assert found.runtime_bytes == pytest.approx(reported_gib * GIB, rel=0.05)


@pytest.mark.parametrize(
    ("profile", "reported_mib"),
    [
        ("wsl-4090", 21_933),
        ("durable-4090", 22_639 + 640),
        ("durable-3090", 22_584 + 768),
        ("durable-5090", 30_398),
    ],
)
def test_reported_totals(profile, reported_mib):
    """A native durable lane needs its peak, and the headroom that it insists on."""
    assert fit_profile(profile, None, None).vram_bytes == pytest.approx(reported_mib * MIB, rel=0.02)


@pytest.mark.parametrize(
    ("card", "desktop_gib", "base", "values", "started", "refused"),
    [
        (RTX_4090, 0, "int8", {}, 172_032, 196_608),
        (
            RTX_3090,
            1.6,
            "tuned-dflash2",
            {"lighter_by": WARLAXZ_LIGHTER_BY, "embedding_q4": False},
            188_416,
            196_608,
        ),
        # The reports below do not say what the desktop held, so that is assumed.
        (RTX_3090, 0.9, "tuned-dflash2", {}, 180_224, 196_608),
        (RTX_3090, 0.9, "tuned-dflash2", {"kv_dtype": "rk8v4"}, 131_072, 147_456),
        (RTX_3090, 0.5, "tuned-dflash2", {}, 196_608, 229_376),
        (RTX_3090, 0.9, "tuned-mtp", {}, 262_144, None),
    ],
)
def test_started_and_refused_pairs(card, desktop_gib, base, values, started, refused):
    assert starts(card, desktop_gib, base, max_context=started, **values)
    assert refused is None or not starts(card, desktop_gib, base, max_context=refused, **values)


def test_the_kit_holds_what_is_reported_once_its_unused_graph_allowance_is_taken_off():
    unused = (328 - 14) * MIB
    assert fit_profile("kit-3090", None, None).vram_bytes - unused == pytest.approx(21_013 * MIB, rel=0.02)


@pytest.mark.parametrize(
    ("kv", "drafter", "plain", "largest"),
    [
        ("rk8v4", {"spec": "none"}, False, 278_528),
        ("rk8v4", {}, False, 221_184),
        ("rk8v4", {}, True, 241_664),
        ("rk8v4", DFLASH2, False, 131_072),
        ("rk8v4", DFLASH2, True, 167_936),
        ("rk4v4", {"spec": "none"}, False, 405_504),
        ("rk4v4", {}, False, 323_584),
        ("rk4v4", DFLASH2, False, 192_512),
    ],
)
def test_ninfer_alls_largest_contexts_on_an_rtx_4090(kv, drafter, plain, largest):
    """Each of them filled the card, to within 4,096 tokens."""
    values = {"kv_dtype": kv, "gdn_state_fp16": True, "lm_head_draft": False, **drafter}
    if plain:
        values |= {"ngram_draft_tokens": 0, "full_draft_head": True}
    found = needs("int8", "all", max_context=largest, **values)
    assert 0 <= RTX_4090 - DRIVER_RESERVE - found.vram_bytes < 200 * MIB


def test_what_ninfer_all_adds_counts_before_it_is_installed():
    def more_mib(base, **values):
        published = fit_as_published(changed(base, **values), None, None).vram_bytes
        return (published - needs(base, "r3090", **values).vram_bytes) / MIB

    assert more_mib("tuned-dflash2") == 960 - 384 + 64
    assert more_mib("tuned-dflash2", ngram_draft_tokens=0) == 480 - 384 + 64
    assert more_mib("tuned-mtp") == 2 * (236 - 86) + 64
    assert more_mib("tuned-mtp", no_cuda_graph=True) == more_mib("tuned-none") == 64
    assert more_mib("tuned-none", kv_capacity="auto") == 0


@pytest.mark.parametrize(
    ("spare_mib", "verdict"), [(512, "fits"), (0, "tight"), (-1, "steps_down"), (-3000, "too_large")]
)
def test_no_shortfall_counts_as_a_fit(spare_mib, verdict):
    need = fit_profile("wsl-4090", None, None).vram_bytes
    assert fit_as_published(changed("wsl-4090"), need + spare_mib * MIB, None).verdict == verdict


@pytest.mark.parametrize("free_gib", [21, 22, 23])
def test_the_largest_context_is_the_last_that_fits(free_gib):
    free = int(free_gib * GIB)
    largest = fit_as_published(changed("tuned-dflash2"), free, None).largest_context_tokens
    smaller, larger = (
        needs("tuned-dflash2", "all", max_context=tokens) for tokens in (largest, largest + 1024)
    )
    assert smaller.vram_bytes <= free < larger.vram_bytes


def test_pinned_ram():
    assert fit_profile("durable-4090", None, 16 * 10**9).pinned_ram_bytes == 16_512_696_320 + 1288 * MIB
    assert fit_profile("durable-4090", None, 16 * 10**9).ram_fits is False
    assert fit_profile("tuned-mtp", None, None).pinned_ram_bytes == (8192 + 32 * 74.5) * MIB
    assert fit_profile("kit-3090", None, 0).pinned_ram_bytes == 0


def test_unknown_is_not_zero():
    assert fit_profile("wsl-4090", None, None).largest_context_tokens is None
    assert fit_as_published(changed("moe-mtp", kv_dtype="rk2v4-e8"), 24 * GIB, None).verdict == "unknown"


@pytest.mark.parametrize(
    ("free_gib", "ram_gib", "best"),
    [
        (23.2, 64, "durable-4090"),
        (23.2, 12, "tuned-dflash2"),
        (21.8, 12, "tuned-mtp"),
        (15.2, 12, "compact-16gb"),
        (8, 12, None),
    ],
)
def test_the_recommendation(free_gib, ram_gib, best):
    gpu = Gpu(uuid="GPU-1", free_bytes=int(free_gib * GIB))
    order = ("durable-4090", "tuned-dflash2", "tuned-mtp", "c8", "compact-16gb")
    assert best_fit({name: fit_profile(name, gpu, ram_gib * GIB) for name in order}) == best
