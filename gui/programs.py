"""Pick a running program to pause for."""

from PySide6.QtWidgets import QWidget

from engine_runner.protocol.lifecycle import ListPrograms
from gui.basics import fit_on_screen, label, text_list
from gui.messages import Dialog, outcome
from gui.runner_link import RunnerLink


async def choose_program(parent: QWidget | None, link: RunnerLink) -> str | None:
    names, chosen = await link.call(ListPrograms()), list[str]()
    dialog, programs = Dialog(parent, "Pause for a program"), text_list("Running programs", names)
    programs.setCurrentRow(0)
    programs.itemActivated.connect(dialog.accept)
    dialog.accepted.connect(lambda: chosen.extend(item.text() for item in programs.selectedItems()))
    dialog.arrange(
        label("Which program should have the card?", "heading"),
        label("The engine pauses whenever it runs. If it is not listed, start it first.", "muted", wrap=True),
        programs,
        buttons=dialog.choices("Always pause for it"),
        focus=programs,
        grow=2,
    )
    fit_on_screen(dialog, 480, 460)
    return chosen[0] if await outcome(dialog) and chosen else None
