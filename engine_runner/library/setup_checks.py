"""What the survey found, in plain words and with a way forward for each problem. Pure."""

from collections.abc import Sequence

from engine_runner.catalogue.lanes import STARTER, version_key
from engine_runner.formats.units import format_bytes
from engine_runner.library.findings import Findings
from engine_runner.library.matching import match_lane
from engine_runner.protocol.profiles import Fit
from engine_runner.protocol.setup import Check, LaneOffer
from engine_runner.system.wsl import MORE_MEMORY

_DRIVERS = "https://www.nvidia.com/drivers"


def checks(findings: Findings, offers: Sequence[LaneOffer], recommended: LaneOffer) -> tuple[Check, ...]:
    return (
        *_card(findings, offers),
        _ram(findings, offers, recommended),
        _disk(findings, recommended),
        *_found("Model", {*findings.models.values()}),
        *_found("Probably a model", {*findings.lookalikes.values()}, "It is checked before it is used."),
        *_found("Engine", {*findings.engines.values()}),
        *_found("Oh My Pi", {findings.omp} if findings.omp else set()),
    )


def describe_fit(fit: Fit | None) -> str:
    if not fit or fit.verdict == "unknown":
        return ""
    needs = f"It needs about {format_bytes(fit.vram_bytes)} of the card's memory"
    figures = f"{needs}, and {format_bytes(fit.free_vram_bytes)} is free"
    sentence = {
        "fits": f"It fits now. {figures}.",
        "tight": f"It should just fit. {figures}.",
        "steps_down": f"{figures}: enough for about {fit.largest_context_tokens or 0:,} tokens of context.",
        "too_large": f"It does not fit now. {figures}. Close the programs that use the card.",
    }[fit.verdict]
    if fit.ram_fits is False:
        sentence += (
            f" It also wants {format_bytes(fit.pinned_ram_bytes)} of RAM to itself, "
            f"and {format_bytes(fit.free_ram_bytes)} is free."
        )
    return sentence


def _card(findings: Findings, offers: Sequence[LaneOffer]) -> list[Check]:
    machine, catalogue = findings.machine, findings.catalogue
    if not (gpu := machine.gpu):
        where = " in Windows, and none in Linux," * machine.wsl
        remedy = f"If there is one, install its driver{where} from {_DRIVERS} and check again. " * (
            not machine.system.startswith("macos")
        )
        return [
            Check(
                "warning",
                "No NVIDIA card or driver was found.",
                f"{remedy}The starter and llama.cpp run without one.",
            )
        ]
    rows = [Check("pass", f"Graphics card: {gpu.name or gpu.uuid}")]
    matches = [match_lane(lane, catalogue, machine) for lane in catalogue.lanes.values()]
    if gpu.driver_version:
        wanted = [
            match.engine.min_driver
            for match in matches
            if not match.barred
            and match.only_driver
            and version_key(gpu.driver_version) < (match.engine.min_driver,)
        ]
        rows.append(
            Check(
                "warning",
                f"The NVIDIA driver, {gpu.driver_version}, is too old for some set-ups.",
                f"Install version {max(wanted)} or newer from {_DRIVERS}, or take another set-up.",
            )
            if wanted
            else Check("pass", f"Driver: {gpu.driver_version}")
        )
    least = min((lane.min_vram_gib for lane in catalogue.lanes.values() if lane.min_vram_gib), default=0)
    if gpu.total_bytes and gpu.total_bytes < least * 2**30:
        others = " or ".join(offer.name for offer in offers if not offer.obstacle)
        title = f"The card has {format_bytes(gpu.total_bytes)} of memory, and NInfer needs a 16 GB card."
        rows.append(Check("warning", title, f"Take {others}, with a smaller model."))
    elif gpu.total_bytes:
        rows.append(Check("pass", f"Card memory: {format_bytes(gpu.total_bytes)}"))
    return rows


def _ram(findings: Findings, offers: Sequence[LaneOffer], recommended: LaneOffer) -> Check:
    title = f"RAM: {format_bytes(findings.machine.ram_bytes)}, {format_bytes(findings.free_ram_bytes)} free"
    for offer in offers[: offers.index(recommended) + 1]:
        fit = findings.fits.get(offer.profile or "")
        if not offer.obstacle and fit and fit.ram_fits is False:
            wants = f"{offer.name} wants {format_bytes(fit.pinned_ram_bytes)} of it to itself."
            remedy = MORE_MEMORY if findings.machine.wsl else "Closing other programs makes room."
            return Check("info", title, f"{wants} {remedy}")
    return Check("pass", title)


def _disk(findings: Findings, lane: LaneOffer) -> Check:
    for drive, shortfall in findings.shortfalls(lane.engine_bytes, lane.download_bytes - lane.engine_bytes):
        starter = "" if lane.id == STARTER else ", or try the small starter"
        return Check(
            "fail",
            f"There is too little disk space on {drive} for {lane.name}.",
            f"Free {format_bytes(shortfall)} there, or keep the models in another folder{starter}.",
        )
    drive = findings.model_drive
    return Check("pass", f"Disk: {format_bytes(findings.free_bytes.get(drive))} free on {drive}")


def _found(what: str, paths: set[str], detail: str = "") -> list[Check]:
    return [Check("info", f"{what} already here: {path}", detail) for path in sorted(paths)]
