"""What set-up needs to know of this machine and of what is already on it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from msgspec import structs

from engine_runner.catalogue.lanes import Catalogue, find
from engine_runner.catalogue.pins import EnginePin, ModelPin
from engine_runner.catalogue.script_install import script_layout
from engine_runner.download.disk import drive_of, free_bytes
from engine_runner.download.partial import length, read_journal
from engine_runner.launch.fit import Forecast, forecast, without_our_engine
from engine_runner.launch.sizing import Ram
from engine_runner.library.finding import find_model_files
from engine_runner.library.matching import Match, match_lane, read_computer
from engine_runner.library.model_sources import listed_as, subfolder
from engine_runner.library.places import caller_path, engines_folder, models_folder, on_path
from engine_runner.library.prerequisites import missing_prerequisites
from engine_runner.library.stores import Stores, selection_of
from engine_runner.profiles.profile import Profile, published_profiles
from engine_runner.protocol.advice import Action
from engine_runner.protocol.codes import Code
from engine_runner.protocol.errors import Problem, TrayError
from engine_runner.protocol.library import Selection
from engine_runner.protocol.metrics import Gpu
from engine_runner.protocol.operation import Caller
from engine_runner.protocol.setup import Computer, SetupChoice
from engine_runner.protocol.snapshot import Snapshot
from engine_runner.setup.script_install import script_engine
from engine_runner.storage.inventory import ModelRecord
from engine_runner.storage.settings import Settings
from engine_runner.system import nvml
from engine_runner.system.nvml import read_gpus

_UNPACKING_ROOM = 3
"""An archive and its contents are on the disk together."""


@dataclass(frozen=True, kw_only=True)
class Findings:
    """The mappings are by catalogue id, unless they say otherwise."""

    catalogue: Catalogue
    computer: Computer
    gpus: tuple[Gpu, ...] = ()
    """Like those of `computer`, as they would be without our own engine: a set-up replaces it."""
    card_in_settings: bool = False
    card_problem: Problem | None = None
    """The driver needs a restart, or the card in the settings is gone and `computer` has another."""
    free_ram_bytes: int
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
    failures: Mapping[str, str] = field(default_factory=dict)
    """Why the last attempt to get an engine or a model failed."""
    omp: str | None = None
    models_folder: str = ""
    model_drive: str = ""
    engine_drive: str = ""
    free_bytes: Mapping[str, int] = field(default_factory=dict)
    """By drive."""

    @cached_property
    def forecasts(self) -> Mapping[str, Forecast]:
        """By lane, for those whose profile is built in."""
        computer, published = self.computer, published_profiles()
        ram = Ram(computer.ram_bytes, self.free_ram_bytes, computer.system.startswith("windows"))
        bases = {lane.id: published.get(lane.profile or "") for lane in self.catalogue.lanes.values()}
        return {
            lane_id: forecast(Profile.built_in(base), computer.cards, ram, windows=computer.under_windows)
            for lane_id, base in bases.items()
            if base
        }

    def shortfalls(self, engine_bytes: int, model_bytes: int) -> list[tuple[str, int]]:
        """Each drive that lacks the room for these downloads, and by how much."""
        needed = dict.fromkeys((self.engine_drive, self.model_drive), 0)
        needed[self.engine_drive] += engine_bytes * _UNPACKING_ROOM
        needed[self.model_drive] += model_bytes
        lacking = ((drive, count - self.free_bytes.get(drive, count)) for drive, count in needed.items())
        return [(drive, shortfall) for drive, shortfall in lacking if shortfall > 0]


def gather(stores: Stores, settings: Settings, caller: Caller, running: Snapshot) -> Findings:
    """Look at the machine and its disks. It blocks briefly, hashes nothing and stays off the network."""
    catalogue = stores.catalogue()
    gpus = _without_engine(read_gpus(), running)
    computer, card_problem = _read_computer(settings, caller, running)
    matches = [match_lane(lane, catalogue, computer) for lane in catalogue.lanes.values()]
    engines = _engines_here((match.engine for match in matches), stores, caller)

    folder = models_folder(stores.paths, settings)
    records = stores.models.records()
    files = find_model_files(catalogue.model_folders, folder, caller)
    models, lookalikes = _models_here((match.model for match in matches), records, files)

    engine_folder = engines_folder(stores.paths)
    return Findings(
        catalogue=catalogue,
        computer=computer,
        gpus=gpus,
        card_in_settings=bool(settings.gpu),
        card_problem=card_problem,
        free_ram_bytes=Ram.now(running.engine_pid).free_bytes,
        current=selection_of(settings) if settings.configured else None,
        sound=_sound_files(settings, records),
        engines=engines,
        models=models,
        lookalikes=lookalikes,
        kept_bytes={match.model.id: _kept(match.model, folder) for match in matches},
        missing=_missing_software(matches, engines, computer, caller),
        models_folder=str(folder),
        model_drive=str(drive_of(folder)),
        engine_drive=str(drive_of(engine_folder)),
        free_bytes={str(drive_of(place)): free_bytes(place) for place in (folder, engine_folder)},
    )


def _read_computer(settings: Settings, caller: Caller, running: Snapshot) -> tuple[Computer, Problem | None]:
    """The computer, and what is wrong with its card. If the chosen card is gone, another stands in."""
    problem = None
    try:
        computer = read_computer(settings.gpu, caller)
    except TrayError as error:
        computer = read_computer(None, caller)
        problem = error.problem
    if not (computer.gpu and computer.gpu.total_bytes):
        problem = nvml.trouble() or problem
    return on_cards(computer, _without_engine(computer.cards, running)), problem


def on_cards(computer: Computer, cards: tuple[Gpu, ...]) -> Computer:
    return structs.replace(computer, gpu=next(iter(cards), None), further_gpus=cards[1:])


def _without_engine(cards: tuple[Gpu, ...], running: Snapshot) -> tuple[Gpu, ...]:
    """Cards as they were read just now, less our engine's share, which only the snapshot knows."""
    shares = {card.uuid: card for card in running.gpus}
    return without_our_engine(
        tuple(
            structs.replace(card, engine_bytes=share.engine_bytes, other_bytes=share.other_bytes)
            if (share := shares.get(card.uuid))
            else card
            for card in cards
        )
    )


def _engines_here(pins: Iterable[EnginePin], stores: Stores, caller: Caller) -> dict[str, str]:
    def program_of(pin: EnginePin) -> Path | str | None:
        if record := stores.engines.installed(pin.id):
            return record.path
        if pin.from_path:
            return on_path(pin.executable, caller)
        return script_engine() if pin.id == script_layout().pin else None

    return {pin.id: str(program) for pin in pins if (program := program_of(pin))}


def _models_here(
    pins: Iterable[ModelPin], records: Sequence[ModelRecord], files: Mapping[Path, int]
) -> tuple[dict[str, str], dict[str, str]]:
    """The models that are here for certain, and the files that may be one. `files` gives sizes."""
    identified = {record.path for record in records if record.intact()}
    by_size = {size: str(path) for path, size in reversed(list(files.items())) if str(path) not in identified}
    models, lookalikes = {}, {}
    for pin in pins:
        listed = listed_as(pin, records)
        if listed and listed.intact():
            models[pin.id] = listed.path
        elif listed and not listed.damaged:
            lookalikes[pin.id] = listed.path
        elif not listed and pin.bytes in by_size:
            lookalikes[pin.id] = by_size[pin.bytes]
    return models, lookalikes


def _sound_files(settings: Settings, records: Sequence[ModelRecord]) -> frozenset[str]:
    doubtful = {record.path for record in records if not record.intact()}
    present = (path for path in (settings.engine, settings.model) if path and Path(path).is_file())
    return frozenset(present) - doubtful


def _missing_software(
    matches: Sequence[Match], engines: Mapping[str, str], computer: Computer, caller: Caller
) -> dict[str, tuple[str, ...]]:
    """Asked only for engines that could run here. One that is already compiled needs no tools."""
    hopeful = {match.engine.id: match.engine for match in matches if not (match.barred or match.unsuited)}
    driver = computer.gpu.driver_version if computer.gpu else None
    return {
        pin.id: missing_prerequisites(pin, caller, driver=driver, program=engines.get(pin.id))
        for pin in hopeful.values()
        if not (pin.source and pin.id in engines)
    }


def with_absolute_paths(choice: SetupChoice, stores: Stores, caller: Caller) -> SetupChoice:
    """An engine or a model may also be given by its id, and an engine by its name on PATH."""
    held = stores.inventory.read()
    engine, model = choice.engine, choice.model
    if engine is not None:
        installed = find(held.engines, engine)
        engine = _existing("engine", engine, caller, installed.path if installed else on_path(engine, caller))
    if model is not None:
        listed = find(held.models, model)
        model = _existing("model", model, caller, listed.path if listed else None)
    return structs.replace(choice, engine=engine, model=model)


def _existing(kind: str, text: str, caller: Caller, otherwise: Path | str | None) -> str:
    path = caller_path(text, caller)
    if path.is_file() or otherwise:
        return str(path if path.is_file() else otherwise)
    raise TrayError(
        Code.ENGINE_MISSING if kind == "engine" else Code.MODEL_MISSING,
        f"The {kind} {path} {'is a folder' if path.is_dir() else 'does not exist'}.",
        Action("Give the path of the file itself, or the id of one that is installed.", f"{kind}s list"),
    )


def _kept(pin: ModelPin, folder: Path) -> int:
    """By folder, because a model that the hub names has no hash yet."""
    partials = [*folder.glob(f"{subfolder(pin.id, '?' * 8)}/*.part"), *folder.glob(f"{pin.id}/*/*.part")]
    return sum(length(read_journal(partial).written) for partial in partials)
