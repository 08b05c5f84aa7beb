"""`setup`: the wizard in a terminal."""

from typing import Annotated

import typer
from msgspec import structs

from engine_runner.cli.output import confirm, err, interactive, out, run_job, show_notices
from engine_runner.client import Client
from engine_runner.flows.setup import describe_machine, describe_offer, describe_step, recommend, usable
from engine_runner.protocol.errors import TrayError
from engine_runner.protocol.setup import ApplySetup, PlanSetup, SetupChoice

app = typer.Typer()


@app.command()
def setup(
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Ask nothing.")] = False,
    lane: Annotated[str | None, typer.Option(metavar="ID", help="A lane from `lanes list`.")] = None,
    engine: Annotated[
        str | None, typer.Option(metavar="PATH", help="Your own server, or a script that runs one.")
    ] = None,
    model: Annotated[str | None, typer.Option(metavar="PATH", help="Your own model file.")] = None,
    profile: Annotated[str | None, typer.Option(metavar="ID", help="One from `profiles list`.")] = None,
    port: Annotated[
        int | None, typer.Option(metavar="N", min=1, max=65535, help="The gateway's port (at first 18080).")
    ] = None,
    force: Annotated[
        bool, typer.Option("--force", help="Take a lane that seems wrong for the card.")
    ] = False,
) -> None:
    """Install an engine and a model that suit this machine, or repair the present ones.

    With no terminal to ask in and no --lane, a first set-up takes the small starter.
    """
    choice = SetupChoice(lane=lane, engine=engine, model=model, profile=profile, port=port, force=force)
    try:
        run_setup(Client(), yes, choice)
    except TrayError as error:
        if error.problem.code == "incomplete_choice":
            raise typer.BadParameter(str(error)) from None
        raise
    out.print("Next: `ninfer-tray start`, then `ninfer-tray omp connect`.")


def run_setup(client: Client, assume_yes: bool, choice: SetupChoice | None = None) -> None:
    choice = choice or SetupChoice()
    if interactive() and choice.lane is None and choice.engine is None and choice.model is None:
        choice = structs.replace(choice, lane=_pick_lane(client, assume_yes))
    plan = client.call(PlanSetup(choice))
    err.print(f"Engine: {describe_step(plan.engine)}\nModel:  {describe_step(plan.model)}")
    show_notices(plan.notices)
    has_work = {plan.engine.action, plan.model.action} != {"use"}
    if has_work and not assume_yes and not confirm("Go ahead?", default=True):
        raise typer.Abort
    selection = run_job(client, ApplySetup(choice)).selection
    client.token()
    what = f"the lane {selection.lane}" if selection.lane else "your own engine and model"
    out.print(f"Set up {what}, with the profile {selection.profile}.")
    out.print(f"Clients connect to {client.status().endpoint}\n{client.token_location()}")


def _pick_lane(client: Client, assume_yes: bool) -> str | None:
    """None keeps the present set-up."""
    survey = recommend(client).survey
    err.print(f"This machine: {describe_machine(survey.machine)}")
    default = None if survey.current else survey.recommended
    if assume_yes:
        return default
    options: dict[str | None, str] = {}
    if survey.current:
        options[None] = f"Keep the present set-up ({survey.current.lane or 'your own files'}), and repair it"
    for offer in usable(survey):
        mark = ", recommended" if offer.id == survey.recommended else ""
        lines = [f"{offer.id}: {describe_offer(offer)}{mark}", offer.summary]
        options[offer.id] = "\n     ".join(
            filter(None, [*lines, *(f"Needs {need}" for need in offer.missing)])
        )
    answers = {str(number): lane for number, lane in enumerate(options, 1)}
    for number, lane in answers.items():
        err.print(f"  {number}. {options[lane]}")
    preset = next((number for number, lane in answers.items() if lane == default), "1")
    answers |= {lane.casefold(): lane for lane in options if lane}
    while (answer := typer.prompt("Which", default=preset, err=True).strip().casefold()) not in answers:
        err.print(f"Type a number from 1 to {len(options)}, or a lane's id.")
    return answers[answer]
