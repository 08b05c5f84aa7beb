"""A short report of how an engine did on this card, for its makers' issue tracker.

It is built from figures and from names that the app's own tables hold. Nothing that the user wrote or named
is copied into it: no path, profile name, model name, extra argument or check's detail.
"""

import statistics
from collections.abc import Iterator, Sequence

from engine_runner import __version__
from engine_runner.catalogue.lanes import built_in
from engine_runner.client import Client
from engine_runner.formats.units import format_bytes, format_rate
from engine_runner.protocol.agents import CheckResult
from engine_runner.protocol.history import HistoryFilter, ReadHistory, RequestRecord
from engine_runner.protocol.library import ListEngines, ListModels
from engine_runner.protocol.metrics import Gpu
from engine_runner.protocol.profiles import OptionInfo, ShowProfile
from engine_runner.protocol.serving import Served
from engine_runner.protocol.setup import Computer, SurveySetup
from engine_runner.protocol.snapshot import Snapshot

_LEAST_PROMPT_TOKENS = 1000
"""The rate of a shorter reading is mostly its fixed cost."""


def card_report(
    client: Client, results: Sequence[CheckResult], snapshots: Sequence[Snapshot], since: float
) -> str:
    """Blocks. `snapshots` were taken between the checks, which began at `since`."""
    serving = max(snapshots, key=lambda each: sum(gpu.engine_bytes or 0 for gpu in each.gpus))
    computer = client.call(SurveySetup()).machine
    requests = client.call(ReadHistory(HistoryFilter(since=since))).rows
    chosen = {card.uuid for card in computer.cards}
    rows = [
        *(row for gpu in serving.gpus if gpu.uuid in chosen for row in _card(gpu)),
        ("System", _system(computer)),
        ("Build", _build(client, serving.served)),
        ("Model", _model(client)),
        ("Options", _options(client)),
        *_speeds(requests),
        *_outcomes(results),
    ]
    heading = f"Measured by NInfer Tray {__version__}'s `check`, which runs a few short turns of an agent."
    return "\n".join([heading, "", *(f"- {label}: {text}" for label, text in rows if text)])


def _card(gpu: Gpu) -> Iterator[tuple[str, str]]:
    limit = f", limit {gpu.power_limit_watts:.0f} W" if gpu.power_limit_watts else ""
    yield "Card", f"{gpu.name}, {format_bytes(gpu.total_bytes)}{limit}, driver {gpu.driver_version}"
    shares = {"the engine": gpu.engine_bytes, "other programs": gpu.other_bytes}
    held = [f"{format_bytes(size)} by {who}" for who, size in shares.items() if size is not None]
    yield "Card memory", ", ".join([f"{format_bytes(gpu.used_bytes)} used", *held])


def _system(computer: Computer) -> str:
    details = ["WSL" if computer.wsl else "", f"glibc {computer.glibc}" if computer.glibc else ""]
    return ", ".join(filter(None, [computer.system, *details, f"{format_bytes(computer.ram_bytes)} of RAM"]))


def _build(client: Client, served: Served | None) -> str:
    engine = next((each for each in client.call(ListEngines()) if each.in_use and each.installed), None)
    pin = next((pin for pin in built_in().engines if engine and engine.id.startswith(pin.id)), None)
    if not (engine and pin):
        return f"the user's own, of the family {served.family}" if served else "the user's own"
    return f"{pin.name}, release {engine.release.tag}" if engine.release else pin.name


def _model(client: Client) -> str:
    if (model := next((each for each in client.call(ListModels()) if each.in_use), None)) is None:
        return ""
    name = next((pin.name for pin in built_in().models if pin.id == model.id), "the user's own")
    return f"{name}, {model.format}, {model.bytes:,} bytes"


def _options(client: Client) -> str:
    details = client.call(ShowProfile())
    words = [word for option in details.options if _is_impersonal(option) for word in option.arguments or ()]
    more = ", and extra arguments" if details.extra_arguments else ""
    return f"`{' '.join(words)}`{more}" if words else ""


def _is_impersonal(option: OptionInfo) -> bool:
    """Whether its value can only be a number or one of a few words."""
    if option.type == "text":
        return bool(option.words) or (option.value or "").replace(",", "").isdigit()
    return option.type != "path"


def _speeds(requests: Sequence[RequestRecord]) -> Iterator[tuple[str, str]]:
    long_reads = (
        r for r in requests if (r.prompt_tokens or 0) - (r.cached_tokens or 0) >= _LEAST_PROMPT_TOKENS
    )
    rates = {
        "Writing": [r.decode_tok_s for r in requests if r.decode_tok_s],
        "Reading": [r.prefill_tok_s for r in long_reads if r.prefill_tok_s],
    }
    for label, measured in rates.items():
        if measured:
            yield (
                label,
                f"{format_rate(statistics.median(measured))} tokens a second, median of {len(measured)}",
            )


def _outcomes(results: Sequence[CheckResult]) -> Iterator[tuple[str, str]]:
    for status, label in (("pass", "Passed"), ("fail", "Failed"), ("skipped", "Not run")):
        yield label, ", ".join(result.title.lower() for result in results if result.status == status)
