"""Arguments that several commands take."""

from pathlib import Path
from typing import Annotated

import typer

AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Ask nothing.")]
Force = Annotated[bool, typer.Option("--force", help="Do not wait for running requests to finish.")]


def output_path(path: Path | None) -> Path | None:
    """For an option's callback: a mistyped folder is refused before the work, and is not created."""
    if path is None:
        return None
    path = path.expanduser().absolute()
    if not path.parent.is_dir():
        raise typer.BadParameter(f"There is no folder {path.parent}.")
    return path
