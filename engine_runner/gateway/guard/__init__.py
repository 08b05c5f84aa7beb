"""Watches a reply for a loop or a leaked tool call. A sound one passes byte for byte."""

import contextlib
from collections.abc import Collection, Iterable
from dataclasses import dataclass

import msgspec
from msgspec.structs import replace

from engine_runner.formats.json_values import decoded
from engine_runner.gateway.guard.apis import APIS, Event, Piece, encoded, without_ending
from engine_runner.gateway.guard.calls import Call, CallScanner
from engine_runner.gateway.guard.loops import GarbageFinder, LoopFinder
from engine_runner.gateway.guard.tools import DeclaredTools
from engine_runner.gateway.streams import data_of, split_events
from engine_runner.protocol.codes import Code
from engine_runner.protocol.findings import Findings
from engine_runner.protocol.request import RESPONSES, Request

MOST_LOOPS = 3
"""After this many in a row, the client is told not to try again."""
_OTHER_SHAPE = (LookupError, TypeError, AttributeError)
# Clients go by the words: Oh My Pi tries again after "Retry your request".
_TRY_AGAIN = "The model went in circles, so NInfer Tray stopped it. Retry your request."
_GIVE_UP = "The model keeps going in circles. Reword the task, or choose a lower thinking level."


@dataclass
class _Held:
    sent: bytes
    event: Event | None
    text: str


class Guard:
    def __init__(
        self,
        request: Request,
        off: Collection[str],
        earlier_loops: int = 0,
        request_repairs: Collection[str] = (),
    ) -> None:
        self.findings = Findings()
        self.has_cut = False
        """The reply has been ended here, so the engine is to be left."""
        self._route, self._is_own, self._off = request.route, request.is_own, off
        self._tools = DeclaredTools(request, flattened="namespace_tools" in request_repairs)
        self._retry = earlier_loops < MOST_LOOPS
        self._api = APIS[request.route]()
        self._may_call = bool(request.prompt and request.prompt.has_tools)
        self._scanner, self._kind = CallScanner(self._tools), "thinking"
        self._loops, self._garbage = LoopFinder(), GarbageFinder()
        self._held: list[_Held] = []
        self._ending: str | None = None
        self._has_text = False

    def feed(self, events: bytes) -> bytes:
        """Takes whole events, and gives what the client is to get now."""
        return b"".join(self._take(event) for event in split_events(events) if not self.has_cut)

    def release(self) -> bytes:
        held, self._held = self._held, []
        return b"".join(each.sent for each in held)

    def whole(self, body: bytes) -> bytes:
        """A reply that was not streamed."""
        reply = decoded(body)
        with contextlib.suppress(*_OTHER_SHAPE):
            self._note(response_id=reply.get("id") if self._route == RESPONSES else None)
            self._read(self._api.whole_pieces(reply))
            if calls := self._conclude():
                reply = self._api.whole_with_calls(without_ending(reply, self._scanner.held), calls)
            if calls or self._tools.namespaces:
                return msgspec.json.encode(self._tools.with_namespaces(reply))
        return body

    def _note(self, **found: object) -> None:
        self.findings = replace(self.findings, **found)

    def _take(self, sent: bytes) -> bytes:
        event = decoded(data_of(sent))
        if self._ending or not isinstance(event, dict):
            return self._pass(_Held(sent, None, ""))
        try:
            pieces = list(self._api.pieces(event))
            if event.get("type") == "response.created":
                self._note(response_id=event["response"]["id"])
            lasts = self._read(pieces)
            if self._tools.namespaces and b"function_call" in sent:
                sent = encoded(self._tools.with_namespaces(event))
            held = _Held(sent, event, "".join(text for kind, text in pieces if kind == self._kind))
            released = b"" if lasts else self._release_all_but(len(self._scanner.held) - len(held.text))
            if self._ending:
                calls = self._conclude()
                return released + (self._repaired(held, calls) if calls else self.release() + sent)
        except _OTHER_SHAPE:
            return self.release() + sent
        if (self._loops.found or self._garbage.endless) and "end_loop" not in self._off:
            return released + self.release() + sent + self._cut()
        return released + self._pass(held)

    def _release_all_but(self, characters: int) -> bytes:
        """What looked like a call was none, but another may begin inside it."""
        kept: list[_Held] = []
        while self._held and characters > 0:
            kept.insert(0, self._held.pop())
            characters -= len(kept[0].text)
        released, self._held = self.release(), kept
        return released

    def _pass(self, held: _Held) -> bytes:
        if self._scanner.holding and not self._ending and "tool_call" not in self._off:
            self._held.append(held)
            return b""
        return self.release() + held.sent

    def _read(self, pieces: Iterable[Piece]) -> bool:
        """Whether what was held before may still be a call."""
        lasts = True
        for kind, text in pieces:
            if kind in ("stop", "limit"):
                self._ending = kind
                continue
            if kind != self._kind and (kind == "tool" or text.strip()):
                self._scanner, self._kind, lasts = CallScanner(self._tools), kind, False
            if kind == self._kind and self._may_call and not self.findings.calls_tool:
                lasts &= self._scanner.feed(text)
            if kind == "thinking":
                self._loops.feed(text)
            self._garbage.feed(text)
            self._has_text |= kind == "text" and bool(text.strip())
            self._note(
                thinking=self._kind == "thinking",
                answering=self._has_text,
                calls_tool=self.findings.calls_tool or kind == "tool",
            )
        return lasts

    def _conclude(self) -> list[Call]:
        """Note what was wrong with the reply, and give the calls to repair it with."""
        calls = self._scanner.calls()
        answered = self._has_text or self.findings.calls_tool
        self._note(garbage=self._garbage.found)
        if calls:
            self._note(spoiled="tool_call_as_text")
            if "tool_call" in self._off:
                return []
            self._note(repairs=("tool_call",), calls_tool=True)
        elif self._garbage.found or (self._loops.found and not answered):
            self._note(spoiled="loop")
        elif not answered and not self._is_own:
            self._note(spoiled="output_limit" if self._ending == "limit" else "empty")
        return calls

    def _repaired(self, ending: _Held, calls: list[Call]) -> bytes:
        markup, held, self._held = self._scanner.held, [*self._held, ending], []
        keep = sum(len(each.text) for each in held) - len(markup)
        sent = []
        for each in held:
            if each.event is None:
                sent.append(each.sent)
                continue
            if each.text:
                event = self._api.with_text(each.event, self._kind, kept := each.text[: max(0, keep)])
                keep -= len(each.text)
                if not kept and each is not ending and "content_block" not in event:
                    continue
            else:
                event = without_ending(each.event, markup)
            events = self._api.with_calls(event, calls) if each is ending else [event]
            sent += (encoded(self._tools.with_namespaces(event)) for event in events)
        return b"".join(sent)

    def _cut(self) -> bytes:
        self.has_cut = True
        self._note(
            spoiled="loop", error_code=Code.THINKING_LOOP, garbage=self._garbage.found, repairs=("end_loop",)
        )
        message = _TRY_AGAIN if self._retry else _GIVE_UP
        return encoded(self._api.failure(Code.THINKING_LOOP, message, retry=self._retry))
