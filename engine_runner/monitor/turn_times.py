"""Where an ended turn's time went, and how much of its reply was thinking.

The engine's own figures come first. It has none for a turn that was cancelled, that never left a queue or
that it crashed under, and there the gateway's times stand in.
"""

from msgspec import structs

from engine_runner.monitor.live_turns import TOKENS_A_CHARACTER, Course
from engine_runner.protocol.history import RequestRecord
from engine_runner.protocol.turn_report import TurnReport

NOTICEABLE_SECONDS = 0.05


def with_times(record: RequestRecord, turn: TurnReport, course: Course) -> RequestRecord:
    """Fill in the parts of a record, whose `queue_seconds` so far is all the time before the engine read."""
    if record.prefill_seconds is None and record.decode_seconds is None:
        record = _timed_by_gateway(record, turn, course)
    before_reading = record.queue_seconds
    if before_reading is None:
        before_reading = _reading_began(turn, course) - turn.began
    queue = max(0.0, before_reading - turn.warming_seconds - course.interrupted_seconds)
    silence = _silence_before_failure(record, turn)
    record = structs.replace(
        record,
        queue_seconds=queue,
        loading_seconds=_if_noticeable(min(queue, course.loading_seconds)),
        warming_seconds=_if_noticeable(turn.warming_seconds),
        interrupted_seconds=_if_noticeable(course.interrupted_seconds + silence),
        waited_for=next((name for name, _ in course.waits.most_common(1)), None),
        thinking_tokens=_thinking_tokens(record, turn),
    )
    return structs.replace(record, thinking_seconds=_thinking_seconds(record, turn))


def _reading_began(turn: TurnReport, course: Course) -> float:
    """The turn's end, if it waited all its life."""
    if turn.sent is None or (course.is_queued and turn.first_output is None):
        return turn.ended or turn.began
    return course.queued_until or turn.sent


def _timed_by_gateway(record: RequestRecord, turn: TurnReport, course: Course) -> RequestRecord:
    ended = turn.ended or turn.began
    reading_began = _reading_began(turn, course)
    writing_began = turn.first_output or course.writing_since
    record = structs.replace(record, queue_seconds=reading_began - turn.began)
    if writing_began is None:
        # A whole reply that came unseen was both read and written meanwhile, and a refused one was neither.
        was_reading = record.outcome in ("cancelled", "failed") and ended > reading_began
        return structs.replace(record, prefill_seconds=ended - reading_began if was_reading else None)
    writing_ended = turn.last_output if record.outcome == "failed" and turn.last_output else ended
    return structs.replace(
        record,
        prefill_seconds=max(0.0, writing_began - reading_began),
        decode_seconds=max(0.0, writing_ended - writing_began),
        first_token_seconds=writing_began - turn.began,
    )


def _silence_before_failure(record: RequestRecord, turn: TurnReport) -> float:
    """From the last output until the engine was known to have crashed or hung."""
    if record.outcome != "failed" or record.decode_tok_s or not (turn.last_output and turn.ended):
        return 0.0
    return turn.ended - turn.last_output


def _thinking_tokens(record: RequestRecord, turn: TurnReport) -> int | None:
    """As the reply states them, or else estimated from the length of the thinking."""
    if turn.thinking_tokens:
        return turn.thinking_tokens
    if not turn.thinking_characters:
        return 0 if turn.answering or turn.tools_called else None
    output = record.output_tokens
    if output and not turn.tools_called:
        return round(output * turn.thinking_characters / (turn.thinking_characters + turn.answer_characters))
    estimate = round(turn.thinking_characters * TOKENS_A_CHARACTER)
    return min(estimate, output) if output else estimate


def _thinking_seconds(record: RequestRecord, turn: TurnReport) -> float | None:
    if record.thinking_tokens is None or record.decode_seconds is None:
        return None
    if turn.thinking and not (turn.answering or turn.tools_called):
        return record.decode_seconds
    if turn.first_output and turn.last_thought:
        return min(record.decode_seconds, turn.last_thought - turn.first_output)
    share = record.thinking_tokens / record.output_tokens if record.output_tokens else 0.0
    return record.decode_seconds * min(1.0, share)


def _if_noticeable(seconds: float) -> float | None:
    return seconds if seconds >= NOTICEABLE_SECONDS else None
