"""The question before a change that saved conversations would not survive."""

from PySide6.QtWidgets import QWidget

from engine_runner.protocol.conversations import PreviewChange
from gui.dialogs.messages import confirm
from gui.runner_link import RunnerLink


async def may_go_cold(parent: QWidget | None, link: RunnerLink, change: PreviewChange) -> bool:
    """True if none would go cold, or if the user accepts that."""
    warning = await link.call(change)
    return warning is None or await confirm(parent, warning.title, warning.hint, "Continue", loses=False)
