"""Models, engines and paused downloads."""

from functools import partial
from typing import Any

from PySide6.QtGui import QHideEvent
from PySide6.QtWidgets import QWidget

from engine_runner.formats.units import format_bytes
from engine_runner.formats.wording import describe_update
from engine_runner.protocol.conversations import PreviewChange
from engine_runner.protocol.library import (
    AddModel,
    CancelDownloads,
    CheckEngine,
    DownloadEntry,
    EngineEntry,
    EngineUpdate,
    InstallEngine,
    ListDownloads,
    ListEngines,
    ListModels,
    ModelEntry,
    MoveModels,
    RemoveEngine,
    RemoveModel,
    ResumeDownloads,
    RollBackEngine,
    UpgradeEngine,
    VerifyModels,
)
from engine_runner.protocol.operation import LongOperation, Operation
from engine_runner.protocol.setup import ApplySetup, SetupChoice
from engine_runner.protocol.snapshot import Snapshot
from gui.basics import STRETCH, Button, card, clear, column, label, row
from gui.messages import ask_texts, choose_engine_side_path, confirm
from gui.pages import Page
from gui.shell import Shell
from gui.switching import may_go_cold
from gui.widgets.banner import banner
from gui.widgets.table import Column, Table

_MODEL_COLUMNS: list[Column[ModelEntry]] = [
    Column("Model", lambda m: m.id),
    Column("Size", lambda m: format_bytes(m.bytes), True),
    Column("State", lambda m: m.status + (", in use" if m.in_use else "")),
    Column("File", lambda m: m.path),
]
_ENGINE_COLUMNS: list[Column[EngineEntry]] = [
    Column("Engine", lambda e: e.id),
    Column("Size", lambda e: format_bytes(e.bytes), True),
    Column(
        "State",
        lambda e: "missing" if e.missing else "in use" if e.in_use else "previous" if e.previous else "",
    ),
    Column("File", lambda e: e.path),
]


class LibraryPage(Page):
    def __init__(self, shell: Shell) -> None:
        super().__init__(shell)
        self._runner_states: list[tuple[str, str]] = []
        self._banners = column(spacing=6)
        self._just_checked = False
        """That there is no update is said only in answer to the button."""
        self.models = Table("Models", _MODEL_COLUMNS, empty_text="No models yet.", grow=3)
        self.engines = Table("Engines", _ENGINE_COLUMNS, empty_text="No engines yet.", grow=3)
        self._model_disk, self._engine_disk = label(role="muted"), label(role="muted")
        action = self.action
        self._for_model = [
            action("Use", self._use_model),
            action("Verify", self._verify),
            action("Remove…", self._remove_model),
        ]
        self._for_engine = [action("Use", self._use_engine), action("Remove…", self._remove_engine)]
        self._roll_back = action("Roll back", partial(self._change_engine, RollBackEngine()))
        self._check = action("Check for updates", self._check_for_update)
        models = card(
            row(
                label("Models", "heading"),
                self._model_disk,
                STRETCH,
                action("Download…", self._download),
                action("Add a file…", self._add_file),
            ),
            self.models,
            row(*self._for_model, STRETCH, action("Move the folder…", self._move)),
            grow=1,
        )
        engines = card(
            row(label("Engines", "heading"), self._engine_disk, STRETCH, self._roll_back, self._check),
            self.engines,
            row(*self._for_engine, STRETCH, action("Install…", self._install)),
            grow=1,
        )
        for table in (self.models, self.engines):
            table.setMinimumHeight(100)
            table.selectionModel().selectionChanged.connect(self._enable_actions)
        self._enable_actions()
        self.arrange(
            "Models and engines",
            [Button("Change the set-up…", shell.open_wizard)],
            self._banners,
            models,
            engines,
        )

    def show_snapshot(self, snapshot: Snapshot) -> None:
        states = [(job.id, str(job.state)) for job in snapshot.jobs]
        states += [(notice.code, notice.title) for notice in snapshot.notices]  # a daily check is no job
        if states != self._runner_states:
            self._runner_states = states
            self.tasks.start(self.load(), replacing="load", on_problem=self.trouble.show_problem)

    async def load(self) -> None:
        models, engines = await self.link.call(ListModels()), await self.link.call(ListEngines())
        self.models.show_records(models)
        self.engines.show_records(engines)
        self._model_disk.setText(f"{format_bytes(sum(m.bytes for m in models if m.downloaded))} downloaded")
        self._engine_disk.setText(
            f"{format_bytes(sum(e.bytes or 0 for e in engines if e.installed))} installed"
        )
        self._enable_actions()
        downloads = await self.link.call(ListDownloads())
        clear(self._banners)
        update = next((engine.update for engine in engines if engine.in_use), None)
        if update and (update.available or self._just_checked) and not self._busy:
            self._banners.addWidget(self._update_banner(update))
        for download in downloads:
            if download.state == "paused":
                self._banners.addWidget(self._paused_banner(download))

    @property
    def _busy(self) -> bool:
        ours = (CheckEngine.operation, UpgradeEngine.operation, RollBackEngine.operation)
        return any(job.state == "running" and job.operation in ours for job in self.link.snapshot.jobs)

    def _update_banner(self, update: EngineUpdate) -> QWidget:
        if not update.available:
            return banner("pass" if update.source else "info", *describe_update(update))
        install = self.action("Update now", partial(self._change_engine, UpgradeEngine()), "primary")
        return banner("info", *describe_update(update), install)

    def hideEvent(self, event: QHideEvent) -> None:
        self._just_checked = False

    async def _check_for_update(self) -> None:
        self._just_checked = False  # a check that fails must not leave "up to date" standing
        await self.link.run(CheckEngine())
        self._just_checked = True
        self.reload()

    def _paused_banner(self, download: DownloadEntry) -> QWidget:
        return banner(
            "info",
            f"Paused: {download.title}",
            f"{format_bytes(download.bytes)} of {format_bytes(download.total_bytes)} has arrived.",
            self.action("Resume", partial(self._perform, ResumeDownloads(download.id))),
            self.action("Delete", partial(self._perform, CancelDownloads(download.id))),
        )

    def _enable_actions(self) -> None:
        for buttons, chosen in (
            (self._for_model, self.models.selected()),
            (self._for_engine, self.engines.selected()),
        ):
            for button in buttons:
                button.setEnabled(chosen is not None and (button.text() == "Verify" or not chosen.in_use))
        self._roll_back.setEnabled(any(engine.previous for engine in self.engines.records))
        self._check.setEnabled(any(engine.in_use for engine in self.engines.records) and not self._busy)

    async def _perform(self, operation: Operation[Any]) -> None:
        await (
            self.link.run(operation) if isinstance(operation, LongOperation) else self.link.call(operation)
        )
        self.reload()

    async def _change_engine(self, operation: UpgradeEngine | RollBackEngine) -> None:
        if await may_go_cold(self, self.link, PreviewChange(other_engine=True)):
            await self._perform(operation)

    async def _download(self) -> None:
        fields = {
            "Model": "A catalogue id, a Hugging Face name or an address",
            "SHA-256": "Needed for an address",
        }
        if answers := await ask_texts(self, "Download a model", "Download", fields):
            await self._perform(AddModel(answers[0], answers[1] or None))

    async def _add_file(self) -> None:
        if path := await choose_engine_side_path(
            self, self.link.snapshot.machine, "Choose a .ninfer or .gguf file"
        ):
            await self._perform(AddModel(str(path)))

    async def _use_model(self) -> None:
        model, was_serving = self.models.selected(), self.link.snapshot.state == "ready"
        if model and await may_go_cold(self, self.link, PreviewChange({"model": model.path})):
            await self._perform(ApplySetup(SetupChoice(model=model.path)))
            if was_serving:
                self.shell.start()

    async def _verify(self) -> None:
        if model := self.models.selected():
            await self._perform(VerifyModels(model.id))

    async def _remove_model(self) -> None:
        if model := self.models.selected():
            effect = (
                f"This frees {format_bytes(model.bytes)}."
                if model.downloaded
                else "Your file stays where it is."
            )
            if await confirm(self, f"Remove {model.id}?", effect, "Remove"):
                await self._perform(RemoveModel(model.id))

    async def _move(self) -> None:
        if folder := await choose_engine_side_path(
            self, self.link.snapshot.machine, "Choose the folder for models", folder=True
        ):
            await self._perform(MoveModels(str(folder)))

    async def _install(self) -> None:
        fields = {
            "Engine": "A catalogue id, or an archive's path or address",
            "SHA-256": "Needed for an address",
        }
        if answers := await ask_texts(self, "Install an engine", "Install", fields):
            await self._perform(InstallEngine(answers[0], tuple(answers[1].split())))

    async def _use_engine(self) -> None:
        if engine := self.engines.selected():
            await self._change_engine(UpgradeEngine(engine.id if engine.installed else engine.path))

    async def _remove_engine(self) -> None:
        engine = self.engines.selected()
        effect = "Its files are deleted. Any of your own beside them stay."
        if engine and engine.release:
            effect += " Its publisher may no longer offer this release."
        if engine and await confirm(self, f"Remove {engine.id}?", effect, "Remove"):
            await self._perform(RemoveEngine(engine.id))
