"""`setup`: the wizard in a terminal."""

from typing import Annotated

import typer
from msgspec import structs

from engine_runner.cli.output import confirm, err, interactive, out, run_job, show_notices
from engine_runner.cli.setup_instead import NextLanes
from engine_runner.cli.setup_places import adopt_script_install
from engine_runner.cli.setup_questions import pick_lane
from engine_runner.cli.starting import progress_printer, report_ready
from engine_runner.client import Client
from engine_runner.flows.setup import describe_step, first_start_note, recommend
from engine_runner.formats.units import format_rate
from engine_runner.protocol.errors import TrayError
from engine_runner.protocol.library import InstallOmp, Selection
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
        bool,
        typer.Option(
            "--force",
            help="Take a lane despite the checks of card, driver, memory, glibc and other prerequisites.",
        ),
    ] = False,
) -> None:
    """Install an engine and a model that suit this machine, or repair the present ones.

    With no terminal to ask in and no --lane, a first set-up takes the small starter.
    """
    choice = SetupChoice(lane=lane, engine=engine, model=model, profile=profile, port=port, force=force)
    client = Client()
    others = NextLanes(client, may_ask=not yes)
    try:
        run_setup(client, yes, choice, others)
    except TrayError as error:
        if error.problem.code == "incomplete_choice":
            raise typer.BadParameter(str(error)) from None
        raise
    guided = interactive() and not yes
    steps = [] if guided and _offer_to_start(client, others) else ["start"]
    steps.append("omp run" if guided and _offer_to_connect(client) else "omp connect")
    out.print(f"Next: {', then '.join(f'`ninfer-tray {step}`' for step in steps)}.")


def run_setup(client: Client, assume_yes: bool, choice: SetupChoice, others: NextLanes) -> None:
    choice = adopt_script_install(client, choice, assume_yes)
    if interactive() and choice.lane is None and choice.engine is None and choice.model is None:
        choice = structs.replace(choice, lane=pick_lane(client, assume_yes))
    while True:
        try:
            selection = _install(client, choice, assume_yes)
            break
        except TrayError as error:
            choice, assume_yes = others.after_install(choice, error), True
    client.token()
    what = f"the lane {selection.lane}" if selection.lane else "your own engine and model"
    out.print(f"Set up {what}, with the profile {selection.profile}.")
    out.print(f"Clients connect to {client.status().endpoint}\n{client.token_location()}")
    if note := first_start_note(client.status()):
        err.print(f"Note: {note}")


def _install(client: Client, choice: SetupChoice, assume_yes: bool) -> Selection:
    plan = client.call(PlanSetup(choice))
    err.print(f"Engine: {describe_step(plan.engine)}\nModel:  {describe_step(plan.model)}")
    show_notices(plan.notices)
    has_work = {plan.engine.action, plan.model.action} != {"use"}
    if has_work and not assume_yes and not confirm("Go ahead?", default=True):
        raise typer.Abort
    return run_job(client, ApplySetup(choice)).selection


def _offer_to_start(client: Client, others: NextLanes) -> bool:
    from engine_runner.flows.first_reply import first_reply

    while confirm("Start the engine and ask it a question?", default=True):
        try:
            report_ready(client.start(progress_printer()))
            reply = first_reply(client)
        except TrayError as error:
            run_setup(client, True, others.after_start(error), others)
        else:
            out.print(f"> {reply.prompt}\n{reply.text}")
            if reply.decode_tok_s:
                out.print(f"It wrote {format_rate(reply.decode_tok_s)} tokens a second.")
            return True
    return False


def _offer_to_connect(client: Client) -> bool:
    from engine_runner.cli.omp import connect

    if not confirm("Connect Oh My Pi? You will see the changes first.", default=True):
        return False
    if not recommend(client).survey.omp and confirm("Oh My Pi is not installed. Download it?", default=True):
        out.print(f"Installed {run_job(client, InstallOmp())}")
    try:
        connect()
    except TrayError as error:
        if error.problem.code != "declined":
            raise
        return False
    return True
