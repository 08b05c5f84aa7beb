"""Which lane a machine gets, and what a choice takes."""

import pytest

from engine_runner.catalogue.lanes import built_in, combine
from engine_runner.flows.setup import next_lane
from engine_runner.protocol.errors import TrayError
from engine_runner.protocol.library import Selection
from engine_runner.protocol.metrics import Gpu
from engine_runner.protocol.setup import Computer, SetupChoice
from engine_runner.setup.offers import survey
from engine_runner.setup.plan import changes_files, plan
from engine_runner.setup.survey import Findings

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
    return Findings(catalogue=CATALOGUE, computer=machine, free_ram_bytes=free_ram * GIB, **more)


def recommended(found):
    result = survey(found)
    return next(lane for lane in result.lanes if lane.id == result.recommended)


def problems(found):
    return " ".join(f"{c.title} {c.detail}" for c in survey(found).checks if c.verdict in ("warning", "fail"))


@pytest.mark.parametrize(
    ("machine", "lane", "part"),
    [
        ({}, "iq3s-24gb", "windows-cuda13 qwen3.8-27b-iq3s"),
        ({"ram": 16, "free_ram": 6}, "iq3s-24gb", "windows-cuda13"),
        ({"driver": "560.94"}, "iq3s-24gb", "windows-cuda12"),
        ({"card": "3090", "driver": "576.88"}, "iq3s-24gb", "windows-cuda12"),
        ({"driver": "527.56"}, "llama-cpp", "llama-cpp-cuda"),
        ({"card": "3090 Ti"}, "iq3s-24gb", "windows-cuda13"),
        ({"models": {"qwen3.8-27b-v3": "here"}}, "release-27b", "windows-cuda13"),
        ({"system": "linux-x64", "models": {"qwen3.8-27b-v2": "here"}}, "iq3s-24gb", "linux-cuda13"),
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


@pytest.mark.parametrize("card", ["4090", "3090"])
def test_an_engine_that_changes_files_is_never_recommended_or_offered_next(card):
    others = {name: ("Something",) for name, pin in CATALOGUE.engines.items() if "ninfer-2" not in pin.reads}
    result = survey(findings("linux-x64", card, missing=others, models={"qwen3.8-27b-v2": "here"}))
    assert any(lane.changes_files and not (lane.obstacle or lane.missing) for lane in result.lanes)
    assert result.recommended == "starter"
    assert next_lane(result, ["starter"]) is None


def test_only_a_switch_to_such_an_engine_is_asked_about():
    found = findings("linux-x64")
    assert changes_files(plan(SetupChoice(lane="wsl-4090"), found), found, None)
    assert not changes_files(plan(SetupChoice(lane="iq3s-24gb"), found), found, None)
    repair = findings("linux-x64", current=Selection(lane="wsl-4090", engine="lost", model="lost"))
    assert not changes_files(plan(SetupChoice(), repair), repair, None)


def test_a_lane_that_would_step_down_beside_a_desktop_can_be_had_but_is_not_recommended():
    found = findings(missing={"ninfer-all-windows-cuda13": ("Something",)})
    durable = next(lane for lane in survey(found).lanes if lane.id == "durable-4090")
    assert durable.obstacle is None
    assert recommended(found).id == "llama-cpp"


def test_an_offer_has_the_facts_to_choose_by():
    offer = recommended(findings(kept_bytes={"qwen3.8-27b-iq3s": 1000}))
    assert offer.download_bytes == 3_000_000_000 + 15_017_456_896 - 1000
    assert offer.published_speed.startswith("169 tokens")
    assert "23.0 GiB is free" in offer.fits_now
    assert recommended(findings(card="4060")).published_speed == ""


def test_each_lane_for_agents_says_what_it_trades():
    assert all(lane.trades or lane.note or lane.changes_files for lane in CATALOGUE.lanes.values())


@pytest.mark.parametrize(
    ("machine", "way_forward"),
    [
        ({"card": None}, "install its driver"),
        ({"driver": "560.94"}, "Install version 580"),
        (
            {"missing": {"ninfer-all-windows-cuda13": ("A runtime: get-it",)}},
            "check again:\nA runtime: get-it",
        ),
        ({"model_drive": "D:", "engine_drive": "C:", "free_bytes": {"D:": 9 * GIB}}, "Free 5.0 GiB there"),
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
    with pytest.raises(TrayError, match="needs driver 580"):
        plan(SetupChoice(), findings("linux-x64", driver="470.1", **there))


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
