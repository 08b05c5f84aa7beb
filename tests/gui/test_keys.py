"""Enter and Escape do what the focus shows. `end_to_end/test_second_thoughts.py` presses real keys."""

import asyncio
import itertools
import re
from pathlib import Path

from PySide6.QtCore import QEvent, Qt
from PySide6.QtGui import QKeyEvent
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QAbstractButton, QApplication, QDialog

import gui
from engine_runner.protocol.errors import Problem
from gui.dialogs.import_profile import ask_command_line
from gui.dialogs.long_tasks import BenchDialog, CheckDialog
from gui.messages import ask_texts, confirm, show_problem
from gui.pages.machines import AddMachineDialog

KEYS = Qt.Key


def opened(windows):
    (dialog,) = windows.until(lambda: windows.visible(QDialog))
    windows.until(dialog.isActiveWindow)
    return dialog


def press(*keys):
    for key in keys:
        QTest.keyClick(QApplication.focusWidget(), key)


def test_the_rows_of_the_sidebar_stand_apart_as_the_window_first_opens(windows):
    pages = windows.shell.open_window().navigation
    rows = [pages.visualItemRect(pages.item(index)) for index in range(pages.count())]
    assert all(above.bottom() < below.top() for above, below in itertools.pairwise(rows))
    assert rows[0].height() >= pages.sizeHintForRow(0)


def test_a_confirmation_is_accepted_only_with_the_focus_on_its_action(windows):
    window = windows.shell.open_window()
    for details, keys, accepted in (
        ("", [KEYS.Key_Return], False),
        ("", [KEYS.Key_Enter], False),
        ("", [KEYS.Key_Space], False),
        ("", [KEYS.Key_Tab, KEYS.Key_Escape], False),
        ("", [KEYS.Key_Tab, KEYS.Key_Tab, KEYS.Key_Return], False),
        ("", [KEYS.Key_Tab, KEYS.Key_Return], True),
        ("a diff", [KEYS.Key_Return], False),
        ("a diff", [KEYS.Key_Backtab, KEYS.Key_Return, KEYS.Key_Escape], False),
    ):
        answer = asyncio.ensure_future(confirm(window, "Remove it?", "For good.", "Remove", details=details))
        opened(windows)
        press(*keys)
        windows.until(answer.done)
        assert answer.result() is accepted, keys


def test_a_held_enter_answers_nothing_and_the_focus_can_be_seen(windows):
    answer = asyncio.ensure_future(confirm(windows.shell.open_window(), "Remove it?", "", "Remove"))
    dialog = opened(windows)
    buttons = dialog.findChildren(QAbstractButton)
    before = [button.grab().toImage() for button in buttons]
    press(KEYS.Key_Tab)
    assert all(button.grab().toImage() != old for button, old in zip(buttons, before, strict=True))
    held = QKeyEvent(QEvent.Type.KeyPress, KEYS.Key_Return, Qt.KeyboardModifier.NoModifier, autorep=True)
    QApplication.sendEvent(dialog.focusWidget(), held)
    press(KEYS.Key_Escape)
    windows.until(answer.done)
    assert answer.result() is False


def test_enter_in_a_line_of_text_submits_it(windows):
    answer = asyncio.ensure_future(ask_texts(windows.shell.open_window(), "Name", "Go", {"Name": ""}))
    opened(windows)
    press(KEYS.Key_A, KEYS.Key_Return)
    windows.until(answer.done)
    assert answer.result() == ["a"]


def test_every_dialog_is_left_by_escape_and_by_enter_on_its_way_out(windows, app):
    window, waiting = windows.shell.open_window(), []
    openers = (
        lambda: AddMachineDialog(window, windows.shell.link, []).open(),
        lambda: BenchDialog(window, app.client).open(),
        lambda: CheckDialog(window, app.client).open(),
        windows.shell.open_connect,
        lambda: show_problem(window, Problem("x", "It failed.", "Try again.")),
        lambda: waiting.append(asyncio.ensure_future(ask_command_line(window, ()))),
        lambda: waiting.append(asyncio.ensure_future(ask_texts(window, "Name", "Go", {"Name": ""}))),
    )
    for open_dialog, key in itertools.product(openers, (KEYS.Key_Return, KEYS.Key_Escape)):
        open_dialog()
        dialog, clicked, results = opened(windows), [], []
        dialog.finished.connect(results.append)
        for button in dialog.findChildren(QAbstractButton):
            button.pressed.connect(lambda button=button, clicked=clicked: clicked.append(button.text()))
        if isinstance(first := dialog.focusWidget(), QAbstractButton):
            assert first.text() in ("Cancel", "Close")
        for _ in range(12):
            if getattr(dialog.focusWidget(), "text", str)() not in ("Cancel", "Close"):
                press(KEYS.Key_Tab)
        press(key)
        assert results == [QDialog.DialogCode.Rejected]
        assert clicked in ([["Cancel"], ["Close"]] if key == KEYS.Key_Return else [[]])
        windows.until(lambda: not windows.visible(QDialog))


def test_no_window_has_a_dialog_or_button_with_other_keys():
    """So what holds for `Dialog` and `confirm` holds for every question."""
    own_keys = re.compile(
        r"QMessageBox|QInputDialog|QDialogButtonBox|\bQDialog[()]|QPushButton[()]|setDefault\("
    )
    found = {
        path.name
        for path in Path(gui.__file__).parent.rglob("*.py")
        if own_keys.search(path.read_text("utf-8"))
    }
    assert found == {"messages.py", "basics.py"}
