"""Above every page: the engine's problem, the runner's notices and the jobs under way."""

from functools import partial

from PySide6.QtCore import QUrl
from PySide6.QtGui import QDesktopServices
from PySide6.QtWidgets import QLabel, QWidget

from engine_runner.protocol.codes import Code, remedy_page
from engine_runner.protocol.lifecycle import DismissNotice
from engine_runner.protocol.operation import CancelJob, Operation
from engine_runner.protocol.snapshot import Notice, Snapshot
from gui.background import Tasks
from gui.basics import Button, card, clear, column, label, named, row
from gui.shell import Shell
from gui.widgets.banner import ProblemSlot, Remedy, banner
from gui.widgets.progress_list import ProgressList

_NOTICES_SHOWN = 2


class StatusArea(QWidget):
    def __init__(self, shell: Shell) -> None:
        super().__init__()
        self._shell = shell
        self._tasks = Tasks(self)
        self._notices: tuple[Notice, ...] = ()
        self._job_id = ""
        self.problem = ProblemSlot()
        self._notice_box = column(spacing=6)
        self._job_title: QLabel = label(role="heading", wrap=True)
        self._job_items = ProgressList()
        pause = Button("Pause", lambda: self._send(CancelJob(self._job_id)))
        self._job = card(row(self._job_title, pause, grow=0), self._job_items)
        box = column(self.problem, self._notice_box, self._job, spacing=6)
        box.setContentsMargins(20, 12, 20, 0)
        self.setLayout(box)

    def show_snapshot(self, snapshot: Snapshot, *, insights: bool) -> None:
        """`insights` are about speed, so only the pages about speed show them."""
        if snapshot.error != self.problem.problem:
            self.problem.show_problem(snapshot.error, *self._remedies(snapshot))
        wanted = [n for n in snapshot.notices if insights or remedy_page(n.code) != "performance"]
        by_weight = sorted(wanted, key=lambda n: (n.code == Code.SETTINGS_MISTAKE, n.level == "warning"))[
            ::-1
        ]
        notices = tuple(by_weight[: 0 if snapshot.error else _NOTICES_SHOWN])
        if notices != self._notices:
            self._notices = notices
            clear(self._notice_box)
            for notice in notices:
                buttons = self._buttons(notice, snapshot)
                self._notice_box.addWidget(banner(notice.level, notice.title, notice.hint, *buttons))
        job = next((job for job in snapshot.jobs if job.state == "running"), None)
        self._job.setHidden(job is None)
        if job:
            self._job_id = job.id
            self._job_title.setText(job.title)
            self._job_items.show_items(item for item in job.progress if not item.finished)
        self.setHidden(not (snapshot.error or notices or job))

    def _buttons(self, notice: Notice, snapshot: Snapshot) -> list[Button]:
        if notice.code != Code.SETTINGS_MISTAKE:  # which goes only when it is fixed
            dismiss = Button("", partial(self._send, DismissNotice(notice.code)), "quiet", "close")
            if notice.code == Code.ENGINE_UPDATE:
                return [
                    Button("Show the update", partial(self._shell.open_window, "library")),
                    named(dismiss, "Dismiss"),
                ]
            return [named(dismiss, "Dismiss")]
        if snapshot.machine.kind in ("ssh", "wsl"):  # the file may be over there
            return []
        file = QUrl.fromLocalFile(self._shell.link.client.paths.settings)
        return [Button("Open the file", lambda: QDesktopServices.openUrl(file))]

    def _remedies(self, snapshot: Snapshot) -> list[Remedy]:
        if snapshot.error is None:
            return []
        if not self._shell.link.connected:
            return [("Restart the runner", self._shell.link.connect_runner)]
        page = remedy_page(snapshot.error.code)
        text = "Open models" if page == "library" else f"Open {page}"
        return [(text, partial(self._shell.open_window, page))]

    def _send(self, operation: Operation[None]) -> None:
        self._tasks.start(self._shell.link.call(operation))
