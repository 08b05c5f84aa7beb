"""Connect an agent: see the diff, then one click."""

from msgspec import structs
from PySide6.QtCore import QEvent, Signal
from PySide6.QtGui import QColor, QSyntaxHighlighter
from PySide6.QtWidgets import QCheckBox, QWidget

from engine_runner.client import Client, TrayError
from engine_runner.flows.connect import apply_connect, find_agent, preview_connect
from engine_runner.protocol.agents import ConnectChoices, ConnectOutcome, ConnectPreview
from gui.background import Tasks, in_thread
from gui.basics import (
    STRETCH,
    Button,
    Part,
    Picker,
    clear,
    code_view,
    column,
    fit_on_screen,
    frame,
    label,
    named,
    row,
    scrolled,
)
from gui.messages import Dialog
from gui.theme import colours
from gui.thinking import LEVELS
from gui.widgets.banner import ProblemSlot, banner
from gui.widgets.fields import Fold

_THINKING = {"As it is": None} | {words: level for words, level in LEVELS.items() if level}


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

    def __init__(self, client: Client, name: str = "omp", *, folded: bool = False) -> None:
        super().__init__()
        self.preview: ConnectPreview | None = None
        self._client, self._agent, self._tasks = client, find_agent(name), Tasks(self)
        self._choices, title = ConnectChoices(), self._agent.title
        self.trouble = ProblemSlot()
        self._summary = label(f"Reading {title}'s settings…", wrap=True)
        self.diff = code_view(f"The changes to {title}'s files")
        self.diff.setMinimumHeight(150)
        self._diff_colours = _DiffColours(self.diff.document())
        self._warnings = column(spacing=6)
        self._in_force = column(spacing=6)
        self.options = {
            choice: self._option(choice, *words)
            for choice, words in {
                "keep_warm": (
                    "Keep the cache warm",
                    "Turns off what makes the model read a conversation again.",
                ),
                "lean_tools": ("Shorter list of tools", "New conversations start sooner."),
                "progress": ("Show progress", f"{title} says what a turn waits for."),
                "make_default": ("Default model", f"{title} opens with this model."),
                "local_only": ("Local only", "Plain omp never falls back to a cloud provider."),
                "stateful": (
                    "Send only what is new",
                    "The engine remembers the earlier turns, so they are not sent again.",
                ),
                "key_form": ("Key from a variable", "For where Oh My Pi cannot run the token command."),
            }.items()
        }
        self._costs = label(role="muted", wrap=True)
        self._progress_shows = label(role="muted", wrap=True)
        self._thinking = Picker("Thinking").offer(_THINKING)
        self._thinking.activated.connect(lambda: self._choose(thinking=self._thinking.currentData()))
        self._thinking_row = frame(row(label("Thinking before it answers"), self._thinking, STRETCH))
        warm, lean, progress, default, *of_omp = self.options.values()
        parts: list[Part] = [self.trouble, self._summary]
        if name == "omp":
            parts += [column(warm, self._costs, spacing=2), self._thinking_row]
        else:
            parts += [column(progress, self._progress_shows, spacing=2), column(lean, self._costs, spacing=2)]
        lean.hide()
        progress.hide()
        options = row(default, *(of_omp if name == "omp" else ()), STRETCH, spacing=14)
        details = Fold(
            "What changes, and more options", options, self.diff, self._warnings, is_open=not folded, grow=1
        )
        self.setLayout(column(*parts, self._in_force, details, grow=len(parts) + 1))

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
            return await in_thread(apply_connect, self._client, preview, self._agent)
        except TrayError as error:
            self.trouble.show_problem(error.problem)
            await self._load(preview.choices)  # the files may have changed since the diff
            return None

    def changeEvent(self, event: QEvent) -> None:
        if event.type() == QEvent.Type.StyleChange:
            self._diff_colours.rehighlight()

    def _option(self, choice: str, text: str, explanation: str) -> QCheckBox:
        option = named(QCheckBox(text), text, explanation)
        option.setToolTip(explanation)
        values: tuple[object, object] = ("command", "variable") if choice == "key_form" else (False, True)
        option.clicked.connect(lambda on: self._choose(**{choice: values[int(on)]}))
        return option

    def _choose(self, **changed: object) -> None:
        self._choices = structs.replace(self._choices, **changed)
        self.load(self._choices)

    async def _load(self, choices: ConnectChoices | None) -> None:
        preview = self.preview = await in_thread(preview_connect, self._client, choices, None, self._agent)
        self._choices = preview.choices
        chosen = structs.asdict(preview.choices)
        chosen |= {"stateful": preview.stateful, "key_form": preview.choices.key_form == "variable"}
        for choice, option in self.options.items():
            option.setChecked(chosen[choice])
        self.options["stateful"].setEnabled(preview.stateful_available)
        self.options["lean_tools"].setVisible(bool(preview.lean_tools_costs))
        self._costs.setText(preview.keep_warm_costs or preview.lean_tools_costs)
        self._costs.setVisible(bool(self._costs.text()))
        self._progress_shows.setText(preview.progress_shows)
        for part in (self.options["progress"], self._progress_shows):
            part.setVisible(bool(preview.progress_shows))
        self._thinking.offer(_THINKING, preview.choices.thinking)
        self._thinking.setEnabled(preview.thinking_available)
        changes = (
            f"This adds your model to {self._agent.title}. Its other settings stay, and you can undo it."
        )
        self._summary.setText(changes if preview.diff else f"{self._agent.title}'s settings are up to date.")
        self.diff.setPlainText(preview.diff)
        clear(self._warnings)
        if preview.warnings:
            self._warnings.addWidget(banner("info", "Good to know", "\n".join(preview.warnings)))
        clear(self._in_force)
        if sentences := [each.sentence for each in preview.in_force]:
            self._in_force.addWidget(banner("warning", "Not everything stays local", "\n".join(sentences)))
        self.previewed.emit(True)


class ConnectDialog(Dialog):
    connected = Signal(object)

    def __init__(self, parent: QWidget | None, client: Client, name: str = "omp") -> None:
        title = f"Connect {find_agent(name).title}"
        super().__init__(parent, title, 740)
        self._tasks = Tasks(self)
        self.form = ConnectForm(client, name)
        self._connect = Button("&Connect", lambda: self._tasks.start(self._apply()), "primary")
        self.form.previewed.connect(self._connect.setEnabled)
        cancel = Button("Cancel", self.reject)
        self.arrange(
            label(title, "title"),
            scrolled(column(self.form)),
            buttons=[STRETCH, cancel, self._connect],
            focus=cancel,
            grow=1,
        )
        fit_on_screen(self, 780, 640)
        self.form.load()

    async def _apply(self) -> None:
        if done := await self.form.apply():
            self.connected.emit(done)
            self.accept()
