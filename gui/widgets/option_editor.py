"""A profile's options, each with its explanation and a fitting input."""

from collections.abc import Sequence
from functools import partial

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QCheckBox, QLineEdit, QWidget

from engine_runner.protocol.profiles import OptionInfo, OptionValue
from gui.widgets.basics import Picker, clear, column, label, row

_ORIGINS = {"variable": " (set by a variable)", "step-down": " (stepped down)", "user": " (yours)"}


class OptionEditor(QWidget):
    edited = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.changes: dict[str, OptionValue] = {}
        self._options: dict[str, OptionInfo] = {}
        self._rows = column(spacing=12)
        self.setLayout(self._rows)

    def show_options(self, options: Sequence[OptionInfo]) -> None:
        clear(self._rows)
        self.changes, self._options = {}, {}
        for option in options:
            self.add(option)

    def add(self, option: OptionInfo) -> None:
        if option.name in self._options:
            return
        self._options[option.name] = option
        note = (
            " (this build lacks it)"
            if option.arguments == () and option.value
            else _ORIGINS.get(option.origin or "", "")
        )
        texts = column(
            label(option.name + note, "strong"), label(option.about, "muted", wrap=True), spacing=1
        )
        editor = self._input(option)
        editor.setAccessibleName(option.name)
        editor.setAccessibleDescription(option.about)
        editor.setFixedWidth(150)
        self._rows.addLayout(row(texts, editor, spacing=16, grow=0))

    def _input(self, option: OptionInfo) -> QWidget:
        change = partial(self._change, option)
        if option.type == "switch":
            box = QCheckBox("On")
            box.setChecked(option.value is not None)
            box.toggled.connect(lambda on: change("on" if on else ""))
            return box
        if option.type == "text" and option.words:
            picker = Picker(option.name)
            picker.addItems(list(dict.fromkeys(["", *option.words, option.value or ""])))
            picker.setCurrentText(option.value or "")
            picker.currentTextChanged.connect(change)
            return picker
        line = QLineEdit(option.value or "", placeholderText="not set")
        line.textChanged.connect(change)
        return line

    def _change(self, option: OptionInfo, text: str) -> None:
        if text.strip() == (option.value or ""):
            self.changes.pop(option.name, None)
        else:
            self.changes[option.name] = text.strip() or None
        self.edited.emit()
