"""Editors for settings that are picked rather than typed. Each shows a value, and says when one is chosen."""

from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from typing import Any

from PySide6.QtWidgets import QLineEdit, QWidget

from gui.background import Tasks
from gui.basics import Button, OneLine, Picker, clear, column, frame, named, row
from gui.messages import ask_texts
from gui.widgets.fields import Field, Switch

Change = Callable[[object], object]
"""Stores the value that the user chose."""
_ANOTHER = "another"


class SettingField(Field):
    def show_value(self, value: Any) -> None:
        raise NotImplementedError


class SwitchField(SettingField):
    def __init__(self, title: str, explanation: str, change: Change) -> None:
        self._switch = Switch()
        super().__init__(title, explanation, self._switch)
        self._switch.clicked.connect(lambda: change(self._switch.isChecked()))

    def show_value(self, value: bool) -> None:
        self._switch.setChecked(value)


class LineField(SettingField):
    def __init__(self, title: str, explanation: str, change: Change) -> None:
        self._line = QLineEdit()
        super().__init__(title, explanation, self._line)
        self._line.editingFinished.connect(partial(self._take, change))

    def show_value(self, value: object) -> None:
        if not self._line.isModified():
            self._line.setText(str(value))

    def _take(self, change: Change) -> None:
        if self._line.isModified():
            self._line.setModified(False)
            change(self._line.text() or None)


class ChoiceField(SettingField):
    def __init__(self, title: str, explanation: str, change: Change, choices: Mapping[str, object]) -> None:
        self.choices = choices
        self._picker = Picker(title)
        super().__init__(title, explanation, self._picker)
        self._picker.activated.connect(lambda: change(self._picker.currentData()))

    def show_value(self, value: object) -> None:
        """A value from the settings file that is none of the choices is shown as it is."""
        others = {} if value in self.choices.values() else {str(value): value}
        self._picker.offer({**self.choices, **others}, value)


class AmountField(SettingField):
    """A few usual amounts, and any other by asking. `unit` follows the number, as in "15 minutes"."""

    def __init__(
        self,
        title: str,
        explanation: str,
        change: Change,
        unit: str,
        usual: tuple[float, ...],
        special: Mapping[str, float | None] | None = None,
    ) -> None:
        self._picker = Picker(title)
        super().__init__(title, explanation, self._picker)
        self._change = change
        self._unit = unit
        self._usual = usual
        self._special = special or {}
        self._value: float | None = None
        self._tasks = Tasks(self)
        self._picker.activated.connect(self._take)

    def show_value(self, value: float | None) -> None:
        self._value = value
        amounts = sorted({*self._usual, *([value] if value else [])})
        choices = {**self._special, **{self._in_words(amount): amount for amount in amounts}}
        self._picker.offer({**choices, "Another…": _ANOTHER})
        self._picker.setCurrentIndex(list(choices.values()).index(value))

    def _in_words(self, amount: float) -> str:
        is_one = amount == 1 and self._unit in ("minutes", "seconds")
        return f"{amount:g} {self._unit[:-1] if is_one else self._unit}"

    def _take(self) -> None:
        if (chosen := self._picker.currentData()) == _ANOTHER:
            self.show_value(self._value)
            self._tasks.start(self._ask())
        else:
            self._change(chosen)

    async def _ask(self) -> None:
        fields = {f"In {self._unit}": f"{self._value or self._usual[0]:g}"}
        if answers := await ask_texts(self, self._picker.accessibleName(), "Save", fields):
            self._change(answers[0].removesuffix(self._unit))


class ListField(SettingField):
    """A row for each item, with a button that takes it off. `pick` asks the user for one more."""

    def __init__(
        self,
        title: str,
        explanation: str,
        change: Change,
        adding: str,
        pick: Callable[[QWidget], Awaitable[str | None]],
    ) -> None:
        super().__init__(title, explanation, Button(adding, partial(self._start_adding, pick)))
        self._change = change
        self._items: tuple[str, ...] = ()
        self._tasks = Tasks(self)
        self._rows = column(spacing=4)
        self.below.addLayout(self._rows)

    def show_value(self, value: tuple[str, ...]) -> None:
        if value == self._items:
            return
        self._items = value
        clear(self._rows)
        for item in value:
            remove = named(Button("", partial(self._remove, item), "quiet", "close"), f"Remove {item}")
            self._rows.addWidget(frame(row(OneLine(item), remove, margin=(10, 0, 0, 0), grow=0), "item"))

    def _remove(self, item: str) -> None:
        self.editor.setFocus()
        self._change([each for each in self._items if each != item])

    def _start_adding(self, pick: Callable[[QWidget], Awaitable[str | None]]) -> None:
        async def add() -> None:
            if item := await pick(self):
                self._change(list(dict.fromkeys((*self._items, item))))

        self._tasks.start(add())


class DialogField(SettingField):
    """A value that is told in words, and changed in a dialog. `ask` gives None if the user calls that off."""

    def __init__(
        self,
        title: str,
        change: Change,
        describe: Callable[[Any], str],
        ask: Callable[[QWidget, Any], Awaitable[object]],
        *,
        reset: str,
    ) -> None:
        self._reset = Button(reset, lambda: change(None), "quiet")
        choose = Button("Choose…", lambda: self._tasks.start(self._choose()))
        super().__init__(title, "", choose, self._reset)
        self._change = change
        self._describe = describe
        self._ask = ask
        self._value: object = None
        self._tasks = Tasks(self)
        self._reset.hide()

    def show_value(self, value: object) -> None:
        self._value = value
        self.explain(self._describe(value))
        self._reset.setVisible(bool(value))

    async def _choose(self) -> None:
        if (value := await self._ask(self, self._value)) is not None:
            self._change(value)
