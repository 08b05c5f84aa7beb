"""`machines`: where the engine runs."""

import sys
from typing import Annotated

import typer

from engine_runner.cli.arguments import AsJson, Force
from engine_runner.cli.output import confirm, err, out, print_columns, run_job, show_notices, warn
from engine_runner.cli.plain import print_json
from engine_runner.client import Client
from engine_runner.flows.machines import INSTALLABLE, connect_omp_there, install_question, known_machines
from engine_runner.formats.text import decode_text
from engine_runner.formats.wording import describe_state
from engine_runner.protocol.codes import Code
from engine_runner.protocol.errors import TrayError
from engine_runner.protocol.machines import (
    AddMachine,
    InstallOnMachine,
    ListDistributions,
    MachineSpec,
    RemoveMachine,
    RunOnMachine,
    UseMachine,
)
from engine_runner.system.vault import KEYRING_NAME

app = typer.Typer(
    name="machines",
    help="Use another machine, WSL, or a server that already runs. One is active at a time.",
    no_args_is_help=True,
)

Name = Annotated[str, typer.Argument(metavar="NAME")]

_MAX_KEY_BYTES = 64 * 1024


@app.command(name="list")
def list_machines(as_json: AsJson = False) -> None:
    """List the machines. A star marks the active one."""
    machines = known_machines(Client())
    if as_json:
        print_json(machines)
    else:
        rows = [("*" if each.active else "", each.name, each.kind, each.address) for each in machines]
        print_columns([("", "Name", "Kind", "Address"), *rows], range(4))


@app.command()
def add(
    name: Name,
    url: Annotated[
        str | None, typer.Option("--url", metavar="URL", help="A server that already runs.")
    ] = None,
    key_stdin: Annotated[bool, typer.Option("--key-stdin", help="Read its key from the input.")] = False,
    ssh: Annotated[
        str | None,
        typer.Option(
            metavar="HOST", help="An OpenSSH destination. With --url, the server is reached from it."
        ),
    ] = None,
    wsl: Annotated[str | None, typer.Option(metavar="DISTRIBUTION", help="A WSL 2 distribution.")] = None,
    ssh_config: Annotated[
        str | None, typer.Option(metavar="FILE", help="An OpenSSH config to read instead of your own.")
    ] = None,
    program: Annotated[
        str | None, typer.Option(metavar="PATH", help="ninfer-tray there, if it is not on the PATH.")
    ] = None,
    remote_home: Annotated[
        str | None, typer.Option(metavar="DIR", help="The NINFER_TRAY_HOME of the installation there.")
    ] = None,
    model: Annotated[
        str | None, typer.Option(metavar="ID", help="Which of the server's models; else its first.")
    ] = None,
    context: Annotated[
        int | None, typer.Option(metavar="TOKENS", help="The server's context, if it does not report it.")
    ] = None,
    replace: Annotated[bool, typer.Option("--replace", help="Replace the machine of that name.")] = False,
) -> None:
    """Add a machine. Nothing is sent to it until `machines use`."""
    if url is None and ssh is None and wsl is None:
        raise typer.BadParameter("Say where it is, with --ssh, --wsl or --url.")
    if wsl is not None and (url is not None or ssh is not None):
        raise typer.BadParameter("--wsl goes with neither --url nor --ssh.")
    if key_stdin and url is None:
        raise typer.BadParameter("--key-stdin goes with --url.")
    spec = MachineSpec(
        name=name,
        url=url,
        ssh=ssh,
        ssh_config=ssh_config,
        wsl=wsl,
        program=program,
        home=remote_home,
        model=model,
        context_tokens=context,
    )
    client, key = Client(), _read_key() if key_stdin else None
    try:
        added = client.call(AddMachine(spec, key, replace=replace))
    except TrayError as error:
        if error.problem.code != Code.PLAIN_HTTP_KEY:
            raise
        warn(error)
        if not confirm("Add it all the same?", default=True):
            raise typer.Abort from None
        added = client.call(AddMachine(spec, key, allow_plain_http=True, replace=replace))
    out.print(f"Added {added.name}: {added.address}")
    if added.key_store == "keyring":
        out.print(f"Its key is kept in {KEYRING_NAME}.")
    elif added.key_store:
        out.print("No keyring is in use, so its key is kept in a file that only you can read.")
    if not added.active:
        out.print(f"Next: `ninfer-tray machines use {added.name}`.")


@app.command()
def use(
    name: Annotated[str, typer.Argument(metavar="NAME", help="`local` is this computer.")],
    install: Annotated[
        bool, typer.Option("--install", help="Install NInfer Tray there if need be, without asking.")
    ] = False,
    force: Force = False,
) -> None:
    """Switch to a machine. Clients keep their address and token."""
    client = Client()
    switch(client, name, install=install, force=force)
    snapshot = client.status()
    show_notices(snapshot.notices)
    serving = f", {snapshot.model_id} at {snapshot.endpoint}" if snapshot.state == "ready" else ""
    out.print(f"Using {snapshot.machine.name}: {describe_state(snapshot)}{serving}")
    if step := {"unconfigured": "setup", "stopped": "start"}.get(snapshot.state):
        out.print(f"Next: `ninfer-tray {step}`.")


@app.command()
def remove(name: Name) -> None:
    """Forget a machine and its key. Nothing there is removed."""
    client = Client()
    client.call(RemoveMachine(name))
    out.print(f"Removed {name}. The active machine is {client.status().machine.name}.")


@app.command(name="install")
def install_there(name: Name) -> None:
    """Install this release of NInfer Tray on a machine, or in WSL."""
    _install(Client(), name)


@app.command(context_settings={"ignore_unknown_options": True})
def run(name: Name, arguments: Annotated[list[str], typer.Argument(metavar="-- ARGUMENTS")]) -> None:
    """Run a ninfer-tray command there, such as `doctor`, with no terminal."""
    result = Client().call(RunOnMachine(name, tuple(arguments)))
    print(result.errors, end="", file=sys.stderr)
    print(result.output, end="")
    raise typer.Exit(result.code if result.code in range(256) else 1)


@app.command(name="connect-omp")
def connect_omp(
    name: Name,
    local_only: Annotated[bool, typer.Option("--local-only", help="As for `omp connect`.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only print the changes.")] = False,
) -> None:
    """Connect the Oh My Pi inside WSL, or on that machine, to the engine there."""
    print(connect_omp_there(Client(), name, dry_run=dry_run, local_only=local_only))


@app.command()
def distributions(as_json: AsJson = False) -> None:
    """List WSL's distributions."""
    found = Client().call(ListDistributions())
    if as_json:
        print_json(found)
    elif found:
        rows = [(each.name, str(each.version), "default" if each.default else "") for each in found]
        print_columns([("Name", "WSL", ""), *rows], range(3))
    else:
        err.print("There is no WSL distribution here. On Windows, `wsl --install` installs Ubuntu.")


def switch(client: Client, name: str, *, install: bool = False, force: bool = False) -> None:
    """Offers to install NInfer Tray where it is missing."""
    if not force and client.running() and client.status().open_requests:
        err.print("Running requests finish first. --force does not wait.")
    try:
        client.call(UseMachine(name, force))
    except TrayError as error:
        question = f"{error.problem.title}\n{install_question(name)}"
        if error.problem.code not in INSTALLABLE or not (install or confirm(question, default=False)):
            raise
        _install(client, name)
        client.call(UseMachine(name, force))


def _install(client: Client, name: str) -> None:
    out.print(f"Installed on {name}: {run_job(client, InstallOnMachine(name))}")


def _read_key() -> str:
    if sys.stdin is None:
        return ""
    if sys.stdin.isatty():
        return str(typer.prompt("Key", hide_input=True, err=True))
    return decode_text(sys.stdin.buffer.read(_MAX_KEY_BYTES), "The key").text
