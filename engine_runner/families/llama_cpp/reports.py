"""What llama-server says of its tasks on stderr, and at /slots: its only live count of decoded tokens."""

import re
from dataclasses import dataclass

import msgspec
from msgspec import Struct

from engine_runner.families.events import Event, Finished, Prefilled, Started, Tick, Usage

_TASK = re.compile(r"\| task (\d{1,18}) \|")
_ERROR = re.compile(r"send_error: task id = (\d{1,18})")
_DECIMAL = r"\d{1,12}\.\d{1,12}"
_TIMING = re.compile(
    rf"(prompt )?eval time = +({_DECIMAL}) ms / +(\d{{1,12}}) tokens \(.*?, +({_DECIMAL}) tokens per second"
)
_PROGRESS = re.compile(
    rf"prompt processing, n_tokens = +(\d{{1,12}}), progress = ({_DECIMAL})(?:.* / +({_DECIMAL}) tokens per)?"
)
_ACCEPTANCE = re.compile(rf"draft acceptance(?: rate)? = +({_DECIMAL})")
_RELEASE = re.compile(r"stop processing: n_(?:tokens|past) = (\d{1,12})")
_LONGEST_LINE = 400


@dataclass(frozen=True)
class _Timing:
    seconds: float
    tokens: int
    tok_s: float


@dataclass
class _Task:
    prefill: _Timing | None = None
    decode: _Timing | None = None
    acceptance: float | None = None
    first_progress: tuple[int, float] | None = None
    refused: bool = False


class LlamaLines:
    """Keeps state, because a task's timings are spread over lines that do not all name it."""

    def __init__(self) -> None:
        self._tasks: dict[int, _Task] = {}
        self._latest = -1

    def read(self, line: str, now: float) -> Event | None:
        line = line[:_LONGEST_LINE]
        if named := _TASK.search(line) or _ERROR.search(line):
            self._latest = int(named[1])
        if named and "| processing task" in line:
            self._tasks[self._latest] = _Task()
            return Started(now, self._latest)
        if (task := self._tasks.get(self._latest)) is None:
            return None
        if found := _TIMING.search(line):
            timing = _Timing(float(found[2]) / 1000, int(found[3]), float(found[4]))
            task.prefill, task.decode = (timing, None) if found[1] else (task.prefill, timing)
        elif found := _ACCEPTANCE.search(line):
            task.acceptance = float(found[1])
        elif found := _PROGRESS.search(line):
            return _progress(task, int(found[1]), float(found[2]), float(found[3] or 0) or None, now)
        elif found := _RELEASE.search(line):
            del self._tasks[self._latest]
            return _finished(task, self._latest, int(found[1]), now)
        elif _ERROR.search(line):
            task.refused = True
        return None


def _progress(task: _Task, done: int, share: float, tok_s: float | None, now: float) -> Prefilled | None:
    """`done` leaves out the cached tokens and `share` counts them, so it takes two lines to size both."""
    first_done, first_share = task.first_progress = task.first_progress or (done, share)
    if share <= 0:
        return None
    prompt = (done - first_done) / (share - first_share) if share - first_share >= 0.05 else done / share
    total = done + round(prompt * max(0.0, 1 - share))
    return Prefilled(time=now, done_tokens=done, total_tokens=total, exact=False, tok_s=tok_s)


def _finished(task: _Task, task_id: int, context_tokens: int, now: float) -> Finished:
    prefill, decode = task.prefill, task.decode
    if prefill is None or decode is None:
        return Finished(now, task_id, "refused" if task.refused else "cancelled")
    # The last token is never read back, so the context holds one fewer than the prompt and the output.
    cached = max(0, context_tokens + 1 - decode.tokens - prefill.tokens)
    usage = Usage(
        prompt_tokens=cached + prefill.tokens,
        cached_tokens=cached,
        output_tokens=decode.tokens,
        queue_seconds=0.0,
        prefill_seconds=prefill.seconds,
        decode_seconds=decode.seconds,
        first_token_seconds=prefill.seconds,
        total_seconds=prefill.seconds + decode.seconds,
        prefill_tok_s=prefill.tok_s,
        decode_tok_s=decode.tok_s if decode.tokens > 1 else None,  # one token alone reads as a million
        draft_acceptance=task.acceptance,
    )
    return Finished(now, task_id, "done", usage)


class _NextToken(Struct):
    n_decoded: int = 0


class _LlamaSlot(Struct):
    is_processing: bool = False
    id_task: int = -1
    next_token: list[_NextToken] | _NextToken = []

    @property
    def decoded(self) -> int:
        tokens = self.next_token if isinstance(self.next_token, list) else [self.next_token]
        return tokens[0].n_decoded if tokens else 0


class LlamaSlots:
    """The server answers between two tokens, so the time of each answer is a token's boundary."""

    interval_seconds = 0.2

    def __init__(self) -> None:
        self._counts: dict[int, int] = {}
        self._decoding: set[int] = set()
        self._time: float | None = None

    def read(self, body: bytes, now: float) -> list[Event]:
        slots = msgspec.json.decode(body, type=list[_LlamaSlot])
        counts = {slot.id_task: slot.decoded for slot in slots if slot.is_processing}
        decoded = 0
        # Until its prompt is read, a slot shows its previous task's count. Only a change means decoding.
        for task, count in counts.items():
            before = self._counts.get(task, count)
            if count and count != before:
                decoded += count - before if count > before else count
                self._decoding.add(task)
        self._decoding &= counts.keys()
        seconds = 0 if self._time is None else now - self._time
        self._counts, self._time = counts, now
        prefilling = len(counts) - len(self._decoding)
        return [
            Tick(time=now, seconds=seconds, decode_tokens=decoded, running=len(counts), prefilling=prefilling)
        ]
