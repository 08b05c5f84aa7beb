"""What set-up needs to know of this machine and of what is already on it."""

import contextlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

import psutil
from msgspec import structs

from engine_runner.catalogue.lanes import Catalogue, find
from engine_runner.catalogue.pins import ModelPin
from engine_runner.catalogue.script_install import script_layout
from engine_runner.download.disk import drive_of, free_bytes
from engine_runner.download.partial import length, read_journal
from engine_runner.launch.fit import fit_profile, free_ram_without
from engine_runner.library.finding import find_model_files
from engine_runner.library.matching import DESKTOP_GIB, match_lane, read_computer
from engine_runner.library.model_sources import listed_as, subfolder
from engine_runner.library.places import caller_path, engines_folder, models_folder, on_path
from engine_runner.library.prerequisites import missing_prerequisites
from engine_runner.library.stores import Stores, selection_of
from engine_runner.profiles.profile import published_profiles
from engine_runner.protocol.codes import Code
from engine_runner.protocol.errors import Problem, TrayError
from engine_runner.protocol.library import Selection
from engine_runner.protocol.machines import ScriptInstall
from engine_runner.protocol.metrics import Gpu
from engine_runner.protocol.operation import Caller
from engine_runner.protocol.profiles import Fit
from engine_runner.protocol.setup import Computer, SetupChoice
from engine_runner.protocol.snapshot import Snapshot
from engine_runner.storage.settings import Settings
from engine_runner.system import nvml
from engine_runner.system.nvml import read_gpus
from engine_runner.system.processes import ends_within

_UNPACKING_ROOM = 3
"""An archive and its contents are on the disk together."""
_STOP_SECONDS = 60


@dataclass(frozen=True, kw_only=True)
class Findings:
    """The mappings are by catalogue id, unless they say otherwise."""

    catalogue: Catalogue
    computer: Computer
    gpus: tuple[Gpu, ...] = ()
    card_in_settings: bool = False
    card_problem: Problem | None = None
    """The driver needs a restart, or the card in the settings is gone and `computer` has another."""
    free_ram_bytes: int | None = None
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
    fits: Mapping[str, Fit] = field(default_factory=dict)
    """By profile: the estimate against what is free now, or would be without our own engine."""
    too_large: frozenset[str] = frozenset()
    """Profiles that are not expected to start on this card even when it is idle."""
    models_folder: str = ""
    model_drive: str = ""
    engine_drive: str = ""
    free_bytes: Mapping[str, int] = field(default_factory=dict)
    """By drive."""

    def shortfalls(self, engine_bytes: int, model_bytes: int) -> list[tuple[str, int]]:
        """Each drive that lacks the room for these downloads, and by how much."""
        needed = dict.fromkeys((self.engine_drive, self.model_drive), 0)
        needed[self.engine_drive] += engine_bytes * _UNPACKING_ROOM
        needed[self.model_drive] += model_bytes
        lacking = ((drive, count - self.free_bytes.get(drive, count)) for drive, count in needed.items())
        return [(drive, shortfall) for drive, shortfall in lacking if shortfall > 0]


def script_engine() -> Path | None:
    engine = Path.home() / script_layout().engine
    return engine if engine.is_file() else None


def find_script_install() -> ScriptInstall | None:
    if not (engine := script_engine()):
        return None
    layout, server = script_layout(), _its_server(engine)
    model = Path.home() / layout.model
    return ScriptInstall(
        lane=layout.lane,
        engine=str(engine),
        model=str(model) if model.is_file() else None,
        server_pid=server.pid if server else None,
        commands=layout.commands,
    )


def stop_script_server() -> None:
    if (engine := script_engine()) and (server := _its_server(engine)):
        with contextlib.suppress(psutil.Error):
            server.terminate()
        if not ends_within(server.pid, _STOP_SECONDS):
            title = f"The script's server, process {server.pid}, did not stop."
            raise TrayError(Code.SCRIPT_SERVER_RUNNING, title, "Run `ninfer stop` there.")


def _its_server(engine: Path) -> psutil.Process | None:
    """The process in the script's own pid file, if that still runs its build: ids are reused."""
    with contextlib.suppress(OSError, ValueError, OverflowError, psutil.Error):
        process = psutil.Process(int((Path.home() / script_layout().pid_file).read_text()))
        words = [process.exe(), *process.cmdline()[:2]]
        if any(Path(word).resolve() == engine.resolve() for word in words if word):
            return process
    return None


def gather(stores: Stores, settings: Settings, caller: Caller, running: Snapshot) -> Findings:
    """Blocks briefly, hashes nothing and stays off the network."""
    catalogue, card_problem = stores.catalogue(), None
    try:
        computer = read_computer(settings.gpu, caller)
    except TrayError as error:
        computer, card_problem = read_computer(None, caller), error.problem
    if not (computer.gpu and computer.gpu.total_bytes):
        card_problem = nvml.trouble() or card_problem
    folder, records = models_folder(stores.paths, settings), stores.models.records()
    matches = [match_lane(lane, catalogue, computer) for lane in catalogue.lanes.values()]
    hopeful = [match for match in matches if not match.barred and not match.unsuited]

    engines = {}
    for pin in (match.engine for match in matches):
        if record := stores.engines.installed(pin.id):
            engines[pin.id] = record.path
        elif (pin.from_path and (program := on_path(pin.executable, caller))) or (
            pin.id == script_layout().pin and (program := script_engine())
        ):
            engines[pin.id] = str(program)

    files = find_model_files(catalogue.model_folders, folder, caller)
    identified = {record.path for record in records if record.intact()}
    by_size = {size: str(path) for path, size in reversed(files.items()) if str(path) not in identified}
    models, lookalikes = {}, {}
    for model in (match.model for match in matches):
        listed = listed_as(model, records)
        if listed and listed.intact():
            models[model.id] = listed.path
        elif listed and not listed.damaged:
            lookalikes[model.id] = listed.path
        elif not listed and model.bytes is not None and model.bytes in by_size:
            lookalikes[model.id] = by_size[model.bytes]

    doubtful = {record.path for record in records if not record.intact()}
    drives = {place: str(drive_of(place)) for place in (folder, engines_folder(stores.paths))}
    free_ram = free_ram_without(running.engine_pid)
    driver = computer.gpu.driver_version if computer.gpu else None
    return Findings(
        catalogue=catalogue,
        computer=computer,
        gpus=read_gpus(),
        card_in_settings=bool(settings.gpu),
        card_problem=card_problem,
        free_ram_bytes=free_ram,
        fits=_fits(computer, running, free_ram),
        models_folder=str(folder),
        current=selection_of(settings) if settings.configured else None,
        sound=frozenset(p for p in (settings.engine, settings.model) if p and Path(p).is_file()) - doubtful,
        engines=engines,
        models=models,
        lookalikes=lookalikes,
        kept_bytes={match.model.id: _kept(match.model, folder) for match in matches},
        missing={
            pin.id: missing_prerequisites(pin, caller, driver=driver, program=engines.get(pin.id))
            for pin in {match.engine.id: match.engine for match in hopeful}.values()
            if not (pin.source and pin.id in engines)
        },
        too_large=frozenset(p for m in hopeful if (p := m.lane.profile) and _too_large(p, computer)),
        model_drive=drives[folder],
        engine_drive=drives[engines_folder(stores.paths)],
        free_bytes={drive: free_bytes(place) for place, drive in drives.items()},
    )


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
        f"Give the path of the file itself, or an id from `ninfer-tray {kind}s list`.",
    )


def _kept(pin: ModelPin, folder: Path) -> int:
    """By folder, because a model that the hub names has no hash yet."""
    partials = [*folder.glob(f"{subfolder(pin.id, '?' * 8)}/*.part"), *folder.glob(f"{pin.id}/*/*.part")]
    return sum(length(read_journal(partial).written) for partial in partials)


def _fits(computer: Computer, running: Snapshot, free_ram: int) -> dict[str, Fit]:
    """What our own engine holds counts as free: a set-up replaces it."""
    gpu = computer.gpu
    if gpu and gpu.free_bytes is not None:
        ours = sum(card.engine_bytes or 0 for card in running.gpus if card.uuid == gpu.uuid)
        gpu = structs.replace(gpu, free_bytes=gpu.free_bytes + ours)
    return {profile: fit_profile(profile, gpu, free_ram) for profile in published_profiles()}


def _too_large(profile: str, computer: Computer) -> bool:
    """Judged on an idle desktop: what holds the card now may be the very engine that is to be replaced."""
    gpu = computer.gpu
    if not (gpu and gpu.total_bytes and profile in published_profiles()):
        return False
    idle = structs.replace(gpu, free_bytes=gpu.total_bytes - int(DESKTOP_GIB * 2**30))
    return fit_profile(profile, idle, None).verdict == "too_large"
