"""`setup`: the wizard in a terminal."""

from collections.abc import Mapping
from typing import Annotated, TypeVar

import typer
from msgspec import structs

from engine_runner.cli.arguments import Yes
from engine_runner.cli.machines import switch
from engine_runner.cli.output import (
    confirm,
    err,
    interactive,
    out,
    print_columns,
    run_job,
    show_notices,
    warn,
)
from engine_runner.cli.starting import progress_printer, report_ready
from engine_runner.client import Client
from engine_runner.flows.machines import wsl_machine
from engine_runner.flows.setup import (
    TAKE_ALL_THE_SAME,
    card_choices,
    chosen_cards,
    describe_offer,
    describe_step,
    describe_switch,
    first_start_note,
    lane_at_fault,
    must_choose_card,
    next_lane,
    offer_facts,
    recommend,
    script_lane,
    usable,
)
from engine_runner.formats.units import format_rate
from engine_runner.formats.wording import CHANGES_FILES
from engine_runner.protocol.codes import KEYRING_CODES, PORT_CODES, Code
from engine_runner.protocol.errors import TrayError
from engine_runner.protocol.library import InstallOmp, Selection
from engine_runner.protocol.lifecycle import ChangeSettings
from engine_runner.protocol.machines import FindScriptInstall, ListDistributions, StopScriptServer
from engine_runner.protocol.setup import ApplySetup, PlanSetup, SetupChoice, Survey, SurveySetup
from engine_runner.system.wsl import inside_wsl

Answer = TypeVar("Answer")
_MARKS = {
    "pass": ("ok", "green"),
    "info": ("note", ""),
    "warning": ("warn", "yellow"),
    "fail": ("FAIL", "red"),
}
app = typer.Typer()


def adopt_script_install(client: Client, choice: SetupChoice, assume_yes: bool) -> SetupChoice:
    """The choice to go on with. It may have made WSL the active machine.

    Its engine can alter what an agent writes, so it is taken only if the user names it or says yes.
    """
    lane = script_lane()
    if choice.names_files or choice.lane not in (None, lane):
        return choice
    if choice.lane is None and client.settings().configured:
        return choice
    asks = interactive() and not assume_yes
    if client.active_kind() == "local" and not inside_wsl():
        _offer_wsl(client, asks, wanted=choice.lane == lane)
    if not (found := client.call(FindScriptInstall())) or not (found.model or choice.lane):
        return choice
    err.print(f"Found the build of ninfer-4090-setup: {found.engine}")
    if not choice.lane and not (asks and confirm("Use that older engine and its model?", default=False)):
        err.print(f"`ninfer-tray setup --lane {lane}` takes it over.")
        return choice
    if found.server_pid:
        _offer_to_stop_server(client, found.server_pid, asks)
    print_columns([("Instead of", "Run"), *found.commands], (0, 1))
    return structs.replace(choice, lane=found.lane)


def _offer_to_stop_server(client: Client, pid: int, asks: bool) -> None:
    running = f"Its server is running as process {pid}, and holds the card."
    if asks and confirm(f"{running} Stop it?", default=True):
        client.call(StopScriptServer())
    else:
        warn(f"{running} Run `ninfer stop` before `ninfer-tray start`.")


def _offer_wsl(client: Client, asks: bool, *, wanted: bool) -> None:
    found = client.call(ListDistributions(look_inside=True))
    if not (name := next((each.name for each in found if each.has_script_install), None)):
        return
    err.print(f"ninfer-4090-setup has been run in WSL, in {name}.")
    if confirm("Run the engine there? NInfer Tray is installed there if need be.", True) if asks else wanted:
        switch(client, wsl_machine(client, name), install=True)
    else:
        err.print(f"`ninfer-tray setup --lane {script_lane()}` takes it over.")


def pick_lane(client: Client, assume_yes: bool) -> str | None:
    """None keeps the present set-up."""
    survey = recommend(client).survey
    if not assume_yes and must_choose_card(survey):
        cards = card_choices(survey)
        preset = chosen_cards(survey) or survey.gpus[0].uuid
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


class NextLanes:
    """Each method gives the lane that the user took instead, or raises. No lane is offered twice."""

    def __init__(self, client: Client, *, may_ask: bool) -> None:
        self._client = client
        self._may_ask = may_ask and interactive()
        self._tried: set[str] = set()

    def after_install(self, choice: SetupChoice, error: TrayError) -> SetupChoice:
        survey = self._survey(error)
        lane = self._offer(survey, lane_at_fault(survey, choice, error.problem), error)
        return SetupChoice(lane=lane, port=choice.port)

    def after_start(self, error: TrayError) -> SetupChoice:
        if error.problem.code in (*PORT_CODES, *KEYRING_CODES):
            raise error
        survey = self._survey(error)
        return SetupChoice(lane=self._offer(survey, survey.current.lane if survey.current else None, error))

    def _survey(self, error: TrayError) -> Survey:
        try:
            return self._client.call(SurveySetup(), spawn=False)
        except TrayError:
            raise error from None

    def _offer(self, survey: Survey, failed: str | None, error: TrayError) -> str:
        if not (failed and (other := next_lane(survey, {*self._tried, failed}))):
            raise error
        self._tried.add(failed)
        problem, cost = error.problem, describe_switch(survey, self._tried, other)
        if not self._may_ask:
            instead = f"Or take {other.name}: `ninfer-tray setup --lane {other.id}`. {cost}"
            raise TrayError.of(
                structs.replace(problem, hint=f"{problem.hint} {instead}", action=None)
            ) from None
        err.print("\n".join((problem.title, *problem.details, problem.hint)), style="red")
        err.print(f"{other.name} can be set up instead. {cost}")
        # A connection that dropped is better tried again, since what has arrived is kept.
        if not confirm(f"Try {other.name} instead?", default=problem.code != Code.DOWNLOAD_FAILED):
            raise typer.Exit(1) from None
        return other.id


@app.command()
def setup(
    yes: Yes = False,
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
        if error.problem.code == Code.INCOMPLETE_CHOICE:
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
    if plan.changes_files:
        _ask_about_changed_files(assume_yes)
    has_work = {plan.engine.action, plan.model.action} != {"use"}
    if has_work and not assume_yes and not confirm("Go ahead?", default=True):
        raise typer.Abort
    return run_job(client, ApplySetup(choice)).selection


def _ask_about_changed_files(assume_yes: bool) -> None:
    warn(CHANGES_FILES)
    if not (assume_yes or confirm(TAKE_ALL_THE_SAME, default=False)):
        hint = "Add --yes to take it, or run `ninfer-tray setup` alone for an engine that does not do this."
        raise TrayError(Code.CHANGES_FILES, "Nothing was set up.", hint)


def _offer_to_start(client: Client, others: NextLanes) -> bool:
    from engine_runner.flows.asking import first_reply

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
        if error.problem.code != Code.DECLINED:
            raise
        return False
    return True
