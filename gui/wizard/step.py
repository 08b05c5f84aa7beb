"""What the wizard's steps have in common."""

from collections.abc import Callable, Coroutine
from dataclasses import dataclass, field
from functools import partial
from typing import Any, ClassVar

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QWidget

from engine_runner.client import Client
from engine_runner.flows.setup import describe_switch, next_lane
from engine_runner.protocol.codes import KEYRING_CODES, Code
from engine_runner.protocol.errors import Problem
from engine_runner.protocol.lifecycle import ChangeSettings
from engine_runner.protocol.setup import SetupChoice, Survey
from engine_runner.protocol.snapshot import Snapshot
from gui.background import Tasks, in_thread
from gui.basics import Button, Part, clear, column, label, scrolled
from gui.messages import choose_engine_side_path
from gui.remedies import place_for
from gui.runner_link import RunnerLink
from gui.shell import Shell
from gui.summary import menu_text
from gui.widgets.banner import ProblemSlot, Remedy, banner

Fix = Callable[[], Coroutine[Any, Any, bool]]
"""False if the user thought better of it."""


def remedies_for(problem: Problem, parent: QWidget, link: RunnerLink) -> list[tuple[str, Fix]]:
    client = link.client
    if (place := place_for(problem.advice)) and place.target == "port":
        return [(place.button_text, partial(_take_port, link, int(place.detail)))]
    if problem.code in KEYRING_CODES:
        return [("Keep the token in a file", partial(_keep_token_in_a_file, client))]
    if problem.code in (Code.DISK_FULL, Code.PATH_NOT_ASCII):
        return [("Choose another folder…", partial(choose_models_folder, parent, link))]
    return []


async def choose_models_folder(parent: QWidget, link: RunnerLink) -> bool:
    folder = await choose_engine_side_path(
        parent, link.snapshot.machine, "Choose the folder for models", folder=True
    )
    if folder:
        await link.call(ChangeSettings({"models_dir": folder}))
    return folder is not None


async def _take_port(link: RunnerLink, port: int) -> bool:
    await link.call(ChangeSettings({"port": port}))
    return True


async def _keep_token_in_a_file(client: Client) -> bool:
    await in_thread(client.call, ChangeSettings({"token_store": "file"}))
    await in_thread(client.token, rotate=True)
    return True


@dataclass
class Answers:
    """What the steps hand on. Going back loses none of it."""

    survey: Survey | None = None
    choice: SetupChoice | None = None
    failed_lanes: set[str] = field(default_factory=set)

    @property
    def has_doubts(self) -> bool:
        """Whether the look at this computer found something wrong."""
        return any(
            check.verdict in ("warning", "fail") for check in (self.survey.checks if self.survey else ())
        )


class Step(QWidget):
    name: ClassVar[str]

    offers = Signal(str, object)
    """The main button's text, and its action or None while it is disabled."""
    wants = Signal(int)
    """A move by this many steps."""
    has_failed = Signal(bool)

    def __init__(self, shell: Shell, answers: Answers) -> None:
        super().__init__()
        self.shell, self.link, self.client, self.answers = shell, shell.link, shell.link.client, answers
        self.tasks = Tasks(self)
        self.trouble, self._instead = ProblemSlot(), column()
        self.title, self.lead = label(role="title", wrap=True), label(role="muted", wrap=True)
        self.link.changed.connect(self.show_snapshot)

    def arrange(self, title: str, lead: str, *parts: Part, grow: int | None = None) -> None:
        self.title.setText(title)
        self.lead.setText(lead)
        heading = column(self.title, self.lead, spacing=4)
        above = (heading, self.trouble, self._instead)
        body = column(*above, *parts, spacing=14, margin=24, grow=None if grow is None else grow + len(above))
        self.setLayout(column(scrolled(body)))

    async def begin(self) -> None:
        """The step's own work. It is run again by "Try again"."""

    def show_snapshot(self, snapshot: Snapshot) -> None:
        """Show what the runner pushes."""

    def abandon(self) -> None:
        """The user has gone back."""

    def enter(self) -> None:
        self.attempt(self.begin)

    def attempt(self, work: Callable[[], Coroutine[Any, Any, object]]) -> None:
        """Any failure ends in a way forward: its own remedies, and trying again."""

        def failed(problem: Problem) -> None:
            if problem.code in (Code.RUNNER_LOST, Code.RUNNER_NOT_RUNNING):
                self.link.connect_runner()
            remedies = [(text, self._then(fix, work)) for text, fix in remedies_for(problem, self, self.link)]
            self.trouble.show_problem(problem, *remedies, *self.other_ways(problem))
            self.has_failed.emit(True)
            self.offers.emit("Try again", lambda: self.attempt(work))

        self.trouble.show_problem(None)
        clear(self._instead)
        self.has_failed.emit(False)
        self.offers.emit("Continue", None)
        self.tasks.start(work(), replacing="work", on_problem=failed)

    def other_ways(self, problem: Problem) -> list[Remedy]:
        return []

    def offer_next_lane(self, survey: Survey, failed: str, then: Callable[[], object]) -> None:
        """`then` carries on once the user has taken it."""
        self.answers.failed_lanes.add(failed)
        if not (lane := next_lane(survey, self.answers.failed_lanes)):
            return

        def take() -> None:
            self.answers.choice = SetupChoice(lane=lane.id)
            then()

        cost = describe_switch(survey, self.answers.failed_lanes, lane)
        button = Button(menu_text(f"Try {lane.name}"), take)
        self._instead.addWidget(banner("info", "Another set-up suits this computer.", cost, button))

    def _then(
        self, fix: Callable[[], Coroutine[Any, Any, bool]], work: Callable[[], Coroutine[Any, Any, object]]
    ) -> Callable[[], None]:
        async def fix_and_retry() -> None:
            if await fix():
                self.attempt(work)

        return lambda: self.tasks.start(fix_and_retry())
