"""The models on this computer, paused downloads, and a box to try the model in use."""

from functools import partial
from pathlib import Path

from PySide6.QtCore import QUrl
from PySide6.QtGui import QDesktopServices
from PySide6.QtWidgets import QApplication, QWidget

from engine_runner.formats.units import counted, format_bytes, format_tokens
from engine_runner.protocol.codes import Code
from engine_runner.protocol.library import (
    AddModel,
    CancelDownloads,
    DownloadEntry,
    EstimateModels,
    FindModels,
    ListDownloads,
    ListModels,
    ModelEntry,
    ModelFit,
    MoveModels,
    RemoveModel,
    RestoreModel,
    ResumeDownloads,
    VerifyModels,
)
from engine_runner.protocol.snapshot import Snapshot
from gui.basics import STRETCH, Button, card, clear, column, label, row, rule
from gui.dialogs.found_models import add_models, ask_which_to_add
from gui.messages import ask_texts, choose_engine_side_path, confirm
from gui.pages import Page
from gui.pages.browse import fetch_model
from gui.shell import Shell
from gui.widgets.banner import banner
from gui.widgets.list_row import Deed, show_rows
from gui.widgets.model_row import ModelRow
from gui.widgets.trial import TrialBox

_OF_A_MODELS_FILE = (Code.MODEL_MISSING, Code.MODEL_CHANGED, Code.MODEL_DAMAGED, Code.MODEL_TRUNCATED)


class LibraryPage(Page):
    def __init__(self, shell: Shell) -> None:
        super().__init__(shell)
        self.rows: list[ModelRow] = []
        self._models: tuple[ModelEntry, ...] | None = None
        self._banners = column(spacing=6)
        self._told = column()
        self._list = column(spacing=12)
        self._total = label(role="muted")
        self._move_button = self.action("Move downloads…", self._move, "quiet")
        self._move_button.hide()
        heading = row(
            self._total,
            STRETCH,
            self._move_button,
            self.action("Add a file…", self._add_file),
            self.action("Add an address…", self._download),
        )
        self.trial = TrialBox(self.client)
        self.arrange(
            self._banners,
            self._told,
            card(heading, self._list, spacing=12),
            self.trial,
            STRETCH,
            tools=[self.action("Find models", self._find)],
        )

    def show_snapshot(self, snapshot: Snapshot) -> None:
        self.trial.setVisible(snapshot.served is not None)
        jobs = [(job.id, job.state) for job in snapshot.jobs]
        self.reload_if_changed(jobs, snapshot.model_id, snapshot.state == "ready", snapshot.error)

    async def load(self) -> None:
        self._show_models(await self.link.call(ListModels()))
        downloads = await self.link.call(ListDownloads())
        clear(self._banners)
        for download in downloads:
            if download.state == "paused":
                self._banners.addWidget(self._paused_banner(download))
        if self.rows:
            self._show_fits(await self.link.call(EstimateModels()))

    def _show_models(self, models: tuple[ModelEntry, ...]) -> None:
        """The same models leave the rows alone, since one's menu may be open."""
        if models == self._models:
            return
        self._models = models
        downloaded = sum(model.bytes for model in models if model.downloaded and model.status != "missing")
        on_disk = f", {format_bytes(downloaded)} downloaded" if downloaded else ""
        self._total.setText(counted(len(models), "model") + on_disk if models else "No models yet")
        self._move_button.setVisible(bool(downloaded))
        self.rows = [self._row(model) for model in sorted(models, key=lambda model: model.title.casefold())]
        show_rows(self._list, self.rows)
        if not models:
            about = "Get one that suits this computer, or find those that LM Studio or Ollama has downloaded."
            browse = Button("Browse models", partial(self.shell.open_window, "browse"), "primary")
            self._list.addWidget(rule())
            self._list.addLayout(row(label(about, wrap=True), browse, grow=0))

    def _show_fits(self, fits: dict[str, ModelFit]) -> None:
        snapshot = self.link.snapshot
        for each in self.rows:
            if each.model.in_use and snapshot.state == "ready" and snapshot.context_tokens:
                words = f"Running, with {format_tokens(snapshot.context_tokens)} of context"
                each.show_fit(ModelFit("fits", words))
            else:
                each.show_fit(fits.get(each.model.path))

    def _row(self, model: ModelEntry) -> ModelRow:
        verify = Deed("Verify", lambda: self.tasks.start(self._verify(model)))
        is_there = model.status != "missing"
        next_steps = []
        if not is_there:
            next_steps.append(Deed("Locate…", lambda: self.tasks.start(self._locate(model))))
        if model.status in ("missing", "damaged") and model.can_download:
            next_steps.append(Deed("Download again", partial(self._restore, model, None)))
        if model.status == "changed":
            next_steps.append(verify)
        if model.status in ("verified", "unpinned") and not (model.in_use or model.problem):
            next_steps.append(Deed("Use", partial(self.shell.use_model, model.id)))

        of_the_file = [Deed("Copy its path", lambda: QApplication.clipboard().setText(model.path))]
        if is_there and self.link.snapshot.machine.kind == "local":
            folder = QUrl.fromLocalFile(Path(model.path).parent)
            of_the_file.append(Deed("Open its folder", lambda: QDesktopServices.openUrl(folder)))
        if is_there and model.sha256 and verify not in next_steps:
            of_the_file.append(verify)
        remove = [] if model.in_use else [Deed("Remove…", lambda: self.tasks.start(self._remove(model)))]
        return ModelRow(model, next_steps, of_the_file, remove)

    async def _verify(self, model: ModelEntry) -> None:
        clear(self._told)
        (checked,) = await self.link.run(VerifyModels(id=model.id))
        if checked.status in ("verified", "unpinned"):
            self._told.addWidget(
                banner("info", f"{model.title} is whole.", "It is the same as when it was added.")
            )
        self.reload()

    async def _locate(self, model: ModelEntry) -> None:
        title = f"Where is {Path(model.path).name} now?"
        if path := await choose_engine_side_path(self, self.link.snapshot.machine, title):
            self._restore(model, path)

    def _restore(self, model: ModelEntry, path: str | None) -> None:
        """It outlives the window. A start that failed for want of this file is then tried again."""
        shell = self.shell

        async def restore() -> None:
            await fetch_model(shell, RestoreModel(model.id, path))
            error = shell.link.snapshot.error
            if model.in_use and error and error.code in _OF_A_MODELS_FILE:
                shell.start()

        shell.tasks.start(restore())

    async def _find(self) -> None:
        clear(self._told)
        if found := await self.link.call(FindModels()):
            self.shell.tasks.start(add_models(self.link, await ask_which_to_add(self, found)))
        else:
            looked = "It looked where LM Studio, Ollama, Jan and llama.cpp keep theirs."
            self._told.addWidget(banner("info", "No other models were found.", looked))

    def _paused_banner(self, download: DownloadEntry) -> QWidget:
        return banner(
            "info",
            f"Paused: {download.title}",
            f"{format_bytes(download.bytes)} of {format_bytes(download.total_bytes)} has arrived.",
            self.action("Resume", partial(self.perform, ResumeDownloads(download.id))),
            self.action("Delete", partial(self.perform, CancelDownloads(download.id))),
        )

    async def _download(self) -> None:
        fields = {
            "Model": "A catalogue id, a Hugging Face name or an address",
            "SHA-256": "Needed for an address",
        }
        if answers := await ask_texts(self, "Add a model by its address", "Download", fields):
            self.shell.tasks.start(fetch_model(self.shell, AddModel(answers[0], answers[1] or None)))

    async def _add_file(self) -> None:
        if path := await choose_engine_side_path(
            self, self.link.snapshot.machine, "Choose a .ninfer or .gguf file"
        ):
            await self.perform(AddModel(str(path)))

    async def _remove(self, model: ModelEntry) -> None:
        frees = f"This frees {format_bytes(model.bytes)}."
        effect = frees if model.downloaded else "Your file stays where it is."
        if model.status == "missing":
            effect = "It is only taken off this list."
        if await confirm(self, f"Remove {model.title}?", effect, "Remove"):
            await self.perform(RemoveModel(model.id))

    async def _move(self) -> None:
        if folder := await choose_engine_side_path(
            self, self.link.snapshot.machine, "Choose the folder for models", folder=True
        ):
            await self.perform(MoveModels(str(folder)))
