"""`python observed_tray.py FILE`: the real app, which also writes what is on screen to FILE.

It stands where a screen reader would, so that tests know where to click.
"""

import json
import sys
from pathlib import Path

from PySide6.QtCore import QPoint, QTimer
from PySide6.QtGui import QAction
from PySide6.QtWidgets import (
    QAbstractButton,
    QApplication,
    QLabel,
    QLineEdit,
    QListWidget,
    QMenu,
    QPlainTextEdit,
    QWidget,
)

import gui.event_loop
from engine_runner import entry


def _place(widget, point):
    spot, scale = widget.mapToGlobal(point), widget.devicePixelRatioF()
    return {"x": round(spot.x() * scale), "y": round(spot.y() * scale)}


def _describe(widget):
    facts = {"window": widget.window().windowTitle(), "enabled": widget.isEnabled(), "clickable": False}
    facts |= {"name": widget.accessibleName(), "text": widget.accessibleDescription()}
    facts["focused"] = widget.hasFocus()
    centre = widget.rect().center()
    if isinstance(widget, QAbstractButton):
        facts |= {"text": widget.text().replace("&", ""), "clickable": True}
        centre = QPoint(12, centre.y())
    elif isinstance(widget, QLineEdit):
        facts["clickable"] = True
    elif isinstance(widget, QLabel):
        facts["text"] = widget.text()
    elif isinstance(widget, QPlainTextEdit):
        facts["text"] = widget.toPlainText()
    elif isinstance(widget, QMenu):
        for action in filter(QAction.isVisible, widget.actions()):
            item = {"text": action.text().replace("&", ""), "clickable": True, "enabled": action.isEnabled()}
            yield facts | item | _place(widget, widget.actionGeometry(action).center())
    elif isinstance(widget, QListWidget):
        for item in map(widget.item, range(widget.count())):
            where = _place(widget.viewport(), widget.visualItemRect(item).center())
            yield facts | where | {"text": item.text(), "clickable": True}
    if facts["name"] or facts["text"]:
        yield facts | _place(widget, centre)


def _observe(file, icon):
    visible = [w for w in QApplication.allWidgets() if isinstance(w, QWidget) and w.isVisible()]
    if front := QApplication.activePopupWidget() or QApplication.activeWindow():
        visible.sort(key=lambda widget: widget.window() is not front)  # it is what a user would click
    seen = {"tooltip": icon.toolTip(), "widgets": [facts for w in visible for facts in _describe(w)]}
    draft = file.with_suffix(".draft")
    draft.write_text(json.dumps(seen))
    draft.replace(file)


def main():
    file, run = Path(sys.argv.pop(1)), gui.event_loop.run_until_quit

    def run_observed(app, icon, *rest):
        timer = QTimer(app, interval=150)
        timer.timeout.connect(lambda: _observe(file, icon))
        timer.start()
        run(app, icon, *rest)

    gui.event_loop.run_until_quit = run_observed
    return entry.main()


if __name__ == "__main__":
    sys.exit(main())
