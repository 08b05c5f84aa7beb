"""A bar and a line of words for each item of a job."""

from collections.abc import Callable, Iterable

from PySide6.QtWidgets import QLabel, QProgressBar, QWidget

from engine_runner.formats.wording import describe_progress, fraction_done, overall_progress
from engine_runner.protocol.operation import Job, Progress
from gui.basics import Button, OneLine, clear, column, label, named, row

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
        fill_bar(bar, fraction)


class JobCorner(QWidget):
    """The job under way, small enough for the sidebar."""

    def __init__(self, cancel: Callable[[str], object]) -> None:
        super().__init__()
        self._job_id = ""
        self._title, self._words = OneLine(role="strong"), label(role="muted", wrap=True)
        self._bar = named(QProgressBar(textVisible=False), "The job under way")
        stop = named(Button("", lambda: cancel(self._job_id), "quiet", "pause"), "Pause the job")
        stop.setToolTip("Stop for now. What has arrived is kept.")
        self.setLayout(column(row(self._title, stop, spacing=2, grow=0), self._bar, self._words, spacing=4))
        self.hide()

    def show_jobs(self, jobs: Iterable[Job]) -> None:
        job = next((job for job in jobs if job.state == "running"), None)
        self.setHidden(job is None)
        if job:
            self._job_id = job.id
            words, fraction = overall_progress(job.progress)
            self._title.setText(job.title)
            self._words.setText(words)
            fill_bar(self._bar, fraction)


def fill_bar(bar: QProgressBar, fraction: float | None) -> None:
    bar.setMaximum(0 if fraction is None else _STEPS)
    bar.setValue(round((fraction or 0) * _STEPS))
