"""What `setup` asks about WSL, and about an install made by pojans/ninfer-4090-setup."""

from msgspec import structs

from engine_runner.catalogue.script_install import script_layout
from engine_runner.cli.columns import print_columns
from engine_runner.cli.machines import switch
from engine_runner.cli.output import confirm, err, interactive
from engine_runner.client import Client
from engine_runner.flows.machines import wsl_machine
from engine_runner.protocol.machines import FindScriptInstall, ListDistributions, StopScriptServer
from engine_runner.protocol.setup import SetupChoice
from engine_runner.system.wsl import inside_wsl


def adopt_script_install(client: Client, choice: SetupChoice, assume_yes: bool) -> SetupChoice:
    """The choice to go on with. It may have made WSL the active machine.

    With --yes alone nothing is installed in WSL and no server is stopped; naming the lane does the first.
    """
    lane = script_layout().lane
    if choice.engine or choice.model or choice.lane not in (None, lane):
        return choice
    if choice.lane is None and client.settings().configured:
        return choice
    asks = interactive() and not assume_yes
    if client.active_kind() == "local" and not inside_wsl():
        _offer_wsl(client, asks, wanted=choice.lane == lane)
    if not (found := client.call(FindScriptInstall())) or not (found.model or choice.lane):
        return choice
    err.print(f"Found the build of ninfer-4090-setup: {found.engine}")
    if asks and not choice.lane and not confirm("Use it and its model where they are?", default=True):
        return choice
    if found.server_pid:
        running = f"Its server is running as process {found.server_pid}, and holds the card."
        if asks and confirm(f"{running} Stop it?", default=True):
            client.call(StopScriptServer())
        else:
            err.print(f"Warning: {running} Run `ninfer stop` before `ninfer-tray start`.", style="yellow")
    print_columns([("Instead of", "Run"), *found.commands], (0, 1))
    return structs.replace(choice, lane=found.lane)


def _offer_wsl(client: Client, asks: bool, *, wanted: bool) -> None:
    found = client.call(ListDistributions(look_inside=True))
    if not (name := next((each.name for each in found if each.has_script_install), None)):
        return
    err.print(f"ninfer-4090-setup has been run in WSL, in {name}.")
    if confirm("Run the engine there? NInfer Tray is installed there if need be.", True) if asks else wanted:
        switch(client, wsl_machine(client, name), install=True)
    else:
        err.print(f"`ninfer-tray setup --lane {script_layout().lane}` takes it over.")
