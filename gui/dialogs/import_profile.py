"""Ask for a command line to make a profile from."""

from collections.abc import Sequence

from PySide6.QtWidgets import QLineEdit, QWidget

from engine_runner.protocol.profiles import Recipe
from gui.basics import Picker, code_view, label, named, row
from gui.messages import Dialog, outcome


async def ask_command_line(parent: QWidget, recipes: Sequence[Recipe] = ()) -> tuple[str, str] | None:
    """The new profile's id and the pasted text."""
    dialog, answers = Dialog(parent, "Import a command line", 620), list[tuple[str, str]]()
    name, pasted = named(QLineEdit("imported"), "The profile's id"), code_view("The command line")
    pasted.setReadOnly(False)
    ready_made = Picker("Recipe").offer(
        {"Or take one of the engine's recipes": ""} | {r.name: r.text for r in recipes}
    )
    ready_made.activated.connect(lambda: pasted.setPlainText(ready_made.currentData()))
    dialog.accepted.connect(lambda: answers.append((name.text().strip(), pasted.toPlainText())))
    dialog.arrange(
        label(
            "Paste the line from your sh, cmd or PowerShell script. Nothing in it is run.", "muted", wrap=True
        ),
        pasted,
        *([ready_made] if recipes else []),
        row(label("Save it as"), name),
        buttons=dialog.choices("Import"),
        focus=pasted,
    )
    return answers[0] if await outcome(dialog) else None
