"""A dialog around a flow that takes a while, disturbs the engine, and can be cancelled."""

import threading
from collections.abc import Callable, Coroutine
from typing import Any

from PySide6.QtWidgets import QWidget

from gui.background import Tasks
from gui.dialogs.messages import Dialog
from gui.widgets.banner import ProblemSlot
from gui.widgets.basics import Button


class LongTaskDialog(Dialog):
    """Closing it cancels the flow, which then puts things back on its own thread."""

    def __init__(self, parent: QWidget, title: str, width: int) -> None:
        super().__init__(parent, title, width)
        self.tasks = Tasks(self)
        self.trouble = ProblemSlot()
        self.cancel = threading.Event()
        self.close_button = Button("Close", self.reject)
        self._starters: list[Button] = []
        self.finished.connect(lambda: self.cancel.set())

    def starter(self, text: str, work: Callable[[], Coroutine[Any, Any, None]], role: str = "") -> Button:
        button = Button(
            text, lambda: self.tasks.start(self._run(work), on_problem=self.trouble.show_problem), role
        )
        self._starters.append(button)
        return button

    async def _run(self, work: Callable[[], Coroutine[Any, Any, None]]) -> None:
        self.trouble.show_problem(None)
        self._set_busy(True)
        try:
            await work()
        finally:
            if not self.cancel.is_set():
                self._set_busy(False)

    def _set_busy(self, busy: bool) -> None:
        self.close_button.setText("Cancel" if busy else "Close")
        if busy:
            self.close_button.setFocus()  # or Qt passes it from the disabled button to any other
        for button in self._starters:
            button.setEnabled(not busy)
