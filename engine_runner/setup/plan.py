"""Set-up's decisions: which lane to recommend, and what a choice takes. Pure."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from msgspec import structs

from engine_runner.catalogue.lanes import version_key
from engine_runner.catalogue.pins import EnginePin, Lane, ModelPin
from engine_runner.download.disk import no_room
from engine_runner.formats.units import format_bytes
from engine_runner.formats.wording import CHANGES_FILES
from engine_runner.library.matching import Match, glibc_obstacle, is_card, match_lane
from engine_runner.protocol.codes import Code
from engine_runner.protocol.errors import TrayError
from engine_runner.protocol.library import Selection
from engine_runner.protocol.metrics import Gpu, shown_gpu
from engine_runner.protocol.profiles import Fit
from engine_runner.protocol.setup import (
    STARTER,
    Check,
    LaneOffer,
    PlannedStep,
    SetupChoice,
    SetupPlan,
    Survey,
)
from engine_runner.protocol.snapshot import Notice
from engine_runner.setup.survey import Findings
from engine_runner.system.wsl import MORE_MEMORY

_DRIVERS = "https://www.nvidia.com/drivers"
_UNPINNED = "It is checked against the hashes that its publisher states, and is not pinned by NInfer Tray."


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
    computer, catalogue = findings.computer, findings.catalogue
    if problem := findings.card_problem:
        is_gone = problem.code != Code.DRIVER_NEEDS_RESTART
        return [
            Check(
                "fail",
                problem.title,
                "Choose the card that should run the model." if is_gone else problem.hint,
            )
        ]
    if not (gpu := computer.gpu):
        where = " in Windows, and none in Linux," if computer.wsl else ""
        title = "No NVIDIA card or driver was found."
        remedy = f"If there is one, install its driver{where} from {_DRIVERS} and check again. "
        if findings.gpus:
            title, remedy = "CUDA_VISIBLE_DEVICES names no card.", "Unset it, or choose a card. "
        elif computer.system.startswith("macos"):
            remedy = ""
        return [Check("warning", title, f"{remedy}The starter and llama.cpp run without one.")]
    rows = [Check("pass", f"Graphics card: {gpu.name or gpu.uuid}")]
    matches = [match_lane(lane, catalogue, computer) for lane in catalogue.lanes.values()]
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
        title = f"The card has {format_bytes(gpu.total_bytes)} of memory, and NInfer needs an 8 GB card."
        rows.append(Check("warning", title, f"Take {others}, with a smaller model."))
    elif gpu.total_bytes:
        rows.append(Check("pass", f"Card memory: {format_bytes(gpu.total_bytes)}"))
    return rows


def _software(findings: Findings, offers: Sequence[LaneOffer], recommended: LaneOffer) -> list[Check]:
    """What alone keeps a better lane from being recommended."""
    computer, catalogue = findings.computer, findings.catalogue
    better = offers[: offers.index(recommended)]
    rows = []
    for offer in better:
        lane = catalogue.lanes[offer.id]
        least = match_lane(lane, catalogue, computer).engine.min_glibc
        updated = match_lane(lane, catalogue, structs.replace(computer, glibc=least))
        if least and glibc_obstacle(least, computer.glibc) and not (updated.barred or updated.unsuited):
            title = f"This Linux is too old for {offer.name}."
            remedy = "Use a newer release of your distribution, or take another set-up."
            rows.append(Check("warning", title, f"{offer.obstacle} {remedy}"))
            break
    if lacking := next((offer for offer in better if offer.missing and not offer.obstacle), None):
        title = f"{lacking.name} suits this computer, but needs more software."
        rows.append(Check("warning", title, "\n".join(("Install this, and check again:", *lacking.missing))))
    return rows


def _ram(findings: Findings, offers: Sequence[LaneOffer], recommended: LaneOffer) -> Check:
    title = f"RAM: {format_bytes(findings.computer.ram_bytes)}, {format_bytes(findings.free_ram_bytes)} free"
    for offer in offers[: offers.index(recommended) + 1]:
        fit = findings.fits.get(offer.profile or "")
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


def survey(findings: Findings) -> Survey:
    offers = tuple(_offer(lane, findings) for lane in findings.catalogue.lanes.values())
    recommended = _recommend(offers, findings)
    return Survey(
        machine=findings.computer,
        lanes=offers,
        recommended=recommended.id,
        current=findings.current,
        gpus=findings.gpus,
        card_gone=bool(findings.card_problem),
        checks=checks(findings, offers, recommended),
        models_folder=findings.models_folder,
        omp=findings.omp,
    )


def _recommend(offers: tuple[LaneOffer, ...], findings: Findings) -> LaneOffer:
    """The catalogue's first lane that can start, but an NInfer lane whose model is here before any other."""
    lanes = findings.catalogue.lanes

    def can_start(offer: LaneOffer) -> bool:
        fit = findings.fits.get(offer.profile or "")
        # A lane with a RAM floor cannot shrink its pinned pool, as the others do when they step down.
        short_of_ram = lanes[offer.id].min_ram_gib and fit and fit.ram_fits is False
        return bool(findings.computer.gpu) and not (offer.obstacle or offer.missing or short_of_ram)

    ready = list(filter(can_start, offers))
    last_resort = next((at for at, offer in enumerate(ready) if not lanes[offer.id].min_vram_gib), len(ready))
    stocked = [offer for offer in ready[:last_resort] if offer.stocked and not lanes[offer.id].changes_files]
    return (stocked or ready or [offer for offer in offers if offer.id == STARTER])[0]


def plan(choice: SetupChoice, findings: Findings) -> SetupPlan:
    """With no lane named, the present set-up is kept and only what it has lost is fetched again."""
    if findings.card_problem:
        raise TrayError.of(findings.card_problem)
    own_files = bool(choice.engine or choice.model)
    kept = Selection() if choice.lane else findings.current or Selection()
    lane = None
    if choice.lane or not (own_files or findings.current):
        lane = findings.catalogue.lane(choice.lane or STARTER)
    elif kept.lane and not own_files:
        lane = findings.catalogue.lanes.get(kept.lane)
    match = match_lane(lane, findings.catalogue, findings.computer) if lane else None

    def given(chosen: str | None, present: str | None) -> PlannedStep | None:
        path = chosen or (present if present in findings.sound or not match else None)
        return PlannedStep(action="use", title=path, path=path) if path else None

    engine, model = given(choice.engine, kept.engine), given(choice.model, kept.model)
    notices = [Notice(Code.LANE_NOTE, _note(lane))] if lane and _note(lane) else []
    if match and not engine:
        notices += _require_suited(match, findings, force=choice.force)
        engine = _engine_step(match.engine, findings)
    elif match and not model and kept.engine and kept.engine == findings.engines.get(match.engine.id):
        notices += _require_suited(match, findings, force=choice.force)  # before its model is fetched again
    if match and not model:
        model = _model_step(match.model, findings)
    if not (engine and model):
        raise TrayError(
            Code.INCOMPLETE_CHOICE,
            "Your own engine needs a model, and your own model an engine.",
            "Give both --engine and --model, or --lane for the other one.",
        )
    for drive, shortfall in findings.shortfalls(engine.download_bytes or 0, model.download_bytes or 0):
        raise no_room(drive, shortfall)
    profile = choice.profile or (None if own_files else kept.profile) or (lane.profile if lane else None)
    gpu = None if findings.current and not (choice.lane or own_files) else _card_to_keep(findings)
    if gpu:
        notices.append(
            Notice(
                Code.CARD_KEPT,
                f"CUDA_VISIBLE_DEVICES chose the {gpu.name or gpu.uuid}, so every start will use that card.",
                "`ninfer-tray config set gpu UUID` chooses another.",
            )
        )
    return SetupPlan(
        lane=lane.id if lane else None,
        profile=profile,
        port=choice.port,
        engine=engine,
        model=model,
        notices=tuple(notices),
        gpu=gpu.uuid if gpu else None,
        forced=choice.force,
    )


def model_place(planned: SetupPlan, findings: Findings) -> Path:
    """The model's file or, for one that is still to come, the folder that it goes under."""
    step = planned.model
    return Path(step.path or findings.lookalikes.get(step.pin or "") or findings.models_folder)


def _card_to_keep(findings: Findings) -> Gpu | None:
    """A start at login or by the agent lacks this shell's variables, and would take the largest card."""
    gpu, largest = findings.computer.gpu, shown_gpu(findings.gpus, None)
    return gpu if gpu and largest and gpu.uuid != largest.uuid and not findings.card_in_settings else None


def _offer(lane: Lane, findings: Findings) -> LaneOffer:
    match = match_lane(lane, findings.catalogue, findings.computer)
    steps = (_engine_step(match.engine, findings), _model_step(match.model, findings))
    fit = findings.fits.get(lane.profile or "")
    gpu = findings.computer.gpu
    speeds = lane.published_speed.items()
    licences = {"Engine": match.engine.licence, "Model": match.model.licence}
    return LaneOffer(
        id=lane.id,
        name=lane.name or lane.id,
        summary=lane.summary,
        engine=match.engine.id,
        model=match.model.id,
        profile=lane.profile,
        download_bytes=sum(step.download_bytes or 0 for step in steps),
        obstacle=match.barred or _unsuited(match, findings),
        missing=findings.missing.get(match.engine.id, ()),
        note=_note(lane),
        engine_bytes=steps[0].download_bytes or 0,
        model_name=match.model.name or match.model.id,
        context_tokens=fit.context_tokens if fit else None,
        fits_now="" if match.barred or match.unsuited else describe_fit(fit),
        published_speed=next((text for card, text in speeds if gpu and is_card(gpu, card)), ""),
        licences=" ".join(f"{kind}: {text}." for kind, text in licences.items() if text),
        publisher=_publisher(match.engine),
        stocked=bool(lane.min_vram_gib) and steps[1].action != "download",
        failure=findings.failures.get(match.engine.id) or findings.failures.get(steps[1].pin or "", ""),
    )


def _note(lane: Lane) -> str:
    return f"{lane.note} {CHANGES_FILES}".strip() if lane.changes_files else lane.note


def _publisher(pin: EnginePin) -> str:
    if not pin.release:
        return pin.publisher
    return f"{pin.publisher or pin.release.repository}, its latest release. {_UNPINNED}"


def _unsuited(match: Match, findings: Findings) -> str | None:
    if not match.unsuited and match.lane.profile in findings.too_large:
        return "Its profile is not expected to fit this card's memory."
    return match.unsuited


def _require_suited(match: Match, findings: Findings, *, force: bool) -> Iterator[Notice]:
    lane, engine = match.lane, match.engine
    unsuited = _unsuited(match, findings)
    if match.barred or (unsuited and not force):
        raise TrayError(
            Code.LANE_UNSUITED,
            f"The lane {lane.id} does not suit this machine. {match.barred or unsuited}",
            "`ninfer-tray lanes list` shows those that do."
            + ("" if match.barred else " To set it up all the same, add --force."),
        )
    if unsuited:
        yield Notice(Code.LANE_FORCED, "The engine may not run here.", unsuited, "warning")
    if missing := findings.missing.get(engine.id):
        if not force:
            raise TrayError(
                Code.MISSING_PREREQUISITES,
                f"{engine.name or engine.id} needs what this machine lacks.",
                "Install what is listed, then try again. `ninfer-tray setup --force` skips this check.",
                missing,
            )
        yield Notice(Code.LANE_NEEDS, "The engine also needs:", "; ".join(missing), "warning")
    if engine.release and engine.id not in findings.engines:
        yield Notice(
            Code.ENGINE_UNPINNED,
            f"The engine is the latest release of {engine.release.repository}.",
            f"{_UNPINNED} That finds damage, but cannot tell who made the release.",
        )
    if any(not volume.sha256 for volume in engine.archive):
        yield Notice(
            Code.ENGINE_UNPINNED,
            f"No hash is pinned for {engine.name or engine.id}.",
            "It is checked against its release's own checksum file, which finds damage but not a "
            "replaced release. To use a copy of your own, add --engine PATH.",
            "warning",
        )


def _engine_step(pin: EnginePin, findings: Findings) -> PlannedStep:
    if path := findings.engines.get(pin.id):
        return PlannedStep(action="use", title=path, pin=pin.id, path=path)
    return PlannedStep(
        action="build" if pin.source else "download",
        title=pin.name or pin.id,
        pin=pin.id,
        download_bytes=pin.download_bytes,
    )


def _model_step(pin: ModelPin, findings: Findings) -> PlannedStep:
    if path := findings.models.get(pin.id):
        return PlannedStep(action="use", title=path, path=path)
    if path := findings.lookalikes.get(pin.id):
        return PlannedStep(action="check", title=path, pin=pin.id)
    size = pin.download_bytes and max(0, pin.download_bytes - findings.kept_bytes.get(pin.id, 0))
    return PlannedStep(action="download", title=pin.name or pin.id, pin=pin.id, download_bytes=size)
