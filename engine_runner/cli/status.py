"""`status` in words. Scripts poll it, so this is kept clear of Typer and Rich."""

from engine_runner.cli.plain import inert, print_json
from engine_runner.client import Client
from engine_runner.formats.units import format_bytes, format_rate
from engine_runner.formats.wording import describe_progress, describe_save, describe_state
from engine_runner.protocol.snapshot import Snapshot


def report_status(*, as_json: bool) -> None:
    (print_json if as_json else print_status)(Client().status())


def print_status(snapshot: Snapshot) -> None:
    rows = [("State", describe_state(snapshot))]
    machine = snapshot.machine
    if machine.kind != "local":
        rows.append(("Machine", f"{machine.name} ({machine.kind}), {machine.connection}"))
    if snapshot.model_id:
        rows.append(("Model", f"{snapshot.model_id}, {snapshot.context_tokens:,} tokens of context"))
    if snapshot.endpoint:
        rows.append(("Endpoint", snapshot.endpoint))
    if snapshot.state == "ready":
        decode, prefill = format_rate(snapshot.decode_tok_s), format_rate(snapshot.prefill_tok_s)
        rows.append(("Speed", f"decode {decode} tok/s, prefill {prefill} tok/s"))
    for gpu in snapshot.gpus:
        memory = f"{format_bytes(gpu.used_bytes)} of {format_bytes(gpu.total_bytes)}"
        rows.append(("VRAM", f"{memory} on {gpu.name or gpu.uuid}"))
    if not snapshot.gpus:
        rows.append(("VRAM", "no NVIDIA GPU found" if machine.kind == "local" else "not known"))
    if snapshot.last_save and (saved := describe_save(snapshot.last_save)):
        rows.append(("Last stop", saved))
    for job in snapshot.jobs:
        unfinished = [f"{p.item}: {describe_progress(p)}" for p in job.progress if not p.finished]
        if job.state == "running":
            rows.append(("Working", "; ".join([job.title, *unfinished])))
    if snapshot.error:
        rows += [("Problem", snapshot.error.title), *(("", f"| {line}") for line in snapshot.error.details)]
        rows.append(("Remedy", snapshot.error.hint))
    if snapshot.state == "unconfigured":
        rows.append(("Next", "run `ninfer-tray setup`"))
    for label, text in rows:
        print(inert(f"{label:<9} {text}"))
    if snapshot.notices:
        from engine_runner.cli.output import show_notices

        show_notices(snapshot.notices)
