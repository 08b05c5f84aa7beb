"""Profiles and their fit, as text for a terminal."""

from collections.abc import Iterable, Sequence

from rich.table import Table

from engine_runner.cli.output import out, show_notices
from engine_runner.formats.units import UNKNOWN, format_bytes, format_count
from engine_runner.protocol.profiles import Fit, FitReport, OptionInfo, ProfileDetails, ProfileSummary
from engine_runner.system.commands import as_typed

_VERDICTS = {
    "fits": "fits",
    "tight": "borderline",
    "steps_down": "steps down",
    "too_large": "too large",
    "unknown": UNKNOWN,
}
_ORIGINS = {
    "user": "Set by you.",
    "variable": "From a NINFER_* variable.",
    "step-down": "Lowered by step-down.",
}


def print_list(profiles: Sequence[ProfileSummary]) -> None:
    suits = {True: "yes", False: "no", None: UNKNOWN}
    _print_table(
        ("  Profile", "Context", "Suits", "Title"),
        (
            (
                f"{'*' if each.active else ' '} {each.id}",
                format_count(each.context_tokens),
                suits[each.suits_engine],
                each.title,
            )
            for each in profiles
        ),
    )
    out.print(
        "\n* is in use. `ninfer-tray profiles show ID` explains one, or why it does not suit your engine."
    )


def print_details(details: ProfileDetails) -> None:
    profile = details.profile
    out.print(f"{profile.id}: {profile.title}{' (in use)' if profile.active else ''}", style="bold")
    origin = (
        f"Based on {profile.based_on}." if profile.based_on else details.source and f"From {details.source}."
    )
    for line in filter(None, (profile.summary, origin, details.path and f"File: {details.path}")):
        out.print(line)
    out.print()
    rows = [(option.name, option.value or "", _explanation(option)) for option in details.options]
    _print_table(("Option", "Value", "What it does"), rows)
    if details.extra_arguments:
        out.print(f"\nExtra arguments: {as_typed(details.extra_arguments)}")
    if details.command:
        out.print("\nCommand line:", style="bold")
        out.print(as_typed(details.command))
        for name, value in details.environment.items():
            out.print(f"with {name}={value}")
    elif profile.problem:
        out.print(f"\nIt cannot start as things are. {profile.problem.title} {profile.problem.hint}")
    else:
        out.print("\nThe command line depends on the engine, and none is set up yet.")
    show_notices(details.notices)


def print_options(options: Sequence[OptionInfo]) -> None:
    _print_table(
        ("Option", "Takes", "What it does"), ((each.name, _takes(each), each.about) for each in options)
    )


def print_fit(report: FitReport) -> None:
    card = f"{report.gpu_name or 'The card'} has {format_bytes(report.free_vram_bytes)} free"
    card = card if report.gpu_uuid else "No NVIDIA card was found"
    out.print(
        f"{card}, and {format_bytes(report.free_ram_bytes)} of RAM is free. {report.holders}".rstrip() + "\n"
    )
    _print_table(
        ("Profile", "Context", "VRAM", "Pinned RAM", "Verdict", "Largest context"),
        (
            (
                fit.profile,
                format_count(fit.context_tokens),
                format_bytes(fit.vram_bytes),
                format_bytes(fit.pinned_ram_bytes) + (" short" if fit.ram_fits is False else ""),
                _VERDICTS[fit.verdict],
                format_count(fit.largest_context_tokens),
            )
            for fit in report.fits
        ),
    )
    out.print()
    if len(report.fits) == 1 and report.fits[0].vram_bytes:
        fit = report.fits[0]
        out.print(
            f"Weights {format_bytes(fit.weights_bytes)}, runtime reservation {fit.runtime_bytes:,} bytes, "
            f"spare states {format_bytes(fit.spare_state_bytes)}, "
            f"CUDA context and headroom {format_bytes(fit.overhead_bytes)}."
        )
        if fit.step_down_context_tokens:
            out.print(f"A start would step down to {fit.kept_in_words}.")
    if best := next((fit for fit in report.fits if fit.profile == report.best_profile), None):
        out.print(f"Best for your engine and model: {best.profile}{_with_context(best)}.")
    if report.best_lane:
        out.print(f"Best lane for this machine: {report.best_lane}{_with_context(report.best_lane_fit)}.")
    out.print("These are estimates, good to about 0.5 GiB. They never stop a start.")


def _with_context(fit: Fit | None) -> str:
    if fit is None or not fit.context_tokens or not fit.kept_tokens:
        return ""
    if fit.verdict in ("steps_down", "too_large"):
        return f", with {fit.kept_in_words}"
    return f", with {fit.context_tokens:,} tokens of context"


def _explanation(option: OptionInfo) -> str:
    notes = [option.about, _ORIGINS.get(option.origin or "")]
    if option.arguments == ():
        notes.append("Not passed to this build.")
    elif option.arguments and option.arguments[0] != f"--{option.name}":
        notes.append(f"This build spells it {' '.join(option.arguments)}.")
    return " ".join(filter(None, notes))


def _takes(option: OptionInfo) -> str:
    if option.type == "switch":
        return "on, off"
    span = f"{option.least} to {option.most}" if option.most is not None else option.type
    return ", ".join(option.words if option.type == "text" and option.words else (span, *option.words))


def _print_table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    table = Table(box=None, pad_edge=False)
    for index, heading in enumerate(headings):
        figure = heading in ("Context", "VRAM", "Pinned RAM", "Largest context")
        narrow = 24 if heading in ("Value", "Takes") else None
        table.add_column(
            heading,
            justify="right" if figure else "left",
            overflow="fold",
            no_wrap=index == 0,
            max_width=narrow,
        )
    for row in rows:
        table.add_row(*row)
    out.print(table, soft_wrap=False)
