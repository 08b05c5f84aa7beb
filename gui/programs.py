"""Pick a program to pause for."""

from PySide6.QtWidgets import QLineEdit, QWidget

from engine_runner.protocol.lifecycle import ListPrograms
from gui.basics import fit_on_screen, label, named, text_list
from gui.messages import Dialog, outcome
from gui.runner_link import RunnerLink


async def choose_program(parent: QWidget | None, link: RunnerLink) -> str | None:
    """One of those that run, or any other by its name."""
    names = await link.call(ListPrograms())
    dialog = Dialog(parent, "Pause for a program")
    programs = text_list("Running programs", names)
    name = named(QLineEdit(placeholderText="Such as game.exe"), "The program's name")
    chosen: list[str] = []
    programs.currentTextChanged.connect(name.setText)
    programs.setCurrentRow(0)
    programs.itemActivated.connect(dialog.accept)
    dialog.accepted.connect(lambda: chosen.append(name.text().strip()))
    dialog.arrange(
        label("Which program should have the card?", "heading"),
        label(
            "The engine pauses whenever it runs. Pick one that runs now, or type its name.",
            "muted",
            wrap=True,
        ),
        programs,
        name,
        buttons=dialog.choices("Always pause for it"),
        focus=programs,
        grow=2,
    )
    fit_on_screen(dialog, 480, 460)
    return chosen[0] or None if await outcome(dialog) else None
