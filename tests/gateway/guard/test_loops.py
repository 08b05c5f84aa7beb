"""When thinking is cut, and what counts as garbage."""

import random

import pytest

from engine_runner.gateway.guard import MOST_RETRIES
from engine_runner.protocol.request import CHAT
from tests.support import sound
from tests.support.chats import ROUTES, Chat
from tests.support.spoiled import LOOPS, chopped
from tests.support.streams import guard_for, passed_by, stream, understood

DICE = random.Random(5)
DOUBTS = (
    "Wait, I should look at the file again. ",
    "But perhaps the first way was right. ",
    "Let me think it over once more. ",
    "No, that cannot be the cause. ",
)
CIRCLES = {
    "exact": LOOPS["exact loop"] * 400,
    "no sentences": "wait but " * 3000,
    "the same numbers": "Step 1 gives 5. Step 2 gives 7. " * 800,
    "in any order": "".join(DICE.choices(DOUBTS, k=800)),
    "in Chinese": "".join(DICE.choices(("等等我应该再看一遍文件。", "也许第一种方法才是对的。"), k=2000)),
}
WORK = {
    "checklist": sound.checklist(2000),
    "divisions": sound.trial_divisions(1000),
    "hanoi": sound.hanoi(11),
    "sentences": sound.combined_sentences(500),
    "three drafts": sound.combined_sentences(500) * 3,
    "bits": sound.grid(DICE, "01", 30_000, 1),
    "two letters": "ab" * 15_000,
    "zeros": "0 " * 15_000,
}


def guarded(thinking, text="", route=CHAT, *, at_limit=False, **options):
    """Whether the reply passed byte for byte, what the client read, and the findings."""
    dice = random.Random(1)
    sent = stream(route, chopped(thinking, dice, 200), chopped(text, dice, 200), at_limit=at_limit)
    guard = guard_for(route, Chat(None, "one", route, size=0).body(), **options)
    passed = passed_by(guard, sent)
    return passed == b"".join(sent), understood(passed), guard.findings


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("thinking", CIRCLES.values(), ids=CIRCLES)
def test_a_loop_is_cut_after_thousands_of_tokens(route, thinking):
    _, reply, findings = guarded(thinking, route=route)
    assert 12_000 <= len(reply.thinking) < 16_000
    assert reply.error.endswith("retry your request.")
    assert (findings.spoiled, findings.repairs, findings.garbage) == ("loop", ("end_loop",), False)


@pytest.mark.parametrize("options", [{"earlier_loops": 1}, {"off": ["end_loop"]}])
@pytest.mark.parametrize("thinking", CIRCLES.values(), ids=CIRCLES)
def test_a_second_try_that_goes_the_same_way_finishes(thinking, options):
    is_unchanged, _, findings = guarded(thinking, "Done.", **options)
    assert (is_unchanged, findings.spoiled) == (True, None)


@pytest.mark.parametrize("thinking", WORK.values(), ids=WORK)
def test_work_that_makes_progress_is_never_cut(thinking):
    assert guarded(thinking, "Done.")[0]


def test_counting_that_uses_up_the_limit_gets_one_more_try():
    thinking = sound.checklist(500)
    _, reply, findings = guarded(thinking, at_limit=True)
    assert (reply.thinking, "retry your request" in reply.error, findings.spoiled) == (thinking, True, "loop")
    assert guarded(thinking, at_limit=True, earlier_loops=1)[0]
    assert guarded(sound.checklist(60), at_limit=True)[0]


@pytest.mark.parametrize(
    ("thinking", "text", "at_limit", "is_garbage"),
    [
        ("!" * 40, "", False, True),
        ("!" * 4000, "", True, True),
        ("", "!" * 600, True, True),
        ("", "!" * 600, False, False),
        ("", "*" * 600, True, False),
        ("", "01" * 600, True, False),
        ("", "... --- ... " * 9, False, False),
        ("They want a long row.", "!" * 600, True, False),
        ("0" * 600, "That is 600 zeros.", False, False),
    ],
)
def test_garbage_is_only_what_no_sound_reply_could_be(thinking, text, at_limit, is_garbage):
    is_unchanged, _, findings = guarded(thinking, text, at_limit=at_limit)
    assert findings.garbage == is_garbage
    assert is_unchanged or is_garbage


def test_endless_garbage_is_cut_at_each_try_until_the_client_is_told_to_stop():
    errors = [guarded("!" * 4000, earlier_loops=count)[1].error for count in range(MOST_RETRIES + 1)]
    assert ["retry" in error for error in errors if error] == [True] * MOST_RETRIES + [False]
