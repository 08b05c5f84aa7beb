"""Whatever an engine reports, the live figures can be sent to a window and the requests can be stored."""

import contextlib
import json

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from engine_runner.families.events import Started
from engine_runner.families.failures import recognise_line
from engine_runner.families.known import FAMILIES
from engine_runner.families.llama_cpp.reports import LlamaLines, LlamaSlots
from engine_runner.families.ninfer.reports import NinferSlots, read_ninfer_line
from engine_runner.families.ninfer.request_log import read_record
from engine_runner.formats.json_values import UNREADABLE
from engine_runner.machines.probe import Counters, server_facts
from engine_runner.monitor.ledger import RequestLedger
from engine_runner.monitor.tracker import Reading, Tracker
from engine_runner.storage.history import HistoryStore
from tests.families.test_reports import DONE
from tests.fuzz.damage import damaged_bytes, damaged_text, damaged_values, examples
from tests.standin.serve.failures import MESSAGES

NOW = 1_800_000_000.0
NINFER_LINES = (
    *DONE,
    "req#2 started | openai-chat stream | 3 messages",
    "throughput interval=0.250s prefill=0.0tok/s decode=64.0tok/s running=1 prefilling=0 waiting=0",
    "throughput interval_ms=250.0 computed_prefill_tokens=512 running=1 prefilling=1",
    "throughput | 250 ms | prefill 2k tok/s (500 tok) | decode 64.0 tok/s (16 tok) | running 2 (prefill 1)",
)
LLAMA_LINES = tuple(
    f"I slot x: id  0 | task 7 | {text}"
    for text in (
        "processing task",
        "prompt processing, n_tokens = 256, progress = 0.25, t = 1.00 s / 256.00 tokens per second",
        "prompt processing, n_tokens = 512, progress = 0.50, t = 2.00 s / 256.00 tokens per second",
        "prompt eval time = 4000.00 ms / 1024 tokens ( 3.91 ms per token, 256.00 tokens per second)",
        "eval time = 1000.00 ms / 21 tokens ( 50.00 ms per token, 20.00 tokens per second)",
        "draft acceptance = 0.50",
        "stop processing: n_tokens = 1044",
    )
)
START_LINES = (
    *MESSAGES.values(),
    "minimum Engine runtime reservation requires 900 bytes in addition to 10 bytes of automatic headroom, "
    "but only 800 bytes are available after weights",
    "load        weights                     84.00%     14.00 GiB /      16.67 GiB    10.093 s",
    "phase=weights-materialize status=progress completed_bytes=5 total_bytes=10",
    "ninfer-serve: --spec mtp requires --draft-tokens in [1,5]",
)
_TICK = {"event": "throughput", "interval_seconds": 0.25, "timestamp_unix_ms": NOW * 1000}
RECORDS = (
    {"event": "request_start", "request": {"request_id": 1}},
    _TICK | {"tokens": {"committed_decode": 16}, "scheduler": {"running": 1}},
    _TICK | {"tokens": {"computed_prefill": 512}, "scheduler": {"running": 1, "prefilling": 1}},
    {
        "event": "request_done",
        "request": {"request_id": 1},
        "result": {"prompt_tokens": 500, "completion_tokens": 81, "prefix_cache_hit_tokens": 100},
        "timings_seconds": {"prepare": 0.5, "ttft": 6.5, "prefill": 2, "decode": 1, "total": 7.5},
        "speculative": {"drafted_tokens": 60, "accepted_tokens": 40},
    },
)
LANE = {"state": "prefill", "prompt_tokens": 900, "prompt_done": 300, "reused": 100, "n_ctx_used": 300}
SLOT = {"is_processing": True, "id_task": 9, "next_token": [{"n_decoded": 5}]}


@pytest.fixture
def follow(tmp_path):
    """Takes a source's reports as far as the runner does."""
    history = HistoryStore(tmp_path / "history.db")

    def follow(read, reports):
        tracker, ledger = Tracker(2), RequestLedger(open_turns=list)
        tracker.feed(Started(NOW, 0))
        for step, report in enumerate(reports):
            events = read(report, now := NOW + step / 4)
            for event in events if isinstance(events, list) else filter(None, [events]):
                if finished := tracker.feed(event):
                    ledger.add(finished)
                reading = tracker.read(now, 1, (1000,))
                assert msgspec.json.decode(msgspec.json.encode(reading), type=Reading) == reading
                assert min(reading.decode_tok_s, reading.prefill_tok_s or 0) >= 0
        records = ledger.settle(NOW, final=True)
        assert msgspec.json.decode(msgspec.json.encode(records)) == msgspec.to_builtins(records)
        history.add(records)

    yield follow
    history.close()


def several(strategy):
    return st.lists(strategy, min_size=1, max_size=5)


def as_json(*valid):
    encoded = damaged_values(st.sampled_from(valid)).map(lambda value: json.dumps(value).encode())
    return encoded | encoded | damaged_bytes(encoded)


@examples(150)
@given(several(damaged_text(st.sampled_from(NINFER_LINES), ("| ", "k", "h", " us", "[req 1] ", "=", "n/a"))))
def test_ninfers_lines(follow, lines):
    follow(read_ninfer_line, lines)


@examples(60)
@given(st.tuples(*(damaged_text(st.just(line)) for line in LLAMA_LINES)))
def test_llama_servers_lines(follow, lines):
    follow(LlamaLines().read, (LLAMA_LINES[0], *lines))


@examples(150)
@given(several(as_json(*RECORDS)))
def test_the_request_log(follow, lines):
    follow(read_record, lines)


@examples(80)
@given(st.sampled_from((LlamaSlots, NinferSlots)), several(as_json([SLOT, SLOT], {"slots": [LANE]})))
def test_slots(follow, kind, bodies):
    reader = kind()

    def read(body, now):
        with contextlib.suppress(*UNREADABLE):
            return reader.read(body, now)

    follow(read, bodies)


_NAMES = server_facts().metrics[0]
_PAGE = f'# TYPE {_NAMES.decoded} counter\n{_NAMES.decoded}{{a="b"}} 1.5e3 17\n{_NAMES.running} 1\n'


@examples(80)
@given(several(damaged_text(st.just(_PAGE), ("+Inf", "NaN", "e", _PAGE))))
def test_metrics(follow, pages):
    follow(Counters(_NAMES).read, [page.encode() for page in pages])


@examples(100)
@given(several(damaged_text(st.sampled_from(START_LINES), ("usage:", "{name}", "%"))), st.integers())
def test_start_up_lines_and_last_words(lines, code):
    for dialect in (FAMILIES["august"], FAMILIES["llama.cpp"]):
        for line in lines:
            assert 0 <= (getattr(dialect.read_line(line), "fraction", None) or 0) <= 1
            assert (known := recognise_line(line)) is None or known.problem.hint
        problem = dialect.explain_exit(code, lines)
        assert problem.title
        assert problem.hint
