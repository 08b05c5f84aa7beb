"""Benchmark results as tables, and as Markdown to share."""

import re
from collections.abc import Callable, Sequence
from statistics import median

from engine_runner.families.known import FAMILIES
from engine_runner.formats.units import UNKNOWN, format_duration, format_rate
from engine_runner.protocol.bench import BenchResult, BenchSetting, Figure, Measure, Trial, TuneResult

Table = list[list[str]]
"""Rows of cells, the header first."""

_LABELS: dict[Measure, str] = {
    "decode_code": "Decode, code (tok/s)",
    "decode_prose": "Decode, prose (tok/s)",
    "prefill": "Prefill (tok/s)",
    "first_token_cold": "First token, cold",
    "first_token_warm": "First token, warm",
}


def setting_line(setting: BenchSetting) -> str:
    engine = FAMILIES[setting.family].title
    profile = f", profile {setting.profile}" if setting.profile else ""
    return (
        f"{setting.model} on {engine}{profile}, {setting.context_tokens:,} tokens of context. "
        f"{setting.hardware}; {setting.system}. NInfer Tray {setting.app_version}, {setting.date}."
    )


def _bench_table(result: BenchResult) -> Table:
    depths = result.plan.depths
    figures = {(figure.measure, figure.depth): figure for figure in result.figures}
    lengths = [figures.get(("first_token_cold", depth)) for depth in depths]
    table = [
        ["Depth", *(f"{depth:,} tokens" for depth in depths)],
        ["Prompt as counted", *(f"{figure.prompt_tokens:,}" if figure else UNKNOWN for figure in lengths)],
    ]
    table += [[label, *(_cell(figures.get((name, d))) for d in depths)] for name, label in _LABELS.items()]
    return table


def result_table(result: BenchResult | TuneResult) -> Table:
    if isinstance(result, BenchResult):
        return _bench_table(result)
    header = ["Options", "Turn", "Decode (tok/s)", "Prefill (tok/s)", "Against the profile"]
    return [header, *map(_trial_row, result.trials)]


def result_paragraphs(result: BenchResult | TuneResult) -> list[str]:
    """What goes under the table."""
    verdict = [result.verdict] if isinstance(result, TuneResult) else []
    return [*verdict, result.method, *result.notes]


def result_markdown(result: BenchResult | TuneResult) -> str:
    header, *rows = ([_plain(cell) for cell in row] for row in result_table(result))
    table = "\n".join(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows))
    paragraphs = map(_plain, result_paragraphs(result))
    return "\n\n".join([_plain(setting_line(result.setting)), table, *paragraphs]) + "\n"


def _cell(figure: Figure | None) -> str:
    if figure is None:
        return UNKNOWN
    text = _spread(figure.samples, format_duration if figure.unit == "s" else format_rate)
    return text if figure.draft_acceptance is None else f"{text}, {figure.draft_acceptance:.0%} accepted"


def _spread(samples: Sequence[float], show: Callable[[float], str]) -> str:
    if len(samples) < 2:
        return show(samples[0]) if samples else UNKNOWN
    return f"{show(median(samples))} ({show(min(samples))} to {show(max(samples))})"


def _trial_row(trial: Trial) -> list[str]:
    against = trial.rejected or ("" if trial.gain is None else f"{trial.gain:+.0%}")
    turn = _spread(trial.turn_seconds, format_duration)
    return [trial.label, turn, format_rate(trial.decode_tok_s), format_rate(trial.prefill_tok_s), against]


def _plain(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|#])", r"\\\1", " ".join(text.split()))
