"""Editing a profile's text in the user's own editor."""

import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from engine_runner.formats.text import read_text
from engine_runner.protocol.errors import TrayError


def draft_of(text: str) -> Path:
    handle, name = tempfile.mkstemp(prefix="ninfer-profile-", suffix=".yaml")
    with os.fdopen(handle, "wb") as file:
        file.write(text.encode())
    return Path(name)


def open_in_editor(draft: Path) -> str:
    """The draft's text once the editor has closed."""
    usual = "notepad" if sys.platform == "win32" else "nano" if shutil.which("nano") else "vi"
    editor = os.environ.get("VISUAL") or os.environ.get("EDITOR") or usual
    try:
        words = [editor] if shutil.which(editor) else shlex.split(editor, posix=sys.platform != "win32")
        program, *arguments = (word.strip('"') for word in words)
        subprocess.run([shutil.which(program) or program, *arguments, str(draft)], check=True)
    except (OSError, ValueError, subprocess.CalledProcessError) as error:
        raise TrayError(
            "editor_failed",
            f"The editor {editor} could not be run, or ended with an error, so nothing was saved.",
            "Set VISUAL or EDITOR to your editor, or use `ninfer-tray profiles set`.",
        ) from error
    return read_text(draft).text
