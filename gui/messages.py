"""Questions and error messages."""

import asyncio
from pathlib import Path

from PySide6.QtCore import Qt
from PySide6.QtGui import QKeyEvent
from PySide6.QtWidgets import QAbstractButton, QApplication, QDialog, QFileDialog, QLineEdit, QWidget

from engine_runner.protocol.advice import Advice
from engine_runner.protocol.errors import Problem
from engine_runner.protocol.machines import MachineStatus
from gui.basics import (
    ENTER_KEYS,
    STRETCH,
    Button,
    Part,
    code_view,
    column,
    finding,
    label,
    named,
    place_buttons,
    row,
)
from gui.remedies import window_words


class Dialog(QDialog):
    """Enter acts on what has the focus, and Escape cancels.

    Deleted when it closes, so read what it holds in the handler of its button.
    """

    def __init__(self, parent: QWidget | None, title: str, width: int = 480) -> None:
        super().__init__(parent.window() if parent else None)
        self.setWindowTitle(title)
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.setMinimumWidth(width)
        self._submit: Part = None
        if parent is None:
            # With no Qt owner, Python would collect it while it is open.
            self.destroyed.connect(lambda: self)

    def arrange(self, *parts: Part, buttons: list[Part], focus: QWidget, grow: int | None = None) -> None:
        """Enter in a line of text presses the last button. `focus` is where a stray key does no harm."""
        self.setLayout(column(*parts, row(*buttons), spacing=14, margin=20, grow=grow))
        self._submit = buttons[-1]
        focus.setFocus()

    def choices(self, action: str) -> list[Part]:
        """The buttons of a question."""
        return [STRETCH, Button("Cancel", self.reject), Button(action, self.accept, "primary")]

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() not in ENTER_KEYS:
            super().keyPressEvent(event)
            return
        focused = self.focusWidget()
        target = self._submit if isinstance(focused, QLineEdit) else focused
        if isinstance(target, QAbstractButton) and not event.isAutoRepeat():
            target.click()


async def outcome(dialog: QDialog) -> bool:
    """Open a dialog and wait for it. True if it was accepted."""
    finished: asyncio.Future[int] = asyncio.get_running_loop().create_future()
    dialog.finished.connect(lambda code: None if finished.done() else finished.set_result(code))
    dialog.open()
    dialog.activateWindow()  # one that the tray's menu opens has no parent to bring it forward
    return await finished == QDialog.DialogCode.Accepted


def show_problem(parent: QWidget | None, problem: Problem) -> None:
    if any(
        w.accessibleDescription() == problem.title and w.isVisible() for w in QApplication.topLevelWidgets()
    ):
        return
    dialog = Dialog(parent, "NInfer Tray")
    dialog.setAccessibleDescription(problem.title)
    parts = [finding("fail", problem.title, problem.advice), *_evidence("\n".join(problem.details))]
    close = Button("Close", dialog.reject, "primary")
    remedies = place_buttons(problem.advice)
    for remedy in remedies:
        remedy.clicked.connect(dialog.accept)
    dialog.arrange(*parts, buttons=[STRETCH, *remedies, close], focus=close)
    dialog.open()


async def confirm(
    parent: QWidget | None,
    question: str,
    explanation: Advice,
    action: str,
    *,
    details: str = "",
    loses: bool = True,
) -> bool:
    """It opens on Cancel. The action is red if the user `loses` something by it."""
    dialog = Dialog(parent, "NInfer Tray", 700 if details else 480)
    cancel = Button("Cancel", dialog.reject)
    dialog.arrange(
        label(question, "heading", wrap=True),
        label(window_words(explanation), "muted", wrap=True),
        *_evidence(details),
        buttons=[STRETCH, cancel, Button(action, dialog.accept, "danger" if loses else "primary")],
        focus=cancel,
    )
    return await outcome(dialog)


async def ask_texts(
    parent: QWidget | None,
    title: str,
    action: str,
    fields: dict[str, str],
    *,
    lead: str = "",
    secret: bool = False,
) -> list[str] | None:
    """One line of text for each field's label; the value is its placeholder."""
    dialog, answers = Dialog(parent, title), list[str]()
    edits, parts = [], list[Part]([label(lead, wrap=True)] if lead else [])
    for name, placeholder in fields.items():
        edits.append(edit := named(QLineEdit(placeholderText=placeholder), name))
        edit.setEchoMode(QLineEdit.EchoMode.Password if secret else QLineEdit.EchoMode.Normal)
        parts.append(column(label(name, "strong"), edit, spacing=5))
    dialog.accepted.connect(lambda: answers.extend(edit.text().strip() for edit in edits))
    dialog.arrange(
        *parts,
        buttons=dialog.choices(action),
        focus=edits[0],
    )
    return answers if await outcome(dialog) and answers[0] else None


async def choose_path(
    parent: QWidget | None, title: str, *, folder: bool = False, save_as: str = ""
) -> Path | None:
    dialog = QFileDialog(parent, title, str(Path.home()))
    if save_as:
        dialog.setAcceptMode(QFileDialog.AcceptMode.AcceptSave)
        dialog.setDefaultSuffix(save_as.rpartition(".")[2])
        dialog.selectFile(save_as)
    else:
        dialog.setFileMode(QFileDialog.FileMode.Directory if folder else QFileDialog.FileMode.ExistingFile)
    chosen = dialog.selectedFiles() if await outcome(dialog) else []
    dialog.deleteLater()
    return Path(chosen[0]) if chosen else None


async def choose_engine_side_path(
    parent: QWidget, machine: MachineStatus, title: str, *, folder: bool = False
) -> str | None:
    """A path on the machine where the engine runs. A file dialog can only show this computer's."""
    if machine.kind == "local":
        path = await choose_path(parent, title, folder=folder)
        return str(path) if path else None
    answers = await ask_texts(parent, title, "Choose", {f"Its path on {machine.name}": "~/models"})
    return answers[0] if answers else None


def _evidence(text: str) -> list[Part]:
    if not text:
        return []
    view = code_view("Details")
    view.setPlainText(text)
    return [view]
