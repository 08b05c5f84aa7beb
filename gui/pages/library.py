"""The models on this computer, paused downloads, and a box to try the model in use."""

from functools import partial

from PySide6.QtWidgets import QWidget

from engine_runner.formats.units import format_bytes
from engine_runner.protocol.library import (
    AddModel,
    CancelDownloads,
    DownloadEntry,
    FindModels,
    ListDownloads,
    ListModels,
    ModelEntry,
    MoveModels,
    RemoveModel,
    ResumeDownloads,
    VerifyModels,
)
from engine_runner.protocol.snapshot import Snapshot
from gui.basics import STRETCH, card, clear, column, label, row
from gui.messages import ask_texts, choose_engine_side_path, confirm
from gui.pages import Page
from gui.pages.browse import fetch_model
from gui.shell import Shell
from gui.widgets.banner import banner
from gui.widgets.table import Column, Table
from gui.widgets.trial import TrialBox

_STATES = {"unpinned": "your own"}
_MODEL_COLUMNS: list[Column[ModelEntry]] = [
    Column("Model", lambda m: m.id),
    Column("Size", lambda m: format_bytes(m.bytes), True),
    Column(
        "State",
        lambda m: ", ".join(filter(None, ("in use" if m.in_use else "", _STATES.get(m.status, m.status)))),
    ),
    Column("File", lambda m: m.path, is_path=True),
]


class LibraryPage(Page):
    def __init__(self, shell: Shell) -> None:
        super().__init__(shell)
        self._banners, self._found = column(spacing=6), column(spacing=6)
        self.models = Table("Models", _MODEL_COLUMNS, empty_text="No models yet. Browse has some.", grow=3)
        self.models.setMinimumHeight(130)
        self._disk, action = label(role="muted"), self.action
        use = self.row_action(self.models, "Use", self._use, lambda model: not model.in_use, "primary")
        verify = self.row_action(self.models, "Verify", lambda model: self.perform(VerifyModels(id=model.id)))
        remove = self.row_action(self.models, "Remove…", self._remove, lambda model: not model.in_use)
        models = card(
            row(
                self._disk,
                STRETCH,
                action("Add a file…", self._add_file),
                action("Add an address…", self._download),
            ),
            self.models,
            row(use, verify, remove, STRETCH, action("Move the folder…", self._move)),
            grow=1,
        )
        self.trial = TrialBox(self.client)
        self.arrange(
            self._banners, self._found, models, self.trial, tools=[action("Find models", self._find)], grow=2
        )

    def show_snapshot(self, snapshot: Snapshot) -> None:
        self.trial.setEnabled(snapshot.served is not None)
        self.reload_if_changed([(job.id, job.state) for job in snapshot.jobs], snapshot.model_id)

    async def load(self) -> None:
        self.models.show_records(models := await self.link.call(ListModels()))
        self._disk.setText(f"{format_bytes(sum(m.bytes for m in models if m.downloaded))} downloaded")
        downloads = await self.link.call(ListDownloads())
        clear(self._banners)
        for download in downloads:
            if download.state == "paused":
                self._banners.addWidget(self._paused_banner(download))

    async def _find(self) -> None:
        found = await self.link.call(FindModels())
        clear(self._found)
        for model in found:
            title = f"{model.name or model.catalogue_id}, {format_bytes(model.bytes)}"
            where = f"Found in {model.owner or model.path}. It is used where it is."
            self._found.addWidget(
                banner("info", title, where, self.action("Add it", partial(self._adopt, model.path)))
            )
        if not found:
            looked = "It looked where LM Studio, Ollama, Jan and llama.cpp keep theirs."
            self._found.addWidget(banner("info", "No other models were found.", looked))

    async def _adopt(self, path: str) -> None:
        await self.perform(AddModel(path))
        clear(self._found)
        if await self.link.call(FindModels()):
            await self._find()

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
            self.shell.tasks.start(fetch_model(self.shell, answers[0], answers[1] or None))

    async def _add_file(self) -> None:
        if path := await choose_engine_side_path(
            self, self.link.snapshot.machine, "Choose a .ninfer or .gguf file"
        ):
            await self.perform(AddModel(str(path)))

    async def _use(self, model: ModelEntry) -> None:
        self.shell.use_model(model.id)

    async def _remove(self, model: ModelEntry) -> None:
        frees = f"This frees {format_bytes(model.bytes)}."
        effect = frees if model.downloaded else "Your file stays where it is."
        if await confirm(self, f"Remove {model.id}?", effect, "Remove"):
            await self.perform(RemoveModel(model.id))

    async def _move(self) -> None:
        if folder := await choose_engine_side_path(
            self, self.link.snapshot.machine, "Choose the folder for models", folder=True
        ):
            await self.perform(MoveModels(str(folder)))
