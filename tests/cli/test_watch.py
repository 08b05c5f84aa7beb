from rich.console import Console

from engine_runner.cli.watch import panel
from engine_runner.protocol.metrics import Activity, Gpu, Point, PrefillProgress, Series
from engine_runner.protocol.snapshot import Notice, Snapshot

GIB = 2**30


def drawn(snapshot, series=None):
    console = Console(width=100)
    with console.capture() as capture:
        console.print(panel(snapshot, series, 100))
    return capture.get()


def test_unknown_figures_are_dashes():
    text = drawn(Snapshot(state="stopped"))
    assert "– tok/s" in text
    assert "no NVIDIA GPU found" in text
    assert "0" not in text


def test_a_busy_engine_is_drawn_and_foreign_text_stays_text():
    gpu = Gpu(uuid="a", total_bytes=24 * GIB, used_bytes=18 * GIB, engine_bytes=12 * GIB, split_derived=True)
    progress = PrefillProgress(done_tokens=4096, total_tokens=9000, seconds_left=2.5, estimated=True)
    snapshot = Snapshot(
        state="ready",
        model_id="[red]m[/]",
        context_tokens=1000,
        decode_tok_s=148.2,
        gpus=(gpu,),
        activity=Activity(running=1, waiting=2, prefill=progress, context_used_tokens=250),
        notices=(Notice("insight.queue", "[/bold] waited."),),
    )
    points = tuple(Point(time=0, decode_tok_s=rate) for rate in (0, None, 150))
    text = drawn(snapshot, Series(seconds=60, step_seconds=1, now=0, points=points, marks=()))
    for expected in (
        "148.2 tok/s",
        "▁ █",
        "4,096 of about 9,000 tokens, about 2.5 s left",
        "250 of 1,000 tokens (25%)",
        "engine 12.0 GiB (estimated)",
        "█" * 20 + "▒" * 10 + "░" * 10,
        "[red]m[/]",
        "[/bold] waited.",
    ):
        assert expected in text
