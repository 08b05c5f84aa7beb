"""What the survey found, in plain words and with a way forward for each problem. Pure."""

from collections.abc import Sequence

from msgspec import structs

from engine_runner.catalogue.lanes import STARTER, version_key
from engine_runner.formats.units import format_bytes
from engine_runner.library.findings import Findings
from engine_runner.library.matching import glibc_obstacle, match_lane
from engine_runner.protocol.profiles import Fit
from engine_runner.protocol.setup import Check, LaneOffer
from engine_runner.system.wsl import MORE_MEMORY

_DRIVERS = "https://www.nvidia.com/drivers"


def checks(findings: Findings, offers: Sequence[LaneOffer], recommended: LaneOffer) -> tuple[Check, ...]:
    return (
        *_card(findings, offers),
        *_software(findings, offers, recommended),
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
        "steps_down": f"{figures}: enough for {fit.kept_in_words}.",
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
    if problem := findings.card_problem:
        return [Check("fail", problem.title, "Choose the card that should run the model.")]
    if not (gpu := machine.gpu):
        where = " in Windows, and none in Linux," if machine.wsl else ""
        title = "No NVIDIA card or driver was found."
        remedy = f"If there is one, install its driver{where} from {_DRIVERS} and check again. "
        if findings.gpus:
            title, remedy = "CUDA_VISIBLE_DEVICES names no card.", "Unset it, or choose a card. "
        elif machine.system.startswith("macos"):
            remedy = ""
        return [Check("warning", title, f"{remedy}The starter and llama.cpp run without one.")]
    rows = [Check("pass", f"Graphics card: {gpu.name or gpu.uuid}")]
    matches = [match_lane(lane, catalogue, machine) for lane in catalogue.lanes.values()]
    if gpu.driver_version:
        held_back = any(
            version_key(gpu.driver_version) < (match.engine.min_driver,)
            for match in matches
            if match.only_driver and not match.barred
        )
        enough_for_all = max(engine.min_driver for engine in catalogue.engines.values())
        rows.append(
            Check(
                "warning",
                f"The NVIDIA driver, {gpu.driver_version}, is too old for some set-ups.",
                f"Install version {enough_for_all} or newer from {_DRIVERS}, or take another set-up.",
            )
            if held_back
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


def _software(findings: Findings, offers: Sequence[LaneOffer], recommended: LaneOffer) -> list[Check]:
    """What alone keeps a better lane from being recommended."""
    machine, catalogue = findings.machine, findings.catalogue
    better = offers[: offers.index(recommended)]
    rows = []
    for offer in better:
        lane = catalogue.lanes[offer.id]
        least = match_lane(lane, catalogue, machine).engine.min_glibc
        updated = match_lane(lane, catalogue, structs.replace(machine, glibc=least))
        if least and glibc_obstacle(least, machine.glibc) and not (updated.barred or updated.unsuited):
            title = f"This Linux is too old for {offer.name}."
            remedy = "Use a newer release of your distribution, or take another set-up."
            rows.append(Check("warning", title, f"{offer.obstacle} {remedy}"))
            break
    if lacking := next((offer for offer in better if offer.missing and not offer.obstacle), None):
        title = f"{lacking.name} suits this computer, but needs more software."
        rows.append(Check("warning", title, "\n".join(("Install this, and check again:", *lacking.missing))))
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
