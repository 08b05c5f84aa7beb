"""Every page and dialog as it first opens: nothing cut off, overprinted or out of reach, and no jargon."""

import functools
import re

import pytest
from PySide6.QtCore import QSize
from PySide6.QtGui import QScreen
from PySide6.QtWidgets import QWidget

from gui.basics import Button, TwoLines, label
from tests.support.layout import layout_faults
from tests.support.tour import tour

_WORDS = r"lanes?|runner|durable|`ninfer-tray|compacts|Stateful Responses|Draft acceptance|cold: new"
JARGON = re.compile(rf"(?<![\w/\\.-])({_WORDS})(?![\w/\\-])", re.IGNORECASE)


@pytest.mark.parametrize(
    "room",
    [
        pytest.param(QSize(1366, 720), id="1366x768", marks=pytest.mark.everything),
        pytest.param(QSize(960, 492), id="1080p at 200%"),
    ],
)
def test_every_page_and_dialog(app, fake_nvml, tmp_path, open_windows, monkeypatch, room):
    """The room is what Windows' task bar leaves."""
    monkeypatch.setattr(QScreen, "availableSize", lambda _: room)
    windows, faults = functools.cache(open_windows), []
    for name, window in tour(app, fake_nvml, tmp_path, windows):
        windows().pump()
        found = [*layout_faults(window), *filter(JARGON.search, windows().texts())]
        if (banner := getattr(window, "status", None)) and banner.isVisible():
            found += ["a tall banner"] if banner.height() >= window.height() / 5 else []
            is_wide = window.width() >= 1080  # else Details has the rest
            hints = banner.findChildren(TwoLines) if is_wide else []
            found += [hint.text() for hint in hints if hint.isVisible() and hint.shown_text().endswith("…")]
        faults += [f"{name}: {fault}" for fault in found]
    assert not faults, "\n".join(faults)


def test_each_kind_of_fault_is_noticed(qtbot):
    qtbot.addWidget(window := QWidget())
    for widget, place in (
        (label("Far too long for it"), (0, 0, 30, 30)),
        (label("Under"), (0, 40, 90, 30)),
        (label("Over"), (20, 50, 90, 30)),
        (Button("Lost", print), (0, 4990, 120, 50)),
    ):
        widget.setParent(window)
        widget.setGeometry(*place)
    window.resize(300, 5000)
    window.show()
    assert {fault.split(":")[0] for fault in layout_faults(window)} == {
        "cut off",
        "overlapping",
        "out of reach",
        "larger than the screen",
    }
