"""Step 3: fetch and check. The runner does it, so closing the window does not stop it."""

import contextlib

from PySide6.QtWidgets import QProgressBar

from engine_runner.client import TrayError
from engine_runner.flows.setup import TAKE_ALL_THE_SAME, lane_at_fault
from engine_runner.formats.wording import CHANGES_FILES, overall_progress
from engine_runner.protocol.codes import Code
from engine_runner.protocol.errors import Problem
from engine_runner.protocol.operation import CancelJob, Job
from engine_runner.protocol.setup import ApplySetup, PlanSetup, SetupChoice, SetupDone, SurveySetup
from engine_runner.protocol.snapshot import Snapshot
from gui.background import in_thread
from gui.basics import STRETCH, Button, card, label, named, row, set_text
from gui.messages import confirm
from gui.shell import Shell
from gui.widgets.banner import Remedy
from gui.widgets.fields import Fold
from gui.widgets.progress_list import ProgressList, fill_bar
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
        self._accepted: SetupChoice | None = None
        self.items, self.state = ProgressList(), label(role="heading")
        self._words = label(role="strong", wrap=True)
        self._bar = named(QProgressBar(textVisible=False), "In all")
        # Not the main button, which Enter presses and which the last step's click was on.
        self._pause_button = Button("Pause", self._pause, icon_name="pause")
        self._pause_button.hide()
        words = row(self._words, self._pause_button, grow=0)
        self._progress = card(self.state, words, self._bar, Fold("Each file", self.items), spacing=12)
        self.arrange(
            "Getting the files",
            "Each file is checked before it is used. You can close this window: the download goes on, "
            "and continues after a reboot.",
            self._progress,
            STRETCH,
        )

    async def begin(self) -> None:
        job = running_set_up(self.link.snapshot)
        if job is None and self.answers.choice is None:  # one that this window did not begin
            self.wants.emit(-1)
            return
        if job is None and self.answers.choice:
            if not await self._is_accepted(self.answers.choice):
                self.wants.emit(-1)
                return
            job = await in_thread(self.client.begin, ApplySetup(self.answers.choice))
        assert job
        self._job_id = job.id
        set_text(self.state, "")
        self._progress.show()
        self._show_job(job)
        self._pause_button.show()
        try:
            await in_thread(self.client.wait, job.id, SetupDone)
        except TrayError as error:
            self._job_id = None
            self.window().setFocus()  # or it would pass from Pause to a button that Enter then presses
            self._pause_button.hide()
            if error.problem.code != Code.CANCELLED:
                await self._show_failure(job.id, error.problem)
                raise
            set_text(self.state, "Paused. What has arrived is kept.")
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

    async def _is_accepted(self, choice: SetupChoice) -> bool:
        """Ask, once, before taking an engine that can alter what an agent writes."""
        if choice == self._accepted:
            return True
        try:
            plan = await self.link.call(PlanSetup(choice))
        except TrayError as error:
            await self._show_failure(None, error.problem)
            raise
        if plan.changes_files and not await confirm(self, TAKE_ALL_THE_SAME, CHANGES_FILES, "Set it up"):
            return False
        self._accepted = choice
        return True

    async def _show_failure(self, job_id: str | None, problem: Problem) -> None:
        job = next((job for job in self.link.snapshot.jobs if job.id == job_id), None)
        set_text(self.state, "Stopped. What has arrived is kept.")
        self._progress.setVisible(bool(job and any(item.done for item in job.progress)))
        with contextlib.suppress(TrayError):  # the first problem is the one to show
            survey = await self.link.call(SurveySetup())
            # A set-up that another window began is known only by its failure.
            begun = next((lane.id for lane in survey.lanes if lane.failure == problem.title), None)
            if failed := lane_at_fault(survey, self.answers.choice or SetupChoice(lane=begun), problem):
                self.offer_next_lane(survey, failed, self.enter)

    def _show_job(self, job: Job) -> None:
        survey, choice = self.answers.survey, self.answers.choice
        sizes = {lane.id: lane.download_bytes for lane in survey.lanes} if survey else {}
        words, fraction = overall_progress(job.progress, sizes.get((choice and choice.lane) or "", 0))
        self._words.setText(words)
        fill_bar(self._bar, fraction)
        self.items.show_items(job.progress)

    def _pause(self) -> None:
        if self._job_id:
            self.shell.tasks.start(self.link.call(CancelJob(self._job_id)))
