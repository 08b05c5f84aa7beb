"""What the doctor's checks look at, gathered once, and what they answer."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

from msgspec import structs

from engine_runner.catalogue.lanes import load_catalogue
from engine_runner.catalogue.pins import EnginePin
from engine_runner.client import Client
from engine_runner.families.builds import Build
from engine_runner.launch.card_sets import Cards, choose_cards, pooled
from engine_runner.launch.fit import fit_of_a_restart, without_our_engine
from engine_runner.launch.plan import Planner
from engine_runner.launch.resolve import Setup
from engine_runner.launch.sizing import Ram
from engine_runner.protocol.advice import Advice
from engine_runner.protocol.errors import Problem, TrayError, problem_from
from engine_runner.protocol.metrics import Gpu
from engine_runner.protocol.operation import Caller
from engine_runner.protocol.profiles import Fit
from engine_runner.protocol.snapshot import Notice, Snapshot
from engine_runner.storage.inventory import Inventory
from engine_runner.storage.settings import Settings
from engine_runner.storage.settings_file import SettingsFile
from engine_runner.system import nvml
from engine_runner.system.processes import process_tree

Status = Literal["pass", "warn", "fail", "skipped"]


@dataclass(frozen=True)
class Finding:
    status: Status
    detail: str
    remedy: Advice | None = None

    @classmethod
    def of(cls, problem: Problem | Notice, status: Status = "fail") -> "Finding":
        return cls(status, problem.title, problem.advice)


@dataclass
class Facts:
    client: Client
    caller: Caller
    snapshot: Snapshot
    settings: Settings = field(default_factory=Settings)
    build: Build | None = None
    setup: Setup | None = None
    pin: EnginePin | None = None
    """The catalogue's row for the engine, if the app installed it."""
    gpu: Gpu | None = None
    """As a restart would find it, like `free_ram`."""
    free_ram: int = 0
    engine_pids: frozenset[int] = frozenset()
    fit: Fit | None = None
    notices: tuple[Notice, ...] = ()
    problems: dict[str, Problem] = field(default_factory=dict)
    """Why the settings, the card, the engine or the whole set-up could not be read."""

    @property
    def needs_card(self) -> bool:
        if self.build:
            return self.build.family.needs_card
        return (self.settings.model or "").lower().endswith(".ninfer")


def gather(client: Client) -> Facts:
    facts = Facts(client, Caller.current(), client.status())
    if facts.snapshot.machine.kind != "local":
        # The checks are of this machine, and that snapshot's engine and cards are another's.
        facts.snapshot = structs.replace(facts.snapshot, gpus=nvml.read_gpus(), engine_pid=None)
    planner = Planner(client.paths)

    @contextlib.contextmanager
    def reading(what: str) -> Iterator[None]:
        try:
            yield
        except (TrayError, OSError) as error:
            facts.problems[what] = problem_from(error)

    with reading("settings"):
        facts.settings = SettingsFile(client.paths).read()
        facts.pin = _pin(client, facts.settings)
    settings = facts.settings
    cards: Cards = ()
    with reading("card"):
        visible = facts.caller.variables.get("CUDA_VISIBLE_DEVICES")
        cards = without_our_engine(choose_cards(facts.snapshot.gpus, settings.gpu, visible))
    engine_pid = facts.snapshot.engine_pid
    ram = Ram.now(engine_pid)
    facts.gpu = pooled(cards)
    facts.free_ram = ram.free_bytes
    facts.engine_pids = process_tree(engine_pid) if engine_pid else frozenset()
    if settings.engine:
        with reading("engine"):
            # Afresh, because a library or the binary behind a wrapper may have gone since it last answered.
            facts.build = planner.setups.inspect(settings.engine, facts.caller, afresh=True)
    if facts.build and settings.model:
        with reading("setup"):
            preview = planner.preview(settings, facts.caller, facts.snapshot)
            facts.setup, facts.notices = preview.setup, preview.notices
            facts.fit = fit_of_a_restart(preview.setup, cards, ram)
    return facts


def _pin(client: Client, settings: Settings) -> EnginePin | None:
    installed = Inventory(client.paths).read().engines.values()
    pin_id = next((record.pin for record in installed if record.path == settings.engine), "")
    return load_catalogue(client.paths).engines.get(pin_id)
