import json

import pytest
from msgspec import structs

from engine_runner.launch import step_down
from engine_runner.launch.fit import fit_as_published
from engine_runner.launch.plan import Planner
from engine_runner.launch.step_down import Conditions, Reduction, Subject, when_memory_is_back
from engine_runner.profiles.estimate import workload_of
from engine_runner.profiles.profile import Profile, published_profiles

MIB = 2**20
DESKTOP = 2048


@pytest.fixture
def busy(rig, fake_nvml):
    """A 24 GB card whose desktop holds some of it, as both the engine and NVML see it."""

    def make(family="all", held=DESKTOP, **behaviour):
        made = rig(family, vram_total_mib=24576, **behaviour)

        def hold(mib):
            made.engine.configure(vram_other_mib=mib)
            game = {"pid": 5000001, "used_bytes": mib * MIB, "name": "game.exe"}
            fake_nvml.change(used_bytes=mib * MIB, processes=[game])

        made.hold = hold
        hold(held)
        return made

    return make


def tried(made, flag="--max-context"):
    return [int(launch["argv"][launch["argv"].index(flag) + 1]) for launch in made.engine.launches()]


def left_mib(made):
    """What the engine says is free once it has started."""
    lines = (made.paths.logs / "requests.jsonl").read_text(encoding="utf-8").splitlines()
    return json.loads(lines[0])["memory"]["available_after_startup_bytes"] / MIB


def test_one_refusal_leaves_the_desktop_half_a_gibibyte_and_the_next_start_needs_none(busy):
    made = busy()
    first = made.start("tuned-dflash2")
    context = first.served.context_tokens
    assert first.refusals == 1
    assert 512 <= left_mib(made) < 620
    notice = first.notice("stepped_down")
    assert f"from 172,032 to {context:,} tokens" in notice.title
    assert "game.exe (2.0 GiB)" in notice.hint

    made.planner = Planner(made.paths)
    made.hold(DESKTOP + 100)
    assert made.planner.expect(made.settings("tuned-dflash2")).context_tokens == context
    second = made.start("tuned-dflash2")
    assert (second.refusals, second.served.context_tokens) == (0, context)
    assert second.notice("stepped_down")

    made.hold(DESKTOP + 400)
    busier = made.start("tuned-dflash2")
    assert (busier.refusals, left_mib(made) >= 512) == (0, True)

    beyond = made.start("tuned-dflash2", {"NINFER_CONTEXT": "172032"})
    assert beyond.problem.code == "vram_short"
    assert "You set the context yourself" in beyond.problem.hint
    assert beyond.refusals == 0


def test_it_goes_back_up_as_the_memory_comes_back(busy):
    made = busy()
    low = made.start("tuned-dflash2").served.context_tokens
    made.hold(DESKTOP - 700)
    middle = made.start("tuned-dflash2")
    assert left_mib(made) >= 512
    made.hold(500)
    full = made.start("tuned-dflash2")
    assert low + 35_000 < middle.served.context_tokens < full.served.context_tokens == 172_032
    assert (middle.refusals, full.refusals, full.notice("stepped_down")) == (0, 0, None)


def test_without_figures_it_follows_the_published_ladder_and_ends(busy):
    made = busy(fail="malloc", held=100)
    start = made.start("tuned-dflash2")
    # The luxuries go first. After them, one rung alone would free less than the desktop's headroom.
    assert tried(made) == tried(made, "--kv-capacity") == [172_032, 172_032, 129_024, 86_016, 64_512]
    assert tried(made, "--prefill-chunk") == [4096, 2048, 2048, 2048, 2048]
    assert tried(made, "--host-state-slots") == [32, 32, 16, 8, 8]
    assert "game.exe" in start.problem.hint
    assert "172032" in made.plan("tuned-dflash2").argv


def test_the_ladder_stops_at_the_floor(busy):
    made = busy("toml", held=6000)
    assert made.start("int8").problem.code == "vram_short"
    assert tried(made) == [65_536, 49_152]


def test_the_ladder_lowers_concurrency_leaves_headroom_and_goes_back_up(busy):
    made = busy("durable", held=2200)
    served = made.start("durable-3090").served
    assert (served.concurrency, left_mib(made) >= 512) == (1, True)
    made.hold(0)
    served = made.start("durable-3090").served
    assert (served.context_tokens, served.concurrency) == (131_072, 2)


def test_with_20_1_gib_free_the_kit_serves_one_request_and_says_so(busy):
    free_mib = round(20.1 * 1024)
    made = busy("august", held=24576 - free_mib)
    start = made.start("kit-3090")
    assert (start.refusals, start.value("--max-concurrency"), start.served.concurrency) == (1, "1", 1)
    assert left_mib(made) >= 512
    assert "the requests served at once from 4 to 1" in start.notice("stepped_down").title
    assert Planner(made.paths).expect(made.settings("kit-3090")).concurrency == 1

    fit = fit_as_published(Profile.built_in(published_profiles()["kit-3090"]), free_mib * MIB, None)
    assert (fit.verdict, fit.step_down_concurrency) == ("steps_down", 1)
    assert fit.kept_tokens == pytest.approx(start.served.context_tokens, abs=3072)

    for held, concurrency in ((3100, 2), (0, 4)):
        made.hold(held)
        start = made.start("kit-3090")
        assert (start.refusals, start.served.context_tokens) == (0, 65_536)
        assert start.served.concurrency == concurrency


@pytest.mark.parametrize(
    ("family", "held", "text", "context", "concurrency"),
    [
        ("august", 3200, "based_on: kit-3090\noptions: {max-context: 65536}", 65_536, 2),
        ("august", 3200, "based_on: kit-3090\noptions: {max-concurrency: 4}", 49_152, 4),
        ("august", 1400, "based_on: kit-3090\noptions: {kv-capacity: 131072}", 65_536, 2),
        ("all", 4200, "based_on: c8", 8192, 1),
    ],
)
def test_what_the_user_did_not_choose_gives_way(busy, family, held, text, context, concurrency):
    made = busy(family, held=held)
    start = made.start(made.write_profile("mine", text))
    assert start.served, start.problem
    assert (start.served.context_tokens, start.served.concurrency) == (context, concurrency)


def test_a_reduction_stored_by_the_first_release_is_used_and_given_headroom(busy):
    made = busy("august", held=3500)
    made.start("wsl-4090")
    path = made.paths.state / "launches.json"
    ((key, now),) = json.loads(path.read_text())["reductions"].items()
    tokens = int(now["ceiling"] * 0.98) // 1024 * 1024
    old = {"tokens": tokens, "ceiling": now["ceiling"], "conditions": now["conditions"]}
    path.write_text(json.dumps({"version": 1, "served": {}, "reductions": {key: old}}))
    made.planner = Planner(made.paths)
    assert made.start("wsl-4090").refusals == 0
    assert left_mib(made) >= 512


def test_an_automatic_pool_steps_down_by_its_own_message(busy):
    made = busy("august", held=2867)
    mine = made.write_profile("auto", "based_on: wsl-4090\noptions: {kv-capacity: auto}")
    start = made.start(mine)
    assert (start.refusals, start.value("--kv-capacity")) == (1, "auto")
    assert 49_152 < start.served.context_tokens < 114_688


@pytest.mark.parametrize(
    ("held", "variables", "settings", "words"),
    [
        (4200, {}, {}, "does not go below 49,152"),
        (9000, {}, {}, "smaller context would not help"),
        (DESKTOP, {"NINFER_FALLBACK": "OFF"}, {}, "turned off"),
        (DESKTOP, {}, {"step_down": False}, "turned off"),
    ],
)
def test_no_second_attempt_where_none_can_help_or_is_wanted(busy, held, variables, settings, words):
    start = busy(held=held).start("tuned-dflash2", variables, **settings)
    assert start.refusals == 0
    assert words in start.problem.hint


def test_luxuries_go_before_any_context(busy):
    start = busy(held=900).start("tuned-dflash2")
    assert (start.refusals, start.served.context_tokens) == (1, 172_032)
    assert (start.value("--prefill-chunk"), start.value("--ngram-draft-tokens")) == ("2048", "0")


def test_a_chunk_or_copy_drafting_that_the_user_chose_stays(busy):
    made = busy(held=3470)
    assert made.start("tuned-dflash2", {"NINFER_PREFILL_CHUNK": "4096"}).problem
    assert made.start(
        made.write_profile("mine", "based_on: tuned-dflash2\noptions: {ngram-draft-tokens: 15}")
    ).problem
    start = made.start("tuned-dflash2")
    assert (start.refusals, start.value("--prefill-chunk"), start.value("--ngram-draft-tokens")) == (
        1,
        "2048",
        "0",
    )
    assert start.served.context_tokens == 49_152


@pytest.mark.parametrize(
    ("family", "profile"), [("all", "tuned-dflash2"), ("r3090", "tuned-dflash2"), ("toml", "int8")]
)
def test_a_failed_pin_shrinks_the_host_cache_and_not_the_context(busy, family, profile):
    made = busy(family, held=0, pinned_host_limit_mib=6000)
    start = made.start(profile)
    assert start.refusals == 1
    assert len(set(tried(made))) == 1
    assert "host" in start.notice("stepped_down").title
    assert made.start(profile).refusals == 0


def test_wsls_cap_on_pinned_memory_is_found_in_three_steps(busy, monkeypatch):
    monkeypatch.setattr(step_down, "inside_wsl", lambda: True)
    made = busy("durable", held=0, pinned_host_limit_mib=500)
    start = made.start("durable-4090")
    assert (start.problem, start.refusals) == (None, 3)
    mine = made.write_profile("mine", "based_on: durable-4090\noptions: {host-kv-mib: 4000}")
    assert "WSL can refuse" in made.start(mine).problem.hint


def test_a_host_cache_that_the_user_sized_is_left_alone(busy):
    made = busy(held=0, pinned_host_limit_mib=1000)
    start = made.start(made.write_profile("mine", "based_on: int8\noptions: {host-context-mib: 4000}"))
    assert (start.refusals, start.problem.code) == (0, "pinned_memory")


def test_a_trial_neither_steps_down_nor_is_remembered(busy):
    made = busy("august", held=0)
    assert (
        made.start("wsl-4090", {"NINFER_OPTIONS": '{"max_context": 50000}'}).served.context_tokens == 50_000
    )
    assert made.planner.expect(made.settings("wsl-4090")).context_tokens == 114_688
    made.hold(4000)
    assert made.start("wsl-4090", {"NINFER_OPTIONS": '{"draft-tokens": 2}'}).refusals == 0


def test_where_free_memory_cannot_be_read_the_full_size_is_tried_again_after_a_day():
    profile = Profile.built_in(published_profiles()["wsl-4090"])
    subject = Subject(profile, workload_of(profile))
    known = Reduction(tokens=65_536, host_halvings=2, conditions=Conditions(time=0))
    assert when_memory_is_back(subject, known, Conditions(time=3600)) == known
    later = when_memory_is_back(subject, known, Conditions(time=90_000))
    assert (later.tokens, later.host_halvings) == (None, 1)

    known = structs.replace(known, conditions=Conditions(0, None, 4096 * MIB))
    assert when_memory_is_back(subject, known, Conditions(1, None, 5000 * MIB)).host_halvings == 2
    assert when_memory_is_back(subject, known, Conditions(1, None, 20_000 * MIB)).host_halvings == 0


def test_the_concurrency_that_is_served_is_the_one_after_the_step_down(app, standin):
    standin.configure(vram_total_mib=20.1 * 1024)
    app.configure(standin.executable, standin.model, "kit-3090")
    assert app.client.start().served.concurrency == 1
