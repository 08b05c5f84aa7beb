"""`status --watch`: the live panel in a terminal."""

import contextlib
import threading
import time
from collections.abc import Iterator, Sequence

from rich.console import RenderableType
from rich.live import Live
from rich.table import Table
from rich.text import Text

from engine_runner.cli.feed import snapshots_across_runners
from engine_runner.cli.output import out
from engine_runner.client import Client, Gpu, Snapshot, TrayError
from engine_runner.formats.progress import context_in_use
from engine_runner.formats.units import UNKNOWN, format_bytes, format_duration, format_rate, format_share
from engine_runner.formats.wording import describe_state
from engine_runner.protocol.metrics import Activity, PrefillProgress, ReadSeries, Series, shown_gpu

_FRAME_SECONDS = 0.5
_LINE_SECONDS = 1.0
_BAR_CELLS = 40
_CHART_SECONDS = 60


def watch(client: Client) -> None:
    """Until Ctrl-C. It never starts a runner. Into a pipe it prints a line for each change."""
    with contextlib.suppress(KeyboardInterrupt, BrokenPipeError):
        if out.is_terminal and not out.is_dumb_terminal:
            _show_panel(client)
        else:
            _print_lines(client)


def _show_panel(client: Client) -> None:
    with Live(console=out, auto_refresh=False) as live:
        for snapshot in _latest(client, _FRAME_SECONDS):
            series = None
            with contextlib.suppress(TrayError):
                series = client.call(ReadSeries(_CHART_SECONDS), spawn=False)
            live.update(panel(snapshot, series, out.width, plain=out.options.ascii_only), refresh=True)


def _print_lines(client: Client) -> None:
    said = ""
    for snapshot in _latest(client, _LINE_SECONDS):
        if (line := summary(snapshot)) != said:
            said = line
            out.print(f"{time.strftime('%H:%M:%S')}  {line}")


def _latest(client: Client, interval: float) -> Iterator[Snapshot]:
    """The newest snapshot at a steady pace, across runners that come and go."""
    newest = [client.status()]

    def follow() -> None:
        for snapshot in snapshots_across_runners(client, watching=True):
            newest[0] = snapshot

    threading.Thread(target=follow, daemon=True, name="watch").start()
    while True:
        yield newest[0]
        time.sleep(interval)


def summary(snapshot: Snapshot) -> str:
    parts = [describe_state(snapshot)]
    if activity := snapshot.activity:
        parts.append(f"decode {format_rate(snapshot.decode_tok_s)} tok/s")
        parts.append(f"prefill {_prefill(snapshot.prefill_tok_s, activity.prefill)}")
        parts.append(_requests(activity))
        parts += [f"{each.name}: {each.sentence}" for each in activity.requests]
    if gpu := shown_gpu(snapshot.gpus, snapshot.gpu_uuid):
        parts.append(f"VRAM {format_bytes(gpu.used_bytes)} of {format_bytes(gpu.total_bytes)}")
    parts += [problem.title for problem in (snapshot.error, *snapshot.notices) if problem]
    return " | ".join(parts)


def panel(snapshot: Snapshot, series: Series | None, width: int, *, plain: bool = False) -> RenderableType:
    """`plain` is for a terminal that has no block characters."""
    activity, cells = snapshot.activity or Activity(), max(10, width - 16)
    points = series.points[-min(cells, _CHART_SECONDS) :] if series else ()
    rows: list[tuple[str, Text | str]] = [
        ("State", ", ".join(filter(None, (describe_state(snapshot), snapshot.model_id)))),
        ("Decode", Text(f"{format_rate(snapshot.decode_tok_s)} tok/s", "bold")),
        ("", _chart([point.decode_tok_s for point in points], plain)),
        ("Prefill", _prefill(snapshot.prefill_tok_s, activity.prefill)),
        ("First token", format_duration(activity.first_token_seconds)),
        ("Context", _context(activity, snapshot.context_tokens)),
        ("Cache reuse", format_share(activity.cache_reuse)),
        ("Guesses kept", format_share(activity.draft_acceptance)),
        ("Requests", _requests(activity)),
        *(("", f"{each.name}: {each.sentence}") for each in activity.requests),
    ]
    if gpu := shown_gpu(snapshot.gpus, snapshot.gpu_uuid):
        rows += [("GPU", _card(gpu)), ("VRAM", _memory(gpu)), ("", _bar(gpu, min(cells, _BAR_CELLS), plain))]
    else:
        rows.append(("GPU", "no NVIDIA GPU found"))
    if snapshot.error:
        rows.append(("Problem", Text(f"{snapshot.error.title} {snapshot.error.hint}", "red")))
    rows += [("Note", Text(f"{notice.title} {notice.hint}", "yellow")) for notice in snapshot.notices]
    table = Table.grid(padding=(0, 2))
    table.add_column(style="dim", no_wrap=True)
    table.add_column()
    for label, value in rows:
        table.add_row(label, Text.assemble(value))
    return table


def _chart(values: Sequence[float | None], plain: bool) -> Text:
    marks, peak = "_.-=*#" if plain else "▁▂▃▄▅▆▇█", max((value or 0 for value in values), default=0)
    line = "".join(" " if v is None else marks[round(v / (peak or 1) * (len(marks) - 1))] for v in values)
    scale = f"\nlast {len(values)} s, peak {format_rate(peak)} tok/s" if peak else ""
    return Text.assemble((line, "green"), (scale, "dim"))


def _prefill(tok_s: float | None, progress: PrefillProgress | None) -> str:
    parts = [f"{format_rate(tok_s)} tok/s"]
    if progress and progress.total_tokens:
        about = "about " if progress.estimated else ""
        parts.append(f"{progress.done_tokens:,} of {about}{progress.total_tokens:,} tokens")
        if progress.seconds_left is not None:
            parts.append(f"{about}{format_duration(progress.seconds_left)} left")
    elif progress and progress.done_tokens:
        parts.append(f"{progress.done_tokens:,} tokens so far")
    return ", ".join(parts)


def _requests(activity: Activity) -> str:
    return UNKNOWN if activity.running is None else f"{activity.running} running, {activity.waiting} waiting"


def _context(activity: Activity, total: int | None) -> str:
    used, is_estimate = context_in_use(activity)
    if used is None or not total:
        return UNKNOWN
    return f"{'about ' if is_estimate else ''}{used:,} of {total:,} tokens ({used / total:.0%})"


def _card(gpu: Gpu) -> str:
    def known(value: float | None) -> str:
        return UNKNOWN if value is None else f"{value:.0f}"

    power = f"{known(gpu.power_watts)} of {known(gpu.power_limit_watts)} W"
    held = f", held back by {' and '.join(gpu.throttled_by)}" if gpu.throttled_by else ""
    name = gpu.name or gpu.uuid
    return f"{name}: load {known(gpu.load_percent)}%, {known(gpu.temperature_c)} °C, {power}{held}"


def _memory(gpu: Gpu) -> str:
    engine = format_bytes(gpu.engine_bytes) + (" (estimated)" if gpu.split_derived else "")
    others, free = format_bytes(gpu.other_bytes), format_bytes(gpu.free_bytes)
    return f"engine {engine}, other programs {others}, free {free}"


def _bar(gpu: Gpu, cells: int, plain: bool) -> Text:
    if not gpu.total_bytes or gpu.used_bytes is None:
        return Text()
    engine, used = (
        round(cells * count / gpu.total_bytes) for count in (gpu.engine_bytes or 0, gpu.used_bytes)
    )
    marks = "#+." if plain else "█▒░"
    return Text.assemble(
        (marks[0] * engine, "green"),
        (marks[1] * (used - engine), "blue"),
        (marks[2] * (cells - used), "dim"),
        f" {format_bytes(gpu.total_bytes)}",
    )
