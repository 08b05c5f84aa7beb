"""Spoiled replies through the real gateway, to the real clients."""

import json
import random

import anthropic
import openai
import pytest

from engine_runner.protocol.request import CHAT, MESSAGES, RESPONSES
from tests.agents.real_omp import Conversation
from tests.standin import install_standin
from tests.support.chats import ROUTES, Chat, rows_of
from tests.support.spoiled import KINDS, LOOPS, chopped, finished, markup, spoiled_turns
from tests.support.waiting import wait_until

WANTED = {"path": "a.txt", "content": "  3.10\n"}


@pytest.fixture
def standin(tmp_path):
    """A build that leaves markup in the text, where an August one would parse it."""
    return install_standin(tmp_path / "standin", family="classic")


def call_by_client(app, route, name, *, stream):
    options = {"api_key": app.client.token(), "max_retries": 0, "default_headers": {"User-Agent": "agent/1"}}
    url, chat = f"http://127.0.0.1:{app.port}", Chat(None, name, route, size=0)
    chat.limit = 4000
    body = chat.body()
    if route == MESSAGES:
        with anthropic.Anthropic(base_url=url, **options) as client:
            if not stream:
                return client.messages.create(**body).content[-1].input
            with client.messages.stream(**body) as events:
                return events.get_final_message().content[-1].input
    with openai.OpenAI(base_url=f"{url}/v1", **options) as client:
        api = client.responses if route == RESPONSES else client.chat.completions
        if stream:
            with api.stream(**body) as events:
                reply = events.get_final_response() if route == RESPONSES else events.get_final_completion()
        else:
            reply = api.create(**body)
    call = reply.output[-1] if route == RESPONSES else reply.choices[0].message.tool_calls[0].function
    return json.loads(call.arguments)


def test_the_real_clients_accept_each_repair(serving, standin):
    leak = chopped(f"Now.\n{markup(**WANTED)}", random.Random(1))
    script = {"leak": {"text": leak}, "thought": {"reasoning": leak}, "loop": {"loop": LOOPS["exact loop"]}}
    standin.configure(decode_tok_s=50_000, script={cue: [reply] * 6 for cue, reply in script.items()})
    for route in ROUTES:
        for stream in (True, False):
            assert call_by_client(serving, route, "leak", stream=stream) == WANTED, (route, stream)
    for route in ROUTES:
        with pytest.raises((openai.InternalServerError, anthropic.APIStatusError), match=r"503.*retry your"):
            call_by_client(serving, route, f"thought {route}", stream=False)
    for route in ROUTES:
        with pytest.raises((openai.APIError, anthropic.APIError, RuntimeError), match=r"circles|completed"):
            call_by_client(serving, route, f"loop {route}", stream=True)
    assert [(row.spoiled, row.repairs, row.error_code) for row in rows_of(serving, 12)] == [
        *[("tool_call_as_text", ("tool_call",), None)] * 6,
        *[("tool_call_as_text", ("ask_again",), "call_in_doubt")] * 3,
        *[("loop", ("end_loop",), "thinking_loop")] * 3,
    ]
    assert "insight.spoiled" in [notice.code for notice in serving.client.status().notices]


@pytest.mark.parametrize("stream", [True, False])
def test_what_cannot_be_repaired_is_marked(serving, standin, stream):
    long_thought = " ".join(f"w{n}" for n in range(99))
    standin.configure(
        decode_tok_s=20_000, script={"Hello": [{}, {"reasoning": long_thought}, {"text": "Fine."}] * 3}
    )
    with serving.http() as http:
        for route in ROUTES:
            for _ in range(3):
                body = Chat(http, "one", route).body() | {"stream": stream}
                http.post(route, json=body, headers={"User-Agent": "agent/1"})
    assert [row.spoiled for row in rows_of(serving, 9)] == ["empty", "output_limit", None] * 3


def test_a_second_try_is_not_cut_and_a_client_is_asked_to_try_again_only_a_few_times(serving, standin):
    thought = {"reasoning": markup("a", "b")}
    standin.configure(
        decode_tok_s=50_000, script={"Hello": [{"loop": LOOPS["exact loop"]}] * 2 + [thought] * 4}
    )
    with serving.http() as http:
        body = Chat(http, "one").body() | {"stream": True, "max_tokens": 4000}
        loops = ["circles" in http.post(CHAT, json=body).text for _ in range(2)]
        statuses = [http.post(CHAT, json=body | {"stream": False}).status_code for _ in range(4)]
    assert (loops, statuses) == ([True, False], [503, 503, 503, 400])


def test_garbage_on_three_turns_gets_one_cold_restart(serving, standin):
    standin.configure(script={"Hello": [{"reasoning": "!" * 40}] * 9})
    with serving.http() as http:
        chat = Chat(http, "one")
        for _ in range(3):
            chat.turn()
        wait_until(lambda: len(standin.launches()) == 2)
        for _ in range(4):
            chat.turn()
    assert (rows_of(serving, 7)[2].repairs, len(standin.launches())) == (("cold_restart",), 2)
    assert "garbage_restart" in [notice.code for notice in serving.client.status().notices]


@pytest.mark.everything
def test_oh_my_pi_finishes_each_kind_of_spoiled_turn(omp, serving, standin):
    serving.env.update(omp.env)
    turns = spoiled_turns(len(KINDS))
    standin.configure(decode_tok_s=20_000, script={cue: replies for cue, (*_, replies) in turns.items()})
    command = serving.command("omp", "run", "--", "--no-session", "--auto-approve", "--no-lsp")
    with Conversation(command, omp.project) as conversation:
        assert dict(zip(KINDS, finished(conversation, omp.project, turns), strict=True)) == dict.fromkeys(
            KINDS, True
        )
