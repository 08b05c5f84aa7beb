"""The questions that `setup` asks in a terminal."""

from collections.abc import Mapping
from typing import TypeVar

import typer

from engine_runner.cli.output import err
from engine_runner.client import Client
from engine_runner.flows.setup import describe_offer, must_choose_card, offer_facts, recommend, usable
from engine_runner.formats.units import format_bytes
from engine_runner.protocol.lifecycle import ChangeSettings
from engine_runner.protocol.setup import Survey

Answer = TypeVar("Answer")

_MARKS = {
    "pass": ("ok", "green"),
    "info": ("note", ""),
    "warning": ("warn", "yellow"),
    "fail": ("FAIL", "red"),
}


def pick_lane(client: Client, assume_yes: bool) -> str | None:
    """None keeps the present set-up."""
    survey = recommend(client).survey
    if not assume_yes and must_choose_card(survey):
        cards = {gpu.uuid: f"{gpu.name or gpu.uuid}, {format_bytes(gpu.total_bytes)}" for gpu in survey.gpus}
        preset = (survey.machine.gpu or survey.gpus[0]).uuid
        client.call(ChangeSettings({"gpu": _choose("Which card", cards, preset)}))
        survey = recommend(client).survey
    for check in survey.checks:
        mark, style = _MARKS[check.verdict]
        detail = check.detail.replace("\n", "\n        ")
        err.print(f"{mark:>4}  {check.title} {detail}".rstrip(), style=style)
    lane = None if survey.current else survey.recommended
    if not assume_yes:
        lane = _choose("Which set-up", _lane_options(survey), lane)
    for offer in (offer for offer in survey.lanes if offer.id == lane):
        err.print(f"\n{offer.name}", style="bold")
        for label, text in (*offer_facts(offer), ("Folder", survey.models_folder)):
            err.print(f"  {label + ':':<17}{text}")
    return lane


def _lane_options(survey: Survey) -> dict[str | None, str]:
    options: dict[str | None, str] = {}
    if survey.current:
        options[None] = f"Keep the present set-up ({survey.current.lane or 'your own files'}), and repair it"
    for offer in usable(survey):
        mark = ", recommended" if offer.id == survey.recommended else ""
        lines = [describe_offer(offer) + mark, offer.summary, *(f"Needs {need}" for need in offer.missing)]
        options[offer.id] = "\n     ".join(filter(None, lines))
    err.print(
        "\n`lanes list` says why other lanes do not run here. --engine and --model take your own files."
    )
    return options


def _choose(question: str, options: Mapping[Answer, str], default: Answer) -> Answer:
    answers = {str(number): option for number, option in enumerate(options, 1)}
    for number, option in answers.items():
        err.print(f"  {number}. {options[option]}")
    preset = next((number for number, option in answers.items() if option == default), "1")
    answers |= {str(option).casefold(): option for option in options if option}
    while (answer := typer.prompt(question, default=preset, err=True).strip().casefold()) not in answers:
        err.print(f"Type a number from 1 to {len(options)}.")
    return answers[answer]
