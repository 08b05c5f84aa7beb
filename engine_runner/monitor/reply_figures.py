"""Speeds and counts for a server that somebody else runs, measured from its replies.

A reply states its token counts at its end, and the gateway sees when its events arrive. An event is not
always one token: speculation sends several at once, and a server may hold back a tool call or the thinking
and send it whole. So a rate is given only where the events were fine enough to time, and is otherwise
unknown. Nothing here reads a clock.
"""

from collections import deque
from collections.abc import Sequence

from engine_runner.families.events import Usage
from engine_runner.monitor.tracker import DECODE_WINDOW_SECONDS, HOLD_SECONDS, Reading
from engine_runner.protocol.metrics import Activity, Phase
from engine_runner.protocol.turn_report import TurnReport

_MOST_TOKENS_AN_EVENT = 8
"""Beyond this the server has held output back, so the events' times are not the tokens'."""
_LEAST_DECODE_SECONDS = 0.02
_LEAST_PREFILL_TOKENS = 256
"""The wait for a shorter prompt is mostly the way to the server and back."""


def usage_from_reply(turn: TurnReport) -> Usage:
    """The figures of a turn that has ended, as far as its reply shows them."""
    pace = turn.pace
    decode_seconds = _decode_seconds(turn)
    prefill_seconds = _prefill_seconds(turn)
    return Usage(
        prompt_tokens=turn.prompt_tokens,
        cached_tokens=turn.cached_tokens,
        output_tokens=turn.output_tokens,
        first_token_seconds=max(0.0, pace.first - turn.began) if pace and pace.first else None,
        prefill_seconds=prefill_seconds,
        prefill_tok_s=_uncached_tokens(turn) / prefill_seconds if prefill_seconds else None,
        decode_seconds=decode_seconds,
        decode_tok_s=_timed_tokens(turn) / decode_seconds if decode_seconds else None,
    )


def _tokens_an_event(turn: TurnReport) -> float | None:
    """None if the events say nothing of when the tokens were made."""
    if not (turn.pace and turn.pace.events and turn.output_tokens):
        return None
    tokens = turn.output_tokens / turn.pace.events
    return tokens if tokens <= _MOST_TOKENS_AN_EVENT else None


def _timed_tokens(turn: TurnReport) -> float:
    """Those that came after the first piece, whose own time is part of the wait for it."""
    assert turn.pace
    return (turn.pace.events - turn.pace.first_events) * (_tokens_an_event(turn) or 0)


def _decode_seconds(turn: TurnReport) -> float | None:
    pace = turn.pace
    if not (pace and pace.first and pace.last and _timed_tokens(turn)):
        return None
    seconds = pace.last - pace.first
    return seconds if seconds >= _LEAST_DECODE_SECONDS else None


def _uncached_tokens(turn: TurnReport) -> int:
    """0 unless the reply gives both counts."""
    if turn.prompt_tokens is None or turn.cached_tokens is None:
        return 0
    return turn.prompt_tokens - turn.cached_tokens


def _prefill_seconds(turn: TurnReport) -> float | None:
    """The server's queue cannot be told apart, and is included."""
    pace = turn.pace
    if not (pace and pace.first and _tokens_an_event(turn)) or _uncached_tokens(turn) < _LEAST_PREFILL_TOKENS:
        return None
    return pace.first - pace.sent if pace.first > pace.sent else None


class ReplyMeter:
    """The live figures. Events become tokens as in the last reply, so the first has no live speed."""

    def __init__(self) -> None:
        self._tokens_an_event: float | None = None
        self._events: dict[int, int] = {}
        """For each open turn, how many of its events have been counted."""
        self._counted = 0
        self._samples: deque[tuple[float, int]] = deque()
        self._last = Usage()
        self._last_ended = 0.0

    def finish(self, turn: TurnReport) -> None:
        if turn.output_tokens and turn.ended:
            self._tokens_an_event = _tokens_an_event(turn) or self._tokens_an_event
            self._last = usage_from_reply(turn)
            self._last_ended = turn.ended

    def read(self, now: float, open_turns: Sequence[TurnReport]) -> Reading:
        sent = [turn for turn in open_turns if turn.pace]
        events = {turn.number: turn.pace.events for turn in sent if turn.pace and turn.pace.first}
        decode_tok_s = self._live_decode_rate(now, events)
        prefill_tok_s = None if len(events) < len(sent) else 0.0
        if not open_turns and abs(now - self._last_ended) < HOLD_SECONDS:
            decode_tok_s = self._last.decode_tok_s or 0.0
            prefill_tok_s = self._last.prefill_tok_s or 0.0
        phase: Phase = "decode" if events else "prefill" if sent else "waiting" if open_turns else "idle"
        prompt_tokens = self._last.prompt_tokens
        activity = Activity(
            phase=phase,
            running=len(sent),
            waiting=len(open_turns) - len(sent),
            context_used_tokens=prompt_tokens and prompt_tokens + (self._last.output_tokens or 0),
        )
        return Reading(decode_tok_s, prefill_tok_s, activity)

    def _live_decode_rate(self, now: float, events: dict[int, int]) -> float | None:
        self._counted += sum(count - self._events.get(number, count) for number, count in events.items())
        self._events = events
        if not events:
            self._samples.clear()
            return 0.0
        self._samples.append((now, self._counted))
        while now - self._samples[0][0] > DECODE_WINDOW_SECONDS:
            self._samples.popleft()
        since, counted_then = self._samples[0]
        if self._tokens_an_event is None or now <= since:
            return None
        return round((self._counted - counted_then) * self._tokens_an_event / (now - since), 2)
