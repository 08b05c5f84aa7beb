"""The guard on streams that are cut anywhere."""

import gc
import json
import random
import weakref
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from engine_runner.gateway.guard import Guard
from engine_runner.gateway.reading import read_request
from engine_runner.protocol.request import CHAT
from tests.support.chats import Chat
from tests.support.spoiled import CONTENTS, LOOPS, chopped, markup

BODY = json.dumps(Chat(None, "one", size=0).body()).encode()
ROOT = Path(__file__).parents[2]
CALL = markup("a.txt", "b")
NO_CALLS = (
    f"Qwen writes a call so:\n```xml\n{CALL}\n```",
    f"~~~\n{CALL}",
    f"{CALL}\nThat is how a call looks.",
    "A call opens with `<tool_call>`, and then `<function=write>`.",
    markup("a.txt", "b", "undeclared"),
    CALL[:-30],
    "if a <b and c < d: <function <tool",
)


def events(kind, pieces):
    deltas = [*({"delta": {kind: piece}} for piece in pieces), {"delta": {}, "finish_reason": "stop"}]
    return [
        *(b"data: %b\n\n" % json.dumps({"choices": [each]}).encode() for each in deltas),
        b"data: [DONE]\n\n",
    ]


def guarded(sent, off=()):
    request = read_request(CHAT, {}, BODY)
    guard = Guard(request, off)
    return b"".join(map(guard.feed, sent)) + guard.release(), guard.findings


def understood(stream):
    chunks = [json.loads(line[6:]) for line in stream.split(b"\n\n") if line.startswith(b"data: {")]
    deltas = [chunk["choices"][0]["delta"] for chunk in chunks]
    calls = [json.loads(call["function"]["arguments"]) for d in deltas for call in d.get("tool_calls", ())]
    return "".join(delta.get("content", "") + delta.get("reasoning_content", "") for delta in deltas), calls


def sound_replies(dice):
    files = sorted(
        [*ROOT.glob("engine_runner/**/*.py"), *ROOT.glob("docs/*.md"), *ROOT.glob("resources/*.yaml")]
    )
    made = (
        lambda: dice.choice(files).read_text("utf-8")[: dice.randint(200, 5000)],
        lambda: "".join(
            f"| {n} | item {dice.randint(1, 99)} | yes | 0 |\n" for n in range(dice.randint(5, 150))
        ),
        lambda: "".join(f"12:{n // 60:02}:{n % 60:02} INFO request {n} done in 5 ms\n" for n in range(100)),
        lambda: "".join(
            f"    def get_{n}(self):\n        return self._{n}\n\n" for n in range(dice.randint(5, 150))
        ),
        lambda: "[0, 0, 0, 0, 0, 0, 0, 0],\n" * dice.randint(5, 100),
        lambda: dice.choice(NO_CALLS),
    )
    return [dice.choice(made)() for _ in range(1000)]


@pytest.mark.slow
def test_a_thousand_sound_replies_pass_byte_for_byte():
    dice = random.Random(17)
    for text in sound_replies(dice):
        sent = events(dice.choice(("content", "reasoning_content")), chopped(text, dice, 60))
        passed, notes = guarded(sent)
        assert (passed, notes.repairs) == (b"".join(sent), ()), text[:300]


PARTS = (
    *NO_CALLS,
    *(markup("a", each) for each in CONTENTS),
    "Words. ",
    "\n",
    "`",
    "```\n",
    "<",
    "<tool_call>",
)


@given(st.lists(st.sampled_from(PARTS), min_size=1, max_size=4), st.integers(0, 999), st.booleans())
def test_the_result_never_depends_on_where_the_chunks_are_cut(parts, seed, in_thinking):
    text, kind = "".join(parts), "reasoning_content" if in_thinking else "content"
    whole = understood(guarded(events(kind, [text]))[0])
    assert whole[1] or whole[0] == text
    for pieces in (list(text), chopped(text, random.Random(seed))):
        assert understood(guarded(events(kind, pieces))[0]) == whole


@pytest.mark.parametrize("content", CONTENTS)
def test_strings_keep_every_character_and_other_values_get_their_type(content):
    text = markup("7", content).replace("</function>", "<parameter=mode>\n644\n</parameter>\n</function>")
    passed, notes = guarded(events("content", list(f"Now.\n{text}")))
    assert understood(passed) == ("Now.\n", [{"path": "7", "content": content, "mode": 644}])
    assert (notes.spoiled, notes.repairs) == ("tool_call_as_text", ("tool_call",))


def test_only_what_may_begin_a_call_is_held_back():
    guard = Guard(read_request(CHAT, {}, BODY), ())
    words, opening, other, *_ = events("content", ["Words ", "<tool", "box>"])
    assert [guard.feed(event) for event in (words, opening, other)] == [words, b"", opening + other]


@pytest.mark.parametrize("line", [*LOOPS.values(), "!"])
def test_a_loop_is_ended_within_a_thousand_tokens(line):
    text = "".join(line.replace("{n}", str(n)) for n in range(5000))
    sent = events("reasoning_content", [text[at : at + 4] for at in range(0, 4000, 4)])
    passed, notes = guarded(sent[:1000])
    assert (b"Retry your request" in passed, notes.spoiled, notes.repairs) == (True, "loop", ("end_loop",))
    passed, notes = guarded(sent, off=("end_loop",))
    assert (passed, notes.spoiled, notes.repairs) == (b"".join(sent), "loop", ())


def test_a_body_is_freed_with_its_request_and_waits_for_no_garbage_collection():
    request = read_request(CHAT, {}, BODY)
    watched = weakref.ref(request)
    gc.disable()
    try:
        Guard(request, ()).feed(b"".join(events("content", [CALL])))
        del request
        assert watched() is None
    finally:
        gc.enable()
