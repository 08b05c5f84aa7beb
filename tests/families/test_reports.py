import json
import stat
import sys
from datetime import datetime

import pytest

from engine_runner.families.events import ContextUsed, Finished, Started, Tick
from engine_runner.families.llama_cpp.reports import LlamaLines, LlamaSlots
from engine_runner.families.ninfer import request_log
from engine_runner.families.ninfer.reports import NinferSlots, read_ninfer_line
from engine_runner.families.ninfer.request_log import RequestLog, read_record

DONE = (
    "[2026-08-30 21:44:30.704] [info] ninfer-serve: [req 2] done finish=tool_calls tool_calls=1 prompt=9000 "
    "gen=1201 cache=3000 reuse=x ttft=64000ms prefill=1500.0tok/s decode=80.0tok/s wall=79.00s "
    "speculative=mtp 2.50tok/round (50.0%)",
    "[ts] [info] [ninfer-serve] request id=2 status=done finish_reason=stop_token prompt_tokens=9000 "
    "completion_tokens=1201 prefix_cache_hit_tokens=3000 prefix_reuse_path=x ttft_ms=64000.000 "
    "duration_ms=79000.000 prefill_tokens_per_second=1500.000 decode_tokens_per_second=80.000",
    "\x1b[32mINFO\x1b[0m  req#2 done | openai-chat | stop token | prompt \x1b[1m9,000\x1b[0m "
    "| output 1,201 | "
    "cache 3,000 (33.3%, long anchor) | TTFT 1m 4.0s | total 1m 19.0s | queue 1m 0.0s "
    "| prefill 1.50k tok/s | "
    "decode 80.0 tok/s | mixed speculation accepted 1,000/2,000 (50.0%)",
)


@pytest.mark.parametrize(("line", "acceptance"), list(zip(DONE, (0.5, None, 0.5), strict=True)))
def test_every_wording_gives_the_same_request(line, acceptance):
    event = read_ninfer_line(line, 5)
    usage = event.usage
    assert (event.request_id, event.outcome, usage.draft_acceptance) == (2, "done", acceptance)
    assert (usage.prompt_tokens, usage.cached_tokens, usage.output_tokens) == (9000, 3000, 1201)
    assert (usage.queue_seconds, usage.prefill_seconds, usage.decode_seconds) == (60, 4, 15)
    assert (usage.first_token_seconds, usage.total_seconds, usage.decode_tok_s) == (64, 79, 80)


@pytest.mark.parametrize(
    ("line", "outcome"),
    [
        ("[req 3] error client disconnected", "cancelled"),
        ("[req 3] error inference request expired while waiting for admission", "failed"),
        ("[req 3] rejected phase=prepare status=400 message=bad [req 9] done gen=5", "refused"),
        ("request id=3 status=cancelled phase=transport", "cancelled"),
        ("req#3 failed during generation | openai-chat | HTTP 500", "failed"),
        ("req#3 rejected during prepare | openai-chat stream | HTTP 429", "refused"),
    ],
)
def test_other_endings(line, outcome):
    assert read_ninfer_line(line, 5) == Finished(5, 3, outcome)


def test_a_prompt_that_was_dropped_half_read_has_no_rate():
    line = "[req 2] done finish=cancelled prompt=9000 gen=0 cache=0 ttft=0ms prefill=19000.0tok/s decode=n/a"
    event = read_ninfer_line(line, 5)
    assert (event.outcome, event.usage.prefill_tok_s, event.usage.first_token_seconds) == (
        "cancelled",
        None,
        None,
    )


def test_a_rounded_interval_is_recovered_from_the_rate():
    tick = read_ninfer_line("throughput | 1.0s | decode 100.0 tok/s (104 tok) | running 3 | waiting 2", 5)
    assert tick == Tick(time=5, seconds=1.04, decode_tokens=104, running=3, waiting=2)


def record(event, **fields):
    return json.dumps({"event": event, "timestamp_unix_ms": 1000, **fields}).encode() + b"\n"


def started(number):
    return record("request_start", request={"request_id": number})


def test_a_logged_request_gives_its_queue_time_and_ignores_unknown_fields():
    timings = {"prepare": 0.5, "ttft": 6.5, "prefill": 2, "decode": 1, "total": 7.5}
    result = {"prompt_tokens": 500, "completion_tokens": 81, "generated_token_ids": [1, 2]}
    usage = read_record(record("request_done", result=result, timings_seconds=timings), 1).usage
    assert (usage.queue_seconds, usage.prefill_tok_s, usage.decode_tok_s) == (4, 250, 80)
    told = record(
        "request_done", result=result, timings_seconds=timings, engine_timing={"queue_wait_seconds": 3}
    )
    assert read_record(told, 1).usage.queue_seconds == 3


def test_a_far_clock_is_replaced_by_ours():
    assert (read_record(started(1), 2).time, read_record(started(1), 500).time) == (1, 500)
    stamp = datetime(2026, 8, 30, 21, 44, 30, 704_000).timestamp()
    assert (read_ninfer_line(DONE[0], stamp + 1).time, read_ninfer_line(DONE[0], 500).time) == (stamp, 500)


def append(path, content):
    with path.open("ab") as file:
        file.write(content)


def test_the_log_is_followed_from_this_launch_through_half_lines_and_junk(tmp_path):
    log = RequestLog(tmp_path / "requests.jsonl")
    assert (log.read(1), log.in_use) == ([], False)
    append(
        log.path, record("server_start") + started(1) + record("server_start") + started(2) + started(3)[:20]
    )
    assert (log.read(1), log.in_use) == ([Started(1, 2)], True)
    append(
        log.path,
        started(3)[20:] + b"\xff junk\n[]\n" + record("new_kind") + started(4).replace(b"\n", b"\r\n"),
    )
    assert log.read(1) == [Started(1, 3), Started(1, 4)]


def test_the_log_stays_bounded_and_loses_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr(request_log, "BUSY_LIMIT_BYTES", 1000)
    log, seen = RequestLog(tmp_path / "requests.jsonl"), []
    with log.path.open("ab", buffering=0) as engine:
        engine.write(record("server_start"))
        for number in range(100):
            engine.write(started(number))
            log.empty_beyond(0)  # unread, so it must stay
            seen += [event.request_id for event in log.read(1)]
            assert log.path.stat().st_size <= 1000
    assert seen == list(range(100))


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has access lists instead of modes")
def test_the_log_becomes_owner_only(tmp_path):
    log = RequestLog(tmp_path / "requests.jsonl")
    log.path.touch(0o644)
    log.protect()
    assert stat.S_IMODE(log.path.stat().st_mode) == 0o600


def llama(*messages):
    reader = LlamaLines()
    lines = (
        f"0.01.000.000 I slot x: id  0 | task 7 | {text}" if text[:1] == "+" else text for text in messages
    )
    return [event for line in lines if (event := reader.read(line.replace("+", ""), 1))]


def test_llama_timings_span_several_lines():
    began, ended = llama(
        "+processing task, is_child = 0",
        "+",
        "prompt eval time =     500.00 ms /    50 tokens (   10.00 ms per token,   100.00 tokens per second)",
        "       eval time =    2000.00 ms /    40 tokens (   50.00 ms per token,    20.00 tokens per second)",
        "draft acceptance rate = 0.62500 (   10 accepted /    16 generated)",
        "+stop processing: n_tokens = 789, truncated = 0",
    )
    usage = ended.usage
    assert began == Started(1, 7)
    assert (usage.prompt_tokens, usage.cached_tokens, usage.output_tokens) == (750, 700, 40)
    assert (usage.prefill_tok_s, usage.decode_tok_s, usage.draft_acceptance) == (100, 20, 0.625)


def test_llama_tasks_that_end_without_timings():
    release = "+stop processing: n_tokens = 9, truncated = 0"
    assert llama("+processing task", release)[-1].outcome == "cancelled"
    assert (
        llama("+processing task", "E srv send_error: task id = 7, error: x", release)[-1].outcome == "refused"
    )


def test_llama_progress_allows_for_the_cached_part():
    line = "+prompt processing, n_tokens = {:6}, progress = {}, t =   4.00 s / 250.00 tokens per second"
    *_, last = llama("+processing task", line.format(1000, 0.70), line.format(2000, 0.80))
    assert (last.done_tokens, last.total_tokens, last.tok_s) == (2000, 4000, 250)


def test_llama_slots_ignore_the_previous_tasks_count():
    reader = LlamaSlots()

    def poll(time, count, busy=True):
        slots = [{"is_processing": busy, "id_task": 9, "next_token": [{"n_decoded": count}]}, {"id": 1}]
        (tick,) = reader.read(json.dumps(slots).encode(), time)
        return tick.decode_tokens, tick.running, tick.decoding

    assert [poll(1, 500), poll(2, 500), poll(3, 2), poll(4, 30), poll(5, 33, busy=False)] == [
        (0, 1, False),
        (0, 1, False),
        (2, 1, True),
        (28, 1, True),
        (0, 0, False),
    ]


def test_ninfer_slots_give_exact_progress():
    lane = {
        "state": "prefill",
        "prompt_tokens": 9000,
        "prompt_done": 5000,
        "reused": 4000,
        "n_ctx_used": 5000,
    }
    progress, context = NinferSlots().read(json.dumps({"slots": [{"state": "idle"}, lane]}).encode(), 1)
    assert (progress.done_tokens, progress.total_tokens, progress.exact) == (1000, 5000, True)
    assert context == ContextUsed(1, 5000)
