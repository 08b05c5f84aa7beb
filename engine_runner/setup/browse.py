"""The models on offer for this computer, from the catalogue and from a search of the hub. Pure."""

import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import PurePosixPath
from urllib.parse import unquote

from msgspec import structs

from engine_runner.catalogue.builds import kind_for_model
from engine_runner.catalogue.pins import Lane, ModelPin
from engine_runner.download.hub import Repository
from engine_runner.library.matching import Match, match_lane, memory_gib
from engine_runner.protocol.library import ModelOffer
from engine_runner.protocol.serving import USUAL_KIND
from engine_runner.protocol.setup import LaneOffer
from engine_runner.setup.offers import survey
from engine_runner.setup.survey import Findings

_GIB = 2**30
_HUB_ADDRESS = re.compile(r"^https://[^/]+/(.+?)/resolve/[^/]+/")
_UNCOMPRESSED = re.compile(r"(?i)(?<![a-z0-9])b?f(16|32)(?![a-z0-9])")


def catalogue_offers(findings: Findings, listed: Iterable[str]) -> list[ModelOffer]:
    """The recommended one first. `listed` are the ids of the models that are here."""
    found, here, offers = survey(findings), set(listed), dict[str, ModelOffer]()
    for offer in sorted(found.lanes, key=lambda offer: offer.id != found.recommended):
        lane = findings.catalogue.lanes[offer.id]
        for pin in (findings.catalogue.models[name] for name in lane.models if not offer.obstacle):
            offers.setdefault(pin.id, _of_lane(pin, lane, offer, findings, installed=pin.id in here))
    return sorted(offers.values(), key=lambda offer: not offer.fits)


def hub_offers(
    repositories: Iterable[Repository], findings: Findings, ids_by_address: Mapping[str, str]
) -> Iterator[ModelOffer]:
    """Of each, the largest quantisation that fits; else the smallest."""
    here = {_HUB_ADDRESS.sub(r"\1/", unquote(address)): name for address, name in ids_by_address.items()}
    for repository in repositories:
        files = sorted(repository.models, key=repository.models.__getitem__, reverse=True)
        offers = [_of_hub(repository, file, findings, here) for file in files]
        best = next(
            (each for each in offers if each.fits and not _UNCOMPRESSED.search(each.name)), offers[-1]
        )
        yield structs.replace(best, others=tuple(each for each in offers if each is not best))


def match_for(model_format: str, findings: Findings) -> Match | None:
    """The first lane that suits this computer and whose engine reads that format."""
    catalogue, computer = findings.catalogue, findings.computer
    matches = (match_lane(lane, catalogue, computer) for lane in catalogue.lanes.values())
    suited = [
        each for each in matches if model_format in each.engine.reads and not (each.barred or each.unsuited)
    ]
    # A lane for one card is also for one model.
    return min(suited, key=lambda each: (each.lane.changes_files, each.lane.card is not None), default=None)


def gib_needed_by_size(file_bytes: int) -> float:
    """A fifth more than the file, and a little, has been enough for the catalogue's models and a context."""
    return file_bytes / _GIB * 1.2 + 1.5


def _of_lane(
    pin: ModelPin, lane: Lane, offer: LaneOffer, findings: Findings, *, installed: bool
) -> ModelOffer:
    tokens = offer.context_tokens
    fits = pin.memory_gib <= memory_gib(findings.catalogue.engines[offer.engine], findings.computer)
    words = f"Fits, with about {tokens:,} tokens of context." if tokens else "Fits."
    return ModelOffer(
        source=pin.id,
        name=pin.name or pin.id,
        good_for=pin.good_for,
        download_bytes=pin.download_bytes,
        fits=fits,
        fit=f"{words} {offer.note}".strip()
        if fits
        else f"It needs about {pin.memory_gib:g} GiB, and would be slow.",
        context_tokens=tokens if fits else None,
        speed=offer.published_speed,
        quality=pin.quality,
        licence=pin.licence,
        installed_as=pin.id if installed or pin.id in findings.models else None,
    )


def _of_hub(repository: Repository, file: str, findings: Findings, here: Mapping[str, str]) -> ModelOffer:
    match = match_for("ninfer-3" if kind_for_model(file) == USUAL_KIND else "gguf", findings)
    needed = gib_needed_by_size(repository.models[file])
    fits = match is not None and needed <= memory_gib(match.engine, findings.computer)
    verdict = "It should fit" if fits else "Too large for this computer"
    return ModelOffer(
        source=f"{repository.id}/{file}",
        name=PurePosixPath(file).stem,
        good_for=f"From {repository.id}, downloaded {repository.downloads:,} times lately. Not tried by us.",
        download_bytes=repository.models[file],
        fits=fits,
        fit=f"{verdict}: by its size it needs about {needed:.0f} GiB."
        if match
        else "No engine for it runs here.",
        licence=repository.licence,
        gated=repository.gated,
        installed_as=here.get(f"{repository.id}/{file}"),
    )
