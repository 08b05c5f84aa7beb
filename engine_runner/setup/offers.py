"""What each lane would give on this computer, and which one to recommend. Pure."""

import dataclasses
from collections.abc import Sequence
from itertools import takewhile

from msgspec import structs

from engine_runner.catalogue.pins import EnginePin, Lane, ModelPin
from engine_runner.formats.units import format_bytes
from engine_runner.formats.wording import CHANGES_FILES
from engine_runner.launch.card_sets import as_setting
from engine_runner.library.matching import Match, is_card, match_lane
from engine_runner.protocol.metrics import Gpu
from engine_runner.protocol.profiles import Fit
from engine_runner.protocol.setup import (
    STARTER,
    CardPair,
    LaneOffer,
    PlannedStep,
    Survey,
)
from engine_runner.setup.checks import checks
from engine_runner.setup.survey import Findings, on_cards

UNPINNED = "It is checked against the hashes that its publisher states, and is not pinned by NInfer Tray."
_WORTH_A_SECOND_CARD = 1.25
"""How many times longer the context must be."""


def survey(findings: Findings) -> Survey:
    offers = _offers(findings)
    recommended = _recommend(offers, findings)
    return Survey(
        machine=findings.computer,
        lanes=offers,
        recommended=recommended.id,
        current=findings.current,
        gpus=findings.gpus,
        pair=_pair(findings),
        card_gone=bool(findings.card_problem),
        checks=checks(findings, offers, recommended),
        models_folder=findings.models_folder,
        omp=findings.omp,
    )


def _offers(findings: Findings) -> tuple[LaneOffer, ...]:
    return tuple(_offer(lane, findings) for lane in findings.catalogue.lanes.values())


def _recommend(offers: Sequence[LaneOffer], findings: Findings) -> LaneOffer:
    """The catalogue's first sound lane, but an NInfer lane whose model is here before any other."""
    lanes = findings.catalogue.lanes
    sound = [offer for offer in offers if _is_sound(offer, findings)]
    before_last_resort = takewhile(lambda offer: lanes[offer.id].min_vram_gib, sound)
    stocked = [offer for offer in before_last_resort if offer.stocked]
    return (stocked or sound or [offer for offer in offers if offer.id == STARTER])[0]


def _is_sound(offer: LaneOffer, findings: Findings) -> bool:
    """Whether it starts whole beside an ordinary desktop, and leaves an agent's files as written."""
    if not findings.computer.gpu or offer.obstacle or offer.missing or offer.changes_files:
        return False
    forecast = findings.forecasts.get(offer.id)
    return not forecast or forecast.ordinarily.verdict != "steps_down"


def _pair(findings: Findings) -> CardPair | None:
    """The two largest cards, if together they hold a better model or a much longer context than one."""
    cards = tuple(sorted(findings.gpus, key=lambda gpu: -(gpu.total_bytes or 0))[:2])
    if len(cards) < 2:
        return None
    one, two = (_best_on(cards[:count], findings) for count in (1, 2))
    order = list(findings.catalogue.lanes)
    tokens, before = two.context_tokens or 0, one.context_tokens or 0
    if order.index(two.id) > order.index(one.id):
        return None
    if two.model != one.model:
        return CardPair(as_setting(cards), "a better model")
    if tokens > before * _WORTH_A_SECOND_CARD:
        return CardPair(as_setting(cards), "a much longer context")
    return None


def _best_on(cards: tuple[Gpu, ...], findings: Findings) -> LaneOffer:
    """The recommendation for these cards when they are idle, whatever is on the disk."""
    idle = tuple(structs.replace(card, free_bytes=None) for card in cards)
    there = dataclasses.replace(
        findings, computer=on_cards(findings.computer, idle), models={}, lookalikes={}
    )
    return _recommend(_offers(there), there)


def _offer(lane: Lane, findings: Findings) -> LaneOffer:
    match = match_lane(lane, findings.catalogue, findings.computer)
    engine, model = engine_step(match.engine, findings), model_step(match.model, findings)
    licences = {"Engine": match.engine.licence, "Model": match.model.licence}
    offer = LaneOffer(
        id=lane.id,
        name=lane.name or lane.id,
        summary=lane.summary,
        engine=match.engine.id,
        model=match.model.id,
        profile=lane.profile,
        download_bytes=(engine.download_bytes or 0) + (model.download_bytes or 0),
        obstacle=match.barred or why_unsuited(match, findings),
        missing=findings.missing.get(match.engine.id, ()),
        note=f"{lane.note} {CHANGES_FILES}".strip() if lane.changes_files else lane.note,
        engine_bytes=engine.download_bytes or 0,
        model_name=match.model.name or match.model.id,
        published_speed=_published_speed(lane, findings.computer.gpu),
        trades=lane.trades,
        changes_files=lane.changes_files,
        licences=" ".join(f"{kind}: {text}." for kind, text in licences.items() if text),
        publisher=_publisher(match.engine),
        stocked=bool(lane.min_vram_gib) and model.action != "download",
        failure=findings.failures.get(match.engine.id) or findings.failures.get(model.pin or "", ""),
    )
    return _with_forecast(offer, findings)


def _with_forecast(offer: LaneOffer, findings: Findings) -> LaneOffer:
    if (forecast := findings.forecasts.get(offer.id)) is None:
        return offer
    fit = forecast.now
    return structs.replace(
        offer,
        fit=fit,
        context_tokens=fit.kept_tokens if fit.verdict == "steps_down" else fit.context_tokens,
        concurrency=forecast.concurrency,
        card_count=forecast.card_count,
        fits_now="" if offer.obstacle else _describe_fit(fit),
    )


def _describe_fit(fit: Fit) -> str:
    """Without a count of tokens, so that an offer shows only the one context that it would serve."""
    if fit.verdict == "unknown":
        return ""
    needs = f"It needs about {format_bytes(fit.vram_bytes)} of the card's memory"
    figures = f"{needs}, and {format_bytes(fit.free_vram_bytes)} is free"
    sentence = {
        "fits": f"It fits now. {figures}.",
        "tight": f"It should just fit. {figures}.",
        "steps_down": f"{figures}, so it starts smaller. It grows once other programs hold less of the card.",
        "too_large": f"It does not fit now. {figures}. Close the programs that use the card.",
    }[fit.verdict]
    if fit.ram_fits is False:
        sentence += (
            f" It also wants {format_bytes(fit.pinned_ram_bytes)} of RAM to itself, "
            f"and {format_bytes(fit.free_ram_bytes)} is free."
        )
    return sentence


def _published_speed(lane: Lane, gpu: Gpu | None) -> str:
    return next((text for card, text in lane.published_speed.items() if gpu and is_card(gpu, card)), "")


def _publisher(pin: EnginePin) -> str:
    if not pin.release:
        return pin.publisher
    return f"{pin.publisher or pin.release.repository}, its latest release. {UNPINNED}"


def why_unsuited(match: Match, findings: Findings) -> str | None:
    """Judged beside an ordinary desktop: what holds the card now may soon be gone."""
    forecast = findings.forecasts.get(match.lane.id)
    if not match.unsuited and forecast and forecast.ordinarily.verdict == "too_large":
        return "Its profile is not expected to fit this card's memory."
    return match.unsuited


def engine_step(pin: EnginePin, findings: Findings) -> PlannedStep:
    if path := findings.engines.get(pin.id):
        return PlannedStep(action="use", title=path, pin=pin.id, path=path)
    return PlannedStep(
        action="build" if pin.source else "download",
        title=pin.name or pin.id,
        pin=pin.id,
        download_bytes=pin.download_bytes,
    )


def model_step(pin: ModelPin, findings: Findings) -> PlannedStep:
    if path := findings.models.get(pin.id):
        return PlannedStep(action="use", title=path, path=path)
    if path := findings.lookalikes.get(pin.id):
        return PlannedStep(action="check", title=path, pin=pin.id)
    size = pin.download_bytes and max(0, pin.download_bytes - findings.kept_bytes.get(pin.id, 0))
    return PlannedStep(action="download", title=pin.name or pin.id, pin=pin.id, download_bytes=size)
