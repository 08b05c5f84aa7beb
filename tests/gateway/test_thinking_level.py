"""The setting `thinking`: where it applies, and all that it must leave alone."""

import json

import pytest
from msgspec import structs

from engine_runner.gateway.reading import read_request
from engine_runner.gateway.repairs import repair_request
from engine_runner.protocol.lifecycle import ChangeSettings
from engine_runner.protocol.request import CHAT, MESSAGES, RESPONSES
from tests.gateway.histories import user
from tests.gateway.test_repairs import served_by
from tests.standin import install_standin
from tests.support.chats import ROUTES, Chat, rows_of

KWARGS = "chat_template_kwargs"


def sent(route, fields, level="medium", family="all", **served):
    """All that the engine gets beside the history."""
    name = "input" if route.startswith(RESPONSES) else "messages"
    body = json.dumps({name: [user("Hello.")], **fields}).encode() + b" \n"
    request = read_request(route, {}, body, generates=route in ROUTES, level=level)
    engine = structs.replace(served_by(family), **{"takes_level": True} | served)
    return {
        key: value for key, value in json.loads(repair_request(request, engine).body).items() if key != name
    }


@pytest.mark.parametrize(
    ("route", "fields", "level", "added"),
    [
        (CHAT, {}, "low", {"reasoning_effort": "low"}),
        (CHAT, {"reasoning_effort": None}, "off", {"reasoning_effort": "none"}),
        (CHAT, {"enable_thinking": True}, "medium", {"reasoning_effort": "medium"}),
        (RESPONSES, {"reasoning": None}, "xhigh", {"reasoning": {"effort": "xhigh"}}),
        (f"{RESPONSES}/input_tokens", {}, "off", {"reasoning": {"effort": "none"}}),
        (MESSAGES, {"thinking": {"type": "adaptive"}}, "low", {"output_config": {"effort": "low"}}),
        (MESSAGES, {}, "off", {"thinking": {"type": "disabled"}}),
    ],
)
def test_a_request_that_names_no_level_gets_the_setting(route, fields, level, added):
    assert sent(route, fields, level) == fields | added


@pytest.mark.parametrize(
    ("route", "fields", "circumstances"),
    [
        (CHAT, {"reasoning_effort": "xhigh"}, {}),
        (CHAT, {KWARGS: {"reasoning_effort": "low"}}, {"family": "llama.cpp"}),
        (CHAT, {"enable_thinking": False}, {}),
        (CHAT, {KWARGS: {"enable_thinking": False}}, {}),
        (CHAT, {"enable_thinking": True}, {"level": "off"}),
        (CHAT, {"tool_choice": "required"}, {}),
        (CHAT, {"response_format": {"type": "json_object"}}, {}),
        (CHAT, {}, {"level": None}),
        (CHAT, {}, {"takes_level": False}),
        (CHAT, {}, {"model_id": "qwen3.6-27b", "family": "august"}),
        (RESPONSES, {"reasoning": {"effort": "none"}}, {}),
        (MESSAGES, {"thinking": {"type": "disabled"}}, {}),
        (MESSAGES, {"output_config": {"effort": "low"}}, {"level": "off"}),
    ],
)
def test_it_gives_way(route, fields, circumstances):
    assert sent(route, fields, **circumstances) == fields


@pytest.mark.parametrize(
    ("route", "fields", "told"),
    [
        (
            CHAT,
            {KWARGS: {"preserve_thinking": True}},
            {"preserve_thinking": True, "reasoning_effort": "medium"},
        ),
        (CHAT, {"reasoning_effort": "high"}, {"reasoning_effort": "xhigh"}),
        (RESPONSES, {"reasoning": {"effort": "low"}}, {"reasoning_effort": "low"}),
        (MESSAGES, {"thinking": {"type": "disabled"}}, {"enable_thinking": False}),
    ],
)
def test_llama_cpp_gets_any_level_where_its_template_reads_it(route, fields, told):
    assert sent(route, fields, family="llama.cpp") == fields | {KWARGS: told}


class ChatWithoutLevel(Chat):
    def body(self):
        named = ("reasoning_effort", "reasoning", "output_config")
        return {name: value for name, value in super().body().items() if name not in named}


def test_it_reaches_the_engine_keeps_conversations_warm_and_yields_to_a_profile(app, tmp_path):
    engine = install_standin(tmp_path, "all", decode_tok_s=5000)
    app.configure(engine.executable, engine.model, "agent-dflash2", keep_warm=False)
    app.client.start()
    with app.http() as http:
        for route in ROUTES:
            chat = ChatWithoutLevel(http, route, route)
            chat.turn()
            chat.turn()
            assert '"medium"' in json.dumps(engine.requests(route)[-1]["body"])
        app.client.call(ChangeSettings({"thinking": "low"}))
        chat.turn()
        rows = rows_of(app, 7)
        assert {row.repairs for row in rows} == {("thinking_level",)}
        assert [row.cached_tokens > 2000 for row in rows] == [False, True] * 3 + [False]
        assert rows[-1].cold_cause == "effort_changed"

        app.cli("profiles", "copy", "agent-dflash2", "mine", "default-reasoning-effort=xhigh")
        app.configure(engine.executable, engine.model, "mine")
        app.cli("restart")
        chat.turn()
    assert "reasoning" not in engine.requests(RESPONSES)[-1]["body"]
