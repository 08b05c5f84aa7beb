"""Proof, on this machine, that Oh My Pi works with the engine."""

from PySide6.QtWidgets import QCheckBox, QWidget

from engine_runner.client import Client
from engine_runner.flows.check import run_checks, save_receipt
from engine_runner.protocol.agents import CheckResult, Receipt
from gui.background import in_thread, on_gui_thread
from gui.dialogs.long_task import LongTaskDialog
from gui.dialogs.messages import choose_path
from gui.widgets.basics import STRETCH, Button, Verdict, card, clear, column, finding, label, row, scrolled

_VERDICTS: dict[str, Verdict] = {"pass": "pass", "fail": "fail", "skipped": "skip"}


class CheckDialog(LongTaskDialog):
    def __init__(self, parent: QWidget, client: Client) -> None:
        super().__init__(parent, "Check Oh My Pi", 620)
        self._client = client
        self.receipt: Receipt | None = None
        self._long, self._image = QCheckBox("Also long-context retrieval (slow)"), QCheckBox("Also an image")
        self._results, self._now = column(), label(role="strong", wrap=True)
        self._results.addWidget(label("Each check's result appears here.", "muted"))
        self._save = Button("Save receipt…", lambda: self.tasks.start(self._save_receipt()))
        self._save.hide()
        about = (
            "Oh My Pi runs in a scratch folder: a tool turn, a continued session, a restart, and a stopped "
            "engine. The engine is restarted and stopped on the way, so finish your own turns first."
        )
        self.arrange(
            label("Check Oh My Pi", "title"),
            label(about, "muted", wrap=True),
            row(self._long, self._image, STRETCH, spacing=16),
            self.trouble,
            scrolled(column(card(self._results, self._now, STRETCH))),
            buttons=[self._save, STRETCH, self.close_button, self.starter("Run", self._check, "primary")],
            focus=self.close_button,
            grow=4,
        )
        self.resize(660, 490)

    async def _check(self) -> None:
        clear(self._results)
        self.receipt = await in_thread(
            run_checks,
            self._client,
            long_context=self._long.isChecked(),
            image=self._image.isChecked(),
            on_start=on_gui_thread(lambda title: self._now.setText(f"{title}…")),
            on_result=on_gui_thread(self._add),
            cancel=self.cancel,
        )
        self._now.setText("No check failed." if self.receipt.passed else "A check failed.")
        self._save.show()

    def _add(self, result: CheckResult) -> None:
        self._results.addLayout(finding(_VERDICTS[result.status], result.title, result.detail))

    async def _save_receipt(self) -> None:
        path = await choose_path(self, "Save the receipt", save_as="ninfer-receipt.json")
        if path and self.receipt:
            await in_thread(save_receipt, self.receipt, path)
