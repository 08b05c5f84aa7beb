"""What each open turn is doing, from the gateway's facts about it and the engine's counters.

The gateway knows what a turn waits for until it is sent, and sees its reply. Between the two it is blind: no
engine says which request it has queued, or whose tokens it has counted. But engines take requests in the
order of their arrival and write for each in turn, so the counts can be shared out. The caller gives the time.
"""

from collections import Counter, deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from msgspec import structs

from engine_runner.formats.progress import describe_open, name_of_blocker, project_name
from engine_runner.monitor.tracker import Reading
from engine_runner.protocol.metrics import Activity, OpenRequest, Stage, WaitingFor
from engine_runner.protocol.snapshot import Snapshot
from engine_runner.protocol.turn_report import TurnReport

TOKENS_A_CHARACTER = 0.27
"""Of English and code, for a reply whose tokens nobody has counted."""
_UNSEEN_TOKENS = 32
"""NInfer holds a tool call back until it is whole. After this many tokens unseen, the thinking is over."""
_UNSEEN_SECONDS = 1.0
"""For this long, the engine's word that it is writing may still be about the turn before."""
_ENDED_KEPT = 8
"""A turn may wait for one that has just ended in a tool call, and whose conversation keeps its slot."""


@dataclass
class Course:
    """What has been seen of one turn. The history takes from it what no engine reports."""

    seen: float
    """When it was last looked at."""
    stage: Stage = "waiting"
    sent: float | None = None
    """The delivery that the next three fields are about."""
    queued_until: float | None = None
    """When it was last seen in the engine's queue."""
    is_queued: bool = False
    writing_since: float | None = None
    loading_seconds: float = 0.0
    interrupted_seconds: float = 0.0
    """Spent on reading by engines that ended before they answered."""
    waits: Counter[str] = field(default_factory=Counter)
    """How often it was seen to wait for each other turn, by that turn's name."""
    prefill_tok_s: float | None = None
    counted_tokens: float = 0.0
    """Its share of those that the engine has counted."""
    is_share_guessed: bool = False
    thinking_characters: int = 0
    thinking_tokens_a_character: float = TOKENS_A_CHARACTER

    def follow_delivery(self, turn: TurnReport) -> None:
        """Start afresh if the turn has lost its engine, or has been sent again."""
        if turn.sent == self.sent:
            return
        if self.sent is not None and not self.is_queued:
            self.interrupted_seconds += self.seen - (self.queued_until or self.sent)
        self.sent = turn.sent
        self.queued_until = None
        self.is_queued = False
        self.writing_since = None
        self.counted_tokens = 0.0

    def note(self, now: float, stage: Stage) -> None:
        if "loading" in (stage, self.stage):
            self.loading_seconds += max(0.0, (self.sent or now) - self.seen)
        self.is_queued = self.sent is not None and stage == "waiting"
        if self.is_queued:
            self.queued_until = now
        self.stage = stage
        self.seen = now


class LiveTurns:
    def __init__(self, likely_prompt: Callable[[TurnReport], int]) -> None:
        self._likely_prompt = likely_prompt
        self._courses: dict[int, Course] = {}
        self._ended: deque[TurnReport] = deque(maxlen=_ENDED_KEPT)
        self._places: int | None = None
        self._written_tokens = 0

    def finish(self, turn: TurnReport) -> Course:
        """Forget a turn that has ended, and give what was seen of it."""
        self._ended.append(turn)
        course = self._courses.pop(turn.number, None) or Course(turn.began)
        course.follow_delivery(turn)
        if course.stage == "loading":
            course.note(turn.ended or course.seen, "loading")
        return course

    def describe(
        self, now: float, turns: Sequence[TurnReport], reading: Reading, engine: Snapshot
    ) -> tuple[OpenRequest, ...]:
        """Look at the open turns. Call it a few times a second while there are any."""
        for turn in turns:
            self._courses.setdefault(turn.number, Course(turn.began)).follow_delivery(turn)
        running = self._running(turns, reading)
        writers = self._writers(now, running, reading)
        self._share_out_tokens(writers, reading)
        readers = [turn for turn in running if turn not in writers]
        at_work = {turn.number: self._writing(turn, reading, len(writers)) for turn in writers}
        at_work |= {turn.number: self._reading(turn, reading, len(readers)) for turn in readers}
        if len(running) == 1 and reading.context_tokens:
            (only,) = at_work.values()
            at_work[only.number] = structs.replace(
                only, context_tokens=reading.context_tokens, context_estimated=False
            )
        ahead = self._with_warm_up_as_its_turn([at_work[turn.number] for turn in running], turns)
        folded_in = at_work.keys() - {request.number for request in ahead}
        at_work = {request.number: request for request in ahead}
        described = []
        for turn in (turn for turn in turns if turn.number not in folded_in):
            request = at_work.get(turn.number) or self._waiting(turn, turns, ahead, engine)
            course = self._courses[turn.number]
            course.note(now, request.stage)
            if request.behind:
                course.waits[request.behind] += 1
            sentence = describe_open(request, engine.load.fraction if engine.load else None)
            described.append(structs.replace(request, sentence=sentence))
        return tuple(described)

    def _with_warm_up_as_its_turn(
        self, running: list[OpenRequest], turns: Sequence[TurnReport]
    ) -> list[OpenRequest]:
        """A warm-up that a turn waits for reads that turn's own beginning. To the user the two are one."""
        waiter = next((turn for turn in turns if turn.waiting_for in ("warm_up", "restore")), None)
        warm_up = next((request for request in running if request.kind == "warm_up"), None)
        if waiter is None or warm_up is None:
            return running
        self._courses[waiter.number].prefill_tok_s = warm_up.prefill_tok_s
        turn = structs.replace(
            self._plain(waiter), stage="reading", reading=warm_up.reading, tok_s=warm_up.tok_s
        )
        return [turn if request is warm_up else request for request in running]

    def _running(self, turns: Sequence[TurnReport], reading: Reading) -> list[TurnReport]:
        """Those that the engine works on, oldest first. The others that it has got are in its queue."""
        if reading.activity:
            self._places = reading.places
        sent = sorted((turn for turn in turns if turn.sent), key=lambda turn: turn.sent or 0)
        if self._places is None:
            return sent
        silent = [turn for turn in sent if not turn.first_output]
        free_places = max(0, self._places - (len(sent) - len(silent)))
        return [turn for turn in sent if turn not in silent[free_places:]]

    def _writers(self, now: float, running: Sequence[TurnReport], reading: Reading) -> list[TurnReport]:
        """Those whose reply has begun, also where it is not streamed or is held back."""
        writers = [turn for turn in running if turn.first_output or self._courses[turn.number].writing_since]
        for turn in running:
            course = self._courses[turn.number]
            has_run_a_while = now - (course.queued_until or course.sent or now) >= _UNSEEN_SECONDS
            if turn not in writers and len(writers) < reading.writers and has_run_a_while:
                course.writing_since = now
                course.is_share_guessed = True
                writers.append(turn)
        return writers

    def _share_out_tokens(self, writers: Sequence[TurnReport], reading: Reading) -> None:
        written = reading.written_tokens or 0
        new_tokens = max(0, written - self._written_tokens)
        self._written_tokens = written
        for turn in writers:
            course = self._courses[turn.number]
            course.counted_tokens += new_tokens / len(writers)
            course.is_share_guessed |= len(writers) > 1

    def _writing(self, turn: TurnReport, reading: Reading, writers: int) -> OpenRequest:
        course = self._courses[turn.number]
        tokens = course.counted_tokens
        if not tokens:
            tokens = (turn.thinking_characters + turn.answer_characters) * TOKENS_A_CHARACTER
        elif turn.thinking and turn.thinking_characters > course.thinking_characters and not turn.answering:
            course.thinking_tokens_a_character = tokens / turn.thinking_characters
        course.thinking_characters = turn.thinking_characters
        thinking = round(min(tokens, turn.thinking_characters * course.thinking_tokens_a_character))
        answer = round(tokens) - thinking
        is_thinking = turn.thinking and (turn.answering or answer < _UNSEEN_TOKENS)
        return structs.replace(
            self._plain(turn),
            stage="thinking" if is_thinking else "answering",
            thinking=is_thinking,
            thinking_tokens=thinking,
            answer_tokens=answer,
            tokens_estimated=course.is_share_guessed or not course.counted_tokens,
            tok_s=round(reading.decode_tok_s / writers, 1) if reading.decode_tok_s else None,
            context_tokens=self._likely_prompt(turn) + thinking + answer,
        )

    def _reading(self, turn: TurnReport, reading: Reading, readers: int) -> OpenRequest:
        """The engine's progress is that of all prompts together, so it is shown only for a single one."""
        if readers == 1 and reading.prefill_tok_s:
            self._courses[turn.number].prefill_tok_s = reading.prefill_tok_s
        request = structs.replace(self._plain(turn), stage="reading")
        if readers > 1 or reading.activity is None:
            return request
        progress = reading.activity.prefill
        to_read = progress.total_tokens if progress else None
        return structs.replace(
            request,
            reading=progress,
            tok_s=reading.prefill_tok_s or None,
            context_tokens=max(request.context_tokens or 0, to_read or 0),
        )

    def _waiting(
        self, turn: TurnReport, turns: Sequence[TurnReport], ahead: Sequence[OpenRequest], engine: Snapshot
    ) -> OpenRequest:
        request = self._plain(turn)
        waiting_for = _reason_to_wait(turn, ahead, engine)
        if waiting_for == "load":
            return structs.replace(request, stage="loading", waiting_for="load")
        request = structs.replace(request, waiting_for=waiting_for)
        named = [self._plain(each) for each in (*turns, *self._ended) if each.number == turn.behind]
        blocker = next(iter((*named, *ahead)), None)
        if waiting_for in ("warm_up", "restore") or blocker is None:
            return request
        return structs.replace(request, behind=name_of_blocker(request, blocker))

    def _plain(self, turn: TurnReport) -> OpenRequest:
        course = self._courses.get(turn.number) or Course(turn.began)
        writing_began = turn.first_output or course.writing_since
        return OpenRequest(
            number=turn.number,
            client=turn.client,
            began=turn.began,
            kind=turn.kind,
            conversation=turn.conversation,
            session=turn.session,
            project=turn.project,
            name=project_name(turn.project, turn.client),
            answering=turn.answering,
            cold_cause=turn.cold_cause,
            cold_detail=turn.cold_detail,
            prefill_tok_s=course.prefill_tok_s,
            first_token_seconds=round(writing_began - turn.began, 3) if writing_began else None,
            context_tokens=self._likely_prompt(turn),
        )


def _reason_to_wait(turn: TurnReport, ahead: Sequence[OpenRequest], engine: Snapshot) -> WaitingFor:
    if turn.sent or turn.waiting_for is None:
        return "turn"
    if turn.waiting_for not in ("load", "other_model"):
        return turn.waiting_for
    if ahead:  # the engine is replaced only once they have ended
        return "turn" if turn.waiting_for == "load" else "other_model"
    return turn.waiting_for if engine.state == "ready" else "load"


def with_requests(
    activity: Activity | None, requests: tuple[OpenRequest, ...], *, serves_others: bool
) -> Activity | None:
    """The activity with these turns, and with counts that agree with them.

    An engine that is not ready has no activity. One that `serves_others` counts their requests too.
    """
    if not requests:
        return activity
    activity = activity or Activity(phase="waiting")
    waiting = sum(request.is_waiting for request in requests)
    running = len(requests) - waiting
    if serves_others:
        running = max(running, activity.running or 0)
        waiting = max(waiting, activity.waiting or 0)
    return structs.replace(activity, requests=requests, running=running, waiting=waiting)
