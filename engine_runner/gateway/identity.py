"""Reads a request's conversation, kind and folder from the agent's own ids and words.

resources/identities.yaml says where each agent puts them. The prompt is searched as the JSON text in which
it came, so that a long one is not decoded for the sake of one line.
"""

import re
from collections.abc import Mapping, Sequence
from functools import cache, lru_cache
from typing import get_args
from urllib.parse import unquote

import msgspec
from msgspec import Struct

from engine_runner.catalogue.resource import load_resource
from engine_runner.formats.json_values import UNREADABLE, decoded, field_at
from engine_runner.protocol.identity import Identity, StatedKind

_OWN_HEADERS = {name: f"x-ninfer-tray-{name}" for name in ("session", "kind", "project")}
_UNFILLED_SESSION = "${session_id}"
"""Qwen Code 0.15 sends the placeholder in our header as it is, for every conversation."""
_LONGEST_SESSION = 256
_LONGEST_FOLDER = 1024
_JSON_TEXT = re.compile(rb'(?:[^"\\]|\\.)*', re.DOTALL)


class Evidence(Struct, frozen=True):
    """The parts of a request that can tell who sent it. The bytes are JSON, as they came."""

    client: str
    headers: Mapping[str, str]
    own_field: bytes
    tools: bytes
    """Empty if it declares none."""
    instructions: Sequence[bytes]
    """The system prompt's parts."""
    first_messages: Sequence[bytes]
    """The first few messages that are no replies."""


class _KindRule(Struct, frozen=True, forbid_unknown_fields=True):
    kind: StatedKind
    header: str | None = None
    holds: str = ""
    says: str | None = None
    tool: str | None = None
    without_tools: bool = False
    session: str | None = None
    is_title: bool = False


class _Agent(Struct, frozen=True, forbid_unknown_fields=True):
    client: str
    kinds: tuple[_KindRule, ...]
    project: tuple[tuple[str, str], ...]
    session: str | None = None
    otherwise: StatedKind | None = None


@cache
def _agents() -> dict[str, _Agent]:
    return load_resource("identities.yaml", dict[str, _Agent])


def identify(evidence: Evidence) -> Identity:
    """What our own extension says of the request, and for the rest what the agent itself says."""
    headers = {name.lower(): value for name, value in evidence.headers.items()}
    theirs = _in_the_agents_words(evidence, headers)
    if not evidence.own_field and headers.keys().isdisjoint(_OWN_HEADERS.values()):
        return theirs
    own = decoded(evidence.own_field)

    def stated(name: str) -> object:
        return field_at(own, name) or unquote(headers.get(_OWN_HEADERS[name], ""))

    kind = stated("kind")
    return Identity(
        agent=theirs.agent,
        session=_one_line(stated("session"), _LONGEST_SESSION) or theirs.session,
        kind=next((each for each in get_args(StatedKind) if each == kind), theirs.kind),
        project=_one_line(stated("project"), _LONGEST_FOLDER) or theirs.project,
        opening=field_at(own, "opening") is True,
    )


@lru_cache(maxsize=32)
def _agent_named_by(client: str) -> str | None:
    product = re.split(r"[_ /]", client.lower())[0]
    for name, agent in _agents().items():
        if product == agent.client or product.startswith(f"{agent.client}-"):
            return name
    return None


def _in_the_agents_words(evidence: Evidence, headers: Mapping[str, str]) -> Identity:
    name = _agent_named_by(evidence.client)
    if name is None:
        return Identity()
    agent = _agents()[name]
    rule = next((rule for rule in agent.kinds if _fits(rule, evidence, headers)), None)
    # Some agents send the parent's id with a sub-agent's requests.
    session_header = rule.session if rule and rule.kind == "sub_agent" else agent.session
    session = _one_line(headers.get(session_header or ""), _LONGEST_SESSION)
    return Identity(
        agent=name,
        session=None if session == _UNFILLED_SESSION else session,
        kind=rule.kind if rule else agent.otherwise,
        project=_project(agent, evidence),
        is_title=rule is not None and rule.is_title,
    )


def _fits(rule: _KindRule, evidence: Evidence, headers: Mapping[str, str]) -> bool:
    if rule.header:
        return rule.header in headers and rule.holds in headers[rule.header]
    if rule.says:
        phrase = _as_json(rule.says)
        return any(phrase in part for part in evidence.instructions)
    if rule.tool:
        return msgspec.json.encode(rule.tool) in evidence.tools
    return rule.without_tools and not evidence.tools


def _project(agent: _Agent, evidence: Evidence) -> str | None:
    for before, after in agent.project:
        for part in (*evidence.instructions, *evidence.first_messages):
            if folder := _text_between(part, before, after):
                return folder
    return None


def _text_between(json_text: bytes, before: str, after: str) -> str | None:
    """The text from `before` up to `after`, or up to the end of the JSON string that it stands in."""
    marker = _as_json(before)
    start = json_text.find(marker)
    if start < 0:
        return None
    start += len(marker)
    rest = _JSON_TEXT.match(json_text, start, start + 8 * _LONGEST_FOLDER)
    escaped = rest[0] if rest else b""
    # The search window may end inside a character or an escape, so it is cut back to the last whole line.
    for candidate in (escaped, escaped.rpartition(rb"\n")[0]):
        try:
            text = msgspec.json.decode(b'"%b"' % candidate, type=str)
        except UNREADABLE:
            continue
        return _one_line(text.partition(after)[0], _LONGEST_FOLDER)
    return None


def _as_json(text: str) -> bytes:
    return msgspec.json.encode(text)[1:-1]


def _one_line(value: object, longest: int) -> str | None:
    """The value if it is a short text with no control character, and so can be shown and stored."""
    if not isinstance(value, str):
        return None
    text = value.strip()
    is_plain = not re.search(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]", text)
    return text if text and is_plain and len(text) <= longest else None
