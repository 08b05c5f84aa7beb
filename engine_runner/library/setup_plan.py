"""Set-up's decisions: which lane to recommend, and what a choice takes. Pure."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from engine_runner.catalogue.lanes import STARTER, Catalogue
from engine_runner.catalogue.pins import EnginePin, Lane, ModelPin
from engine_runner.library.disk import no_room
from engine_runner.library.install.source import lacking
from engine_runner.library.matching import Match, match_lane
from engine_runner.protocol.errors import TrayError
from engine_runner.protocol.library import Selection
from engine_runner.protocol.setup import LaneOffer, Machine, SetupChoice, SetupPlan, Step, Survey
from engine_runner.protocol.snapshot import Notice

_UNPACKING_ROOM = 3
"""An archive and its contents are on the disk together."""


@dataclass(frozen=True, kw_only=True)
class Findings:
    """What the survey saw. The mappings are by catalogue id."""

    catalogue: Catalogue
    machine: Machine
    current: Selection | None = None
    sound: frozenset[str] = frozenset()
    """Those of the current engine and model that are there and unchanged."""
    engines: Mapping[str, str] = field(default_factory=dict)
    """Installed, or on PATH where that will do."""
    models: Mapping[str, str] = field(default_factory=dict)
    lookalikes: Mapping[str, str] = field(default_factory=dict)
    """Files that may be the model, which hashing will tell."""
    kept_bytes: Mapping[str, int] = field(default_factory=dict)
    missing: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    too_large: frozenset[str] = frozenset()
    """Profiles that the memory estimator does not expect to start on this card."""
    model_drive: str = ""
    engine_drive: str = ""
    free_bytes: Mapping[str, int] = field(default_factory=dict)
    """By drive."""


def survey(findings: Findings) -> Survey:
    offers = tuple(_offer(lane, findings) for lane in findings.catalogue.lanes.values())
    ready = (offer.id for offer in offers if not offer.obstacle and not offer.missing)
    recommended = next(ready, STARTER) if findings.machine.gpu else STARTER
    return Survey(machine=findings.machine, lanes=offers, recommended=recommended, current=findings.current)


def plan(choice: SetupChoice, findings: Findings) -> SetupPlan:
    """With no lane named, the present set-up is kept and only what it has lost is fetched again."""
    own_files = bool(choice.engine or choice.model)
    kept = Selection() if choice.lane else findings.current or Selection()
    lane = None
    if choice.lane or not (own_files or findings.current):
        lane = findings.catalogue.lane(choice.lane or STARTER)
    elif kept.lane and not own_files:
        lane = findings.catalogue.lanes.get(kept.lane)
    match = match_lane(lane, findings.catalogue, findings.machine) if lane else None

    def given(chosen: str | None, present: str | None) -> Step | None:
        path = chosen or (present if present in findings.sound or not match else None)
        return Step(action="use", title=path, path=path) if path else None

    engine, model = given(choice.engine, kept.engine), given(choice.model, kept.model)
    notices = [Notice("lane_note", lane.note)] if lane and lane.note else []
    if match and not engine:
        notices += _require_suited(match, findings, force=choice.force)
        engine = _engine_step(match.engine, findings)
    if match and not model:
        model = _model_step(match.model, findings)
    if not (engine and model):
        raise TrayError(
            "incomplete_choice",
            "Your own engine needs a model, and your own model an engine.",
            "Give both --engine and --model, or --lane for the other one.",
        )
    _require_room(engine, model, findings)
    profile = choice.profile or (None if own_files else kept.profile) or (lane.profile if lane else None)
    return SetupPlan(
        lane=lane.id if lane else None,
        profile=profile,
        port=choice.port,
        engine=engine,
        model=model,
        notices=tuple(notices),
    )


def _offer(lane: Lane, findings: Findings) -> LaneOffer:
    match = match_lane(lane, findings.catalogue, findings.machine)
    steps = (_engine_step(match.engine, findings), _model_step(match.model, findings))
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
        note=lane.note,
    )


def _unsuited(match: Match, findings: Findings) -> str | None:
    if not match.unsuited and match.lane.profile in findings.too_large:
        return "Its profile is not expected to fit this card's memory."
    return match.unsuited


def _require_suited(match: Match, findings: Findings, *, force: bool) -> list[Notice]:
    lane, engine = match.lane, match.engine
    unsuited = _unsuited(match, findings)
    if match.barred or (unsuited and not force):
        raise TrayError(
            "lane_unsuited",
            f"The lane {lane.id} does not suit this machine. {match.barred or unsuited}",
            "`ninfer-tray lanes list` shows those that do."
            + ("" if match.barred else " To set it up all the same, add --force."),
        )
    notices = []
    if missing := findings.missing.get(engine.id):
        if engine.source and engine.id not in findings.engines:
            raise lacking(engine.name or engine.id, missing)
        notices.append(Notice("lane_needs", "The engine also needs:", "; ".join(missing), "warning"))
    if any(not volume.sha256 for volume in engine.archive):
        notices.append(
            Notice(
                "engine_unpinned",
                f"No hash is pinned for {engine.name or engine.id}.",
                "It is checked against its release's own checksum file, which finds damage but not a "
                "replaced release. To use a copy of your own, add --engine PATH.",
                "warning",
            )
        )
    return notices


def _engine_step(pin: EnginePin, findings: Findings) -> Step:
    if path := findings.engines.get(pin.id):
        return Step(action="use", title=path, path=path)
    return Step(
        action="build" if pin.source else "download",
        title=pin.name or pin.id,
        pin=pin.id,
        download_bytes=pin.download_bytes,
    )


def _model_step(pin: ModelPin, findings: Findings) -> Step:
    if path := findings.models.get(pin.id):
        return Step(action="use", title=path, path=path)
    if path := findings.lookalikes.get(pin.id):
        return Step(action="check", title=path, pin=pin.id)
    size = pin.download_bytes and max(0, pin.download_bytes - findings.kept_bytes.get(pin.id, 0))
    return Step(action="download", title=pin.name or pin.id, pin=pin.id, download_bytes=size)


def _require_room(engine: Step, model: Step, findings: Findings) -> None:
    needed = dict.fromkeys((findings.engine_drive, findings.model_drive), 0)
    needed[findings.engine_drive] += (engine.download_bytes or 0) * _UNPACKING_ROOM
    needed[findings.model_drive] += model.download_bytes or 0
    for drive, count in needed.items():
        if (shortfall := count - findings.free_bytes.get(drive, count)) > 0:
            raise no_room(drive, shortfall)
