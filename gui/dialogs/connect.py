"""Connect Oh My Pi: see the diff, then one click."""

from PySide6.QtCore import QEvent, Signal
from PySide6.QtGui import QColor, QSyntaxHighlighter
from PySide6.QtWidgets import QCheckBox, QWidget

from engine_runner.client import Client, TrayError
from engine_runner.flows.connect import apply_connect, preview_connect
from engine_runner.protocol.agents import ConnectChoices, ConnectOutcome, ConnectPreview
from gui.background import Tasks, in_thread
from gui.basics import STRETCH, Button, clear, code_view, column, label, named, row
from gui.messages import Dialog
from gui.theme import colours
from gui.widgets.banner import ProblemSlot, banner


class _DiffColours(QSyntaxHighlighter):
    def highlightBlock(self, text: str) -> None:
        tones = colours()
        if text.startswith(("+++", "---", "@@")):
            self.setFormat(0, 2 * len(text), QColor(tones.muted))
        elif text.startswith(("+", "-")):
            self.setFormat(0, 2 * len(text), QColor(tones.accent if text[0] == "+" else tones.danger))


class ConnectForm(QWidget):
    previewed = Signal(bool)
    """Whether there is a preview to apply."""

    def __init__(self, client: Client) -> None:
        super().__init__()
        self.preview: ConnectPreview | None = None
        self._client = client
        self._tasks = Tasks(self)
        self._chosen_stateful: bool | None = None
        self.trouble = ProblemSlot()
        self._summary = label("Reading Oh My Pi's files…", "muted", wrap=True)
        self.diff = code_view("The changes to Oh My Pi's files")
        self.diff.setMinimumHeight(110)
        self._diff_colours = _DiffColours(self.diff.document())
        self._warnings = column(spacing=6)
        self._default = _option("Default model", "Oh My Pi opens with this model.")
        self.local_only = _option("Local only", "Plain omp never falls back to a cloud provider.")
        self._stateful = _option("Stateful Responses", "Each turn sends only what is new.")
        self._variable = _option("Key from a variable", "For where Oh My Pi cannot run the token command.")
        options = (self._default, self.local_only, self._stateful, self._variable)
        for option in options:
            option.clicked.connect(self._choose)
        choices = row(*options, STRETCH, spacing=16)
        self.setLayout(column(self.trouble, self._summary, self.diff, choices, self._warnings, grow=2))

    def load(self, choices: ConnectChoices | None = None) -> None:
        self.preview = None
        self.previewed.emit(False)
        self.trouble.show_problem(None)
        self._tasks.start(
            self._load(choices),
            replacing="preview",
            on_problem=lambda problem: self.trouble.show_problem(problem, ("Try again", self.load)),
        )

    async def apply(self) -> ConnectOutcome | None:
        """None if it did not happen; the form then shows why."""
        preview = self.preview
        if preview is None:
            return None
        self.previewed.emit(False)
        try:
            return await in_thread(apply_connect, self._client, preview)
        except TrayError as error:
            self.trouble.show_problem(error.problem)
            await self._load(preview.choices)  # the files may have changed since the diff
            return None

    def changeEvent(self, event: QEvent) -> None:
        if event.type() == QEvent.Type.StyleChange:
            self._diff_colours.rehighlight()

    def _choose(self) -> None:
        self.load(
            ConnectChoices(
                local_only=self.local_only.isChecked(),
                stateful=self._stateful.isChecked()
                if self.sender() is self._stateful
                else self._chosen_stateful,
                key_form="variable" if self._variable.isChecked() else "command",
                make_default=self._default.isChecked(),
            )
        )

    async def _load(self, choices: ConnectChoices | None) -> None:
        preview = self.preview = await in_thread(preview_connect, self._client, choices)
        self._chosen_stateful = preview.choices.stateful
        self._default.setChecked(preview.choices.make_default)
        self.local_only.setChecked(preview.choices.local_only)
        self._variable.setChecked(preview.choices.key_form == "variable")
        self._stateful.setChecked(preview.stateful)
        self._stateful.setEnabled(preview.stateful_available)
        changes = f"These lines change in {preview.folder}. Everything else stays, and a backup is kept."
        self._summary.setText(changes if preview.diff else f"The files in {preview.folder} are up to date.")
        self.diff.setPlainText(preview.diff)
        clear(self._warnings)
        if preview.warnings:
            self._warnings.addWidget(banner("info", "Good to know", "\n".join(preview.warnings)))
        self.previewed.emit(True)


def _option(text: str, explanation: str) -> QCheckBox:
    option = named(QCheckBox(text), text, explanation)
    option.setToolTip(explanation)
    return option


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
