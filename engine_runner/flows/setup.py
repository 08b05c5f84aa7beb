"""Set-up as any front end does it. Every function that takes a client blocks."""

from collections.abc import Collection
from dataclasses import dataclass

from engine_runner.catalogue.lanes import find
from engine_runner.catalogue.script_install import script_layout
from engine_runner.client import Client
from engine_runner.families.known import FAMILIES
from engine_runner.formats.units import format_bytes
from engine_runner.protocol.codes import Code
from engine_runner.protocol.errors import Problem
from engine_runner.protocol.setup import (
    STARTER,
    Computer,
    LaneOffer,
    PlannedStep,
    SetupChoice,
    Survey,
    SurveySetup,
)
from engine_runner.protocol.snapshot import Snapshot

TAKE_ALL_THE_SAME = "Set it up all the same?"
_REFUSALS = (Code.LANE_UNSUITED, Code.MISSING_PREREQUISITES, Code.CHECKPOINTS_NOT_LOCAL)


@dataclass(frozen=True)
class Recommendation:
    survey: Survey
    lane: LaneOffer

    @property
    def question(self) -> str:
        size = self.lane.download_bytes
        cost = f"It downloads about {format_bytes(size)}." if size else ""
        sentences = (f"Set up {self.lane.name}?", self.lane.summary, cost, self.lane.note)
        return " ".join(filter(None, sentences))


def recommend(client: Client) -> Recommendation:
    survey = client.call(SurveySetup())
    return Recommendation(survey, next(lane for lane in survey.lanes if lane.id == survey.recommended))


def script_lane() -> str:
    """The lane that takes over an install by ninfer-4090-setup."""
    return script_layout().lane


def usable(survey: Survey) -> list[LaneOffer]:
    return [lane for lane in survey.lanes if not lane.obstacle]


def must_choose_card(survey: Survey) -> bool:
    return len(survey.gpus) > 1 or (bool(survey.gpus) and (survey.card_gone or not survey.machine.gpu))


def card_choices(survey: Survey) -> dict[str, str]:
    """The values that the setting `gpu` can be given, each with its words."""
    choices = {}
    for number, gpu in enumerate(survey.gpus, 1):
        memory = f"{format_bytes(gpu.free_bytes)} free of {format_bytes(gpu.total_bytes)}"
        choices[gpu.uuid] = f"Card {number}: {gpu.name or gpu.uuid}, {memory}"
    if survey.pair:
        choices[survey.pair.setting] = f"Two cards together, for {survey.pair.gain} but no more speed"
    if (chosen := chosen_cards(survey)) and chosen not in choices:
        choices[chosen] = f"The {len(survey.machine.cards)} cards that you chose"
    return choices


def chosen_cards(survey: Survey) -> str | None:
    return None if survey.card_gone else ",".join(card.uuid for card in survey.machine.cards) or None


def next_lane(survey: Survey, tried: Collection[str]) -> LaneOffer | None:
    """What to offer when these lanes have failed. One that needs no other model comes first."""
    failed = [lane for lane in survey.lanes if lane.id in tried]
    models = {lane.model for lane in failed}
    doubtful_engines = {lane.engine for lane in failed if not lane.failure}

    def rank(lane: LaneOffer) -> tuple[bool, ...]:
        keeps_model = (not lane.stocked, lane.model not in models)
        last_resort = lane.id == STARTER and survey.recommended != STARTER
        return (*keeps_model, last_resort, lane.engine in doubtful_engines, lane.id != survey.recommended)

    sound = (lane for lane in usable(survey) if not (lane.missing or lane.failure or lane.changes_files))
    others = (lane for lane in sound if lane.id not in tried)
    return min(others, key=rank, default=None)


def lane_at_fault(survey: Survey, choice: SetupChoice, problem: Problem) -> str | None:
    """The lane that a set-up could not get, or None if another lane would not get round the problem."""
    if choice.engine or choice.model:
        return None
    wanted = choice.lane or (survey.current.lane if survey.current else STARTER) or ""
    lane = find({lane.id: lane for lane in survey.lanes}, wanted)
    return lane.id if lane and (problem.code in _REFUSALS or lane.failure == problem.title) else None


def describe_switch(survey: Survey, tried: Collection[str], offer: LaneOffer) -> str:
    """What taking `offer` instead of the lanes that were tried would cost."""
    same = any(lane.model == offer.model for lane in survey.lanes if lane.id in tried)
    if offer.stocked:
        model = "It uses the model that is already here."
    else:
        model = "It uses the same model." if same else f"Its model is {offer.model_name}."
    size = f"It downloads about {format_bytes(offer.download_bytes)}." if offer.download_bytes else ""
    return " ".join(filter(None, (model, size, offer.note)))


def first_start_note(snapshot: Snapshot) -> str:
    """Empty unless the engine is one that calibrates."""
    if not (snapshot.served and FAMILIES[snapshot.served.family].calibrates):
        return ""
    return "The first start may also measure the card, which takes up to six minutes and happens once."


def describe_computer(computer: Computer) -> str:
    gpu = computer.gpu
    card = f"{gpu.name or gpu.uuid} with {format_bytes(gpu.total_bytes)}" if gpu else "no NVIDIA card"
    return f"{computer.system}, {format_bytes(computer.ram_bytes)} of RAM, {card}"


def describe_offer(offer: LaneOffer) -> str:
    return (
        f"{offer.name} ({format_bytes(offer.download_bytes)} to download)"
        if offer.download_bytes
        else offer.name
    )


def offer_facts(offer: LaneOffer) -> list[tuple[str, str]]:
    """Labels and values, without those that are unknown."""
    facts = {
        "Model": offer.model_name,
        "Download": format_bytes(offer.download_bytes) if offer.download_bytes else "",
        "Context": _describe_context(offer),
        "Published speed": offer.published_speed,
        "Trade-off": offer.trades,
        "Memory": offer.fits_now,
        "Engine from": offer.publisher,
        "Licences": offer.licences,
    }
    return [(label, text) for label, text in facts.items() if text]


def _describe_context(offer: LaneOffer) -> str:
    if not offer.context_tokens:
        return ""
    is_estimate = offer.fit and offer.fit.verdict == "steps_down"
    words = f"{'About ' if is_estimate else ''}{offer.context_tokens:,} tokens"
    if offer.concurrency and offer.concurrency > 1:
        words += f", with {offer.concurrency} requests at once"
    return f"{words}, over {offer.card_count} cards" if offer.card_count > 1 else words


def describe_step(step: PlannedStep) -> str:
    if step.action == "download":
        size = "size unknown" if step.download_bytes is None else format_bytes(step.download_bytes)
        return f"download {step.title} ({size})"
    if step.action == "check":
        return f"check {step.title}, and download only if it is another file"
    return f"build {step.title} from source" if step.action == "build" else f"use {step.title}"
