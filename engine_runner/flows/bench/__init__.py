"""Measures the engine as it is set up: decode, prefill and first-token time, warm and cold."""

import threading
from collections.abc import Sequence
from datetime import date
from statistics import median
from typing import Literal

from engine_runner import __version__
from engine_runner.client import Client, Snapshot, TrayError
from engine_runner.families.known import FAMILIES
from engine_runner.flows.bench.session import Session, TurnPair, wait_unless_cancelled
from engine_runner.formats.units import counted
from engine_runner.protocol.bench import BenchPlan, BenchResult, BenchSetting, Figure, Measure
from engine_runner.protocol.codes import Code
from engine_runner.protocol.history import RequestRecord
from engine_runner.protocol.lifecycle import DescribeComputer, StartEngine
from engine_runner.protocol.metrics import shown_gpu
from engine_runner.protocol.operation import Progress, Report
from engine_runner.protocol.serving import Served

EVICTION_WARNING = (
    "The benchmark evicts the engine's cache, so the next turn of each open conversation will be slow."
)
OVERLAP_NOTE = "Other requests ran during the benchmark, so the figures may be low."

_LEAST_DEPTH = 128
_MOST_DEPTHS = 16
_MOST_RUNS = 20
_LEAST_OUTPUT_TOKENS = 16
_SECOND_TURN_TOKENS = 100
_DEPTH_SLACK = 1.05
_WIDE_SPREAD = 0.2


def run_bench(
    client: Client,
    plan: BenchPlan | None = None,
    report: Report | None = None,
    cancel: threading.Event | None = None,
) -> BenchResult:
    """Blocks. Starts the engine if need be, and leaves it running."""
    cancel, report = cancel or threading.Event(), report or (lambda _: None)
    report(Progress("Benchmark", "starting the engine"))
    _, served, plan = prepare(client, plan or BenchPlan(), cancel)
    session = Session(client, served, cancel)
    report(Progress("Benchmark", "warming up"))
    session.warm_up()
    results: dict[int, list[TurnPair]] = {depth: [] for depth in plan.depths}
    # Depths take turns, so that a card that heats up, or a busy minute, touches them all alike.
    steps = [(run, depth) for run in range(plan.runs) for depth in plan.depths]
    for done, (run, depth) in enumerate(steps):
        report(Progress("Benchmark", f"run {run + 1} at {depth:,} tokens", done, len(steps), "steps"))
        results[depth].append(session.converse(depth, plan.output_tokens or 0, run))
    report(Progress("Benchmark", "done", finished=True))
    figures = tuple(figure for depth, runs in results.items() for figure in summarise(depth, runs))
    everything = [conversation for runs in results.values() for conversation in runs]
    return BenchResult(
        setting=describe_setting(client, client.status(), served),
        plan=plan,
        figures=figures,
        method=_method(plan),
        notes=_notes(figures, everything, plan),
    )


def prepare(client: Client, plan: BenchPlan, cancel: threading.Event) -> tuple[Snapshot, Served, BenchPlan]:
    """A ready and idle engine, and the whole plan for it."""
    if expected := client.status().served:
        complete_plan(plan, expected)  # a mistake is better found before the model has loaded
    snapshot = wait_unless_cancelled(lambda: client.call(StartEngine()), cancel)
    if snapshot.open_requests or snapshot.served is None:
        raise TrayError(
            Code.ENGINE_BUSY,
            "The engine is busy, which would spoil the figures.",
            "Try again when it is idle.",
        )
    return snapshot, snapshot.served, complete_plan(plan, snapshot.served)


def complete_plan(plan: BenchPlan, served: Served) -> BenchPlan:
    """Fill in the defaults, and refuse what the served context cannot hold."""
    output = plan.output_tokens if plan.output_tokens is not None else 48 if served.starter else 256
    deepest = int((served.context_tokens - 2 * output - _SECOND_TURN_TOKENS) / _DEPTH_SLACK)
    usual = (256, 1024) if served.starter else FAMILIES[served.family].bench_depths
    depths = tuple(sorted(set(plan.depths or [depth for depth in usual if depth <= deepest] or [deepest])))
    if not 1 <= plan.runs <= _MOST_RUNS:
        raise _bad_plan(f"{plan.runs} is no usable number of runs.", f"Use 1 to {_MOST_RUNS}.")
    if output < _LEAST_OUTPUT_TOKENS:
        raise _bad_plan(
            f"{output} output tokens are too few to time.", f"Use {_LEAST_OUTPUT_TOKENS} or more."
        )
    if deepest < _LEAST_DEPTH:
        raise _bad_plan(
            f"A context of {served.context_tokens:,} tokens cannot hold two answers of {output:,}.",
            "Ask for fewer output tokens.",
        )
    if depths[0] < _LEAST_DEPTH or depths[-1] > deepest or len(depths) > _MOST_DEPTHS:
        raise _bad_plan(
            f"These depths do not suit a context of {served.context_tokens:,} tokens.",
            f"Give at most {_MOST_DEPTHS} depths, each from {_LEAST_DEPTH} to {deepest:,}.",
        )
    return BenchPlan(depths=depths, runs=plan.runs, output_tokens=output)


def describe_setting(client: Client, snapshot: Snapshot, served: Served) -> BenchSetting:
    gpu = shown_gpu(snapshot.gpus, snapshot.gpu_uuid)
    computer = client.call(DescribeComputer())
    hardware, system = f"CPU ({computer.processor})", computer.system
    if snapshot.machine.kind == "attached":
        hardware, system = "An attached server", "system unknown"
    elif gpu and (snapshot.gpu_uuid or gpu.engine_bytes):
        limit = gpu.power_limit_watts and f"{gpu.power_limit_watts:.0f} W limit"
        driver = gpu.driver_version and f"driver {gpu.driver_version}"
        hardware = ", ".join(part for part in (gpu.name or "NVIDIA GPU", limit, driver) if part)
    return BenchSetting(
        date=date.today().isoformat(),
        app_version=__version__,
        family=served.family,
        model=served.model_id,
        profile=snapshot.profile,
        context_tokens=served.context_tokens,
        hardware=hardware,
        system=system,
    )


def summarise(depth: int, runs: Sequence[TurnPair]) -> list[Figure]:
    cold, warm = [run.cold for run in runs], [run.warm for run in runs]
    figures = (
        _figure("decode_code", depth, [r for r in warm if _long_enough(r)], "decode_tok_s"),
        _figure("decode_prose", depth, [r for r in cold if _long_enough(r)], "decode_tok_s"),
        _figure("prefill", depth, cold, "prefill_tok_s"),
        _figure("first_token_cold", depth, cold, "first_token_seconds"),
        _figure("first_token_warm", depth, warm, "first_token_seconds"),
    )
    return [figure for figure in figures if figure]


def _long_enough(record: RequestRecord) -> bool:
    return (record.output_tokens or 0) >= _LEAST_OUTPUT_TOKENS


def _figure(measure: Measure, depth: int, records: Sequence[RequestRecord], field: str) -> Figure | None:
    samples = tuple(round(value, 4) for record in records if (value := getattr(record, field)) is not None)
    if not samples:
        return None
    unit: Literal["tok/s", "s"] = "s" if field == "first_token_seconds" else "tok/s"
    drafts = [r.draft_acceptance for r in records if r.draft_acceptance is not None]
    reuse = [
        r.cached_tokens / r.prompt_tokens for r in records if r.prompt_tokens and r.cached_tokens is not None
    ]
    return Figure(
        measure=measure,
        depth=depth,
        prompt_tokens=round(median(record.prompt_tokens or 0 for record in records)),
        unit=unit,
        median=median(samples),
        low=min(samples),
        high=max(samples),
        samples=samples,
        draft_acceptance=round(median(drafts), 3) if drafts and field == "decode_tok_s" else None,
        cache_reuse=round(median(reuse), 3) if reuse and unit == "s" else None,
    )


def _method(plan: BenchPlan) -> str:
    return (
        f"Median and range of {counted(plan.runs, 'run')} after a warm-up, at temperature 0 with "
        "thinking off. A run is two turns through the gateway: a new prompt of the stated depth answered in "
        f"prose (cold), then a follow-up answered in code (warm), each of up to {plan.output_tokens} tokens. "
        "Counts and times are the engine's own."
    )


def _notes(figures: Sequence[Figure], runs: Sequence[TurnPair], plan: BenchPlan) -> tuple[str, ...]:
    records = [record for run in runs for record in (run.cold, run.warm)]
    rates = [figure for figure in figures if figure.unit == "tok/s"]
    warm = [figure for figure in figures if figure.measure == "first_token_warm"]
    notes = {
        OVERLAP_NOTE: any(record.overlapped for record in records),
        "Some answers ended early. Those too short to time are left out.": not all(
            map(_long_enough, records)
        ),
        f"Runs differ by more than {_WIDE_SPREAD:.0%}: take more runs, on an idle machine.": any(
            figure.high - figure.low > _WIDE_SPREAD * figure.median for figure in rates
        ),
        "The warm turns found little in the cache, so they were not really warm.": any(
            figure.cache_reuse is not None and figure.cache_reuse * figure.prompt_tokens < figure.depth / 2
            for figure in warm
        ),
        "One run shows no spread.": plan.runs == 1,
    }
    return tuple(note for note, applies in notes.items() if applies)


def _bad_plan(title: str, hint: str) -> TrayError:
    return TrayError(Code.BAD_BENCH_PLAN, title, hint)
