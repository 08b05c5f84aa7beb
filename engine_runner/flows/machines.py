"""Steps with other machines that the terminal and the tray share. Every function blocks."""

import re

from engine_runner.client import Client
from engine_runner.formats.names import unused_name
from engine_runner.protocol.advice import Action
from engine_runner.protocol.codes import Code
from engine_runner.protocol.errors import TrayError
from engine_runner.protocol.machines import (
    LOCAL,
    AddMachine,
    ListMachines,
    MachineEntry,
    MachineSpec,
    RunOnMachine,
)
from engine_runner.storage.machines import entries, machines_file

INSTALLABLE = (Code.RUNNER_MISSING, Code.RUNNER_BROKEN, Code.VERSION_MISMATCH)
"""The codes of the errors that installing this release there cures."""


def install_question(name: str) -> str:
    return (
        f"Install NInfer Tray on {name}? This release is copied into a Python environment of its own in "
        "your home folder there, and pip fetches its libraries."
    )


def wsl_machine(client: Client, distribution: str) -> str:
    """The name of the machine for a distribution, which is added if there is none."""
    machines = client.call(ListMachines())
    for machine in machines:
        if machine.kind == "wsl" and machine.address.casefold() == distribution.casefold():
            return machine.name
    taken = {LOCAL, *(machine.name.lower() for machine in machines)}
    stem = re.sub(r"[^a-z0-9._-]+", "-", distribution.lower()).strip("._-")[:36] or "wsl"
    return client.call(AddMachine(MachineSpec(name=unused_name(stem, taken), wsl=distribution))).name


def connect_omp_there(client: Client, name: str, *, dry_run: bool = False, local_only: bool = False) -> str:
    """Connect that machine's own Oh My Pi to its own runner. Gives the diff, or what was done."""
    flags = {"--dry-run": dry_run, "--local-only": local_only}
    arguments = ("omp", "connect", *(flag for flag, wanted in flags.items() if wanted))
    result = client.call(RunOnMachine(name, arguments))
    if result.code:
        raise TrayError(
            Code.OMP_NOT_CONNECTED,
            f"Oh My Pi on {name} was not connected.",
            Action("Try it again there.", f"machines run {name} -- omp connect"),
            tuple(result.errors.splitlines()[-8:]),
        )
    return f"{result.output}{result.errors}".strip()


def known_machines(client: Client) -> tuple[MachineEntry, ...]:
    """Never starts a runner."""
    return entries(machines_file(client.paths).read())
