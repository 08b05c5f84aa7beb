"""Finds tool calls that a model has left as text, in a stream that may be cut anywhere."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from engine_runner.gateway.guard.tools import DeclaredTools, Schemas

_OF_INTEREST = re.compile(r"`+|~+|<|\n")
_CLOSED = re.compile(r"(?:</parameter>|<function=[^<>]+>)\s{0,16}</function>|\}\s{0,16}</tool_call>")
_HEADER = re.compile(r"\s*(?:<tool_call>\s*)?<function=([^<>]+)>\s*")
_PARAMETER = re.compile(
    r"<parameter=([^<>\n]+)>\n?(.*?)\n?</parameter>\s*(?=<parameter=|</function>)", re.DOTALL
)
_FOOTER = re.compile(r"</function>\s*(?:</tool_call>\s*)?")
_AS_JSON = re.compile(r"\s*<tool_call>\s*(\{.*?\})\s*</tool_call>\s*", re.DOTALL)
_WINDOW = 400
"""More characters than any tag with the space around it."""
_JSON_TYPES = {
    "integer": int,
    "number": float,
    "boolean": bool,
    "array": list,
    "object": dict,
    "null": type(None),
}


@dataclass(frozen=True)
class Call:
    name: str
    arguments: dict[str, Any]


class CallScanner:
    """Follows one text. `held` is the part at its end that may still turn out to be nothing but calls."""

    def __init__(self, tools: DeclaredTools) -> None:
        self.holding = False
        self._tools = tools
        self._passed: list[str] = []
        """The held text before `_window`."""
        self._window = ""
        self._inside = False
        self._fence = self._span = ""
        self._line_is_blank = True

    @property
    def held(self) -> str:
        return "".join((*self._passed, self._window)) if self.holding else ""

    def feed(self, text: str) -> bool:
        """Whether what was held before is still held."""
        self._window += text
        lasts = self.holding
        while self.holding or self._find_start():
            if self._may_go_on():
                break
            self._window = self._window if self._passed else self._window[1:]
            self.holding = self._line_is_blank = lasts = False
            self._passed = []
        return lasts

    def calls(self) -> list[Call]:
        """At the text's end. None at all, unless all that is held is whole calls of declared tools."""
        try:
            return list(_read_calls(self.held, self._tools.schemas)) if self.holding else []
        except (ValueError, LookupError, TypeError, RecursionError):
            return []

    def _find_start(self) -> bool:
        """Pass over Markdown, as far as a `<` that is in no code."""
        text, at = self._window, 0
        for found in _OF_INTEREST.finditer(text):
            mark = found[0]
            self._line_is_blank &= not text[at : found.start()].strip()
            if (mark == "<" and not (self._fence or self._span)) or (
                mark[0] in "`~" and found.end() == len(text) and len(mark) < _WINDOW
            ):
                self._window, self.holding = text[found.start() :], mark == "<"  # a run of marks may go on
                return self.holding
            if mark == "\n":
                self._span = ""
            elif self._line_is_blank and len(mark) >= 3 and mark.startswith(self._fence):
                self._fence = "" if self._fence else mark
            elif mark[0] == "`" and not self._fence and self._span in ("", mark):
                self._span = "" if self._span else mark
            self._line_is_blank, at = mark == "\n", found.end()
        self._line_is_blank &= not text[at:].strip()
        self._window = ""
        return False

    def _may_go_on(self) -> bool:
        while True:
            if self._inside:
                closed = _CLOSED.search(self._window)
                self._pass(closed.end() if closed else max(0, len(self._window) - _WINDOW))
                if not closed:
                    return True
                self._inside = False
            squeezed = "".join(self._window[:_WINDOW].split())
            if self._passed:
                if "</tool_call>".startswith(squeezed):
                    return len(self._window) < _WINDOW
                squeezed = squeezed.removeprefix("</tool_call>")
            elif not self._window.startswith(("<t", "<f")):
                return self._window == "<"
            openings = self._openings(squeezed)
            if not any(map(squeezed.startswith, openings)):
                return len(self._window) < _WINDOW and any(each.startswith(squeezed) for each in openings)
            self._inside = True

    def _openings(self, squeezed: str) -> list[str]:
        wrapper = "<tool_call>" if squeezed.startswith("<t") else ""
        names = self._tools.schemas
        tags = [
            f"{wrapper}<function={name}>{then}" for name in names for then in ("<parameter=", "</function>")
        ]
        return tags + [f'<tool_call>{{"name":"{name}"' for name in names]

    def _pass(self, count: int) -> None:
        self._passed.append(self._window[:count])
        self._window = self._window[count:]


def _read_calls(text: str, schemas: Schemas) -> Iterator[Call]:
    at = 0
    while at < len(text):
        if whole := _AS_JSON.match(text, at):
            call = json.loads(whole[1])
            _ = schemas[call["name"]]
            yield Call(call["name"], {**call["arguments"]})
            at = whole.end()
            continue
        if not (header := _HEADER.match(text, at)):
            raise ValueError
        properties, arguments, at = schemas[header[1]].get("properties"), {}, header.end()
        while parameter := _PARAMETER.match(text, at):
            schema = properties.get(parameter[1]) if isinstance(properties, dict) else None
            arguments[parameter[1]], at = _typed(parameter[2], schema), parameter.end()
        if not (footer := _FOOTER.match(text, at)):
            raise ValueError
        yield Call(header[1], arguments)
        at = footer.end()


def _typed(text: str, schema: Any) -> Any:
    """Text stays text, to the last character, unless the schema wants another type and it reads as that."""
    wanted = set(_types_in(schema))
    if not wanted or "string" in wanted:
        return text
    try:
        value = json.loads(text.lower() if text.strip() in ("True", "False") else text, parse_constant=int)
    except ValueError:
        return text
    kinds = {_JSON_TYPES.get(name) for name in wanted}
    return value if type(value) in kinds or (type(value) is int and float in kinds) else text


def _types_in(schema: Any) -> Iterator[str]:
    if isinstance(schema, dict):
        kind = schema.get("type", [])
        yield from [kind] if isinstance(kind, str) else kind
        for choice in (*schema.get("anyOf", ()), *schema.get("oneOf", ())):
            yield from _types_in(choice)
        if "$ref" in schema or "properties" in schema:
            yield "object"
