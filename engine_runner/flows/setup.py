"""Set-up as any front end does it. Every function that takes a client blocks."""

from collections.abc import Callable, Collection
from dataclasses import dataclass

from engine_runner.client import Client
from engine_runner.formats.units import format_bytes
from engine_runner.protocol.jobs import Job
from engine_runner.protocol.setup import (
    ApplySetup,
    LaneOffer,
    Machine,
    SetupChoice,
    SetupDone,
    Step,
    Survey,
    SurveySetup,
)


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


def usable(survey: Survey) -> list[LaneOffer]:
    return [lane for lane in survey.lanes if not lane.obstacle]


def next_lane(survey: Survey, tried: Collection[str]) -> LaneOffer | None:
    """What to offer after a failed first start. A lane that needs no other model comes first."""
    models = {lane.model for lane in survey.lanes if lane.id in tried}
    others = [lane for lane in usable(survey) if lane.id not in tried and not lane.missing]
    return min(others, key=lambda lane: lane.model not in models, default=None)


def set_up(
    client: Client, choice: SetupChoice, on_progress: Callable[[Job], None] | None = None
) -> SetupDone:
    done = client.run(ApplySetup(choice), on_progress)
    client.token()  # here, because it is the caller's session that has the keyring
    return done


def describe_machine(machine: Machine) -> str:
    gpu = machine.gpu
    card = f"{gpu.name or gpu.uuid} with {format_bytes(gpu.total_bytes)}" if gpu else "no NVIDIA card"
    return f"{machine.system}, {format_bytes(machine.ram_bytes)} of RAM, {card}"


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
        "Context": f"{offer.context_tokens:,} tokens" if offer.context_tokens else "",
        "Published speed": offer.published_speed,
        "Memory": offer.fits_now,
        "Engine from": offer.publisher,
        "Licences": offer.licences,
    }
    return [(label, text) for label, text in facts.items() if text]


def describe_step(step: Step) -> str:
    if step.action == "download":
        size = "size unknown" if step.download_bytes is None else format_bytes(step.download_bytes)
        return f"download {step.title} ({size})"
    if step.action == "check":
        return f"check {step.title}, and download only if it is another file"
    return f"build {step.title} from source" if step.action == "build" else f"use {step.title}"
