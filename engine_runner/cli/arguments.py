"""Arguments that several commands take."""

from pathlib import Path
from typing import Annotated

import typer

AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]


def output_path(path: Path | None) -> Path | None:
    """For an option's callback: a mistyped folder is refused before the work, and is not created."""
    if path is None:
        return None
    path = path.expanduser().absolute()
    if not path.parent.is_dir():
        raise typer.BadParameter(f"There is no folder {path.parent}.")
    return path
