"""Step 5: install Oh My Pi if need be, connect it, and open it."""

import sys
from pathlib import Path

from PySide6.QtWidgets import QCheckBox

from engine_runner.flows.run_agent import open_agent, recent_folders
from engine_runner.protocol.errors import Problem
from engine_runner.protocol.library import InstallOmp
from engine_runner.protocol.setup import SurveySetup
from engine_runner.protocol.snapshot import Snapshot
from engine_runner.system.autostart import start_at_login, starts_at_login
from gui.background import in_thread
from gui.basics import STRETCH, Button, card, column, finding, frame, label, row, set_text
from gui.dialogs.connect import ConnectForm
from gui.messages import choose_path
from gui.shell import Shell
from gui.widgets.banner import Remedy
from gui.widgets.progress_list import ProgressList
from gui.wizard.step import Answers, Step

_FIRST_PROJECT = "omp-playground"


def where_the_icon_is(platform: str) -> str:
    words = "NInfer Tray stays in the tray. Click its icon for live speed and memory."
    if platform == "win32":
        words += (
            " Windows hides a new icon behind the ^ arrow near the clock. Drag it out to keep it in sight."
        )
    return words


class AgentStep(Step):
    name = "Oh My Pi"

    def __init__(self, shell: Shell, answers: Answers) -> None:
        super().__init__(shell, answers)
        self._missing = False
        self._project = Path.home() / _FIRST_PROJECT
        self.form, self._installing = ConnectForm(self.client, folded=True), ProgressList()
        self.form.previewed.connect(self._offer_to_connect)
        self._folder = label(wrap=True)
        change = Button("Change…", lambda: self.tasks.start(self._choose_project()))
        connected = finding("pass", "Oh My Pi is connected", "The Connect page can undo this at any time.")
        self._is_left_out = False
        self._done = frame(
            column(
                card(connected),
                card(label("Open it in this project folder", "heading"), row(self._folder, change, grow=0)),
                spacing=14,
            )
        )
        self._done.hide()
        self.token_place = label(role="muted", wrap=True)
        self.at_login = QCheckBox("Start NInfer Tray when I log in")
        self.at_login.clicked.connect(self._set_autostart)
        self._installing.hide()
        self._form_card = card(self.form)
        self._copy = Button("Copy OMP config", shell.copy_omp_config)
        self._copied = label(role="muted", wrap=True)
        self._copied.hide()
        shell.copied.connect(self._acknowledge_copy)
        self.arrange(
            "Connect Oh My Pi",
            "",
            self._installing,
            self._form_card,
            self._done,
            card(row(self.at_login, STRETCH, self._copy), self._copied, self.token_place, spacing=8),
            STRETCH,
        )

    async def begin(self) -> None:
        self._missing = (await self.link.call(SurveySetup())).omp is None
        install = "It is not on this computer yet, and will be downloaded." if self._missing else ""
        self.lead.setText(f"Oh My Pi is the coding agent that uses your model. {install}")
        self.token_place.setText(await in_thread(self.client.token_location))
        self.at_login.setChecked(await in_thread(starts_at_login, self.client.paths))
        self._project = next(iter(await in_thread(recent_folders, self.client)), self._project)
        self._folder.setText(str(self._project))
        self.form.load()

    def show_snapshot(self, snapshot: Snapshot) -> None:
        jobs = [
            job for job in snapshot.jobs if job.operation == InstallOmp.operation and job.state == "running"
        ]
        self._installing.setVisible(bool(jobs))
        self._installing.show_items(item for job in jobs for item in job.progress)

    def other_ways(self, problem: Problem) -> list[Remedy]:
        return [("Connect without installing", self._skip_install)] if self._missing else []

    def _acknowledge_copy(self, told: str) -> None:
        self._copy.acknowledge()
        set_text(self._copied, told)

    def _offer_to_connect(self, ready: bool) -> None:
        text = "Install and connect" if self._missing else "Connect"
        self.offers.emit(text, (lambda: self.attempt(self._connect)) if ready else None)

    def _skip_install(self) -> None:
        self._missing = False
        self._is_left_out = True
        self.attempt(self._connect)

    async def _connect(self) -> None:
        if self._missing:
            await self.link.run(InstallOmp())
            self._missing = False
        if not await self.form.apply():
            return
        self._form_card.hide()
        if self._is_left_out:
            self.title.setText("Oh My Pi is still to be installed")
            self.lead.setText(
                "Its settings are written, so it will find your model. The Connect page can install it."
            )
            self.offers.emit("Finish", lambda: self.wants.emit(1))
            return
        self._done.show()
        self.title.setText("All set")
        self.lead.setText(where_the_icon_is(sys.platform))
        self.offers.emit("Open Oh My Pi", lambda: self.attempt(self._open))

    async def _choose_project(self) -> None:
        if folder := await choose_path(self, "Choose the project folder", folder=True):
            self._project = folder
            self._folder.setText(str(folder))

    async def _open(self) -> None:
        await in_thread(self._project.mkdir, exist_ok=True)
        await in_thread(open_agent, self.client, self._project)
        self.wants.emit(1)

    def _set_autostart(self, on: bool) -> None:
        async def change() -> None:
            try:
                await in_thread(start_at_login, self.client.paths, "tray" if on else None)
            finally:
                self.at_login.setChecked(await in_thread(starts_at_login, self.client.paths))

        self.tasks.start(change())
