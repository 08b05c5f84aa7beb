import json
from pathlib import Path
from typing import get_args

import pytest

from engine_runner.gateway import repairs
from engine_runner.gateway.reading import read_request
from engine_runner.protocol.request import Repair

ROUTE = "/v1/responses"
LOST = b'{"error":{"code":"response_not_found","param":"response_id","message":"response \'r\' not found"}}'


def repair_request(family, route, body):
    return repairs.repair_request(read_request(route, {}, body), family).body


def repair_error(family, route, status, body):
    return repairs.repair_error(read_request(route, {}, b""), family, status, body).body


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


def test_a_lost_response_gets_the_code_that_clients_recover_from():
    assert json.loads(repair_error("august", ROUTE, 404, LOST))["error"] == {
        "code": "previous_response_not_found",
        "param": "previous_response_id",
        "message": "response 'r' not found",
    }


@pytest.mark.parametrize(
    ("route", "status", "body"),
    [
        (f"{ROUTE}/resp_1", 404, LOST),
        (ROUTE, 400, LOST),
        (ROUTE, 404, b'{"error":{"code":"model_not_found"}}'),
        (ROUTE, 404, b'{"error":"text"}'),
        (ROUTE, 404, b""),
    ],
)
def test_other_errors_pass_untouched(route, status, body):
    assert repair_error("august", route, status, body) is body


def test_the_manual_lists_every_repair():
    manual = (Path(__file__).parents[2] / "docs" / "repairs.md").read_text("utf-8")
    assert [name for name in get_args(Repair) if f"`{name}`" not in manual] == []
