"""Nothing in a history ends a session: each odd one goes through the gateway to a strict engine."""

import json

import pytest

from engine_runner.protocol.codes import Code
from engine_runner.protocol.lifecycle import ChangeSettings, DismissNotice
from engine_runner.protocol.request import CHAT, RESPONSES
from tests.agents.sessions import LlamaEngine, StandinEngine
from tests.beds.puppet import ANSWER
from tests.gateway.histories import WITH_PICTURES, WITHOUT_PICTURES, History, picture, reply, user
from tests.support.chats import ROUTES, rows_of

REPLY_OPENING_TOKENS = 8
ORDINARY = {"thinking_level", "unkept_thinking", "whole_values"}
EVERYWHERE = {"document", "half_character", "cut_call", "unknown_part", "odd_picture", "stray_picture"}
ON_NINFER = EVERYWHERE | {"old_pictures", "call_name", "empty_message", "reply_order"}
ON_RESPONSES = {"foreign_thinking", "unknown_item", "item_fields"}
NEEDED = {
    "all": ON_NINFER | ON_RESPONSES | {"tool_pairs"},
    "august": ON_NINFER
    | ON_RESPONSES
    | {"tool_picture", "tool_text", "picture_detail", "every_picture", "misplaced_system"},
    "llama.cpp": EVERYWHERE | ON_RESPONSES | {"tool_picture", "late_system"},
}


def send(http, route, body):
    headers = {"User-Agent": "agent/1", "Content-Type": "application/json"}
    answer = http.post(route, content=json.dumps(body), headers=headers)
    assert answer.status_code == 200, (answer.text, route, str(body)[2000:])


def go_through(app, histories, standin=None):
    """Three requests for each: the history, the same again, and its next turn. Gives the repairs made."""
    app.client.call(ChangeSettings({"thinking": "off", "keep_warm": False}))
    if standin:
        standin.configure(reply=ANSWER)
    model = app.client.start().model_id
    with app.http() as http:
        for number, history in enumerate(histories):
            for later in ([], [], next_turn(history)):
                send(http, history.route, history.body(model, f"You are number {number}.", later))
    rows = rows_of(app, 3 * len(histories))
    for history, (first, again, following) in zip(histories, in_threes(rows), strict=True):
        assert first.repairs == again.repairs == following.repairs, history
        assert first.prompt_tokens == again.prompt_tokens, history
        assert following.cached_tokens >= first.prompt_tokens - REPLY_OPENING_TOKENS, history
    if standin:
        taken = [
            each["body"] for each in standin.requests() if each["path"] in ROUTES and each["status"] == 200
        ]
        for history, (first, again, following) in zip(histories, in_threes(taken), strict=True):
            name = "input" if history.route == RESPONSES else "messages"
            assert first == again
            assert following | {name: following[name][:-2]} == first
    return {name for row in rows for name in row.repairs or ()} - ORDINARY


def next_turn(history):
    return [reply(history.route, ANSWER), user("And now?")]


def in_threes(values):
    return [values[at : at + 3] for at in range(0, len(values), 3)]


@pytest.mark.parametrize("family", ["all", "august"])
def test_each_is_answered_with_the_same_bytes_at_every_turn_and_stays_warm(app, tmp_path, family):
    engine = StandinEngine(app, tmp_path, family, "agent-dflash2" if family == "all" else "wsl-4090")
    engine.prepare(vision=True)
    made = go_through(app, WITH_PICTURES + WITHOUT_PICTURES, engine.standin)
    assert made == NEEDED[family]
    assert Code.PICTURE_LEFT_OUT not in [notice.code for notice in app.client.status().notices]


@pytest.mark.everything
@pytest.mark.parametrize("vision", [True, False])
def test_real_llama_server_answers_each_and_stays_warm(app, tmp_path, llama_server, starter_model, vision):
    LlamaEngine(app, tmp_path).prepare(vision=vision)
    made = go_through(app, WITH_PICTURES + (WITHOUT_PICTURES if vision else []))
    assert made == (NEEDED["llama.cpp"] if vision else {"picture"})


def test_without_vision_a_note_takes_the_place_and_the_user_is_told_once(serving, standin):
    def told():
        return [each for each in serving.client.status().notices if each.code == Code.PICTURE_LEFT_OUT]

    in_a_message_or_result = [each for each in WITH_PICTURES if each.repair in ("picture", "tool_picture")]
    assert go_through(serving, in_a_message_or_result, standin) == {"picture", "tool_text"}
    sent = [each for each in standin.requests() if each["path"] in ROUTES]
    assert {each["status"] for each in sent} == {200}
    assert "A picture was left out here" in json.dumps(sent[-1]["body"])
    (notice,) = told()
    assert "profiles copy wsl-4090 seeing vision=on" in notice.hint
    serving.client.call(DismissNotice(notice.code))
    with serving.http() as http:
        send(http, CHAT, History("picture", CHAT, [user([picture(CHAT)])]).body("qwen3.8-27b", "Again."))
    rows_of(serving, 19)
    assert told() == []
