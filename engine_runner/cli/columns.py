"""Tables of figures."""

from collections.abc import Sequence

from rich.cells import cell_len

from engine_runner.cli.output import out


def print_columns(rows: Sequence[Sequence[str]], text_columns: Sequence[int] = (0,)) -> None:
    """The header first. A narrow terminal wraps the lines, which never cuts a figure short."""
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
    for number, row in enumerate(rows):
        gaps = (" " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True))
        cells = (
            cell + gap if index in text_columns else gap + cell
            for index, (cell, gap) in enumerate(zip(row, gaps, strict=True))
        )
        out.print("  ".join(cells).rstrip(), style="" if number else "bold")
