"""What is settled before the first try, and the way out of each refusal that is left."""

from types import SimpleNamespace

import pytest

from engine_runner.launch import sizing
from engine_runner.launch.plan import Planner
from engine_runner.protocol.metrics import Gpu
from engine_runner.protocol.operation import Caller
from tests.fake_nvml import card
from tests.standin.serve.failures import PIN_REFUSALS

MIB, GIB = 2**20, 2**30
IQ3_S = {"weights_gib": 10.95}


@pytest.fixture
def two_cards(rig, fake_nvml):
    """Gives a rig on two cards of a size, and the setting that takes both."""

    def make(total_mib, held_mib=900):
        size = {"total_bytes": total_mib * MIB}
        fake_nvml.configure(cards=[card(0, used_bytes=held_mib * MIB, **size), card(1, used_bytes=0, **size)])
        uuids = [fake_nvml.uuid(0), fake_nvml.uuid(1)]
        made = rig("all", vram_total_mib=total_mib, vram_other_mib=held_mib + 400, gpu_uuids=uuids, **IQ3_S)
        return made, ",".join(uuids)

    return make


@pytest.mark.parametrize(
    ("family", "profile", "free_gib"),
    [("all", "agent-dflash2", 5), ("all", "tuned-dflash2", 8), ("durable", "durable-3090", 16)],
)
def test_the_host_cache_is_sized_to_the_ram_before_the_first_try(rig, ram, family, profile, free_gib):
    ram(32, free_gib)
    start = rig(family, pinned_host_limit_mib=(free_gib - 3) * 1024).start(profile)
    assert (start.refusals, start.problem, start.notice("stepped_down")) == (0, None, None)


def test_windows_is_asked_to_pin_less_than_half_of_its_ram(rig, monkeypatch):
    monkeypatch.setattr(sizing.Ram, "now", lambda *_: sizing.Ram(32 * GIB, 28 * GIB, windows=True))
    plan = rig("durable").plan("durable-3090")
    cache_mib = float(plan.argv[plan.argv.index("--host-context-mib") + 1])
    assert 12 * 1024 < cache_mib + 1288 < 16 * 1024  # with the embedding, which it maps from RAM


def test_a_host_cache_that_the_user_sized_is_tried_as_it_is(rig, ram):
    ram(16, 4)
    made = rig("all")
    plan = made.plan(made.write_profile("mine", "based_on: agent-dflash2\noptions: {host-context-mib: 9000}"))
    assert plan.argv[plan.argv.index("--host-cache-mib") + 1] == "9000"
    assert "ram_estimate" in [notice.code for notice in plan.notices]


@pytest.mark.parametrize("refusal", PIN_REFUSALS)
def test_each_refused_pin_of_the_hybrid_cache_halves_it_and_keeps_the_context(rig, refusal):
    made = rig("all", pinned_host_limit_mib=6000, pin_refusal=refusal)
    context = made.planner.preview(made.settings("agent-dflash2"), Caller.current()).spelled.options[
        "max-context"
    ]
    start = made.start("agent-dflash2")
    assert "Host tier failed after 4096 of 8192 MiB" in made.engine.events("refused")[0]["cause"]
    assert (start.refusals, start.value("--host-cache-mib")) == (1, "4096")
    assert start.served.context_tokens == int(context)


def test_a_card_that_cannot_suspend_serves_without_and_is_not_asked_again(rig):
    made = rig("all", no_virtual_memory=True)
    for refusals in (1, 0):
        start = made.start("agent-dflash2")
        assert (start.refusals, start.problem, start.plan.suspends) == (refusals, None, False)
        assert start.notice("suspend_unsupported")
    own = made.start(made.write_profile("mine", "based_on: int8\noptions: {model-suspend: on}"))
    assert (own.refusals, own.problem.code) == (0, "suspend_unsupported")
    assert "model-suspend=off" in own.problem.hint


def test_the_drivers_own_out_of_memory_steps_down(rig):
    made = rig("all")
    made.engine.configure_next({"fail": "suspendable_malloc"})
    start = made.start("agent-mtp")
    assert (start.refusals, start.problem) == (1, None)
    assert start.notice("stepped_down")


def test_a_durable_lane_gives_up_its_headroom_before_its_context(rig, fake_nvml):
    fake_nvml.change(used_bytes=1000 * MIB)
    made = rig("durable", vram_total_mib=24564, vram_other_mib=1400)
    for refusals in (1, 0):
        start = made.start("durable-4090")
        assert (start.refusals, start.served.context_tokens) == (refusals, 131_072)
        assert start.value("--admission-headroom-mib") == "256"


def test_the_thinking_budget_leaves_room_for_an_answer_after_a_step_down(rig, fake_nvml):
    fake_nvml.change(used_bytes=3400 * MIB)
    made = rig("all", vram_total_mib=24564, vram_other_mib=3400)
    start = made.start("agent-dflash2")
    assert start.notice("stepped_down")
    assert start.served.max_output_tokens <= 16_384
    assert int(start.value("--default-thinking-budget")) == start.served.max_output_tokens // 2


def test_a_thinking_budget_of_the_users_that_fills_the_reply_stays_and_is_named(rig):
    made = rig("all")
    plan = made.plan(made.write_profile("mine", "based_on: int8\noptions: {default-thinking-budget: 20000}"))
    assert "20000" in plan.argv
    assert "thinking_fills_reply" in [notice.code for notice in plan.notices]


def test_agents_are_told_the_sized_context_before_any_start(rig, fake_nvml):
    fake_nvml.change(total_bytes=16303 * MIB)
    made = rig("all", **IQ3_S)
    planned = made.plan("iq3s-16gb").expected.context_tokens
    assert Planner(made.paths).expect(made.settings("iq3s-16gb")).context_tokens == planned < 131_072


def test_a_context_that_the_user_set_is_not_sized(rig, fake_nvml):
    fake_nvml.change(total_bytes=16303 * MIB)
    made = rig("all", **IQ3_S)
    plan = made.plan(made.write_profile("mine", "based_on: iq3s-16gb\noptions: {max-context: 125000}"))
    assert plan.expected.context_tokens == 125_000


def test_four_agents_really_get_four_lanes_on_24_gb(rig, fake_nvml, monkeypatch):
    monkeypatch.setattr(sizing, "under_windows", lambda: True)
    fake_nvml.change(used_bytes=1300 * MIB)
    start = rig("all", vram_total_mib=24564, vram_other_mib=1700, **IQ3_S).start("iq3s-team")
    assert (start.refusals, start.served.concurrency) == (0, 4)
    assert start.served.pool_tokens >= 3 * start.served.context_tokens


def test_a_model_that_fits_one_card_stays_on_one(two_cards):
    made, both = two_cards(24564)
    plan = made.plan("iq3s-fast", gpu=both)
    assert plan.environment["CUDA_VISIBLE_DEVICES"] == both.split(",")[0]
    assert "--devices" not in plan.argv
    assert "overlay" in plan.argv


def test_a_split_changes_the_options_that_refuse_it_and_steps_down_over_both_cards(two_cards):
    made, both = two_cards(12288, held_mib=2500)
    start = made.start("iq3s-fast", gpu=both)
    assert (start.refusals, start.problem) == (1, None)
    assert start.plan.environment["CUDA_VISIBLE_DEVICES"] == both
    assert (start.value("--devices"), start.value("--vision-residency")) == ("0,1", "resident")
    assert "on device 0" in made.engine.events("refused")[0]["cause"]


def test_a_game_on_the_second_card_is_named(two_cards, fake_nvml):
    made, both = two_cards(16311)
    game = {"pid": 5000001, "used_bytes": 12 * GIB, "name": "game.exe"}
    fake_nvml.change(1, used_bytes=12 * GIB, processes=[game])
    assert made.planner.card_holder(made.settings("iq3s-fast", gpu=both), Caller.current(), ()) == "game.exe"


@pytest.mark.parametrize(("weights_gib", "count"), [(5, 1), (15, 2)])
def test_llama_cpp_is_shown_a_second_card_only_if_it_needs_one(weights_gib, count):
    model = SimpleNamespace(size_bytes=weights_gib * GIB, kv_values_per_token=16_384, context_tokens=262_144)
    cards = (Gpu(uuid="GPU-1", total_bytes=12 * GIB), Gpu(uuid="GPU-2", total_bytes=12 * GIB))
    assert sizing.cards_for_gguf({"ctx-size": "65536"}, model, cards, windows=True) == cards[:count]
