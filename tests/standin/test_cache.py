"""The stand-in's caches: August's against a real engine's log, the hybrid one against its source."""

from dataclasses import replace

import pytest

from tests.standin.serve.hybrid_cache import HybridCache
from tests.standin.serve.prefix_cache import LaneCache, count_prompt
from tests.standin.serve.records import Message, Turn

COLD, CHECKPOINT, FRONTIER = "full_reset", "restore_turn_checkpoint", "append_frontier"


def text(role, tokens, name):
    return Message(role, name.ljust(tokens * 4, "."))


def turn_of(messages, limit=90, *, keeps=False):
    turn = Turn("chat", "m", True, list(messages), {}, "auto", limit, True, True, None, keeps, {}, "messages")
    turn.prompt_tokens = count_prompt(turn)
    return turn


def conversation(name, tokens=30_000):
    messages = [text("system", tokens, name), text("user", 140, "first")]
    while True:
        yield list(messages)
        messages += [text("assistant", 90, "answer"), text("user", 140, f"question {len(messages)}")]


def lanes(count=1, pool=114_688):
    return LaneCache({"max-concurrency": count, "max-context": pool}, pool)


def serve(cache, turn, *, cancelled=False, meanwhile=None, reply=Message("assistant", "", reasoning="Hm.")):  # noqa: B008
    _, path = cache.admit(turn)
    cache.prefilled(turn)
    paths = [path, *(meanwhile() if meanwhile else ())]
    cache.release(turn, None if cancelled else reply)
    return paths


def test_a_cancel_clears_the_lane():
    cache, chat = lanes(), conversation("a")
    paths = [serve(cache, turn_of(next(chat)), cancelled=number == 4)[0] for number in range(1, 6)]
    assert paths == [COLD, CHECKPOINT, CHECKPOINT, CHECKPOINT, COLD]


def test_a_warm_turn_reuses_all_but_two_tokens_of_the_last_prompt():
    cache, chat = lanes(), conversation("a")
    serve(cache, first := turn_of(next(chat)))
    assert cache.admit(turn_of(next(chat)))[0] == first.prompt_tokens - 2


def test_side_requests_with_two_lanes():
    cache, first, second, names = lanes(2), conversation("a"), conversation("b"), iter(range(99))

    def main(chat, **options):
        return serve(cache, turn_of(next(chat)), **options)

    def side(tokens=200, limit=20, **options):
        return serve(cache, turn_of([text("user", tokens, str(next(names)))], limit), **options)

    assert main(first) + main(first) + side() + main(first) == [COLD, CHECKPOINT, COLD, COLD]
    assert main(first, meanwhile=side) + main(first) == [CHECKPOINT, COLD, CHECKPOINT]
    assert side(50, 60, meanwhile=lambda: main(second)) == [COLD, COLD]  # which puts it on lane 1
    for tokens in (200, 200, 200, 8000):
        assert side(tokens) + main(second) == [COLD, CHECKPOINT]
    assert side(50, 100_000) + main(second) == [COLD, COLD]


@pytest.mark.parametrize(("keeps", "after_a_question"), [(False, CHECKPOINT), (True, FRONTIER)])
def test_a_tool_loop_with_thinking(keeps, after_a_question):
    cache, messages, paths = lanes(), next(conversation("a", 3200)), []
    for step in range(6):
        reply = Message("assistant", "", reasoning=f"Step {step}.", calls="read{}")
        paths += serve(cache, turn_of(messages, keeps=keeps), reply=reply)
        messages += [reply, text("user" if step == 4 else "tool", 2500, str(step))]
    assert paths == [COLD, *[FRONTIER] * 4, after_a_question]


def test_the_pool_admits_one_long_prompt_at_a_time():
    cache, turn = lanes(4, 65_536), turn_of([text("user", 28_000, "a")], 8192)
    assert (cache.admit(turn), cache.admit(replace(turn))) == ((0, COLD), None)


def after(messages, *more):
    return [*messages, *more, text("user", 140, "next")]


THOUGHT = Message("assistant", "Part of it", reasoning="Hm.")


@pytest.mark.parametrize(
    ("keeps", "replies", "path"),
    [
        (True, [THOUGHT], CHECKPOINT),
        (True, [], COLD),  # the client dropped a cancelled answer
        (True, [replace(THOUGHT, reasoning="")], COLD),  # it does not send its thinking back
        (False, [replace(THOUGHT, reasoning="")], CHECKPOINT),
    ],
)
def test_what_a_prompt_that_was_read_is_good_for(keeps, replies, path):
    cache, messages = lanes(), next(conversation("a"))
    serve(cache, turn_of(messages, keeps=keeps))
    assert cache.admit(turn_of(after(messages, *replies), keeps=keeps))[1] == path


def hybrid(mib=8192):
    return HybridCache({"host-cache-mib": mib}, None)


def cached(cache, messages):
    return cache.admit(turn_of(messages, keeps=True))[0]


def test_the_hybrid_cache_keeps_many_and_shares_a_head():
    cache, first, second = hybrid(), next(conversation("a")), next(conversation("b"))
    for messages in (first, second, [text("user", 200, "title")]):
        serve(cache, turn_of(messages, keeps=True), cancelled=messages is second)
    assert cached(cache, after(first, THOUGHT)) == cached(cache, after(second)) == 30_150
    assert cached(cache, [first[0], text("user", 140, "another session")]) == 30_005
    assert cached(cache, [text("system", 30_000, "a, in another folder"), first[1]]) == 0


def test_the_hybrid_cache_keeps_what_a_cancelled_prompt_had_read_and_evicts_when_full():
    cache, first, second = hybrid(1500), next(conversation("a")), next(conversation("b"))
    cache.admit(turn := turn_of(first, keeps=True))
    cache.release(turn, None, read=4096)
    assert cached(cache, first) == 4096
    serve(cache, turn_of(second, keeps=True))
    assert (cached(cache, first), cached(cache, second)) == (0, 30_150)
