"""Requests in other agents' shapes, and from browsers and containers."""

import json

import httpx
import pytest

from engine_runner.client.transport import read_contact
from engine_runner.gateway.repairs import flat_name
from engine_runner.protocol.lifecycle import ChangeSettings
from engine_runner.protocol.request import CHAT, RESPONSES
from tests.support.chats import tools_for
from tests.support.turns import failure, question

ASKED = [{"role": "developer", "content": "Be brief."}, {"role": "user", "content": "Say pong"}]
NAMESPACE = {"type": "namespace", "name": "mcp__files", "tools": tools_for(RESPONSES)}
RESULT = {"role": "tool", "tool_call_id": "c", "content": [{"type": "text", "text": "ZEBRA"}]}
SHAPES = {
    "parallel_tool_calls_not_supported": (
        RESPONSES,
        {"input": ASKED, "tools": [], "parallel_tool_calls": False},
    ),
    "structured_outputs_not_supported": (
        RESPONSES,
        {"input": ASKED, "text": {"format": {"type": "json_schema"}}},
    ),
    "tool_type_not_supported": (RESPONSES, {"input": ASKED, "tools": [NAMESPACE]}),
    "reasoning_effort_not_supported": (RESPONSES, {"input": ASKED, "reasoning": {"effort": "high"}}),
    None: (CHAT, {"messages": [*ASKED, RESULT]}),
}


def test_what_the_august_engine_refuses_is_adapted_to_the_same_bytes_each_time(serving, standin):
    def send(route, body):
        return http.post(route, json=body | {"model": "qwen3.8-27b"}, headers={"User-Agent": "codex_exec/1"})

    with serving.http() as http:
        for shape in SHAPES.values():
            assert [send(*shape).status_code for _ in range(2)] == [200, 200]
            first, second = (json.dumps(request["body"]) for request in standin.requests(shape[0])[-2:])
            assert first == second
        off = ["parallel_tool_calls", "title_format", "namespace_tools", "effort", "no_effort", "tool_text"]
        serving.client.call(ChangeSettings({"repairs_off": off}))
        assert [send(*shape).json()["error"]["code"] for shape in SHAPES.values()] == list(SHAPES)


@pytest.mark.parametrize(("stream", "space"), [(True, "mcp__files"), (False, "mcp__" + "long" * 20)])
def test_a_call_of_a_flattened_tool_gets_its_namespace_back(serving, standin, stream, space):
    standin.configure(script={"pong": [{"call": [flat := flat_name(space, "write"), {"path": "a"}]}]})
    body = {"model": "qwen3.8-27b", "input": ASKED, "tools": [NAMESPACE | {"name": space}], "stream": stream}
    with serving.http() as http:
        text = http.post(RESPONSES, json=body).text
        call = (json.loads(text.rpartition("data: ")[2])["response"] if stream else json.loads(text))[
            "output"
        ][-1]
        assert (call["namespace"], call["name"]) == (space, "write")
        parts = [{"type": "input_text", "text": "done"}]
        result = {"type": "function_call_output", "call_id": call["call_id"], "output": parts}
        assert http.post(RESPONSES, json=body | {"input": [*ASKED, call, result]}).status_code == 200
    assert standin.requests(RESPONSES)[-1]["body"]["input"][2]["name"] == flat


def test_only_listed_pages_and_hosts_get_in_and_only_with_the_token(serving):
    page, container = {"Origin": "http://localhost:3000"}, {"Host": "host.docker.internal:18080"}
    assert "allow_from" in failure(serving.client.call, ChangeSettings({"allow_from": ["*"]})).title
    with serving.http() as http:
        body = question(serving, "Say pong", stream=True)
        assert [http.post(CHAT, json=body, headers=each).status_code for each in (page, container)] == [
            403,
            403,
        ]
        serving.cli("config", "set", "allow_from", "http://localhost:3000, host.docker.internal")
        for reply in (http.options(CHAT, headers=page), http.post(CHAT, json=body, headers=page)):
            assert (reply.is_success, reply.headers["Access-Control-Allow-Origin"]) == (True, page["Origin"])
        assert http.post(CHAT, json=body, headers=container).status_code == 200
        assert http.post(CHAT, json=body, headers=page | {"Authorization": ""}).status_code == 401
        assert http.post(CHAT, json=body, headers={"Origin": "http://localhost:3001"}).status_code == 403
    contact = read_contact(serving.paths)
    for each in (page, container):
        headers = each | {"Authorization": f"Bearer {contact.secret}"}
        url = f"http://127.0.0.1:{contact.port}/operations/status"
        assert httpx.post(url, headers=headers, trust_env=False).status_code == 403
