"""Editors for a profile's options: the context, a few in plain words, and all of them by their own names."""

from collections.abc import Callable
from functools import partial

from PySide6.QtCore import QObject, QSignalBlocker, Qt, Signal
from PySide6.QtGui import QWheelEvent
from PySide6.QtWidgets import QLineEdit, QSlider, QWidget

from engine_runner.flows.tuning import CONTEXT_STEP, LONGEST_CONTEXT, SMALLEST_CONTEXT, ProfileDraft
from engine_runner.formats.units import whole_number_in
from engine_runner.protocol.errors import Problem
from engine_runner.protocol.profiles import Fit, OptionInfo, short_context
from gui.basics import Button, Picker, clear, column, label, named, set_text
from gui.remedies import window_words
from gui.widgets.fields import Field, Switch

_ORIGINS = {"variable": " (set by a variable)", "step-down": " (stepped down)", "user": " (yours)"}
_PRECISIONS = {
    "bf16": "Full",
    "int8": "High, half the size",
    "rk8v4": "Good, smaller still",
    "rk4v4": "Fair, a quarter of the size",
}


class _Slider(QSlider):
    def wheelEvent(self, event: QWheelEvent) -> None:
        event.ignore()


class OptionEditors(QObject):
    """The page places its three parts."""

    edited = Signal()

    def __init__(self, page: QWidget, take_largest: Callable[[], object]) -> None:
        super().__init__(page)
        self._draft: ProfileDraft
        self._fields: list[tuple[str, Field]] = []
        self._last_edited: Field | None = None
        self._line = QLineEdit()
        self._line.textEdited.connect(
            lambda text: self._set(self._draft.details.context_option, self._context, text)
        )
        self._line.editingFinished.connect(self._tidy_context)
        self.largest = Button("Largest that fits", take_largest)
        self._context: Field = Field(
            "Context", "How many tokens of a conversation the model keeps in mind.", self._line, self.largest
        )
        self._line.setFixedWidth(100)
        self.slider = named(_Slider(Qt.Orientation.Horizontal), "Context, in steps of 1,024 tokens")
        self.slider.setRange(SMALLEST_CONTEXT // CONTEXT_STEP, LONGEST_CONTEXT // CONTEXT_STEP)
        self.slider.setPageStep(16)
        self.slider.valueChanged.connect(lambda steps: self.set_context(steps * CONTEXT_STEP))
        self._short = label(role="problem", wrap=True)
        self.context = column(self._context, self.slider, self._short, spacing=6)
        self.plain, self.raw = column(spacing=14), column(spacing=12)

    def show_draft(self, draft: ProfileDraft, known: list[OptionInfo]) -> None:
        """`known` is every option of its engine."""
        self._draft, self._last_edited = draft, None
        self._fields = [(draft.details.context_option, self._context)]
        clear(self.plain)
        clear(self.raw)
        self._add_plain_choices({option.name for option in known})
        own = {option.name: option for option in draft.details.options}
        for option in (*own.values(), *(each for each in known if each.name in draft.typed.keys() - own)):
            if not option.name.endswith("-sha256"):
                self.add(option)
        self.show_problem(None)
        self._show_values()

    def add(self, option: OptionInfo) -> None:
        editor: QWidget = QLineEdit(placeholderText="not set")
        if option.type == "switch":
            editor = Switch()
        elif option.type == "text" and option.words:
            editor = Picker(option.name).offer(
                {word: word for word in ("", *option.words, option.value or "")}
            )
        lacks = option.arguments == () and option.value
        note = " (this build lacks it)" if lacks else _ORIGINS.get(option.origin or "", "")
        self.raw.addWidget(self._field(option.name, option.name + note, option.about, editor))

    def set_context(self, tokens: int) -> None:
        self._set(self._draft.details.context_option, None, str(tokens))

    def show_fit(self, fit: Fit) -> None:
        """A context that is left alone follows the fit, so that the one shown is the one judged."""
        with QSignalBlocker(self.slider):
            self.slider.setMaximum((fit.native_context_tokens or LONGEST_CONTEXT) // CONTEXT_STEP)
        self.largest.setEnabled(fit.verdict != "unknown")
        if self._draft.details.context_option not in self._draft.typed:
            self._draft.expected_context = fit.context_tokens
            self._show_context()

    def field_for(self, name: str) -> Field | None:
        """The option's editor in plain words if it has one, and else the one under Advanced."""
        return next((field for each, field in self._fields if each == name), None)

    def show_problem(self, problem: Problem | None) -> bool:
        """Beside the edited option that it names, or else the last one. False if none was edited."""
        typed = [
            field
            for name, field in self._fields
            if problem and name in self._draft.typed and name in problem.title
        ]
        at_fault = self._last_edited if self._last_edited in typed or not typed else typed[0]
        for _, field in self._fields:
            field.show_problem(problem if field is at_fault else None)
        return at_fault is not None

    def _add_plain_choices(self, known: set[str]) -> None:
        def add(name: str, title: str, about: str, editor: QWidget) -> None:
            if name in known:
                self.plain.addWidget(self._field(name, title, about, editor))

        concurrency = self._draft.details.concurrency_option
        counts = sorted(
            {"1", "2", "4", "8", self._draft.value(concurrency)}, key=lambda text: (len(text), text)
        )
        requests = Picker("").offer({text or "Automatic": text for text in counts})
        add(
            concurrency,
            "Requests at once",
            "More than one lets agents work side by side, and costs memory.",
            requests,
        )
        # Every build takes the first two; the others only where the profile has them.
        stored = self._draft.stored("kv-dtype")
        kinds = dict.fromkeys(("bf16", "int8", stored, self._draft.value("kv-dtype")))
        precision = Picker("").offer(
            {_PRECISIONS.get(kind, kind or "The engine's own"): kind for kind in kinds}
        )
        add("kv-dtype", "Precision of the context", "Less precision holds a longer conversation.", precision)
        add("vision", "Read images", "For screenshots and diagrams.", Switch())

    def _field(self, name: str, title: str, about: str, editor: QWidget) -> Field:
        field = Field(title, about, editor)
        change = partial(self._set, name, field)
        if isinstance(editor, Switch):
            editor.clicked.connect(lambda on: change("on" if on else ""))
        elif isinstance(editor, Picker):
            editor.activated.connect(lambda: change(editor.currentData()))
        elif isinstance(editor, QLineEdit):
            editor.textEdited.connect(change)
        self._fields.append((name, field))
        return field

    def _set(self, name: str, typed_in: Field | None, text: str) -> None:
        self._last_edited = typed_in or self._context
        self._draft.set(name, text)
        self._show_values(but=typed_in)
        self.edited.emit()

    def _show_values(self, but: Field | None = None) -> None:
        changes = self._draft.changes
        for name, field in self._fields:
            text, editor = str(changes.get(name, self._draft.stored(name)) or ""), field.editor
            if field is but or name == self._draft.details.context_option:
                continue
            if isinstance(editor, Switch):
                editor.setChecked(bool(text))
            elif isinstance(editor, Picker):
                editor.setCurrentIndex(editor.findData(text))
            elif isinstance(editor, QLineEdit):
                editor.setText(text)
        self._show_context(but)

    def _tidy_context(self) -> None:
        """What was typed as 64k now reads 65,536."""
        if self._line.isModified():
            self._line.setModified(False)
            self._show_context()

    def _show_context(self, but: Field | None = None) -> None:
        option, tokens = self._draft.details.context_option, self._draft.context_tokens
        for name, field in self._fields:
            editor = field.editor
            if name != option or field is but or not isinstance(editor, QLineEdit):
                continue
            is_being_typed = editor.isModified() and whole_number_in(editor.text()) == tokens
            if not is_being_typed:
                editor.setText(f"{tokens:,}" if tokens else self._draft.value(option))
        with QSignalBlocker(self.slider):
            self.slider.setValue(min(tokens or 0, LONGEST_CONTEXT * 4) // CONTEXT_STEP)
        short = short_context(tokens or 0) if option in self._draft.typed else None
        set_text(self._short, f"{short.title} {window_words(short.advice)}" if short else "")
