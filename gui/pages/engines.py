"""The installed engines, and their updates."""

from functools import partial

from PySide6.QtGui import QHideEvent
from PySide6.QtWidgets import QApplication, QWidget

from engine_runner.formats.units import counted, format_bytes
from engine_runner.formats.wording import describe_update
from engine_runner.protocol.conversations import PreviewChange
from engine_runner.protocol.library import (
    CheckEngine,
    EngineEntry,
    EngineUpdate,
    InstallEngine,
    ListEngines,
    RemoveEngine,
    RollBackEngine,
    UpgradeEngine,
)
from engine_runner.protocol.snapshot import Snapshot
from gui.basics import STRETCH, Button, OneLine, card, clear, column, label, row
from gui.messages import ask_texts, confirm
from gui.pages import Page
from gui.shell import Shell
from gui.switching import may_go_cold
from gui.widgets.banner import banner
from gui.widgets.list_row import Deed, ListRow, show_rows


class EnginesPage(Page):
    def __init__(self, shell: Shell) -> None:
        super().__init__(shell)
        self._banners = column(spacing=6)
        self._just_checked = False
        """That there is no update is said only in answer to the button."""
        self._engines: tuple[EngineEntry, ...] | None = None
        self._list = column(spacing=12)
        self._disk = label(role="muted")
        self._roll_back = self.action("Roll back", partial(self._change_engine, RollBackEngine()))
        self._check = self.action("Check for updates", self._check_for_update)
        self._roll_back.setEnabled(False)
        heading = row(
            self._disk, STRETCH, self._roll_back, self._check, self.action("Install…", self._install)
        )
        self.arrange(
            self._banners,
            card(heading, self._list, spacing=12),
            STRETCH,
            tools=[Button("Change the set-up…", shell.open_wizard)],
        )

    def show_snapshot(self, snapshot: Snapshot) -> None:
        # A daily check is no job, and shows only in the notices.
        self.reload_if_changed([(job.id, job.state) for job in snapshot.jobs], snapshot.notices)

    async def load(self) -> None:
        engines = await self.link.call(ListEngines())
        self._show_engines(engines)
        self._roll_back.setEnabled(any(engine.previous for engine in engines))
        self._check.setEnabled(any(engine.in_use for engine in engines) and not self._busy)
        clear(self._banners)
        update = next((engine.update for engine in engines if engine.in_use), None)
        if update and (update.available or self._just_checked) and not self._busy:
            self._banners.addWidget(self._update_banner(update))

    def _show_engines(self, engines: tuple[EngineEntry, ...]) -> None:
        if engines == self._engines:
            return
        self._engines = engines
        installed = sum(engine.bytes or 0 for engine in engines if engine.installed)
        on_disk = f", {format_bytes(installed)} installed" if installed else ""
        nothing = "No engines yet. Set-up installs one."
        self._disk.setText(counted(len(engines), "engine") + on_disk if engines else nothing)
        show_rows(self._list, [self._row(engine) for engine in engines])

    def _row(self, engine: EngineEntry) -> ListRow:
        facts = (
            engine.id if engine.installed else f"Your own, at {engine.path}",
            format_bytes(engine.bytes) if engine.bytes else "",
            "Roll back returns to it" if engine.previous else "",
        )
        next_steps = []
        if engine.missing and engine.in_use:
            next_steps.append(Deed("Repair…", self.shell.open_wizard))
        elif not (engine.missing or engine.in_use):
            next_steps.append(Deed("Use", lambda: self.tasks.start(self._use(engine))))
        more = [Deed("Copy its path", lambda: QApplication.clipboard().setText(engine.path))]
        if not engine.in_use:
            more.append(Deed("Remove…", lambda: self.tasks.start(self._remove(engine))))
        about = " · ".join(filter(None, facts))
        each = ListRow(engine.id, engine.name or engine.id, about, next_steps, more, is_in_use=engine.in_use)
        if engine.missing:
            each.lines.addWidget(OneLine(f"Its file is missing: {engine.path}", "problem"))
        return each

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

    async def _change_engine(self, operation: UpgradeEngine | RollBackEngine) -> None:
        if await may_go_cold(self, self.link, PreviewChange(other_engine=True)):
            await self.perform(operation)

    async def _install(self) -> None:
        fields = {
            "Engine": "A catalogue id, or an archive's path or address",
            "SHA-256": "Needed for an address",
        }
        if answers := await ask_texts(self, "Install an engine", "Install", fields):
            await self.perform(InstallEngine(answers[0], tuple(answers[1].split())))

    async def _use(self, engine: EngineEntry) -> None:
        await self._change_engine(UpgradeEngine(engine.id if engine.installed else engine.path))

    async def _remove(self, engine: EngineEntry) -> None:
        effect = "Its files are deleted. Any of your own beside them stay."
        if engine.release:
            effect += " Its publisher may no longer offer this release."
        if await confirm(self, f"Remove {engine.id}?", effect, "Remove"):
            await self.perform(RemoveEngine(engine.id))
