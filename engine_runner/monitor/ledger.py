"""Joins the gateway's view of a request (who sent it) with the engine's (what it cost).

The two share no id, so they are paired by when they began and ended, and by the reply's own token count.
"""

from collections.abc import Callable, Sequence

from msgspec import structs

from engine_runner.families.events import Finished
from engine_runner.formats.progress import plain_name
from engine_runner.monitor.live_turns import Course
from engine_runner.monitor.prompt_sizes import PromptSizes
from engine_runner.monitor.reply_figures import usage_from_reply
from engine_runner.monitor.turn_times import with_times
from engine_runner.protocol.history import OWN_CLIENT, RequestOutcome, RequestRecord
from engine_runner.protocol.turn_report import TurnReport

_SETTLE_SECONDS = 0.15
_AWAIT_ENGINE_SECONDS = 3.0
_AWAIT_REFUSAL_SECONDS = 0.5
_AWAIT_GATEWAY_SECONDS = 30.0
_CLOCK_SLACK_SECONDS = 0.05
_MOST_TOOLS = 64


class RequestLedger:
    def __init__(self, open_turns: Callable[[], Sequence[TurnReport]]) -> None:
        self._open_turns = open_turns
        self._ended: list[TurnReport] = []
        """Turns that wait for the engine's figures."""
        self._finished: list[Finished] = []
        """The engine's figures that wait for their turn to end."""
        self._courses: dict[int, Course] = {}
        self.sizes = PromptSizes()

    @property
    def pending(self) -> bool:
        return bool(self._ended or self._finished or self._open_turns())

    def add_turn(self, ended: TurnReport, course: Course) -> None:
        self._ended.append(ended)
        self._courses[ended.number] = course

    def add(self, finished: Finished) -> None:
        self._finished.append(finished)

    def likely_totals(self, running: int) -> tuple[int, ...]:
        """Guesses at the tokens to read for the newest running request: if its cache holds, and if not."""
        sent = sorted((turn for turn in self._open_turns() if turn.sent), key=lambda turn: turn.sent or 0)
        unread = [turn for turn in sent[: max(1, running)] if not turn.first_output]
        return self.sizes.likely_to_read(unread[-1]) if unread else ()

    def settle(self, now: float, *, final: bool = False) -> list[RequestRecord]:
        """The requests that are complete, given that the engine's reports have been read up to `now`.

        If this is the `final` time, nothing more is waited for, and a turn that is still open has failed.
        """
        still_open = self._open_turns()
        if final:
            self._ended += [structs.replace(turn, ended=now, outcome="broken") for turn in still_open]
            still_open = ()
        settled = [turn for turn in self._ended if final or _seconds_since(turn, now) >= _SETTLE_SECONDS]
        records = self._close_pairs(settled)
        for turn in settled:
            patience = _AWAIT_REFUSAL_SECONDS if turn.outcome == "refused" else _AWAIT_ENGINE_SECONDS
            is_attached = turn.pace is not None  # no engine of ours will report on it
            is_awaited = turn.sent and not is_attached and _seconds_since(turn, now) < patience
            if turn in self._ended and (final or not is_awaited):
                records.append(self._close(turn, None))
        records += self._close_figures_of_no_turn((*self._ended, *still_open), now)
        return sorted(records, key=lambda record: record.time)

    def _close_pairs(self, turns: Sequence[TurnReport]) -> list[RequestRecord]:
        """Give each turn the figures that fit it best, the closest pair first."""
        pairs = [
            (turn, each)
            for turn in turns
            for each in self._finished
            if _could_match(turn, each) and not (each.outcome == "done" and self._left_from_queue(turn))
        ]
        records = []
        for turn, finished in sorted(pairs, key=lambda pair: _distance(*pair)):
            if turn in self._ended and finished in self._finished:
                self._finished.remove(finished)
                records.append(self._close(turn, finished))
        return records

    def _left_from_queue(self, turn: TurnReport) -> bool:
        """Whether it was cancelled in the engine's queue, of which llama.cpp says nothing."""
        course = self._courses.get(turn.number)
        return turn.outcome == "cancelled" and not turn.first_output and bool(course and course.is_queued)

    def _close_figures_of_no_turn(self, turns: Sequence[TurnReport], now: float) -> list[RequestRecord]:
        """Record them as the app's own, since nobody else can reach the engine directly."""
        records = []
        for finished in tuple(self._finished):
            is_awaited = any(_could_match(turn, finished) for turn in turns)
            if is_awaited and abs(now - finished.time) < _AWAIT_GATEWAY_SECONDS:
                continue
            self._finished.remove(finished)
            if finished.outcome == "done":
                usage = structs.asdict(finished.usage)
                records.append(
                    RequestRecord(time=_start_of(finished), client=OWN_CLIENT, outcome="done", **usage)
                )
        return records

    def _close(self, turn: TurnReport, finished: Finished | None) -> RequestRecord:
        self._ended.remove(turn)
        course = self._courses.pop(turn.number, None) or Course(turn.began)
        record = with_times(_record(turn, finished), turn, course)
        self.sizes.learn(turn, record.prompt_tokens)
        return record


def _seconds_since(turn: TurnReport, now: float) -> float:
    return abs(now - (turn.ended or 0))


def _start_of(finished: Finished) -> float:
    return min(finished.started or finished.time, finished.time - (finished.usage.total_seconds or 0))


def _could_match(turn: TurnReport, finished: Finished) -> bool:
    if turn.ended and turn.sent is None:
        return False
    if (finished.started or finished.time) < turn.began - _CLOCK_SLACK_SECONDS:
        return False
    if turn.outcome == "refused":
        return finished.outcome in ("refused", "failed")
    return finished.outcome != "refused" or turn.ended is None


def _distance(turn: TurnReport, finished: Finished) -> tuple[bool, float]:
    output = turn.output_tokens
    apart = abs((turn.ended or 0) - finished.time) + abs(turn.began - _start_of(finished)) / 2
    return output is not None and output != finished.usage.output_tokens, apart


def _outcome(turn: TurnReport, finished: Finished | None) -> RequestOutcome:
    match turn.outcome:
        case "done":  # a stream can open with 200 and end with an error
            has_failed = turn.error_code or (finished and finished.outcome == "failed")
            return "failed" if has_failed else "done"
        case "cancelled":  # a client may hang up as soon as it has the last token
            return "done" if finished and finished.outcome == "done" else "cancelled"
        case "refused" if turn.status not in (500, 502):
            return "refused"
    return "failed"


def _tool_name(name: object) -> str:
    """One short word, whatever the model wrote."""
    return plain_name(str(name)).replace(" ", "_") or "_"


def _record(turn: TurnReport, finished: Finished | None) -> RequestRecord:
    usage = usage_from_reply(turn)
    if finished:
        # The time before the engine took the request is part of the client's wait.
        held = max(0.0, _start_of(finished) - turn.began)
        queue, first_token = finished.usage.queue_seconds, finished.usage.first_token_seconds
        usage = structs.replace(
            finished.usage,
            queue_seconds=None if queue is None else queue + held,
            first_token_seconds=None if first_token is None else first_token + held,
        )
    usage = structs.replace(usage, total_seconds=max(0.0, (turn.ended or 0) - turn.began))
    return RequestRecord(
        time=turn.began,
        client=turn.client,
        route=turn.route,
        outcome=_outcome(turn, finished),
        status=turn.status,
        overlapped=turn.overlapped,
        conversation=turn.conversation,
        kind=turn.kind,
        project=turn.project,
        model_id=turn.model_id,
        tools_called=tuple(map(_tool_name, turn.tools_called[:_MOST_TOOLS])) or None,
        cold_cause=turn.cold_cause,
        cold_detail=turn.cold_detail,
        spoiled=turn.spoiled or (finished.spoiled if finished else None),
        repairs=turn.repairs or None,
        error_code=turn.error_code,
        **structs.asdict(usage),
    )
