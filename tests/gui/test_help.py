"""Help opens the manual, from a checkout and from a package."""

import os
import subprocess
import sys
import typing
import zipfile
from pathlib import Path

import pytest
from PySide6.QtCore import Qt
from PySide6.QtGui import QDesktopServices
from PySide6.QtTest import QTest

from build_scripts.environment import CHECKOUT
from build_scripts.packages import contents
from engine_runner.protocol.codes import PageName
from gui import help_window, manual


def click_link(view, words):
    view.moveCursor(view.textCursor().MoveOperation.Start)
    assert view.find(words)
    cursor = view.textCursor()
    cursor.setPosition(cursor.selectionStart() + 1)
    QTest.mouseClick(view.viewport(), Qt.MouseButton.LeftButton, pos=view.cursorRect(cursor).center())


def test_every_page_of_the_window_has_its_page_in_the_manual():
    assert manual.PAGES.keys() == {"start", *typing.get_args(PageName)}
    there = {page.path for page in manual.read_manual()}
    assert [name for name in manual.PAGES.values() if CHECKOUT / name not in there] == []


def test_help_opens_on_the_page_at_hand_and_can_be_followed_and_searched(windows, monkeypatch, tmp_path):
    for name, text in {
        "README.md": "# Home",
        "CHANGELOG.md": "# Changelog",
        manual.PAGES["start"]: "# First steps",
        manual.PAGES["library"]: "# Models\n\n[On](deep/more.md#far-down) or [out](https://example.org) <b>",
        str(Path(manual.PAGES["library"]).with_name("deep") / "more.md"): "# More"
        + "\n\nx" * 99
        + "\n## Far down",
    }.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    for module in (manual, help_window):
        monkeypatch.setattr(module, "manual_root", tmp_path.resolve)
    opened = []
    monkeypatch.setattr(QDesktopServices, "openUrl", lambda link: opened.append(link.toString()))

    windows.page("library")
    windows.click("Help")
    window = windows.shell.windows["help"]
    windows.until(lambda: "On or out <b>" in window.view.toPlainText())
    click_link(window.view, "out")
    assert (opened, window.page.title) == (["https://example.org"], "Models")
    click_link(window.view, "On")
    assert window.page.title == "More"
    assert window.view.verticalScrollBar().value() > 0
    windows.click("Back")
    assert window.page.title == "Models"

    QTest.keyClicks(window.search, "far DOWN")
    assert (window.page.title, window.view.textCursor().selectedText()) == ("More", "Far down")
    window.search.clear()
    windows.pick("Help")
    assert window.page.title == "First steps"


@pytest.mark.network
def test_a_wheel_carries_the_manual_and_hands_it_to_the_frozen_app(tmp_path, monkeypatch):
    uv = Path(sys.executable).with_name("uv")
    subprocess.run([uv, "build", "-q", "-p", sys.executable, "-o", tmp_path], cwd=CHECKOUT, check=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(site := tmp_path / "site")
    listing = "from gui.manual import read_manual; print(*(page.path for page in read_manual()), sep='\\n')"
    env = os.environ | {"PYTHONPATH": str(site)}
    found = subprocess.check_output([sys.executable, "-P", "-c", listing], env=env, text=True).splitlines()
    assert [Path(path).relative_to(site / "gui" / "manual_pages") for path in found] == [
        page.path.relative_to(CHECKOUT) for page in manual.read_manual()
    ]
    monkeypatch.setattr(contents, "_SITE", site)
    assert set(found) <= {source for source, _ in contents.own_files()}
