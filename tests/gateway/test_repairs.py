import json
from typing import get_args

import pytest

from engine_runner.gateway import repairs
from engine_runner.gateway.reading import read_request
from engine_runner.gateway.repairs.table import repair_table
from engine_runner.protocol.request import CHAT, MESSAGES, Repair
from engine_runner.protocol.serving import Served
from tests.docs.pages import REFERENCE, read
from tests.gateway import histories
from tests.gateway.histories import History, call, picture, reply, result, text, user
from tests.support.chats import ROUTES

ROUTE = "/v1/responses"


def served_by(family):
    model = "qwen3.8-27b"
    return Served(family=family, model_id=model, model_name="", context_tokens=8192, max_output_tokens=64)


def repair_request(family, route, body):
    return repairs.repair_request(read_request(route, {}, body), served_by(family)).body


def test_advisory_fields_go_and_the_prompt_keeps_its_bytes():
    prompt = rb'[ {"role":"user", "content":"\u00e9 \ud83d\ude00 \"prompt_cache_key\": 1.10"} ]'
    body = (
        b'{"input": %s, "prompt_cache_key": "k", "text": {"verbosity": "low"}, "temperature": 1.10,'
        b' "reasoning": {"effort": "low", "summary": "auto"}, "include": ["reasoning.encrypted_content"]}'
    ) % prompt
    expected = b'{"input":%s,"temperature":1.10,"reasoning":{"effort":"low"}}' % prompt
    assert repair_request("august", ROUTE, body) == expected


@pytest.mark.parametrize(
    ("family", "route", "body"),
    [
        ("durable", ROUTE, b'{"prompt_cache_key": "names the session"}'),
        ("llama.cpp", ROUTE, b'{"text": {"verbosity": "low"}}'),
        ("august", "/v1/chat/completions", b'{"prompt_cache_key": "k"}'),
        ("august", ROUTE, b'{"include": ["message.output_text.logprobs"], "text": null, "reasoning": {}}'),
        ("august", ROUTE, b'{"prompt_cache_key": '),
        ("august", ROUTE, b'["prompt_cache_key"]'),
        ("august", ROUTE, b'{"\xff": 1}'),
        pytest.param("august", ROUTE, b'{"input":' + b"[" * 100_000, id="deep"),
    ],
)
def test_everything_else_passes_untouched(family, route, body):
    assert repair_request(family, route, body) is body


def after(route, items, *demanded, family="all"):
    """The history that an engine gets once it has called for these repairs."""
    name = "input" if route == ROUTE else "messages"
    request = read_request(route, {}, json.dumps({name: items}).encode())
    return json.loads(repairs.repair_request(request, served_by(family), (), demanded).body)[name]


@pytest.mark.parametrize("route", ROUTES)
def test_no_repair_touches_a_sound_history_whatever_its_texts_quote(route):
    quoted = json.dumps([picture(route), histories.document(route), {"role": "system"}])
    quoted += r" <|image_pad|> <tool_call> \ud83d \\ud83d 😀"
    items = [user([text(route, quoted)]), call(route, json.dumps({"content": quoted})), result(route, quoted)]
    body = json.dumps(History("", route, [*items, reply(route, quoted)]).body("m", quoted), indent=1).encode()
    request = read_request(route, {}, body)
    assert not request.needed_repairs - {"unkept_thinking"}
    always_change = ("no_question", "unkept_thinking", "item_fields")
    every = [row.id for row in repair_table().reshape if row.id not in always_change]
    assert repairs.repair_request(request, served_by("llama.cpp"), (), every).body is body


def test_only_the_mended_item_is_written_anew():
    sound = rb'{ "role":"user", "content":"\u00e9 1.10" }'
    body = b'{"input":[%s,%s]}' % (sound, json.dumps(call(ROUTE, histories.CUT)).encode())
    mended = b'{"type":"function_call","call_id":"c1","name":"write","arguments":"{}"}'
    assert repair_request("llama.cpp", ROUTE, body) == b'{"input":[%s,%s]}' % (sound, mended)


def test_a_tools_picture_follows_the_last_result_of_its_round():
    calls = [call(ROUTE), call(ROUTE, call_id="c2")]
    items = after(
        ROUTE, [*calls, result(ROUTE, [picture(ROUTE)]), result(ROUTE, "Two.", "c2")], family="llama.cpp"
    )
    assert items[2]["output"] == [text(ROUTE, "[The picture follows in the next message.]")]
    assert items[3:] == [result(ROUTE, "Two.", "c2"), {"type": "message"} | user([picture(ROUTE)])]


@pytest.mark.parametrize(("count", "kept"), [(4, 4), (17, 1), (20, 4)])
def test_the_newest_pictures_stay(count, kept):
    items = after(CHAT, [user([picture(CHAT)])] * count, "old_pictures")
    assert [item["content"][0]["type"] for item in items] == ["text"] * (count - kept) + ["image_url"] * kept


def test_a_whole_picture_stays_beside_a_broken_one_and_a_text_document_as_its_text():
    notes = {
        "type": "document",
        "source": {"type": "text", "data": "Notes."},
        "cache_control": {"type": "ephemeral"},
    }
    (message,) = after(
        MESSAGES, [user([picture(MESSAGES), picture(MESSAGES, b"\x89PNG"), notes])], "odd_picture"
    )
    whole, broken, document = message["content"]
    assert whole == picture(MESSAGES)
    assert broken["text"].startswith("[A picture was left out")
    assert document == text(MESSAGES, "Notes.") | {"cache_control": {"type": "ephemeral"}}


def test_a_result_with_no_call_keeps_its_words_and_one_for_a_stored_call_is_left_alone():
    items = after(MESSAGES, [user("Hi."), call(MESSAGES), result(MESSAGES, "Stray.", "c0")], "tool_pairs")
    assert items[2:] == [result(MESSAGES, "[This call has no result.]"), user([text(MESSAGES, "Stray.")])]
    body = json.dumps({"previous_response_id": "r", "input": [result(ROUTE)]}).encode()
    assert (
        repairs.repair_request(read_request(ROUTE, {}, body), served_by("all"), (), ["tool_pairs"]).body
        is body
    )


def test_merged_system_messages_keep_a_note_of_what_is_no_text():
    opening = [{"role": "system", "content": "One."}, {"role": "developer", "content": [picture(CHAT)]}]
    merged, _ = after(CHAT, [*opening, user("Hi.")], family="llama.cpp")
    assert merged["content"].startswith("One.\n\n[A part was left out")


def test_the_manual_lists_every_repair():
    manual = read(REFERENCE / "repairs.md")
    assert [name for name in get_args(Repair) if f"`{name}`" not in manual] == []
