"""A bar and a line of words for each item of a job."""

from collections.abc import Iterable

from PySide6.QtWidgets import QLabel, QProgressBar, QWidget

from engine_runner.formats.wording import describe_progress, fraction_done
from engine_runner.protocol.operation import Progress
from gui.basics import clear, column, label, named, row

_STEPS = 1000


class ProgressList(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self._box = column(spacing=12)
        self._rows: dict[str, tuple[QLabel, QProgressBar]] = {}
        self.setLayout(self._box)

    def show_items(self, items: Iterable[Progress]) -> None:
        """Show these and no others."""
        items = list(items)
        self._keep_only({progress.item for progress in items})
        for progress in items:
            self.advance(progress)

    def show_one(self, title: str, words: str, fraction: float | None) -> None:
        self._keep_only({title})
        self._set(title, words, fraction)

    def advance(self, progress: Progress) -> None:
        self._set(progress.item, describe_progress(progress), fraction_done(progress))

    def _keep_only(self, titles: set[str]) -> None:
        if not self._rows.keys() <= titles:
            clear(self._box)
            self._rows.clear()

    def _set(self, title: str, words: str, fraction: float | None) -> None:
        if title not in self._rows:
            detail, bar = label(role="muted"), named(QProgressBar(textVisible=False), title)
            self._box.addLayout(
                column(row(label(title, "strong", wrap=True), detail, grow=0), bar, spacing=6)
            )
            self._rows[title] = (detail, bar)
        detail, bar = self._rows[title]
        detail.setText(words)
        bar.setMaximum(0 if fraction is None else _STEPS)
        bar.setValue(round((fraction or 0) * _STEPS))
