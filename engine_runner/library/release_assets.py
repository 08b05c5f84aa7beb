"""Which files of a release make up the wanted archive. Pure."""

import re
from collections.abc import Iterable

from engine_runner.catalogue.lanes import version_key
from engine_runner.catalogue.pins import ReleasePin
from engine_runner.protocol.errors import TrayError

_VOLUME = re.compile(r"(?P<archive>(?P<package>.+)\.(?:7z|zip|tar\.gz|tar\.xz))(?:\.(?P<number>[0-9]{3}))?")
_ARCHITECTURES = re.compile(r"-sm((?:[0-9]{2,3}[af]?-)+)")


def choose_archive(names: Iterable[str], wanted: ReleasePin, tag: str, architecture: int | None) -> str:
    """Its name without a volume's number."""
    packages = {m["archive"]: m["package"] for m in map(_VOLUME.fullmatch, names) if m}
    named = [
        archive
        for pattern in wanted.packages
        for archive in sorted(packages, key=version_key, reverse=True)
        if re.fullmatch(pattern, packages[archive])
    ]
    for archive in named:
        listed = _ARCHITECTURES.search(archive)
        if not (listed and architecture) or architecture in version_key(listed[1]):
            return archive
    lack = f"is not built for this card (sm{architecture})" if named else "has no archive for this computer"
    raise TrayError(
        "release_unsuited",
        f"The latest release of {wanted.repository}, {tag}, {lack}.",
        "Take another set-up, or try again after its next release or a newer NInfer Tray.",
        tuple(sorted(packages)[:20]),
    )


def volumes_among(names: Iterable[str], archive: str) -> list[str]:
    """Every volume up to the highest that is named, so that one that is missing is noticed."""
    matches = [m for m in map(_VOLUME.fullmatch, names) if m and m["archive"] == archive]
    last = max(int(m["number"] or 0) for m in matches)
    return [f"{archive}.{number:03}" for number in range(1, last + 1)] or [archive]


def checksum_names(archive: str) -> list[str]:
    """What the file that holds its hashes may be called."""
    parts = _VOLUME.fullmatch(archive)
    assert parts
    return [f"SHA256SUMS-{parts['package']}.txt", f"{archive}.sha256", "SHA256SUMS.txt", "SHA256SUMS"]
