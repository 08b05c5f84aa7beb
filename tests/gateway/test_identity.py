"""Who sent a request, read from each agent's own ids and words."""

import json

import pytest

from engine_runner.gateway.reading import read_request
from engine_runner.gateway.repairs import repair_request
from engine_runner.protocol.identity import Identity
from engine_runner.protocol.request import CHAT, MESSAGES, RESPONSES
from tests.gateway.test_repairs import served_by
from tests.support.chats import tools_for

FOLDER = "C:\\Users\\Zoë O'Neil\\my app"


def body_of(system="Be brief.", user="Hello.", tools=("read",), **fields):
    messages = [{"role": "system", "content": system}, {"role": "user", "content": user}]
    return {"messages": messages, "tools": tools_for(CHAT, tools), **fields}


def identity_of(agent, headers=None, route=CHAT, **parts):
    body = json.dumps(body_of(**parts)).encode()
    return read_request(route, {"User-Agent": agent, **(headers or {})}, body).prompt.identity


CLAUDE = {"X-Claude-Code-Session-Id": "s"}
CODEX_TITLE = {"thread-id": "t", "x-codex-turn-metadata": '{"thread_source":"thread_title"}'}
QWEN_HELPER = " - You operate in non-interactive mode: do not ask the user questions; proceed"


@pytest.mark.parametrize(
    ("agent", "headers", "parts", "session", "kind"),
    [
        ("claude-cli/2.1", CLAUDE, {}, "s", "main"),
        ("claude-cli/2.1", CLAUDE | {"x-claude-code-request-class": "main"}, {"tools": ()}, "s", "main"),
        ("claude-cli/2.1", CLAUDE | {"x-claude-code-agent-id": "a"}, {}, "a", "sub_agent"),
        ("claude-cli/2.1", CLAUDE, {"tools": ()}, "s", "side"),
        ("codex_exec/0.1", {"session-id": "s", "thread-id": "s"}, {}, "s", "main"),
        ("codex-tui/0.1", {"thread-id": "a", "x-codex-parent-thread-id": "s"}, {}, "a", "sub_agent"),
        ("codex-tui/0.1", CODEX_TITLE, {}, "t", "side"),
        ("opencode/1.19", {"x-session-id": "s"}, {}, "s", "main"),
        ("opencode/1.19", {"x-session-id": "a", "x-parent-session-id": "s"}, {}, "a", "sub_agent"),
        ("opencode/1.19", {"x-session-id": "s"}, {"tools": ()}, "s", "side"),
        ("QwenCode/0.24", {"x-session-id": "s"}, {}, "s", "main"),
        ("QwenCode/0.24", {"x-session-id": "s"}, {"system": QWEN_HELPER}, None, "sub_agent"),
        ("QwenCode/0.24", {"x-session-id": "s"}, {"user": QWEN_HELPER}, "s", "main"),
        ("QwenCode/0.24", {"x-session-id": "s"}, {"tools": ("respond_in_schema",)}, "s", "side"),
        ("QwenCode/0.15", {"x-session-id": "${session_id}"}, {}, None, "main"),
        ("pi", {"x-session-affinity": "s"}, {"tools": ()}, "s", "main"),
        ("omp/18", {}, {"system": "Write a ~5 word title using only the task"}, None, "side"),
        ("omp/18", {}, {}, None, None),
        ("pipeline/1", {"x-session-affinity": "s"}, {}, None, None),
    ],
)
def test_each_agents_session_and_kind(agent, headers, parts, session, kind):
    identity = identity_of(agent, headers, **parts)
    assert (identity.session, identity.kind) == (session, kind)


@pytest.mark.parametrize(
    ("agent", "part", "words"),
    [
        (
            "claude-cli/2.1",
            "system",
            "# Environment\n - Primary working directory: {}\n - Is a git repository",
        ),
        ("codex_exec/0.1", "user", "<environment_context>\n  <cwd>{}</cwd>\n  <shell>"),
        ("opencode/1.19", "system", "<env>\n  Working directory: {}\n" + "é\\" * 9001),
        ("QwenCode/0.24", "user", "I'm currently working in the directory: {}\nHere is"),
        ("pi", "system", "Tools.\nCurrent working directory: {}"),
        ("pi", "system", "<cwd>\n{}\n</cwd>"),
        ("omp/18", "user", "Today: 2026-12-25; current working directory: '{}'. Do not repeat"),
    ],
    ids=lambda value: value[:12],
)
def test_the_folder_is_as_the_agent_spells_it(agent, part, words):
    assert identity_of(agent, **{part: words.format(FOLDER)}).project == FOLDER
    assert identity_of("curl/8", **{part: words.format(FOLDER)}).project is None


def test_our_own_field_and_headers_come_first():
    own = {"session": "s", "kind": "sub_agent", "project": FOLDER, "opening": True}
    assert identity_of("omp/18", ninfer_tray=own) == Identity("omp", "s", "sub_agent", FOLDER, opening=True)
    headers = {"x-session-id": "s", "X-Ninfer-Tray-Kind": "side", "x-ninfer-tray-project": "/home/zo%C3%AB"}
    assert identity_of("opencode/1", headers) == Identity("opencode", "s", "side", "/home/zoë")


@pytest.mark.parametrize(
    "own",
    [None, 7, "text", [], {"session": 5, "kind": "warm_up", "project": "a\x1b[2Jb"}, {"session": "s" * 300}],
)
@pytest.mark.parametrize("route", [CHAT, MESSAGES, RESPONSES])
def test_a_strange_field_says_nothing_and_reaches_no_engine(route, own):
    request = read_request(route, {}, json.dumps(body_of(ninfer_tray=own)).encode())
    assert request.prompt.identity == Identity()
    passed_on = repair_request(request, served_by("all"))
    assert (json.loads(passed_on.body), passed_on.repairs) == (body_of(), ())


LONG = "Be brief. " * 500
THOUGHT = {"role": "assistant", "content": "Yes.", "reasoning_content": "Hm."}
THOUGHT_BLOCK = {"role": "assistant", "content": [{"thinking": "Hm.", "type": "thinking"}]}
PLAIN = {"role": "assistant", "content": "Yes.", "reasoning_content": ""}


@pytest.mark.parametrize(
    ("agent", "route", "replies", "fields", "is_left_out"),
    [
        ("sdk", CHAT, [], {}, True),
        ("sdk", MESSAGES, [PLAIN], {}, True),
        ("sdk", RESPONSES, [], {"store": False}, True),
        ("sdk", RESPONSES, [], {}, False),
        ("sdk", RESPONSES, [PLAIN], {"previous_response_id": "r"}, False),
        ("sdk", CHAT, [PLAIN, THOUGHT], {}, False),
        ("sdk", MESSAGES, [THOUGHT_BLOCK], {}, False),
        ("sdk", CHAT, [PLAIN], {"preserve_thinking": True}, False),
        ("sdk", CHAT, [PLAIN], {"chat_template_kwargs": {"preserve_thinking": True}}, False),
        ("sdk", CHAT, [PLAIN], {"reasoning_effort": "none"}, False),
        ("QwenCode/0.24", CHAT, [PLAIN], {}, False),
    ],
)
def test_thinking_stays_in_the_prompt_only_for_who_sends_it_back(agent, route, replies, fields, is_left_out):
    body = body_of(LONG, **fields)
    body["messages"] += replies
    request = read_request(route, {"User-Agent": agent}, json.dumps(body).encode())
    passed_on = json.loads(repair_request(request, served_by("august")).body)
    assert (passed_on.get("preserve_thinking") is False) == is_left_out
    assert "unkept_thinking" not in repair_request(request, served_by("all")).repairs
