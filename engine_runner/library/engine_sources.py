"""From what a user names as an engine to a pin."""

import hashlib
import re

from engine_runner.catalogue.lanes import Catalogue, find, look_up
from engine_runner.catalogue.pins import EnginePin, FilePin, SourcePin
from engine_runner.download.addresses import is_address
from engine_runner.download.disk import checked_sha256, hash_with_progress
from engine_runner.download.work import Work
from engine_runner.formats.model_header.header import as_id
from engine_runner.library.install.unpack import volumes_of
from engine_runner.library.matching import match_lane
from engine_runner.library.places import caller_path
from engine_runner.protocol.advice import Action
from engine_runner.protocol.codes import Code
from engine_runner.protocol.errors import TrayError
from engine_runner.protocol.library import InstallEngine
from engine_runner.protocol.setup import Computer

_ARCHIVE_ENDING = re.compile(r"(\.tar)?\.(gz|tgz|xz|bz2|tar|zip|7z|git)(\.\d+)?$", re.IGNORECASE)


def engine_pin(request: InstallEngine, catalogue: Catalogue, computer: Computer, work: Work) -> EnginePin:
    source, hashes = request.source.strip(), [checked_sha256(text) for text in request.sha256]
    path = caller_path(source, request.caller)
    if request.commit:
        return _from_commit(str(path) if path.is_dir() else source, request.commit, request.cmake)
    if is_address(source):
        return _from_volumes(_addresses(source, hashes))
    if path.is_file():
        volumes = volumes_of(path)
        if hashes and len(hashes) != len(volumes):
            raise _hashes_needed(f"There are {len(volumes)} volumes and {len(hashes)} hashes.")
        hashes = hashes or [hash_with_progress(volume, work) for volume in volumes]
        return _from_volumes([FilePin(url=str(v), sha256=h) for v, h in zip(volumes, hashes, strict=True)])
    if names_an_archive(source) or "/" in source or "\\" in source:
        raise TrayError(Code.ARCHIVE_MISSING, f"There is no file {path}.", "Check the path.")
    if lane := find(catalogue.lanes, source):
        pin = match_lane(lane, catalogue, computer).engine
    else:
        pin = look_up(catalogue.engines, source, "engine", "lanes show LANE")
    if pin.systems and computer.system not in pin.systems:
        raise TrayError(
            Code.LANE_UNSUITED,
            f"{pin.id} is for {', '.join(pin.systems)}, and this is {computer.system}.",
            Action("See what suits this machine.", "lanes list"),
        )
    return pin


def _addresses(first: str, hashes: list[str]) -> list[FilePin]:
    if not hashes:
        raise _hashes_needed("A download needs its SHA-256.")
    if len(hashes) > 1 and not first.endswith(".001"):
        raise _hashes_needed("Several hashes need the address of a first volume, which ends in .001.")
    urls = [first, *(f"{first[:-3]}{number:03}" for number in range(2, len(hashes) + 1))]
    return [FilePin(url=url, sha256=sha256) for url, sha256 in zip(urls, hashes, strict=True)]


def _from_volumes(volumes: list[FilePin]) -> EnginePin:
    name = volumes[0].name
    mark = hashlib.sha256("".join(volume.sha256 or "" for volume in volumes).encode()).hexdigest()
    return EnginePin(id=f"{_stem(name)}-{mark[:8]}", name=name, archive=tuple(volumes))


def _from_commit(repository: str, commit: str, cmake: tuple[str, ...]) -> EnginePin:
    commit = commit.strip().lower()
    if not re.fullmatch(r"[0-9a-f]{40}", commit):
        raise TrayError(
            Code.BAD_COMMIT, f"{commit!r} is not a whole commit id.", "Give all 40 digits: a branch can move."
        )
    name = FilePin(url=repository.rstrip("/\\")).name
    options = f"-{hashlib.sha256(' '.join(cmake).encode()).hexdigest()[:4]}" if cmake else ""
    return EnginePin(
        id=f"{_stem(name)}-{commit[:8]}{options}",
        name=f"{name} at {commit[:8]}",
        source=SourcePin(repository=repository, commit=commit, cmake=cmake),
    )


def _stem(name: str) -> str:
    return as_id(_ARCHIVE_ENDING.sub("", name))[:48].rstrip("-.")


def _hashes_needed(title: str) -> TrayError:
    return TrayError(Code.HASH_NEEDED, title, "Give --sha256 once for each volume, in order.")


def names_an_archive(name: str) -> bool:
    return bool(_ARCHIVE_ENDING.search(name))
