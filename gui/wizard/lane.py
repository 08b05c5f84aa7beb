"""Step 2: the set-ups on the left, with one preselected, and all about the chosen one on the right."""

from functools import partial

from PySide6.QtWidgets import QBoxLayout, QFrame, QWidget

from engine_runner.flows.setup import offer_facts, usable
from engine_runner.formats.units import counted, format_bytes, format_tokens
from engine_runner.protocol.conversations import PreviewChange
from engine_runner.protocol.setup import STARTER, LaneOffer, SetupChoice, Survey, SurveySetup
from gui.basics import (
    STRETCH,
    Button,
    clear,
    column,
    finding,
    frame,
    grid_layout,
    label,
    named,
    row,
    scroll_to,
    scrolled,
)
from gui.messages import choose_engine_side_path
from gui.shell import Shell
from gui.switching import may_go_cold
from gui.wizard.choices import ChoiceList
from gui.wizard.step import Answers, Step, choose_models_folder

_OWN_FILES, _AS_IT_IS = "own files", "as it is"
_LIST_WIDTH = 372


def _pane(content: QBoxLayout, margin: int) -> QFrame:
    """A card that scrolls by itself, so that what it holds never moves its neighbour."""
    content.setContentsMargins(margin, margin, margin, margin)
    area = scrolled(content)
    area.setProperty("role", "pane")
    return frame(column(area, margin=2), "card")


def _figures(lane: LaneOffer) -> str:
    figures = [
        f"{format_tokens(lane.context_tokens)} context" if lane.context_tokens else "",
        f"{format_bytes(lane.download_bytes)} to download" if lane.download_bytes else "already here",
        "needs more software" if lane.missing else "",
    ]
    return " · ".join(filter(None, figures))


class LaneStep(Step):
    name = "Set-up"

    def __init__(self, shell: Shell, answers: Answers) -> None:
        super().__init__(shell, answers)
        self._own: dict[str, str | None] = {"engine": None, "model": None}
        self._chosen = ""
        self._choices = ChoiceList()
        self._choices.chosen.connect(self._show_choice)
        self.options = self._choices.options
        self._details = column()
        self._barred = column(margin=(10, 0, 10, 8))
        self._unavailable = frame(self._barred)
        self._unavailable.hide()
        self._why_not = Button("", self._toggle_unavailable, "quiet")
        self._why_not.hide()
        choices = column(self._choices, row(self._why_not, STRETCH), self._unavailable, STRETCH, spacing=6)
        self._list = _pane(choices, margin=6)
        self._list.setFixedWidth(_LIST_WIDTH)
        self.arrange(
            "Choose a set-up",
            "Each is an engine and a model that belong together. The context is how much of a conversation "
            "the model keeps in mind.",
            row(self._list, _pane(column(self._details, STRETCH), margin=16), spacing=12, grow=1),
            grow=0,
        )

    async def begin(self) -> None:
        survey = self.answers.survey = await self.link.call(SurveySetup())
        self._choices.empty()
        clear(self._barred)
        if survey.current:
            gives = "Nothing changes, but a missing or damaged file is fetched again."
            self._choices.add(_AS_IT_IS, "Keep the present set-up", gives)
        for lane in sorted(usable(survey), key=lambda lane: lane.id != survey.recommended):
            badge = "Recommended for this computer" if lane.id == survey.recommended else ""
            self._choices.add(lane.id, lane.name, lane.summary, _figures(lane), badge)
        self._choices.add(_OWN_FILES, "My own engine and model", "Uses files that you have, where they are.")
        barred = [lane for lane in survey.lanes if lane.obstacle]
        for lane in barred:
            self._barred.addLayout(finding("skip", lane.name, lane.obstacle or ""))
        self._why_not.setText(f"Why {counted(len(barred), 'other set-up')} cannot run here")
        self._why_not.setVisible(bool(barred))
        option = self.options[self._preselected(survey)]
        option.setChecked(True)
        scroll_to(option)

    def _toggle_unavailable(self) -> None:
        self._unavailable.setVisible(self._unavailable.isHidden())

    def _preselected(self, survey: Survey) -> str:
        earlier = self.answers.choice
        if earlier and earlier.engine:
            self._own = {"engine": earlier.engine, "model": earlier.model}
            return _OWN_FILES
        wishes = (self._chosen, earlier and earlier.lane, _AS_IT_IS, survey.recommended, STARTER)
        return next((wish for wish in wishes if wish and wish in self.options), _OWN_FILES)

    def _show_choice(self, key: str) -> None:
        survey = self.answers.survey
        assert survey
        self._chosen = key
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
        self._show(lane.name, lane.note, facts, {"Folder": change})

    def _show_own_files(self) -> None:
        facts: dict[str, str | None] = {
            kind.capitalize(): path or "Not chosen" for kind, path in self._own.items()
        }
        buttons: dict[str, QWidget] = {
            kind.capitalize(): named(Button("Choose…", partial(self._browse, kind)), f"Choose the {kind}…")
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
        grid = grid_layout(14, 8)
        grid.setColumnStretch(1, 1)
        for line, (name, value) in enumerate((name, value) for name, value in facts.items() if value):
            button = (buttons or {}).get(name)
            grid.addLayout(column(label(name, "muted"), *([] if button else [STRETCH])), line, 0)
            grid.addLayout(row(label(value, wrap=True), *([button] if button else []), grow=0), line, 1)
        heading = column(label(title, "heading", wrap=True), spacing=3)
        if summary:
            heading.addWidget(label(summary, wrap=True))
        self._details.addLayout(column(heading, grid))

    def _browse(self, kind: str) -> None:
        async def browse() -> None:
            if path := await choose_engine_side_path(self, self.link.snapshot.machine, f"Choose the {kind}"):
                self._own[kind] = path
                self._show_choice(_OWN_FILES)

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
