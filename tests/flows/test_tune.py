import random

import pytest

from engine_runner.flows.bench import complete_plan
from engine_runner.flows.bench.tune import candidates, load_axes, search
from engine_runner.protocol.bench import BenchPlan, Trial
from engine_runner.protocol.errors import TrayError
from engine_runner.protocol.serving import Served

PROFILE = {"spec": "mtp", "draft-tokens": "3", "prefill-chunk": "512", "no-cuda-graph": "on"}
AXES = load_axes("ninfer")


def machine(seconds_for, seed=0, noise=0.01):
    dice = random.Random(seed)

    def measure(label, options):
        if (seconds := seconds_for(options)) is None:
            return Trial(label=label, options=options, rejected="It does not fit.")
        start = dice.gauss(1, noise / 2)  # each start differs a little, too
        runs = tuple(seconds * start * dice.gauss(1, noise) for _ in range(3))
        return Trial(label=label, options=options, turn_seconds=runs, decode_tok_s=1, prefill_tok_s=1)

    return measure


def test_only_changes_are_tried():
    assert [candidates(axis, PROFILE, 8) for axis in AXES[1:]] == [
        [{"draft-tokens": 2}, {"draft-tokens": 5}, {"draft-tokens": 7}],
        [{"prefill-chunk": 1024}, {"prefill-chunk": 2048}, {"prefill-chunk": 4096}],
        [{"no-cuda-graph": False}],
    ]
    assert candidates(AXES[1], {"spec": "none"}, 8) == []
    assert candidates(load_axes("llama.cpp")[0], {}, 1) == [{"threads": 1}]


def test_gains_add_up_and_what_does_not_fit_cannot_win():
    def seconds_for(options):
        chunk = options.get("prefill-chunk", 512)
        return None if chunk > 2048 else 10 - 2 * (options.get("draft-tokens") == 5) - chunk / 1024

    trials, winner = search(AXES, PROFILE, 8, machine(seconds_for))
    assert winner.options == {"draft-tokens": 5, "prefill-chunk": 2048}
    assert winner.gain == pytest.approx(9.5 / 6 - 1, abs=0.05)
    assert [trial.label for trial in trials if trial.rejected] == ["draft-tokens 5, prefill-chunk 4096"]


def test_noise_alone_is_hardly_ever_offered():
    winners = [search(AXES, PROFILE, 8, machine(lambda _: 10, seed, noise=0.1))[1] for seed in range(300)]
    assert sum(winner is not None for winner in winners) <= 3


def test_a_machine_that_was_busy_at_first_makes_no_winner():
    speeds = iter([20])
    trials, winner = search(AXES, PROFILE, 8, machine(lambda _: next(speeds, 10)))
    assert trials[1].gain > 0.9
    assert winner is None


def served(context):
    return Served(family="august", model_id="m", model_name="M", context_tokens=context, max_output_tokens=1)


def test_the_usual_depths_are_those_that_fit():
    assert complete_plan(BenchPlan(), served(114_688)).depths == (1024, 8192, 32768)
    assert complete_plan(BenchPlan(), served(8192)).depths == (1024,)


@pytest.mark.parametrize(
    "plan",
    [{"depths": (8000,)}, {"depths": (-5,)}, {"runs": 0}, {"output_tokens": 0}, {"output_tokens": 5000}],
)
def test_a_plan_that_cannot_work_is_refused(plan):
    with pytest.raises(TrayError) as refusal:
        complete_plan(BenchPlan(**plan), served(8192))
    assert refusal.value.problem.code == "bad_bench_plan"
