"""A dialog in which the user ticks some of many things."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from PySide6.QtWidgets import QCheckBox, QWidget

from gui.basics import (
    STRETCH,
    Button,
    OneLine,
    Part,
    card,
    column,
    fit_on_screen,
    label,
    named,
    row,
    scrolled,
)
from gui.messages import Dialog, outcome
from gui.summary import menu_text

_INDENT = 26
"""A tick box's width, so that a remark stands under its title."""


class Item(NamedTuple):
    key: str
    title: str
    is_ticked: bool
    remark: str = ""
    """At the end of the title's line."""
    detail: str = ""
    """Under it."""
    group: str = ""


async def ask_checklist(
    parent: QWidget,
    title: str,
    lead: str,
    items: Sequence[Item],
    action: Callable[[int], str | None],
) -> list[str] | None:
    """The keys that were ticked, or None if the user called it off.

    `action` words the button for that many ticks, or gives None where there would be nothing to do.
    """
    dialog = Dialog(parent, title, 560)
    boxes = {item.key: named(QCheckBox(menu_text(item.title)), item.title, item.detail) for item in items}
    accept = Button("", dialog.accept, "primary")
    everything = Button("", lambda: tick_all(len(ticked) < len(boxes)), "quiet")
    ticked: list[str] = []

    def count() -> None:
        ticked[:] = [key for key, box in boxes.items() if box.isChecked()]
        accept.setEnabled(action(len(ticked)) is not None)
        accept.setText(action(len(ticked)) or action(len(boxes)) or "")
        everything.setText("Tick all" if len(ticked) < len(boxes) else "Untick all")

    def tick_all(is_ticked: bool) -> None:
        for box in boxes.values():
            box.setChecked(is_ticked)

    for item in items:
        boxes[item.key].setChecked(item.is_ticked)
        boxes[item.key].toggled.connect(count)
    count()
    cancel = Button("Cancel", dialog.reject)
    dialog.arrange(
        column(label(title, "title"), label(lead, "muted", wrap=True), spacing=4),
        scrolled(column(card(*_rows(items, boxes), STRETCH, spacing=10), margin=(0, 0, 4, 0))),
        buttons=[everything, STRETCH, cancel, accept],
        focus=cancel,
        grow=1,
    )
    fit_on_screen(dialog, 720, min(640, 210 + 50 * len(items)))
    return ticked if await outcome(dialog) else None


def _rows(items: Sequence[Item], boxes: dict[str, QCheckBox]) -> list[Part]:
    rows: list[Part] = []
    group = ""
    for item in items:
        if item.group != group:
            group = item.group
            rows.append(row(label(group, "heading"), margin=(0, 8 if rows else 0, 0, 0)))
        lines = column(row(boxes[item.key], STRETCH, label(item.remark, "muted")), spacing=1)
        if item.detail:
            lines.addLayout(row(OneLine(item.detail, "muted"), margin=(_INDENT, 0, 0, 0)))
        rows.append(lines)
    return rows
