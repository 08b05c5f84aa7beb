"""The questions before a switch of set-up or of machine."""

from PySide6.QtWidgets import QWidget

from engine_runner.client import TrayError
from engine_runner.flows.machines import INSTALLABLE, install_question
from engine_runner.protocol.conversations import PreviewChange
from engine_runner.protocol.machines import InstallOnMachine, UseMachine
from engine_runner.protocol.snapshot import Notice
from gui.messages import confirm
from gui.runner_link import RunnerLink


async def may_go_cold(parent: QWidget | None, link: RunnerLink, change: PreviewChange) -> bool:
    """True if none would go cold, or if the user accepts that."""
    return await accepts_going_cold(parent, await link.call(change))


async def accepts_going_cold(parent: QWidget | None, warning: Notice | None) -> bool:
    return warning is None or await confirm(parent, warning.title, warning.hint, "Continue", loses=False)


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
