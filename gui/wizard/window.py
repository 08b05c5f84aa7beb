"""The wizard's frame: the list of steps, the current one, and the buttons."""

from collections.abc import Callable

from PySide6.QtCore import Qt
from PySide6.QtGui import QKeyEvent, QKeySequence, QShortcut
from PySide6.QtWidgets import QWidget

from gui.basics import (
    ENTER_KEYS,
    STRETCH,
    Button,
    Glyph,
    Verdict,
    clear,
    column,
    fit_on_screen,
    frame,
    label,
    row,
    sidebar,
)
from gui.shell import Shell
from gui.wizard.agent import AgentStep
from gui.wizard.computer import ComputerStep
from gui.wizard.download import DownloadStep, running_set_up
from gui.wizard.first_start import FirstStartStep
from gui.wizard.lane import LaneStep
from gui.wizard.step import Answers, Step

_STEPS: list[type[Step]] = [ComputerStep, LaneStep, DownloadStep, FirstStartStep, AgentStep]


class Wizard(QWidget):
    def __init__(self, shell: Shell) -> None:
        super().__init__()
        self._shell = shell
        self._answers = Answers()
        self._action: Callable[[], object] | None = None
        self.step: Step
        self.setWindowTitle("Set up NInfer Tray")
        self._trail, self._stage = column(spacing=14, margin=8), column()
        self.back = Button("&Back", self._go_back)
        self.forward = Button("Continue", self._act, "primary")
        self.forward.setMinimumWidth(130)
        steps = sidebar(self._trail, STRETCH, Button("Help", shell.open_help, "quiet"), spacing=16, margin=12)
        QShortcut(QKeySequence("F1"), self, shell.open_help)
        buttons = row(Button("Close", self.close), STRETCH, self.back, self.forward, margin=14)
        self.setLayout(
            row(steps, column(self._stage, frame(buttons, "footer"), spacing=0, grow=0), spacing=0, grow=1)
        )
        self.setMinimumSize(900, 440)
        fit_on_screen(self, 1060, 700)
        self._open(DownloadStep if running_set_up(shell.link.snapshot) else ComputerStep)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() in ENTER_KEYS:
            if not event.isAutoRepeat():  # a key held down must not take the next step too
                self.forward.click()
        elif event.key() == Qt.Key.Key_Escape:
            self.close()
        else:
            super().keyPressEvent(event)

    def _open(self, kind: type[Step]) -> None:
        self.setFocus()
        clear(self._stage)
        self.step = kind(self._shell, self._answers)
        self.step.offers.connect(self._offer)
        self.step.wants.connect(self._move)
        self.step.has_failed.connect(self._show_trail)
        self._stage.addWidget(self.step)
        self.back.setEnabled(kind is not _STEPS[0])
        self.step.enter()

    def _show_trail(self, has_failed: bool) -> None:
        """A tick is only for a step that went well."""
        position = _STEPS.index(type(self.step))
        clear(self._trail)
        for index, each in enumerate(_STEPS):
            mark: Verdict = "ahead"
            if index == position:
                mark = "fail" if has_failed else "current"
            elif index < position:
                mark = "warning" if each is ComputerStep and self._answers.has_doubts else "pass"
            name = label(each.name, "strong" if index == position else "muted")
            self._trail.addLayout(row(Glyph(mark), name, spacing=10))

    def _move(self, by: int) -> None:
        self.step.tasks.cancel("work")
        position = _STEPS.index(type(self.step)) + by
        if position < len(_STEPS):
            self._open(_STEPS[position])
        else:
            self.close()

    def _go_back(self) -> None:
        self.step.abandon()
        self._move(
            -2 if isinstance(self.step, FirstStartStep) else -1
        )  # the download would only come forward again

    def _offer(self, text: str, action: Callable[[], object] | None) -> None:
        self._action = action
        self.forward.setText(text)
        if action is None and self.forward.hasFocus():
            self.setFocus()  # or it would pass to Close, which the next Enter would then press
        self.forward.setEnabled(action is not None)
        if action and self.focusWidget() in (self, None):
            self.forward.setFocus()

    def _act(self) -> None:
        if self._action:
            self._action()
