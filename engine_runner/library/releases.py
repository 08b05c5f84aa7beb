"""Engines that follow their publisher's latest release."""

import re

from msgspec import structs

from engine_runner.catalogue.pins import EnginePin, FilePin, ReleaseLookup
from engine_runner.download.work import Work
from engine_runner.protocol.library import Release
from engine_runner.protocol.metrics import Gpu
from engine_runner.storage.inventory import EngineRecord


def find_release(pin: EnginePin, work: Work, gpu: Gpu | None = None, *, longest_wait: float = 90) -> Release:
    """Blocks on the network, and downloads no archive. Raises TrayError if the engine cannot be had now."""
    from engine_runner.library.github import latest_release

    assert pin.release
    capability = gpu.compute_capability if gpu else None
    architecture = capability[0] * 10 + capability[1] if capability else None
    return work.in_child(latest_release, ReleaseLookup(pin.release, architecture, longest_wait))


def as_pin(pin: EnginePin, release: Release) -> EnginePin:
    """The engine as if that one release had been pinned."""
    return structs.replace(
        pin,
        id=f"{pin.id}-{re.sub(r'[^A-Za-z0-9.]+', '-', release.tag)[:40]}".rstrip("-."),
        name=f"{pin.name or pin.id}, release {release.tag}",
        release=None,
        archive=tuple(FilePin(url=a.url, sha256=a.sha256, bytes=a.bytes) for a in release.assets),
    )


def is_release(record: EngineRecord, release: Release) -> bool:
    return record.release is not None and record.release.hashes == release.hashes
