"""Step 3: fetch and check. The runner does it, so closing the window does not stop it."""

from engine_runner.client import TrayError
from engine_runner.protocol.errors import Problem
from engine_runner.protocol.jobs import CancelJob, Job, Progress
from engine_runner.protocol.setup import ApplySetup, SetupDone
from engine_runner.protocol.snapshot import Snapshot
from gui.background import in_thread
from gui.shell import Shell
from gui.widgets.banner import Remedy
from gui.widgets.basics import STRETCH, card, label, set_text
from gui.widgets.progress_list import ProgressList
from gui.wizard.step import Answers, Step


def running_set_up(snapshot: Snapshot) -> Job | None:
    return next(
        (j for j in snapshot.jobs if j.operation == ApplySetup.operation and j.state == "running"), None
    )


class DownloadStep(Step):
    name = "Download"

    def __init__(self, shell: Shell, answers: Answers) -> None:
        super().__init__(shell, answers)
        self._job_id: str | None = None
        self.items, self.state = ProgressList(), label(role="heading")
        self.arrange(
            "Getting the files",
            "Each file is checked before it is used. You can close this window: the download goes on, "
            "and continues after a reboot.",
            card(self.state, self.items, spacing=14),
            STRETCH,
        )

    async def begin(self) -> None:
        job = running_set_up(self.link.snapshot)
        if job is None and self.answers.choice is None:  # one that this window did not begin
            self.wants.emit(-1)
            return
        if job is None and self.answers.choice:
            job = await in_thread(self.client.begin, ApplySetup(self.answers.choice))
        assert job
        self._job_id = job.id
        set_text(self.state, "")
        self._show_job(job)
        self.offers.emit("Pause", self._pause)
        try:
            await in_thread(self.client.wait, job.id, SetupDone)
        except TrayError as error:
            self._job_id = None
            set_text(self.state, "Paused. What has arrived is kept.")
            if error.problem.code != "cancelled":
                raise
            self.offers.emit("Resume", self.enter)
        else:
            self.wants.emit(1)

    def show_snapshot(self, snapshot: Snapshot) -> None:
        if job := next((job for job in snapshot.jobs if job.id == self._job_id), None):
            self._show_job(job)

    def other_ways(self, problem: Problem) -> list[Remedy]:
        return [("Choose another set-up", lambda: self.wants.emit(-1))]

    def abandon(self) -> None:
        self._pause()

    def _show_job(self, job: Job) -> None:
        self.items.show_items(job.progress or [Progress("Preparing", "")])

    def _pause(self) -> None:
        if self._job_id:
            self.shell.tasks.start(self.link.call(CancelJob(self._job_id)))
