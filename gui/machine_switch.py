"""Switching to another machine, with the offer to install the app there."""

from PySide6.QtWidgets import QWidget

from engine_runner.client import TrayError
from engine_runner.flows.machines import INSTALLABLE, install_question
from engine_runner.protocol.machines import InstallOnMachine, UseMachine
from gui.dialogs.messages import confirm
from gui.runner_link import RunnerLink


async def switch_machine(parent: QWidget | None, link: RunnerLink, name: str) -> bool:
    """False if the user declined."""
    try:
        await link.call(UseMachine(name))
    except TrayError as error:
        if error.problem.code not in INSTALLABLE:
            raise
        if not await confirm(parent, error.problem.title, install_question(name), "Install", loses=False):
            return False
        await link.run(InstallOnMachine(name))
        await link.call(UseMachine(name))
    return True
