"""Step 1: what this computer has, and what it lacks."""

from functools import partial

from PySide6.QtWidgets import QBoxLayout, QRadioButton

from engine_runner.flows.machines import wsl_machine
from engine_runner.flows.setup import card_choices, chosen_cards, must_choose_card
from engine_runner.protocol.lifecycle import ChangeSettings
from engine_runner.protocol.machines import FindScriptInstall, ListDistributions, StopScriptServer
from engine_runner.protocol.setup import SetupChoice, Survey, SurveySetup
from gui.background import in_thread
from gui.basics import STRETCH, Button, card, clear, column, finding, label, row
from gui.shell import Shell
from gui.summary import menu_text
from gui.switching import switch_machine
from gui.widgets.banner import banner
from gui.wizard.step import Answers, Step

_PARTS = {
    "NInfer, the engine": "A free, open-source program that runs Qwen models very fast on NVIDIA RTX cards. "
    "Without such a card, llama.cpp does its job.",
    "The model": "One large file, which holds all that the assistant knows. You download it once.",
    "Oh My Pi, the agent": "The program that you talk to, in a terminal. It asks the model, and reads and "
    "edits your code.",
}


def _introduction() -> QBoxLayout:
    parts = row(spacing=12)
    for title, about in _PARTS.items():
        parts.addWidget(card(label(title, "strong"), label(about, "muted", wrap=True), STRETCH, spacing=4), 1)
    return parts


class ComputerStep(Step):
    name = "This computer"

    def __init__(self, shell: Shell, answers: Answers) -> None:
        super().__init__(shell, answers)
        self._checks, self._cards = column(label("Looking…", "muted"), spacing=12), column()
        self._which_card = card(label("Which card should run the model?", "heading"), self._cards)
        self._which_card.hide()
        self._elsewhere = column(spacing=6)
        elsewhere = Button("Use another machine instead…", self._use_another_machine, "quiet")
        check_again = Button("Check again", self.enter)
        self.arrange(
            "Welcome to NInfer Tray",
            "It sets up a coding assistant that runs on your own computer, with no account and no cloud.",
            _introduction(),
            self._which_card,
            card(
                row(label("This computer", "heading"), STRETCH, elsewhere, check_again),
                self._checks,
                spacing=12,
            ),
            self._elsewhere,
            STRETCH,
        )

    async def begin(self) -> None:
        survey = self.answers.survey = await self.link.call(SurveySetup())
        clear(self._checks)
        for check in survey.checks:
            self._checks.addLayout(finding(check.verdict, check.title, check.detail))
        self._show_cards(survey)
        self.offers.emit("Continue", None if survey.card_gone else lambda: self.wants.emit(1))
        # After the offer to go on, because looking inside WSL takes seconds.
        self.tasks.start(self._look_for_installs(), replacing="installs", on_problem=lambda _: None)

    async def _look_for_installs(self) -> None:
        clear(self._elsewhere)
        if found := await self.link.call(FindScriptInstall()):
            ours = "\n".join(f"{theirs}  →  {own}" for theirs, own in found.commands)
            stop = (
                [Button("Stop its server", lambda: self.attempt(self._stop_script_server))]
                if found.server_pid
                else []
            )
            use = Button("Use its older engine", partial(self._take_over, found.lane))
            title = "An install by ninfer-4090-setup is here. Its engine and model can be used in place."
            self._elsewhere.addWidget(banner("info", title, ours, *stop, use))
        elif self.link.snapshot.machine.kind == "local":
            for distribution in await self.link.call(ListDistributions(look_inside=True)):
                hint = "It holds an install by ninfer-4090-setup." if distribution.has_script_install else ""
                use = Button("Set up there", partial(self.attempt, partial(self._use_wsl, distribution.name)))
                self._elsewhere.addWidget(
                    banner("info", f"The engine can also run in WSL: {distribution.name}", hint, use)
                )

    def _take_over(self, lane: str) -> None:
        self.answers.choice = SetupChoice(lane=lane)
        self.wants.emit(1)

    async def _stop_script_server(self) -> None:
        await self.link.call(StopScriptServer())
        await self.begin()

    async def _use_wsl(self, distribution: str) -> None:
        await switch_machine(self, self.link, await in_thread(wsl_machine, self.client, distribution))
        await self.begin()

    def _show_cards(self, survey: Survey) -> None:
        clear(self._cards)
        self._which_card.setVisible(must_choose_card(survey))
        for setting, words in card_choices(survey).items():
            option = QRadioButton(menu_text(words))
            option.setChecked(setting == chosen_cards(survey))
            option.clicked.connect(partial(self._choose_card, setting))
            self._cards.addWidget(option)

    def _choose_card(self, setting: str, *_: object) -> None:
        async def choose() -> None:
            await self.link.call(ChangeSettings({"gpu": setting}))
            self.answers.choice = None
            await self.begin()

        self.attempt(choose)

    def _use_another_machine(self) -> None:
        self.shell.open_window("machines")
        self.window().close()
