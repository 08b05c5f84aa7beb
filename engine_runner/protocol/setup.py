"""Set-up: survey the machine, plan, apply."""

from typing import Literal

from msgspec import Struct

from engine_runner.protocol.library import Selection
from engine_runner.protocol.metrics import Gpu
from engine_runner.protocol.operation import CallersOperation, LongOperation
from engine_runner.protocol.profiles import Fit
from engine_runner.protocol.snapshot import Notice

STARTER = "starter"
"""The lane for trying things out, which runs anywhere."""


class Computer(Struct, frozen=True, kw_only=True):
    system: str
    """Such as windows-x64, linux-x64 or macos-arm64."""
    ram_bytes: int
    glibc: str | None = None
    wsl: bool = False
    """Linux inside WSL, where the RAM is that of its virtual machine."""
    gpu: Gpu | None = None
    """The card that an engine would use."""
    further_gpus: tuple[Gpu, ...] = ()
    """The other chosen cards, which it uses only if the first is too small."""

    @property
    def cards(self) -> tuple[Gpu, ...]:
        return (self.gpu, *self.further_gpus) if self.gpu else ()

    @property
    def under_windows(self) -> bool:
        return self.wsl or self.system.startswith("windows")


class LaneOffer(Struct, frozen=True, kw_only=True):
    id: str
    name: str
    summary: str
    engine: str
    model: str
    profile: str | None
    download_bytes: int
    """What is still to be fetched, as far as sizes are known."""
    obstacle: str | None = None
    """Why it cannot run on this machine."""
    missing: tuple[str, ...] = ()
    """What to install first, each with its command."""
    note: str = ""
    engine_bytes: int = 0
    """The engine's part of `download_bytes`."""
    model_name: str = ""
    context_tokens: int | None = None
    """What a start would serve now."""
    concurrency: int | None = None
    card_count: int = 1
    fit: Fit | None = None
    fits_now: str = ""
    """The estimate against the memory that is free now, as a sentence."""
    published_speed: str = ""
    """The publisher's figure for this card, with its workload and source."""
    trades: str = ""
    """What it gives up against the set-ups beside it."""
    changes_files: bool = False
    licences: str = ""
    publisher: str = ""
    """Of the engine's binaries or source."""
    stocked: bool = False
    """An NInfer lane whose model is on the disk already."""
    failure: str = ""
    """Why its engine or model could not be had when set-up last tried, since the runner started."""


class Check(Struct, frozen=True):
    verdict: Literal["pass", "info", "warning", "fail"]
    title: str
    detail: str = ""
    """For a problem, its remedy."""


class CardPair(Struct, frozen=True):
    """Two cards that together hold a better model or a longer context than one."""

    setting: str
    """The value of the setting `gpu` that takes both."""
    gain: str
    """What they hold, such as a better model."""


class Survey(Struct, frozen=True, kw_only=True):
    machine: Computer
    lanes: tuple[LaneOffer, ...]
    recommended: str
    current: Selection | None = None
    gpus: tuple[Gpu, ...] = ()
    pair: CardPair | None = None
    card_gone: bool = False
    """The card in the settings is not in this machine, so another must be chosen."""
    checks: tuple[Check, ...] = ()
    models_folder: str = ""
    omp: str | None = None


class SurveySetup(CallersOperation[Survey], frozen=True):
    """For the card that a launch by this caller would take."""

    operation = "setup.survey"


class SetupChoice(Struct, frozen=True, kw_only=True):
    """What is left out comes from the lane, else from the present set-up, else from the starter."""

    lane: str | None = None
    engine: str | None = None
    model: str | None = None
    profile: str | None = None
    port: int | None = None
    force: bool = False
    """Set up a lane although the card, the memory or a prerequisite seems wrong for it."""

    @property
    def names_files(self) -> bool:
        return bool(self.engine or self.model)


class PlannedStep(Struct, frozen=True, kw_only=True):
    """How the engine or the model is come by."""

    action: Literal["use", "check", "download", "build"]
    """`check` hashes a file that was found here, and downloads only if it is another."""
    title: str
    pin: str | None = None
    path: str | None = None
    download_bytes: int | None = 0


class SetupPlan(Struct, frozen=True, kw_only=True):
    lane: str | None
    profile: str | None
    port: int | None
    engine: PlannedStep
    model: PlannedStep
    notices: tuple[Notice, ...] = ()
    gpu: str | None = None
    """A card to write into the settings."""
    forced: bool = False
    changes_files: bool = False
    """It switches to an engine that can alter what an agent writes, so the user must be asked first."""

    @property
    def download_bytes(self) -> int:
        return (self.engine.download_bytes or 0) + (self.model.download_bytes or 0)


class PlanSetup(CallersOperation[SetupPlan], frozen=True):
    """Changes nothing."""

    operation = "setup.plan"
    choice: SetupChoice


class SetupDone(Struct, frozen=True):
    selection: Selection
    notices: tuple[Notice, ...] = ()


class ApplySetup(LongOperation[SetupDone], frozen=True):
    """Run again, it carries on where it stopped. The settings change only at the end."""

    operation = "setup.apply"
    choice: SetupChoice

    def job_title(self) -> str:
        return f"Setting up {self.choice.lane}" if self.choice.lane else "Setting up"
