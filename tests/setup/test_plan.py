"""Which lane a machine gets, and what a choice takes."""

import pytest

from engine_runner.catalogue.lanes import built_in, combine
from engine_runner.flows.setup import next_lane
from engine_runner.launch.fit import fit_profile
from engine_runner.protocol.errors import TrayError
from engine_runner.protocol.library import Selection
from engine_runner.protocol.metrics import Gpu
from engine_runner.protocol.setup import Computer, SetupChoice
from engine_runner.setup.plan import plan, survey
from engine_runner.setup.survey import Findings
from tests.docs.pages import DOCS, read

GIB = 2**30
CATALOGUE = combine([built_in()])
CARDS = {
    "3090": ((8, 6), 24),
    "3090 Ti": ((8, 6), 24),
    "4090": ((8, 9), 23.99),
    "5090": ((12, 0), 31.8),
    "5060 Ti": ((12, 0), 15.9),
    "3060": ((8, 6), 12),
    "4060": ((8, 9), 8),
}


def findings(system="windows-x64", card="4090", driver="581.29", ram=63.8, free_ram=50, glibc="2.41", **more):
    gpu = None
    if card:
        capability, gib = CARDS[card]
        gpu = Gpu(
            uuid="GPU-1",
            name=f"NVIDIA GeForce RTX {card}",
            total_bytes=int(gib * GIB),
            free_bytes=int((gib - 1) * GIB),
            compute_capability=capability,
            driver_version=driver,
        )
    machine = Computer(system=system, ram_bytes=int(ram * GIB), glibc=glibc, gpu=gpu)
    fits = {lane.profile: fit_profile(lane.profile, gpu, free_ram * GIB) for lane in CATALOGUE.lanes.values()}
    return Findings(catalogue=CATALOGUE, computer=machine, fits=fits, **more)


def recommended(found):
    result = survey(found)
    return next(lane for lane in result.lanes if lane.id == result.recommended)


def problems(found):
    return " ".join(f"{c.title} {c.detail}" for c in survey(found).checks if c.verdict in ("warning", "fail"))


@pytest.mark.parametrize(
    ("machine", "lane", "part"),
    [
        ({}, "durable-4090", "omp-ninfer-4090"),
        ({"card": "3090", "ram": 31.8, "free_ram": 25}, "durable-3090", "omp-ninfer-3090"),
        ({"free_ram": 12}, "release-27b", "windows-cuda13"),
        ({"ram": 16}, "release-27b", "windows-cuda13"),
        ({"driver": "560.94"}, "release-27b", "windows-cuda12"),
        ({"card": "3090", "driver": "576.88"}, "release-27b", "windows-cuda12"),
        ({"driver": "527.56"}, "llama-cpp", "llama-cpp-cuda"),
        ({"system": "linux-x64", "glibc": "2.39"}, "llama-cpp", "27b-gguf"),
        ({"system": "linux-x64", "card": "3090", "glibc": "2.39"}, "llama-cpp", "27b-gguf"),
        ({"card": "3090 Ti"}, "release-27b", "windows-cuda13"),
        ({"card": "5090"}, "release-27b", "windows-cuda13"),
        ({"system": "linux-x64"}, "release-27b", "linux-cuda13"),
        ({"system": "linux-x64", "models": {"qwen3.8-27b-v2": "here"}}, "release-27b", "cuda13"),
        ({"system": "linux-x64", "card": "5060 Ti", "glibc": "2.39"}, "compact-16gb", "iq3xxs"),
        ({"system": "linux-x64", "card": "5060 Ti", "glibc": "2.35"}, "llama-cpp", "9b"),
        ({"card": "3060", "driver": "527.56"}, "llama-cpp", "llama-cpp-cuda qwen3.5-9b"),
        ({"card": "4060"}, "llama-cpp", "llama-cpp-cuda qwen3.5-4b"),
        ({"driver": "472.12"}, "llama-cpp", "llama-cpp-cpu"),
        ({"card": None}, "starter", "llama-cpp-cpu"),
        ({"card": None, "system": "macos-arm64"}, "starter", "llama-cpp-macos"),
    ],
)
def test_the_recommended_lane(machine, lane, part):
    offer = recommended(findings(**machine))
    assert offer.id == lane
    assert part in f"{offer.engine} {offer.model}"


def test_a_lane_that_the_estimator_rules_out_is_not_recommended():
    assert recommended(findings(too_large=frozenset({"durable-4090"}))).id == "release-27b"


def test_an_offer_has_the_facts_to_choose_by():
    offer = recommended(findings(kept_bytes={"qwen3.8-27b-v3": 1000}))
    assert offer.download_bytes == 992_174_594 + 20_437_521_664 - 1000
    assert offer.context_tokens == 131_072
    assert "omp-ninfer v0.20.0" in offer.published_speed
    assert "23.0 GiB is free" in offer.fits_now
    assert recommended(findings(card="5090")).published_speed.startswith("236 tokens")
    assert recommended(findings(card="4060")).published_speed == ""


@pytest.mark.parametrize(
    ("machine", "way_forward"),
    [
        ({"card": None}, "install its driver"),
        ({"driver": "560.94"}, "Install version 580"),
        ({"system": "linux-x64", "glibc": "2.39"}, "needs glibc 2.41, and this system has 2.39. Use a newer"),
        ({"missing": {"omp-ninfer-4090-v0.20.0": ("A runtime: get-it",)}}, "check again:\nA runtime: get-it"),
        ({"model_drive": "D:", "engine_drive": "C:", "free_bytes": {"D:": 9 * GIB}}, "Free 10.0 GiB there"),
    ],
)
def test_each_problem_has_a_way_forward(machine, way_forward):
    assert way_forward in problems(findings(**machine))
    assert problems(findings()) == ""


def test_the_next_lane_reuses_the_model():
    result = survey(findings("linux-x64", "3090"))
    assert next_lane(survey(findings()), ["durable-4090"]).id == "release-27b"
    assert next_lane(result, ["release-27b"]).id == "llama-cpp"  # not another model for the same engine
    stocked = survey(findings("linux-x64", "3090", models={"qwen3.6-35b-a3b-v3": "here"}))
    assert next_lane(stocked, ["kit-3090"]).id == "release-35b-a3b"
    no_engine = survey(findings(card="5090", failures={"ninfer-all-windows-cuda13": "It is gone."}))
    assert next_lane(no_engine, ["release-27b"]).id == "llama-cpp"
    assert next_lane(result, [lane.id for lane in result.lanes]) is None


def test_nothing_chosen_takes_the_starter_even_on_a_large_card():
    planned = plan(SetupChoice(), findings())
    assert planned.lane == "starter"
    assert planned.download_bytes < GIB
    assert "too small for real coding" in planned.notices[0].title


def test_a_repair_keeps_the_profile_and_an_engine_that_was_rolled_back_to():
    current = Selection(lane="durable-4090", engine="older", model="lost", profile="mine")
    planned = plan(SetupChoice(), findings(current=current, sound=frozenset({"older"})))
    assert (planned.engine.path, planned.model.action, planned.profile) == ("older", "download", "mine")


def test_an_unpinned_engine_is_announced_and_the_users_own_will_do():
    found = findings("linux-x64", "5060 Ti")
    assert "own checksum file" in plan(SetupChoice(lane="compact-16gb"), found).notices[0].hint
    assert plan(SetupChoice(lane="compact-16gb", engine="mine"), found).notices == ()


def test_the_latest_release_is_announced_as_not_pinned():
    found = findings(card="5090")
    assert "not pinned" in recommended(found).publisher
    assert "not pinned" in plan(SetupChoice(lane="release-27b"), found).notices[0].hint


def test_a_lost_model_is_not_fetched_again_for_an_engine_that_cannot_run():
    current = Selection(lane="release-27b", engine="ours", model="lost")
    there = {"current": current, "sound": frozenset({"ours"}), "engines": {"ninfer-all-linux-cuda13": "ours"}}
    with pytest.raises(TrayError, match=r"glibc 2\.41"):
        plan(SetupChoice(), findings("linux-x64", glibc="2.39", **there))


@pytest.mark.parametrize(
    ("lane", "machine", "code", "forced"),
    [
        ("durable-3090", {}, "lane_unsuited", True),
        ("durable-5090", {"card": "5090"}, "lane_unsuited", False),
        ("kit-3090", {"card": "3090"}, "lane_unsuited", False),
        ("durable-4090", {"free_bytes": {"": GIB}}, "disk_full", False),
        (
            "wsl-4090",
            {"system": "linux-x64", "missing": {"ninfer-4090-981b685e": ("x",)}},
            "missing_prerequisites",
            True,
        ),
    ],
)
def test_refusals_and_which_of_them_force_lifts(lane, machine, code, forced):
    for force in (False, True):
        if force and forced:
            assert plan(SetupChoice(lane=lane, force=True), findings(**machine)).lane == lane
            continue
        with pytest.raises(TrayError) as caught:
            plan(SetupChoice(lane=lane, force=force), findings(**machine))
        assert caught.value.problem.code == code


@pytest.mark.parametrize(
    ("gib", "card", "windows", "linux"),
    [
        (8, "4060", "llama-cpp", "llama-cpp"),
        (12, "3060", "bonsai-12gb", "bonsai-12gb"),
        (16, "5060 Ti", "iq3s-16gb", "iq3s-16gb"),
        (24, "4090", "durable-4090", "release-27b"),
        (32, "5090", "release-27b", "durable-5090"),
    ],
)
def test_the_recommendation_for_each_size_of_card_is_as_the_manual_says(gib, card, windows, linux):
    assert [recommended(findings(system, card)).id for system in ("windows-x64", "linux-x64")] == [
        windows,
        linux,
    ]
    assert f"| {gib} GB | RTX {card} | `{windows}` | `{linux}` |" in read(DOCS / "lanes.md")
