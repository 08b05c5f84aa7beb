"""Problems and notices, shown in place with their remedy."""

from collections.abc import Callable, Sequence

from PySide6.QtWidgets import QFrame, QWidget

from engine_runner.protocol.advice import Advice
from engine_runner.protocol.errors import Problem
from gui.basics import STRETCH, Button, Verdict, clear, code_view, column, finding, frame, place_buttons, row

Remedy = tuple[str, Callable[[], object]]


def banner(
    verdict: Verdict, title: str, hint: Advice, *buttons: QWidget, details: Sequence[str] = ()
) -> QFrame:
    words = finding(verdict, title, hint)
    parts = [row(words, *buttons, grow=0)] if len(buttons) < 2 else [words, row(STRETCH, *buttons)]
    box = column(*parts, spacing=8, margin=11)
    if details:
        evidence = code_view("Details")
        evidence.setPlainText("\n".join(details))
        evidence.setFixedHeight(evidence.fontMetrics().lineSpacing() * min(len(details), 5) + 34)
        box.addWidget(evidence)
    return frame(box, verdict)


class ProblemSlot(QWidget):
    """Takes no room until it is given a problem."""

    def __init__(self) -> None:
        super().__init__()
        self.problem: Problem | None = None
        self._box = column()
        self.setLayout(self._box)
        self.hide()

    def show_problem(self, problem: Problem | None, *remedies: Remedy) -> None:
        if problem is None and self.problem is None:
            return
        self.problem = problem
        clear(self._box)
        if problem:
            buttons = [Button(text, action) for text, action in remedies] or place_buttons(problem.advice)
            self._box.addWidget(
                banner("fail", problem.title, problem.advice, *buttons, details=problem.details)
            )
        self.setHidden(problem is None)
