"""`status` in words. Scripts poll it, so this is kept clear of Typer and Rich."""

from collections.abc import Iterator

from engine_runner.cli.plain import inert, print_json
from engine_runner.client import Client
from engine_runner.formats.units import format_bytes, format_rate
from engine_runner.formats.wording import describe_progress, describe_save, describe_state
from engine_runner.protocol.snapshot import Snapshot

_Rows = Iterator[tuple[str, str]]


def report_status(*, as_json: bool) -> None:
    (print_json if as_json else print_status)(Client().status())


def print_status(snapshot: Snapshot) -> None:
    for label, text in (*_engine_rows(snapshot), *_card_rows(snapshot), *_news_rows(snapshot)):
        print(inert(f"{label:<9} {text}"))
    if snapshot.notices:
        from engine_runner.cli.output import show_notices

        show_notices(snapshot.notices)


def _engine_rows(snapshot: Snapshot) -> _Rows:
    yield "State", describe_state(snapshot)
    machine = snapshot.machine
    if machine.kind != "local":
        yield "Machine", f"{machine.name} ({machine.kind}), {machine.connection}"
    if snapshot.model_id:
        yield "Model", f"{snapshot.model_id}, {snapshot.context_tokens:,} tokens of context"
    if snapshot.endpoint:
        yield "Endpoint", snapshot.endpoint
    if snapshot.state == "ready":
        decode = format_rate(snapshot.decode_tok_s)
        prefill = format_rate(snapshot.prefill_tok_s)
        yield "Speed", f"decode {decode} tok/s, prefill {prefill} tok/s"
    for request in snapshot.activity.requests if snapshot.activity else ():
        yield "Turn", f"{request.name}: {request.sentence}"


def _card_rows(snapshot: Snapshot) -> _Rows:
    for gpu in snapshot.gpus:
        memory = f"{format_bytes(gpu.used_bytes)} of {format_bytes(gpu.total_bytes)}"
        yield "VRAM", f"{memory} on {gpu.name or gpu.uuid}"
    if not snapshot.gpus:
        yield "VRAM", "no NVIDIA GPU found" if snapshot.machine.kind == "local" else "not known"


def _news_rows(snapshot: Snapshot) -> _Rows:
    """The last stop, the work under way, and what the user has to do."""
    if snapshot.last_save and (saved := describe_save(snapshot.last_save)):
        yield "Last stop", saved
    for job in snapshot.jobs:
        unfinished = [f"{p.item}: {describe_progress(p)}" for p in job.progress if not p.finished]
        if job.state == "running":
            yield "Working", "; ".join([job.title, *unfinished])
    if snapshot.error:
        yield "Problem", snapshot.error.title
        for line in snapshot.error.details:
            yield "", f"| {line}"
        yield "Remedy", snapshot.error.hint
    if snapshot.state == "unconfigured":
        yield "Next", "run `ninfer-tray setup`"
