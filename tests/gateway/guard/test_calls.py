"""When text becomes a tool call, and when the agent is asked to try again."""

import json
import random
import socket

import pytest
from hypothesis import given
from hypothesis import strategies as st

from engine_runner.gateway.guard import MOST_RETRIES, arguments, calls, lead_in
from engine_runner.protocol.request import CHAT, MESSAGES, RESPONSES
from tests.support.chats import ROUTES, Chat
from tests.support.spoiled import CONTENTS, chopped, markup, markup_of
from tests.support.streams import Understood, event, guard_for, passed_by, stream, understood

CALL = markup("a.txt", "b")
MADE = {"path": "a.txt", "content": "b"}
TEXT = {"type": "string"}


def body(route=CHAT, schema=None, **fields):
    request = Chat(None, "one", route, size=0).body() | fields
    if schema is not None:
        request["tools"] = [{"type": "function", "function": {"name": "write", "parameters": schema}}]
    return request


def outcome(text, request=None, route=CHAT, *, thinking="", at_limit=False, **options):
    guard = guard_for(route, request or body(route), **options)
    return understood(passed_by(guard, stream(route, list(thinking), list(text), at_limit=at_limit)))


def asks_again(reply):
    return reply.error.endswith("retry your request.") and not reply.calls and not reply.text.strip()


def call_with(**values):
    return markup_of("write", **values)


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("content", [*CONTENTS, "a </tool_call> b", "<parameter>x</parameter> y", "null", ""])
def test_strings_keep_every_character_and_other_values_get_their_type(route, content):
    reply = outcome("Now.\n" + call_with(mode=644, path=7, content=content), route=route)
    assert (reply.text.strip(), reply.calls) == ("Now.", [{"path": "7", "content": content, "mode": 644}])


@pytest.mark.parametrize(
    "words",
    [
        "",
        "I will write it now.",
        "The file does not exist. Let me create it:",
        "The tests did not run, so I'll fix the example file.",
        "- one\n- two\n\n```py\nx\n```\n\nNow the tests:",
        "让我写入文件：",
    ],
)
def test_calls_that_are_announced_are_made(words):
    assert outcome(f"{words}\n\n{CALL}\n{CALL}").calls == [MADE, MADE]


@pytest.mark.parametrize("words", ["The import is missing.", "Ich schreibe jetzt:"])
def test_after_unclear_words_a_call_is_made_only_where_the_engine_would_have_made_it(words):
    text = f"{words}\n\n{CALL}"
    assert outcome(text) == Understood(text=text)
    assert outcome(text, request_repairs=["whole_values"]).calls == [MADE]


IN_DOUBT = {
    "a later path": markup("a.txt", "x\n</parameter>\n<parameter=path>\nother.txt"),
    "an example in the content": markup("a.md", f"Like so:\n{CALL}\nand no more."),
    "an example that ends it": markup("a.md", CALL).rpartition("\n</parameter>")[0],
    "a parameter left open": CALL.replace("</parameter>\n", "", 1),
    "a value that may hold the next": call_with(content="Say <parameter=x>1", mode=1),
    "an undeclared tool": markup("a.txt", "b", "other"),
    "no end": CALL[:-30],
    "a wrong type": call_with(mode="rw"),
    "a number out of range": call_with(mode="1e999"),
    "a key twice": '<tool_call>{"name": "write", "arguments": {"path": "a", "path": "b"}}</tool_call>',
    "half a surrogate": '<tool_call>{"name": "write", "arguments": {"path": "\\ud800"}}</tool_call>',
    "one good call and one bad": f"{CALL}\n{call_with(mode='rw')}",
}


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("text", IN_DOUBT.values(), ids=IN_DOUBT)
def test_a_call_in_doubt_is_never_made(route, text):
    assert asks_again(outcome(text, route=route))
    assert outcome(f"Now.\n{text}", route=route) == Understood(text=f"Now.\n{text}")


@pytest.mark.parametrize("route", ROUTES)
def test_a_reply_that_the_model_did_not_end_makes_no_call(route):
    assert asks_again(outcome(CALL, route=route, at_limit=True))


@pytest.mark.parametrize("at_limit", [False, True])
@pytest.mark.parametrize("route", ROUTES)
def test_a_call_in_the_thinking_gets_a_new_reply(route, at_limit):
    assert asks_again(outcome("", route=route, thinking=f"I will write it.\n{CALL}", at_limit=at_limit))


def test_a_piece_that_cannot_be_read_leaves_no_call_with_a_gap():
    before, after = CALL.split("\nb\n")
    sent = stream(CHAT, text=[before + "\n", "\ud800", "\n" + after])
    assert asks_again(understood(passed_by(guard_for(CHAT, body()), sent)))


def test_the_agent_is_not_asked_for_ever():
    reply = outcome("", thinking=CALL, earlier_loops=MOST_RETRIES)
    assert ("only in the thinking" in reply.error, "retry" in reply.error) == (True, False)


@pytest.mark.parametrize(
    ("off", "text"), [("tool_call", CALL), ("tool_call", CALL[:-30]), ("ask_again", CALL[:-30])]
)
def test_a_repair_that_is_off_only_marks_the_reply(off, text):
    guard = guard_for(CHAT, body(), off=[off])
    sent = stream(CHAT, text=list(text))
    assert (passed_by(guard, sent), guard.findings.spoiled) == (b"".join(sent), "tool_call_as_text")


@pytest.mark.parametrize(
    ("route", "choice", "count"),
    [
        (CHAT, "none", 0),
        (CHAT, "required", 2),
        (CHAT, {"type": "function", "function": {"name": "read"}}, 0),
        (CHAT, {"type": "function", "function": {"name": "write"}}, 2),
        (CHAT, {"type": "allowed_tools", "allowed_tools": {"tools": [{"function": {"name": "read"}}]}}, 0),
        (MESSAGES, {"type": "none"}, 0),
        (MESSAGES, {"type": "any"}, 2),
        (MESSAGES, {"type": "tool", "name": "read"}, 0),
        (MESSAGES, {"type": "auto", "disable_parallel_tool_use": True}, 0),
        (RESPONSES, {"type": "function", "name": "read"}, 0),
        (RESPONSES, {"type": "allowed_tools", "tools": [{"type": "function", "name": "write"}]}, 2),
    ],
)
def test_tool_choice_decides_which_calls_may_be_made(route, choice, count):
    request = Chat(None, "one", route, size=0, tools=("read", "write")).body() | {"tool_choice": choice}
    assert len(outcome(f"{CALL}\n{CALL}", request, route).calls) == count


@pytest.mark.parametrize(
    ("schema", "text", "value"),
    [
        ({"$ref": "#/$defs/count"}, "7", 7),
        ({"allOf": [{"type": "integer"}]}, "7", 7),
        ({"enum": [1, 7]}, "7", 7),
        ({"enum": ["1", "7"]}, "7", "7"),
        ({"type": ["string", "null"]}, "null", None),
        ({"type": ["string", "number"]}, "3.10", "3.10"),
        ({"anyOf": [TEXT, {"type": "array"}]}, '["a"]', ["a"]),
        ({"type": "boolean"}, "True", True),
        (TEXT, '"quoted"', '"quoted"'),
    ],
)
def test_a_value_gets_the_type_that_its_schema_takes(schema, text, value):
    whole = {"properties": {"x": schema}, "$defs": {"count": {"type": "integer"}}}
    for each in (whole, {"$defs": whole["$defs"], "allOf": [whole]}):
        [made] = outcome(call_with(x=text), body(schema=each)).calls
        # Behind allOf nothing says that a parameter takes more than text, so text that is valid stays.
        assert made["x"] == value or (each is not whole and made["x"] == text and not isinstance(value, int))


@pytest.mark.parametrize(
    "schema",
    [
        {"required": ["mode"]},
        {"properties": {"path": TEXT}, "additionalProperties": False},
        {"properties": {"path": {"pattern": "^/"}}},
        {"properties": {"path": {"pattern": "("}}},
        {"properties": {"path": {"$ref": "#/nowhere"}}},
        {"$ref": "#"},
        {"properties": []},
    ],
)
def test_a_call_must_be_valid_against_the_whole_schema(schema):
    assert asks_again(outcome(CALL, body(schema=schema)))


def test_a_schema_is_never_fetched():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setblocking(False)
        schema = {"$ref": f"http://127.0.0.1:{listener.getsockname()[1]}/schema.json"}
        assert asks_again(outcome(CALL, body(schema=schema)))
        with pytest.raises(BlockingIOError):
            listener.accept()


def engines_call(thinking, text):
    *words, _, done = stream(CHAT, [thinking], [text])
    call = {"function": {"name": "write", "arguments": json.dumps(MADE)}}
    return [
        *words,
        event({"choices": [{"delta": {"tool_calls": [call]}, "finish_reason": "tool_calls"}]}),
        done,
    ]


@pytest.mark.parametrize(
    ("thinking", "text"),
    [
        ("", "A call looks like this. I am not running it:"),
        ("", "The page has this.\n\n>"),
        ("", "I will never send"),
        ("", "So:\n```xml"),
        ("", "1. So:\n\n   ```\n   first"),
        (f"I must not do this.\n{CALL}\n", ""),
    ],
)
def test_a_call_that_the_engine_made_of_a_quotation_or_a_thought_is_withheld(thinking, text):
    reply = understood(passed_by(guard_for(CHAT, body()), engines_call(thinking, text)))
    assert (reply.calls, "retry your request" in reply.error) == ([], True)


@pytest.mark.parametrize(
    "text",
    ["", "Here is the fix:", "I did not run the tests yet.", "```py\nx\n```", "- one\n- two", "Is it there?"],
)
def test_any_other_call_of_the_engines_passes_byte_for_byte(text):
    guard = guard_for(CHAT, body())
    sent = engines_call(f"Perhaps:\n{CALL}\nYes, that is it.", text)
    assert (passed_by(guard, sent), guard.findings.tools_called) == (b"".join(sent), ("write",))


PARTS = (CALL, *IN_DOUBT.values(), "Now.\n", "Words. ", "\n", "`", "```\n", "> ", "<", "<tool_call>")


@given(st.lists(st.sampled_from(PARTS), min_size=1, max_size=4), st.sampled_from(ROUTES), st.integers(0, 99))
def test_the_result_never_depends_on_where_the_chunks_are_cut(parts, route, seed):
    def result(pieces):
        reply = understood(passed_by(guard_for(route, body(route)), stream(route, text=pieces)))
        return reply.text.strip(), reply.calls, reply.error

    text = "".join(parts)
    whole = result([text])
    assert whole == (text.strip(), [], "") or whole[1] or whole[2]
    assert result(chopped(text, random.Random(seed))) == whole


@pytest.mark.parametrize("route", ROUTES)
def test_slow_work_comes_only_where_the_guard_has_warned_of_it(route, monkeypatch):
    warnings = []
    slow = []

    def watched(function):
        return lambda *given: slow.append(warnings[-1]) or function(*given)

    monkeypatch.setattr(calls, "read_lead_in", watched(lead_in.read_lead_in))
    monkeypatch.setattr(calls, "valid_arguments", watched(arguments.valid_arguments))
    guard = guard_for(route, body(route))
    for each in stream(route, text=list(f"I will write it now.\n{CALL}")):
        warnings.append(guard.may_block(each))
        guard.feed(each)
    assert (slow, any(warnings[:15])) == ([True, True], False)
