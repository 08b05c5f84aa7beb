"""An engine in simulated time: the tokens that it really commits, and its reports of them in each wording."""

import json
import random
from dataclasses import dataclass

from engine_runner.families.ninfer.reports import read_ninfer_line
from engine_runner.families.ninfer.request_log import read_record
from engine_runner.monitor.tracker import Tracker

INTERVAL = 0.25
WORDINGS = ("log", "august", "september", "current")


@dataclass
class Run:
    began: float
    prompt: int
    chunks: list
    """(time, tokens) for each chunk of the prompt."""
    commits: list
    """(time, tokens) for each round after the first token."""

    @property
    def first_token(self):
        return self.chunks[-1][0]

    @property
    def last_token(self):
        return self.commits[-1][0]

    def committed(self, start, end):
        return sum(tokens for time, tokens in self.commits if start < time <= end)


def simulate(seed, *, tok_s=150.0, seconds=10.0, prompt=300, prefill_tok_s=2000.0, chunk=512):
    dice = random.Random(seed)
    began = 1000 + dice.random()
    ends = [*range(chunk, prompt, chunk), prompt]
    chunks = [
        (began + end / prefill_tok_s, end - start) for start, end in zip([0, *ends], ends, strict=False)
    ]
    time, commits = chunks[-1][0], []
    while time < chunks[-1][0] + seconds:
        time += dice.uniform(0.9, 1.1) * 2.5 / tok_s
        commits.append((time, dice.randint(1, 4)))
    return Run(began, prompt, chunks, commits)


def replay(run, wording, likely_totals=()):
    """The live reading at each twentieth of a second, as (time, reading)."""
    reports = [(run.began, _started(wording)), (run.last_token, _done(run, wording))]
    end = 1000.0
    while (end := end + INTERVAL) < run.last_token + INTERVAL:
        if end > run.began:
            reports.append((end, _throughput(run, end, wording)))
    reports.sort(key=lambda report: report[0])
    tracker, now = Tracker(concurrency=1), 1000.0
    while (now := now + 0.05) < run.last_token + 3:
        while reports and reports[0][0] <= now:
            time, report = reports.pop(0)
            if wording == "log":
                tracker.feed(
                    read_record(json.dumps(report | {"timestamp_unix_ms": time * 1000}).encode(), now)
                )
            else:
                tracker.feed(read_ninfer_line(f"2026-01-01 00:00:00.000  INFO  {report}", time))
        yield now, tracker.read(now, likely_totals=likely_totals)


def _started(wording):
    return {
        "log": {"event": "request_start", "request": {"request_id": 1}},
        "august": "[req 1] openai_chat_completions stream msgs=1 → submitted",
        "september": 'request id=1 status=submitted protocol="openai_chat_completions"',
        "current": "req#1 started | openai-chat stream | 1 message",
    }[wording]


def _done(run, wording):
    output, decode = run.committed(0, run.last_token) + 1, run.last_token - run.first_token
    rate = (output - 1) / decode
    return {
        "log": {
            "event": "request_done",
            "request": {"request_id": 1},
            "result": {"prompt_tokens": run.prompt, "completion_tokens": output},
            "timings_seconds": {"decode": decode},
        },
        "august": f"[req 1] done finish=stop_token prompt={run.prompt} gen={output} decode={rate:.1f}tok/s",
        "september": f"request id=1 status=done completion_tokens={output} "
        f"decode_tokens_per_second={rate:.3f}",
        "current": f"req#1 done | openai-chat | stop token | output {output:,} | decode {_short(rate)} tok/s",
    }[wording]


def _short(rate):
    return f"{rate:.1f}" if rate < 1000 else f"{rate / 1000:.2f}k"


def _throughput(run, end, wording):
    decoded = run.committed(end - INTERVAL, end)
    read = sum(tokens for time, tokens in run.chunks if end - INTERVAL < time <= end)
    running, prefilling = int(end < run.last_token), int(end < run.first_token)
    states = f"running={running} prefilling={prefilling} decode_ready={running - prefilling} waiting=0"
    clauses = [
        "throughput | 250 ms",
        read and f"prefill {_short(read / INTERVAL)} tok/s ({read:,} tok)",
        decoded and f"decode {_short(decoded / INTERVAL)} tok/s ({decoded:,} tok)",
        f"running {running}" + " (prefill 1)" * prefilling,
    ]
    return {
        "log": {
            "event": "throughput",
            "interval_seconds": INTERVAL,
            "tokens": {"computed_prefill": read, "committed_decode": decoded},
            "scheduler": {"running": running, "prefilling": prefilling, "waiting": 0},
        },
        "august": f"throughput interval=0.250s prefill={read / INTERVAL:.1f}tok/s "
        f"decode={decoded / INTERVAL:.1f}tok/s {states} avg_decode_batch=n/a",
        "september": f"throughput interval_ms=250.000 computed_prefill_tokens={read} "
        f"committed_decode_tokens={decoded} {states}",
        "current": " | ".join(filter(None, clauses)),
    }[wording]
