"""Watches a reply for a loop, or for a tool call that came as text. A sound one passes byte for byte.

`Guard` handles the bytes. `apis` knows each API's shapes, `reply` keeps what was read, `verdict` decides, and
`held` keeps back the events that may yet become a call.
"""

import contextlib
import re
from collections.abc import Collection

import msgspec

from engine_runner.formats.json_values import decoded
from engine_runner.gateway.dialects import dialect_of, wordings
from engine_runner.gateway.guard.apis import APIS, Event, encoded, without_ending
from engine_runner.gateway.guard.calls import CallFinder
from engine_runner.gateway.guard.held import HeldEvent, HeldEvents
from engine_runner.gateway.guard.reply import Reply
from engine_runner.gateway.guard.tools import DeclaredTools
from engine_runner.gateway.guard.verdict import Failure, Judge, Verdict
from engine_runner.gateway.repairs.whole_values import STOPPED_TEXT, STUMPS
from engine_runner.gateway.streams import data_of, split_events
from engine_runner.protocol.findings import Findings
from engine_runner.protocol.request import Request

MOST_RETRIES = 3
"""After this many errors in a row, the client is told not to try again."""
_OTHER_SHAPE = (LookupError, TypeError, AttributeError, ValueError, RecursionError)
"""What an event or a request of an unknown shape raises. The reply then passes as it is."""
_MAY_HOLD_A_CALL = re.compile(rb'<|\\u003[cC]|"tool_calls"|"tool_use"|_call"')


class Guard:
    def __init__(
        self,
        request: Request,
        off: Collection[str],
        earlier_loops: int = 0,
        request_repairs: Collection[str] = (),
    ) -> None:
        """A guard for the reply to one request.

        `off` names the repairs not to make, and `request_repairs` those that changed the request.
        `earlier_loops` counts the replies in a row, just before this one, that a guard ended with an error.
        """
        self.has_cut = False
        """The reply has been ended here with an error, so the engine is to be left."""
        self._dialect = dialect_of(request.client)
        self._is_own = request.is_own
        self._may_retry = earlier_loops < MOST_RETRIES
        self._has_stop_string = "whole_values" in request_repairs
        self._holds_markup = "tool_call" not in off
        self._api = APIS[request.route]()
        self._held = HeldEvents(self._api)
        self._tools = DeclaredTools(request, flattened="namespace_tools" in request_repairs)
        self._judge = Judge(
            self._tools,
            off if self._holds_markup else (*off, "ask_again"),
            is_second_try=earlier_loops > 0,
            replaces_parser=self._has_stop_string,
        )
        has_tools = request.prompt and request.prompt.has_tools
        self._reply = Reply(
            CallFinder(self._tools, replaces_parser=self._has_stop_string) if has_tools else None
        )
        self._verdict = Verdict()

    @property
    def findings(self) -> Findings:
        """What has been seen of the reply so far."""
        reply = self._reply
        verdict = self._verdict
        is_meant_short = self._is_own and verdict.spoiled in ("empty", "output_limit")
        engines_calls = () if verdict.failure else reply.tool_names
        return Findings(
            thinking=reply.is_thinking,
            answering=reply.has_text,
            calls_tool=bool(verdict.calls) or (reply.has_tool_call and not verdict.failure),
            tools_called=(*engines_calls, *(call.name for call in verdict.calls)),
            garbage=verdict.spoiled == "loop" and reply.is_garbage,
            spoiled=None if is_meant_short else verdict.spoiled,
            repairs=verdict.repairs,
            error_code=verdict.failure.code if verdict.failure else None,
            response_id=self._api.response_id,
            thinking_characters=reply.thinking_characters,
            answer_characters=reply.answer_characters,
        )

    @property
    def error_status(self) -> int:
        """The HTTP status for an error that `whole` gave. Clients retry the first, and not the second."""
        return 503 if self._may_retry else 400

    def may_block(self, data: bytes) -> bool:
        """Whether `feed` or `whole` may parse Markdown or a schema for this data, and so needs a thread."""
        reply = self._reply
        if reply.answer is None or reply.has_tool_call or reply.ending:
            return False
        return "<" in reply.answer.tail or reply.has_markup or bool(_MAY_HOLD_A_CALL.search(data))

    def feed(self, events: bytes) -> bytes:
        """Take whole events of a stream, and give what the client is to get now."""
        return b"".join(self._take(event) for event in split_events(events) if not self.has_cut)

    def release(self) -> bytes:
        """Give what is still held, when the stream has ended."""
        return self._held.release()

    def whole(self, body: bytes) -> bytes:
        """Take a reply that was not streamed, and give the client's. After `has_cut` that is an error."""
        with contextlib.suppress(*_OTHER_SHAPE):
            sent = decoded(body)
            reply = self._judge_whole(sent, body)
            if reply != sent:
                return msgspec.json.encode(reply)
        return body

    def _judge_whole(self, reply: Event, body: bytes) -> Event:
        self._reply.read(self._api.whole_pieces(reply))
        if self._restore_stopped_tag():
            reply = self._api.whole_with_more_text(reply, STOPPED_TEXT)
        quoted = self._judge.at_engines_call(self._reply) if self._reply.has_tool_call else None
        cut = self._judge.on_engines_values(self._reply, body)
        self._verdict = quoted or cut or self._judge.at_end(self._reply)
        if failure := self._verdict.failure:
            self.has_cut = True
            return self._api.whole_failure(failure.code, self._message(failure), retry=self._may_retry)
        if self._verdict.calls:
            reply = without_ending(reply, self._reply.markup)
            reply = self._api.whole_with_calls(reply, self._verdict.calls)
        named: Event = self._tools.with_namespaces(reply)
        return named

    def _take(self, sent: bytes) -> bytes:
        """Read one event, and give what the client is to get for it."""
        if self._reply.ending:
            return sent
        had_tool_call = self._reply.has_tool_call
        self._held.add(self._read(sent))
        try:
            return self._act(sent, begins_call=self._reply.has_tool_call and not had_tool_call)
        except _OTHER_SHAPE:
            return self._held.release()

    def _act(self, sent: bytes, *, begins_call: bool) -> bytes:
        """Do what the latest event calls for. `begins_call` says that it begins the engine's first call."""
        if begins_call and (quoted := self._judge.at_engines_call(self._reply)):
            return self._fail(quoted)
        if cut := self._judge.on_engines_values(self._reply, sent):
            return self._fail(cut)
        if self._reply.ending:
            return self._conclude()
        if self._reply.is_thinking and (loop := self._judge.while_thinking(self._reply)):
            return self._held.release() + self._fail(loop)
        return self._held.release(self._characters_to_hold())

    def _read(self, sent: bytes) -> HeldEvent:
        data = data_of(sent)
        event = decoded(data)
        try:
            pieces = list(self._api.pieces(event))
            self._reply.read(pieces)
            if b"function_call" in sent and self._tools.namespaces:
                sent = encoded(self._tools.with_namespaces(event))
        except _OTHER_SHAPE:
            self._reply.has_gap |= bool(data)
            return HeldEvent(sent)
        return HeldEvent(sent, event, "".join(text for kind, text in pieces if kind == "text"))

    def _characters_to_hold(self) -> int:
        answer = self._reply.answer
        if answer is None or self._reply.has_tool_call or not self._holds_markup:
            return 0
        return answer.held_characters or int(self._may_be_stopped_tag())

    def _may_be_stopped_tag(self) -> bool:
        answer = self._reply.answer
        return self._has_stop_string and answer is not None and answer.tail.endswith(STUMPS)

    def _restore_stopped_tag(self) -> bool:
        """Read the end of the last tag, if the stop string took it. Returns whether it did."""
        if self._reply.ending != "stop" or self._reply.has_tool_call or not self._may_be_stopped_tag():
            return False
        self._reply.read([("text", STOPPED_TEXT)])
        return True

    def _conclude(self) -> bytes:
        """Give the rest of the stream, up to the event that says how the reply ended."""
        if self._restore_stopped_tag():
            self._held.append_text(STOPPED_TEXT)
        self._verdict = self._judge.at_end(self._reply)
        if self._verdict.failure:
            return self._fail(self._verdict)
        if not self._verdict.calls:
            return self._held.release()
        *events, ending = self._held.without(self._reply.markup)
        events += self._api.with_calls(ending, self._verdict.calls)
        self._held.drop()
        return b"".join(encoded(self._tools.with_namespaces(event)) for event in events)

    def _fail(self, verdict: Verdict) -> bytes:
        """End the stream with an error. What is held is dropped, since Oh My Pi never retries after text."""
        assert verdict.failure is not None
        self._verdict = verdict
        self.has_cut = True
        self._held.drop()
        if self._may_retry and self._dialect.cut_silently:
            return b""  # this client stops at an error, but asks again for a stream that just ends
        failure = verdict.failure
        return encoded(self._api.failure(failure.code, self._message(failure), retry=self._may_retry))

    def _message(self, failure: Failure) -> str:
        if not self._may_retry:
            return f"{failure.cause} {failure.remedy}"
        # Pi before version 1 tries again after "ended without", and does not know the last sentence.
        return f"{failure.cause} The turn ended without an answer. {wordings().try_again}"
