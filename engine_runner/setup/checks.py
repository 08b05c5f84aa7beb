"""The findings about this computer that set-up opens with, each problem with its way forward. Pure."""

from collections.abc import Iterator, Sequence

from engine_runner.catalogue.lanes import version_key
from engine_runner.formats.units import format_bytes
from engine_runner.library.matching import glibc_obstacle, match_lane
from engine_runner.protocol.codes import Code
from engine_runner.protocol.setup import (
    STARTER,
    Check,
    LaneOffer,
)
from engine_runner.setup.survey import Findings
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


def _card(findings: Findings, offers: Sequence[LaneOffer]) -> Iterator[Check]:
    gpu = findings.computer.gpu
    if problem := findings.card_problem:
        is_gone = problem.code != Code.DRIVER_NEEDS_RESTART
        yield Check(
            "fail", problem.title, "Choose the card that should run the model." if is_gone else problem.hint
        )
    elif gpu is None:
        yield _no_card(findings)
    else:
        yield from (
            Check("pass", f"Graphics card: {card.name or card.uuid}") for card in findings.computer.cards
        )
        if gpu.driver_version:
            yield _driver(gpu.driver_version, findings)
        if total_bytes := sum(card.total_bytes or 0 for card in findings.computer.cards):
            yield _card_memory(total_bytes, findings, offers)


def _no_card(findings: Findings) -> Check:
    where = " in Windows, and none in Linux," if findings.computer.wsl else ""
    title = "No NVIDIA card or driver was found."
    remedy = f"If there is one, install its driver{where} from {_DRIVERS} and check again. "
    if findings.gpus:
        title = "CUDA_VISIBLE_DEVICES names no card."
        remedy = "Unset it, or choose a card. "
    elif findings.computer.system.startswith("macos"):
        remedy = ""
    return Check("warning", title, f"{remedy}The starter and llama.cpp run without one.")


def _driver(version: str, findings: Findings) -> Check:
    catalogue = findings.catalogue
    matches = (match_lane(lane, catalogue, findings.computer) for lane in catalogue.lanes.values())
    wanted = (match.engine.min_driver for match in matches if match.only_driver and not match.barred)
    if version_key(version) >= (max(wanted, default=0),):
        return Check("pass", f"Driver: {version}")
    enough_for_all = max(engine.min_driver for engine in catalogue.engines.values())
    return Check(
        "warning",
        f"The NVIDIA driver, {version}, is too old for some set-ups.",
        f"Install version {enough_for_all} or newer from {_DRIVERS}, or take another set-up.",
    )


def _card_memory(total_bytes: int, findings: Findings, offers: Sequence[LaneOffer]) -> Check:
    floors = [lane.min_vram_gib for lane in findings.catalogue.lanes.values() if lane.min_vram_gib]
    if total_bytes >= min(floors, default=0) * 2**30:
        return Check("pass", f"Card memory: {format_bytes(total_bytes)}")
    others = " or ".join(offer.name for offer in offers if not offer.obstacle)
    title = f"The card has {format_bytes(total_bytes)} of memory, and NInfer needs an 8 GB card."
    return Check("warning", title, f"Take {others}, with a smaller model.")


def _software(findings: Findings, offers: Sequence[LaneOffer], recommended: LaneOffer) -> Iterator[Check]:
    """What alone keeps a better lane from being recommended."""
    better = offers[: offers.index(recommended)]
    for offer in better:
        least = findings.catalogue.engines[offer.engine].min_glibc
        if offer.obstacle and offer.obstacle == glibc_obstacle(least, findings.computer.glibc):
            remedy = "Use a newer release of your distribution, or take another set-up."
            yield Check("warning", f"This Linux is too old for {offer.name}.", f"{offer.obstacle} {remedy}")
            break
    if lacking := next((offer for offer in better if offer.missing and not offer.obstacle), None):
        title = f"{lacking.name} suits this computer, but needs more software."
        yield Check("warning", title, "\n".join(("Install this, and check again:", *lacking.missing)))


def _ram(findings: Findings, offers: Sequence[LaneOffer], recommended: LaneOffer) -> Check:
    title = f"RAM: {format_bytes(findings.computer.ram_bytes)}, {format_bytes(findings.free_ram_bytes)} free"
    for offer in offers[: offers.index(recommended) + 1]:
        fit = offer.fit
        if not offer.obstacle and fit and fit.ram_fits is False:
            wants = f"{offer.name} wants {format_bytes(fit.pinned_ram_bytes)} of it to itself."
            remedy = MORE_MEMORY if findings.computer.wsl else "Closing other programs makes room."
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
