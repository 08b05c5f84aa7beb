"""A request that crashes the engine again and again: its client is told why, and not to repeat it."""

from tests.families.failure_lines import COOPERATIVE_LAUNCH
from tests.families.test_failing_launches import ABORT
from tests.support.turns import cut_short

MESSAGES = [{"role": "user", "content": "Write 40 tokens"}]
APIS = {
    "/v1/chat/completions": {"messages": MESSAGES},
    "/v1/responses": {"input": "Write 40 tokens"},
    "/v1/messages": {"messages": MESSAGES, "max_tokens": 64},
}


def assert_blames_the_request(message):
    assert "crashed the engine" in message
    assert "prefill chunk is too large" in message
    assert "Halve `prefill-chunk`" in message
    assert "send it again" not in message.lower()


def last_words(http, path, request):
    with http.stream("POST", path, json=request) as reply:
        return cut_short(reply.iter_lines())["message"]


def test_two_crashes_before_any_output_name_the_cause_and_a_third_ends_the_retries(serving, standin):
    standin.configure(crash="before_output", last_words=COOPERATIVE_LAUNCH, exit_code=ABORT)
    model = serving.client.status().model_id
    cases = [("/v1/chat/completions", False), ("/v1/responses", True), ("/v1/messages", True)]
    with serving.http() as http:
        for path, stream in cases:
            serving.client.restart()
            request = {"model": model, "stream": stream, **APIS[path]}
            reply = http.post(path, json=request)
            assert (reply.status_code, reply.headers["x-should-retry"]) == (502, "false")
            assert reply.json()["error"]["code"] == "engine_lost"
            assert_blames_the_request(reply.json()["error"]["message"])
        reply = http.post(path, json=request)
    assert (reply.status_code, len(standin.requests(path))) == (409, 3)
    assert_blames_the_request(reply.json()["error"]["message"])


def test_a_client_that_sends_a_broken_stream_again_is_not_told_so_twice(serving, standin):
    standin.configure(crash="mid_stream", last_words=COOPERATIVE_LAUNCH, exit_code=ABORT)
    model = serving.client.status().model_id
    with serving.http() as http:
        for path, fields in APIS.items():
            serving.client.restart()
            request = {"model": model, "stream": True, **fields}
            first, second = (last_words(http, path, request) for _ in range(2))
            assert first.endswith("too large for this card. Please retry your request.")
            assert_blames_the_request(second)
