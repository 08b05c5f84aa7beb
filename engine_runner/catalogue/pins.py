"""The rows of the lane catalogue."""

import re
from typing import Annotated, Literal
from urllib.parse import unquote

from msgspec import Meta, Struct

Id = Annotated[str, Meta(pattern=r"^[A-Za-z0-9][A-Za-z0-9._-]{0,99}\Z")]
"""Ids become folder names."""
Sha256 = Annotated[str, Meta(pattern=r"^[0-9a-fA-F]{64}\Z")]
Commit = Annotated[str, Meta(pattern=r"^[0-9a-fA-F]{40}\Z")]
Size = Annotated[int, Meta(ge=0, lt=2**50)]
ModelFormat = Literal["ninfer-1", "ninfer-2", "ninfer-3", "gguf"]
System = Literal["windows-x64", "windows-arm64", "linux-x64", "linux-arm64", "macos-x64", "macos-arm64"]


class _Row(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, omit_defaults=True):
    pass


class FilePin(_Row, frozen=True, kw_only=True):
    url: str
    sha256: Sha256 | None = None
    bytes: Size | None = None

    @property
    def name(self) -> str:
        """Safe as a file name on every system, whatever the address holds."""
        last = unquote(re.split("[?#]", self.url)[0]).replace("\\", "/").rpartition("/")[2]
        safe = "".join(c if c.isalnum() or c in "._-+" else "_" for c in last)
        return safe[-120:].strip(".") or "download"


class ModelPin(_Row, frozen=True, kw_only=True):
    """A file at `url`, a file that the `hub` gives the hash of, or a checkpoint to `convert`."""

    id: Id
    name: str = ""
    origin: str = ""
    """Where the pin was read."""
    licence: str = ""
    good_for: str = ""
    quality: str = ""
    """The publisher's own figures, with their source."""
    format: ModelFormat
    url: str | None = None
    hub: str | None = None
    convert: tuple[FilePin, ...] = ()
    sha256: Sha256 | None = None
    bytes: Size | None = None
    memory_gib: float = 0
    """What it needs with a useful context, for a lane that picks among several models."""

    def __post_init__(self) -> None:
        if [bool(self.url), bool(self.hub), bool(self.convert)].count(True) != 1:
            raise ValueError("give exactly one of url, hub and convert")
        if (self.url and not self.sha256) or not all(file.sha256 for file in self.convert):
            raise ValueError("a url needs its sha256")

    @property
    def download_bytes(self) -> int | None:
        return sum(file.bytes or 0 for file in self.convert) or self.bytes


class Prerequisite(_Row, frozen=True, kw_only=True):
    """A `program`, a shared `library` or a `pkg_config` module that the machine must have."""

    name: str
    install: str
    program: str | None = None
    library: str | None = None
    pkg_config: str | None = None
    version: str | None = None
    """The lowest that will do."""
    folders: tuple[str, ...] = ()
    """Looked in before PATH."""


class SourcePin(_Row, frozen=True, kw_only=True):
    repository: str
    commit: Commit
    cmake: tuple[str, ...] = ()
    target: str | None = None


class ReleasePin(_Row, frozen=True, kw_only=True):
    """Whichever release is the latest on GitHub, for a publisher who deletes the earlier ones."""

    repository: Annotated[str, Meta(pattern=r"^[A-Za-z0-9][\w-]*/[\w.-]+\Z")]
    packages: Annotated[tuple[str, ...], Meta(min_length=1)]
    """Regular expressions for an archive's name without its endings, in the order of preference."""
    last_named: str | None = None
    """The package's name when last seen, with {commit} for 12 digits: a guess for when nothing lists it."""

    def __post_init__(self) -> None:
        for pattern in self.packages:
            try:
                re.compile(pattern)
            except re.error as error:
                raise ValueError(f"{pattern} is no regular expression: {error}") from error


class EnginePin(_Row, frozen=True, kw_only=True):
    """An `archive` in volumes, the latest `release`, a `source` commit, a `conda` package or an `image`."""

    id: Id
    name: str = ""
    origin: str = ""
    publisher: str = ""
    licence: str = ""
    systems: tuple[System, ...] = ()
    """Empty means any."""
    reads: tuple[ModelFormat, ...] = ()
    executable: Id = "ninfer-serve"
    archive: tuple[FilePin, ...] = ()
    checksums: str | None = None
    """The release's own checksum file, for volumes without a sha256."""
    release: ReleasePin | None = None
    source: SourcePin | None = None
    conda: str | None = None
    image: str | None = None
    from_path: bool = False
    """An executable of that name on PATH will do instead."""
    about_bytes: Size | None = None
    """The download's size, where the exact one is not known."""
    compute: tuple[float, ...] = ()
    """The compute capabilities that it was built for."""
    needs_gpu: bool = False
    splits: bool = False
    """It can spread a model over several cards."""
    min_driver: int = 0
    min_glibc: str | None = None
    needs: tuple[Prerequisite, ...] = ()
    server_sha256: Sha256 | None = None
    options: dict[str, str] = {}
    """Serving options that belong to this build, laid over the profile's."""

    def __post_init__(self) -> None:
        if sum(map(bool, (self.archive, self.release, self.source, self.conda, self.image))) != 1:
            raise ValueError("give exactly one of archive, release, source, conda and image")
        if not self.checksums and not all(volume.sha256 for volume in self.archive):
            raise ValueError("each volume needs its sha256, or give the release's checksums file")

    @property
    def download_bytes(self) -> int | None:
        sizes = [volume.bytes for volume in self.archive]
        return sum(size or 0 for size in sizes) if sizes and all(sizes) else self.about_bytes


class Lane(_Row, frozen=True, kw_only=True):
    id: Id
    name: str = ""
    summary: str = ""
    engines: Annotated[tuple[Id, ...], Meta(min_length=1)]
    """The first that suits the machine is taken."""
    models: Annotated[tuple[Id, ...], Meta(min_length=1)]
    """The first that fits its memory is taken."""
    profile: str | None = None
    card: str | None = None
    """The one card that it is for, by the end of its name."""
    min_vram_gib: float = 0
    one_card: bool = False
    """It is not worth a second card, so the first must have that memory alone."""
    min_ram_gib: float = 0
    note: str = ""
    """Told to whoever sets it up."""
    trades: str = ""
    """What it gives up against the lanes beside it."""
    changes_files: bool = False
    """Its engine has the August tool parser."""
    published_speed: dict[str, str] = {}
    """By card: the publisher's own figure, with its workload and source."""


class OmpPin(_Row, frozen=True, kw_only=True):
    version: Id
    system: System
    origin: str = ""
    url: str
    sha256: Sha256
    bytes: Size | None = None


class CatalogueFile(_Row, frozen=True, kw_only=True):
    version: int = 1
    lanes: tuple[Lane, ...] = ()
    engines: tuple[EnginePin, ...] = ()
    models: tuple[ModelPin, ...] = ()
    omp: tuple[OmpPin, ...] = ()
    model_folders: tuple[str, ...] = ()
    """Where published scripts keep their models."""


class ReleaseLookup(Struct, frozen=True):
    wanted: ReleasePin
    architecture: int | None
    """The card's, as in sm86."""
    longest_wait: float
    """In seconds, for a rate limit that there is no way round."""
