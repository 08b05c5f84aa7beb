"""Connect Oh My Pi: see the diff, then one click."""

from PySide6.QtWidgets import QWidget

from engine_runner.client import Client
from gui.background import Tasks
from gui.dialogs.messages import Dialog
from gui.widgets.basics import STRETCH, Button, label
from gui.widgets.connect_form import ConnectForm


class ConnectDialog(Dialog):
    def __init__(self, parent: QWidget | None, client: Client) -> None:
        super().__init__(parent, "Connect Oh My Pi", 700)
        self._tasks = Tasks(self)
        self.form = ConnectForm(client)
        self._connect = Button("&Connect", lambda: self._tasks.start(self._apply()), "primary")
        self.form.previewed.connect(self._connect.setEnabled)
        cancel = Button("Cancel", self.reject)
        self.arrange(
            label("Connect Oh My Pi", "title"),
            self.form,
            buttons=[STRETCH, cancel, self._connect],
            focus=cancel,
            grow=1,
        )
        self.resize(780, 620)
        self.form.load()

    async def _apply(self) -> None:
        if await self.form.apply():
            self.accept()
