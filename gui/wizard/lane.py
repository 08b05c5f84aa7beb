"""Step 2: one set-up is preselected; the others are a click away."""

from functools import partial

from PySide6.QtWidgets import QButtonGroup, QRadioButton, QWidget

from engine_runner.flows.setup import offer_facts, usable
from engine_runner.formats.units import format_bytes
from engine_runner.protocol.conversations import PreviewChange
from engine_runner.protocol.setup import STARTER, LaneOffer, SetupChoice, Survey, SurveySetup
from gui.basics import STRETCH, Button, card, clear, column, finding, frame, grid_layout, label, named, row
from gui.messages import choose_engine_side_path
from gui.shell import Shell
from gui.summary import menu_text
from gui.switching import may_go_cold
from gui.wizard.step import Answers, Step, choose_models_folder

_OWN_FILES, _AS_IT_IS = "own files", "as it is"


class LaneStep(Step):
    name = "Set-up"

    def __init__(self, shell: Shell, answers: Answers) -> None:
        super().__init__(shell, answers)
        self.options: dict[str, QRadioButton] = {}
        self._group = QButtonGroup(self)
        self._own: dict[str, str | None] = {"engine": None, "model": None}
        self._chosen = ""
        self._details, self._choices, self._barred = column(), column(spacing=9), column()
        self._unavailable = frame(self._barred)
        self._unavailable.hide()
        self._why_not = Button(
            "", lambda: self._unavailable.setVisible(self._unavailable.isHidden()), "quiet"
        )
        self.arrange(
            "Recommended set-up",
            "An engine and a model that belong together, chosen for this computer.",
            card(self._details),
            card(self._choices),
            row(self._why_not, STRETCH),
            self._unavailable,
            STRETCH,
        )

    async def begin(self) -> None:
        survey = self.answers.survey = await self.link.call(SurveySetup())
        clear(self._choices)
        clear(self._barred)
        self.options.clear()
        if survey.current:
            self._add_option(_AS_IT_IS, "Keep the present set-up", "and repair it if a file is missing")
        for lane in sorted(usable(survey), key=lambda lane: lane.id != survey.recommended):
            size = (
                f"{format_bytes(lane.download_bytes)} to download" if lane.download_bytes else "already here"
            )
            if lane.id == survey.recommended:
                size = f"recommended, {size}"
            self._add_option(lane.id, lane.name, f"needs more software, {size}" if lane.missing else size)
        self._add_option(_OWN_FILES, "My own engine and model", "")
        barred = [lane for lane in survey.lanes if lane.obstacle]
        for lane in barred:
            self._barred.addLayout(finding("skip", lane.name, lane.obstacle or ""))
        self._why_not.setText(f"Why {len(barred)} other set-ups cannot run here")
        self._why_not.setVisible(bool(barred))
        self._choose(self._preselected(survey))

    def _preselected(self, survey: Survey) -> str:
        earlier = self.answers.choice
        if earlier and earlier.engine:
            self._own = {"engine": earlier.engine, "model": earlier.model}
            return _OWN_FILES
        wishes = (self._chosen, earlier and earlier.lane, _AS_IT_IS, survey.recommended, STARTER)
        return next((wish for wish in wishes if wish and wish in self.options), _OWN_FILES)

    def _add_option(self, key: str, title: str, remark: str) -> None:
        option = self.options[key] = named(QRadioButton(menu_text(title)), title, remark)
        option.toggled.connect(lambda on: self._choose(key) if on and self._chosen != key else None)
        self._group.addButton(option)
        self._choices.addLayout(row(option, STRETCH, label(remark, "muted")))

    def _choose(self, key: str) -> None:
        survey, self._chosen = self.answers.survey, key
        assert survey
        self.options[key].setChecked(True)
        clear(self._details)
        if key == _OWN_FILES:
            self._show_own_files()
            choice = SetupChoice(engine=self._own["engine"], model=self._own["model"])
            self.offers.emit("Set up", partial(self._take, choice) if all(self._own.values()) else None)
        elif key == _AS_IT_IS and survey.current:
            facts = {
                "Engine": survey.current.engine,
                "Model": survey.current.model,
            }
            self._show("The present set-up", "Only what is missing or damaged is fetched again.", facts)
            self.offers.emit("Repair", partial(self._take, SetupChoice()))
        else:
            lane = next(lane for lane in survey.lanes if lane.id == key)
            self._show_lane(lane, survey)
            text = "Download and set up" if lane.download_bytes else "Set up"
            self.offers.emit(text, partial(self._take, SetupChoice(lane=key)))

    def _show_lane(self, lane: LaneOffer, survey: Survey) -> None:
        facts: dict[str, str | None] = dict(offer_facts(lane))
        facts |= {"Needs first": "\n".join(lane.missing), "Folder": survey.models_folder}
        change = Button("Change…", lambda: self.tasks.start(self._change_folder()), "quiet")
        self._show(lane.name, f"{lane.summary} {lane.note}".strip(), facts, {"Folder": change})

    def _show_own_files(self) -> None:
        facts: dict[str, str | None] = {
            kind.capitalize(): path or "Not chosen" for kind, path in self._own.items()
        }
        buttons: dict[str, QWidget] = {
            kind.capitalize(): Button(f"Choose the {kind}…", partial(self._browse, kind))
            for kind in self._own
        }
        self._show(
            "Your own files",
            "ninfer-serve or llama-server, and its model. Both stay where they are.",
            facts,
            buttons,
        )

    def _show(
        self,
        title: str,
        summary: str,
        facts: dict[str, str | None],
        buttons: dict[str, QWidget] | None = None,
    ) -> None:
        grid = grid_layout(16, 5)
        grid.setColumnStretch(1, 1)
        for line, (name, value) in enumerate((name, value) for name, value in facts.items() if value):
            button = (buttons or {}).get(name)
            grid.addLayout(column(label(name, "muted"), *([] if button else [STRETCH])), line, 0)
            grid.addLayout(row(label(value, wrap=True), *([button] if button else []), grow=0), line, 1)
        self._details.addLayout(
            column(column(label(title, "heading", wrap=True), label(summary, wrap=True), spacing=3), grid)
        )

    def _browse(self, kind: str) -> None:
        async def browse() -> None:
            if path := await choose_engine_side_path(self, self.link.snapshot.machine, f"Choose the {kind}"):
                self._own[kind] = path
                self._choose(_OWN_FILES)

        self.tasks.start(browse())

    async def _change_folder(self) -> None:
        if await choose_models_folder(self, self.link):
            self.enter()

    def _take(self, choice: SetupChoice) -> None:
        async def take() -> None:
            changing = self._chosen not in (_AS_IT_IS, self.link.snapshot.lane) and self.link.snapshot.served
            if not changing or await may_go_cold(self, self.link, PreviewChange(other_engine=True)):
                self.answers.choice = choice
                self.wants.emit(1)

        self.tasks.start(take(), replacing="take")
