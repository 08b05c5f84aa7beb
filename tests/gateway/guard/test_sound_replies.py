"""What the guard must leave alone."""

import collections
import gc
import json
import random
import weakref

import pytest

from engine_runner.gateway.guard import Guard
from engine_runner.gateway.reading import read_request
from engine_runner.gateway.repairs.whole_values import STOPPED_TEXT
from engine_runner.protocol.request import CHAT, MESSAGES
from tests.support.chats import ROUTES, Chat
from tests.support.sound import sound_replies
from tests.support.spoiled import chopped, markup
from tests.support.streams import Understood, guard_for, passed_by, stream, understood

SIZES = [100, pytest.param(1200, marks=pytest.mark.everything)]


def body(route):
    return Chat(None, "one", route, size=0).body()


@pytest.mark.parametrize("count", SIZES)
@pytest.mark.parametrize("route", ROUTES)
def test_sound_replies_pass_byte_for_byte(route, count):
    dice = random.Random(route)
    for reply in sound_replies(count):
        longest = dice.choice((3, 12, 60)) + len(reply.thinking + reply.text) // 100
        sent = stream(route, chopped(reply.thinking, dice, longest), chopped(reply.text, dice, longest))
        guard = guard_for(route, body(route))
        assert passed_by(guard, sent) == b"".join(sent), reply
        assert (guard.findings.repairs, guard.findings.garbage) == ((), False), reply


@pytest.mark.parametrize("count", SIZES)
@pytest.mark.parametrize("route", [CHAT, MESSAGES])
def test_sound_replies_arrive_whole_from_a_build_that_stops_in_the_last_tag(route, count):
    dice = random.Random(route)
    for reply in sound_replies(count):
        sent = stream(route, text=chopped(reply.text.removesuffix(STOPPED_TEXT), dice, 40))
        guard = guard_for(route, body(route), request_repairs=["whole_values"])
        assert understood(passed_by(guard, sent)) == Understood(text=reply.text)


def test_only_a_line_that_may_open_a_call_is_held_back():
    guard = guard_for(CHAT, body(CHAT))
    inline, opening, other, fenced, *_ = stream(
        CHAT, text=["a <tool", "s>\n<tool", "box>", "\n```\n<function="]
    )
    assert [guard.feed(each) for each in (inline, opening, other, fenced)] == [
        inline,
        b"",
        opening + other,
        fenced,
    ]


def test_a_body_is_freed_with_its_request_and_waits_for_no_garbage_collection():
    headers = collections.UserDict()  # which lives as long as the request, and takes a weak reference
    request = read_request(CHAT, headers, json.dumps(body(CHAT)).encode())
    watched = weakref.ref(headers)
    gc.disable()
    try:
        Guard(request, ()).feed(b"".join(stream(CHAT, text=[markup("a", "b")])))
        del request, headers
        assert watched() is None
    finally:
        gc.enable()
