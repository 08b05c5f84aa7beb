"""Requests and replies of the three APIs, laid out for reading."""

import json

import pytest

from engine_runner.formats.transcript import readable_reply, readable_request

ARGUMENTS = '{"path": "a"}'
REPLY = f"── Thinking ──\nHm.\n\n── Answer ──\nOne two\n\n── Tool call: read ──\n{ARGUMENTS}"
CHAT_CALL = {"function": {"name": "read", "arguments": ARGUMENTS}}
CHAT_MESSAGE = {
    "role": "assistant",
    "reasoning_content": "Hm.",
    "content": "One two",
    "tool_calls": [CHAT_CALL],
}
BLOCKS = [
    {"type": "thinking", "thinking": "Hm."},
    {"type": "text", "text": "One two"},
    {"type": "tool_use", "name": "read", "input": {"path": "a"}},
]
ITEMS = [
    {"type": "reasoning", "content": [{"type": "reasoning_text", "text": "Hm."}]},
    {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "One two"}]},
    {"type": "function_call", "name": "read", "arguments": ARGUMENTS},
]
CHAT_DELTAS = [
    {"role": "assistant", "reasoning_content": "Hm."},
    {"content": "One"},
    {"content": " two"},
    {"tool_calls": [{"function": {"name": "read", "arguments": ARGUMENTS[:4]}}]},
    {"tool_calls": [{"function": {"arguments": ARGUMENTS[4:]}}]},
]
MESSAGES_EVENTS = [
    {"type": "content_block_delta", "delta": {"thinking": "Hm."}},
    {"type": "content_block_delta", "delta": {"text": "One two"}},
    {"type": "content_block_start", "content_block": {"type": "tool_use", "name": "read", "input": {}}},
    {"type": "content_block_delta", "delta": {"partial_json": ARGUMENTS}},
]
RESPONSES_EVENTS = [
    {"type": "response.reasoning_text.delta", "delta": "Hm."},
    {"type": "response.output_text.delta", "delta": "One two"},
    {"type": "response.output_item.added", "item": ITEMS[2] | {"arguments": ""}},
    {"type": "response.function_call_arguments.delta", "delta": ARGUMENTS},
    {"type": "response.completed", "response": {"output": ITEMS}},
]


def stream(events):
    return "".join(f"data: {json.dumps(event)}\n\n" for event in events) + "data: [DONE]\n\n"


@pytest.mark.parametrize(
    "body",
    [
        json.dumps({"choices": [{"message": CHAT_MESSAGE}]}),
        json.dumps({"role": "assistant", "content": BLOCKS}),
        json.dumps({"output": ITEMS}),
        stream({"choices": [{"delta": delta}]} for delta in CHAT_DELTAS),
        stream(MESSAGES_EVENTS),
        stream(RESPONSES_EVENTS),
    ],
    ids=range(6),
)
def test_a_reply_reads_the_same_in_every_shape(body):
    assert readable_reply(body.encode()) == REPLY


@pytest.mark.parametrize(
    "request_",
    [
        {
            "messages": [
                {"role": "system", "content": "Rules"},
                CHAT_MESSAGE,
                {"role": "tool", "content": "A"},
            ]
        },
        {
            "system": [{"type": "text", "text": "Rules"}],
            "messages": [
                {"role": "assistant", "content": BLOCKS},
                {"role": "user", "content": [{"type": "tool_result", "content": "A"}]},
            ],
        },
        {"instructions": "Rules", "input": [*ITEMS, {"type": "function_call_output", "output": "A"}]},
    ],
)
def test_so_does_a_request(request_):
    expected = f"── System ──\nRules\n\n{REPLY}\n\n── Tool result ──\nA"
    assert readable_request(json.dumps(request_).encode()) == expected


@pytest.mark.parametrize("body", ['{"error": {"message": "No."}}', '{"messages": [{"role": 1', "[1]", ""])
def test_what_has_no_known_part_is_shown_as_it_came(body):
    assert readable_request(body.encode()) == readable_reply(body.encode()) == body
