"""Operations on lanes, models, engines and downloads. Paths may be relative to the caller's folder."""

from typing import Any, Literal

from msgspec import Struct

from engine_runner.protocol.errors import Problem
from engine_runner.protocol.operation import Caller, CallersOperation, LongOperation, Operation
from engine_runner.protocol.snapshot import Notice


class Selection(Struct, frozen=True, kw_only=True):
    """The settings that say what is served."""

    lane: str | None = None
    engine: str | None = None
    model: str | None = None
    profile: str | None = None


Ability = Literal["tools", "thinking", "images"]


class ModelEntry(Struct, frozen=True, kw_only=True):
    id: str
    path: str
    bytes: int
    verified: bool
    """It matched a hash that was stated beforehand, and has not changed since."""
    status: Literal["verified", "unpinned", "changed", "damaged", "missing"]
    sha256: str | None = None
    source: str | None = None
    downloaded: bool = False
    in_use: bool = False
    format: str | None = None
    name: str | None = None
    components: tuple[str, ...] = ()
    problem: str | None = None
    """Why no engine could load it."""
    served_as: str | None = None
    """The name that clients ask for; None while no installed engine can serve it."""
    projector: str | None = None
    title: str = ""
    """The catalogue's name for it, else its own."""
    quantisation: str = ""
    abilities: tuple[Ability, ...] = ()
    can_download: bool = False
    """It is known where to get it again."""


class ListModels(Operation[tuple[ModelEntry, ...]], frozen=True):
    operation = "models.list"


class ModelFit(Struct, frozen=True):
    verdict: Literal["fits", "too_large", "unknown"]
    words: str


class EstimateModels(CallersOperation[dict[str, ModelFit]], frozen=True):
    """By path, how each listed model that can be read would fit this computer."""

    operation = "models.fit"


class FoundModel(Struct, frozen=True):
    path: str
    bytes: int
    catalogue_id: str | None
    """The catalogue's model of the same size. Only a hash can tell for sure."""
    name: str = ""
    owner: str = ""
    """The program that downloaded it."""
    projector: str | None = None
    quantisation: str = ""


class FindModels(CallersOperation[tuple[FoundModel, ...]], frozen=True):
    """Model files in the usual places that are not listed yet."""

    operation = "models.find"


class AddModel(LongOperation[ModelEntry], frozen=True):
    operation = "models.add"
    source: str
    """A catalogue id, a Hugging Face name, an address or a path."""
    sha256: str | None = None

    def job_title(self) -> str:
        return f"Adding {self.source.partition('?')[0].rpartition('/')[2]}"


class RestoreModel(LongOperation[ModelEntry], frozen=True):
    """Bring back a model whose file has gone or is damaged, with the engine and profile that it had."""

    operation = "models.restore"
    id: str
    path: str | None = None
    """Where the file is now. Without it, the model is downloaded again."""

    def job_title(self) -> str:
        return f"{'Checking' if self.path else 'Downloading'} {self.id}"


class VerifyModels(LongOperation[tuple[ModelEntry, ...]], frozen=True):
    """Hash one model again, or all of them."""

    operation = "models.verify"
    id: str | None = None
    caller: Caller = Caller()
    """It needs none, so the window and a command share one job."""

    def job_title(self) -> str:
        return f"Verifying {self.id or 'the models'}"


class Removed(Struct, frozen=True):
    id: str
    freed_bytes: int
    kept: tuple[str, ...] = ()
    """Files that were left where they are, because the app did not put them there."""


class RemoveModel(Operation[Removed], frozen=True):
    operation = "models.remove"
    id: str
    force: bool = False
    """Also the model in use, which undoes the set-up."""


class Moved(Struct, frozen=True):
    folder: str
    models: tuple[str, ...]
    notices: tuple[Notice, ...] = ()


class MoveModels(LongOperation[Moved], frozen=True):
    operation = "models.move"
    doing = "Moving the models"
    folder: str


class Asset(Struct, frozen=True, kw_only=True):
    name: str
    url: str
    sha256: str
    bytes: int | None = None
    hash_from: Literal["digest", "checksum file"]


class Release(Struct, frozen=True, kw_only=True):
    """One package of a publisher's release. The hashes are the publisher's own, and not pinned by us."""

    repository: str
    tag: str
    assets: tuple[Asset, ...]
    """The archive's volumes, in order."""

    @property
    def bytes(self) -> int | None:
        sizes = [asset.bytes or 0 for asset in self.assets]
        return sum(sizes) if all(sizes) else None

    @property
    def hashes(self) -> tuple[str, ...]:
        return tuple(asset.sha256 for asset in self.assets)


class EngineUpdate(Struct, frozen=True, kw_only=True):
    engine: str
    """The path of the engine that was in use."""
    name: str
    available: bool = False
    current: str | None = None
    latest: str | None = None
    download_bytes: int | None = None
    """0 if the latest is installed, and None if its size is not known."""
    source: Literal["publisher", "conda-forge", "catalogue"] | None = None
    """Who was asked. None for an engine of the user's own."""
    checked_at: float


class CheckEngine(LongOperation[EngineUpdate], frozen=True):
    """Look for a newer engine than the one in use, and install nothing."""

    operation = "engines.check"
    doing = "Checking for a newer engine"


class EngineEntry(Struct, frozen=True, kw_only=True):
    id: str
    name: str
    path: str
    installed: bool = True
    """False for the user's own executable."""
    missing: bool = False
    in_use: bool = False
    previous: bool = False
    bytes: int | None = None
    """The disk that it used when it was installed."""
    release: Release | None = None
    """Set for an engine that was its publisher's latest release."""
    update: EngineUpdate | None = None
    """For the engine in use: what the last check found."""


class ListEngines(Operation[tuple[EngineEntry, ...]], frozen=True):
    operation = "engines.list"


class InstallEngine(LongOperation[EngineEntry], frozen=True):
    """Install beside the others, without switching to it."""

    operation = "engines.install"
    doing = "Installing an engine"
    source: str
    """A catalogue id, a lane, an archive's path or address, or with `commit` a git repository."""
    sha256: tuple[str, ...] = ()
    """One for each volume."""
    commit: str | None = None
    cmake: tuple[str, ...] = ()


class Switched(Struct, frozen=True):
    selection: Selection
    changed: bool


class UseModel(LongOperation[Switched], frozen=True):
    """With the engine, lane and profile that it had last. If it does not start, the old one comes back."""

    operation = "models.use"
    doing = "Switching the model"
    id: str
    """An id, a path, or the name that clients ask for."""
    install: bool = False
    """Install an engine for it if none can serve it. Otherwise that is the error `engine_needed`."""


class ModelOffer(Struct, frozen=True, kw_only=True):
    source: str
    """What `AddModel` takes."""
    name: str
    good_for: str = ""
    download_bytes: int | None = None
    fits: bool
    fit: str
    """The estimate for this computer, in words."""
    context_tokens: int | None = None
    speed: str = ""
    quality: str = ""
    """Like `speed`, the publisher's own figure with its source."""
    licence: str = ""
    gated: bool = False
    installed_as: str | None = None
    """Its id, if it is here already."""
    others: "tuple[ModelOffer, ...]" = ()
    """The repository's other quantisations."""


class ModelOffers(Struct, frozen=True):
    offers: tuple[ModelOffer, ...]
    search_problem: Problem | None = None
    """Why the hub could not be searched. The catalogue's offers are there all the same."""


class BrowseModels(CallersOperation[ModelOffers], frozen=True):
    """What suits this card and, with a `query`, what Hugging Face has."""

    operation = "models.browse"
    query: str = ""


class UpgradeEngine(LongOperation[Switched], frozen=True):
    """Switch to an engine that answers a real request. If it does not, the old one comes back."""

    operation = "engines.upgrade"
    doing = "Upgrading the engine"
    target: str | None = None
    """An installed engine, a catalogue id or an executable. None takes the lane's newest."""


class RollBackEngine(LongOperation[Switched], frozen=True):
    operation = "engines.rollback"
    doing = "Rolling the engine back"


class RemoveEngine(Operation[Removed], frozen=True):
    operation = "engines.remove"
    id: str


class InstallOmp(LongOperation[str], frozen=True):
    """Download the pinned Oh My Pi and give its path."""

    operation = "omp.install"
    doing = "Installing Oh My Pi"
    scope = "runner"


class Imported(Struct, frozen=True):
    release: str
    lanes: tuple[str, ...]
    path: str


class ShowLane(Operation[dict[str, Any]], frozen=True):
    """A lane with its pins, in the form of lanes.yaml."""

    operation = "lanes.show"
    id: str


class ImportManifest(CallersOperation[Imported], frozen=True):
    operation = "lanes.import"
    source: str
    """An omp-ninfer manifest's path or address, or its release tag."""


class DownloadEntry(Struct, frozen=True, kw_only=True):
    id: str
    title: str
    state: Literal["running", "paused"]
    bytes: int
    """What has arrived of the files that are unfinished."""
    total_bytes: int | None = None


class ListDownloads(Operation[tuple[DownloadEntry, ...]], frozen=True):
    operation = "downloads.list"


class PauseDownloads(Operation[tuple[DownloadEntry, ...]], frozen=True):
    """Stop one download, or all of them, and keep what has arrived."""

    operation = "downloads.pause"
    id: str | None = None


class ResumeDownloads(LongOperation[tuple[str, ...]], frozen=True):
    """Finish whatever the download was part of. Gives the titles."""

    operation = "downloads.resume"
    doing = "Resuming downloads"
    id: str | None = None


class CancelDownloads(Operation[tuple[DownloadEntry, ...]], frozen=True):
    """Stop one download, or all of them, and delete what has arrived."""

    operation = "downloads.cancel"
    id: str | None = None
