"""Asks for a command line to make a profile from."""

from PySide6.QtWidgets import QLineEdit, QWidget

from gui.dialogs.messages import Dialog, outcome
from gui.widgets.basics import STRETCH, Button, code_view, label, named, row


async def ask_command_line(parent: QWidget) -> tuple[str, str] | None:
    """The new profile's id and the pasted text."""
    dialog, answers = Dialog(parent, "Import a command line", 620), list[tuple[str, str]]()
    name, pasted = named(QLineEdit("imported"), "The profile's id"), code_view("The command line")
    pasted.setReadOnly(False)
    dialog.accepted.connect(lambda: answers.append((name.text().strip(), pasted.toPlainText())))
    dialog.arrange(
        label(
            "Paste the line from your sh, cmd or PowerShell script. Nothing in it is run.", "muted", wrap=True
        ),
        pasted,
        row(label("Save it as"), name),
        buttons=[STRETCH, Button("Cancel", dialog.reject), Button("Import", dialog.accept, "primary")],
        focus=pasted,
    )
    return answers[0] if await outcome(dialog) else None
