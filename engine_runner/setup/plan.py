"""What a choice in set-up takes: where its engine and model come from, and what the user is told. Pure."""

from collections.abc import Iterator
from pathlib import Path

from engine_runner.catalogue.pins import Lane
from engine_runner.download.disk import no_room
from engine_runner.families.builds import Build
from engine_runner.library.matching import Match, match_lane
from engine_runner.protocol.advice import Action, preceded
from engine_runner.protocol.codes import Code
from engine_runner.protocol.errors import TrayError
from engine_runner.protocol.library import Selection
from engine_runner.protocol.metrics import Gpu, shown_gpu
from engine_runner.protocol.setup import (
    STARTER,
    PlannedStep,
    SetupChoice,
    SetupPlan,
)
from engine_runner.protocol.snapshot import Notice
from engine_runner.setup.offers import UNPINNED, engine_step, model_step, why_unsuited
from engine_runner.setup.survey import Findings


def plan(choice: SetupChoice, findings: Findings) -> SetupPlan:
    """With no lane named, the present set-up is kept and only what it has lost is fetched again."""
    if findings.card_problem:
        raise TrayError.of(findings.card_problem)
    kept = Selection() if choice.lane else findings.current or Selection()
    lane = _lane_of(choice, kept, findings)
    if lane:
        engine, model, notices = _steps_of_lane(lane, choice, kept, findings)
    else:
        engine, model = _own_files(choice, kept)
        notices = []
    for drive, shortfall in findings.shortfalls(engine.download_bytes or 0, model.download_bytes or 0):
        raise no_room(drive, shortfall)
    gpu = _card_to_keep(choice, findings)
    return SetupPlan(
        lane=lane.id if lane else None,
        profile=_profile_of(choice, kept, lane),
        port=choice.port,
        engine=engine,
        model=model,
        notices=(*notices, _card_kept(gpu)) if gpu else tuple(notices),
        gpu=gpu.uuid if gpu else None,
        forced=choice.force,
    )


def changes_files(planned: SetupPlan, findings: Findings, build: Build | None) -> bool:
    """Whether the plan switches to an engine that can alter what an agent writes.

    `build` is that engine, if it is not the lane's own. Otherwise the lane's word is taken.
    """
    current = findings.current or Selection()
    if build:
        return build.family.rewrites_arguments and planned.engine.path != current.engine
    lane = findings.catalogue.lanes.get(planned.lane or "")
    return bool(lane and lane.changes_files and lane.id != current.lane)


def _lane_of(choice: SetupChoice, kept: Selection, findings: Findings) -> Lane | None:
    if choice.lane:
        return findings.catalogue.lane(choice.lane)
    if choice.names_files:
        return None
    return (
        findings.catalogue.lanes.get(kept.lane or "")
        if findings.current
        else findings.catalogue.lane(STARTER)
    )


def _profile_of(choice: SetupChoice, kept: Selection, lane: Lane | None) -> str | None:
    """None leaves it to the engine and the model, once both are here."""
    present = None if choice.names_files else kept.profile
    return choice.profile or present or (lane.profile if lane else None)


def _own_files(choice: SetupChoice, kept: Selection) -> tuple[PlannedStep, PlannedStep]:
    engine, model = choice.engine or kept.engine, choice.model or kept.model
    if not (engine and model):
        raise TrayError(
            Code.INCOMPLETE_CHOICE,
            "Your own engine needs a model, and your own model an engine.",
            "Give both --engine and --model, or --lane for the other one.",
        )
    return _use(engine), _use(model)


def _steps_of_lane(
    lane: Lane, choice: SetupChoice, kept: Selection, findings: Findings
) -> tuple[PlannedStep, PlannedStep, list[Notice]]:
    """The steps for the engine and the model. A chosen file, or a sound one in use, is taken first."""
    match = match_lane(lane, findings.catalogue, findings.computer)
    engine = choice.engine or (kept.engine if kept.engine in findings.sound else None)
    model = choice.model or (kept.model if kept.model in findings.sound else None)
    notices = [Notice(Code.LANE_NOTE, lane.note)] if lane.note else []
    # A lost model is not fetched again for an engine of ours that cannot run.
    refetches_model = not model and kept.engine and kept.engine == findings.engines.get(match.engine.id)
    if not engine or refetches_model:
        notices += _require_suited(match, findings, force=choice.force)
    return (
        _use(engine) if engine else engine_step(match.engine, findings),
        _use(model) if model else model_step(match.model, findings),
        notices,
    )


def _use(path: str) -> PlannedStep:
    return PlannedStep(action="use", title=path, path=path)


def model_place(planned: SetupPlan, findings: Findings) -> Path:
    """The model's file or, for one that is still to come, the folder that it goes under."""
    step = planned.model
    return Path(step.path or findings.lookalikes.get(step.pin or "") or findings.models_folder)


def _card_to_keep(choice: SetupChoice, findings: Findings) -> Gpu | None:
    """The card that only this shell's variables chose: a start at login would take the largest instead."""
    is_repair = findings.current and not (choice.lane or choice.names_files)
    if is_repair or findings.card_in_settings:
        return None
    gpu, largest = findings.computer.gpu, shown_gpu(findings.gpus, None)
    return gpu if gpu and largest and gpu.uuid != largest.uuid else None


def _card_kept(gpu: Gpu) -> Notice:
    title = f"CUDA_VISIBLE_DEVICES chose the {gpu.name or gpu.uuid}, so every start will use that card."
    return Notice.advising(Code.CARD_KEPT, title, Action("You can choose another.", "config set gpu UUID"))


def _require_suited(match: Match, findings: Findings, *, force: bool) -> Iterator[Notice]:
    lane, engine = match.lane, match.engine
    unsuited = why_unsuited(match, findings)
    if match.barred or (unsuited and not force):
        forcing = "" if match.barred else "To set it up all the same, add --force."
        raise TrayError(
            Code.LANE_UNSUITED,
            f"The set-up {lane.id} does not suit this machine. {match.barred or unsuited}",
            preceded(forcing, Action("See which set-ups suit it.", "lanes list")),
        )
    if unsuited:
        yield Notice(Code.LANE_FORCED, "The engine may not run here.", unsuited, "warning")
    if missing := findings.missing.get(engine.id):
        if not force:
            raise TrayError(
                Code.MISSING_PREREQUISITES,
                f"{engine.name or engine.id} needs what this machine lacks.",
                Action("Install what is listed, then try again. Or skip this check.", "setup --force"),
                missing,
            )
        yield Notice(Code.LANE_NEEDS, "The engine also needs:", "; ".join(missing), "warning")
    if engine.release and engine.id not in findings.engines:
        yield Notice(
            Code.ENGINE_UNPINNED,
            f"The engine is the latest release of {engine.release.repository}.",
            f"{UNPINNED} That finds damage, but cannot tell who made the release.",
        )
    if any(not volume.sha256 for volume in engine.archive):
        yield Notice(
            Code.ENGINE_UNPINNED,
            f"No hash is pinned for {engine.name or engine.id}.",
            "It is checked against its release's own checksum file, which finds damage but not a "
            "replaced release. To use a copy of your own, add --engine PATH.",
            "warning",
        )
