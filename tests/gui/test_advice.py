"""A message is written once. The window shows its words and a button, and the terminal its command."""

import msgspec
import pytest
from PySide6.QtWidgets import QLabel, QPushButton

from engine_runner.machines.reach.link import from_machine
from engine_runner.protocol.advice import Action
from engine_runner.protocol.codes import Code
from engine_runner.protocol.errors import Problem, TrayError
from gui.remedies import wishes
from gui.widgets.banner import ProblemSlot

ANOTHER_PORT = Problem.advising(Code.PORT_IN_USE, "Taken.", Action("Choose another.", "config set port N"))


@pytest.fixture
def show(qtbot):
    """Gives the texts and the buttons of a problem's banner, after the problem has crossed the wire."""
    slot = ProblemSlot()
    qtbot.addWidget(slot)

    def show(problem):
        slot.show_problem(msgspec.json.decode(msgspec.json.encode(problem), type=Problem))
        texts = [label.text() for label in slot.findChildren(QLabel)]
        return texts, {button.text(): button for button in slot.findChildren(QPushButton)}

    return show


@pytest.mark.parametrize("name", ["Blade Runner", "Lanes", "durable-4090", "`ninfer-tray stop`"])
def test_a_name_that_is_not_ours_stays_as_it_is_and_makes_no_button(show, name):
    title, hint = f"{name} holds the card.", f"Close {name} first."
    assert show(Problem(Code.VRAM_SHORT, title, hint)) == ([title, hint], {})


def test_the_window_has_a_button_where_the_terminal_has_the_command(show, qtbot):
    assert str(TrayError.of(ANOTHER_PORT)) == "Taken. Choose another: `ninfer-tray config set port N`."
    texts, buttons = show(ANOTHER_PORT)
    assert texts == ["Taken.", "Choose another."]
    with qtbot.waitSignal(wishes().made) as wish:
        buttons["Open the setting"].click()
    assert [(place.target, place.detail) for place in wish.args] == [("settings", "port")]


def test_a_command_that_can_only_be_typed_is_shown(show):
    assert show(from_machine("desk", ANOTHER_PORT)) == (
        ["On desk: Taken.", "Choose another: `ninfer-tray machines run desk -- config set port N`."],
        {},
    )


def test_more_words_do_not_come_between_an_action_and_its_command():
    longer = TrayError.of(ANOTHER_PORT).reworded(where="Here", more="Nothing is lost.").problem
    assert longer.action == Action("Nothing is lost. Choose another.", "config set port N")
    assert (longer.title, longer.hint) == ("Here: Taken.", str(longer.action))
