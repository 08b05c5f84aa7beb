"""Requests through the gateway, as a client makes them."""

import json

import httpx

from engine_runner.protocol.errors import TrayError

CHAT = "/v1/chat/completions"


def question(app, prompt, **fields):
    return {
        "model": app.client.status().model_id,
        "messages": [{"role": "user", "content": prompt}],
        **fields,
    }


def ask(app, prompt="What is the capital of France?"):
    with app.http() as http:
        return http.post(CHAT, json=question(app, prompt, max_tokens=24))


def answer(app):
    reply = ask(app)
    assert reply.status_code == 200, reply.text
    return reply.json()["choices"][0]["message"]["content"]


def say(app, key, previous=None):
    """One turn of the conversation `key` on a durable build."""
    body = {"model": "q38-ninfer", "input": "Some words. " * 200, "prompt_cache_key": key}
    with app.http() as http:
        return http.post("/v1/responses", json=body | {"previous_response_id": previous}).json()


def cut_short(lines):
    """The error that ends a stream, which must not end as a whole one does."""
    seen = []
    try:
        seen.extend(lines)
    except httpx.RemoteProtocolError:
        return json.loads([line for line in seen if line.startswith("data: ")][-1][6:])["error"]
    raise AssertionError(f"the stream ended as if it were whole: {seen[-3:]}")


def failure(call, *arguments, **options):
    try:
        call(*arguments, **options)
    except TrayError as error:
        return error.problem
    raise AssertionError("it did not fail")
