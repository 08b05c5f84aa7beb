import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from engine_runner.gateway.streams import EventStream


def named(kind, **fields):
    return f"event: {kind}\ndata: {json.dumps({'type': kind, **fields})}\n\n".encode()


def chunk(**delta):
    return f"data: {json.dumps({'choices': [{'delta': delta, 'finish_reason': None}]})}\n\n".encode()


LOOKALIKE = '\n\ndata: [DONE]\n\nevent: message_stop\n\n{"error": "response.completed"}'
STREAMS = [
    (
        b": keep-alive\n\n" + chunk(role="assistant", content=None),
        chunk(content=LOOKALIKE),
        b"data: [DONE]\n\n",
    ),
    (chunk(role="assistant", content=""), chunk(tool_calls=[{"index": 0}]), b"data:[DONE]\n\n"),
    (
        named("response.created", response={"error": None}) + named("response.in_progress"),
        named("response.output_text.delta", delta=LOOKALIKE),
        named("response.incomplete"),
    ),
    (
        named("message_start") + named("ping"),
        named("content_block_delta", text=LOOKALIKE),
        named("message_stop"),
    ),
    (
        named("response.output_item.added", item={"type": "message", "content": [], "role": "assistant"})
        + named("response.content_part.added", part={"type": "output_text", "text": ""}),
        named("response.output_item.added", item={"type": "function_call", "name": "read", "arguments": ""}),
        named("response.completed"),
    ),
    (
        named("content_block_start", content_block={"type": "thinking", "thinking": ""}),
        named("content_block_start", content_block={"type": "tool_use", "name": "read", "input": {}}),
        named("message_stop"),
    ),
]


@given(st.sampled_from(STREAMS), st.sampled_from([b"\n", b"\r\n"]), st.integers(1, 90))
def test_opening_output_and_end_are_told_apart_however_the_bytes_are_split(parts, line_end, size):
    stream = EventStream()
    for part, expected in zip(parts, [(False, False), (True, False), (True, True)], strict=True):
        sent = part.replace(b"\n", line_end)
        passed = b"".join(stream.feed(sent[at : at + size]) for at in range(0, len(sent), size))
        assert (passed, (stream.begun, stream.ended)) == (sent, expected)


@pytest.mark.parametrize(
    "event", [b'data: {"error":{"code":"x"}}\n\n', named("response.failed"), named("error", error={})]
)
def test_the_engines_own_error_ends_a_stream_and_is_no_output(event):
    stream = EventStream()
    assert stream.feed(event) == event
    assert (stream.begun, stream.finished, stream.ended) == (False, False, True)


def test_a_final_event_needs_no_empty_line_after_it():
    stream = EventStream()
    assert (stream.feed(b"data: [DONE]\n"), stream.finish(), stream.finished) == (
        b"",
        b"data: [DONE]\n",
        True,
    )
