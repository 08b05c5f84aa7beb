"""A snapshot in a few words, for the tray, the header and the compact view."""

from engine_runner.formats.units import format_bytes, format_rate
from engine_runner.formats.wording import describe_state
from engine_runner.protocol.metrics import shown_gpu
from engine_runner.protocol.snapshot import Snapshot
from gui.state_icons import Look

STARTER_CAVEAT = "The starter model is for trying things out, and too small for real coding."


def look_of(snapshot: Snapshot) -> Look:
    return "busy" if snapshot.state == "ready" and snapshot.open_requests else snapshot.state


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
        decode, prefill = format_rate(snapshot.decode_tok_s), format_rate(snapshot.prefill_tok_s)
        lines.append(f"Decode {decode} tok/s · prefill {prefill} tok/s")
    return inert("\n".join(lines))


def inert(text: str) -> str:
    """For tooltips and notifications, where some desktops read markup and others show its escapes."""
    return text.replace("<", "‹").replace(">", "›")


def menu_text(text: str) -> str:
    return text.replace("&", "&&")
