"""The questions before a switch of model, context, profile, card or machine."""

from PySide6.QtWidgets import QWidget

from engine_runner.client import TrayError
from engine_runner.flows import tuning
from engine_runner.flows.machines import INSTALLABLE, install_question
from engine_runner.protocol.codes import Code
from engine_runner.protocol.conversations import PreviewChange
from engine_runner.protocol.library import UseModel
from engine_runner.protocol.lifecycle import ChangeSettings
from engine_runner.protocol.machines import InstallOnMachine, UseMachine
from engine_runner.protocol.profiles import ShowProfile, UseProfile, short_context
from engine_runner.protocol.snapshot import Notice
from gui.background import in_thread
from gui.messages import confirm
from gui.runner_link import RunnerLink


async def may_go_cold(parent: QWidget | None, link: RunnerLink, change: PreviewChange) -> bool:
    """True if none would go cold, or if the user accepts that."""
    return await accepts(parent, await link.call(change))


async def accepts(parent: QWidget | None, warning: Notice | None) -> bool:
    return warning is None or await confirm(parent, warning.title, warning.advice, "Continue", loses=False)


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


async def switch_model(parent: QWidget | None, link: RunnerLink, model: str) -> None:
    try:
        await link.run(UseModel(model))
    except TrayError as error:
        if error.problem.code != Code.ENGINE_NEEDED:
            raise
        effect = "It is downloaded and checked first. Your present set-up stays, to go back to."
        if await confirm(parent, error.problem.title, effect, "Install it", loses=False):
            await link.run(UseModel(model, install=True))


async def switch_card(parent: QWidget | None, link: RunnerLink, uuid: str) -> bool:
    if agreed := await may_go_cold(parent, link, PreviewChange({"gpu": uuid})):
        await link.call(ChangeSettings({"gpu": uuid}))
    return agreed


async def switch_context(parent: QWidget | None, link: RunnerLink, tokens: int) -> bool:
    draft = tuning.ProfileDraft(await link.call(ShowProfile())).with_context(tokens)
    return await accepts(parent, short_context(tokens)) and bool(await use_draft(parent, link, draft))


async def use_draft(parent: QWidget | None, link: RunnerLink, draft: tuning.ProfileDraft) -> str | None:
    """Gives the id of the profile that the next start takes, or None if the user declined."""
    if not await may_go_cold(
        parent, link, PreviewChange({"profile": draft.details.profile.id}, draft.changes)
    ):
        return None
    profile = await in_thread(tuning.save, link.client, draft)
    await link.call(UseProfile(profile))
    return profile
