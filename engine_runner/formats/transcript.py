"""Lays a request or a reply out for a person to read, in any of the three APIs.

The three nest the same few kinds of part under other names, so one walk serves them all. What has no part
that is known here is shown as it came.
"""

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

from engine_runner.formats.json_values import decoded, field_at

_Piece = tuple[str | None, str]
"""A heading, or None to go on under the last one, and text."""
_DATA = re.compile(rb"^data: ?(.*?)\r?$", re.MULTILINE)
_ROLES = {"assistant": "Answer", "tool": "Tool result", "developer": "System"}
_PICTURES = ("image", "image_url", "input_image")
_RESULTS = ("tool_result", "function_call_output")
_CALL = "Tool call: "
_DEEPEST = 8


def readable_request(body: bytes) -> str:
    request = decoded(body)
    if not isinstance(request, dict):
        return body.decode(errors="replace")
    tools = [field_at(tool, "function", "name") or field_at(tool, "name") for tool in _list(request, "tools")]
    pieces: list[_Piece] = [("Tools", ", ".join(map(str, filter(None, tools))))]
    pieces += _pieces(request.get("system") or request.get("instructions"), "System")
    pieces += _pieces(request.get("messages") or request.get("input"), "User")
    return _joined(pieces, "\n\n") or body.decode(errors="replace")


def readable_reply(body: bytes) -> str:
    if (reply := decoded(body)) is not None:
        parts = field_at(reply, "choices", 0, "message") or field_at(reply, "output") or reply
        text = _joined(_pieces(parts, "Answer"), "\n\n")
    else:
        events = map(decoded, _DATA.findall(body))
        text = _joined((piece for event in events for piece in _pieces_of_event(event)), "")
    return text or body.decode(errors="replace")


def _pieces_of_event(event: Any) -> Iterator[_Piece]:
    kind = str(field_at(event, "type"))
    delta = field_at(event, "delta")
    if error := field_at(event, "error", "message") or field_at(event, "response", "error", "message"):
        yield "Error", str(error)
    elif isinstance(delta, str):  # the Responses API
        yield ("Thinking" if "reasoning" in kind else "Answer" if "text" in kind else None), delta
    elif kind == "response.output_item.added" or kind == "content_block_start":
        if name := field_at(event, "item", "name") or field_at(event, "content_block", "name"):
            yield f"{_CALL}{name}", ""
    else:
        yield from _pieces(delta or field_at(event, "choices", 0, "delta"), "Answer")


def _pieces(part: Any, heading: str, depth: int = 0) -> Iterator[_Piece]:
    """The text in a message, in a part of one or in a list of either."""
    if isinstance(part, str):
        yield heading, part
    elif isinstance(part, list) and depth < _DEEPEST:
        for each in part:
            yield from _pieces(each, heading, depth + 1)
    elif isinstance(part, dict) and depth < _DEEPEST:
        heading = _heading_of(part, heading)
        if part.get("type") in _PICTURES:
            yield heading, "[a picture]"
        for name in ("reasoning_content", "reasoning", "thinking"):
            yield from _pieces(part.get(name), "Thinking", depth + 1)
        for name in ("text", "content", "output", "tool_calls"):
            yield from _pieces(part.get(name), heading, depth + 1)
        yield from _call_in(part.get("function") or part)


def _heading_of(part: dict[str, Any], outer: str) -> str:
    if part.get("type") in _RESULTS:
        return "Tool result"
    if part.get("type") == "reasoning":
        return "Thinking"
    role = part.get("role")
    return _ROLES.get(role, role.capitalize()) if isinstance(role, str) else outer


def _call_in(part: Any) -> Iterator[_Piece]:
    """In a stream the tool's name comes first, and its arguments follow in pieces."""
    found = (field_at(part, name) for name in ("arguments", "partial_json", "input"))
    arguments = next((each for each in found if each is not None), None)
    name = field_at(part, "name")
    if name and field_at(part, "role") is None:
        yield f"{_CALL}{name}", ""
    if arguments is not None:
        yield None, arguments if isinstance(arguments, str) else json.dumps(arguments, ensure_ascii=False)


def _joined(pieces: Iterable[_Piece], between_pieces: str) -> str:
    sections: list[tuple[str, list[str]]] = []
    for heading, text in pieces:
        is_call = heading is not None and heading.startswith(_CALL)
        if heading and (is_call or (text and not (sections and sections[-1][0] == heading))):
            sections.append((heading, []))
        if text and sections:
            sections[-1][1].append(text)
    return "\n\n".join(f"── {name} ──\n{between_pieces.join(texts).strip()}" for name, texts in sections)


def _list(fields: dict[str, Any], name: str) -> list[Any]:
    value = fields.get(name)
    return value if isinstance(value, list) else []
