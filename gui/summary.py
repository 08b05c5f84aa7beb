"""A snapshot in a few words, for the tray, the header and the compact view."""

from engine_runner.formats.units import format_bytes, format_rate
from engine_runner.formats.wording import describe_state
from engine_runner.protocol.metrics import shown_gpu
from engine_runner.protocol.snapshot import Snapshot
from gui.state_icons import Look

STARTER_CAVEAT = "The starter model is for trying things out, and too small for real coding."


def look_of(snapshot: Snapshot) -> Look:
    if snapshot.waiting_for or (snapshot.pause and snapshot.state == "stopped"):
        return "paused"
    return "busy" if snapshot.state == "ready" and snapshot.open_requests else snapshot.state


def headline_speed(snapshot: Snapshot) -> tuple[float | None, bool]:
    """The decode rate to show, and whether it is live. Between replies it is the last turn's."""
    if snapshot.decode_tok_s:
        return snapshot.decode_tok_s, True
    return snapshot.activity.last_decode_tok_s if snapshot.activity else None, False


def speed_line(snapshot: Snapshot) -> str:
    rate, is_live = headline_speed(snapshot)
    if snapshot.prefill_tok_s and not is_live:
        return f"Reading: {format_rate(snapshot.prefill_tok_s)} tok/s"
    return f"{'Writing' if is_live else 'Last turn'}: {format_rate(rate)} tok/s" if rate else "No turn yet"


def model_line(snapshot: Snapshot) -> str:
    served = snapshot.served
    parts = [served.model_name, f"{served.context_tokens:,} tokens of context"] if served else []
    return " · ".join(parts if snapshot.machine.kind == "local" else [*parts, f"on {snapshot.machine.name}"])


def vram_line(snapshot: Snapshot) -> str:
    gpu = shown_gpu(snapshot.gpus, snapshot.gpu_uuid)
    if gpu is None:
        return "no NVIDIA GPU" if snapshot.engine_pid else "not in use"
    return f"{format_bytes(gpu.used_bytes)} of {format_bytes(gpu.total_bytes)}"


def tooltip(snapshot: Snapshot) -> str:
    """Windows shows at most 127 characters."""
    lines = [f"NInfer Tray: {describe_state(snapshot)}", f"VRAM: {vram_line(snapshot)}"]
    if snapshot.state == "ready":
        lines.append(speed_line(snapshot))
    return inert("\n".join(lines))


def inert(text: str) -> str:
    """For tooltips and notifications, where some desktops read markup and others show its escapes."""
    return text.replace("<", "‹").replace(">", "›")


def menu_text(text: str) -> str:
    return text.replace("&", "&&")
