"""Step 1: what this computer has, and what it lacks."""

from functools import partial

from PySide6.QtWidgets import QRadioButton

from engine_runner.formats.units import format_bytes
from engine_runner.protocol.lifecycle import ChangeSettings
from engine_runner.protocol.setup import Survey, SurveySetup
from gui.shell import Shell
from gui.summary import menu_text
from gui.widgets.basics import STRETCH, Button, card, clear, column, finding, label, row
from gui.wizard.step import Answers, Step


class ComputerStep(Step):
    name = "This computer"

    def __init__(self, shell: Shell, answers: Answers) -> None:
        super().__init__(shell, answers)
        self._checks, self._cards = column(label("Looking…", "muted"), spacing=12), column()
        self._which_card = card(label("Which card should run the model?", "heading"), self._cards)
        self._which_card.hide()
        elsewhere = Button("Use another machine instead…", self._use_another_machine, "quiet")
        self.arrange(
            "Welcome to NInfer Tray",
            "It sets up a coding model that runs on this computer, and connects Oh My Pi to it.",
            self._which_card,
            card(self._checks),
            row(Button("Check again", self.enter), STRETCH, elsewhere),
            STRETCH,
        )

    async def begin(self) -> None:
        survey = self.answers.survey = await self.link.call(SurveySetup())
        clear(self._checks)
        for check in survey.checks:
            self._checks.addLayout(finding(check.verdict, check.title, check.detail))
        self._show_cards(survey)
        self.offers.emit("Continue", lambda: self.wants.emit(1))

    def _show_cards(self, survey: Survey) -> None:
        clear(self._cards)
        self._which_card.setVisible(len(survey.gpus) > 1)
        for gpu in survey.gpus:
            memory = f"{format_bytes(gpu.free_bytes)} free of {format_bytes(gpu.total_bytes)}"
            option = QRadioButton(menu_text(f"{gpu.name or gpu.uuid}, {memory}"))
            option.setChecked(survey.machine.gpu is not None and gpu.uuid == survey.machine.gpu.uuid)
            option.clicked.connect(partial(self._choose_card, gpu.uuid))
            self._cards.addWidget(option)

    def _choose_card(self, uuid: str, *_: object) -> None:
        async def choose() -> None:
            await self.link.call(ChangeSettings({"gpu": uuid}))
            self.answers.choice = None
            await self.begin()

        self.attempt(choose)

    def _use_another_machine(self) -> None:
        self.shell.open_window("machines")
        self.window().close()
